//! Recall through MCP.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::harness::{Answer, Chat, Mock, Proxy, assert_mentions, assistant, hello, user};

const DETAIL: &str = "The migration failed with E4711 in schema_7.sql";

fn rpc(proxy: &Proxy, method: &str, params: Value) -> RequestBuilder {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    proxy.posting("/mcp", body.to_string()).header("accept", "application/json, text/event-stream")
}

fn initialize(proxy: &Proxy) -> RequestBuilder {
    let client = json!({"name": "test", "version": "1"});
    rpc(proxy, "initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}))
}

/// The tool's text, or that of its error.
async fn call(proxy: &Proxy, name: &str, arguments: Value) -> Result<String, String> {
    let answer = Answer::to(rpc(proxy, "tools/call", json!({"name": name, "arguments": arguments}))).await.ok();
    let result = &answer.json["result"];
    let text = result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{}", answer.text)).to_owned();
    if result["isError"] == true { Err(text) } else { Ok(text) }
}

/// Folds a conversation that holds `DETAIL`, and gives the node that the fold's text names to the model.
async fn fold(proxy: &Proxy, mock: &Mock) -> String {
    let mut chat = Chat::new(1, 20);
    for turn in 0..6 {
        chat.ask(10);
        let text = format!("{} {}", if turn == 0 { DETAIL } else { "" }, chat.text(600));
        chat.messages.push(assistant(&text));
    }
    for text in ["::compact", "Go on"] {
        chat.messages.push(user(text));
        chat.hear(&proxy.chat(&chat.body()).await);
    }
    let prompt = mock.chats().last().unwrap().json().to_string();
    assert!(!prompt.contains(DETAIL), "{prompt}");
    prompt.split_once("recall --in ").unwrap().1.split(' ').next().unwrap().into()
}

#[tokio::test]
async fn the_tools_get_at_what_a_fold_hides() {
    let mock = Mock::start();
    let proxy = Proxy::start(&mock.url, &["--set", "compaction.keep_tokens=100"]).await;
    let id = fold(&proxy, &mock).await;
    assert_mentions(&call(&proxy, "recall_search", json!({"words": "E4711", "id": ""})).await.unwrap(), &[DETAIL]);

    // From here on the latest conversation is another, so only `id` leads to the fold.
    proxy.chat(&hello(false)).await;
    let hit = call(&proxy, "recall_search", json!({"words": "E4711", "id": id})).await.unwrap();
    let read = call(&proxy, "recall_read", json!({"handle": hit.split(' ').next()})).await.unwrap();
    assert!(read.contains(DETAIL) && read.len() > 2 * hit.len(), "{read}");

    let answer = call(&proxy, "recall_ask", json!({"question": "What failed?", "id": id})).await.unwrap();
    assert_mentions(&answer, &["Q: What failed?\nA: Reply"]);
    assert_mentions(&mock.chats().last().unwrap().json().to_string(), &[DETAIL, "What failed?"]);
    assert_eq!(call(&proxy, "recall_answers", json!({"id": id})).await, Ok(answer));
}

#[tokio::test]
async fn the_list_says_what_each_tool_needs() {
    let mock = Mock::start();
    let proxy = Proxy::start(&mock.url, &[]).await;
    let list = Answer::to(rpc(&proxy, "tools/list", json!({}))).await.ok().json;
    let tools = list["result"]["tools"].as_array().unwrap().iter();
    let needs: Value =
        tools.map(|tool| (tool["name"].as_str().unwrap(), tool["inputSchema"]["required"].clone())).collect();
    assert_eq!(
        needs,
        json!({"recall_search": ["words"], "recall_read": ["handle"], "recall_ask": ["question"], "recall_answers": []})
    );
}

#[tokio::test]
async fn failures_are_tool_errors_with_a_reason() {
    let mock = Mock::start();
    let proxy = Proxy::start(&mock.url, &[]).await;
    proxy.chat(&hello(false)).await;
    for (name, arguments, reason) in [
        ("recall_search", json!({}), "`words`"),
        ("recall_search", json!({"words": "x", "id": 7}), "`id`"),
        ("recall_read", json!({"handle": "the start"}), "not a handle"),
        ("recall_answers", json!({"id": "0123abcd"}), "0123abcd"),
    ] {
        assert_mentions(&call(&proxy, name, arguments).await.unwrap_err(), &[reason]);
    }
}

#[tokio::test]
async fn hosts_and_origins_are_judged_as_on_any_route() {
    let mock = Mock::start();
    let proxy = Proxy::start(&mock.url, &["--set", r#"server.allowed_hosts=["box.test"]"#]).await;
    let allowed = Answer::to(initialize(&proxy).header("host", "box.test")).await.ok();
    assert_eq!(allowed.json["result"]["serverInfo"]["name"], "keepwarm");
    for (name, value, setting) in
        [("host", "other.test", "allowed_hosts"), ("origin", "http://a.test", "allowed_origins")]
    {
        assert_mentions(Answer::to(initialize(&proxy).header(name, value)).await.error(403), &[setting]);
    }
}

#[tokio::test]
async fn a_connected_client_does_not_hold_up_sigterm() {
    let mock = Mock::start();
    let mut proxy = Proxy::start(&mock.url, &[]).await;
    let greeting = initialize(&proxy).send().await.unwrap();
    assert!(greeting.status().is_success() && !greeting.headers().contains_key("mcp-session-id"));
    // Clients ask for this stream, and would keep it open for ever.
    let stream = proxy.request(Method::GET, "/mcp").header("accept", "text/event-stream").send().await.unwrap();
    proxy.terminate().await;
    assert_eq!(stream.status(), 405);
}
