//! Takes conversations out of the database, and then out of its files. What another conversation also has stays.

mod adopt;
mod choose;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

pub use self::choose::{Choice, Named, unused_since};
use super::{Kept, StoreError};
use crate::digest::Digest;
use crate::tree::ConversationId;
use crate::wire::{ChatRequest, Role};

const BY_TURN: &str = "turn IN (SELECT id FROM turns WHERE conversation IN gone)";
/// Every table that belongs to conversations, with its rows that go, in the order of going.
const OWNED: &[(&str, &str)] = &[
    ("holds", BY_TURN),
    ("misses", BY_TURN),
    ("replies", BY_TURN),
    ("responses", BY_TURN),
    ("log", "conversation IN gone"),
    ("warmings", "line IN gone"),
    ("moments", "conversation IN gone"),
    ("links", "conversation IN gone"),
    ("clues", "conversation IN gone"),
    ("conversations", "id IN gone"),
    ("turns", "conversation IN gone"),
];
/// Every column that keeps a row of `texts` in use.
const TEXT_USERS: &[(&str, &str)] = &[
    ("nodes", "text"),
    ("spellings", "text"),
    ("replies", "text"),
    ("turns", "head"),
    ("turns", "tools"),
    ("turns", "options"),
    ("holds", "head"),
    ("holds", "tools"),
];
/// A note that stands from a deletion until the files have been rewritten, so that a crash between them is mended.
const UNSCRUBBED: &str = "unscrubbed";

/// Which kept prefixes go with the conversations.
#[derive(Clone, Copy, PartialEq)]
pub enum KeptToo {
    None,
    /// Those that were made from them, or hold a message which is removed.
    Quoting,
    All,
}

pub struct Removed {
    pub messages: usize,
    /// Their messages that another conversation has too.
    pub shared: usize,
    pub kept: Vec<Digest>,
    /// The watched folders that may have snapshots which nothing needs any more.
    pub folders: Vec<String>,
}

/// `is_quiet` says that no request is running, whose messages may be in the index before they are in the tree.
pub fn forget(db: &Connection, ids: &[ConversationId], kept: KeptToo, is_quiet: bool) -> Result<Removed, StoreError> {
    db.execute_batch("CREATE TEMP TABLE gone (id PRIMARY KEY); CREATE TEMP TABLE live (id PRIMARY KEY)")?;
    ids.iter().try_for_each(|id| db.execute("INSERT OR IGNORE INTO gone VALUES (?)", [id.0]).map(drop))?;
    let theirs = format!("{} SELECT count(id) FROM up", above("nodes", &ends("conversation IN gone")));
    let theirs: usize = db.query_row(&theirs, [], |row| row.get(0))?;
    let folders = "SELECT DISTINCT folder FROM moments WHERE conversation IN gone";
    let folders = db.prepare(folders)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    // The miss on a conversation's first turn is explained by lines of whichever other one was most like it.
    db.execute(
        "UPDATE misses SET difference = NULL WHERE turn IN (SELECT id FROM (SELECT id, min(started) AS began FROM turns
         GROUP BY conversation) WHERE began >= (SELECT min(started) FROM turns WHERE conversation IN gone))",
        [],
    )?;
    for (table, rows) in OWNED {
        db.execute(&format!("DELETE FROM {table} WHERE {rows}"), [])?;
    }

    let chains = "SELECT spelling FROM turns UNION SELECT spelling FROM holds UNION SELECT updates FROM holds";
    let spellings = above("spellings", chains);
    db.execute(&format!("{spellings} DELETE FROM spellings WHERE id NOT IN (SELECT id FROM up WHERE id NOTNULL)"), [])?;
    db.execute(&format!("{} INSERT INTO live SELECT id FROM up WHERE id NOTNULL", above("nodes", &ends("true"))), [])?;
    let unused = "FROM indexed WHERE node NOT IN live AND (? OR node IN (SELECT id FROM nodes))";
    db.execute(&format!("DELETE FROM search WHERE rowid IN (SELECT number {unused})"), [is_quiet])?;
    db.execute(&format!("DELETE {unused}"), [is_quiet])?;
    let messages = db.execute("DELETE FROM nodes WHERE id NOT IN live", [])?;
    adopt::orphans(db)?;
    let kept = remove_kept(db, kept, ids, &remove_unused_texts(db)?)?;

    // The index only marks a row as deleted, and keeps its words until it is merged.
    db.execute_batch("INSERT INTO search (search) VALUES ('optimize'); DROP TABLE gone; DROP TABLE live")?;
    demand_scrub(db)?;
    Ok(Removed { messages, shared: theirs.saturating_sub(messages), kept, folders })
}

pub(super) fn demand_scrub(db: &Connection) -> rusqlite::Result<()> {
    db.execute("INSERT OR IGNORE INTO notes VALUES ('', ?, 'true')", [UNSCRUBBED]).map(drop)
}

/// Rewrites the file and empties its journal, if a deletion has left text in their free space.
pub fn scrub(db: &Connection) -> Result<(), StoreError> {
    if !db.prepare("SELECT 1 FROM notes WHERE owner = '' AND name = ?")?.exists([UNSCRUBBED])? {
        return Ok(());
    }
    // Neither can be done inside the transaction that every job is given.
    db.execute_batch("COMMIT; VACUUM")?;
    if db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        return Err(std::io::Error::other("another program is reading the database").into());
    }
    db.execute_batch("BEGIN")?;
    Ok(db.execute("DELETE FROM notes WHERE owner = '' AND name = ?", [UNSCRUBBED]).map(drop)?)
}

/// Damaged databases that were set aside. Nothing can be taken out of those.
pub fn set_aside(db: &Connection) -> Vec<PathBuf> {
    let files = db.path().and_then(|file| Path::new(file).parent()?.read_dir().ok()).into_iter().flatten().flatten();
    files.filter(|file| file.file_name().to_string_lossy().contains(".damaged")).map(|file| file.path()).collect()
}

/// The nodes at which these turns and their replies end.
fn ends(turns: &str) -> String {
    format!(
        "SELECT node FROM turns WHERE {turns}
         UNION SELECT replies.node FROM replies JOIN turns ON turns.id = turn WHERE {turns}"
    )
}

/// Makes `up` these ids and all their ancestors, with a NULL for the roots' parent.
fn above(table: &str, ids: &str) -> String {
    format!("WITH RECURSIVE up(id) AS ({ids} UNION SELECT parent FROM {table} JOIN up USING (id))")
}

fn remove_unused_texts(db: &Connection) -> rusqlite::Result<HashSet<Digest>> {
    let users = TEXT_USERS.iter().map(|(table, column)| format!("SELECT {column} FROM {table} WHERE {column} NOTNULL"));
    let used = users.collect::<Vec<_>>().join(" UNION ALL ");
    let mut delete = db.prepare(&format!("DELETE FROM texts WHERE digest NOT IN ({used}) RETURNING digest"))?;
    delete.query_map([], |row| row.get(0))?.collect()
}

fn remove_kept(
    db: &Connection,
    which: KeptToo,
    ids: &[ConversationId],
    texts: &HashSet<Digest>,
) -> Result<Vec<Digest>, StoreError> {
    let quotes = |request: ChatRequest| {
        request.messages().iter().any(|message| message.role != Role::System && texts.contains(&message.spelling))
    };
    let doomed = Kept::all(db)?.into_iter().filter(|kept| match which {
        KeptToo::None => false,
        KeptToo::Quoting if kept.conversation.is_some_and(|id| ids.contains(&ConversationId(id))) => true,
        KeptToo::Quoting => ChatRequest::parse(kept.request.clone()).is_ok_and(quotes),
        KeptToo::All => true,
    });
    doomed.map(|kept| Kept::remove(db, &kept.id.to_string()).map(|kept| kept.id)).collect()
}
