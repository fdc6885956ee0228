//! Which of the engine's routes can be reached through keepwarm.

use reqwest::Method;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn the_model_list_and_properties_pass_through() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    assert_eq!(proxy.get("/v1/models").await.ok().json["data"][0]["id"], "local");
    for route in ["/v1/models/local", "/props", "/props?model=local"] {
        assert_eq!(proxy.get(route).await.ok().json["route"], route);
    }
}

#[tokio::test]
async fn other_inference_routes_pass_through_unchanged() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let body = r#"{ "input" : "caf\u00e9", "n":1.0 }"#;
    for route in ["/v1/completions", "/completion", "/infill", "/v1/embeddings", "/v1/rerank", "/tokenize?a=b%20c"] {
        assert_eq!(Answer::to(proxy.posting(route, body)).await.ok().json["route"], route);
        let seen = engine.seen().into_iter().find(|seen| seen.route == route).unwrap();
        assert_eq!((seen.method, seen.body), (Method::POST, body.into()));
    }
}

#[tokio::test]
async fn the_engines_administration_is_not_exposed() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    for (method, route, status) in [
        (Method::GET, "/slots", 404),
        (Method::POST, "/slots/0?action=erase", 404),
        (Method::GET, "/lora-adapters", 404),
        (Method::POST, "/lora-adapters", 404),
        (Method::POST, "/props", 405),
        (Method::POST, "/models/load", 404),
        (Method::POST, "/models/unload", 404),
        (Method::DELETE, "/v1/models/local", 405),
        (Method::GET, "/v1/models/..%2f..%2fslots", 404),
        (Method::GET, "/v1/models/%2e%2e%5c%2e%2e%5cslots", 404),
    ] {
        Answer::to(proxy.request(method, route).body("{}")).await.error(status);
    }
    for seen in engine.seen() {
        assert!(
            seen.method == Method::GET
                && matches!(
                    &*seen.route,
                    "/v1/models" | "/props" | "/server_info" | "/get_server_info" | "/api/v1/models"
                ),
            "{seen:?}"
        );
    }
}

#[tokio::test]
async fn a_base_url_without_v1_works_and_a_wrong_one_names_the_right_route() {
    let engine = Mock::start();
    let proxy = Proxy::start(&format!("{}/v1", engine.url), &[]).await;
    assert_mentions(&proxy.post("/chat/completions", &hello(false)).await.ok().content(), &["Reply 1"]);
    let lost = proxy.post("/v1/v1/chat/completions", &json!({})).await;
    assert_mentions(lost.error(404), &["no route /v1/v1/chat/completions", "is /v1/chat/completions"]);
}

#[tokio::test]
async fn headers_that_would_do_harm_upstream_are_dropped() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let dropped = ["x-conversation-id", "cookie", "accept-encoding"];
    let request = proxy.request(Method::POST, CHAT).body(hello(false).to_string());
    let request = dropped.iter().fold(request, |request, name| request.header(*name, "gzip"));
    Answer::to(request.header("content-type", "application/x-www-form-urlencoded")).await.ok();
    let headers = engine.chats().remove(0).headers;
    assert!(dropped.iter().all(|name| !headers.contains_key(*name)), "{headers:?}");
    assert_eq!(headers["host"], engine.name());
    assert_eq!(headers["content-type"], "application/json");
}
