//! A model with a sliding window of 512 tokens, with and without `--swa-full`.

use super::SAVE_AT_ONCE;
use crate::harness::*;

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn slow_a_conversation_outlives_a_restart_in_each_layout_of_the_cache() {
    for flags in [&[][..], &["-np", "2", "-fa", "on"], &["--swa-full"]] {
        let mut rig = Rig::start(Model::Window, flags, SAVE_AT_ONCE).await;
        let mut chat = Chat::new(1, 20);
        rig.turn(&mut chat, 1500).await;
        rig.wait_for_snapshots(1).await;
        rig.restart_engine().await;
        let turn = rig.turn(&mut chat, 30).await;
        turn.assert_read_only(30);
        rig.assert_right(&[&turn]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn the_window_is_learnt_with_or_without_files() {
    for engine in [Engine::start(Model::Window, &[]).await, Engine::start_without_files(Model::Window, &[]).await] {
        assert_mentions(&Rig::around(engine, &[]).await.proxy.log(), &["sliding window of 512 tokens"]);
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_fork_in_the_last_window_of_a_stored_state_gets_the_right_answer() {
    let cases: [(&[&str], _, _); 3] =
        [(&[], true, false), (&["-sps", "0.5"], false, false), (&["-np", "1"], false, true)];
    for (flags, has_files, names_slot) in cases {
        let engine = Engine::start_with(Model::Window, &[flags, &["--swa-full"]].concat(), has_files).await;
        let mut rig = Rig::around(engine, SAVE_AT_ONCE).await;
        let mut turns = Vec::new();
        for seed in 1..=3 {
            let mut chat = Chat::new(seed, 20);
            rig.turn(&mut chat, 1200).await;
            rig.turn(&mut chat, 400).await;
            if has_files {
                rig.wait_until_saved(1600).await;
                rig.restart_engine().await;
            } else {
                rig.turn(&mut Chat::new(9, 20), 50).await;
            }
            turns.push(rig.send(with(chat.fork(1).ask(5), "id_slot", if names_slot { 0 } else { -1 })).await);
        }
        rig.assert_right(&turns.iter().collect::<Vec<_>>()).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_conversation_that_fills_the_shared_window_cells_comes_back_after_a_title_request() {
    let rig = Rig::around(Engine::start_without_files(Model::Window, &[]).await, &[]).await;
    let mut chat = Chat::new(1, 20);
    rig.turn(&mut chat, 3000).await;
    rig.turn(&mut Chat::new(2, 5), 30).await;
    let back = rig.turn(&mut chat, 30).await;
    back.assert_read_only(30);
    rig.assert_right(&[&back]).await;
}
