//! Prefixes that the user wants warm for good.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::StoreError;
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::wire::{ChatRequest, Role};

#[derive(Serialize, Deserialize)]
pub struct Kept {
    pub id: Digest,
    pub name: String,
    pub created: Seconds,
    /// The request, as JSON text.
    #[serde(skip)]
    pub request: String,
    /// The one that it was made from. Its folds quote that, even where no message of it is left.
    #[serde(skip)]
    pub conversation: Option<Digest>,
}

impl Kept {
    /// Keeping the same prefix again only renames it. Gives the time at which it was first kept.
    pub fn add(&self, db: &Connection) -> Result<Seconds, StoreError> {
        list_messages(db, self.id, self.request.clone())?;
        let sql = "INSERT INTO kept VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                   SET name = excluded.name, conversation = ifnull(conversation, excluded.conversation) RETURNING created";
        Ok(db.query_row(sql, (self.id, &self.name, self.created, &self.request, self.conversation), |row| row.get(0))?)
    }

    pub fn all(db: &Connection) -> Result<Vec<Self>, StoreError> {
        let mut query = db.prepare("SELECT id, name, created, request, conversation FROM kept ORDER BY created")?;
        let rows = query.query_map([], |row| {
            let (id, name, created, request, conversation) = row.try_into()?;
            Ok(Self { id, name, created, request, conversation })
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    /// Removes the one whose id starts like this.
    pub fn remove(db: &Connection, start: &str) -> Result<Self, StoreError> {
        let mut found = Self::all(db)?;
        found.retain(|kept| kept.id.to_string().starts_with(&start.to_lowercase()));
        match (found.pop(), found.is_empty()) {
            (Some(kept), true) => Ok(db.execute("DELETE FROM kept WHERE id = ?", [kept.id]).map(|_| kept)?),
            (Some(_), false) => {
                Err(StoreError::Unclear(format!("several kept prefixes start with {start}; give more digits")))
            }
            (None, _) => {
                Err(StoreError::NotFound(format!("no kept prefix starts with {start}; see `keepwarm warm --list`")))
            }
        }
    }
}

/// For a database of version 1.
pub(super) fn list_all_messages(db: &Connection) -> Result<(), StoreError> {
    let mut query = db.prepare("SELECT id, request FROM kept")?;
    let mut rows = query.query_map([], |row| Ok((row.get(0)?, row.get(1).unwrap_or_default())))?;
    Ok(rows.try_for_each(|row| row.and_then(|(id, request)| list_messages(db, id, request)))?)
}

/// So that forgetting a message finds the prefixes that hold it.
fn list_messages(db: &Connection, kept: Digest, request: String) -> rusqlite::Result<()> {
    let Ok(request) = ChatRequest::parse(request) else { return Ok(()) };
    let mut insert = db.prepare("INSERT OR IGNORE INTO kept_messages VALUES (?, ?)")?;
    let mut said = request.messages().iter().filter(|message| message.role != Role::System);
    said.try_for_each(|message| insert.execute((kept, message.spelling)).map(drop))
}
