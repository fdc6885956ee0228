//! A request that cannot be right gets an error that names the cause, and never reaches the engine.

use futures_util::stream;
use reqwest::Body;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_body_of_the_wrong_shape_is_told_why() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let cases: [(&[u8], &str); 14] = [
        (b"", "not valid JSON"),
        (br#"{"messages": [{"role": "user", "content": "Hel"#, "not valid JSON"),
        (br#"{"messages": [{"role": "user", "content": "Hi"}]} more"#, "not valid JSON"),
        (br#"{"messages": [{"role": "user", "content": "Hi"},]}"#, "not valid JSON"),
        (b"{\"messages\": [{\"role\": \"user\", \"content\": \"\xff\"}]}", "not valid JSON"),
        (b"[]", "JSON object"),
        (b"{}", "`messages`"),
        (br#"{"messages": "Hi"}"#, "`messages`"),
        (br#"{"messages": []}"#, "at least one message"),
        (br#"{"messages": [{"role": "user", "content": "Hi"}, 7]}"#, "messages[1]"),
        (br#"{"messages": [{"content": "Hi"}]}"#, "role"),
        (br#"{"messages": [{"role": "user", "content": "Hi"}], "stream": "yes"}"#, "`stream`"),
        (br#"{"messages": [{"role": "user", "content": "Hi"}], "tools": {}}"#, "`tools`"),
        (br#"{"messages": [{"role": "user", "content": "Hi"}], "model": 7}"#, "`model`"),
    ];
    for (body, cause) in cases {
        println!("{}", String::from_utf8_lossy(body));
        assert_mentions(Answer::to(proxy.posting(CHAT, body)).await.error(400), &[cause]);
    }
    assert_eq!(engine.chats().len(), 0);
    proxy.chat(&hello(false)).await;
}

#[tokio::test]
async fn the_body_limit_is_exact_and_names_its_setting() {
    const LIMIT: usize = 100_000;

    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &["--set", &format!("server.max_body={LIMIT}")]).await;
    let padded = |size: usize| hello(false).to_string() + &" ".repeat(size - hello(false).to_string().len());
    let unannounced = |size| Body::wrap_stream(stream::iter([Ok::<_, std::io::Error>(padded(size))]));
    for route in [CHAT, "/v1/completions"] {
        for body in [padded(LIMIT + 1).into(), padded(3 * LIMIT).into(), unannounced(LIMIT + 1)] {
            assert_mentions(Answer::to(proxy.posting(route, body)).await.error(413), &["server.max_body"]);
        }
        assert!(engine.seen().iter().all(|seen| seen.route != route));
        Answer::to(proxy.posting(route, padded(LIMIT))).await.ok();
    }
}

#[tokio::test]
async fn a_large_screenshot_fits_the_default_limit() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let url = format!("data:image/png;base64,{}", "A".repeat(5 << 20));
    let body = json!({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]});
    proxy.chat(&body).await;
    assert!(engine.chats()[0].body == body.to_string());
}

#[tokio::test]
async fn text_that_was_cut_inside_an_emoji_is_taken_by_every_api_and_survives_a_fold() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    for (route, field) in [("/v1/messages", "messages"), ("/v1/responses", "input"), (CHAT, "messages")] {
        let body =
            format!(r#"{{"model":"local","max_tokens":9,"{field}":[{{"role":"user","content":"walrus \ud83d"}}]}}"#);
        let client = tokio::spawn(Answer::to(proxy.posting(route, body)));
        inbox.next().await.answer(200, &completion(&[assistant(route)]));
        client.await.unwrap().ok();
    }
    let summarise = async { inbox.next().await.answer(200, &completion(&[assistant("The person named an animal.")])) };
    let (folded, ()) = tokio::join!(proxy.cli_json(&["handoff"]), summarise);
    assert_mentions(folded["fold"]["text"].as_str().unwrap(), &["walrus \u{fffd}"]);
    assert_mentions(&proxy.cli(&["recall", "walrus"]).await, &["walrus \u{fffd}"]);
}
