//! `/v1/messages`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use serde_json::Value;

use crate::server::{App, Refusal, chat, error, models};
use crate::wire::as_error;
use crate::wire::foreign::{Retelling, Source, Translation};
use crate::wire::messages::{self, Telling};

pub async fn create(State(app): State<Arc<App>>, request: Request) -> Result<Response, Refusal> {
    let (parts, body) = super::read(&app, request).await?;
    let (Translation { chat, changes, prefill }, fields) = translate(&app, body)?;
    let (retelling, streams) = (Retelling::new(Telling::new(&fields), prefill), fields["stream"] == true);
    drop(fields);
    Ok(super::retell(chat::serve(&app, parts, chat, changes).await?, retelling, streams, drop).await)
}

pub async fn count(State(app): State<Arc<App>>, request: Request) -> Result<Json<Value>, Refusal> {
    let (parts, body) = super::read(&app, request).await?;
    let (Translation { chat, .. }, _) = translate(&app, body)?;
    super::count(&app, parts, chat).await
}

/// The Chat body, and the request without its messages.
fn translate(app: &App, body: Bytes) -> Result<(Translation, Value), Refusal> {
    let source = Source::read(&body, &[messages::LIST], app.tenant.settings.bounds())?;
    Ok((messages::to_chat(&source)?, source.fields))
}

/// Gives every error under `/v1/messages`, and any for Anthropic's client, that API's shape, whoever refused the request.
pub async fn reshape_errors(request: Request, next: Next) -> Response {
    let is_own = request.uri().path().contains("/v1/messages") || models::is_anthropic(&request);
    in_shape_for(is_own, next.run(request).await).await
}

pub async fn in_shape_for(is_own: bool, response: Response) -> Response {
    if response.status().as_u16() < 400 || !is_own {
        return response;
    }
    let (parts, body) = error::read(response).await;
    let error = messages::error(parts.status.as_u16().into(), &as_error(&body));
    super::with_type(Response::from_parts(parts, error.to_string().into()), "application/json")
}
