//! Totals by day, model and conversation, of clients' turns and of the work that keepwarm did beside them.

use std::collections::BTreeMap;

use rusqlite::{Connection, Row};
use serde::{Deserialize, Serialize};

use super::StoreError;
use super::spared::{Spared, spared};
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::tree::ConversationId;

/// Every piece of work in the scope. A turn with no cached count gives no tokens, so "unknown" never reads as a miss.
const WORK: &str = "
    WITH everything AS (
        SELECT conversation, backend, model, purpose, started, duration, first_token, generated_tokens AS generated,
               iif(cached_tokens IS NULL, NULL, prompt_tokens) AS prompt, cached_tokens AS cached
        FROM turns WHERE outcome = 'complete'
        UNION ALL
        SELECT line, backend, model, 'warm', started, duration, NULL, 0, read_tokens, 0 FROM warmings),
    work AS (SELECT * FROM everything WHERE started >= ?1 AND (?2 IS NULL OR conversation = ?2))";

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Stats {
    /// This and the next two are of the whole store, whatever the scope.
    pub conversations: u64,
    pub nodes: u64,
    pub store_bytes: u64,
    #[serde(default)]
    pub spared: Spared,
    pub total: Usage,
    /// In the server's time zone, newest first.
    pub days: Vec<Usage>,
    pub models: Vec<Usage>,
    /// Newest first. The warming of kept prefixes belongs to none of them.
    pub per_conversation: Vec<Usage>,
    pub outcomes: BTreeMap<String, u64>,
    pub misses: BTreeMap<String, u64>,
}

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Usage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<ConversationId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Clients' complete turns.
    pub turns: u64,
    /// Summed over the turns for which the engine reported both counts.
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    pub generated_tokens: u64,
    pub mean_first_token_seconds: Option<Seconds>,
    pub warming: Cost,
    /// Summaries, and recall's answers.
    pub compaction: Cost,
}

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Cost {
    pub runs: u64,
    pub read_tokens: u64,
    pub generated_tokens: u64,
    pub seconds: Seconds,
}

#[derive(Clone, Copy, Default)]
pub struct Scope {
    pub since: Seconds,
    pub conversation: Option<ConversationId>,
}

/// A warming that read or restored something.
pub struct Warming {
    /// A conversation or a kept prefix.
    pub line: Digest,
    pub backend: String,
    pub model: String,
    pub started: Seconds,
    pub duration: Seconds,
    pub read: usize,
}

impl Warming {
    pub(super) fn write(self, db: &Connection) -> Result<(), StoreError> {
        let row = (self.line, self.backend, self.model, self.started, self.duration, self.read);
        Ok(db.prepare_cached("INSERT INTO warmings VALUES (?, ?, ?, ?, ?, ?)")?.execute(row).map(drop)?)
    }
}

pub fn stats(db: &Connection, scope: Scope) -> Result<Stats, StoreError> {
    let spared = spared(db, scope)?;
    let scope = (scope.since, scope.conversation.map(|id| id.0));
    let number = |sql: &str| db.query_row(sql, [], |row| row.get(0));
    let tally = |column: &str| -> rusqlite::Result<BTreeMap<String, u64>> {
        let sql = format!(
            "SELECT {column}, count(*) FROM turns WHERE {column} IS NOT NULL AND purpose = 'client'
             AND started >= ?1 AND (?2 IS NULL OR conversation = ?2) GROUP BY 1"
        );
        db.prepare(&sql)?.query_map(scope, |row| row.try_into())?.collect()
    };
    let usage = |keys: &str, grouping: &str| -> rusqlite::Result<Vec<Usage>> {
        let sums = ["client", "warm", "compact"].map(sums).join(", ");
        let wait = "avg(first_token) FILTER (WHERE purpose = 'client') AS wait";
        db.prepare(&format!("{WORK} SELECT {keys} {sums}, {wait} FROM work {grouping}"))?
            .query_map(scope, Usage::from_row)?
            .collect()
    };
    let by_conversation = "JOIN conversations ON id = conversation GROUP BY id ORDER BY last_turn DESC";
    Ok(Stats {
        conversations: number("SELECT count(*) FROM conversations")?,
        nodes: number("SELECT count(*) FROM nodes")?,
        store_bytes: number("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")?,
        spared,
        total: usage("", "")?.pop().unwrap_or_default(),
        days: usage("date(started, 'unixepoch', 'localtime') AS day,", "GROUP BY day ORDER BY day DESC")?,
        models: usage("backend, model,", "GROUP BY 1, 2")?,
        per_conversation: usage("conversation, title,", by_conversation)?,
        outcomes: tally("outcome")?,
        misses: tally("miss")?,
    })
}

/// Columns such as `warm_prompt`.
fn sums(purpose: &str) -> String {
    let sum = |(name, value): (&str, &str)| {
        format!("coalesce(sum({value}) FILTER (WHERE purpose = '{purpose}'), 0) AS {purpose}_{name}")
    };
    [("runs", "1"), ("prompt", "prompt"), ("cached", "cached"), ("generated", "generated"), ("seconds", "duration")]
        .map(sum)
        .join(", ")
}

impl Usage {
    fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        let cost = |purpose: &str| -> rusqlite::Result<Cost> {
            let count = |name: &str| row.get::<_, u64>(format!("{purpose}_{name}").as_str());
            Ok(Cost {
                runs: count("runs")?,
                read_tokens: count("prompt")?.saturating_sub(count("cached")?),
                generated_tokens: count("generated")?,
                seconds: row.get(format!("{purpose}_seconds").as_str())?,
            })
        };
        // Each grouping selects only its own keys.
        Ok(Self {
            day: row.get("day").ok(),
            backend: row.get("backend").ok(),
            model: row.get("model").ok(),
            conversation: row.get("conversation").ok().map(ConversationId),
            title: row.get("title").ok(),
            turns: row.get("client_runs")?,
            prompt_tokens: row.get("client_prompt")?,
            cached_tokens: row.get("client_cached")?,
            generated_tokens: row.get("client_generated")?,
            mean_first_token_seconds: row.get("wait")?,
            warming: cost("warm")?,
            compaction: cost("compact")?,
        })
    }
}
