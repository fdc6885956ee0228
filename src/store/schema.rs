//! Opens the database and brings its schema up to date.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, OpenFlags};
use url::Url;

use super::migration::{self, LATEST};
use super::{StoreError, scrub};
use crate::digest::Digest;

pub const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

/// Text that is only shown. A damaged byte in it must not keep its conversation from being listed and forgotten.
pub struct Label(pub String);

pub fn open(file: &Path) -> Result<Connection, StoreError> {
    open_at(file, LATEST)
}

/// Migrates no further than that version.
pub fn open_at(file: &Path, version: usize) -> Result<Connection, StoreError> {
    let mut db = Connection::open(file)?;
    leave_untouched(&db, true)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(96);
    let found = migration::version(&db)?;
    db.pragma_update(None, "journal_mode", "WAL")?;
    migration::migrate(&mut db, version).inspect_err(|error| {
        // What the attempt wrote may have taken the last of the disk.
        _ = error.is_unwritable().then(|| scrub::empty_journal(&db));
    })?;
    if (1..version).contains(&found) {
        tracing::info!("{} has been migrated from version {found} to {version}", file.display());
    }
    db.pragma_update(None, "secure_delete", true)?;
    leave_untouched(&db, false)?;
    Ok(db)
}

/// Needs no write to the folder, and takes no lock. `None` for a database that is empty.
pub fn open_to_read(file: &Path) -> Result<Option<Connection>, StoreError> {
    if is_emptied(file) {
        return Ok(None);
    }
    let mut uri = Url::from_file_path(fs::canonicalize(file)?).map_err(|()| io::Error::other("not a file's path"))?;
    // Otherwise SQLite would create a journal, or a file for the journal's index.
    uri.set_query(Some(if has_journal(file) { "vfs=unix-none" } else { "immutable=1" }));
    let db = Connection::open_with_flags(uri.as_str(), OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    leave_untouched(&db, true)?;
    db.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
    // With this, SQLite reads what is left of a file that has been cut short.
    db.pragma_update(None, "writable_schema", true)?;
    Ok((migration::version(&db)? > 0).then_some(db))
}

/// For a folder that cannot be written to.
pub fn open_or_blank(file: &Path) -> Result<Connection, StoreError> {
    match open_to_read(file) {
        Ok(Some(db)) if migration::version(&db)? < LATEST => migration::disguise(&db, &blank()?).map(|()| db),
        Ok(Some(db)) => Ok(db),
        Err(StoreError::Io(error)) if error.kind() == io::ErrorKind::NotFound => blank(),
        Err(error) if !error.is_damage() => Err(error),
        _ => blank(),
    }
}

/// A database that has no rows, and takes none.
pub fn blank() -> Result<Connection, StoreError> {
    let mut db = Connection::open_in_memory()?;
    migration::migrate(&mut db, LATEST)?;
    db.pragma_update(None, "query_only", true)?;
    Ok(db)
}

/// Keeps SQLite from moving the journal into the file when the connection closes.
pub fn leave_untouched(db: &Connection, untouched: bool) -> rusqlite::Result<()> {
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, untouched).map(drop)
}

/// SQLite would take such a file for a new database, and delete its journal.
pub fn is_emptied(file: &Path) -> bool {
    const SMALLEST_PAGE: u64 = 512;

    has_journal(file) && fs::metadata(file).map_or(true, |facts| facts.len() < SMALLEST_PAGE)
}

/// SQLite takes an unknown format for a later one, not for damage. Call while no connection is open.
pub fn has_unknown_format(file: &Path) -> bool {
    let mut header = [0; 48];
    fs::File::open(file).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && (header[18] > 2 || header[44..] > [0, 0, 0, 4][..])
}

fn has_journal(file: &Path) -> bool {
    fs::metadata(side_file(file, "-wal")).is_ok_and(|facts| facts.len() > 0)
}

pub fn side_file(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

impl ToSql for Digest {
    fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
        self.0.to_sql(to)
    }
}

impl FromSql for Label {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Ok(Self(String::from_utf8_lossy(value.as_bytes()?).into()))
    }
}

impl FromSql for Digest {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        FromSql::column_result(value).map(Self)
    }
}
