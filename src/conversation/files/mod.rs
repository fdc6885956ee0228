//! Watched folders: which there are, and who may work in one when.

mod account;
mod aim;
mod intent;
mod place;
mod restore;
mod snapshot;
mod steps;
mod tell;
mod watch;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

pub use self::aim::{Destination, keep_with_files};
use self::place::{Place, Statements};
pub use self::restore::{RestoreOrder, RestoreReport, restore};
pub use self::snapshot::{Step, before_step};
pub use self::steps::{FileHistory, FileStep, file_history};
pub use self::watch::{WatchOrder, WatchReport, unwatch, watch};
use crate::config::Config;
use crate::conversation::{Account, Error, Tenant};
use crate::digest::Digest;
use crate::store::{self, Links, Moment, StoreError, Watched};
use crate::tree::ConversationId;
use crate::workspace::{Repository, Workspace, WorkspaceError, locate};

/// How long a person waits for a snapshot that is stuck, as on a network disk that has gone.
const PATIENCE: Duration = Duration::from_secs(120);

/// One tenant's. Only an owner has any.
pub struct Files {
    data_dir: PathBuf,
    tenant: String,
    wait: Duration,
    watched: RwLock<Vec<Watched>>,
    links: Mutex<Links>,
    statements: Statements,
    folders: Mutex<HashMap<String, Arc<Folder>>>,
    /// Where the conversations that may have a request running make their steps.
    working: Mutex<HashSet<(ConversationId, String)>>,
}

/// A folder that has snapshots, be it still watched or not.
pub struct Folder {
    pub repository: Repository,
    /// Held from making a snapshot until the store knows of it, so that no pruning comes between.
    turn: tokio::sync::Mutex<()>,
    /// Held while files are put back, so that no step is asked for from a history that does not know of it.
    restoring: tokio::sync::Mutex<()>,
    workspace: Mutex<Workspace>,
}

#[derive(Debug, thiserror::Error)]
pub enum FilesError {
    /// It cannot be done as asked.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Workspace(#[from] WorkspaceError),
}

impl Files {
    pub fn new(config: &Config, account: &Account) -> Self {
        let data_dir = config.server.data_dir().unwrap_or_default();
        let data_dir = data_dir.canonicalize().unwrap_or(data_dir);
        let mut watched = Vec::new();
        if account.is_owner {
            let configured = config.files.watch.iter().map(|folder| describe(&folder.0, &data_dir, true));
            let lament = |error: &dyn std::error::Error| tracing::warn!("cannot watch a folder: {error}");
            watched.extend(configured.filter_map(|folder| folder.inspect_err(|error| lament(error)).ok()));
        }
        let (tenant, wait) = (account.name.clone(), config.files.wait.0);
        let (links, statements, folders, working) = Default::default();
        Self { data_dir, tenant, wait, watched: watched.into(), links, statements, folders, working }
    }

    pub fn folder(&self, path: &str) -> Arc<Folder> {
        let open = || {
            let name = format!("{}.git", Digest::of_parts([&self.tenant, path]));
            let repository = Repository(self.data_dir.join("files").join(name));
            let workspace = Workspace::new(path.into(), self.data_dir.clone(), repository.clone()).into();
            Arc::new(Folder { repository, turn: Default::default(), restoring: Default::default(), workspace })
        };
        self.folders.lock().entry(path.into()).or_insert_with(open).clone()
    }

    pub fn watched(&self) -> Vec<Watched> {
        self.watched.read().clone()
    }

    /// By either of its names.
    pub fn find(&self, path: &str) -> Result<Watched, FilesError> {
        let is_meant = |one: &&Watched| [&one.folder, &one.alias].map(Path::new).contains(&Path::new(path));
        let found = self.watched.read().iter().find(is_meant).cloned();
        found.ok_or_else(|| FilesError::Refused(format!("{path} is not watched; `keepwarm watch DIR` starts that")))
    }

    pub fn forget(&self, ids: &HashSet<ConversationId>) {
        self.links.lock().retain(|(id, _), _| !ids.contains(id));
    }
}

fn describe(given: &Path, data_dir: &Path, is_configured: bool) -> Result<Watched, WorkspaceError> {
    let text = |path: PathBuf| path.components().collect::<PathBuf>().to_string_lossy().into_owned();
    Ok(Watched { folder: text(locate(given, data_dir)?), alias: text(std::path::absolute(given)?), is_configured })
}

impl Folder {
    pub async fn turn(&self) -> Result<tokio::sync::MutexGuard<'_, ()>, FilesError> {
        let turn = tokio::time::timeout(PATIENCE, self.turn.lock()).await;
        turn.map_err(|_| FilesError::Refused("an earlier snapshot of the folder has still not ended".into()))
    }

    /// Call in the folder's turn.
    pub async fn work<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&mut Workspace) -> Result<T, WorkspaceError> + Send + 'static,
    ) -> Result<T, FilesError> {
        let folder = self.clone();
        aside(move || job(&mut folder.workspace.lock())).await
    }
}

/// On a thread of its own. One of the runtime's would keep keepwarm from stopping if the disk hung.
pub async fn aside<T: Send + 'static>(
    job: impl FnOnce() -> Result<T, WorkspaceError> + Send + 'static,
) -> Result<T, FilesError> {
    let (answer, answered) = tokio::sync::oneshot::channel();
    std::thread::Builder::new().name("files".into()).spawn(move || answer.send(job())).map_err(WorkspaceError::from)?;
    Ok(answered.await.map_err(|error| WorkspaceError::from(std::io::Error::other(error)))??)
}

impl Tenant {
    /// Takes up what was stored of watched folders. Call before any request is served.
    pub async fn resume_files(&self) {
        let resume = async {
            self.take_back_unfinished().await?;
            if self.account.is_owner {
                let (mut stored, links) = self.store.run(|db| Ok((Watched::all(db)?, store::links(db)?))).await?;
                stored.retain(|one| self.files.watched.read().iter().all(|other| other.folder != one.folder));
                self.files.watched.write().extend(stored);
                *self.files.links.lock() = links;
            }
            Ok::<_, StoreError>(())
        };
        resume.await.unwrap_or_else(|error| tracing::warn!("cannot read which folders are watched: {error}"));
    }

    /// Drops every copy of a file of this folder that no conversation's snapshots hold. Gives what remains.
    pub async fn forget_files(&self, path: String) -> Option<String> {
        let folder = self.files.folder(&path);
        let prune = async {
            let _turn = folder.turn().await?;
            let keep = self.store.run(move |db| Moment::snapshots(db, &path)).await?;
            Ok::<_, Error>(folder.work(move |workspace| workspace.prune(&keep)).await?)
        };
        let error = prune.await.err()?;
        Some(format!("Copies of files in {}: {error}.", folder.repository.0.display()))
    }

    /// Of all its branches and folders, oldest first.
    async fn moments(&self, id: ConversationId) -> Result<Vec<Moment>, StoreError> {
        self.store.run(move |db| Moment::all(db, id)).await
    }
}
