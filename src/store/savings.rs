//! What the cache has spared clients over a period, and what it has missed.

use std::collections::HashMap;

use rusqlite::Connection;
use serde::Serialize;

use super::miss::IS_AVOIDABLE;
use super::spared::{Spared, spared};
use super::{Explanation, Scope, StoreError, costliest};
use crate::clock::Seconds;
use crate::tree::ConversationId;

const MOST_SPANS: f64 = 48.0;
/// Lengths of a span, in seconds, that look right on a time axis.
const STEPS: [u32; 12] = [1, 5, 15, 60, 120, 300, 900, 1800, 3600, 14_400, 43_200, 86_400];
/// The time of a shorter read is mostly fixed cost.
const SHORTEST_TIMED_READ: u64 = 256;
/// A client that hangs up after so long with no token has probably timed out.
const GIVEN_UP_AFTER: Seconds = 10.0;
const EXAMPLES: u32 = 3;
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
    spared: Spared,
    /// All cached tokens, each turn's at the speed of its time. `None` until a read has been timed.
    seconds_saved: Option<Seconds>,
    /// The length of each span.
    step: Seconds,
    /// From the period's first turn until now, with no gaps.
    spans: Vec<Span>,
    /// Costliest first.
    misses: Vec<Misses>,
    /// Latest first.
    failures: Vec<Failures>,
}

/// Clients' requests that have ended in one way on one backend, and the latest of them.
#[derive(Serialize, utoipa::ToSchema)]
struct Failures {
    backend: String,
    outcome: String,
    turns: u64,
    error: Option<String>,
    started: Seconds,
    /// `None` for requests that keepwarm itself has turned away.
    conversation: Option<ConversationId>,
    /// A later request has been answered there, or anywhere if these reached no backend.
    is_over: bool,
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
    /// Without those that read only text which the engine had never seen.
    avoidable_turns: u64,
    avoidable_tokens: u64,
    costliest: Vec<Explanation>,
}

impl Savings {
    pub fn examples(&mut self) -> impl Iterator<Item = &mut Explanation> {
        self.misses.iter_mut().flat_map(|misses| &mut misses.costliest)
    }
}

/// Requests that were refused before they became turns, and the latest of them.
pub struct TurnedAway {
    pub count: u64,
    pub started: Seconds,
    pub error: String,
}

pub fn savings(db: &Connection, since: Seconds, now: Seconds, away: Option<TurnedAway>) -> Result<Savings, StoreError> {
    let mut failures = failures(db, since)?;
    if let Some(TurnedAway { count: turns, started, error }) = away {
        let later = "SELECT EXISTS (SELECT 1 FROM turns WHERE started + duration > ? AND outcome = 'complete')";
        let (is_over, error) = (db.query_row(later, [started], |row| row.get(0))?, Some(error));
        let (backend, outcome) = ("none".into(), "turned_away".into());
        let at = failures.partition_point(|other| other.started > started);
        failures.insert(at, Failures { backend, outcome, turns, error, started, conversation: None, is_over });
    }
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
        spared: spared(db, Scope { since, conversation: None })?,
        failures,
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

/// A turn that has no pace of its own goes by the median of the latest like it, which a few that queued do not inflate.
fn seconds_saved(db: &Connection, since: Seconds) -> rusqlite::Result<Option<Seconds>> {
    let mut cached =
        db.prepare(&format!("SELECT backend, model, sum(cached_tokens) FROM {COUNTED} AND pace ISNULL GROUP BY 1, 2"))?;
    let mut paces = db.prepare(
        "SELECT first_token / (prompt_tokens - cached_tokens) FROM turns
         WHERE backend = ? AND model = ? AND pace ISNULL AND first_token NOTNULL AND prompt_tokens - cached_tokens >= ?
         ORDER BY id DESC LIMIT ?",
    )?;
    let mut saved = db.query_row(&format!("SELECT sum(cached_tokens * pace) FROM {COUNTED}"), [since], |row| {
        row.get::<_, Option<Seconds>>(0)
    })?;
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

fn misses(db: &Connection, since: Seconds) -> Result<Vec<Misses>, StoreError> {
    // Beside `max`, SQLite takes a bare column from the row that has the maximum.
    let mut query = db.prepare(&format!(
        "SELECT miss, count(*), coalesce(sum(tokens), 0), conversation, max(id), count(*) FILTER (WHERE {IS_AVOIDABLE}),
                coalesce(sum(tokens) FILTER (WHERE {IS_AVOIDABLE}), 0)
         FROM (SELECT * FROM {COUNTED} AND miss NOTNULL) LEFT JOIN misses ON turn = id GROUP BY 1 ORDER BY 3 DESC"
    ))?;
    let rows = query.query_and_then([since], |row| {
        let reason: String = row.get(0)?;
        Ok(Misses {
            costliest: costliest(db, since, Some(&reason), EXAMPLES)?,
            reason,
            turns: row.get(1)?,
            tokens: row.get(2)?,
            conversation: ConversationId(row.get(3)?),
            avoidable_turns: row.get(5)?,
            avoidable_tokens: row.get(6)?,
        })
    })?;
    rows.collect()
}

fn failures(db: &Connection, since: Seconds) -> rusqlite::Result<Vec<Failures>> {
    let mut query = db.prepare(
        "SELECT *, EXISTS (SELECT 1 FROM turns WHERE id > latest AND outcome = 'complete' AND failed.backend IN (backend, 'none'))
         FROM (SELECT backend, outcome, count(*), error, started, conversation, max(id) AS latest FROM turns
               WHERE purpose = 'client' AND started >= ? AND (outcome IN ('refused', 'unreachable', 'cut')
                     OR (outcome = 'cancelled' AND first_token ISNULL AND duration >= ?)) GROUP BY 1, 2) failed
         ORDER BY latest DESC",
    )?;
    let rows = query.query_map([since, GIVEN_UP_AFTER], |row| {
        Ok(Failures {
            backend: row.get(0)?,
            outcome: row.get(1)?,
            turns: row.get(2)?,
            error: row.get(3)?,
            started: row.get(4)?,
            conversation: Some(ConversationId(row.get(5)?)),
            is_over: row.get(7)?,
        })
    })?;
    rows.collect()
}
