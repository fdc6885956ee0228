//! Folds, as an agent and its person meet them. `promises` holds the checks that every real engine must pass.

mod agent;
mod automatic;
mod cli;
mod commands;
mod detours;
mod dropped;
mod edits;
mod failures;
mod handoff;
mod in_mid_run;
mod joined;
mod layers;
mod on_llama;
mod oversize;
pub mod promises;
mod recall;
mod scribe;
mod settings;
mod undo;
mod walking;

use serde_json::Value;

use self::agent::Agent;
use self::scribe::{Mishap, Scribe};
use crate::harness::*;

/// Whether keepwarm has appended a question of its own to this request.
fn is_consultation(request: &Value) -> bool {
    last_text(request).contains("[keepwarm] Pause the work")
}

fn last_text(request: &Value) -> &str {
    let last = request["messages"].as_array().and_then(|messages| messages.last());
    last.and_then(|message| message["content"].as_str()).unwrap_or_default()
}

/// The text of every message, without the arguments of tool calls.
fn texts(request: &Value) -> String {
    let messages = request["messages"].as_array().unwrap();
    messages.iter().filter_map(|message| message["content"].as_str()).collect::<Vec<_>>().join("\n")
}

async fn status(proxy: &Proxy) -> Value {
    proxy.get("/keepwarm/v1/conversations/latest/status").await.ok().json
}

/// Those in force in the latest conversation, oldest first.
async fn folds(proxy: &Proxy) -> Vec<Value> {
    serde_json::from_value(status(proxy).await["folds"].take()).unwrap()
}

/// Has summaries written ahead of need.
const EAGER: &str = "compaction.prepare_after=200ms";

/// Returns once keepwarm knows what its backend is. Without [`EAGER`], no pause in a test is taken for idle time.
async fn proxy_with(backend: &str, settings: &[&str]) -> Proxy {
    let settings = [&["compaction.prepare_after=1h"], settings].concat();
    let args: Vec<&str> = settings.iter().flat_map(|setting| ["--set", setting]).collect();
    let proxy = Proxy::start(backend, &args).await;
    proxy.wait_for_backend().await;
    proxy
}

/// An engine with a context of 8,000 tokens, so that compaction fires at 6,000, and an agent that has said nothing yet.
async fn scene(settings: &[&str]) -> (Scribe, Proxy, Agent) {
    let scribe = Scribe::start(8000, true);
    let proxy = proxy_with(&scribe.url, settings).await;
    (scribe, proxy, Agent::new(1, 50))
}

#[track_caller]
pub fn assert_omits(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} is in:\n{text}");
    }
}
