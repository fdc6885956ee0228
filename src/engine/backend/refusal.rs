//! Refusals for length, in the forms that need more than passing on.

use futures_util::{StreamExt, stream};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Body, Response, StatusCode};

use super::Backend;
use super::context::SHORTEST_CONTEXT;
use crate::engine::Ticket;
use crate::engine::link::{self, whole};
use crate::wire::{ChatRequest, Fields, Overflow, error_body, lower_limits, opening_error, overflow};

impl Backend {
    /// Gives the response back, and the limits with which to send the request again if it was refused for its own.
    pub(super) async fn look_for_refusal(
        &self,
        mut response: Response,
        request: &ChatRequest,
        ticket: &Ticket,
    ) -> (Response, Fields) {
        // An engine that has a driver is known to refuse by its status.
        let may_refuse_in_stream = ticket.claim.is_none() && response.status().is_success() && request.streams();
        if may_refuse_in_stream
            && self.at_most(request) >= self.context_for(request.get("model")).unwrap_or(SHORTEST_CONTEXT)
        {
            response = as_refusal_if_overflow(response).await;
        }
        if response.status() != StatusCode::BAD_REQUEST || request.max_tokens().is_none() {
            return (response, Fields::new());
        }
        let headers = response.headers().clone();
        let body = whole(response).await.unwrap_or_default();
        let limits = lower_limits(&body, request).unwrap_or_default();
        (link::response(StatusCode::BAD_REQUEST, headers, body), limits)
    }
}

/// keepwarm's own refusal of a prompt, as an engine would give it.
pub fn for_length(why: &str) -> Response {
    refusal(error_body("invalid_request_error", Overflow::CODE, why).to_string().into())
}

/// Waits for a stream's first chunk. Once that has gone to the client, it is too late to compact and try again.
async fn as_refusal_if_overflow(mut response: Response) -> Response {
    let first = response.chunk().await.transpose();
    let error = first.as_ref().and_then(|chunk| opening_error(chunk.as_ref().ok()?));
    if let Some((error, _)) = error.filter(|(error, _)| overflow(400, error).is_some()) {
        return refusal(error);
    }
    let (status, headers) = (response.status(), response.headers().clone());
    link::response(status, headers, Body::wrap_stream(stream::iter(first).chain(response.bytes_stream())))
}

fn refusal(json: Vec<u8>) -> Response {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    link::response(StatusCode::BAD_REQUEST, headers, json)
}
