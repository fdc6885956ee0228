//! Finds the conversations that have outlived the retention period. One that is in use is looked at once a period.

use rusqlite::Connection;

use super::SLICE;
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::store::{Store, StoreError};
use crate::tree::ConversationId;

/// A place in the index of `last_uses`.
type Cursor = (Seconds, Digest);

impl Store {
    /// Every conversation that has had no turn and no change since that time.
    pub async fn unused_since(&self, time: Seconds) -> Result<Vec<ConversationId>, StoreError> {
        let (mut unused, mut next) = (Vec::new(), Some((Seconds::MIN, Digest::default())));
        while let Some(after) = next {
            let (some, last) = self.run(move |db| some_unused(db, time, after)).await?;
            unused.extend(some);
            next = last;
        }
        Ok(unused)
    }
}

/// Turns are written as they end, so the latest is the last to have ended.
pub fn last_use(db: &Connection, conversation: ConversationId) -> rusqlite::Result<Seconds> {
    let mut query = db.prepare_cached(
        "SELECT max(ifnull((SELECT started + duration FROM turns WHERE conversation = ?1 ORDER BY id DESC LIMIT 1), 0),
                    ifnull((SELECT created FROM log WHERE conversation = ?1 ORDER BY number DESC LIMIT 1), 0))",
    )?;
    query.query_row([conversation.0], |row| row.get(0))
}

fn some_unused(
    db: &Connection,
    time: Seconds,
    after: Cursor,
) -> Result<(Vec<ConversationId>, Option<Cursor>), StoreError> {
    let mut query = db.prepare_cached(
        "SELECT used, conversation FROM last_uses WHERE (used, conversation) > (?, ?) AND used < ? ORDER BY 1, 2 LIMIT ?",
    )?;
    let rows = query.query_map((after.0, after.1, time, SLICE), |row| row.try_into())?;
    let (rows, mut unused) = (rows.collect::<Result<Vec<Cursor>, _>>()?, Vec::new());
    for id in rows.iter().map(|(_, id)| ConversationId(*id)) {
        let used = last_use(db, id)?;
        if used < time {
            unused.push(id);
        } else {
            db.prepare_cached("UPDATE last_uses SET used = ? WHERE conversation = ?")?.execute((used, id.0))?;
        }
    }
    Ok((unused, rows.last().copied()))
}
