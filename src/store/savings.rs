//! What the cache has spared clients over a period, and what it has missed.

use std::collections::HashMap;

use rusqlite::Connection;
use serde::Serialize;

use super::StoreError;
use crate::clock::Seconds;
use crate::tree::ConversationId;

const MOST_SPANS: f64 = 48.0;
/// Lengths of a span, in seconds, that look right on a time axis.
const STEPS: [u32; 12] = [1, 5, 15, 60, 120, 300, 900, 1800, 3600, 14_400, 43_200, 86_400];
/// The time of a shorter read is mostly fixed cost.
const SHORTEST_TIMED_READ: u64 = 256;
const TIMED_READS: usize = 100;
/// A turn with no cached count is left out, so that "unknown" never reads as a miss.
const COUNTED: &str =
    "turns WHERE purpose = 'client' AND started >= ?1 AND cached_tokens IS NOT NULL AND prompt_tokens IS NOT NULL";

#[derive(Serialize, utoipa::ToSchema)]
pub struct Savings {
    turns: u64,
    /// Answered, but with no cached count from the engine. They are in no other figure.
    unreported_turns: u64,
    prompt_tokens: u64,
    cached_tokens: u64,
    /// `None` until a read has been timed.
    seconds_saved: Option<Seconds>,
    /// The length of each span.
    step: Seconds,
    /// From the period's first turn until now, with no gaps.
    spans: Vec<Span>,
    /// Costliest first.
    misses: Vec<Misses>,
}

#[derive(Serialize, utoipa::ToSchema)]
struct Span {
    start: Seconds,
    turns: u64,
    prompt_tokens: u64,
    cached_tokens: u64,
}

#[derive(Serialize, utoipa::ToSchema)]
struct Misses {
    reason: String,
    turns: u64,
    /// Read although they were not new.
    tokens: u64,
    /// Where it last happened.
    conversation: ConversationId,
}

pub fn savings(db: &Connection, since: Seconds, now: Seconds) -> Result<Savings, StoreError> {
    let first: Option<Seconds> =
        db.query_row(&format!("SELECT min(started) FROM {COUNTED}"), [since], |row| row.get(0))?;
    let length = now - first.unwrap_or(now);
    let step = STEPS.into_iter().map(f64::from).find(|step| length / step < MOST_SPANS);
    let step = step.unwrap_or((length / MOST_SPANS).ceil());
    let spans = first.map(|first| spans(db, since, (first / step) as u64..=(now / step) as u64, step));
    let spans = spans.transpose()?.unwrap_or_default();
    let unreported = "SELECT count(*) FROM turns
                      WHERE purpose = 'client' AND started >= ? AND outcome = 'complete' AND cached_tokens IS NULL";
    Ok(Savings {
        turns: spans.iter().map(|span| span.turns).sum(),
        unreported_turns: db.query_row(unreported, [since], |row| row.get(0))?,
        prompt_tokens: spans.iter().map(|span| span.prompt_tokens).sum(),
        cached_tokens: spans.iter().map(|span| span.cached_tokens).sum(),
        seconds_saved: seconds_saved(db, since)?,
        step,
        spans,
        misses: misses(db, since)?,
    })
}

/// Changes whenever a turn, a fold or a kept prefix is stored or removed.
pub fn revision(db: &Connection) -> Result<String, StoreError> {
    let sql = "SELECT format('%d-%d-%d-%d', (SELECT max(id) FROM turns), (SELECT max(number) FROM log),
                             (SELECT count(*) FROM conversations), (SELECT count(*) FROM kept))";
    Ok(db.query_row(sql, [], |row| row.get(0))?)
}

fn spans(
    db: &Connection,
    since: Seconds,
    numbers: std::ops::RangeInclusive<u64>,
    step: Seconds,
) -> rusqlite::Result<Vec<Span>> {
    let mut query = db.prepare(&format!(
        "SELECT CAST(started / ?2 AS INTEGER), count(*), sum(prompt_tokens), sum(cached_tokens) FROM {COUNTED} GROUP BY 1"
    ))?;
    let sums = query.query_map((since, step), |row| Ok((row.get(0)?, (row.get(1)?, row.get(2)?, row.get(3)?))))?;
    let sums: HashMap<u64, (u64, u64, u64)> = sums.collect::<Result<_, _>>()?;
    let span = |number: u64| {
        let (turns, prompt_tokens, cached_tokens) = sums.get(&number).copied().unwrap_or_default();
        Span { start: number as f64 * step, turns, prompt_tokens, cached_tokens }
    };
    Ok(numbers.map(span).collect())
}

/// Each model's cached tokens, at the median pace of its latest reads: a few that waited in a queue do not inflate it.
fn seconds_saved(db: &Connection, since: Seconds) -> rusqlite::Result<Option<Seconds>> {
    let mut cached = db.prepare(&format!("SELECT backend, model, sum(cached_tokens) FROM {COUNTED} GROUP BY 1, 2"))?;
    let mut paces = db.prepare(
        "SELECT first_token / (prompt_tokens - cached_tokens) FROM turns
         WHERE backend = ? AND model = ? AND first_token IS NOT NULL AND prompt_tokens - cached_tokens >= ?
         ORDER BY id DESC LIMIT ?",
    )?;
    let mut saved = None;
    for row in cached.query_map([since], |row| row.try_into())? {
        let (backend, model, tokens): (String, String, u64) = row?;
        let timed = paces.query_map((backend, model, SHORTEST_TIMED_READ, TIMED_READS), |row| row.get(0))?;
        let mut timed: Vec<Seconds> = timed.collect::<Result<_, _>>()?;
        timed.sort_by(f64::total_cmp);
        if let Some(median) = timed.get(timed.len().saturating_sub(1) / 2) {
            *saved.get_or_insert(0.0) += median * tokens as f64;
        }
    }
    Ok(saved)
}

fn misses(db: &Connection, since: Seconds) -> rusqlite::Result<Vec<Misses>> {
    // Beside `max`, SQLite takes a bare column from the row that has the maximum.
    let mut query = db.prepare(&format!(
        "SELECT miss, count(*), coalesce(sum((SELECT tokens FROM misses WHERE turn = id)), 0), conversation, max(id)
         FROM {COUNTED} AND miss IS NOT NULL GROUP BY 1 ORDER BY 3 DESC"
    ))?;
    let rows = query.query_map([since], |row| {
        let conversation = ConversationId(row.get(3)?);
        Ok(Misses { reason: row.get(0)?, turns: row.get(1)?, tokens: row.get(2)?, conversation })
    })?;
    rows.collect()
}
