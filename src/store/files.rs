//! Watched folders, the conversations that belong to them, and which snapshot goes with which step.

use std::collections::HashMap;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::{Store, StoreError};
use crate::digest::Digest;
use crate::tree::{ConversationId, NodeId};
use crate::workspace::SnapshotId;

#[derive(Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Watched {
    /// Its real path.
    pub folder: String,
    /// As it was given, which may be through a symbolic link.
    pub alias: String,
    /// It is named in the config, and not stored.
    pub is_configured: bool,
}

/// A folder's state at one moment of a conversation.
#[derive(Clone)]
pub struct Moment {
    pub id: Digest,
    pub conversation: ConversationId,
    pub folder: String,
    pub occasion: Occasion,
    /// Or why there is none.
    pub snapshot: Result<SnapshotId, String>,
    /// It is from a version that took any folder which the opening mentioned.
    pub is_guess: bool,
}

/// The folders that the person has named, by conversation and by what its agent said of its own at the time.
pub type Links = HashMap<(ConversationId, String), String>;

/// A restore that has begun and not ended.
#[derive(Clone)]
pub struct Intent {
    pub id: Digest,
    pub conversation: ConversationId,
    pub folder: String,
    pub before: SnapshotId,
    /// As JSON.
    pub plan: String,
}

#[derive(Clone, PartialEq)]
pub enum Occasion {
    /// Before the reply that follows `node`, at position `at`. `reply` is that message's meaning.
    Step { node: NodeId, at: usize, reply: Option<Digest> },
    /// Before the files were put back. For a rewind, the moment has the id of its fold.
    Restore { target: SnapshotId },
}

impl Store {
    pub fn record_moment(&self, moment: Moment) {
        self.write(move |db| moment.write(db));
    }

    /// For a step outside every watched folder, which matters only to a rewind that would pass over it.
    pub fn record_absence(&self, moment: Moment) {
        self.write(move |db| {
            let mut earlier = db.prepare_cached("SELECT 1 FROM moments WHERE conversation = ?")?;
            if earlier.exists([moment.conversation.0])? { moment.write(db) } else { Ok(()) }
        });
    }

    pub fn settle_moment(&self, id: Digest, snapshot: Result<SnapshotId, String>) {
        self.write(move |db| {
            let row = (snapshot.as_ref().ok().map(|tree| &tree.0), snapshot.as_ref().err(), id);
            Ok(db.prepare_cached("UPDATE moments SET tree = ?, trouble = ? WHERE id = ?")?.execute(row).map(drop)?)
        });
    }

    pub fn answer_moment(&self, id: Digest, reply: Digest) {
        self.write(move |db| {
            Ok(db.prepare_cached("UPDATE moments SET reply = ? WHERE id = ?")?.execute((reply, id)).map(drop)?)
        });
    }
}

impl Watched {
    pub fn all(db: &Connection) -> Result<Vec<Self>, StoreError> {
        let mut query = db.prepare("SELECT folder, alias FROM watched ORDER BY folder")?;
        let rows =
            query.query_map([], |row| Ok(Self { folder: row.get(0)?, alias: row.get(1)?, is_configured: false }));
        Ok(rows?.collect::<Result<_, _>>()?)
    }

    pub fn add(&self, db: &Connection) -> Result<(), StoreError> {
        Ok(db.execute("INSERT OR REPLACE INTO watched VALUES (?, ?)", (&self.folder, &self.alias)).map(drop)?)
    }

    pub fn remove(&self, db: &Connection) -> Result<(), StoreError> {
        Ok(db.execute("DELETE FROM watched WHERE folder = ?", [&self.folder]).map(drop)?)
    }

    pub fn link(&self, db: &Connection, conversation: ConversationId, said: &str) -> Result<(), StoreError> {
        let row = (conversation.0, said, &self.folder);
        Ok(db.execute("INSERT OR REPLACE INTO links VALUES (?, ?, ?)", row).map(drop)?)
    }
}

pub fn links(db: &Connection) -> Result<Links, StoreError> {
    let mut query = db.prepare("SELECT conversation, said, folder FROM links")?;
    let rows = query.query_map([], |row| Ok(((ConversationId(row.get(0)?), row.get(1)?), row.get(2)?)))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// The folders of which a conversation has snapshots.
pub fn folders_of(db: &Connection, conversation: ConversationId) -> Result<Vec<String>, StoreError> {
    let mut query =
        db.prepare_cached("SELECT DISTINCT folder FROM moments WHERE conversation = ? AND tree IS NOT NULL")?;
    Ok(query.query_map([conversation.0], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

impl Intent {
    pub fn begin(&self, db: &Connection) -> Result<(), StoreError> {
        let row = (self.id, self.conversation.0, &self.folder, &self.before.0, &self.plan);
        Ok(db.execute("INSERT INTO intents VALUES (?, ?, ?, ?, ?)", row).map(drop)?)
    }

    pub fn end(db: &Connection, id: Digest) -> Result<(), StoreError> {
        Ok(db.execute("DELETE FROM intents WHERE id = ?", [id]).map(drop)?)
    }

    /// Newest first.
    pub fn all(db: &Connection) -> Result<Vec<Self>, StoreError> {
        let mut query = db.prepare("SELECT id, conversation, folder, before, plan FROM intents ORDER BY rowid DESC")?;
        let rows = query.query_map([], |row| {
            let (id, conversation, folder, before, plan) = row.try_into()?;
            Ok(Self { id, conversation: ConversationId(conversation), folder, before: SnapshotId(before), plan })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }
}

impl Moment {
    pub fn write(&self, db: &Connection) -> Result<(), StoreError> {
        let (conversation, folder) = (self.conversation.0, &self.folder);
        let (node, at, reply, target) = match &self.occasion {
            Occasion::Step { node, at, reply } => (Some(node.0), Some(*at), *reply, None),
            Occasion::Restore { target } => (None, None, None, Some(&target.0)),
        };
        let (tree, trouble) = (self.snapshot.as_ref().ok().map(|tree| &tree.0), self.snapshot.as_ref().err());
        let mut insert = db.prepare_cached("INSERT INTO moments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        Ok(insert
            .execute((self.id, conversation, folder, node, at, reply, target, tree, trouble, self.is_guess))
            .map(drop)?)
    }

    /// Oldest first.
    pub fn all(db: &Connection, conversation: ConversationId) -> Result<Vec<Self>, StoreError> {
        let mut query = db.prepare_cached(
            "SELECT id, folder, node, at, reply, target, tree, trouble, is_guess FROM moments
             WHERE conversation = ? ORDER BY number",
        )?;
        let rows = query.query_map([conversation.0], |row| {
            let occasion = match row.get::<_, Option<String>>(5)? {
                Some(target) => Occasion::Restore { target: SnapshotId(target) },
                None => Occasion::Step { node: NodeId(row.get(2)?), at: row.get(3)?, reply: row.get(4)? },
            };
            let (tree, trouble): (Option<String>, Option<String>) = (row.get(6)?, row.get(7)?);
            let snapshot = tree.map(SnapshotId).ok_or(trouble.unwrap_or_default());
            Ok(Self { id: row.get(0)?, conversation, folder: row.get(1)?, occasion, snapshot, is_guess: row.get(8)? })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Every snapshot of a folder that some conversation has.
    pub fn snapshots(db: &Connection, folder: &str) -> Result<Vec<SnapshotId>, StoreError> {
        let mut query = db.prepare("SELECT DISTINCT tree FROM moments WHERE folder = ? AND tree IS NOT NULL")?;
        Ok(query.query_map([folder], |row| row.get(0).map(SnapshotId))?.collect::<Result<_, _>>()?)
    }
}
