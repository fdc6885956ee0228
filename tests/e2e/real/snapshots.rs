//! Snapshot files that cannot be trusted, cannot be written, or must stay within bounds.

use std::fs;
use std::path::Path;

use super::{ONE_PLACE, SAVE_AT_ONCE, truncate};
use crate::harness::*;

/// Saves two conversations of one length, lets `spoil` at their files, and goes on with both on a new engine. The
/// engine must have been asked to restore `restores` of them: the others are to be caught by their size or their age.
async fn check_spoilt(restores: usize, spoil: impl Fn(&Path, &Path)) {
    for model in Model::BOTH {
        // A RAM cache could keep what one file held for the other conversation.
        let mut rig = Rig::start(model, ONE_PLACE, SAVE_AT_ONCE).await;
        let mut chats = [Chat::new(1, 20), Chat::new(2, 20)];
        for (count, chat) in (1..).zip(&mut chats) {
            rig.turn(chat, 800).await;
            rig.wait_for_snapshots(count).await;
        }
        let files = rig.engine.files();
        assert_eq!(files[0].1, files[1].1, "files of different sizes would be too easy to tell apart");
        spoil(&files[0].0, &files[1].0);
        rig.restart_engine().await;

        let [one, other] = &mut chats;
        let turns = [rig.turn(one, 30).await, rig.turn(other, 30).await];
        rig.assert_right(&turns.each_ref()).await;
        turns.iter().for_each(|turn| turn.assert_read_over(800));
        assert_eq!(rig.proxy.snapshot_count("rejected").await, 2);
        assert_eq!(rig.proxy.snapshot_count("restore").await + rig.proxy.snapshot_count("failed").await, restores);
    }
}

/// Only Linux shows keepwarm where the engine's folder is.
const IF_UNSEEN: usize = if cfg!(target_os = "linux") { 0 } else { 2 };

/// Leaves the time of the last change as it was, as damage on the disk would.
fn overwrite_unnoticed(file: &Path, bytes: Vec<u8>) {
    let modified = fs::metadata(file).unwrap().modified().unwrap();
    fs::write(file, bytes).unwrap();
    fs::File::options().write(true).open(file).unwrap().set_modified(modified).unwrap();
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_missing_snapshot_is_a_miss() {
    check_spoilt(IF_UNSEEN, |one, other| [one, other].into_iter().for_each(|file| fs::remove_file(file).unwrap()))
        .await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn an_empty_snapshot_is_a_miss() {
    check_spoilt(IF_UNSEEN, |one, other| [one, other].into_iter().for_each(|file| fs::write(file, []).unwrap())).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_truncated_snapshot_is_a_miss() {
    check_spoilt(IF_UNSEEN, |one, other| [one, other].into_iter().for_each(truncate)).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_snapshot_that_has_aborted_the_engine_is_not_tried_again() {
    // Told of a folder that is not the engine's, keepwarm cannot see the files, as with a remote engine.
    let (engine, home) = (Engine::start(Model::Dense, &[]).await, Home::new());
    home.configure(&format!("[[backends]]\nurl = {:?}\nslot_dir = {:?}", engine.url, home.path("elsewhere")));
    let args = [SAVE_AT_ONCE, &["--backend", &engine.url, "--set", "server.engine_wait=200ms"]].concat();
    let mut rig = Rig { proxy: Proxy::start_in(home, &args).await, engine };
    rig.wait_for_probes(1).await;
    let mut chat = Chat::new(1, 20);
    rig.turn(&mut chat, 800).await;
    rig.wait_for_snapshots(1).await;
    truncate(&rig.engine.files()[0].0);
    rig.restart_engine().await;
    let body = chat.ask(30);
    rig.proxy.post(CHAT, &body).await;
    assert_eq!(rig.proxy.snapshot_count("failed").await.min(1), 1, "the engine was never given the file");
    rig.restart_engine().await;
    let retry = rig.send(body).await;
    rig.assert_right(&[&retry]).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_snapshot_with_damaged_contents_is_a_miss() {
    // Each gets the other's second half. The layout and the tokens stay intact, so the engine notices nothing.
    check_spoilt(2, |one, other| {
        let (mut first, mut second) = (fs::read(one).unwrap(), fs::read(other).unwrap());
        let half = first.len() / 2;
        first[half..].swap_with_slice(&mut second[half..]);
        overwrite_unnoticed(one, first);
        overwrite_unnoticed(other, second);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn swapped_snapshots_are_misses() {
    check_spoilt(2, |one, other| {
        let (first, second) = (fs::read(one).unwrap(), fs::read(other).unwrap());
        overwrite_unnoticed(one, second);
        overwrite_unnoticed(other, first);
    })
    .await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_snapshot_that_was_written_over_is_not_restored() {
    check_spoilt(IF_UNSEEN, |one, other| {
        let (first, second) = (fs::read(one).unwrap(), fs::read(other).unwrap());
        fs::write(one, second).unwrap();
        fs::write(other, first).unwrap();
    })
    .await;
}

/// Saves a conversation, lets `change` at the engine's command line, and goes on with a new engine. Gives the
/// number of files that the engine took, and that were then rejected.
async fn check_foreign(model: Model, change: impl FnOnce(&mut Engine)) -> usize {
    let mut rig = Rig::start(model, &[], SAVE_AT_ONCE).await;
    let mut chat = Chat::new(1, 20);
    rig.turn(&mut chat, 800).await;
    rig.wait_for_snapshots(1).await;
    change(&mut rig.engine);
    rig.restart_engine().await;
    let turn = rig.turn(&mut chat, 30).await;
    rig.assert_right(&[&turn]).await;
    turn.assert_read_over(800);
    rig.proxy.snapshot_count("restore").await.min(rig.proxy.snapshot_count("rejected").await)
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn another_models_snapshot_is_a_miss() {
    check_foreign(Model::Dense, |engine| engine.model = Model::Hybrid.file()).await;
    check_foreign(Model::Hybrid, |engine| engine.model = Model::Dense.file()).await;
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_snapshot_from_other_engine_settings_is_a_miss() {
    // The engine refuses a file of another cache type, but takes one whose positions were encoded otherwise.
    for (flags, taken) in [(["--cache-type-k", "f32"], 0), (["--rope-freq-base", "50"], 1)] {
        assert_eq!(check_foreign(Model::Dense, |engine| engine.flags.extend(flags.map(String::from))).await, taken);
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn with_no_save_path_the_advice_comes_once_and_requests_work() {
    for model in Model::BOTH {
        let mut rig = Rig::around(Engine::start_without_files(model, &[]).await, SAVE_AT_ONCE).await;
        let mut chat = Chat::new(1, 400);
        rig.turn(&mut chat, 600).await;
        rig.turn(&mut chat, 300).await.assert_read_only(300);
        let fork = rig.turn(&mut chat.fork(1), 100).await;
        fork.assert_read_only(100);
        rig.restart_engine().await;
        let cold = rig.turn(&mut chat, 100).await;
        assert_eq!(rig.proxy.log().matches("--slot-save-path").count(), 1);
        assert_eq!(rig.proxy.snapshot_count("failed").await, 0);
        rig.assert_right(&[&fork, &cold]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn a_save_that_fails_does_not_fail_the_request() {
    for model in Model::BOTH {
        let rig = Rig::start(model, ONE_PLACE, &[]).await;
        fs::remove_dir_all(rig.engine.files()[0].0.parent().unwrap()).unwrap();
        let mut chat = Chat::new(1, 20);
        rig.turn(&mut chat, 800).await;
        let other = rig.turn(&mut Chat::new(2, 20), 100).await;
        let back = rig.turn(&mut chat, 30).await;
        back.assert_read_over(800);
        rig.assert_right(&[&other, &back]).await;
    }
}

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn snapshots_stay_within_the_disk_bound_and_the_newest_is_kept() {
    // A token takes some 150 bytes, so this is room for two or three conversations.
    const BOUND: u64 = 300_000;

    for (model, flags) in [(Model::Dense, ONE_PLACE), (Model::Hybrid, &[])] {
        let bound = format!("cache.disk={BOUND}");
        let mut rig = Rig::start(model, flags, &[SAVE_AT_ONCE, &["--set", &bound]].concat()).await;
        let mut chats = [1, 2, 3, 4, 5].map(|seed| Chat::new(seed, 20));
        for (count, (chat, words)) in (1..).zip(chats.iter_mut().zip([600, 700, 600, 900, 800])) {
            rig.turn(chat, words).await;
            rig.wait_for_snapshots(count).await;
            let used: u64 = rig.engine.files().iter().map(|(_, size)| size).sum();
            assert!(used <= BOUND, "{used} bytes are in use");
        }
        let written = rig.proxy.metric("keepwarm_snapshot_bytes_total", &[("operation", "save")]).await;
        assert!(written > BOUND as f64, "the bound was never in the way");
        rig.restart_engine().await;
        rig.turn(&mut chats[4], 30).await.assert_read_only(30);
    }
}
