//! Several backends behind the one URL.

use serde_json::json;

use crate::harness::*;

async fn front(urls: &[&str], args: &[&str]) -> Proxy {
    let backends = urls.iter().flat_map(|url| ["--backend", url]);
    Proxy::start_in(Home::new(), &backends.chain(args.iter().copied()).collect::<Vec<_>>()).await
}

async fn wait_until_met(proxy: &Proxy) {
    let backends = async || proxy.get("/keepwarm/v1/backends").await.json.as_array().unwrap().clone();
    eventually("every backend is met", async || backends().await.iter().all(|one| one["kind"].is_string())).await;
}

#[tokio::test]
async fn requests_go_to_the_backend_that_has_their_model() {
    let mocks = ["small", "large", "small"].map(Mock::with_model);
    let down = Port::reserve();
    let proxy = front(&[&mocks[0].url, &mocks[1].url, &mocks[2].url, &down.url()], &[]).await;
    let counts = || mocks.each_ref().map(|mock| mock.chats().len());
    proxy.chat(&with(hello(false), "model", "large")).await;
    assert_eq!(counts(), [0, 1, 0]);
    // A name that no backend lists means the first model.
    for model in ["small", "anything"] {
        proxy.chat(&with(hello(false), "model", model)).await;
    }
    assert_eq!((counts()[0] + counts()[2], counts()[1]), (2, 1));
    proxy.post("/v1/embeddings", &json!({"model": "large", "input": "Hello"})).await.ok();
    assert!(mocks[1].seen().iter().any(|seen| seen.route == "/v1/embeddings"));
    assert_eq!(proxy.get("/v1/models").await.ok().json["data"], json!([{"id": "small"}, {"id": "large"}]));
}

#[tokio::test]
async fn a_backend_that_comes_up_late_gets_the_requests_for_its_model_at_once() {
    let (first, late) = (Mock::with_model("small"), Mock::with_model("large"));
    late.set_loading(true);
    let proxy = front(&[&first.url, &late.url], &[]).await;
    proxy.wait_for_log("still loading").await;
    late.set_loading(false);
    proxy.chat(&with(hello(false), "model", "large")).await;
    assert_eq!((first.chats().len(), late.chats().len()), (0, 1));
}

#[tokio::test]
async fn after_a_restart_a_request_is_not_given_to_another_model_while_its_own_is_loading() {
    let mocks = ["small", "large"].map(Mock::with_model);
    let mut proxy = front(&[&mocks[0].url, &mocks[1].url], &["--set", "server.engine_wait=100ms"]).await;
    proxy.chat(&with(hello(false), "model", "large")).await;
    proxy.terminate().await;
    mocks[1].set_loading(true);
    proxy.restart().await;
    assert_mentions(proxy.post(CHAT, &with(hello(false), "model", "large")).await.error(503), &["still loading"]);
    assert!(mocks[0].chats().is_empty());
}

#[tokio::test]
async fn a_request_fails_over_only_to_a_backend_with_its_model() {
    let mocks = ["small", "large", "small"].map(Mock::with_model);
    let proxy = front(&mocks.each_ref().map(|mock| &*mock.url), &["--set", "server.engine_wait=100ms"]).await;
    wait_until_met(&proxy).await;
    mocks[..2].iter().for_each(|mock| mock.set_loading(true));
    proxy.chat(&with(hello(false), "model", "small")).await;
    assert_mentions(proxy.post(CHAT, &with(hello(false), "model", "large")).await.error(503), &[mocks[1].name()]);
    assert_eq!(mocks[2].chats().len(), 1);
}

#[tokio::test]
async fn a_request_that_has_reached_an_engine_is_not_sent_to_another() {
    let mocks = [Mock::start(), Mock::start()];
    let (proxy, mut inbox) = (front(&[&mocks[0].url, &mocks[1].url], &[]).await, mocks[0].take_over());
    wait_until_met(&proxy).await;
    let client = proxy.begin(&hello(false));
    inbox.next().await.begin("application/json").cut().await;
    client.await.unwrap().error(502);
    assert!(mocks[1].chats().is_empty());
}
