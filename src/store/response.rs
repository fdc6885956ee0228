//! The ids by which clients of the Responses API go on from a reply.

use rusqlite::{Connection, OptionalExtension};
use serde_json::value::RawValue;

use super::history::frame;
use super::{Store, StoreError, pieces};
use crate::digest::Digest;
use crate::tree::{ConversationId, NodeId};
use crate::wire::responses::{Earlier, Replies};

impl Store {
    /// Names a reply whose turn has been recorded.
    pub fn name_response(&self, id: Digest, conversation: ConversationId, reply: NodeId, instructions: usize) {
        self.write(move |db| {
            let mut insert = db.prepare_cached(
                "INSERT INTO responses SELECT ?, turn, ? FROM turns JOIN replies ON turn = turns.id
                 WHERE conversation = ? AND replies.node = ? ORDER BY turns.id DESC LIMIT 1",
            )?;
            insert.execute((id, instructions, conversation.0, reply.0))?;
            Ok(())
        });
    }
}

pub fn response(db: &Connection, id: Digest) -> Result<Option<Earlier>, StoreError> {
    let mut query = db.prepare_cached(
        "SELECT turns.id, spelling, instructions, json FROM responses JOIN turns ON turns.id = responses.turn
         JOIN replies ON replies.turn = turns.id JOIN texts ON digest = replies.text WHERE responses.id = ?
         AND conversation NOT IN (SELECT id FROM forgetting)",
    )?;
    let row: Option<(i64, Digest, usize, String)> = query.query_row([id], |row| row.try_into()).optional()?;
    let Some((turn, spelling, instructions, reply)) = row else { return Ok(None) };
    let [head, ..] = frame(db, turn)?;
    let head: Vec<&RawValue> = serde_json::from_str(head.as_deref().unwrap_or("[]"))?;
    let history = pieces::texts(db, turn, spelling)?;
    let messages = head.into_iter().map(|message| message.get().into()).chain(history).collect();
    Ok(Some(Earlier { messages, reply: serde_json::from_str(&reply)?, instructions }))
}

/// Those that are known.
pub fn replies(db: &Connection, ids: Vec<Digest>) -> Result<Replies, StoreError> {
    let mut query = db.prepare_cached(
        "SELECT json FROM responses JOIN turns ON turns.id = responses.turn JOIN replies ON replies.turn = turns.id
         JOIN texts ON digest = replies.text WHERE responses.id = ? AND conversation NOT IN (SELECT id FROM forgetting)",
    )?;
    let mut replies = Replies::new();
    for id in ids {
        if let Some(reply) = query.query_row([id], |row| row.get::<_, String>(0)).optional()? {
            replies.insert(id, serde_json::from_str(&reply)?);
        }
    }
    Ok(replies)
}
