//! An engine whose answers make no sense.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

#[tokio::test]
async fn a_success_that_holds_no_reply_becomes_an_error() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let bodies: [&[u8]; 5] = [b"<html>Sign in</html>", b"\xff\x00\xfe", b"", b"{\"choices\": 7}", b"data: [1,\n\n"];
    for body in bodies {
        let client = proxy.begin(&hello(false));
        inbox.next().await.begin("application/json").send(body);
        assert_mentions(client.await.unwrap().error(502), &[engine.name(), "makes no sense"]);

        let client = proxy.begin(&hello(true));
        inbox.next().await.stream().send(body);
        let last = client.await.unwrap().pages().pop().unwrap();
        assert_mentions(last["error"]["message"].as_str().unwrap(), &[engine.name(), "makes no sense"]);
    }
    let stats = proxy.cli_json(&["stats"]).await;
    assert_eq!((&stats["outcomes"], &stats["nodes"]), (&json!({"cut": 2 * bodies.len()}), &json!(1)));
}

#[tokio::test]
async fn a_reply_with_no_end_is_given_up() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let client = proxy.begin(&hello(false));
    let feed = inbox.next().await.begin("application/json");
    feed.repeat(&vec![b' '; 1 << 20].into(), 1000);
    assert_mentions(client.await.unwrap().error(502), &[engine.name(), "more than 256"]);
    feed.wait_for_hang_up().await;
}

#[tokio::test]
async fn a_server_that_does_not_speak_http_gives_an_error_that_names_it() {
    let port = Port::reserve();
    let (url, name, listener) = (port.url(), port.address().to_string(), port.listen());
    let _server = tokio::task::JoinSet::from_iter([async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            _ = socket.read(&mut [0; 4096]).await;
            _ = socket.write_all(b"220 ready for mail\r\n").await;
        }
    }]);
    let proxy = Proxy::start(&url, &["--set", "server.engine_wait=200ms"]).await;
    assert_mentions(proxy.post(CHAT, &hello(false)).await.error(503), &[&name, "broke off"]);
}

#[tokio::test]
async fn garbage_for_a_summary_folds_nothing() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, SHORT_TAIL).await, engine.take_over());
    let mut chat = long_conversation(1);
    let garble = async {
        loop {
            inbox.next().await.begin("application/json").send("<html>Sign in</html>");
        }
    };
    tokio::select! {
        answer = say(&proxy, &mut chat, "::compact") => assert_mentions(&answer, &["Nothing has changed"]),
        () = garble => {}
    }
    assert_eq!(proxy.get("/keepwarm/v1/conversations/latest/status").await.ok().json["folds"], json!([]));
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn garbage_for_keepwarms_own_questions_costs_no_request_its_answer() {
    let (rig, tap) = Rig::tap(Engine::start(Model::Hybrid, ONE_PLACE).await, SAVE_AT_ONCE).await;
    let (mut first, mut turns) = (displaced(&rig).await, Vec::new());
    // The save comes last, as keepwarm tries no other for a while after one has failed.
    let routes = ["action=restore", "/slots", "/apply-template", "/tokenize", "/completion", "action=save"];
    for (seed, route) in (10..).zip(routes) {
        tap.garble(move |passed| passed.route.ends_with(route));
        tap.clear();
        let chat = if turns.is_empty() { &mut first } else { &mut Chat::new(seed, 400) };
        turns.push(rig.turn(chat, 800).await);
        wait_for_request(&tap, route).await;
    }

    let kind = async || rig.proxy.get("/keepwarm/v1/backends").await.json[0]["kind"].take();
    tap.garble(|passed| passed.route == "/props");
    eventually("the engine is not recognised", async || kind().await == "generic").await;
    turns.push(rig.turn(&mut first, 20).await);
    tap.garble(|_| false);
    // This has the engine checked now, and not in half a minute.
    rig.proxy.cli(&["warm"]).await;
    assert_eq!(kind().await, "llama.cpp");
    rig.assert_right(&turns.iter().collect::<Vec<_>>()).await;
}
