//! The SQLite store. One thread does all writing and another the look-ups of requests, so no stream waits for the disk.

mod clues;
mod damage;
mod database;
mod files;
mod find;
mod forget;
mod history;
mod hold;
mod kept;
mod leaves;
mod lock;
mod log;
mod migration;
mod miss;
mod notes;
mod pieces;
mod place;
mod replay;
mod report;
mod response;
mod savings;
mod schema;
mod scrub;
mod search;
mod spared;
mod stats;
#[cfg(test)]
mod tests;
mod turn;
mod uses;

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use rusqlite::{Connection, ErrorCode};
use tokio::sync::oneshot;

pub use self::clues::{Clues, MOST_WRITERS};
use self::database::{Database, Survives};
pub use self::files::{Intent, Links, Moment, Occasion, Watched, folders_of, links};
pub use self::find::{Found, Hit, find, title};
pub use self::forget::{Choice, Named, Pending, Reason, Removed, set_aside};
pub use self::history::{Branches, Transcript, TreeNode, branches, preview, transcript};
pub use self::kept::Kept;
pub use self::leaves::leaves;
pub use self::log::Unsaved;
pub use self::miss::{Explanation, Explanations, cost, costliest, misses};
pub use self::notes::Notes;
pub use self::place::{place, resolve, resolve_surely};
pub use self::replay::{Replay, StoredRequest, nodes_to, recent, replay, requests_through};
pub use self::report::{ConversationRow, TurnRow, conversations};
pub use self::response::{replies, response};
pub use self::savings::{Savings, TurnedAway, revision, savings};
pub use self::search::search;
pub use self::spared::Spared;
pub use self::stats::{Cost, Scope, Stats, Usage, Warming, stats};
use crate::tree::ConversationId;
use crate::turn::{Outcome, Turn};

/// Writes that may wait at once. Each holds its request, so a stalled disk must not queue without end.
const BACKLOG: usize = 512;

type Task = Box<dyn FnOnce(&mut Database) + Send>;
type LookUp = Box<dyn FnOnce(&Connection) + Send>;

pub struct Store {
    tasks: Option<mpsc::SyncSender<Task>>,
    writer: Option<JoinHandle<()>>,
    /// For look-ups on a request's path. In WAL mode they never wait for the writer.
    look_ups: Option<mpsc::Sender<LookUp>>,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another keepwarm is using it; stop that one, or give this one its own --data-dir")]
    InUse,
    #[error("its database has version {found}, and this keepwarm reads up to version {known}; upgrade keepwarm")]
    TooNew { found: usize, known: usize },
    #[error("the store is too far behind with its writing; try again")]
    Busy,
    #[error("the data directory cannot be written to ({0}); its disk may be full, or read-only")]
    Unwritable(String),
    #[error("the database was damaged, and has been set aside; see keepwarm's log")]
    SetAside,
    #[error("the database's header is damaged")]
    Malformed,
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Unclear(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error("a stored text is damaged: “{0}”")]
    Damaged(#[from] serde_json::Error),
    #[error("a stored request is damaged: {0}")]
    Unreadable(crate::wire::BadRequest),
}

impl StoreError {
    fn is_damage(&self) -> bool {
        matches!(self, Self::Malformed)
            || matches!(self.code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
    }

    fn is_unwritable(&self) -> bool {
        use ErrorCode::{CannotOpen, DiskFull, ReadOnly, SystemIoFailure};
        use ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};

        match self {
            Self::Io(io) => matches!(io.kind(), PermissionDenied | QuotaExceeded | ReadOnlyFilesystem | StorageFull),
            _ => matches!(self.code(), Some(CannotOpen | DiskFull | ReadOnly | SystemIoFailure)),
        }
    }

    fn code(&self) -> Option<ErrorCode> {
        if let Self::Sql(error) = self { error.sqlite_error_code() } else { None }
    }
}

impl Store {
    /// A folder that exists but cannot be written to gives a store that only reads, until that changes.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let mut database = Database::open(folder)?;
        let reader = database.reader.clone();
        let (tasks, queue) = mpsc::sync_channel::<Task>(BACKLOG);
        // A task that panics is rolled back, and must not take all later writing with it.
        let work =
            move || queue.into_iter().for_each(|task| _ = catch_unwind(AssertUnwindSafe(|| task(&mut database))));
        let writer = std::thread::Builder::new().name("store".into()).spawn(work)?;
        let (look_ups, queue) = mpsc::channel::<LookUp>();
        let work = move || queue.into_iter().for_each(|job| _ = catch_unwind(AssertUnwindSafe(|| job(&reader.lock()))));
        std::thread::Builder::new().name("look-ups".into()).spawn(work)?;
        Ok(Self { tasks: Some(tasks), writer: Some(writer), look_ups: Some(look_ups) })
    }

    pub fn is_in(folder: &Path) -> bool {
        folder.join(database::FILE).exists()
    }

    /// What its conversation has `unsaved` goes in the same transaction: the turn may be on a path that needs it.
    pub fn record(&self, turn: impl Into<Arc<Turn>>, unsaved: Option<Arc<Unsaved>>) {
        let turn: Arc<Turn> = turn.into();
        let is_acknowledged = matches!(turn.outcome, Outcome::Command | Outcome::Imported);
        let survives = if is_acknowledged { Survives::PowerCut } else { Survives::Kill };
        self.tell(move |database| match unsaved {
            Some(unsaved) => unsaved.save_with(database, survives, |db| turn.write(db)),
            None => database.transact(survives, |db| turn.write(db)),
        });
    }

    /// Waits for every write that has been queued.
    pub async fn settle(&self) {
        _ = self.run(|_| Ok(())).await;
    }

    /// Makes a write that leaves nothing behind, to find out whether one can be made.
    pub async fn try_writing(&self) -> Result<(), StoreError> {
        let sql = "INSERT OR REPLACE INTO notes VALUES ('', '', ''); DELETE FROM notes WHERE owner = '' AND name = ''";
        self.run(move |db| Ok(db.execute_batch(sql)?)).await
    }

    /// Runs `job` after every write that was queued before it. What it writes is on the disk when this returns.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.run_to(Survives::PowerCut, job).await
    }

    async fn run_to<T: Send + 'static>(
        &self,
        survives: Survives,
        job: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.ask(move |database| database.transact(survives, job)).await
    }

    /// A look-up that waits neither for the writer nor on the caller's thread.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (answer, answered) = oneshot::channel();
        let look_up: LookUp = Box::new(move |db| drop(answer.send(job(db))));
        self.look_ups.as_ref().and_then(|look_ups| look_ups.send(look_up).ok()).ok_or(StoreError::Busy)?;
        answered.await.map_err(|_| StoreError::Busy)?.inspect_err(|error| self.heed(error))
    }

    /// Has the writer check the file, if a look-up has run into damage.
    fn heed(&self, error: &StoreError) {
        if error.is_damage() {
            _ = self.submit(Box::new(|db| _ = db.replace_if_damaged()));
        }
    }

    /// The backend that a conversation last reached.
    pub async fn home(&self, conversation: ConversationId) -> Option<String> {
        let sql = "SELECT backend FROM turns WHERE conversation = ? AND backend != 'none' ORDER BY id DESC LIMIT 1";
        self.read(move |db| Ok(db.prepare_cached(sql)?.query_row([conversation.0], |row| row.get(0))?)).await.ok()
    }

    fn write(&self, job: impl FnOnce(&Connection) -> Result<(), StoreError> + Send + 'static) {
        self.tell(move |database| database.transact(Survives::Kill, job));
    }

    async fn ask<T: Send + 'static>(
        &self,
        task: impl FnOnce(&mut Database) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (answer, answered) = oneshot::channel();
        self.submit(Box::new(move |database| drop(answer.send(task(database)))))?;
        answered.await.map_err(|_| StoreError::Busy)?
    }

    /// A failure is logged and counted, and never reaches the request that caused the write.
    fn tell(&self, task: impl FnOnce(&mut Database) -> Result<(), StoreError> + Send + 'static) {
        fn lament(error: StoreError) {
            crate::telemetry::store_error();
            tracing::warn!("could not write to the store: {error}");
        }
        self.submit(Box::new(move |database| task(database).unwrap_or_else(lament))).unwrap_or_else(lament);
    }

    fn submit(&self, task: Task) -> Result<(), StoreError> {
        self.tasks.as_ref().and_then(|tasks| tasks.try_send(task).ok()).ok_or(StoreError::Busy)
    }
}

impl Drop for Store {
    /// Finishes the queued writes.
    fn drop(&mut self) {
        (self.tasks, self.look_ups) = (None, None);
        if self.writer.take().is_some_and(|writer| writer.join().is_err()) {
            tracing::error!("the store's writer stopped early");
        }
    }
}
