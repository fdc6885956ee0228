//! `/metrics` and the log.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn the_engines_counts_appear_under_backend_model_and_purpose() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    proxy.chat(&hello(false)).await;
    proxy.chat(&hello(false)).await;
    let labels = [("backend", engine.name()), ("model", "local"), ("purpose", "client")];
    assert_eq!(proxy.metric("keepwarm_prompt_tokens_total", &labels).await, 200.0);
    assert_eq!(proxy.metric("keepwarm_cached_tokens_total", &labels).await, 150.0);
    assert_eq!(proxy.metric("keepwarm_generated_tokens_total", &labels[..2]).await, 14.0);
    assert_eq!(proxy.metric("keepwarm_requests_total", &[("outcome", "complete")]).await, 2.0);
    assert_eq!(proxy.metric("keepwarm_time_to_first_token_seconds_bucket", &[("le", "600")]).await, 2.0);
    assert_mentions(proxy.get("/metrics").await.header("content-type"), &["text/plain"]);
}

#[tokio::test]
async fn a_streams_counts_are_read_from_its_timings() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let client = proxy.begin(&hello(true));
    let last = event(&json!({"choices": [], "timings": {"cache_n": 30, "prompt_n": 970, "predicted_n": 1}}));
    inbox.next().await.stream().send(delta("Hi") + &last + "data: [DONE]\n\n");
    client.await.unwrap().ok();
    assert_eq!(proxy.metric("keepwarm_prompt_tokens_total", &[]).await, 1000.0);
    assert_eq!(proxy.metric("keepwarm_cached_tokens_total", &[]).await, 30.0);
    assert_eq!(proxy.metric("keepwarm_cache_misses_total", &[("reason", "first_sight")]).await, 1.0);
}

#[tokio::test]
async fn a_cached_count_that_was_not_reported_is_not_a_miss() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let client = proxy.begin(&hello(false));
    let mut reply = completion(&[assistant("Hi")]);
    reply["usage"] = json!({"prompt_tokens": 900});
    inbox.next().await.answer(200, &reply);
    client.await.unwrap().ok();
    assert_eq!(proxy.metric("keepwarm_unreported_prompt_tokens_total", &[]).await, 900.0);
    assert_eq!(proxy.metric("keepwarm_prompt_tokens_total", &[]).await, 0.0);
    assert_eq!(proxy.metric("keepwarm_cache_misses_total", &[]).await, 0.0);
    assert_mentions(&proxy.cli(&["ls"]).await, &["unknown"]);
}

#[tokio::test]
async fn no_label_holds_a_conversation_or_a_clients_text() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let answer = proxy.chat(&json!({"model": "private", "user": "private", "messages": [user("private")]})).await;
    proxy.post("/v1/completions?private", &json!({"model": "private"})).await.ok();
    proxy.get("/private").await.error(404);
    let page = proxy.get("/metrics").await.text;
    assert_mentions(&page, &["model=\"local\""]);
    assert!(!page.contains("private") && !page.contains(&answer.header("x-keepwarm-conversation")[..8]), "{page}");
}

#[tokio::test]
async fn a_request_is_logged_in_one_line_without_its_text() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let answer = proxy.chat(&hello(false)).await;
    let id = &answer.header("x-keepwarm-conversation")[..6];
    proxy.wait_for_log(id).await;
    let log = proxy.log();
    let lines: Vec<_> = log.lines().filter(|line| line.contains(id)).collect();
    assert_eq!(lines.len(), 1, "{log}");
    assert_mentions(lines[0], &["INFO", "75 of 100 tokens cached", "first token in"]);
    assert!(!log.contains("Hello") && !log.contains("Reply 1") && !log.contains('\u{1b}'), "{log}");
}
