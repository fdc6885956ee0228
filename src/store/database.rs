//! The connections to the database, kept in service through a full disk, a read-only folder and a damaged file.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::Connection;

use super::{StoreError, damage, lock, migration, schema, scrub};
use crate::disk;

pub const FILE: &str = "keepwarm.db";
const RETRY_WRITING_EVERY: Duration = Duration::from_secs(1);
/// A try that has to migrate may take long to fail. The next waits this many times as long.
const RETRY_BACKOFF: u32 = 20;

/// Owned by the store's writer thread.
pub struct Database {
    file: PathBuf,
    pub writer: Connection,
    pub reader: Arc<Mutex<Connection>>,
    /// Why the connections are only for reading, and when writing is to be tried again.
    unwritable: Option<(String, Instant)>,
    lock: Option<File>,
}

/// What a commit survives.
#[derive(Clone, Copy)]
pub enum Survives {
    Kill,
    /// So does everything that was committed before it.
    PowerCut,
}

impl Survives {
    pub fn apply_to(self, db: &Connection) -> rusqlite::Result<()> {
        db.pragma_update(None, "synchronous", if let Self::Kill = self { "NORMAL" } else { "FULL" })
    }
}

impl Database {
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        disk::private_folder(folder)?;
        let (file, reader) = (folder.join(FILE), Arc::new(Mutex::new(Connection::open_in_memory()?)));
        let mut database = Self { file, writer: Connection::open_in_memory()?, reader, unwritable: None, lock: None };
        database.connect(false)?;
        Ok(database)
    }

    pub fn transact<T>(
        &mut self,
        survives: Survives,
        job: impl FnOnce(&Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if self.unwritable.as_ref().is_some_and(|(_, retry)| Instant::now() > *retry) {
            self.connect(false)?;
        }
        let attempt = |db: &mut Connection| {
            survives.apply_to(db)?;
            let transaction = db.transaction()?;
            let value = job(&transaction)?;
            transaction.commit()?;
            Ok::<_, StoreError>(value)
        };
        attempt(&mut self.writer).map_err(|error| match self.unwritable.clone() {
            Some((cause, _)) if error.is_unwritable() => StoreError::Unwritable(cause),
            None if error.is_unwritable() => StoreError::Unwritable(error.to_string()),
            None if error.is_damage() && self.replace_if_damaged() => StoreError::SetAside,
            _ => error,
        })
    }

    /// One failed query is not enough to give up a history for, so the whole file is checked first.
    pub fn replace_if_damaged(&mut self) -> bool {
        self.unwritable.is_none() && damage::is_confirmed(&self.writer) && self.connect(true).is_ok()
    }

    fn connect(&mut self, is_damaged: bool) -> Result<(), StoreError> {
        let reader = self.reader.clone();
        let mut reader = reader.lock();
        if is_damaged {
            [&self.writer, &reader].into_iter().try_for_each(|db| schema::leave_untouched(db, true))?;
        }
        // The old ones go first: closing a file drops every lock that the process has on it.
        (self.writer, *reader) = (schema::blank()?, schema::blank()?);
        let began = Instant::now();
        let retry = || Instant::now() + RETRY_WRITING_EVERY.max(began.elapsed() * RETRY_BACKOFF);
        let was_writable = self.unwritable.replace(("the database did not open".into(), retry())).is_none();
        match self.open_for_writing(is_damaged) {
            Ok(both) => {
                ((self.writer, *reader), self.unwritable) = (both, None);
                if !was_writable {
                    tracing::info!("{} can be written to again", self.file.display());
                }
            }
            Err(error) if error.is_unwritable() => {
                (self.writer, *reader) = (schema::open_or_blank(&self.file)?, schema::open_or_blank(&self.file)?);
                self.unwritable = Some((error.to_string(), retry()));
                if was_writable {
                    let (file, error) = (self.file.display(), StoreError::Unwritable(error.to_string()));
                    tracing::warn!("{file}: {error}. Until that is mended, requests are served but not recorded");
                    if let Ok(found @ 1..migration::LATEST) = migration::version(&self.writer) {
                        tracing::warn!(
                            "{file} stays whole at version {found} until then. Migrating it needs about as much free \
                             space as it takes up"
                        );
                    }
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn open_for_writing(&mut self, is_damaged: bool) -> Result<(Connection, Connection), StoreError> {
        if self.lock.is_none() {
            self.lock = Some(lock::claim(&self.file.with_file_name("lock"))?);
        }
        let file = &self.file;
        let open = || {
            // SQLite gives its side files the permissions of this one.
            disk::private_file(file)?;
            let writer = schema::open(file)?;
            if let Err(error) = scrub::rewrite_once(&writer) {
                tracing::warn!("{} could not be rewritten ({error}), so `forget` will have to do that", file.display());
            }
            Ok::<_, StoreError>((writer, schema::open(file)?))
        };
        if !is_damaged && !schema::is_emptied(file) && !schema::has_unknown_format(file) {
            match open() {
                Err(error) if error.is_damage() => {}
                opened => return opened,
            }
        }
        let aside = damage::set_aside(file)?;
        disk::private_file(file)?;
        damage::salvage(&aside, file);
        open()
    }
}

impl Drop for Database {
    /// The shared reader must not outlive the lock.
    fn drop(&mut self) {
        _ = Connection::open_in_memory().map(|nothing| *self.reader.lock() = nothing);
    }
}
