//! What the engine has lost is made resident again while nobody is waiting.

use std::time::Instant;

use super::{ONE_PLACE, READ_AHEAD, SAVE_AT_ONCE, WARMING, WARMING_OFTEN};
use crate::harness::*;

/// A conversation of one turn and somewhat over `words` tokens, with its reply read ahead.
async fn conversation(rig: &Rig, seed: u64, words: usize) -> Chat {
    let (mut chat, before) = (Chat::new(seed, 20), rig.proxy.warmings(READ_AHEAD).await);
    rig.turn(&mut chat, words).await;
    rig.proxy.wait_for_warmings(READ_AHEAD, before + 1).await;
    chat
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn slow_with_no_slot_files_a_restart_costs_the_next_turn_nothing() {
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
async fn an_idle_engine_is_asked_little_and_reads_nothing() {
    let (rig, tap) =
        Rig::tapped(Model::Hybrid, &[], &[WARMING, SAVE_AT_ONCE, &["--set", "warming.interval=1s"]].concat()).await;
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
        let (mut rig, tap) =
            Rig::tapped(model, &[], &[WARMING_OFTEN, &["--set", "warming.prompt=Say OK"]].concat()).await;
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
