//! Each conversation's log of folds, pins and commands.

use rusqlite::Connection;

use super::{Store, StoreError};
use crate::tree::ConversationId;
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
}

pub fn append(db: &Connection, conversation: ConversationId, entries: &[Entry], now: f64) -> Result<(), StoreError> {
    let mut insert = db.prepare_cached("INSERT INTO log VALUES (NULL, ?, ?, ?)")?;
    entries
        .iter()
        .try_for_each(|entry| Ok(insert.execute((conversation.0, now, serde_json::to_string(entry)?)).map(drop)?))
}
