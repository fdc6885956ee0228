//! What a program meets over HTTP: the admin API, the other routes, chat commands and MCP tools.

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::assert_compatible;
use super::contained::losses;
use super::schema::{input_breaks, openapi_breaks};
use crate::harness::*;

const LISTINGS: &str = "/ /health /metrics /v1/models /v1/models/local /models /props /nowhere /v1/chat/completions";
const MANAGED: &str = "/v1/chat/completions /chat/completions /v1/messages /v1/responses /responses";
const OTHERS: &str = "/v1/messages/count_tokens /v1/responses/input_tokens /v1/completions /completions /completion \
    /infill /generate /v1/embeddings /embeddings /embedding /v1/rerank /v1/reranking /rerank /reranking /tokenize \
    /detokenize /apply-template /v1/tokenize /v1/detokenize /v1/chat/completions/input_tokens";
/// Programs branch on the values of these fields. Of any other, only the type is promised.
const NAMING: [&str; 8] = ["type", "code", "object", "role", "status", "finish_reason", "stop_reason", "route"];

#[tokio::test]
async fn the_admin_api_does_all_that_it_was_described_to() {
    let engine = Mock::start();
    let document = Proxy::start(&engine.url, &[]).await.get("/keepwarm/v1/openapi.json").await.ok().json;
    assert_compatible("openapi.json", &document, openapi_breaks);
}

#[tokio::test]
async fn routes_answer_with_the_same_statuses_headers_and_fields() {
    let engine = Mock::start();
    let (proxy, mut routes) = (Proxy::start(&engine.url, &[]).await, Map::new());
    proxy.wait_for_backend().await;
    let body = |route: &str, stream| {
        let api = if route.contains("responses") { Api::Responses } else { Api::Chat };
        api.body(&[user("Hello")], stream).to_string()
    };
    let mut note = async |name: String, request| drop(routes.insert(name, form(&Answer::to(request).await)));
    for route in LISTINGS.split(' ') {
        note(format!("GET {route}"), proxy.request(Method::GET, route)).await;
    }
    for route in OTHERS.split(' ') {
        note(format!("POST {route}"), proxy.posting(route, body(route, false))).await;
    }
    for route in MANAGED.split(' ') {
        for (manner, stream) in [("whole", false), ("streamed", true)] {
            engine.reply_next(&with(calling(&["call-1"]), "content", "I will read it."));
            note(format!("POST {route}, {manner}"), proxy.posting(route, body(route, stream))).await;
        }
        note(format!("POST {route}, not JSON"), proxy.posting(route, "{")).await;
    }
    assert_compatible("routes.json", &routes.into(), losses);
}

#[tokio::test]
async fn chat_commands_are_still_answered_by_keepwarm() {
    let engine = Mock::start();
    let (proxy, mut commands) = (Proxy::start(&engine.url, &[]).await, Map::new());
    let say = async |text: &str| proxy.chat(&Api::Chat.body(&[user(text)], false)).await.content();
    let help = say("::help").await;
    for name in regex::Regex::new("::[a-z]+").unwrap().find_iter(&help).map(|name| name.as_str()).chain(["::help"]) {
        commands.insert(name.into(), say(name).await.split(' ').next().into());
    }
    assert!(engine.chats().is_empty(), "a command reached the model");
    assert_compatible("commands.json", &commands.into(), losses);
}

#[tokio::test]
async fn mcp_tools_take_the_same_arguments() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let request = proxy.posting("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).to_string());
    let list = Answer::to(request.header("accept", "application/json, text/event-stream")).await.ok().json;
    let tools = list["result"]["tools"].as_array().unwrap().iter();
    let tools = Value::from_iter(tools.map(|tool| (tool["name"].as_str().unwrap(), tool["inputSchema"].clone())));
    assert_compatible("mcp.json", &json!({"properties": tools}), input_breaks);
}

/// What is the same in every answer to one request.
fn form(answer: &Answer) -> Value {
    let names = answer.headers.keys().map(|name| name.as_str());
    let own = names.filter(|name| !["date", "content-length", "transfer-encoding"].contains(name));
    let headers = own.map(|name| (name, if name == "content-type" { answer.header(name) } else { "any" }));
    let named = |page: &Value| (page["type"].as_str().unwrap_or("last").to_owned(), shape(page));
    let pages: Value = answer.pages().iter().map(named).collect();
    json!({"status": answer.status.as_u16(), "headers": Value::from_iter(headers), "pages": pages})
}

fn shape(value: &Value) -> Value {
    let field = |(name, value): (&String, &Value)| {
        (name.clone(), if NAMING.contains(&name.as_str()) { value.clone() } else { shape(value) })
    };
    match value {
        Value::Object(fields) => fields.iter().map(field).collect(),
        Value::Array(items) => items.iter().map(shape).collect(),
        Value::String(_) => "string".into(),
        Value::Number(_) => "number".into(),
        Value::Bool(_) => "boolean".into(),
        Value::Null => Value::Null,
    }
}
