//! `/v1/models`: the models of all backends in one list.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{App, Refusal, headers, pass};
use crate::engine::{Sent, Work, whole};

/// Clients size their prompts by `max_model_len`, so it is lowered to what the backend really takes.
pub async fn list(State(app): State<Arc<App>>, request: Request) -> Result<Response, Refusal> {
    let (parts, body) = app.read_body(request).await?;
    let call = headers::call(parts, "/v1/models", Work::Question(body));
    let mut answers = app.tenant.fleet.ask_all(&call).await;
    answers.retain(|sent| sent.response.status().is_success());
    if answers.is_empty() {
        answers.push(app.tenant.fleet.send(&call).await?);
    }
    let is_capped = |sent: &Sent| sent.ticket.backend().overstates_context();
    if let Some(only) = answers.pop_if(|last| {
        !last.response.status().is_success() || (app.tenant.fleet.backends.len() == 1 && !is_capped(last))
    }) {
        return pass::pass_on(only).await;
    }
    let mut models: Vec<Value> = Vec::new();
    for Sent { response, ticket } in answers {
        let list: Value = serde_json::from_slice(&whole(response).await.unwrap_or_default()).unwrap_or_default();
        for mut model in list["data"].as_array().cloned().unwrap_or_default() {
            if let Some((listed, real)) = model["max_model_len"].as_u64().zip(ticket.backend().context()) {
                model["max_model_len"] = listed.min(real as u64).into();
            }
            if models.iter().all(|known| known["id"] != model["id"]) {
                models.push(model);
            }
        }
    }
    Ok(Json(json!({"object": "list", "data": models})).into_response())
}
