//! vLLMs that the real one in these tests cannot be made to be.

use serde_json::{Value, json};

use crate::harness::*;

/// Its `/tokenize` renders otherwise than its chat route, it has no metrics, and it reports no cached tokens.
fn vllm(route: &str, _: &Value) -> (u16, Value) {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": null});
    match route {
        "/v1/models" => (200, json!({"data": [{"id": "local", "owned_by": "vllm", "max_model_len": 32768}]})),
        "/tokenize" => (200, json!({"tokens": vec![7; 90]})),
        CHAT => (200, with(completion(&[assistant("A reply, which says enough to be told apart.")]), "usage", usage)),
        _ => (404, Value::Null),
    }
}

#[tokio::test]
async fn tokens_that_are_not_the_chats_are_not_read_ahead_and_a_missing_count_names_its_flag() {
    let engine = StandIn::start(vllm);
    let (proxy, mut chat) = (Proxy::start(&engine.url, &["--set", "warming.enabled=true"]).await, Chat::new(1, 400));
    proxy.wait_for_backend().await;
    for _ in 0..2 {
        super::turn(&proxy, &mut chat, 10).await;
    }
    proxy.wait_for_warmings(&[("outcome", "warm")], 1).await;
    assert!(engine.seen("/v1/completions").is_empty() && engine.seen("/tokenize").len() == 1);
    assert_eq!(proxy.metric("keepwarm_prompt_tokens_total", &[]).await, 0.0);
    assert_mentions(&proxy.log(), &["unknown. Start vLLM with --enable-prompt-tokens-details"]);
    assert_mentions(&proxy.cli(&["doctor"]).await, &["vLLM", "Use --enable-prompt-tokens-details"]);
}
