//! With API keys, each sees only its own conversations.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::*;

const KEYS: [&str; 4] = ["--set", "keys.default.key=key-1", "--set", "keys.laptop.key=key-2"];
const SECRET: &str = "The password is swordfish.";

async fn call(proxy: &Proxy, key: &str, route: &str, body: Option<Value>) -> Answer {
    let request = body.map_or(proxy.request(Method::GET, route), |body| proxy.posting(route, body.to_string()));
    Answer::to(request.bearer_auth(key).header("accept", "application/json, text/event-stream")).await
}

#[tokio::test]
async fn another_address_than_loopback_needs_keys_or_an_opt_out() {
    // An address for documentation, which no machine has.
    let refusal = Home::new().run(&["serve", "--backend", "127.0.0.1:9", "--listen", "192.0.2.1:0"]).await.unwrap_err();
    assert_mentions(&refusal, &["[keys.NAME]", "server.open"]);
    let twins = ["--backend", "127.0.0.1:9", "--set", "keys.a.key=same", "--set", "keys.b.key=same"];
    assert_mentions(&Home::new().refusal_to_serve(&twins).await, &["a and b have the same key"]);
}

#[tokio::test]
async fn nothing_but_health_and_the_page_answers_without_a_key() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &KEYS).await;
    for route in ["/metrics", "/v1/models", "/props", "/keepwarm/v1/conversations", "/keepwarm/v1/caches"] {
        assert_mentions(proxy.get(route).await.error(401), &["API key"]);
        call(&proxy, "key-3", route, None).await.error(401);
    }
    for route in [CHAT, "/v1/messages", "/v1/responses", "/v1/completions", "/mcp", "/keepwarm/v1/recall"] {
        assert_eq!(proxy.post(route, &hello(false)).await.status, 401, "{route}");
    }
    assert!(engine.chats().is_empty());
    proxy.get("/health").await.ok();
    proxy.get("/").await.ok();
    Answer::to(proxy.posting(CHAT, hello(false).to_string()).header("x-api-key", "key-2")).await.ok();
    assert_mentions(&proxy.try_cli(&["ls"]).await.unwrap_err(), &["KEEPWARM_KEY"]);
    assert_mentions(&proxy.cli(&["ls", "--key", "key-2"]).await, &["Hello"]);
}

#[tokio::test]
async fn a_key_reaches_only_its_own_conversations() {
    let engine = Mock::start();
    // From before there were keys.
    let mut proxy = Proxy::start(&engine.url, &[]).await;
    let mut chat = Chat::new(1, 10);
    chat.messages.push(user(SECRET));
    let answer = proxy.chat(&chat.body()).await;
    chat.hear(&answer);
    proxy.cli(&["handoff"]).await;
    proxy.args.extend(KEYS.map(String::from));
    proxy.restart().await;

    let (id, node) = (answer.header("x-keepwarm-conversation"), answer.header("x-keepwarm-node"));
    let search = json!({"name": "recall_search", "arguments": {"words": "password"}});
    let reads = [
        ("/keepwarm/v1/conversations".into(), None),
        (format!("/keepwarm/v1/conversations/{id}/tree"), None),
        (format!("/keepwarm/v1/nodes/{node}"), None),
        ("/keepwarm/v1/nodes/latest/export".into(), None),
        ("/keepwarm/v1/recall".into(), Some(json!({"id": id, "search": "password"}))),
        ("/mcp".to_owned(), Some(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": search}))),
    ];
    for (route, body) in reads {
        assert_mentions(&call(&proxy, "key-1", &route, body.clone()).await.text, &["swordfish"]);
        assert!(!call(&proxy, "key-2", &route, body).await.text.contains("swordfish"), "{route}");
    }
    call(&proxy, "key-2", &format!("/keepwarm/v1/conversations/{id}/undo"), Some(json!({}))).await.error(404);

    // The same history under another key is another conversation, with no fold.
    let body = chat.ask(5);
    let theirs = call(&proxy, "key-2", CHAT, Some(body.clone())).await.ok();
    assert_eq!(engine.chats().pop().unwrap().json(), body);
    assert_ne!(theirs.header("x-keepwarm-conversation"), id);
    assert_eq!(call(&proxy, "key-1", CHAT, Some(body)).await.header("x-keepwarm-conversation"), id);
}

#[tokio::test]
async fn running_work_names_its_conversation_only_to_its_own_key() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &KEYS).await;
    let mut inbox = engine.take_over();
    let _client = tokio::spawn(proxy.posting(CHAT, hello(false).to_string()).bearer_auth("key-1").send());
    let _running = inbox.next().await;
    for (key, is_named) in [("key-1", true), ("key-2", false)] {
        let listed = call(&proxy, key, "/keepwarm/v1/activity", None).await.json;
        assert_eq!((listed[0]["purpose"].as_str(), listed[0]["conversation"].is_string()), (Some("client"), is_named));
    }
}

#[tokio::test]
async fn a_key_releases_only_its_own_kept_prefix() {
    let engine = Mock::start();
    let settings = ["warming.enabled=true", "warming.interval=100ms", "warming.prompt=Ping"];
    let args = [&KEYS[..], &settings.map(|setting| ["--set", setting]).concat()].concat();
    let proxy = Proxy::start(&engine.url, &args).await;
    for key in ["key-1", "key-2"] {
        call(
            &proxy,
            key,
            "/keepwarm/v1/warm",
            Some(json!({"request": [{"role": "system", "content": "Be brief."}], "keep": true})),
        )
        .await
        .ok();
    }
    proxy.cli(&["forget", "--all", "--yes", "--key", "key-2"]).await;
    let before = engine.chats().len();
    eventually("the first key's is still warmed", async || engine.chats().len() > before + 1).await;
}
