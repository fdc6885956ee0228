//! The SQLite store. One thread does all writing, so no request waits for the disk.

mod find;
mod folder;
mod history;
mod hold;
mod kept;
mod leaves;
mod log;
mod miss;
mod notes;
mod replay;
mod report;
mod response;
mod savings;
mod schema;
mod search;
mod stats;
#[cfg(test)]
mod tests;
mod turn;

use std::fs::File;
use std::path::Path;
use std::sync::mpsc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};
use tokio::sync::oneshot;

pub use self::find::{Found, find, place, title};
pub use self::folder::{private_file, private_folder};
pub use self::history::{Branches, Transcript, TreeNode, branches, resolve, transcript};
pub use self::kept::Kept;
pub use self::leaves::leaves;
pub use self::log::append;
pub use self::miss::{Explanation, Explanations, Miss, misses};
pub use self::notes::Notes;
pub use self::replay::{Replay, recent, replay};
pub use self::report::{ConversationRow, TurnRow, conversations};
pub use self::response::response;
pub use self::savings::{Savings, revision, savings};
pub use self::search::{index, search};
pub use self::stats::{Cost, Scope, Stats, Usage, Warming, stats};
pub use self::turn::{Outcome, Purpose, Turn};
use crate::tree::{Clue, ConversationId, Lesson};

/// Writes that may wait at once. Each holds its request, so a stalled disk must not queue without end.
const BACKLOG: usize = 512;

type Task = Box<dyn FnOnce(&mut Connection) + Send>;

pub struct Store {
    tasks: Option<mpsc::SyncSender<Task>>,
    writer: Option<JoinHandle<()>>,
    /// For look-ups on a request's path. In WAL mode they never wait for the writer.
    reader: Mutex<Connection>,
    _lock: File,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("another keepwarm is using it; stop that one, or give this one its own --data-dir")]
    InUse,
    #[error("its database has version {found}, and this keepwarm reads up to version {known}; upgrade keepwarm")]
    TooNew { found: usize, known: usize },
    #[error("the store is too far behind with its writing; try again")]
    Busy,
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Unclear(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error("a stored text is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("a stored request is damaged: {0}")]
    Unreadable(crate::wire::BadRequest),
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        let lock = folder::claim(folder)?;
        let file = folder.join("keepwarm.db");
        // SQLite gives its side files the permissions of this one.
        private_file(&file)?;
        let mut db = schema::open(&file)?;
        let reader = Mutex::new(schema::open(&file)?);
        let (tasks, queue) = mpsc::sync_channel::<Task>(BACKLOG);
        let work = move || queue.into_iter().for_each(|task| task(&mut db));
        let writer = std::thread::Builder::new().name("store".into()).spawn(work)?;
        Ok(Self { tasks: Some(tasks), writer: Some(writer), reader, _lock: lock })
    }

    pub fn record(&self, turn: Turn) {
        self.write(move |db| turn.write(db));
    }

    pub fn teach(&self, lessons: Vec<Lesson>) {
        self.write(move |db| turn::teach(db, &lessons));
    }

    /// Runs `job` after every write that was queued before it.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (answer, answered) = oneshot::channel();
        self.submit(Box::new(move |db| drop(answer.send(in_transaction(db, job)))))?;
        answered.await.map_err(|_| StoreError::Busy)?
    }

    pub fn follow(&self, clue: Clue) -> Result<Option<ConversationId>, StoreError> {
        let db = self.reader.lock();
        let mut query = db.prepare_cached("SELECT conversation FROM clues WHERE clue = ?")?;
        Ok(query.query_row([clue.0], |row| row.get(0)).optional()?.map(ConversationId))
    }

    /// The backend that a conversation last reached.
    pub fn home(&self, conversation: ConversationId) -> Option<String> {
        let sql = "SELECT backend FROM turns WHERE conversation = ? AND backend != 'none' ORDER BY id DESC LIMIT 1";
        self.reader.lock().prepare_cached(sql).ok()?.query_row([conversation.0], |row| row.get(0)).ok()
    }

    /// A failure is logged and counted, and never reaches the request that caused the write.
    fn write(&self, job: impl FnOnce(&Connection) -> Result<(), StoreError> + Send + 'static) {
        fn lament(error: StoreError) {
            crate::telemetry::store_error();
            tracing::warn!("could not write to the store: {error}");
        }
        self.submit(Box::new(move |db| in_transaction(db, job).unwrap_or_else(lament))).unwrap_or_else(lament);
    }

    fn submit(&self, task: Task) -> Result<(), StoreError> {
        self.tasks.as_ref().and_then(|tasks| tasks.try_send(task).ok()).ok_or(StoreError::Busy)
    }
}

fn in_transaction<T>(
    db: &mut Connection,
    job: impl FnOnce(&Connection) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let transaction = db.transaction()?;
    let value = job(&transaction)?;
    transaction.commit()?;
    Ok(value)
}

impl Drop for Store {
    /// Finishes the queued writes.
    fn drop(&mut self) {
        self.tasks = None;
        if self.writer.take().is_some_and(|writer| writer.join().is_err()) {
            tracing::error!("the store's writer stopped early");
        }
    }
}
