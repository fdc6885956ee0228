//! The one place where errors become HTTP.

use std::time::Duration;

use axum::Json;
use axum::http::header::{CONNECTION, CONTENT_LENGTH, RETRY_AFTER};
use axum::http::response::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;

use super::turned_away::Reason;
use crate::conversation::files::FilesError;
use crate::conversation::{Error, FoldError};
use crate::engine::Unsent;
use crate::store::StoreError;
use crate::wire::foreign::Untranslatable;
use crate::wire::{self, BadRequest, error_body};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Untranslatable(#[from] Untranslatable),
    #[error("there is no finished response with the id {0:?}; send the whole history instead")]
    NoResponse(String),
    #[error("no backend has the model {0:?}; /v1/models lists them")]
    NoModel(String),
    #[error("{0}")]
    BadInput(String),
    #[error("the request's body was cut off")]
    BodyCutOff,
    #[error("the request's body is over the limit of {0} bytes (server.max_body)")]
    TooLarge(u64),
    #[error("the request's {0} came too slowly (server.client_timeout is {limit})", limit = humantime::format_duration(*.1))]
    TooSlow(&'static str, Duration),
    #[error("{0} requests are waiting or running already (server.max_queue); try again shortly")]
    QueueFull(u32),
    #[error("keepwarm does not answer to the name {0:?}; if it should, add that to server.allowed_hosts")]
    Host(String),
    #[error("keepwarm does not serve web pages from {0:?}; if it should, add that to server.allowed_origins")]
    Origin(String),
    #[error("this keepwarm needs one of its API keys, as `Authorization: Bearer KEY`; the CLI takes KEEPWARM_KEY")]
    NoKey,
    #[error("only the owner may do that: a key with `owner = true`, or with no keys a client of a loopback address")]
    NotOwner,
    #[error("keepwarm has no route {0}; the chat route is /v1/chat/completions")]
    NoRoute(String),
    #[error("this route does not take {0}")]
    WrongMethod(Method),
    #[error(transparent)]
    Conversation(#[from] Error),
    #[error(transparent)]
    Engine(#[from] Unsent),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, code) = match &self {
            Self::Conversation(error) => status_of(error),
            Self::BadInput(_) | Self::BodyCutOff | Self::Untranslatable(_) => {
                (StatusCode::BAD_REQUEST, "invalid_request")
            }
            Self::NoResponse(_) => (StatusCode::NOT_FOUND, "previous_response_not_found"),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "body_too_large"),
            Self::NoKey => (StatusCode::UNAUTHORIZED, "invalid_api_key"),
            Self::NotOwner => (StatusCode::FORBIDDEN, "not_the_owner"),
            Self::TooSlow(..) => (StatusCode::REQUEST_TIMEOUT, "request_timeout"),
            Self::QueueFull(_) => (StatusCode::SERVICE_UNAVAILABLE, "queue_full"),
            Self::Host(_) => (StatusCode::FORBIDDEN, "host_not_allowed"),
            Self::Origin(_) => (StatusCode::FORBIDDEN, "origin_not_allowed"),
            Self::NoRoute(_) | Self::NoModel(_) => (StatusCode::NOT_FOUND, "not_found"),
            Self::WrongMethod(_) => (StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed"),
            Self::Engine(Unsent::Unavailable(_)) => (StatusCode::SERVICE_UNAVAILABLE, "backend_unavailable"),
            Self::Engine(Unsent::Lost { .. }) => (StatusCode::BAD_GATEWAY, "backend_failed"),
        };
        let kind = if status.is_server_error() { "server_error" } else { "invalid_request_error" };
        let mut response = (status, Json(error_body(kind, code, &self.to_string()))).into_response();
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("2"));
        }
        // The rest of the body is still on its way, so the connection cannot carry another request.
        if matches!(self, Self::TooLarge(_) | Self::TooSlow(..) | Self::QueueFull(_)) {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        // A turn has the first on record, and clients probe for routes.
        if !matches!(self, Self::Engine(_) | Self::NoRoute(_) | Self::WrongMethod(_)) {
            response.extensions_mut().insert(Reason(self.to_string()));
        }
        response
    }
}

impl From<BadRequest> for Refusal {
    fn from(error: BadRequest) -> Self {
        Self::Conversation(error.into())
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self::Conversation(error.into())
    }
}

fn status_of(error: &Error) -> (StatusCode, &'static str) {
    match error {
        Error::BadRequest(BadRequest::Json(_)) => (StatusCode::BAD_REQUEST, "invalid_json"),
        Error::BadRequest(BadRequest::TooDeep(_)) => (StatusCode::BAD_REQUEST, "nested_too_deep"),
        Error::BadRequest(BadRequest::TooMany(_)) => (StatusCode::BAD_REQUEST, "too_many_messages"),
        Error::BadRequest(BadRequest::TooManyValues(_) | BadRequest::TooCrowded(_)) => {
            (StatusCode::BAD_REQUEST, "too_many_values")
        }
        Error::BadRequest(_) | Error::BadInput(_) | Error::Store(StoreError::Unclear(_)) => {
            (StatusCode::BAD_REQUEST, "invalid_request")
        }
        Error::Store(StoreError::NotFound(_)) => (StatusCode::NOT_FOUND, "not_found"),
        Error::Files(FilesError::Refused(_)) => (StatusCode::CONFLICT, "not_possible"),
        Error::Files(FilesError::Workspace(_)) => (StatusCode::INTERNAL_SERVER_ERROR, "snapshot_failed"),
        Error::Running(_) => (StatusCode::CONFLICT, "conversation_running"),
        Error::Fold(error) | Error::Unchanged(error) => match error {
            FoldError::Refused(_) => (StatusCode::CONFLICT, "not_possible"),
            FoldError::FilesRewound => (StatusCode::CONFLICT, "files_rewound"),
            FoldError::Failed(_) => (StatusCode::BAD_GATEWAY, "summary_failed"),
            FoldError::Store(_) => (StatusCode::INTERNAL_SERVER_ERROR, "store_failed"),
        },
        Error::Store(_) => (StatusCode::INTERNAL_SERVER_ERROR, "store_failed"),
    }
}

/// The response, with an overflow in the words on which agents compact.
pub async fn reworded(response: Response) -> Response {
    if !response.status().is_client_error() {
        return response;
    }
    let (parts, body) = read(response).await;
    Response::from_parts(parts, wire::reworded(&body).map_or(body, |error| error.to_string().into()).into())
}

/// A response that is no stream, taken apart so that it can be given another body.
pub async fn read(response: Response) -> (Parts, Bytes) {
    let (mut parts, body) = response.into_parts();
    parts.headers.remove(CONTENT_LENGTH);
    (parts, axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default())
}
