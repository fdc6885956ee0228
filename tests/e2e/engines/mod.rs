//! Engines other than llama-server and SGLang. `real_ollama` and `real_vllm` need those servers, and are run by flags of
//! `scripts/test`.

mod contexts;
mod forks;
mod real_ollama;
mod real_vllm;
mod swap;
mod vllm;

use serde_json::Value;

use crate::harness::*;

const TASK: &str = "Rename the walrus module.";

/// A conversation that opens with [`TASK`].
fn with_task(seed: u64) -> Chat {
    let mut chat = Chat::new(seed, 50);
    chat.messages.extend([user(TASK), assistant("I will start on that now.")]);
    chat
}

async fn turn(client: &Client, chat: &mut Chat, words: usize) -> Answer {
    let answer = client.chat(&chat.ask(words)).await;
    chat.hear(&answer);
    answer
}

async fn compactions(proxy: &Proxy) -> usize {
    proxy.metric("keepwarm_folds_total", &[("kind", "compaction")]).await as usize
}

fn has_task(body: &Value) -> bool {
    body["messages"].to_string().contains(TASK)
}
