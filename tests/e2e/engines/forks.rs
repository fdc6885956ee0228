//! A fork of llama.cpp that has its routes but not its ways, as ik_llama.cpp does.

use serde_json::{Value, json};

use super::turn;
use crate::harness::*;

fn fork(route: &str, _: &Value) -> (u16, Value) {
    let last = json!({
        "stop": true, "id_slot": 0, "timings": {"prompt_n": 24, "prompt_ms": 1},
        "completion_probabilities": [{"content": "a", "probs": [{"tok_str": "a", "prob": 0.5}]}],
    });
    match route {
        "/v1/models" => (200, json!({"data": [{"id": "local", "owned_by": "llamacpp"}]})),
        "/props" => {
            (200, json!({"system_prompt": "", "total_slots": 2, "default_generation_settings": {"n_ctx": 8192}}))
        }
        "/slots" => (200, json!([{"id": 0, "state": 0}, {"id": 1, "state": 0}])),
        "/completion" => (200, event(&last).into()),
        CHAT => (200, completion(&[assistant("A reply, which says enough to be told from a stock phrase.")])),
        _ => (404, Value::Null),
    }
}

#[tokio::test]
async fn an_engine_whose_answers_cannot_be_checked_is_not_steered() {
    let engine = StandIn::start(fork);
    let mut proxy =
        Proxy::start(&engine.url, &["--set", "warming.enabled=true", "--set", "cache.save_after=1ms"]).await;
    proxy.wait_for_log("keepwarm does not steer it").await;
    let mut chats = [1, 2, 3].map(|seed| Chat::new(seed, 500));
    for at in [0, 1, 2, 0] {
        turn(&proxy, &mut chats[at], 300).await;
        let sent = engine.seen(CHAT).pop().unwrap();
        assert_eq!(sent, with(chats[at].body(), "messages", chats[at].messages.split_last().unwrap().1));
    }
    proxy.wait_for_warmings(&[("outcome", "unfit")], 3).await;
    assert_eq!(proxy.backend().await["context"], 8192);
    proxy.terminate().await;
    assert_eq!(engine.seen("/completion").len(), 1);
    assert!(engine.seen("/slots/0").is_empty() && engine.seen("/slots/1").is_empty());
    let report = Home::new().run(&["doctor", "--force", "--backend", &engine.url]).await.unwrap();
    assert_mentions(&report, &["token probabilities"]);
}
