//! What keepwarm itself has spared clients, against what the bare engine would have had them wait for.

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::Scope;
use crate::clock::Seconds;

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Spared {
    /// The causes' tokens less `added_tokens`.
    pub tokens: i64,
    /// The same, each turn at the speed of its time. `None` until a read has been timed.
    pub seconds: Option<Seconds>,
    /// What clients have waited for beyond the bare engine's reading, such as a request for a summary.
    pub added_tokens: u64,
    /// Largest first.
    pub causes: Vec<SparedBy>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct SparedBy {
    /// `restored`, `read_ahead`, `shared`, `held_back` or `converted`.
    pub cause: String,
    pub tokens: u64,
}

pub(super) fn spared(db: &Connection, Scope { since, conversation }: Scope) -> rusqlite::Result<Spared> {
    let mut query = db.prepare(
        "SELECT spared_by, sum(spared), sum(spared * pace) FROM turns
         WHERE spared NOTNULL AND started >= ?1 AND (?2 ISNULL OR conversation = ?2) GROUP BY 1 ORDER BY 2 DESC",
    )?;
    let mut all = Spared::default();
    for row in query.query_map((since, conversation.map(|id| id.0)), |row| row.try_into())? {
        let (cause, tokens, seconds): (Option<String>, i64, Option<Seconds>) = row?;
        all.tokens += tokens;
        all.seconds = all.seconds.into_iter().chain(seconds).reduce(|sum, more| sum + more);
        match cause {
            Some(cause) => all.causes.push(SparedBy { cause, tokens: tokens.unsigned_abs() }),
            None => all.added_tokens = tokens.unsigned_abs(),
        }
    }
    Ok(all)
}
