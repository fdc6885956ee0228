//! Opens the database and brings its schema up to date.

use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};

use super::StoreError;
use crate::digest::Digest;

/// Step N takes a database from version N to N + 1. A released step is never edited.
const MIGRATIONS: &[&str] = &[include_str!("schema_1.sql")];

pub fn open(file: &Path) -> Result<Connection, StoreError> {
    let mut db = Connection::open(file)?;
    db.busy_timeout(Duration::from_secs(5))?;
    db.set_prepared_statement_cache_capacity(32);
    let found: usize = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let Some(pending) = MIGRATIONS.get(found..) else {
        return Err(StoreError::TooNew { found, known: MIGRATIONS.len() });
    };
    db.pragma_update(None, "journal_mode", "WAL")?;
    db.pragma_update(None, "synchronous", "NORMAL")?;
    if !pending.is_empty() {
        let change = db.transaction()?;
        pending.iter().try_for_each(|step| change.execute_batch(step))?;
        change.pragma_update(None, "user_version", MIGRATIONS.len())?;
        change.commit()?;
    }
    Ok(db)
}

impl ToSql for Digest {
    fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl FromSql for Digest {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        FromSql::column_result(value).map(Self)
    }
}
