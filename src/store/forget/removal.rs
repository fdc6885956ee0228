//! Deletes the rows of everything in `forgetting`, a slice at a time.

use std::collections::BTreeSet;

use rusqlite::{Connection, OptionalExtension};

use super::release::{self, Fate};
use super::{SLICE, remove_kept};
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::store::uses::{Item, Kind};
use crate::store::{Store, StoreError, Survives, scrub};
use crate::tree::ConversationId;

/// The tables whose rows go with a conversation: each with its key, and its indexed column that names one.
pub const BY_CONVERSATION: &[(&str, &str, &str)] = &[
    ("clues", "clue", "conversation"),
    ("written", "conversation, clue", "conversation"),
    ("pieces", "rowid", "conversation"),
    ("log", "number", "conversation"),
    ("warmings", "rowid", "line"),
    ("links", "conversation", "conversation"),
    ("intents", "id", "conversation"),
    ("last_uses", "conversation", "conversation"),
];
/// The tables whose rows go with a turn.
pub const BY_TURN: &[&str] = &["holds", "misses", "replies", "responses"];
/// Overwriting this much of a text counts as deleting one row.
const BYTES_PER_ROW: usize = 8192;

#[derive(Default)]
pub struct Removed {
    pub messages: usize,
    /// Their messages that another conversation has too.
    pub shared: usize,
    /// The watched folders that may have snapshots which nothing needs any more.
    pub folders: BTreeSet<String>,
}

#[derive(Default)]
pub struct Removal {
    pub removed: Removed,
    /// The number in `forgetting` up to which nothing is left.
    done: i64,
    /// Nodes of theirs that stay, by depth. So do all the ancestors of these.
    staying: BTreeSet<(usize, Digest)>,
    /// How many more rows the present slice may take.
    room: usize,
}

impl Store {
    /// Only one may run at a time.
    pub async fn remove_forgotten(&self) -> Result<Removed, StoreError> {
        let (mut removal, mut is_done) = (Removal::default(), false);
        while !is_done {
            // A slice that a power cut takes back is made again.
            (is_done, removal) =
                self.run_to(Survives::Kill, move |db| Ok((removal.slice(db, SLICE)?, removal))).await?;
        }
        Ok(removal.removed)
    }
}

impl Removal {
    /// Says whether that was the last. So do the steps below.
    pub fn slice(&mut self, db: &Connection, rows: usize) -> rusqlite::Result<bool> {
        self.room = rows;
        scrub::demand(db)?;
        let mut next = db.prepare_cached(
            "SELECT number, id, reason = 'order', began FROM forgetting WHERE number > ? ORDER BY number LIMIT 1",
        )?;
        while let Some((number, id, takes_kept, began)) =
            next.query_row([self.done], |row| row.try_into()).optional()?
        {
            let id = ConversationId(id);
            // Turns go last, as a node names one of its owner's.
            let is_gone = self.plain_rows(db, id)?
                && self.quotations(db, id, began)?
                && self.moments(db, id)?
                && self.uses(db, id, takes_kept)?
                && self.turns(db, id)?;
            if is_gone {
                self.done = number;
            }
            if !is_gone || !self.spend(BY_CONVERSATION.len()) {
                return Ok(false);
            }
        }
        self.count_shared(db)
    }

    fn plain_rows(&mut self, db: &Connection, id: ConversationId) -> rusqlite::Result<bool> {
        for (table, key, owner) in BY_CONVERSATION {
            let sql =
                format!("DELETE FROM {table} WHERE ({key}) IN (SELECT {key} FROM {table} WHERE {owner} = ? LIMIT ?)");
            if !self.spend(db.prepare_cached(&sql)?.execute((id.0, self.room))?) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The miss on a conversation's first turn is explained by lines of whichever other one was most like it.
    fn quotations(&mut self, db: &Connection, id: ConversationId, began: Option<Seconds>) -> rusqlite::Result<bool> {
        let mut blank = db.prepare_cached(
            "UPDATE misses SET difference = NULL, quoted = NULL, quotes_until = NULL WHERE turn IN (
             SELECT turn FROM misses WHERE quoted = ? UNION ALL SELECT turn FROM misses WHERE quotes_until >= ? LIMIT ?)",
        )?;
        Ok(self.spend(blank.execute((id.0, began, self.room))?))
    }

    fn moments(&mut self, db: &Connection, id: ConversationId) -> rusqlite::Result<bool> {
        let mut delete = db.prepare_cached(
            "DELETE FROM moments WHERE number IN (SELECT number FROM moments WHERE conversation = ? LIMIT ?) RETURNING folder",
        )?;
        let folders: Vec<String> = delete.query_map((id.0, self.room), |row| row.get(0))?.collect::<Result<_, _>>()?;
        let has_room = self.spend(folders.len());
        self.removed.folders.extend(folders);
        Ok(has_room)
    }

    fn uses(&mut self, db: &Connection, id: ConversationId, takes_kept: bool) -> rusqlite::Result<bool> {
        while let Some((item, fate)) = release::deepest(db, id)? {
            match (item.kind, &fate) {
                (Kind::Node, Fate::Stays) => _ = self.staying.insert((item.depth, item.id)),
                (Kind::Node, Fate::Deleted { .. }) => {
                    self.staying.remove(&(item.depth, item.id));
                    self.removed.messages += 1;
                }
                (Kind::Text, Fate::Deleted { .. }) if takes_kept => {
                    remove_kept(db, "SELECT kept FROM kept_messages WHERE message = ?", [item.id])?;
                }
                _ => {}
            }
            if !self.spend(if let Fate::Deleted { bytes } = fate { 1 + bytes / BYTES_PER_ROW } else { 1 }) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn turns(&mut self, db: &Connection, id: ConversationId) -> rusqlite::Result<bool> {
        let mut delete = db.prepare_cached(
            "DELETE FROM turns WHERE id = (SELECT id FROM turns WHERE conversation = ? LIMIT 1) RETURNING id",
        )?;
        while let Some(turn) = delete.query_row([id.0], |row| row.get::<_, i64>(0)).optional()? {
            for table in BY_TURN {
                db.prepare_cached(&format!("DELETE FROM {table} WHERE turn = ?"))?.execute([turn])?;
            }
            if !self.spend(1 + BY_TURN.len()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Climbs only until the paths have met, as a node's depth counts the rest.
    fn count_shared(&mut self, db: &Connection) -> rusqlite::Result<bool> {
        while let Some((depth, id)) = self.staying.pop_last() {
            if self.staying.is_empty() {
                self.removed.shared += depth;
                break;
            }
            self.removed.shared += 1;
            let parent = Item { kind: Kind::Node, depth, id }.parts(db)?.and_then(|(parent, _)| parent);
            self.staying.extend(parent.map(|parent| (parent.depth, parent.id)));
            if !self.spend(1) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Says whether there is room left.
    fn spend(&mut self, rows: usize) -> bool {
        self.room = self.room.saturating_sub(rows);
        self.room > 0
    }
}
