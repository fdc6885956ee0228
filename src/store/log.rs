//! Each conversation's log of folds, pins and commands.

use rusqlite::{Connection, Row};

use super::{Store, StoreError};
use crate::tree::{ConversationId, NodeId};
use crate::view::Entry;

impl Store {
    /// Oldest first. A damaged entry is passed over, or nothing after it would ever count.
    pub fn log(&self, conversation: ConversationId) -> Result<Vec<Entry>, StoreError> {
        self.read(|db| {
            let mut query = db.prepare_cached("SELECT entry FROM log WHERE conversation = ? ORDER BY number")?;
            let lament = |_: &_| {
                crate::telemetry::store_error();
                tracing::warn!(
                    "conversation {}: a fold, pin or command is damaged, and is left out",
                    conversation.0.short()
                );
            };
            let read = |row: &Row<'_>| Ok(serde_json::from_slice(row.get_ref(0)?.as_bytes()?).inspect_err(lament).ok());
            Ok(query.query_map([conversation.0], read)?.filter_map(Result::transpose).collect::<Result<_, _>>()?)
        })
    }

    /// Whether the conversation has brought this node before. A store that cannot be read says no.
    pub fn has_seen(&self, conversation: ConversationId, node: NodeId) -> bool {
        self.read(|db| super::place(db, conversation, node)).is_ok_and(|place| place.is_some())
    }
}

pub fn append(db: &Connection, conversation: ConversationId, entries: &[Entry], now: f64) -> Result<(), StoreError> {
    let mut insert = db.prepare_cached("INSERT INTO log VALUES (NULL, ?, ?, ?)")?;
    entries
        .iter()
        .try_for_each(|entry| Ok(insert.execute((conversation.0, now, serde_json::to_string(entry)?)).map(drop)?))
}
