//! Takes what has been deleted out of the database's files.
//!
//! With `secure_delete`, SQLite zeroes every freed page and cell, and the gaps that a split leaves. Earlier states of
//! those pages are still in the file and its journal, until the journal has been moved into the file and emptied.

use std::time::Duration;

use rusqlite::Connection;

use super::schema::BUSY_TIMEOUT;
use super::{Store, StoreError};

/// A note that stands from a deletion until the journal has been emptied, so that a crash between them is mended.
const UNSCRUBBED: &str = "unscrubbed";
/// A note that the file may have been written without `secure_delete`.
const UNREWRITTEN: &str = "unrewritten";
/// A reader is waited for between tries, so that other writes go on.
const TRIES: usize = 50;
const PAUSE: Duration = Duration::from_millis(100);

impl Store {
    /// Does nothing unless a deletion has demanded it.
    pub async fn scrub(&self) -> Result<(), StoreError> {
        for _ in 0..TRIES {
            if self.run(try_to_scrub).await? {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
        }
        Err(std::io::Error::other("another program is reading the database").into())
    }
}

pub fn demand(db: &Connection) -> rusqlite::Result<()> {
    db.prepare_cached("INSERT OR IGNORE INTO notes VALUES ('', ?, 'true')")?.execute([UNSCRUBBED]).map(drop)
}

/// From then on the file also shrinks by what is deleted. Call outside a transaction.
pub fn rewrite_once(db: &Connection) -> rusqlite::Result<()> {
    if !is_noted(db, UNREWRITTEN)? {
        return Ok(());
    }
    let rewritten = db.execute_batch("PRAGMA auto_vacuum = FULL; VACUUM").and_then(|()| strike(db, UNREWRITTEN));
    // Also after a failure, as the journal may have taken the last of the disk.
    rewritten.and(empty_journal(db).map(drop))
}

/// False if a reader is in the way. Call outside a transaction.
pub fn empty_journal(db: &Connection) -> rusqlite::Result<bool> {
    db.busy_timeout(Duration::ZERO)?;
    let is_blocked = db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    db.busy_timeout(BUSY_TIMEOUT)?;
    Ok(!is_blocked?)
}

fn try_to_scrub(db: &Connection) -> Result<bool, StoreError> {
    if !is_noted(db, UNSCRUBBED)? {
        return Ok(true);
    }
    // Every job is given a transaction.
    db.execute_batch("COMMIT")?;
    rewrite_once(db)?;
    let is_empty = empty_journal(db)?;
    db.execute_batch("BEGIN")?;
    is_empty.then(|| strike(db, UNSCRUBBED)).transpose()?;
    Ok(is_empty)
}

fn is_noted(db: &Connection, name: &str) -> rusqlite::Result<bool> {
    db.prepare("SELECT 1 FROM notes WHERE owner = '' AND name = ?")?.exists([name])
}

fn strike(db: &Connection, name: &str) -> rusqlite::Result<()> {
    db.execute("DELETE FROM notes WHERE owner = '' AND name = ?", [name]).map(drop)
}
