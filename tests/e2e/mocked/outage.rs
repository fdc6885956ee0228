//! An engine that is down or loading.

use crate::harness::*;

const SHORT_WAIT: &[&str] = &["--set", "server.engine_wait=200ms"];
const LONG_WAIT: &[&str] = &["--set", "server.engine_wait=10m"];

#[tokio::test]
async fn an_engine_that_is_down_gives_a_503_that_says_so() {
    let port = Port::reserve();
    let proxy = Proxy::start(&port.url(), SHORT_WAIT).await;
    let (chat, stream) = (proxy.post(CHAT, &hello(false)).await, proxy.post(CHAT, &hello(true)).await);
    for answer in [chat, stream, proxy.get("/v1/models").await] {
        assert_mentions(answer.error(503), &[&port.address().to_string(), "not reachable"]);
        assert!(answer.headers.contains_key("retry-after"));
    }
    proxy.get("/health").await.ok();
    assert_eq!(proxy.cli_json(&["stats"]).await["outcomes"]["unreachable"], 2);
}

#[tokio::test]
async fn an_engine_that_is_loading_gives_a_503_that_says_so() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, SHORT_WAIT).await;
    proxy.chat(&hello(false)).await;
    engine.set_loading(true);
    assert_mentions(proxy.post(CHAT, &hello(false)).await.error(503), &[engine.name(), "loading"]);
    engine.set_loading(false);
    proxy.chat(&hello(false)).await;
}

#[tokio::test]
async fn keepwarm_may_start_before_its_engine() {
    let port = Port::reserve();
    let proxy = Proxy::start(&port.url(), SHORT_WAIT).await;
    proxy.post(CHAT, &hello(false)).await.error(503);
    assert_eq!(proxy.metric("keepwarm_backend_up", &[]).await, 0.0);
    let _engine = Mock::start_on(port);
    proxy.chat(&hello(false)).await;
    eventually("the backend counts as up", async || proxy.metric("keepwarm_backend_up", &[]).await == 1.0).await;
}

#[tokio::test]
async fn a_request_waits_for_an_engine_that_is_loading() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, LONG_WAIT).await;
    proxy.chat(&hello(false)).await;
    engine.set_loading(true);
    let client = proxy.begin(&hello(false));
    proxy.wait_for_log("loading").await;
    engine.set_loading(false);
    client.await.unwrap().ok();
}

#[tokio::test]
async fn a_client_may_give_up_waiting() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, LONG_WAIT).await;
    proxy.chat(&hello(false)).await;
    engine.set_loading(true);
    let client = proxy.begin(&hello(false));
    proxy.wait_for_log("loading").await;
    client.abort();
    proxy.wait_for_outcome("cancelled", 1).await;
}

#[tokio::test]
async fn a_backend_that_is_down_is_passed_over_for_one_that_is_up() {
    let (down, engine) = (Port::reserve(), Mock::start());
    let proxy = Proxy::start(&down.url(), &["--backend", &engine.url]).await;
    proxy.chat(&hello(false)).await;
    assert_eq!(engine.chats().len(), 1);
}
