//! Build 9222 of llama-server, with no keepwarm, falls into the traps of `slot_traps` and `hybrid_traps`. That shows
//! those tests to have something to catch. Later builds have mended some, so `scripts/test` skips these on any other.

use super::ONE_PLACE;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs build 9222 of llama-server; run scripts/test"]
async fn a_branch_that_shares_half_a_slot_destroys_the_rest() {
    let (bare, mut main) = (Engine::start(Model::Dense, &[]).await, Chat::new(1, 20));
    bare.turn(&mut main, 1200).await;
    bare.turn(&mut main, 800).await;
    bare.turn(&mut main.fork(1), 100).await;
    bare.turn(&mut main, 100).await.assert_read_over(800);
}

#[tokio::test]
#[ignore = "needs build 9222 of llama-server; run scripts/test"]
async fn other_work_empties_the_slot_that_a_conversation_is_pinned_to() {
    let bare = Engine::start(Model::Dense, &[]).await;
    let pinned = with(Chat::new(1, 20).ask(1000), "id_slot", 0);
    bare.chat(&pinned).await;
    bare.chat(&with(Chat::new(2, 20).ask(100), "id_slot", 1)).await;
    bare.send(pinned).await.assert_read_over(1000);
}

#[tokio::test]
#[ignore = "needs build 9222 of llama-server; run scripts/test"]
async fn a_task_sweeps_a_slot_that_has_just_been_restored() {
    let bare = Engine::start(Model::Dense, &[]).await;
    let bodies = [0, 1].map(|slot| with(Chat::new(slot, 20).ask(800), "id_slot", slot));
    for (slot, body) in bodies.iter().enumerate() {
        bare.chat(body).await;
        bare.slot_action(slot, "save", &slot.to_string()).await;
    }
    for slot in [0, 1] {
        bare.slot_action(slot, "restore", &slot.to_string()).await;
    }
    let [first, second] = bodies;
    bare.send(first).await.assert_read_only(0);
    bare.send(second).await.assert_read_over(800);
}

#[tokio::test]
#[ignore = "needs build 9222 of llama-server; run scripts/test"]
async fn a_snapshot_serves_nothing_if_the_reply_comes_back_in_other_tokens() {
    let (mut bare, mut chat) = (Engine::start(Model::Hybrid, ONE_PLACE).await, Chat::new(1, 20));
    bare.chat(&chat.ask(1200)).await;
    chat.messages.push(assistant("Not what the model wrote"));
    restart_from_a_file(&mut bare).await;
    bare.send(chat.ask(100)).await.assert_read_over(1200);
}

#[tokio::test]
#[ignore = "needs build 9222 of llama-server; run scripts/test"]
async fn a_restored_conversation_goes_back_to_the_last_occupants_checkpoint() {
    let (bare, mut main) = (Engine::start(Model::Hybrid, ONE_PLACE).await, Chat::new(1, 20));
    bare.turn(&mut main, 1200).await;
    bare.turn(&mut main, 600).await;
    let edit = main.fork(1).ask(30);
    bare.turn(&mut main, 30).await;
    bare.slot_action(0, "save", "file").await;
    // Its last checkpoint lies just before the place where the edit parts from the main line.
    bare.chat(&Chat::new(2, 20).ask(1150)).await;
    bare.slot_action(0, "restore", "file").await;
    assert!(bare.is_wrong(&bare.send(edit).await).await);
}

#[tokio::test]
#[ignore = "needs build 9222 of llama-server; run scripts/test"]
async fn a_prompt_that_a_slot_holds_exactly_aborts_the_engine() {
    let mut bare = Engine::start(Model::Hybrid, &[]).await;
    let body = with(Chat::new(1, 20).ask(1000), "max_tokens", 1);
    bare.chat(&body).await;
    assert!(soon("the engine answers or ends", bare.posting(CHAT, body.to_string()).send()).await.is_err());
    eventually("the engine has aborted", async || bare.status().is_some()).await;
}

#[tokio::test]
#[ignore = "needs build 9222 of llama-server; run scripts/test"]
async fn a_file_has_no_checkpoints() {
    let (mut bare, mut main) = (Engine::start(Model::Hybrid, &["-np", "1"]).await, Chat::new(1, 20));
    bare.turn(&mut main, 1200).await;
    bare.turn(&mut main, 600).await;
    restart_from_a_file(&mut bare).await;
    bare.turn(&mut main.fork(1), 100).await.assert_read_over(1200);
}

async fn restart_from_a_file(bare: &mut Engine) {
    bare.slot_action(0, "save", "file").await;
    bare.restart().await;
    bare.slot_action(0, "restore", "file").await;
}
