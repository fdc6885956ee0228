//! `/v1/models`: the models of all backends in one list.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{App, Refusal, error, headers, pass};
use crate::engine::{Sent, Unsent, Work, whole};
use crate::wire::complaint;

pub async fn list(State(app): State<Arc<App>>, request: Request) -> Result<Response, Refusal> {
    if is_anthropic(&request) {
        let models = for_anthropic(app, request).await?;
        let [first, last] = [models.first(), models.last()].map(|model| model.map(|model| &model["id"]));
        let page = json!({"data": models, "has_more": false, "first_id": first, "last_id": last});
        return Ok(Json(page).into_response());
    }
    of_backends(app, request).await
}

/// Engines answer to any name, but few have this route, and none in Anthropic's shape.
pub async fn one(State(app): State<Arc<App>>, Path(id): Path<String>, request: Request) -> Result<Response, Refusal> {
    if !is_anthropic(&request) {
        return pass::relay(app, request, Work::Question).await;
    }
    let known = app.tenant.fleet.backends.iter().find_map(|backend| backend.model_named(&id));
    let model =
        for_anthropic(app, request).await?.into_iter().find(|model| model["id"] == **known.as_ref().unwrap_or(&id));
    Ok(Json(model.ok_or(Refusal::NoModel(id))?).into_response())
}

pub fn is_anthropic(request: &Request) -> bool {
    request.headers().contains_key("anthropic-version")
}

async fn for_anthropic(app: Arc<App>, request: Request) -> Result<Vec<Value>, Refusal> {
    let (parts, body) = error::read(of_backends(app.clone(), request).await?).await;
    if !parts.status.is_success() {
        let cause = format!("answered {}: {}", parts.status, complaint(&body));
        return Err(Unsent::Unavailable(format!("the engine {cause}")).into());
    }
    let list: Value = serde_json::from_slice(&body).unwrap_or_default();
    let ids = list["data"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
    let describe = |id: &str| {
        let having = app.tenant.fleet.backends.iter().filter(|backend| backend.model_named(id).is_some());
        json!({
            "type": "model", "id": id, "display_name": id, "created_at": "1970-01-01T00:00:00Z", "lifecycle": "active",
            "max_input_tokens": having.filter_map(|backend| backend.context_for(Some(id.into()))).min(),
        })
    };
    Ok(ids.map(describe).collect())
}

/// Clients size their prompts by `max_model_len`, so it is lowered to what the backend really takes.
async fn of_backends(app: Arc<App>, request: Request) -> Result<Response, Refusal> {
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
