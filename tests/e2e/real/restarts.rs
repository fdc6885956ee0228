//! A conversation outlives the engine's process, keepwarm's, and both.

use super::SAVE_AT_ONCE;
use crate::harness::*;

/// A conversation of one turn, with a snapshot. Its head is too short for one of its own.
async fn saved_conversation(rig: &Rig) -> Chat {
    let mut chat = Chat::new(1, 20);
    rig.turn(&mut chat, 1500).await;
    rig.wait_for_snapshots(1).await;
    chat
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn an_engine_restart_costs_no_re_read() {
    for model in Model::BOTH {
        let mut rig = Rig::start(model, &[], SAVE_AT_ONCE).await;
        let mut chat = saved_conversation(&rig).await;
        rig.restart_engine().await;
        let turn = rig.turn(&mut chat, 100).await;
        turn.assert_read_only(100);
        assert_eq!(rig.proxy.metric("keepwarm_engine_restarts_total", &[]).await, 1.0);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_request_straight_after_an_engine_restart_finds_the_snapshot() {
    for model in Model::BOTH {
        let mut rig = Rig::start(model, &[], SAVE_AT_ONCE).await;
        let mut chat = saved_conversation(&rig).await;
        rig.engine.kill();
        let client = rig.proxy.begin(&chat.ask(100));
        rig.engine.restart().await;
        client.await.unwrap().ok();
        let read = rig.engine.computed().await;
        assert!(read < 500, "the probe and a message of 100 tokens took {read}");
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_keepwarm_restart_does_not_lose_what_the_engine_holds() {
    for (model, flags) in [(Model::Dense, &[][..]), (Model::Hybrid, &[]), (Model::Hybrid, &["-np", "1"])] {
        let mut rig = Rig::start(model, flags, &[]).await;
        let mut chat = Chat::new(1, 400);
        rig.turn(&mut chat, 1200).await;
        rig.restart_proxy().await;
        let turn = rig.turn(&mut chat, 100).await;
        turn.assert_read_only(100);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn after_a_keepwarm_restart_an_old_snapshot_does_not_replace_a_newer_state() {
    for model in Model::BOTH {
        let mut rig = Rig::start(model, &["-np", "1"], SAVE_AT_ONCE).await;
        let mut chat = saved_conversation(&rig).await;
        rig.proxy.args.truncate(2);
        rig.restart_proxy().await;
        rig.turn(&mut chat, 1000).await;
        rig.restart_proxy().await;
        let turn = rig.turn(&mut chat, 100).await;
        turn.assert_read_only(100);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_restart_of_both_costs_no_re_read() {
    for model in Model::BOTH {
        let mut rig = Rig::start(model, &[], SAVE_AT_ONCE).await;
        let mut chat = saved_conversation(&rig).await;
        rig.proxy.terminate().await;
        rig.engine.restart().await;
        rig.proxy.restart().await;
        rig.wait_for_probes(1).await;
        let turn = rig.turn(&mut chat, 100).await;
        turn.assert_read_only(100);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn keepwarm_lets_the_engine_sleep_and_restores_when_it_wakes() {
    for model in Model::BOTH {
        let rig = Rig::start(model, &["--sleep-idle-seconds", "2"], SAVE_AT_ONCE).await;
        let mut chat = saved_conversation(&rig).await;
        eventually("the engine sleeps", async || rig.engine.get("/props").await.json["is_sleeping"] == true).await;
        // Not `turn`: asking the engine for its count would wake it behind keepwarm's back.
        let body = chat.ask(100);
        let answer = rig.proxy.chat(&body).await;
        let turn = &rig.proxy.cli_json(&["tree"]).await["turns"][1];
        let read = turn["prompt_tokens"].as_u64().unwrap() - turn["cached_tokens"].as_u64().unwrap();
        let turn = Turn { body, answer, read: read as usize };
        turn.assert_read_only(100);
        rig.assert_right(&[&turn]).await;
    }
}
