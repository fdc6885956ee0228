//! Warming and an engine that puts itself to sleep.

use super::WARMING;
use crate::harness::*;

async fn sleeping_engine(args: &[&str]) -> (Rig, Chat) {
    let engine = Engine::start_without_files(Model::Dense, &["--sleep-idle-seconds", "1"]).await;
    // It may be asleep already, and then it is not probed until the first request.
    let rig = Rig { proxy: Proxy::start(&engine.url, &[WARMING, args].concat()).await, engine };
    let mut chat = Chat::new(1, 20);
    let answer = rig.proxy.chat(&chat.ask(600)).await;
    chat.hear(&answer);
    (rig, chat)
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn warming_lets_a_sleeping_engine_lie() {
    let (rig, mut chat) = sleeping_engine(&["--set", "warming.interval=2s"]).await;
    let asleep = [("outcome", "asleep")];
    rig.proxy.wait_for_warmings(&asleep, 1).await;
    let wakings = rig.engine.log().matches("exiting sleeping state").count();
    assert_mentions(&rig.proxy.try_cli(&["warm"]).await.unwrap_err(), &["not warm"]);
    rig.proxy.wait_for_warmings(&asleep, 3).await;
    assert_eq!(rig.engine.get("/props").await.json["is_sleeping"], true);
    assert_eq!(rig.engine.log().matches("exiting sleeping state").count(), wakings);
    rig.proxy.chat(&chat.ask(10)).await;
    assert!(rig.engine.log().matches("exiting sleeping state").count() > wakings);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn warming_wakes_the_engine_if_it_may() {
    let (rig, _) = sleeping_engine(&["--set", "warming.wake=true"]).await;
    rig.proxy.wait_for_warmed(600).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_conversation_is_saved_before_the_engine_sleeps() {
    let (rig, mut chat) = (Rig::start(Model::Hybrid, &["--sleep-idle-seconds", "4"], &[]).await, Chat::new(1, 20));
    rig.turn(&mut chat, 1200).await;
    eventually("the engine sleeps", async || rig.engine.get("/props").await.json["is_sleeping"] == true).await;
    rig.proxy.chat(&chat.ask(30)).await;
    assert!(rig.proxy.metric("keepwarm_cached_tokens_total", &[("purpose", "client")]).await > 1200.0);
}
