//! Each conversation's log of folds, pins and commands.

use std::sync::Arc;

use parking_lot::Mutex;
use rusqlite::{Connection, Row};

use super::database::{Database, Survives};
use super::{Store, StoreError};
use crate::clock;
use crate::digest::Digest;
use crate::tree::ConversationId;
use crate::view::Entry;

/// Entries that count already, and go to the disk with the conversation's next write that succeeds.
pub struct Unsaved {
    conversation: ConversationId,
    entries: Mutex<Vec<Entry>>,
}

impl Store {
    /// Oldest first. A damaged entry is passed over, or nothing after it would ever count.
    pub async fn log(&self, conversation: ConversationId) -> Result<Vec<Entry>, StoreError> {
        let lament = move |_: &_| {
            crate::telemetry::store_error();
            let id = conversation.0.short();
            tracing::warn!("conversation {id}: a fold, pin or command is damaged, and is left out");
        };
        let read = move |row: &Row<'_>| {
            let entry: Option<Entry> = serde_json::from_slice(row.get_ref(1)?.as_bytes()?).inspect_err(lament).ok();
            let id = Digest::of(row.get::<_, i64>(0)?.to_le_bytes());
            Ok(entry.map(|entry| if entry.id == Digest::default() { Entry { id, ..entry } } else { entry }))
        };
        self.read(move |db| {
            let mut query =
                db.prepare_cached("SELECT number, entry FROM log WHERE conversation = ? ORDER BY number")?;
            Ok(query.query_map([conversation.0], read)?.filter_map(Result::transpose).collect::<Result<_, _>>()?)
        })
        .await
    }

    /// Stores what is unsaved, then `entries`, and runs `job`, all in one transaction.
    pub async fn append(
        &self,
        unsaved: Arc<Unsaved>,
        entries: Vec<Entry>,
        job: impl FnOnce(&Connection) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<(), StoreError> {
        let conversation = unsaved.conversation;
        let job = move |db: &Connection| append(db, conversation, &entries).and_then(|()| job(db));
        self.ask(move |database| unsaved.save_with(database, Survives::PowerCut, job)).await
    }
}

impl Unsaved {
    pub fn new(conversation: ConversationId) -> Self {
        Self { conversation, entries: Mutex::default() }
    }

    pub fn add(&self, entry: Entry) {
        self.entries.lock().push(entry);
    }

    pub fn is_empty(&self) -> bool {
        self.entries.lock().is_empty()
    }

    pub(super) fn save_with(
        &self,
        database: &mut Database,
        survives: Survives,
        job: impl FnOnce(&Connection) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let entries = self.entries.lock().clone();
        database.transact(survives, |db| append(db, self.conversation, &entries).and_then(|()| job(db)))?;
        self.entries.lock().drain(..entries.len());
        Ok(())
    }
}

fn append(db: &Connection, conversation: ConversationId, entries: &[Entry]) -> Result<(), StoreError> {
    entries.iter().try_for_each(|entry| {
        let row = (conversation.0, clock::now(), serde_json::to_string(entry)?);
        Ok(db.prepare_cached("INSERT INTO log VALUES (NULL, ?, ?, ?)")?.execute(row).map(drop)?)
    })
}
