//! Reads figures back: conversations and their turns.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::StoreError;
use super::schema::Label;
use crate::clock::Seconds;
use crate::tree::{ConversationId, NodeId};

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct ConversationRow {
    pub id: ConversationId,
    pub kind: String,
    pub title: String,
    pub model: String,
    pub leaf: NodeId,
    pub updated: Seconds,
    /// On the path to the leaf, without the head.
    pub messages: u64,
    pub turns: u64,
    /// Summed over the turns for which the engine reported both counts.
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
}

#[derive(Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TurnRow {
    pub node: NodeId,
    pub replies: Vec<NodeId>,
    pub backend: String,
    pub model: String,
    pub purpose: String,
    pub outcome: String,
    pub started: Seconds,
    pub first_token_seconds: Option<Seconds>,
    pub seconds: Seconds,
    pub prompt_tokens: Option<u64>,
    pub cached_tokens: Option<u64>,
    pub generated_tokens: Option<u64>,
    /// The part of the wait for the first token that it spent behind other requests.
    #[serde(default)]
    pub queued_seconds: Option<Seconds>,
    #[serde(default)]
    pub error: Option<String>,
    pub miss: Option<String>,
    pub changes: Vec<String>,
    /// What had arrived of a reply that was cut off or cancelled.
    pub unfinished: Option<serde_json::Value>,
}

/// A turn with no cached count is left out, so that "unknown" never reads as a miss.
const SUMS: &str = "count(*), coalesce(sum(prompt_tokens) FILTER (WHERE cached_tokens IS NOT NULL), 0),
                    coalesce(sum(cached_tokens), 0)";

/// Newest first.
pub fn conversations(db: &Connection, limit: u32) -> Result<Vec<ConversationRow>, StoreError> {
    let mut query = db.prepare(&format!(
        "SELECT c.id, kind, title, leaf, (SELECT model FROM turns WHERE conversation = c.id ORDER BY model = 'none', id DESC LIMIT 1),
                max(started + duration),
                (SELECT depth FROM nodes WHERE id = leaf), {SUMS}
         FROM (SELECT * FROM conversations ORDER BY last_turn DESC LIMIT ?) c JOIN turns ON conversation = c.id AND purpose = 'client'
         GROUP BY c.id ORDER BY last_turn DESC"
    ))?;
    let rows = query.query_map([limit], |row| {
        Ok(ConversationRow {
            id: ConversationId(row.get(0)?),
            kind: row.get(1)?,
            title: row.get::<_, Label>(2)?.0,
            leaf: NodeId(row.get(3)?),
            model: row.get(4)?,
            updated: row.get(5)?,
            messages: row.get(6)?,
            turns: row.get(7)?,
            prompt_tokens: row.get(8)?,
            cached_tokens: row.get(9)?,
        })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

pub(super) fn turns(db: &Connection, conversation: ConversationId) -> Result<Vec<TurnRow>, StoreError> {
    let mut replies = db.prepare("SELECT node FROM replies WHERE turn = ? ORDER BY choice")?;
    let mut query = db.prepare("SELECT * FROM turns WHERE conversation = ? ORDER BY id")?;
    let rows = query.query_and_then([conversation.0], |row| {
        let turn: i64 = row.get("id")?;
        Ok(TurnRow {
            node: NodeId(row.get("node")?),
            replies: replies.query_map([turn], |row| row.get(0).map(NodeId))?.collect::<Result<_, _>>()?,
            backend: row.get("backend")?,
            model: row.get("model")?,
            purpose: row.get("purpose")?,
            outcome: row.get("outcome")?,
            started: row.get("started")?,
            first_token_seconds: row.get("first_token")?,
            seconds: row.get("duration")?,
            prompt_tokens: row.get("prompt_tokens")?,
            cached_tokens: row.get("cached_tokens")?,
            generated_tokens: row.get("generated_tokens")?,
            queued_seconds: row.get("queued")?,
            error: row.get("error")?,
            miss: row.get("miss")?,
            changes: serde_json::from_str(&row.get::<_, String>("changes")?)?,
            unfinished: row.get::<_, Option<String>>("unfinished")?.as_deref().map(serde_json::from_str).transpose()?,
        })
    })?;
    rows.collect()
}
