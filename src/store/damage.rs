//! A damaged database is set aside, never deleted. What clients cannot send again is copied to the new one.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use super::schema::{self, side_file};
use super::{StoreError, Survives, migration};

/// Each row of these stands alone. The tree's tables do not: with rows missing they would give histories with holes,
/// which no later request would fill.
const SALVAGED: &[&str] = &[
    "log",
    "clues",
    "written",
    "kept",
    "kept_messages",
    "forgetting",
    "notes",
    "watched",
    "links",
    "moments",
    "intents",
];

pub fn is_confirmed(db: &Connection) -> bool {
    let verdict = db.query_row("PRAGMA integrity_check(1)", [], |row| row.get::<_, String>(0));
    verdict.map_or_else(|error| StoreError::from(error).is_damage(), |verdict| verdict != "ok")
}

/// Gives the file's new name. Its journal goes with it.
pub fn set_aside(file: &Path) -> io::Result<PathBuf> {
    let time = humantime::format_rfc3339_micros(SystemTime::now()).to_string().replace([':', '-'], "");
    let aside = side_file(file, &format!(".damaged-{time}"));
    for suffix in ["-wal", "-shm", ""] {
        match fs::rename(side_file(file, suffix), side_file(&aside, suffix)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    crate::telemetry::store_error();
    tracing::error!("the database is damaged. It is kept as {}, and a new one takes its place", aside.display());
    Ok(aside)
}

/// The new file gets the version of the old one, so that what is carried over is migrated like anything else.
pub fn salvage(aside: &Path, file: &Path) {
    let copy_all = || {
        let Some(old) = schema::open_to_read(aside)? else { return Ok(false) };
        let mut new = schema::open_at(file, migration::version(&old)?)?;
        Survives::PowerCut.apply_to(&new)?;
        let transaction = new.transaction()?;
        let tables = SALVAGED.iter().filter(|table| transaction.table_exists(None, **table).unwrap_or(true));
        let failures = tables.filter_map(|table| copy(table, &old, &transaction).err()).count();
        transaction.commit()?;
        Ok::<_, StoreError>(failures == 0)
    };
    match copy_all() {
        Ok(true) => tracing::warn!("all its folds, pins and kept prefixes were carried over"),
        _ => tracing::warn!("some or all of its folds, pins and kept prefixes could not be carried over"),
    }
}

/// Stops at the first row that cannot be read, so that what is left of a log is an earlier state of it.
fn copy(table: &str, old: &Connection, new: &Connection) -> rusqlite::Result<()> {
    let mut query = old.prepare(&format!("SELECT * FROM {table} NOT INDEXED"))?;
    let width = query.column_count();
    let mut insert = new.prepare(&format!("INSERT OR IGNORE INTO {table} VALUES ({})", vec!["?"; width].join(", ")))?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let values = (0..width).map(|column| row.get(column)).collect::<Result<Vec<Value>, _>>()?;
        insert.execute(params_from_iter(values))?;
    }
    Ok(())
}
