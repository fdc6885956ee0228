//! A client that times out and tries again goes on from what the engine had read.

use serde_json::Value;

use crate::harness::*;

/// Slots to spare, and room for a prompt that would outlast any test's patience.
const ROOMY: &[&str] = &["-c", "131072", "-b", "256"];

/// Listens until the engine has read this much of the prompt, and gives its report of that.
async fn progress(proxy: &Proxy, body: &Value, tokens: u64) -> Value {
    let mut listener = Listener::to(proxy.posting(CHAT, body.to_string())).await;
    loop {
        listener.hear("\n\n", 1).await;
        let pages = listener.heard.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok());
        let mut reports = pages.map(|mut page: Value| page["prompt_progress"].take());
        if let Some(report) = reports.find(|report| report["processed"].as_u64() >= Some(tokens)) {
            return report;
        }
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_retry_continues_the_prefill() {
    for model in Model::BOTH {
        let rig = Rig::start(model, ROOMY, &[]).await;
        let body = with(with(Chat::new(1, 20).ask(100_000), "stream", true), "return_progress", true);
        let first = progress(&rig.proxy, &body, 2000).await;
        let retry = progress(&rig.proxy, &body, 0).await;
        assert!(retry["cache"].as_u64() >= first["processed"].as_u64(), "first {first}, then {retry}");
    }
}
