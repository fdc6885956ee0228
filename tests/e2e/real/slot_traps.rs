//! keepwarm avoids the ways in which llama-server can lose a cache on any model. `bare_9222` shows each of them.

use futures_util::future::join_all;

use super::SAVE_AT_ONCE;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_branch_that_shares_half_a_slot_does_not_destroy_the_rest() {
    for (model, has_files) in Model::ALL.into_iter().flat_map(|model| [(model, true), (model, false)]) {
        let rig = Rig::around(Engine::start_with(model, &[], has_files).await, &[]).await;
        let mut main = Chat::new(1, 20);
        rig.turn(&mut main, 1200).await;
        rig.turn(&mut main, 800).await;
        let (fork, back) = (rig.turn(&mut main.fork(1), 100).await, rig.turn(&mut main, 100).await);
        fork.assert_read_only(100);
        back.assert_read_only(100);
        rig.assert_right(&[&fork, &back]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_conversation_is_not_pinned_to_a_slot_that_other_work_has_emptied() {
    for model in Model::BOTH {
        // With no files, nothing can make up for a wrong pin.
        let rig = Rig::around(Engine::start_without_files(model, &[]).await, &[]).await;
        let mut chats = [Chat::new(1, 20), Chat::new(2, 20)];
        for chat in &mut chats {
            rig.turn(chat, 1000).await;
        }
        for index in [0, 1, 0, 0, 1] {
            rig.turn(&mut chats[index], 100).await.assert_read_only(100);
        }
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn restores_for_requests_that_come_at_once_do_not_sweep_each_other() {
    for model in Model::BOTH {
        let mut rig = Rig::start(model, &[], SAVE_AT_ONCE).await;
        let mut chats = [1, 2, 3, 4].map(|seed| Chat::new(seed, 20));
        for (count, chat) in (1..).zip(&mut chats) {
            rig.turn(chat, 800).await;
            rig.wait_for_snapshots(count).await;
        }
        rig.restart_engine().await;
        let before = rig.engine.computed().await;
        let turns = join_all(chats.iter_mut().map(|chat| rig.turn(chat, 50))).await;
        let read = rig.engine.computed().await - before;
        assert!(read < 800, "four messages of 50 tokens took {read}");
        rig.assert_right(&turns.iter().collect::<Vec<_>>()).await;
    }
}
