//! keepwarm avoids the ways in which llama-server can lose a hybrid model's cache, answer wrongly or abort.
//! `bare_9222` shows them.

use serde_json::json;

use super::{ONE_PLACE, SAVE_AT_ONCE};
use crate::harness::*;

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_snapshot_serves_a_reply_that_comes_back_in_other_tokens() {
    let mut chat = Chat::new(1, 20);
    let first = chat.ask(1200);
    chat.messages.push(assistant("Not what the model wrote"));
    let second = chat.ask(100);

    let mut rig = Rig::start(Model::Hybrid, &[], SAVE_AT_ONCE).await;
    rig.proxy.chat(&first).await;
    rig.wait_for_snapshots(1).await;
    rig.restart_engine().await;
    let turn = rig.send(second.clone()).await;
    turn.assert_read_only(100);
    rig.assert_right(&[&turn]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_restored_conversation_never_goes_back_to_the_last_occupants_checkpoint() {
    // The other conversation's last checkpoint lies just before the place where the edit parts from the main line.
    let rig = Rig::start(Model::Hybrid, ONE_PLACE, &[]).await;
    let mut main = Chat::new(1, 20);
    rig.turn(&mut main, 1200).await;
    rig.turn(&mut main, 600).await;
    let (edit, other) = (main.fork(1).ask(30), Chat::new(2, 20).ask(1150));
    rig.proxy.chat(&other).await;
    let back = rig.turn(&mut main, 30).await;
    back.assert_read_only(30);
    let edited = rig.send(edit.clone()).await;
    rig.assert_right(&[&back, &edited]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_prompt_that_a_slot_holds_exactly_does_not_abort_the_engine() {
    // A reply of one token leaves the slot holding the prompt and nothing more.
    let body = with(Chat::new(1, 20).ask(1000), "max_tokens", 1);
    let mut rig = Rig::start(Model::Hybrid, &[], &[]).await;
    rig.proxy.chat(&body).await;
    let repeated = rig.send(body.clone()).await;
    rig.restart_proxy().await;
    let unforeseen = rig.send(body.clone()).await;
    let longer = rig.send(with(body.clone(), "max_tokens", 4)).await;
    [&repeated, &unforeseen, &longer].iter().for_each(|turn| turn.assert_read_only(0));
    rig.assert_right(&[&repeated, &unforeseen, &longer]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_retry_of_the_saved_request_does_not_abort_the_engine() {
    let mut rig = Rig::start(Model::Hybrid, &[], SAVE_AT_ONCE).await;
    let body = Chat::new(1, 20).ask(1000);
    rig.proxy.chat(&body).await;
    rig.wait_for_snapshots(1).await;
    let after_save = rig.send(body.clone()).await;
    rig.restart_engine().await;
    let after_restore = rig.send(body).await;
    after_save.assert_read_only(0);
    after_restore.assert_read_only(0);
    rig.assert_right(&[&after_save, &after_restore]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn the_ram_cache_is_preferred_to_a_file_as_it_keeps_checkpoints() {
    let mut rig = Rig::start(Model::Hybrid, &["-np", "1"], SAVE_AT_ONCE).await;
    let mut main = Chat::new(1, 20);
    rig.turn(&mut main, 1200).await;
    rig.wait_for_snapshots(1).await;
    rig.turn(&mut main, 600).await;
    rig.wait_for_snapshots(2).await;
    // With only the longer file left, the edit below can be served by nothing but a checkpoint.
    rig.engine.files().iter().skip(1).for_each(|(file, _)| std::fs::remove_file(file).unwrap());
    rig.turn(&mut Chat::new(2, 20), 300).await;
    rig.turn(&mut main, 100).await.assert_read_only(100);
    assert_eq!(rig.proxy.snapshot_count("restore").await, 0);
    let edit = rig.turn(&mut main.fork(1), 100).await;
    edit.assert_read_only(100);
    // The cold request goes straight to the engine, where an idle save could name its slot.
    rig.proxy.kill();
    rig.assert_right(&[&edit]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_final_assistant_message_is_saved_as_the_next_request_will_render_it() {
    let mut chat = Chat::new(1, 20);
    chat.ask(2000);
    let opening = chat.text(20);
    chat.messages.push(assistant(&opening));
    let (open, closed) = (chat.body(), chat.ask(100));

    let mut rig = Rig::start(Model::Hybrid, &[], SAVE_AT_ONCE).await;
    rig.proxy.chat(&open).await;
    rig.wait_for_snapshots(1).await;
    rig.restart_engine().await;
    let turn = rig.send(closed).await;
    turn.assert_read_only(100);
    rig.assert_right(&[&turn]).await;

    let rendered = rig.engine.post("/apply-template", &json!({"messages": open["messages"]})).await.ok().json;
    assert!(rendered["prompt"].as_str().unwrap().ends_with(&opening), "the engine now closes the message");
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_long_tool_loop_that_arrives_cold_can_be_changed_in_its_middle() {
    let (rig, mut chat) = (Rig::start(Model::Hybrid, &[], &[]).await, Chat::new(1, 20));
    chat.ask(20);
    for id in ["a", "b", "c", "d", "e", "f"] {
        let text = chat.text(1000);
        chat.messages.extend([calling(&[id]), result(id, &text)]);
    }
    rig.proxy.chat(&chat.body()).await;
    chat.messages.truncate(11);
    chat.messages.push(result("e", "No such file."));
    let changed = rig.send(chat.body()).await;
    changed.assert_read_only(300);
    rig.assert_right(&[&changed]).await;
}
