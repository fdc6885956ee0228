//! Ordinary flags of llama-server's that change what its cache does.

use serde_json::json;

use super::SAVE_AT_ONCE;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn what_is_read_under_an_adapter_serves_only_that_adapter() {
    let adapter = format!("{}:0", testbed().join("models/lora.gguf").display());
    let mut rig = Rig::start(Model::Dense, &["--lora-scaled", &adapter], SAVE_AT_ONCE).await;
    let adapted = |body| with(body, "lora", json!([{"id": 0, "scale": 1}]));
    let mut chats = [1, 2, 3].map(|seed| Chat::new(seed, 800));
    let [direct, by_ram, after_restart] = &mut chats;

    let first = rig.proxy.chat(&adapted(direct.ask(20))).await;
    direct.hear(&first);
    rig.send(adapted(direct.ask(20))).await.assert_read_only(20);
    let mut turns = vec![rig.send(direct.body()).await];
    rig.wait_for_snapshots(1).await;
    rig.proxy.chat(&adapted(by_ram.ask(20))).await;
    rig.proxy.chat(&adapted(after_restart.ask(20))).await;
    turns.push(rig.send(by_ram.body()).await);
    rig.restart_proxy().await;
    turns.push(rig.send(after_restart.body()).await);
    rig.restart_engine().await;
    turns.push(rig.send(direct.body()).await);
    turns[3].assert_read_only(0);
    rig.assert_right(&turns.iter().collect::<Vec<_>>()).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn snapshots_work_beside_a_draft_model() {
    let draft = Model::Dense.file();
    let flags = ["-md", draft.to_str().unwrap(), "--spec-type", "draft-simple", "-td", "1"];
    let mut rig = Rig::start(Model::Dense, &flags, SAVE_AT_ONCE).await;
    let mut chat = Chat::new(1, 20);
    rig.turn(&mut chat, 1000).await;
    rig.wait_for_snapshots(1).await;
    rig.restart_engine().await;
    let turn = rig.turn(&mut chat, 30).await;
    turn.assert_read_only(30);
    rig.assert_right(&[&turn]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn slow_a_snapshot_is_kept_for_the_layout_that_wrote_it() {
    let mut rig = Rig::start(Model::Dense, &[], SAVE_AT_ONCE).await;
    let body = Chat::new(1, 20).ask(800);
    rig.proxy.chat(&body).await;
    rig.wait_for_snapshots(1).await;
    let usual = rig.engine.flags.clone();
    for other in [["-fa", "on"], ["-np", "2"], ["-ctk", "f32"]] {
        rig.engine.flags = usual.iter().cloned().chain(other.map(String::from)).collect();
        rig.restart_engine().await;
        rig.send(body.clone()).await.assert_read_over(800);
    }
    rig.engine.flags = usual;
    rig.restart_engine().await;
    rig.send(body).await.assert_read_only(0);
    assert_eq!(rig.proxy.snapshot_count("rejected").await, 0);
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn an_adapter_on_a_slot_that_cannot_be_seen_serves_no_plain_request() {
    let adapter = format!("{}:0", testbed().join("models/lora.gguf").display());
    let rig = Rig::start(Model::Dense, &["--lora-scaled", &adapter, "--no-slots"], &[]).await;
    let body = Chat::new(1, 800).ask(20);
    rig.proxy.chat(&body).await;
    rig.proxy.chat(&with(with(body.clone(), "lora", json!([{"id": 0, "scale": 1}])), "cache_prompt", false)).await;
    let plain = rig.send(body).await;
    rig.assert_right(&[&plain]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn the_kind_of_model_is_found_however_close_a_match_the_engine_wants() {
    assert_mentions(&Rig::start(Model::Dense, &["-sps", "0.5"], &[]).await.proxy.log(), &["full attention"]);
}
