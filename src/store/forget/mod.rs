//! Takes conversations out of the database. What another conversation also has stays.
//!
//! A row in `forgetting` hides a conversation at once, and outlasts a crash. Its other rows then go in slices, between
//! which other writes have their turn.

mod age;
mod choose;
mod release;
mod removal;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

pub use self::choose::{Choice, Named};
pub use self::removal::Removed;
use super::{Store, StoreError};
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::tree::ConversationId;

/// About how many rows one job of the writer deals with.
const SLICE: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    /// Kept prefixes go too if they were made from the conversations, or hold a message which is removed.
    Named,
    /// Every kept prefix goes too.
    All,
    /// No kept prefix goes, nor a conversation that has been used since this time after all.
    UnusedSince(Seconds),
}

/// What has been forgotten, but may not be gone yet.
#[derive(Default)]
pub struct Pending {
    pub conversations: Vec<ConversationId>,
    pub kept: Vec<Digest>,
}

impl Store {
    /// Hides the conversations, and adds each to `hidden`, even if a later one fails. [`Self::remove_forgotten`] does
    /// the rest.
    pub async fn begin_forgetting(
        &self,
        ids: &[ConversationId],
        reason: Reason,
        hidden: &mut HashSet<ConversationId>,
    ) -> Result<(), StoreError> {
        for some in ids.chunks(SLICE).map(Vec::from) {
            let hide = move |db: &_| some.into_iter().filter_map(|id| hide(db, id, reason).transpose()).collect();
            hidden.extend(self.run::<Vec<_>>(hide).await?);
        }
        if reason == Reason::All {
            self.run(|db| Ok(remove_kept(db, "SELECT id FROM kept", [])?)).await?;
        }
        Ok(())
    }

    pub async fn pending(&self) -> Result<Pending, StoreError> {
        self.run(|db| {
            let (mut query, mut all) =
                (db.prepare("SELECT id, reason = 'kept' FROM forgetting ORDER BY number")?, Pending::default());
            for row in query.query_map([], |row| row.try_into())? {
                match row? {
                    (id, true) => all.kept.push(id),
                    (id, false) => all.conversations.push(ConversationId(id)),
                }
            }
            Ok(all)
        })
        .await
    }

    /// Call when nothing is left of what is pending, in the database or outside it.
    pub async fn end_forgetting(&self) -> Result<(), StoreError> {
        self.run(|db| Ok(db.execute_batch("DELETE FROM forgetting")?)).await
    }
}

pub(super) fn is_under_way(db: &Connection, conversation: ConversationId) -> rusqlite::Result<bool> {
    db.prepare_cached("SELECT 1 FROM forgetting WHERE id = ?")?.exists([conversation.0])
}

/// Damaged databases that were set aside. Nothing can be taken out of those.
pub fn set_aside(db: &Connection) -> Vec<PathBuf> {
    let files = db.path().and_then(|file| Path::new(file).parent()?.read_dir().ok()).into_iter().flatten().flatten();
    files.filter(|file| file.file_name().to_string_lossy().contains(".damaged")).map(|file| file.path()).collect()
}

fn hide(db: &Connection, id: ConversationId, reason: Reason) -> Result<Option<ConversationId>, StoreError> {
    let reason = match reason {
        Reason::UnusedSince(time) if age::last_use(db, id)? >= time => return Ok(None),
        Reason::UnusedSince(_) => "age",
        Reason::Named | Reason::All => {
            remove_kept(db, "SELECT id FROM kept WHERE conversation = ?", [id.0])?;
            "order"
        }
    };
    let sql = "INSERT OR IGNORE INTO forgetting VALUES (NULL, ?1, ?2, (SELECT began FROM conversations WHERE id = ?1))";
    db.prepare_cached(sql)?.execute((id.0, reason))?;
    db.prepare_cached("DELETE FROM conversations WHERE id = ?")?.execute([id.0])?;
    Ok(Some(id))
}

/// `which` selects their ids.
fn remove_kept(db: &Connection, which: &str, params: impl rusqlite::Params) -> rusqlite::Result<()> {
    let ids: Vec<Digest> = db.prepare_cached(which)?.query_map(params, |row| row.get(0))?.collect::<Result<_, _>>()?;
    for id in ids {
        db.execute("INSERT OR IGNORE INTO forgetting VALUES (NULL, ?, 'kept', NULL)", [id])?;
        db.execute("DELETE FROM kept WHERE id = ?", [id])?;
    }
    Ok(())
}
