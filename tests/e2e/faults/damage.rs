//! A database that is damaged is set aside, and one from a newer keepwarm is refused. Neither is changed.

use std::os::unix::fs::FileExt;

use rusqlite::Connection;

use super::*;

/// Overwrites the first page of a table, and gives the whole file.
fn spoil(home: &Home, table: &str) -> Vec<u8> {
    let sql = "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = ?";
    let (page, size): (u64, u64) =
        Connection::open(database(home)).unwrap().query_row(sql, [table], |row| row.try_into()).unwrap();
    let file = fs::File::options().write(true).open(database(home)).unwrap();
    file.write_all_at(&vec![0xAB; size as usize], (page - 1) * size).unwrap();
    fs::read(database(home)).unwrap()
}

/// Gives the file's name.
#[track_caller]
fn assert_set_aside(proxy: &Proxy, content: &[u8]) -> String {
    let [aside] = &set_aside(&proxy.home)[..] else { panic!("not exactly one database was set aside") };
    assert!(fs::read(aside).unwrap() == content, "the damaged file has been changed");
    assert_mentions(&proxy.log(), &["damaged", aside.to_str().unwrap()]);
    aside.to_str().unwrap().into()
}

#[tokio::test]
async fn a_file_that_is_no_database_is_set_aside_at_start_up() {
    let (engine, home, noise) = (Mock::start(), Home::new(), "not a database ".repeat(1000));
    home.write("data/keepwarm.db", &noise);
    let mut proxy = Proxy::start_in(home, &["--backend", &engine.url]).await;
    assert_set_aside(&proxy, noise.as_bytes());
    let reply = proxy.chat(&hello(false)).await.content();
    assert_mentions(&proxy.cli(&["show"]).await, &[&reply]);

    proxy.terminate().await;
    fs::write(database(&proxy.home), &noise).unwrap();
    proxy.restart().await;
    assert_eq!(set_aside(&proxy.home).len(), 2, "the second must not replace the first");
}

#[tokio::test]
async fn a_database_that_was_cut_short_keeps_its_folds_and_pins() {
    let engine = Mock::start();
    let (mut proxy, mut chat) = pinned_and_folded(&engine).await;
    proxy.chat(&Chat::new(2, 20).ask(20_000)).await;
    proxy.terminate().await;
    let mut content = fs::read(database(&proxy.home)).unwrap();
    content.truncate(content.len() - 30_000);
    fs::write(database(&proxy.home), &content).unwrap();

    proxy.restart().await;
    assert_set_aside(&proxy, &content);
    assert_pinned_and_folded(&proxy, &engine, &mut chat).await;
}

#[tokio::test]
async fn damage_that_the_migration_runs_into_costs_no_fold_or_pin() {
    let (engine, home) = (Mock::start(), home_of_version_1());
    let entries = |home: &Home| -> String {
        let sql = "SELECT group_concat(entry ORDER BY number) FROM log";
        Connection::open(database(home)).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
    };
    let (before, content) = (entries(&home), spoil(&home, "nodes"));
    let mut proxy = Proxy::start_in(home, &["--backend", &engine.url]).await;
    assert_set_aside(&proxy, &content);
    assert_mentions(&proxy.log(), &["all its folds, pins and kept prefixes were carried over"]);
    proxy.chat(&hello(false)).await.ok();
    proxy.terminate().await;
    assert_eq!(entries(&proxy.home), before);
}

#[tokio::test]
async fn the_journal_of_an_emptied_database_is_kept() {
    let engine = Mock::start();
    let (mut proxy, _) = pinned_and_folded(&engine).await;
    proxy.kill();
    let journal = fs::read(proxy.home.path("data/keepwarm.db-wal")).unwrap();
    fs::write(database(&proxy.home), "").unwrap();

    proxy.restart().await;
    assert!(fs::read(assert_set_aside(&proxy, b"") + "-wal").unwrap() == journal);
    proxy.chat(&hello(false)).await;
}

#[tokio::test]
async fn damage_that_is_found_later_costs_one_error_and_no_fold_or_pin() {
    let engine = Mock::start();
    let (mut proxy, mut chat) = pinned_and_folded(&engine).await;
    proxy.terminate().await;
    spoil(&proxy.home, "nodes");
    // Otherwise the conversation would be read at start-up, for warming.
    proxy.args.extend(["--set".into(), "warming.duration=0s".into()]);
    proxy.restart().await;
    assert_eq!(set_aside(&proxy.home), [] as [PathBuf; 0]);

    let content = fs::read(database(&proxy.home)).unwrap();
    assert_mentions(&proxy.try_cli(&["show"]).await.unwrap_err(), &["damaged", "set aside"]);
    assert_set_aside(&proxy, &content);
    assert_pinned_and_folded(&proxy, &engine, &mut chat).await;
    assert_mentions(&proxy.cli(&["export"]).await, &[DETAIL]);
    assert_mentions(&say(&proxy, &mut chat, "::undo").await, &["Undid"]);
}

#[tokio::test]
async fn a_request_that_runs_into_damage_is_answered() {
    let engine = Mock::start();
    let (mut proxy, mut chat) = pinned_and_folded(&engine).await;
    proxy.terminate().await;
    let content = spoil(&proxy.home, "written");
    proxy.restart().await;

    say(&proxy, &mut chat, "Go on").await;
    proxy.wait_for_log("could not be carried over").await;
    assert_set_aside(&proxy, &content);
    say(&proxy, &mut chat, "And on").await;
    assert_mentions(&proxy.cli(&["export"]).await, &[DETAIL, "Go on", "And on"]);
}

#[tokio::test]
async fn a_database_from_a_newer_keepwarm_is_refused_and_left_alone() {
    let engine = Mock::start();
    let (mut proxy, _) = pinned_and_folded(&engine).await;
    proxy.terminate().await;
    Connection::open(database(&proxy.home)).unwrap().pragma_update(None, "user_version", 999).unwrap();
    let content = fs::read(database(&proxy.home)).unwrap();
    let refusal = proxy.home.refusal_to_serve(&["--backend", &engine.url]).await;
    assert_mentions(&refusal, &["version 999", "upgrade keepwarm", proxy.home.data_dir().to_str().unwrap()]);
    assert!(fs::read(database(&proxy.home)).unwrap() == content);
}

#[tokio::test]
async fn a_database_with_a_damaged_header_is_set_aside() {
    let engine = Mock::start();
    for (at, bytes) in [(32, &[0; 68][..]), (60, &[0xFF; 4]), (47, &[9]), (18, &[7])] {
        let (mut proxy, _) = pinned_and_folded(&engine).await;
        proxy.terminate().await;
        fs::File::options().write(true).open(database(&proxy.home)).unwrap().write_all_at(bytes, at).unwrap();
        let content = fs::read(database(&proxy.home)).unwrap();
        proxy.restart().await;
        assert_set_aside(&proxy, &content);
        let reply = proxy.chat(&hello(false)).await.content();
        assert_mentions(&proxy.cli(&["show"]).await, &[&reply]);
    }
}

#[tokio::test]
async fn a_damaged_text_costs_no_more_than_itself() {
    let engine = Mock::start();
    let (mut proxy, mut chat) = pinned_and_folded(&engine).await;
    proxy.terminate().await;
    let spoil = "UPDATE log SET entry = CAST(x'ff' AS TEXT) WHERE entry ->> '$.action.pin' NOTNULL;
                 UPDATE conversations SET title = CAST(x'ff' AS TEXT)";
    Connection::open(database(&proxy.home)).unwrap().execute_batch(spoil).unwrap();
    proxy.restart().await;
    say(&proxy, &mut chat, "::pin Mind the gap").await;
    let prompt = prompt_for(&proxy, &engine, &mut chat, "Go on").await;
    assert!(prompt.contains("Mind the gap") && !prompt.contains(DETAIL), "{prompt}");
    assert!(proxy.metric("keepwarm_store_errors_total", &[]).await > 0.0);
    assert_mentions(&proxy.cli(&["ls"]).await, &["\u{fffd}"]);
    assert_mentions(&proxy.cli(&["forget", "--all", "--yes"]).await, &["Forgot 1 conversation"]);
}
