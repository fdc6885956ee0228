//! Each limit refuses in the shape of the API that was called, names its setting, and leaves keepwarm serving.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::*;

const APIS: [&str; 3] = [CHAT, "/v1/messages", "/v1/responses"];

fn request(route: &str, messages: usize) -> Value {
    let said = |number| if number % 2 == 0 { user("Say \"[[[[[[[[[[[[\\") } else { assistant("{{{{{{{{{{{{") };
    let field = if route == APIS[2] { "input" } else { "messages" };
    json!({"model": "local", field: (0..messages).map(said).collect::<Vec<_>>()})
}

#[track_caller]
fn assert_refusal(route: &str, body: &Value, setting: &str) {
    assert_eq!(body["type"] == "error", route == APIS[1], "{route}: {body}");
    assert!(body["error"]["type"].is_string(), "{route}: {body}");
    assert_mentions(body["error"]["message"].as_str().unwrap(), &[setting]);
}

async fn send(proxy: &Proxy, start: &str) -> TcpStream {
    let mut stream = TcpStream::connect(proxy.url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(start.as_bytes()).await.unwrap();
    stream
}

fn head(route: &str, length: usize) -> String {
    format!("POST {route} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length}\r\n\r\n")
}

/// The body of the response with which the server closes the connection.
async fn last_words(mut stream: impl AsyncReadExt + Unpin, status: u16) -> Value {
    let mut text = String::new();
    soon("the server closes the connection", stream.read_to_string(&mut text)).await.unwrap();
    assert!(text.starts_with(&format!("HTTP/1.1 {status} ")), "{text}");
    serde_json::from_str(text.split_once("\r\n\r\n").unwrap().1).unwrap()
}

#[tokio::test]
async fn the_depth_limit_is_exact() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &["--set", "server.max_depth=10"]).await;
    for route in APIS.into_iter().chain(["/keepwarm/v1/import"]) {
        let nested = |place: &str, depth: usize| {
            let deep = format!(r#""metadata":{{"a":{}{}}},{place}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
            Answer::to(proxy.posting(route, request(route, 1).to_string().replacen(place, &deep, 1)))
        };
        for (place, room) in [("\"model\"", 9), ("\"role\"", 7)] {
            nested(place, room).await.ok();
            for depth in [room + 1, 100_000] {
                let answer = nested(place, depth).await;
                answer.error(400);
                assert_refusal(route, &answer.json, "server.max_depth");
            }
        }
    }
    assert_eq!(engine.chats().len(), 6);
}

#[tokio::test]
async fn the_message_limit_is_exact_and_counts_messages_that_were_seen_before() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &["--set", "server.max_messages=5"]).await;
    for route in APIS.into_iter().chain(["/keepwarm/v1/import"]) {
        proxy.post(route, &request(route, 5)).await.ok();
        let answer = proxy.post(route, &request(route, 6)).await;
        answer.error(400);
        assert_refusal(route, &answer.json, "server.max_messages");
    }
    assert_eq!(engine.chats().len(), 3);
}

#[tokio::test]
async fn the_value_limits_are_exact_and_count_messages_that_were_seen_before() {
    let engine = Mock::start();
    let limits = ["--set", "server.max_values=100", "--set", "server.max_message_values=40"];
    let proxy = Proxy::start(&engine.url, &limits).await;
    for route in APIS.into_iter().chain(["/keepwarm/v1/import"]) {
        let check = async |body: Value, setting: &str| {
            let answer = proxy.post(route, &body).await;
            answer.error(400);
            assert_refusal(route, &answer.json, setting);
        };
        // The model is one value, and each message three.
        proxy.post(route, &request(route, 33)).await.ok();
        check(request(route, 34), "server.max_values").await;
        let outside = |numbers: usize| with(with(request(route, 1), "a", vec![0; 20]), "b", vec![0; numbers]);
        proxy.post(route, &outside(17)).await.ok();
        check(outside(18), "server.max_message_values").await;
    }
}

#[tokio::test]
async fn values_are_counted_in_parts_calls_and_arguments_but_not_in_text_and_on_every_route() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &["--set", "server.max_message_values=40"]).await;
    let (many, parts) = (json!({"a": vec![0; 40]}), vec![json!({"type": "text", "text": "a"}); 13]);
    let called = json!({"role": "assistant", "tool_calls": [{"function": {"arguments": many.to_string()}}]});
    let item = json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": many.to_string()});
    let branch = format!("/keepwarm/v1/nodes/{}/branch", proxy.chat(&hello(false)).await.header("x-keepwarm-node"));
    for (route, body) in [
        (CHAT, json!({"messages": [{"role": "user", "content": parts}]})),
        (CHAT, json!({"messages": [calling(&["a"; 8])]})),
        (CHAT, json!({"messages": [called]})),
        (APIS[1], json!({"messages": [{"role": "user", "content": parts}]})),
        (APIS[2], json!({"input": [item]})),
        ("/keepwarm/v1/import", json!([called])),
        ("/keepwarm/v1/warm", json!({"request": [called]})),
        ("/keepwarm/v1/conversations/latest/pin", many.clone()),
        (&branch, many.clone()),
        ("/mcp", many.clone()),
    ] {
        let answer = proxy.post(route, &body).await;
        answer.error(400);
        assert_refusal(route, &answer.json, "server.max_message_values");
    }
    proxy.chat(&json!({"messages": [user("Read"), calling(&["a"]), result("a", &many.to_string())]})).await;
    proxy.post("/keepwarm/v1/warm", &json!({"request": request(CHAT, 21)})).await.ok();
}

#[tokio::test]
async fn branches_of_a_large_request_are_limited_by_their_size_together() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &["--set", "server.max_body=10 kB"]).await;
    let node = proxy.chat(&json!({"messages": [user(&"a".repeat(6000))]})).await.header("x-keepwarm-node").to_owned();
    let branch =
        async |asks| proxy.post(&format!("/keepwarm/v1/nodes/{node}/branch"), &json!({"ask": vec!["?"; asks]})).await;
    branch(3).await.ok();
    assert_mentions(branch(4).await.error(400), &["up to 3", "server.max_body"]);
}

#[tokio::test]
async fn a_large_body_is_refused_before_it_is_sent_and_a_client_that_sends_it_all_still_hears_why() {
    const SIZE: usize = 16 << 20;

    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &["--set", "server.max_body=1000"]).await;
    for route in APIS {
        for start in [head(route, SIZE), head(route, SIZE) + &" ".repeat(SIZE)] {
            assert_refusal(route, &last_words(send(&proxy, &start).await, 413).await, "server.max_body");
        }
    }
}

#[tokio::test]
async fn a_full_queue_refuses_until_a_reply_has_ended() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &["--set", "server.max_queue=2"]).await, engine.take_over());
    let body = hello(true);
    let (streaming, feed) = tokio::join!(proxy.open(&body), async { inbox.next().await.stream() });
    let (_waiting, _exchange) = (proxy.begin(&hello(false)), inbox.next().await);
    for route in APIS.into_iter().chain(["/v1/completions"]) {
        let answer = proxy.post(route, &request(route, 1)).await;
        answer.error(503);
        answer.header("retry-after");
        assert_refusal(route, &answer.json, "server.max_queue");
    }
    proxy.post("/keepwarm/v1/import", &hello(false)).await.ok();
    drop(feed);
    read_to_end(streaming).await;
    proxy.post("/v1/completions", &json!({})).await.ok();
}

#[tokio::test]
async fn a_client_that_stalls_or_trickles_is_told_so() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &["--set", "server.client_timeout=500ms"]).await;
    let check = async |route: &str, start: String, trickles: bool, part: &str| {
        let (reader, mut writer) = send(&proxy, &start).await.into_split();
        let trickle = async {
            while trickles && writer.write_all(b" ").await.is_ok() {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
            std::future::pending().await
        };
        let body = tokio::select! { body = last_words(reader, 408) => body, never = trickle => never };
        assert_refusal(route, &body, &format!("{part} came too slowly (server.client_timeout"));
    };
    let cases = APIS.into_iter().chain(["/mcp"]).flat_map(|route| [(route, false), (route, true)]).flat_map(
        |(route, trickles)| {
            let starts = [(format!("POST {route} HTTP/1.1\r\nhost:"), "headers"), (head(route, 100_000) + "{", "body")];
            starts.map(|(start, part)| check(route, start, trickles, part))
        },
    );
    futures_util::future::join_all(cases).await;
    assert_eq!(soon("an idle connection is closed", send(&proxy, "").await.read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn a_client_that_stops_reading_is_not_read_ahead_of_and_loses_the_engine() {
    const EVENTS: usize = 2048;

    let engine = Mock::start();
    let (proxy, mut inbox) =
        (Proxy::start(&engine.url, &["--set", "server.client_timeout=2s"]).await, engine.take_over());
    let flood = bytes::Bytes::from(delta(&"word ".repeat(13_000)));
    let stalled = APIS.map(async |route| {
        let body = with(request(route, 1), "stream", true).to_string();
        send(&proxy, &(head(route, body.len()) + &body)).await
    });
    let _stalled = futures_util::future::join_all(stalled).await;
    let feeds = [inbox.next().await.stream(), inbox.next().await.stream(), inbox.next().await.stream()];
    feeds.iter().for_each(|feed| feed.repeat(&flood, EVENTS));
    for feed in feeds {
        feed.wait_for_hang_up().await;
    }
    proxy.wait_for_outcome("cancelled", 3).await;
    assert_mentions(&proxy.log(), &["stopped reading"]);
    // Each turn keeps what had been read of its reply.
    proxy.cli(&["ls"]).await;
    let files = std::fs::read_dir(proxy.home.data_dir()).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    let (read, offered) = (files.max().unwrap() as usize, 3 * EVENTS * flood.len());
    assert!(read < offered / 4, "keepwarm read {read} of {offered} bytes");
}

#[tokio::test]
async fn long_work_leaves_the_thread_that_serves_streams_and_an_ordinary_step_does_not() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    let moved = |route: &str| proxy.log().matches(&format!("a request to {route} was served aside")).count();
    let mut messages = vec![user(&"word ".repeat(80_000))];
    for _ in 0..3 {
        let answer = proxy.chat(&json!({"messages": messages})).await;
        messages.extend([assistant(&answer.content()), user("Go on")]);
        assert_eq!(moved(CHAT), 1, "only the first is mostly new");
    }
    for route in APIS {
        engine.reply_next(&assistant("Streamed aside"));
        let body = with(with(request(route, 1), "user", "a".repeat(1 << 20)), "stream", true);
        let before = moved(route);
        assert_mentions(&proxy.post(route, &body).await.ok().text, &["Streamed aside"]);
        assert_eq!(moved(route), before + 1);
    }
    for (route, count) in [("/health", 0), ("/keepwarm/v1/nodes/latest/export", 1)] {
        proxy.get(route).await.ok();
        assert_eq!(moved(route), count);
    }
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn slow_crowded_bodies_are_refused_or_served_in_a_gigabyte_of_addresses() {
    let (engine, mut home) = (Mock::start(), Home::new());
    home.wrapper = &["sh", "-c", "ulimit -v 1000000; exec \"$@\"", "sh"];
    let proxy = Proxy::start_in(home, &["--backend", &engine.url]).await;
    // Parsed whole, this many would take more than there is.
    let crowd = format!("[{}0]", "{\"\":0},".repeat(3_000_000));
    for route in APIS.into_iter().chain(["/keepwarm/v1/import", "/keepwarm/v1/recall", "/mcp"]) {
        let body = request(route, 1).to_string().replacen("\"role\"", &format!("\"a\":{crowd},\"role\""), 1);
        let answer = Answer::to(proxy.posting(route, body)).await;
        answer.error(400);
        assert_refusal(route, &answer.json, "server.max_message_values");
    }
    proxy.chat(&json!({"messages": [{"role": "user", "content": vec![json!({"": 0}); 49_000]}]})).await;
}
