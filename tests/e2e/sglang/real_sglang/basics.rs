//! Detection, counts and errors.

use serde_json::json;

use super::{Server, usage};
use crate::harness::*;
use crate::sglang::{proxy_of, status};

pub async fn the_limit_is_the_pools_and_not_the_models(server: &Server) {
    let proxy = proxy_of(&server.url, &[]).await;
    let listed = async |client: &Client| client.get("/v1/models").await.ok().json["data"][0]["max_model_len"].take();
    let limit = server.get("/server_info").await.ok().json["max_req_input_len"].as_u64().unwrap();
    assert!(limit < listed(server).await.as_u64().unwrap());
    let status = status(&proxy).await;
    assert_eq!((&status["kind"], &status["context"]), (&json!("sglang"), &json!(limit)));
    assert_eq!(listed(&proxy).await, limit);
    assert!(!proxy.log().contains("gateway"), "{}", proxy.log());
}

pub async fn a_streams_counts_are_read_and_shown_only_if_asked_for(server: &Server) {
    let proxy = proxy_of(&server.url, &[]).await;
    let body = with(Chat::new(1, 60).ask(5), "stream", true);
    let asking = with(body.clone(), "stream_options", json!({"include_usage": true}));
    let (prompt, first) = usage(&proxy.chat(&asking).await);

    let (bare, relayed) = (server.chat(&body).await, proxy.chat(&body).await);
    assert!(!relayed.text.contains("usage") && relayed.text.ends_with("data: [DONE]\n\n"), "{}", relayed.text);
    assert_eq!((relayed.pages().len(), relayed.content()), (bare.pages().len(), bare.content()));
    let counted = async |name| proxy.metric(name, &[("purpose", "client")]).await as usize;
    assert_eq!(counted("keepwarm_prompt_tokens_total").await, 2 * prompt);
    assert_eq!(counted("keepwarm_cached_tokens_total").await, first + prompt - 1);
}

pub async fn an_overflow_is_a_nested_error(server: &Server) {
    let proxy = proxy_of(&server.url, &[]).await;
    let long_prompt = Chat::new(2, 9000).ask(5);
    for body in [long_prompt.clone(), with(long_prompt, "stream", true)] {
        let (flat, nested) = (server.post(CHAT, &body).await, proxy.post(CHAT, &body).await);
        assert_eq!(flat.json["object"], "error");
        assert_mentions(nested.error(400), &[flat.json["message"].as_str().unwrap()]);
        assert_eq!(nested.json["error"]["code"], "context_length_exceeded");
    }
}

/// The context is 8,192 tokens. The first limit fits only without the prompt.
pub async fn a_limit_beyond_the_context_is_lowered(server: &Server) {
    let proxy = proxy_of(&server.url, &[]).await;
    for (limit, stream) in [(8000, false), (32_000, true)] {
        let body = with(with(Chat::new(3, 300).ask(5), "max_tokens", limit), "stream", stream);
        let body = with(body, "stop", json!([" ", "e", "t"]));
        assert_eq!(server.post(CHAT, &body).await.status, 400);
        assert_mentions(&proxy.chat(&body).await.text, &[r#""finish_reason":"stop""#]);
    }
    assert_eq!(proxy.metric("keepwarm_folds_total", &[]).await, 0.0);
}
