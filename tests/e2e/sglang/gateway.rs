//! SGLang's gateway, which picks the worker itself and passes on only ordinary requests.

use serde_json::json;

use super::fake::{Fake, LIMIT};
use super::{proxy_of, status};
use crate::harness::*;

#[tokio::test]
async fn warming_and_priming_use_only_what_a_gateway_accepts() {
    let engine = Fake::gateway(json!({"dp_size": 2, "enable_session_radix_cache": true}));
    let proxy = proxy_of(&engine.url, &[]).await;
    let status = status(&proxy).await;
    assert_eq!((&status["kind"], &status["context"]), (&json!("sglang"), &json!(LIMIT)));

    let mut chat = Chat::new(1, 400);
    let file = proxy.home.write("system.txt", chat.messages[0]["content"].as_str().unwrap());
    proxy.cli(&["warm", "--keep", &file]).await;
    proxy.chat(&with(chat.ask(10), "stream", true)).await;
    assert!(proxy.metric("keepwarm_cached_tokens_total", &[("purpose", "client")]).await > 1000.0);
    proxy.post("/keepwarm/v1/nodes/latest/branch", &json!({"ask": ["One", "Two"], "stream": true})).await.ok();

    let chats = engine.seen(CHAT);
    let limits: Vec<_> = chats.iter().map(|seen| seen.body["max_tokens"].as_u64().unwrap()).collect();
    assert_eq!(limits, [1, 4, 1, 4, 4], "the warming, the turn, the primer and the branches");
    for seen in chats {
        assert!(seen.rank.is_none() && seen.body["input_ids"].is_null() && seen.body["session_id"].is_null());
    }
    assert!(engine.seen("/v1/tokenize").is_empty());
}
