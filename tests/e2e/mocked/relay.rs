//! What crosses the proxy in each direction, and what happens when one side goes away.

use serde_json::json;

use crate::harness::*;

/// Spelt as no JSON library would write it again.
const ODD_BODY: &str = r#" { "messages" : [
  {"content": "caf\u00e9 \/ \ud83d\ude00", "role": "system", "cache_control": {"type": "ephemeral"}},
  {"role":"user","content":[{"type":"text","text":"What is this?"},
    {"type":"image_url","image_url":{"url":"data:image/png;base64,iVBORw0KGgo="}}]},
  {"role":"assistant","content":null,"reasoning_content":"Look first.","tool_calls":[
    {"id":"1","type":"function","function":{"name":"read","arguments":"{ \"z\":1.0,\"a\" : 2}"}}]},
  {"role":"tool","tool_call_id":"1","content":"a cat"} ],
 "tools":[{"type":"function","function":{"name":"read","parameters":{"z":{},"a":{}}}}],
 "n":2, "logprobs":true, "temperature":1.50e-1, "seed":123456789012345678901234567890,
 "never_heard_of":{"b":[],"a":null}, "model":"local" }
"#;

#[tokio::test]
async fn a_request_reaches_the_engine_byte_for_byte() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    // The second time, its messages are known ones.
    for _ in 0..2 {
        Answer::to(proxy.posting(CHAT, ODD_BODY).header("x-agent", "mine")).await.ok();
        let seen = engine.chats().pop().unwrap();
        assert_eq!(seen.body, ODD_BODY);
        assert_eq!(seen.headers["x-agent"], "mine");
    }
}

#[tokio::test]
async fn a_whole_reply_reaches_the_client_byte_for_byte() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let reply = r#"{ "choices":[{"message":{"content":"caf\u00e9"},"logprobs":{"content":[-1.0e-7]}}], "new":1 }"#;
    let client = proxy.begin(&hello(false));
    inbox.next().await.begin("application/json").send(reply);
    assert_eq!(client.await.unwrap().ok().text, reply);
}

#[tokio::test]
async fn each_piece_of_a_stream_arrives_unchanged_before_the_next_is_sent() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let request = hello(true);
    let (mut response, feed) = tokio::join!(proxy.open(&request), async { inbox.next().await.stream() });
    assert_eq!(response.headers()["content-type"], "text/event-stream");

    let stream = format!(": ping\r\n\r\n{}data:{{\"new\" : 1}}\r\n\r\n{}data: [DONE]\n\n", delta("né 😀"), delta("!"));
    // Three bytes at a time splits lines, line ends and characters.
    for piece in stream.as_bytes().chunks(3) {
        feed.send(piece);
        let mut arrived = Vec::new();
        while arrived.len() < piece.len() {
            arrived.extend(soon("the piece arrives", response.chunk()).await.unwrap().unwrap());
        }
        assert_eq!(arrived, piece);
    }
    drop(feed);
    assert_eq!(read_to_end(response).await, (Vec::new(), true));
    assert_mentions(&proxy.cli(&["show"]).await, &["assistant\nné 😀!\n"]);
}

#[tokio::test]
async fn a_stream_that_is_cut_delivers_what_was_sent_and_no_more() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let request = hello(true);
    let (response, feed) = tokio::join!(proxy.open(&request), async { inbox.next().await.stream() });
    let sent = delta("Half a") + "data: {\"choi";
    feed.send(&sent);
    feed.cut().await;
    let (arrived, ended_properly) = read_to_end(response).await;
    assert_eq!((String::from_utf8(arrived).unwrap(), ended_properly), (sent, false));

    let tree = proxy.cli_json(&["tree"]).await;
    assert_eq!(tree["turns"][0]["outcome"], "cut");
    assert_eq!(tree["nodes"].as_array().unwrap().len(), 1, "half a reply is no node: {tree}");
    assert_mentions(&proxy.cli(&["show"]).await, &["(unfinished) Half a"]);
}

#[tokio::test]
async fn a_stream_that_ends_early_or_in_an_error_is_not_complete() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let failure = event(&json!({"error": {"message": "out of memory"}})) + "data: [DONE]\n\n";
    for (sent, cause) in [(delta("Half a"), "broke off"), (delta("Half a") + &failure, "out of memory")] {
        let client = proxy.begin(&hello(true));
        inbox.next().await.stream().send(&sent);
        let answer = client.await.unwrap();
        assert!(answer.text.starts_with(&sent), "{}", answer.text);
        let [_, last] = &answer.pages()[..] else { panic!("{}", answer.text) };
        assert_mentions(last["error"]["message"].as_str().unwrap(), &[cause]);
    }
    assert_eq!(proxy.cli_json(&["stats"]).await["outcomes"], json!({"cut": 2}));
}

#[tokio::test]
async fn a_whole_reply_that_is_cut_is_an_error_and_is_not_asked_for_again() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let client = proxy.begin(&hello(false));
    let feed = inbox.next().await.begin("application/json");
    feed.send("{\"choi");
    feed.cut().await;
    assert_mentions(client.await.unwrap().error(502), &[engine.name()]);
    assert_eq!(engine.chats().len(), 1);
}

#[tokio::test]
async fn the_engines_own_error_is_passed_on() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let error = json!({"error": {"type": "invalid_request_error", "message": "no such grammar", "line": 8}});
    for (stream, status) in [(false, 400), (true, 400), (false, 500), (true, 503)] {
        let client = proxy.begin(&hello(stream));
        inbox.next().await.answer(status, &error);
        let answer = client.await.unwrap();
        assert_eq!((answer.status.as_u16(), &answer.json), (status, &error));
    }
    assert_eq!(proxy.cli_json(&["stats"]).await["outcomes"], json!({"refused": 4}));
}

#[tokio::test]
async fn a_hang_up_before_the_answer_reaches_the_engine() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    for stream in [false, true] {
        let client = proxy.begin(&hello(stream));
        let exchange = inbox.next().await;
        client.abort();
        exchange.wait_for_hang_up().await;
    }
    proxy.wait_for_outcome("cancelled", 2).await;
}

#[tokio::test]
async fn a_hang_up_during_a_silent_stream_reaches_the_engine() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let request = hello(true);
    let (mut response, feed) = tokio::join!(proxy.open(&request), async { inbox.next().await.stream() });
    feed.send(delta("Half a"));
    soon("the piece arrives", response.chunk()).await.unwrap();
    drop(response);
    feed.wait_for_hang_up().await;
    proxy.wait_for_outcome("cancelled", 1).await;
}

#[tokio::test]
async fn sigterm_lets_a_request_in_flight_finish() {
    let engine = Mock::start();
    let (mut proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let client = proxy.begin(&hello(false));
    let exchange = inbox.next().await;
    proxy.signal(rustix::process::Signal::TERM);
    proxy.wait_for_log("stopping").await;
    exchange.answer(200, &completion(&[assistant("Just in time")]));
    assert_eq!(client.await.unwrap().ok().content(), "Just in time");
    assert!(proxy.exit().await.success());

    proxy.restart().await;
    assert_mentions(&proxy.cli(&["show"]).await, &["Just in time"]);
}
