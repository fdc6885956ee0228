//! Watched folders, the conversations that belong to them, and which snapshot goes with which step.

use rusqlite::{Connection, OptionalExtension};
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
}

#[derive(Clone, PartialEq)]
pub enum Occasion {
    /// Before the reply that follows `node`, at position `at`. `reply` is that message's meaning.
    Step { node: NodeId, at: usize, reply: Option<Digest> },
    /// Before the files were put back. For a rewind, the moment has the id of its fold.
    Restore { target: SnapshotId },
}

impl Store {
    pub fn watched(&self) -> Result<Vec<Watched>, StoreError> {
        self.read(|db| {
            let mut query = db.prepare("SELECT folder, alias FROM watched ORDER BY folder")?;
            let rows = query
                .query_map([], |row| Ok(Watched { folder: row.get(0)?, alias: row.get(1)?, is_configured: false }));
            Ok(rows?.collect::<Result<_, _>>()?)
        })
    }

    pub fn folder_of(&self, conversation: ConversationId) -> Result<Option<String>, StoreError> {
        self.read(|db| folder_of(db, conversation))
    }

    /// Also links the conversation to the folder, if it has none yet.
    pub fn record_moment(&self, moment: Moment) {
        self.write(move |db| moment.write(db));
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
    pub fn add(&self, db: &Connection) -> Result<(), StoreError> {
        Ok(db.execute("INSERT OR REPLACE INTO watched VALUES (?, ?)", (&self.folder, &self.alias)).map(drop)?)
    }

    pub fn remove(&self, db: &Connection) -> Result<(), StoreError> {
        Ok(db.execute("DELETE FROM watched WHERE folder = ?", [&self.folder]).map(drop)?)
    }

    pub fn link(&self, db: &Connection, conversation: ConversationId) -> Result<(), StoreError> {
        Ok(db.execute("INSERT OR REPLACE INTO links VALUES (?, ?)", (conversation.0, &self.folder)).map(drop)?)
    }
}

pub fn folder_of(db: &Connection, conversation: ConversationId) -> Result<Option<String>, StoreError> {
    let mut query = db.prepare_cached("SELECT folder FROM links WHERE conversation = ?")?;
    Ok(query.query_row([conversation.0], |row| row.get(0)).optional()?)
}

impl Moment {
    pub fn write(&self, db: &Connection) -> Result<(), StoreError> {
        let (conversation, folder) = (self.conversation.0, &self.folder);
        db.prepare_cached("INSERT OR IGNORE INTO links VALUES (?, ?)")?.execute((conversation, folder))?;
        let (node, at, reply, target) = match &self.occasion {
            Occasion::Step { node, at, reply } => (Some(node.0), Some(*at), *reply, None),
            Occasion::Restore { target } => (None, None, None, Some(&target.0)),
        };
        let (tree, trouble) = (self.snapshot.as_ref().ok().map(|tree| &tree.0), self.snapshot.as_ref().err());
        let mut insert = db.prepare_cached("INSERT INTO moments VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
        Ok(insert.execute((self.id, conversation, folder, node, at, reply, target, tree, trouble)).map(drop)?)
    }

    /// Oldest first.
    pub fn all(db: &Connection, conversation: ConversationId) -> Result<Vec<Self>, StoreError> {
        let mut query = db.prepare_cached(
            "SELECT id, folder, node, at, reply, target, tree, trouble FROM moments WHERE conversation = ? ORDER BY number",
        )?;
        let rows = query.query_map([conversation.0], |row| {
            let occasion = match row.get::<_, Option<String>>(5)? {
                Some(target) => Occasion::Restore { target: SnapshotId(target) },
                None => Occasion::Step { node: NodeId(row.get(2)?), at: row.get(3)?, reply: row.get(4)? },
            };
            let (tree, trouble): (Option<String>, Option<String>) = (row.get(6)?, row.get(7)?);
            let snapshot = tree.map(SnapshotId).ok_or(trouble.unwrap_or_default());
            Ok(Self { id: row.get(0)?, conversation, folder: row.get(1)?, occasion, snapshot })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Every snapshot of a folder that some conversation has.
    pub fn snapshots(db: &Connection, folder: &str) -> Result<Vec<SnapshotId>, StoreError> {
        let mut query = db.prepare("SELECT DISTINCT tree FROM moments WHERE folder = ? AND tree IS NOT NULL")?;
        Ok(query.query_map([folder], |row| row.get(0).map(SnapshotId))?.collect::<Result<_, _>>()?)
    }
}
