use std::collections::BTreeSet;

use super::*;
use crate::store::Store;

/// Tables that `forget` sweeps by what is still in use. `notes` is swept by `Notes::erase`.
const SWEPT: [&str; 7] = ["texts", "nodes", "spellings", "indexed", "search", "kept", "notes"];
/// Tables that hold nothing of any conversation.
const UNRELATED: [&str; 1] = ["watched"];
/// Columns of digests that name no text.
const OTHER_DIGESTS: [&str; 11] =
    ["id", "parent", "digest", "leaf", "conversation", "node", "spelling", "updates", "clue", "line", "reply"];

async fn listed(sql: &'static str) -> BTreeSet<String> {
    let folder = tempfile::tempdir().unwrap();
    let names = |db: &Connection| Ok(db.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?);
    Store::open(folder.path()).unwrap().run(names).await.unwrap()
}

#[tokio::test]
async fn forgetting_knows_every_table() {
    let tables = "SELECT name FROM pragma_table_list WHERE type != 'shadow' AND name NOT GLOB 'sqlite_*'";
    let known = OWNED.iter().map(|(table, _)| *table).chain(SWEPT).chain(UNRELATED).map(String::from).collect();
    assert_eq!(listed(tables).await, known, "say in src/store/forget what becomes of a new table's rows");
}

#[tokio::test]
async fn forgetting_knows_every_column_that_may_name_a_text() {
    let columns = "SELECT t.name || '.' || c.name FROM pragma_table_list t, pragma_table_info(t.name) c
                   WHERE t.type = 'table' AND c.type = 'BLOB'";
    let mut found = listed(columns).await;
    found.retain(|column| !OTHER_DIGESTS.contains(&column.split_once('.').unwrap().1));
    let known = TEXT_USERS.iter().map(|(table, column)| format!("{table}.{column}")).collect();
    assert_eq!(found, known, "a text that only an unlisted column names would be deleted as unused");
}
