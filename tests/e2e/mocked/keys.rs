//! API keys reach the engine and nothing else.

use std::fs;

use crate::harness::*;

const CLIENTS_KEY: &str = "key-of-the-client";
const BACKENDS_KEY: &str = "key-of-the-backend";

async fn chat_with(proxy: &Proxy, header: &str, value: &str) {
    Answer::to(proxy.posting(CHAT, hello(false).to_string()).header(header, value)).await.ok();
}

/// Stops keepwarm, and searches all that it has shown or written.
async fn assert_no_trace(mut proxy: Proxy, key: &str) {
    let shown = proxy.get("/metrics").await.text + &proxy.cli(&["show", "--json"]).await;
    proxy.terminate().await;
    let files = fs::read_dir(proxy.home.data_dir()).unwrap().map(|entry| entry.unwrap().path());
    let stored: Vec<u8> = files.filter(|file| file.is_file()).flat_map(|file| fs::read(file).unwrap()).collect();
    let stored = String::from_utf8_lossy(&stored).into_owned();
    assert!(stored.contains("Hello"), "the search would not find stored text");
    for (place, text) in [("shown", shown), ("logged", proxy.log()), ("stored", stored)] {
        assert!(!text.contains(key), "the key is {place}");
    }
}

#[tokio::test]
async fn the_clients_key_is_passed_on_and_leaves_no_trace() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    for (header, value) in [("authorization", format!("Bearer {CLIENTS_KEY}")), ("x-api-key", CLIENTS_KEY.into())] {
        chat_with(&proxy, header, &value).await;
        assert_eq!(engine.chats().pop().unwrap().headers[header], value);
    }
    assert_no_trace(proxy, CLIENTS_KEY).await;
}

#[tokio::test]
async fn a_client_with_no_key_is_not_lent_anothers() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    chat_with(&proxy, "authorization", CLIENTS_KEY).await;
    proxy.chat(&hello(false)).await;
    assert!(!engine.chats()[1].headers.contains_key("authorization"));
}

#[tokio::test]
async fn a_configured_key_replaces_the_clients() {
    let (engine, home) = (Mock::start(), Home::new());
    home.configure(&format!("[[backends]]\nurl = '{}'\napi_key = '{BACKENDS_KEY}'", engine.url));
    let proxy = Proxy::start_in(home, &["--backend", &engine.url]).await;
    chat_with(&proxy, "authorization", CLIENTS_KEY).await;
    chat_with(&proxy, "x-api-key", CLIENTS_KEY).await;
    for seen in engine.seen() {
        let keys: Vec<_> = seen.headers.get_all("authorization").iter().chain(seen.headers.get("x-api-key")).collect();
        assert_eq!(keys, [&format!("Bearer {BACKENDS_KEY}")], "{}", seen.route);
    }
    assert_no_trace(proxy, BACKENDS_KEY).await;
}
