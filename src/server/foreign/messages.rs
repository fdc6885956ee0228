//! `/v1/messages`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use serde_json::Value;

use crate::server::{App, Refusal, chat, error};
use crate::wire::as_error;
use crate::wire::foreign::Source;
use crate::wire::messages::{self, Telling};

pub async fn create(State(app): State<Arc<App>>, request: Request) -> Result<Response, Refusal> {
    let (parts, body) = super::read(&app, request).await?;
    let (chat, fields) = translate(&app, body)?;
    let (telling, streams) = (Telling::new(&fields), fields["stream"] == true);
    drop(fields);
    Ok(super::retell(chat::serve(&app, parts, chat).await?, telling, streams, drop).await)
}

pub async fn count(State(app): State<Arc<App>>, request: Request) -> Result<Json<Value>, Refusal> {
    let (parts, body) = super::read(&app, request).await?;
    let (chat, _) = translate(&app, body)?;
    super::count(&app, parts, chat).await
}

/// The Chat body, and the request without its messages.
fn translate(app: &App, body: Bytes) -> Result<(Bytes, Value), Refusal> {
    let source = Source::read(&body, &[messages::LIST], app.tenant.settings.bounds())?;
    Ok((messages::to_chat(&source)?, source.fields))
}

/// Gives every error under `/v1/messages` that API's shape, whoever refused the request.
pub async fn reshape_errors(request: Request, next: Next) -> Response {
    let uri = request.uri().clone();
    in_shape_for(uri.path(), next.run(request).await).await
}

pub async fn in_shape_for(path: &str, response: Response) -> Response {
    if response.status().as_u16() < 400 || !path.contains("/v1/messages") {
        return response;
    }
    let (parts, body) = error::read(response).await;
    let error = messages::error(parts.status.as_u16().into(), &as_error(&body));
    super::with_type(Response::from_parts(parts, error.to_string().into()), "application/json")
}
