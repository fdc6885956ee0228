//! llama-swap in front of a server that is not llama-server. `real::swap` has those that are.

use serde_json::{Value, json};

use crate::harness::*;

fn swap(route: &str, _: &Value) -> (u16, Value) {
    let meta = |llamaswap: Value| json!({"llamaswap": llamaswap});
    let models = json!([
        {"id": "qwen", "owned_by": "llama-swap", "meta": meta(json!({"type": "model", "aliases": ["coder"]}))},
        {"id": "coder", "owned_by": "llama-swap", "meta": meta(json!({"type": "alias", "modelID": "qwen"}))},
    ]);
    let thought = |text: &str| json!({"delta": {"reasoning_content": text}});
    let own = with(with(thought("Of walruses."), "index", 0), "finish_reason", "stop");
    let events = [thought("llama-swap loading model: qwen"), own].map(|choice| event(&json!({"choices": [choice]})));
    match route {
        "/v1/models" => (200, json!({"data": models})),
        "/running" => (200, json!({"running": [{"model": "qwen", "state": "ready"}]})),
        CHAT => (200, (events.concat() + "data: [DONE]\n\n").into()),
        _ => (404, Value::Null),
    }
}

#[tokio::test]
async fn an_alias_finds_its_backend_and_the_loading_text_is_neither_shown_nor_stored() {
    let (other, engine) = (Mock::start(), StandIn::start(swap));
    let proxy = Proxy::start(&other.url, &["--backend", &engine.url]).await;
    for api in Api::ALL {
        let text = proxy.post(api.route(), &with(api.body(&[user("Hello")], true), "model", "coder")).await.ok().text;
        assert!(text.contains("Of walruses.") && !text.contains("loading model"), "{text}");
    }
    assert!(other.chats().is_empty());
    assert_eq!(proxy.metric("keepwarm_requests_total", &[("model", "qwen"), ("outcome", "complete")]).await, 3.0);
    proxy.get("/keepwarm/v1/stats").await.ok();
    assert!(files_with(&proxy.home.data_dir(), "loading model").is_empty());
    assert!(!files_with(&proxy.home.data_dir(), "Of walruses.").is_empty());
}
