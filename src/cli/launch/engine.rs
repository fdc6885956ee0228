//! Waits for the engine, and finds the name and the context of its model.

use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::remark;
use super::server::{PAUSE, Server};
use crate::cli::exit::Cause;
use crate::engine::{Child, EngineError, Status};

/// For an engine that does not say.
const USUAL_CONTEXT: usize = 32768;

pub async fn model(server: &mut Server, wanted: Option<&str>) -> anyhow::Result<(String, usize)> {
    let (since, mut has_said) = (Instant::now(), false);
    while let Some(is_loading) = wait_for(server).await? {
        if is_loading && since.elapsed() > 20 * PAUSE && !std::mem::replace(&mut has_said, true) {
            remark("waiting for the engine to load its model");
        }
        sleep(PAUSE).await;
    }
    let remote = &server.remote;
    let request = remote.asking("/v1/models")?.header("anthropic-version", "2023-06-01");
    let list: Value = remote.send(request).await?.json().await?;
    let models = list["data"].as_array().map_or(&[][..], Vec::as_slice);
    let names = Vec::from_iter(models.iter().filter_map(|model| model["id"].as_str())).join(", ");
    let found = models.iter().find(|model| wanted.is_none_or(|wanted| model["id"] == wanted));
    let Some((name, context)) = found.and_then(|model| Some((model["id"].as_str()?, &model["max_input_tokens"])))
    else {
        return Err(match wanted.filter(|_| !models.is_empty()) {
            Some(wanted) => Cause::NotFound.error(format!("the engine has no model {wanted}. It has: {names}")),
            None => Cause::Engine.error("the engine lists no model; load one there"),
        });
    };
    if models.len() > 1 && wanted.is_none() {
        remark(&format!("using {name}; --model-name picks another of: {names}"));
    }
    let context = context.as_u64().map(|tokens| tokens as usize).unwrap_or_else(|| {
        remark(&format!(
            "the engine does not give its context, so {USUAL_CONTEXT} is assumed; set the backend's `context`"
        ));
        USUAL_CONTEXT
    });
    Ok((name.into(), context))
}

/// `None` once an engine is up. Until then, whether one is known to be loading.
async fn wait_for(server: &mut Server) -> anyhow::Result<Option<bool>> {
    let backends = match server.get::<Vec<Status>>("backends").await {
        Ok(backends) => backends,
        Err(error) => return Err(server.failure().await.unwrap_or(error)),
    };
    let says = |backend: &Status, fault: EngineError| backend.fault == Some(fault.to_string());
    // One that wants a key gets the client's.
    let is_up =
        |backend: &Status| (backend.fault.is_none() && backend.kind.is_some()) || says(backend, EngineError::Denied);
    if backends.iter().any(is_up) {
        return Ok(None);
    } else if backends.iter().any(|backend| backend.name == Child::NAME || says(backend, EngineError::Loading)) {
        return Ok(Some(true));
    } else if backends.iter().any(|backend| backend.fault.is_none()) {
        return Ok(Some(false));
    }
    let names = Vec::from_iter(backends.iter().map(|backend| backend.name.as_str())).join(" or ");
    Err(Cause::Engine.error(format!(
        "no engine answers at {names}. Start llama-server there, name yours with --backend URL, or use --model FILE.gguf"
    )))
}
