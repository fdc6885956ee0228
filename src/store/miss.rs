//! What each miss cost, and the text that caused it.

use std::fmt;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::StoreError;
use crate::clock::Seconds;
use crate::steady::Difference;
use crate::tree::{ConversationId, MissReason, NodeId};
use crate::turn::Miss;

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Explanations {
    pub conversation: ConversationId,
    /// Newest first.
    pub misses: Vec<Explanation>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Explanation {
    /// The request's last message.
    pub node: NodeId,
    pub started: Seconds,
    pub reason: String,
    pub explanation: String,
    pub advice: String,
    /// The tokens that were read although they were not new.
    pub tokens: u64,
    /// Their share of the time to the first token.
    pub seconds: Option<Seconds>,
    pub difference: Option<Difference>,
}

impl Miss {
    pub(super) fn write(&self, db: &Connection, turn: i64) -> Result<(), StoreError> {
        let difference = self.difference.as_ref().map(serde_json::to_string).transpose()?;
        // The quoted conversation may have been forgotten while this turn was running.
        let mut insert = db.prepare_cached(
            "INSERT INTO misses
             VALUES (?1, ?2, iif(?4 ISNULL OR EXISTS (SELECT 1 FROM conversations WHERE id = ?4), ?3, NULL), ?4, NULL)",
        )?;
        insert.execute((turn, self.tokens, difference, self.quoted.map(|id| id.0)))?;
        Ok(())
    }
}

pub fn misses(db: &Connection, conversation: ConversationId) -> Result<Explanations, StoreError> {
    let mut query = db.prepare(
        "SELECT node, started, miss, tokens, first_token * tokens / (prompt_tokens - cached_tokens), difference
         FROM turns JOIN misses ON turn = id WHERE conversation = ? ORDER BY id DESC",
    )?;
    let rows = query.query_and_then([conversation.0], |row| {
        let reason: String = row.get(2)?;
        let known = MissReason::ALL.into_iter().find(|known| known.name() == reason);
        let (explanation, advice) = known.map(MissReason::in_words).unwrap_or_default();
        Ok(Explanation {
            node: NodeId(row.get(0)?),
            started: row.get(1)?,
            reason,
            explanation: explanation.into(),
            advice: advice.into(),
            tokens: row.get(3)?,
            seconds: row.get(4)?,
            difference: row.get::<_, Option<String>>(5)?.as_deref().map(serde_json::from_str).transpose()?,
        })
    });
    Ok(Explanations { conversation, misses: rows?.collect::<Result<_, StoreError>>()? })
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (reason, node) = (self.reason.replace('_', " "), self.node.0.short());
        writeln!(f, "{reason} at {node}: {}\n  {}", cost(self.tokens, self.seconds), self.explanation)?;
        if let Some(difference) = &self.difference {
            let against = if self.reason == "first_sight" { " from the most similar conversation" } else { "" };
            writeln!(f, "  It first differs{against} in {}:", difference.place)?;
            difference.before.lines().try_for_each(|line| writeln!(f, "    - {line}"))?;
            difference.after.lines().try_for_each(|line| writeln!(f, "    + {line}"))?;
        }
        writeln!(f, "  What to do: {}", self.advice)
    }
}

pub fn cost(tokens: u64, seconds: Option<Seconds>) -> String {
    seconds.map_or(format!("{tokens} tokens read"), |seconds| format!("{tokens} tokens read in {seconds:.1}s"))
}
