//! Looks through every message of a conversation, on all its branches. The full-text index has only folded ones.

use rusqlite::Connection;
use serde::Serialize;
use serde_json::Value;

use super::StoreError;
use super::history::MEMBERS;
use crate::tree::{ConversationId, NodeId};
use crate::wire::{read_json, searchable};

const MOST_HITS: usize = 50;
/// Characters of an excerpt before the first word found, and in all.
const LEAD: usize = 40;
const EXCERPT: usize = 160;

#[derive(Default, Serialize, utoipa::ToSchema)]
pub struct Found {
    pub total: usize,
    /// The newest, newest first.
    pub hits: Vec<Hit>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Hit {
    node: NodeId,
    /// Its index in the history.
    at: usize,
    role: String,
    excerpt: String,
}

/// The messages that hold every one of the words, in any case.
pub fn find(db: &Connection, conversation: ConversationId, words: &str) -> Result<Found, StoreError> {
    let words: Vec<String> = words.split_whitespace().map(lowered).collect();
    let mut query = db.prepare(&format!(
        "{MEMBERS} SELECT id, depth - 1, (SELECT json FROM texts WHERE digest = text)
         FROM (SELECT * FROM member JOIN nodes USING (id) ORDER BY turn DESC, depth DESC)"
    ))?;
    let (mut rows, mut found) = (query.query([conversation.0])?, Found::default());
    while let Some(row) = rows.next()? {
        let message: Value = read_json(&row.get::<_, String>(2)?).unwrap_or_default();
        let text = searchable(&message);
        let lower = lowered(&text);
        let places: Option<Vec<usize>> = words.iter().map(|word| lower.find(word)).collect();
        let Some(first) = places.and_then(|places| places.into_iter().min()) else { continue };
        found.total += 1;
        if found.hits.len() < MOST_HITS {
            let start = lower[..first].chars().count().saturating_sub(LEAD);
            let excerpt =
                (start > 0).then_some('…').into_iter().chain(text.chars().skip(start).take(EXCERPT)).collect();
            let role = message["role"].as_str().unwrap_or("unknown").into();
            found.hits.push(Hit { node: NodeId(row.get(0)?), at: row.get(1)?, role, excerpt });
        }
    }
    Ok(found)
}

pub fn title(db: &Connection, conversation: ConversationId) -> Result<String, StoreError> {
    Ok(db.query_row("SELECT title FROM conversations WHERE id = ?", [conversation.0], |row| row.get(0))?)
}

/// One character for each, so that positions carry over to the original.
fn lowered(text: &str) -> String {
    text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect()
}
