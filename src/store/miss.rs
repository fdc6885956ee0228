//! What each miss cost, and the text that caused it.

use std::fmt;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::StoreError;
use crate::clock::Seconds;
use crate::steady::Difference;
use crate::tree::{ConversationId, NodeId};
use crate::turn::{Miss, Quoted};

/// Of a row of `turns` joined to its row of `misses`. Text that the engine has never seen must be read.
pub(super) const IS_AVOIDABLE: &str = "(miss != 'folded' AND (miss != 'first_sight' OR difference NOTNULL))";

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Explanations {
    pub conversation: ConversationId,
    /// Newest first.
    pub misses: Vec<Explanation>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Explanation {
    #[serde(default)]
    pub conversation: Option<ConversationId>,
    /// The request's last message.
    pub node: NodeId,
    pub started: Seconds,
    pub reason: String,
    pub explanation: String,
    pub advice: String,
    /// The tokens that were read although they were not new.
    pub tokens: u64,
    /// Their share of the time to the first token, without any queueing.
    pub seconds: Option<Seconds>,
    /// The turn's wait behind other requests.
    #[serde(default)]
    pub queued_seconds: Option<Seconds>,
    #[serde(default)]
    pub is_avoidable: bool,
    #[serde(skip)]
    pub backend: String,
    #[serde(skip)]
    pub model: String,
    pub difference: Option<Difference>,
}

impl Miss {
    pub(super) fn write(&self, db: &Connection, turn: i64) -> Result<(), StoreError> {
        let difference = self.difference.as_ref().map(serde_json::to_string).transpose()?;
        // The quoted conversation may have been forgotten while this turn was running.
        let mut insert = db.prepare_cached(
            "INSERT INTO misses
             VALUES (?1, ?2, iif(?4 ISNULL OR EXISTS (SELECT 1 FROM conversations WHERE id = ?4), ?3, NULL), ?4,
                     (SELECT started FROM turns WHERE id = ?1 AND ?5))",
        )?;
        let quoted = if let Some(Quoted::Conversation(id)) = self.quoted { Some(id.0) } else { None };
        insert.execute((turn, self.tokens, difference, quoted, matches!(self.quoted, Some(Quoted::Kept))))?;
        Ok(())
    }
}

/// They have no explanation and no advice yet.
pub fn misses(db: &Connection, conversation: ConversationId) -> Result<Explanations, StoreError> {
    Ok(Explanations { conversation, misses: select(db, "conversation = ? ORDER BY id DESC", [conversation.0])? })
}

/// The same for a period, and perhaps one reason. Those that could be helped come first.
pub fn costliest(
    db: &Connection,
    since: Seconds,
    reason: Option<&str>,
    most: u32,
) -> Result<Vec<Explanation>, StoreError> {
    let rest = format!(
        "started >= ?1 AND (?2 ISNULL OR miss = ?2) ORDER BY {IS_AVOIDABLE} DESC, tokens DESC, id DESC LIMIT ?3"
    );
    select(db, &rest, (since, reason, most))
}

fn select(db: &Connection, rest: &str, values: impl rusqlite::Params) -> Result<Vec<Explanation>, StoreError> {
    let mut query = db.prepare(&format!(
        "SELECT node, started, miss, tokens, difference, conversation, queued, {IS_AVOIDABLE}, backend, model,
                max(first_token - ifnull(queued, 0), 0) * tokens / (prompt_tokens - cached_tokens)
         FROM turns JOIN misses ON turn = id WHERE {rest}"
    ))?;
    let rows = query.query_and_then(values, |row| {
        Ok(Explanation {
            node: NodeId(row.get(0)?),
            started: row.get(1)?,
            reason: row.get(2)?,
            tokens: row.get(3)?,
            difference: row.get::<_, Option<String>>(4)?.as_deref().map(serde_json::from_str).transpose()?,
            conversation: Some(ConversationId(row.get(5)?)),
            queued_seconds: row.get(6)?,
            is_avoidable: row.get(7)?,
            backend: row.get(8)?,
            model: row.get(9)?,
            seconds: row.get(10)?,
            explanation: String::new(),
            advice: String::new(),
        })
    });
    rows?.collect()
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (reason, node) = (self.reason.replace('_', " "), self.node.0.short());
        writeln!(f, "{reason} at {node}: {}\n  {}", cost(self.tokens, self.seconds), self.explanation)?;
        if let Some(seconds) = self.queued_seconds {
            writeln!(f, "  It also spent {seconds:.1}s queueing behind other requests.")?;
        }
        if let Some(difference) = &self.difference {
            let against = if self.reason == "first_sight" { " from that one" } else { "" };
            writeln!(f, "  It first differs{against} in {}:", difference.place)?;
            difference.before.lines().try_for_each(|line| writeln!(f, "    - {line}"))?;
            difference.after.lines().try_for_each(|line| writeln!(f, "    + {line}"))?;
        }
        writeln!(f, "  What to do: {}", self.advice)
    }
}

pub fn cost(tokens: u64, seconds: Option<Seconds>) -> String {
    let time = seconds.map(|seconds| format!(" in {seconds:.*}s", if seconds < 1.0 { 2 } else { 1 }));
    format!("{tokens} tokens read{}", time.unwrap_or_default())
}
