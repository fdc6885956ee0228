//! A data directory that takes no writes. A limit on file size stands for a full disk.

use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Resource, Rlimit, geteuid, getrlimit, prlimit};
use serde_json::json;

use super::*;
use crate::folds::assert_omits;

/// Leaves room for the log, but not for the 32 KiB that SQLite needs to open a database for writing.
const NEARLY_FULL: &[&str] = &["sh", "-c", "ulimit -S -f 24 && exec \"$@\"", "sh"];
/// Makes root heed the modes of files.
const HEEDING_MODES: &[&str] = &["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"];
const SECOND_PIN: &str = "Keep the old index";

fn set_full(proxy: &Proxy, is_full: bool) {
    let usual = getrlimit(Resource::Fsize);
    let limit = if is_full { Rlimit { current: Some(0), ..usual } } else { usual };
    prlimit(Pid::from_raw(proxy.id().try_into().unwrap()), Resource::Fsize, limit).unwrap();
}

fn set_read_only(home: &mut Home, is_read_only: bool) {
    home.wrapper = if geteuid().is_root() { HEEDING_MODES } else { &[] };
    let files = fs::read_dir(home.data_dir()).unwrap().map(|entry| (entry.unwrap().path(), 0o400));
    for (path, mode) in files.chain([(home.data_dir(), 0o500)]) {
        fs::set_permissions(path, PermissionsExt::from_mode(if is_read_only { mode } else { mode | 0o200 })).unwrap();
    }
}

async fn assert_serves_but_changes_nothing(proxy: &Proxy, engine: &Mock, chat: &mut Chat) {
    assert_pinned_and_folded(proxy, engine, chat).await;
    say(proxy, chat, "This turn is not recorded").await;
    assert_mentions(&say(proxy, chat, "::undo").await, &["Nothing has changed", "full, or read-only"]);
    assert_mentions(&proxy.try_cli(&["undo"]).await.unwrap_err(), &["nothing has changed", "full, or read-only"]);
    assert_mentions(&proxy.cli(&["export"]).await, &[DETAIL]);
    assert!(proxy.metric("keepwarm_store_errors_total", &[]).await >= 2.0);
    assert_pinned_and_folded(proxy, engine, chat).await;
}

async fn assert_recovers(proxy: &mut Proxy, engine: &Mock, chat: &mut Chat) {
    let pin = json!({"text": SECOND_PIN});
    let is_pinned = async || proxy.post("/keepwarm/v1/conversations/latest/pin", &pin).await.status.is_success();
    eventually("a pin is stored", is_pinned).await;
    proxy.home.wrapper = &[];
    proxy.restart().await;
    assert_pinned_and_folded(proxy, engine, chat).await;
    assert_mentions(&say(proxy, chat, "::status").await, &[PIN, SECOND_PIN]);
    assert_mentions(&proxy.cli(&["export"]).await, &["This turn is not recorded"]);
    assert_eq!(set_aside(&proxy.home), [] as [PathBuf; 0]);
}

/// After a kill, all that has been stored is still in the journal.
async fn stop(proxy: &mut Proxy, is_killed: bool) {
    if is_killed { proxy.kill() } else { proxy.terminate().await }
}

#[tokio::test]
async fn requests_are_served_while_the_disk_is_full() {
    let engine = Mock::start();
    let (mut proxy, mut chat) = pinned_and_folded(&engine).await;
    set_full(&proxy, true);
    assert_serves_but_changes_nothing(&proxy, &engine, &mut chat).await;
    set_full(&proxy, false);
    assert_recovers(&mut proxy, &engine, &mut chat).await;
}

#[tokio::test]
async fn folds_and_pins_follow_an_edit_that_is_made_while_the_disk_is_full() {
    let engine = Mock::start();
    let (mut proxy, mut chat) = pinned_and_folded(&engine).await;
    set_full(&proxy, true);
    chat.messages[3] = user("Something else.");
    assert_pinned_and_folded(&proxy, &engine, &mut chat).await;
    assert_pinned_and_folded(&proxy, &engine, &mut chat).await;
    set_full(&proxy, false);
    assert_pinned_and_folded(&proxy, &engine, &mut chat).await;
    proxy.terminate().await;
    proxy.restart().await;
    assert_pinned_and_folded(&proxy, &engine, &mut chat).await;
    assert_mentions(&say(&proxy, &mut chat, "::undo").await, &["Undid"]);
}

#[tokio::test]
async fn no_summary_is_asked_for_until_it_can_be_stored() {
    let engine = Mock::start();
    let settings = ["--set", "compaction.at=600", "--set", "compaction.prepare_after=1h"];
    let proxy = Proxy::start(&engine.url, &[SHORT_TAIL, &settings].concat()).await;
    set_full(&proxy, true);
    assert_mentions(&prompt_for(&proxy, &engine, &mut long_conversation(1), "Go on").await, &[DETAIL]);
    assert_eq!(engine.chats().len(), 1);
    assert_mentions(&proxy.post("/keepwarm/v1/import", &hello(false)).await.text, &["disk may be full"]);
    set_full(&proxy, false);
    assert_omits(&prompt_for(&proxy, &engine, &mut long_conversation(2), "Go on").await, &[DETAIL]);
    assert_eq!(engine.chats().len(), 3);
}

#[tokio::test]
async fn keepwarm_starts_on_a_full_disk() {
    for is_killed in [false, true] {
        let engine = Mock::start();
        let (mut proxy, mut chat) = pinned_and_folded(&engine).await;
        stop(&mut proxy, is_killed).await;
        proxy.home.wrapper = NEARLY_FULL;
        proxy.restart().await;
        assert_mentions(&proxy.log(), &["served but not recorded"]);
        assert_serves_but_changes_nothing(&proxy, &engine, &mut chat).await;
        set_full(&proxy, false);
        assert_recovers(&mut proxy, &engine, &mut chat).await;
    }
}

#[tokio::test]
async fn keepwarm_starts_on_a_read_only_data_directory() {
    for is_killed in [false, true] {
        let engine = Mock::start();
        let (mut proxy, mut chat) = pinned_and_folded(&engine).await;
        stop(&mut proxy, is_killed).await;
        set_read_only(&mut proxy.home, true);
        proxy.restart().await;
        assert_mentions(&proxy.log(), &["served but not recorded"]);
        assert_mentions(&proxy.home.refusal_to_serve(&["--backend", &engine.url]).await, &["another keepwarm"]);
        assert_serves_but_changes_nothing(&proxy, &engine, &mut chat).await;
        set_read_only(&mut proxy.home, false);
        assert_recovers(&mut proxy, &engine, &mut chat).await;
    }
}

#[tokio::test]
async fn an_empty_read_only_directory_is_served_from_but_one_that_cannot_be_made_is_refused() {
    let (engine, mut home) = (Mock::start(), Home::new());
    fs::create_dir(home.data_dir()).unwrap();
    set_read_only(&mut home, true);
    let inner = home.path("data/inner");
    let inner = inner.to_str().unwrap();
    let refusal = home.run(&["serve", "--backend", &engine.url, "--listen", "127.0.0.1:0", "--data-dir", inner]).await;
    assert_mentions(&refusal.unwrap_err(), &[inner, "Permission denied"]);

    let proxy = Proxy::start_in(home, &["--backend", &engine.url]).await;
    let mut chat = long_conversation(1);
    assert_mentions(&say(&proxy, &mut chat, "Go on").await, &["Reply 1"]);
    assert_mentions(&say(&proxy, &mut chat, "::pin This").await, &["Nothing has changed", "Permission denied"]);
}

#[tokio::test]
async fn a_database_that_cannot_be_migrated_yet_is_read_and_left_whole() {
    /// SQLite opens the database, and runs out of room in the middle of the migration.
    const FULL_TOO_SOON: &[&str] = &["sh", "-c", "ulimit -S -f 80 && exec \"$@\"", "sh"];

    let engine = Mock::start();
    let args = ["--backend", &engine.url];
    let shown = async |proxy: &Proxy| [proxy.cli_json(&["ls"]).await, proxy.cli_json(&["show"]).await];
    let expected = shown(&Proxy::start_in(home_of_version_1(), &args).await).await;
    for wrapper in [None, Some(NEARLY_FULL), Some(FULL_TOO_SOON)] {
        let mut home = home_of_version_1();
        let content = fs::read(database(&home)).unwrap();
        set_read_only(&mut home, wrapper.is_none());
        home.wrapper = wrapper.unwrap_or(home.wrapper);
        let mut proxy = Proxy::start_in(home, &args).await;
        assert_mentions(&proxy.log(), &["full, or read-only", "stays whole at version 1"]);
        assert_eq!(shown(&proxy).await, expected);
        let latest = proxy.get("/keepwarm/v1/nodes/latest").await.ok().json;
        let mut next = proxy.get("/keepwarm/v1/nodes/latest/export").await.ok().json;
        next["messages"] = [&latest["head"], &latest["messages"]]
            .into_iter()
            .flat_map(|part| part.as_array().unwrap())
            .map(|one| one.get("message").unwrap_or(one).clone())
            .chain([user("Go on")])
            .collect();
        assert_eq!(proxy.chat(&next).await.header("x-keepwarm-conversation"), latest["conversation"]);
        let refusal = proxy.try_cli(&["forget", "--all", "--yes"]).await.unwrap_err();
        assert_mentions(&refusal, &["full, or read-only"]);
        assert!(fs::read(database(&proxy.home)).unwrap() == content);

        set_read_only(&mut proxy.home, false);
        set_full(&proxy, false);
        let is_migrated = async || shown(&proxy).await == expected && proxy.log().contains("has been migrated");
        eventually("it is migrated", is_migrated).await;
        assert_eq!(shown(&proxy).await, expected);
    }
}
