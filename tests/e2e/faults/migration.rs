//! What a database of version 1 holds can be forgotten as thoroughly as anything that is written later.

use rusqlite::Connection;

use super::*;

const DELETED: &str = "Words that version 1 deleted.";

#[tokio::test]
async fn nothing_is_left_of_a_migrated_database_not_even_in_its_free_pages() {
    let (engine, home) = (Mock::start(), home_of_version_1());
    let db = Connection::open(database(&home)).unwrap();
    db.execute("INSERT INTO notes VALUES ('gone', 'gone', ?)", [DELETED.repeat(50_000)]).unwrap();
    db.execute_batch("DELETE FROM notes WHERE owner = 'gone'").unwrap();
    let mut starts = db.prepare("SELECT substr(json, 1, 60) FROM texts WHERE length(json) > 40").unwrap();
    let texts: Vec<String> = starts.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    drop(starts);
    drop(db);
    assert!(texts.len() > 10 && !files_with(&home.data_dir(), DELETED).is_empty());

    let proxy = Proxy::start_in(home, &["--backend", &engine.url]).await;
    assert_gone(&proxy.home.data_dir(), DELETED);
    proxy.cli(&["forget", "--all", "--yes"]).await;
    texts.iter().for_each(|text| assert_gone(&proxy.home.data_dir(), text));
}
