//! What the engine has lost is made resident again while nobody is waiting.

use std::time::Instant;

use super::{ONE_PLACE, READ_AHEAD, SAVE_AT_ONCE, WARMING, WARMING_OFTEN};
use crate::harness::*;

/// The most that warming reads in one go.
const PIECE: usize = 2048;

/// A conversation of one turn and somewhat over `words` tokens, with its reply read ahead.
async fn conversation(rig: &Rig, seed: u64, words: usize) -> Chat {
    let (mut chat, before) = (Chat::new(seed, 20), rig.proxy.warmings(READ_AHEAD).await);
    rig.turn(&mut chat, words).await;
    rig.proxy.wait_for_warmings(READ_AHEAD, before + 1).await;
    chat
}

async fn tapped(model: Model, args: &[&str]) -> (Rig, Tap) {
    let engine = Engine::start_without_files(model, &[]).await;
    let tap = Tap::before(&engine.url);
    let rig = Rig { proxy: Proxy::start(&tap.url, args).await, engine };
    rig.wait_for_probes(1).await;
    (rig, tap)
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn with_no_slot_files_a_restart_costs_the_next_turn_nothing() {
    for model in Model::BOTH {
        let mut rig = Rig::around(Engine::start_without_files(model, &[]).await, WARMING).await;
        let (mut older, mut chat) = (conversation(&rig, 1, 600).await, conversation(&rig, 2, 2500).await);
        let (history, before) = (rig.proxy.cli_json(&["ls"]).await, rig.proxy.warmed().await);
        rig.engine.restart().await;
        rig.proxy.wait_for_warmed(before + 3100).await;
        assert_eq!(rig.proxy.cli_json(&["ls"]).await, history, "warming has entered the history");
        let first = rig.turn(&mut chat, 100).await;
        first.assert_read_only(100);
        rig.turn(&mut older, 100).await.assert_read_only(100);

        let metric = async |name, labels| rig.proxy.metric(name, labels).await as usize;
        let used = metric("keepwarm_warmed_tokens_used_total", &[]).await;
        assert!((3100..=rig.proxy.warmed().await).contains(&used), "{used} warmed tokens count as used");
        let cost = metric("keepwarm_prompt_tokens_total", &[("purpose", "warm")]).await;
        assert!((3100..4000).contains(&cost), "warming is said to have cost {cost} tokens");
        assert!(rig.proxy.metric("keepwarm_warming_duration_seconds_sum", &[]).await > 0.0);
        assert_eq!(metric("keepwarm_requests_total", &[]).await, 4);

        rig.proxy.terminate().await;
        rig.engine.restart().await;
        rig.proxy.restart().await;
        rig.proxy.wait_for_warmed(3300).await;
        let turns = [first, rig.turn(&mut older, 100).await, rig.turn(&mut chat, 100).await];
        turns.iter().for_each(|turn| turn.assert_read_only(100));
        rig.assert_right(&[&turns[0], &turns[1]]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn warming_restores_a_snapshot_rather_than_read_again() {
    for model in Model::BOTH {
        let mut rig = Rig::start(model, &[], &[WARMING, SAVE_AT_ONCE].concat()).await;
        let mut chat = Chat::new(1, 20);
        rig.turn(&mut chat, 1500).await;
        rig.wait_for_snapshots(1).await;
        rig.engine.restart().await;
        rig.proxy.wait_for_warmed(1500).await;
        let read = rig.engine.computed().await;
        assert!(read < 400, "the probe and the warming read {read} tokens");
        let turn = rig.turn(&mut chat, 100).await;
        turn.assert_read_only(100);
        assert_eq!(rig.proxy.snapshot_count("restore").await, 1);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_keepwarm_restart_does_not_read_again_what_the_engine_holds() {
    for model in Model::BOTH {
        let mut rig = Rig::around(Engine::start_without_files(model, &[]).await, WARMING).await;
        let mut chat = conversation(&rig, 1, 2500).await;
        let before = rig.engine.computed().await;
        rig.restart_proxy().await;
        rig.proxy.wait_for_warmings(&[("outcome", "warm")], 1).await;
        let turn = rig.turn(&mut chat, 100).await;
        let read = rig.engine.computed().await - before;
        assert!(read < 300, "warming and a message of 100 tokens read {read}");
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn the_timer_makes_good_what_another_client_of_the_engine_has_evicted() {
    for model in Model::BOTH {
        let rig = Rig::around(Engine::start_without_files(model, ONE_PLACE).await, WARMING_OFTEN).await;
        let mut chat = Chat::new(1, 20);
        rig.turn(&mut chat, 1000).await;
        rig.proxy.wait_for_timer(1).await;
        rig.engine.turn(&mut Chat::new(2, 20), 300).await;
        rig.proxy.wait_for_warmed(1000).await;
        let turn = rig.turn(&mut chat, 100).await;
        turn.assert_read_only(100);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn lines_that_do_not_all_fit_do_not_push_each_other_out() {
    for (model, has_files) in [(Model::Dense, false), (Model::Hybrid, false), (Model::Hybrid, true)] {
        let engine = match has_files {
            true => Engine::start(model, ONE_PLACE).await,
            false => Engine::start_without_files(model, ONE_PLACE).await,
        };
        let rig = Rig::around(engine, WARMING_OFTEN).await;
        let mut chats = [1, 2, 3].map(|seed| Chat::new(seed, 20));
        for chat in &mut chats {
            rig.turn(chat, 600).await;
        }
        let (before, restores) = (rig.engine.computed().await, rig.proxy.snapshot_count("restore").await);
        rig.proxy.wait_for_timer(9).await;
        let read = rig.engine.computed().await - before;
        assert!(read < 100, "warming read {read} tokens");
        assert_eq!(rig.proxy.snapshot_count("restore").await, restores);
        assert!(rig.proxy.warmings(&[("outcome", "no_room")]).await > 0);
        rig.turn(&mut chats[2], 50).await.assert_read_only(50);
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_client_waits_for_one_piece_of_a_long_warming_and_no_progress_is_lost() {
    const WORDS: usize = 3 * PIECE;

    for model in Model::BOTH {
        let (rig, tap) = tapped(model, &[]).await;
        let (mut chat, before) = (Chat::new(1, 20), rig.engine.computed().await);
        let file = rig.proxy.home.write("long.json", chat.ask(WORDS).to_string());
        tap.hold(|request| request.tokens() > PIECE + 100);
        let interrupt = async {
            eventually("the second piece is due", async || tap.passed().iter().any(|r| r.tokens() > PIECE + 100)).await;
            let client = rig.proxy.begin(&Chat::new(2, 20).ask(50));
            let has_arrived = async || rig.proxy.get("/keepwarm/v1/backends").await.json[0]["requests"] == 1;
            eventually("the client has arrived", has_arrived).await;
            tap.release();
            client.await.unwrap().ok();
        };
        let args = ["warm", &file];
        tokio::join!(rig.proxy.cli(&args), interrupt);

        let passed = tap.passed();
        let longest = passed.iter().take_while(|request| request.route != CHAT).map(|request| request.tokens()).max();
        assert!(longest < Some(2 * PIECE + 100), "the client waited until {longest:?} tokens were read");
        let turn = rig.send(chat.body()).await;
        turn.assert_read_only(0);
        let read = rig.engine.computed().await - before;
        assert!(read < WORDS + 300, "{read} tokens were read in all");
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn an_idle_engine_is_asked_little_and_reads_nothing() {
    let (rig, tap) = tapped(Model::Hybrid, &[WARMING, SAVE_AT_ONCE, &["--set", "warming.interval=1s"]].concat()).await;
    conversation(&rig, 1, 600).await;
    let (since, before) = (Instant::now(), tap.passed().len());
    rig.proxy.wait_for_timer(3).await;
    let routes: Vec<_> = tap.passed()[before..].iter().map(|request| request.route.clone()).collect();
    assert!(routes.iter().all(|route| route == "/props" || route == "/slots"), "{routes:?}");
    assert!(routes.len() as u64 <= 4 * (since.elapsed().as_secs() + 2), "{routes:?}");
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_warming_prompt_is_put_at_every_interval_and_leaves_the_line_warm() {
    for model in Model::BOTH {
        let (mut rig, tap) = tapped(model, &[WARMING_OFTEN, &["--set", "warming.prompt=Say OK"]].concat()).await;
        let mut chat = Chat::new(1, 20);
        rig.turn(&mut chat, 1000).await;
        let before = rig.engine.computed().await;
        let pings = || tap.passed().iter().filter(|request| request.json["n_predict"].as_u64() > Some(0)).count();
        eventually("the question has been put four times", async || pings() >= 4).await;
        let turn = rig.turn(&mut chat, 100).await;
        let read = rig.engine.computed().await - before;
        assert!(read < 250 + 80 * pings(), "{} questions and a message of 100 tokens read {read}", pings());
        assert!(turn.answer.uncached() < 220, "the turn read {} tokens", turn.answer.uncached());
        assert_eq!(rig.proxy.cli_json(&["tree"]).await["nodes"].as_array().unwrap().len(), 4);
        assert_eq!(rig.engine.status(), None);
        rig.proxy.kill();
        rig.assert_right(&[&turn]).await;
    }
}

async fn sleeping_engine(args: &[&str]) -> (Rig, Chat) {
    let engine = Engine::start_without_files(Model::Dense, &["--sleep-idle-seconds", "1"]).await;
    let (rig, mut chat) = (Rig::around(engine, &[WARMING, args].concat()).await, Chat::new(1, 20));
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
