//! An engine that hangs fails its requests, and one that is only slow does not.

use rustix::process::Signal;

use super::*;

const IMPATIENT: &[&str] = &["--set", "server.frozen_after=3s", "--set", "server.engine_wait=100ms"];

#[tokio::test]
async fn engine_timeout_ends_a_silence_before_the_answer_or_within_it() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &["--set", "server.engine_timeout=3s"]).await;
    let mut inbox = engine.take_over();
    let before = proxy.begin(&hello(false));
    let exchange = inbox.next().await;
    let within = proxy.begin(&hello(false));
    let feed = inbox.next().await.begin("application/json");
    feed.send("{\"choi");
    for client in [before, within] {
        assert_mentions(client.await.unwrap().error(502), &[engine.name(), "3s", "server.engine_timeout"]);
    }
    tokio::join!(exchange.wait_for_hang_up(), feed.wait_for_hang_up());
}

#[tokio::test]
async fn a_generic_server_that_answers_nothing_while_it_computes_is_waited_for() {
    let engine = Mock::start();
    let tap = Tap::before(&engine.url);
    let proxy = Proxy::start(&tap.url, &["--set", "server.frozen_after=1s", "--set", "server.keep_alive=100ms"]).await;
    proxy.chat(&hello(false)).await;
    tap.hold(|_| true);
    let mut response = proxy.open(&hello(true)).await;
    // The keep-alives are the clock: twenty are twice the limit.
    for _ in 0..20 {
        soon("a keep-alive arrives", response.chunk()).await.unwrap().unwrap();
    }
    tap.release();
    assert_mentions(&String::from_utf8(read_to_end(response).await.0).unwrap(), &["Reply 2"]);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_silent_request_outlasts_the_limit_while_the_engine_shows_signs_of_life() {
    let (rig, tap) = Rig::tapped(Model::Dense, &[], IMPATIENT).await;
    tap.hold(|passed| passed.route == CHAT);
    tap.clear();
    let client = rig.proxy.begin(&Chat::new(1, 20).ask(100));
    // It is asked four times within the limit.
    let signs = || tap.passed().iter().filter(|passed| passed.route == "/v1/models").count();
    eventually("the limit is long past", async || signs() >= 8).await;
    tap.release();
    client.await.unwrap().ok();
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_frozen_engine_fails_its_requests_and_serves_again_when_it_thaws() {
    let mut rig = Rig::start(Model::Hybrid, &[], IMPATIENT).await;
    let mut chat = Chat::new(1, 20);
    rig.turn(&mut chat, 500).await;
    let stream = begin_endless_reply(&rig.proxy).await;
    rig.engine.signal(Signal::STOP);
    let body = chat.ask(50);
    let (answer, (_, ended_properly)) = tokio::join!(rig.proxy.post(CHAT, &body), read_to_end(stream));
    assert!(answer.status.is_server_error() && !ended_properly, "{answer:?}");
    assert_mentions(&answer.text, &["has frozen", "server.frozen_after"]);
    assert_eq!(rig.proxy.metric("keepwarm_backend_up", &[]).await, 0.0);

    rig.engine.signal(Signal::CONT);
    let retry = rig.send(body).await;
    wait_until_idle(&rig).await;
    rig.assert_right(&[&retry]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn an_engine_that_freezes_in_a_save_does_not_hold_up_sigterm() {
    let (mut rig, tap) = Rig::tap(Engine::start(Model::Dense, &[]).await, &[IMPATIENT, SAVE_AT_ONCE].concat()).await;
    tap.clear();
    tap.hold(|passed| passed.route.ends_with("action=save"));
    rig.proxy.chat(&Chat::new(1, 20).ask(1500)).await;
    wait_for_request(&tap, "action=save").await;
    rig.engine.signal(Signal::STOP);
    tap.release();
    rig.proxy.terminate().await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_frozen_engine_of_keepwarms_own_is_replaced() {
    let model = Model::Dense.file();
    let own = ["--set", "server.engine_wait=1m", "--model", model.to_str().unwrap(), "--"];
    let proxy = Proxy::start_in(Home::new(), &[IMPATIENT, &own, STEADY_FLAGS].concat()).await;
    let mut chat = Chat::new(1, 20);
    proxy.chat(&chat.ask(100)).await;
    // keepwarm must have seen it healthy, or it would count as still loading.
    proxy.wait_for_log("llama-server is ready").await;
    let frozen = proxy.engines()[0];
    signal(frozen, Signal::STOP);
    eventually("a second engine is started", async || proxy.engines().len() == 2).await;
    assert!(!is_running(frozen));
    proxy.chat(&chat.ask(100)).await;
}
