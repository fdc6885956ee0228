//! The doctor takes a server for what `keepwarm serve` takes it for.

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::harness::*;

/// The doctor's report on a server that gives this answer at `/props`, with these settings for it.
async fn examined(status: StatusCode, props: Value, settings: &str) -> Value {
    let (port, home) = (Port::reserve(), Home::new());
    let router = Router::new()
        .route("/v1/models", get(async || Json(json!({"data": [{"id": "local"}]}))))
        .route("/props", get(move || std::future::ready((status, Json(props.clone())))));
    let url = port.url();
    let _server = JoinSet::from_iter([axum::serve(port.listen(), router).into_future()]);
    home.configure(&format!("[[backends]]\nurl = '{url}'\n{settings}"));
    let ended = home.ending(&["doctor", "--json", "--backend", &url]).await;
    serde_json::from_str::<Value>(&ended.out).unwrap()[0].take()
}

#[tokio::test]
async fn a_server_that_shows_only_some_of_llama_cpps_properties_is_generic() {
    let exam = examined(StatusCode::OK, json!({"total_slots": 1}), "").await;
    assert_eq!(json!([exam["engine"], exam["fault"]]), json!(["an OpenAI-compatible server", null]));
}

#[tokio::test]
async fn a_server_that_is_configured_as_llama_cpp_and_refuses_the_key_is_at_fault() {
    let exam = examined(StatusCode::UNAUTHORIZED, json!({}), "kind = 'llama'").await;
    assert_mentions(&exam["fault"].to_string(), &["refused the API key"]);
    assert_eq!(examined(StatusCode::UNAUTHORIZED, json!({}), "").await["engine"], "an OpenAI-compatible server");
}
