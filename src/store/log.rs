//! Each conversation's log of folds, pins and commands.

use rusqlite::Connection;

use super::{Store, StoreError};
use crate::tree::{ConversationId, NodeId};
use crate::view::Entry;

impl Store {
    /// Oldest first.
    pub fn log(&self, conversation: ConversationId) -> Result<Vec<Entry>, StoreError> {
        self.read(|db| {
            let mut query = db.prepare_cached("SELECT entry FROM log WHERE conversation = ? ORDER BY number")?;
            let entries =
                query.query_and_then([conversation.0], |row| Ok(serde_json::from_str(&row.get::<_, String>(0)?)?))?;
            entries.collect()
        })
    }

    /// Whether the conversation has brought this node before. A store that cannot be read says no.
    pub fn has_seen(&self, conversation: ConversationId, node: NodeId) -> bool {
        let sql = "SELECT 1 FROM nodes JOIN turns ON turns.id = turn WHERE nodes.id = ? AND conversation = ?";
        self.reader
            .lock()
            .prepare_cached(sql)
            .and_then(|mut query| query.exists([node.0, conversation.0]))
            .unwrap_or(false)
    }
}

pub fn append(db: &Connection, conversation: ConversationId, entries: &[Entry], now: f64) -> Result<(), StoreError> {
    let mut insert = db.prepare_cached("INSERT INTO log VALUES (NULL, ?, ?, ?)")?;
    entries
        .iter()
        .try_for_each(|entry| Ok(insert.execute((conversation.0, now, serde_json::to_string(entry)?)).map(drop)?))
}
