//! What leads from a request to its conversation.

use std::cell::OnceCell;

use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::history::frame;
use super::replay::assemble;
use super::{Store, StoreError};
use crate::digest::Digest;
use crate::steady::Patterns;
use crate::tree::{Clue, ConversationId, Lesson, NodeId, Path, Setting, Written};
use crate::wire::{Message, Role};

/// More conversations than this with one clue say no more than this many do.
pub const MOST_WRITERS: usize = 8;

/// A connection on which clues are looked up. What cannot be read only makes a conversation look new.
pub struct Clues<'a> {
    db: &'a Connection,
    error: &'a OnceCell<rusqlite::Error>,
}

impl Store {
    pub async fn with_clues<T: Send + 'static>(&self, job: impl FnOnce(Clues<'_>) -> T + Send + 'static) -> Option<T> {
        let found = self.read(move |db| {
            let error = OnceCell::new();
            let found = job(Clues { db, error: &error });
            Ok((found, error.into_inner()))
        });
        let (found, error) = found.await.ok()?;
        error.into_iter().for_each(|error| self.heed(&error.into()));
        Some(found)
    }

    pub fn teach(&self, lessons: Vec<Lesson>) {
        self.write(move |db| teach(db, &lessons));
    }
}

impl Clues<'_> {
    pub fn follow(&self, clue: Clue) -> Option<ConversationId> {
        let sql = "SELECT conversation FROM clues WHERE clue = ? AND conversation NOT IN (SELECT id FROM forgetting)";
        self.rows(sql, [clue.0], |row| row.get(0).map(ConversationId))?.pop()
    }

    /// Newest first.
    pub fn written(&self, clue: Clue) -> Vec<Written> {
        let sql = "SELECT conversation, node FROM written
                   WHERE clue = ? AND conversation NOT IN (SELECT id FROM forgetting) ORDER BY turn DESC LIMIT ?";
        let read = |row: &Row<'_>| Ok(Written { conversation: ConversationId(row.get(0)?), node: NodeId(row.get(1)?) });
        self.rows(sql, (clue.0, MOST_WRITERS), read).unwrap_or_default()
    }

    pub fn leaf(&self, conversation: ConversationId) -> Option<NodeId> {
        self.rows("SELECT leaf FROM conversations WHERE id = ?", [conversation.0], |row| row.get(0).map(NodeId))?.pop()
    }

    /// Whether the person may have pinned, folded or linked anything in it.
    pub fn has_orders(&self, conversation: ConversationId) -> bool {
        let sql =
            "SELECT 1 FROM log WHERE conversation = ?1 UNION ALL SELECT 1 FROM links WHERE conversation = ?1 LIMIT 1";
        self.rows(sql, [conversation.0], |_| Ok(())).is_none_or(|rows| !rows.is_empty())
    }

    fn rows<T>(&self, sql: &str, given: impl Params, read: impl Fn(&Row<'_>) -> rusqlite::Result<T>) -> Option<Vec<T>> {
        let rows = self.db.prepare_cached(sql).and_then(|mut query| query.query_map(given, read)?.collect());
        rows.map_err(|error| self.error.set(error)).ok()
    }
}

pub(super) fn teach(db: &Connection, lessons: &[Lesson]) -> Result<(), StoreError> {
    for (clue, conversation) in lessons {
        match conversation {
            Some(id) => db.prepare_cached("INSERT OR REPLACE INTO clues VALUES (?, ?)")?.execute((clue.0, id.0))?,
            None => db.prepare_cached("DELETE FROM clues WHERE clue = ?")?.execute([clue.0])?,
        };
    }
    Ok(())
}

pub(super) fn add_written(db: &Connection, turn: i64, clue: Clue, written: Written) -> rusqlite::Result<()> {
    let mut insert = db.prepare_cached("INSERT OR REPLACE INTO written VALUES (?, ?, ?, ?)")?;
    insert.execute((clue.0, written.conversation.0, written.node.0, turn)).map(drop)
}

/// Version 1 took any reply that a client brought for evidence, so the clues are made anew from those that were written.
pub(super) fn fill_written(db: &Connection) -> Result<(), StoreError> {
    let mut replies = db.prepare(
        "SELECT turns.id, conversation, coalesce(replies.node, turns.node), tenant, head || coalesce(tools, '')
         FROM turns JOIN conversations c ON c.id = conversation LEFT JOIN replies ON turn = turns.id
         WHERE (replies.node NOTNULL OR outcome = 'imported') AND kind != 'compaction' ORDER BY conversation, turns.id",
    )?;
    let (patterns, mut last, mut rows) = (Patterns::new(&Default::default()), None, replies.query([])?);
    while let Some(row) = rows.next()? {
        let (turn, conversation, node) = (row.get(0)?, ConversationId(row.get(1)?), NodeId(row.get(2)?));
        let key = (conversation, Digest::of(row.get_ref(4)?.as_bytes().unwrap_or_default()));
        last = last.filter(|(known, _)| *known == key).or_else(|| {
            let request = assemble(&frame(db, turn).ok()?, &[r#"{"role":"user"}"#.into()]).ok()?;
            let path = Path::of(&row.get::<_, String>(3).ok()?, &request);
            Some((
                key,
                Setting { root: path.root, head: path.head, outline: patterns.outline(&request).then(request.tools()) },
            ))
        });
        let mut messages = std::iter::successors(message(db, node.0), |(parent, _)| message(db, (*parent)?));
        let weighed =
            |(_, reply): (_, Message)| (reply.role == Role::Assistant).then_some((reply.meaning, reply.weight));
        // A turn that cannot be read is only no longer recognised.
        let Some(((_, setting), reply)) = last.zip(messages.next().and_then(weighed)) else { continue };
        for clue in setting.lessons(conversation, (node, reply), messages.filter_map(weighed)) {
            add_written(db, turn, clue, Written { conversation, node })?;
        }
    }
    Ok(())
}

/// With its parent.
fn message(db: &Connection, node: Digest) -> Option<(Option<Digest>, Message)> {
    let mut query =
        db.prepare_cached("SELECT parent, json FROM nodes JOIN texts ON digest = text WHERE id = ?").ok()?;
    let (parent, json): (_, String) = query.query_row([node], |row| row.try_into()).optional().ok()??;
    Some((parent, Message::read(&json, 0).ok()?))
}
