//! Watched folders: which there are, which one a conversation belongs to, and who may work in one when.

mod account;
mod aim;
mod restore;
mod snapshot;
mod steps;
mod watch;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use serde_json::Value;

pub use self::aim::{Destination, keep_with_files};
pub use self::restore::{RestoreOrder, RestoreReport, restore};
pub use self::snapshot::Step;
pub use self::steps::{FileHistory, FileStep, file_history};
pub use self::watch::{WatchOrder, WatchReport, unwatch, watch};
use crate::config::Config;
use crate::conversation::{Account, Error, Tenant};
use crate::digest::Digest;
use crate::store::{Moment, Store, StoreError, Watched};
use crate::tree::ConversationId;
use crate::wire::{ChatRequest, Role};
use crate::workspace::{Repository, Workspace, WorkspaceError, locate, mention};

/// How long a person waits for a snapshot that is stuck, as on a network disk that has gone.
const PATIENCE: Duration = Duration::from_secs(120);

/// One tenant's. Only an owner has any.
pub struct Files {
    data_dir: PathBuf,
    tenant: String,
    wait: Duration,
    watched: RwLock<Vec<Watched>>,
    folders: Mutex<HashMap<String, Arc<Folder>>>,
}

/// A folder that has snapshots, be it still watched or not.
pub struct Folder {
    pub repository: Repository,
    /// SteadyRequest from making a snapshot until the store knows of it, so that no pruning comes between.
    turn: tokio::sync::Mutex<()>,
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
    pub fn new(config: &Config, account: &Account, store: &Store) -> Self {
        let data_dir = config.server.data_dir().unwrap_or_default();
        let data_dir = data_dir.canonicalize().unwrap_or(data_dir);
        let mut watched = Vec::new();
        if account.is_owner {
            let configured = config.files.watch.iter().map(|folder| describe(&folder.0, &data_dir, true));
            let lament = |error: &dyn std::error::Error| tracing::warn!("cannot watch a folder: {error}");
            watched.extend(configured.filter_map(|folder| folder.inspect_err(|error| lament(error)).ok()));
            let mut stored = store.watched().inspect_err(|error| lament(error)).unwrap_or_default();
            stored.retain(|one| watched.iter().all(|other| other.folder != one.folder));
            watched.extend(stored);
        }
        let (tenant, wait) = (account.name.clone(), config.files.wait.0);
        Self { data_dir, tenant, wait, watched: watched.into(), folders: Mutex::default() }
    }

    pub fn folder(&self, path: &str) -> Arc<Folder> {
        let open = || {
            let name = format!("{}.git", Digest::of_parts([&self.tenant, path]));
            let repository = Repository(self.data_dir.join("files").join(name));
            let workspace = Workspace::new(path.into(), self.data_dir.clone(), repository.clone()).into();
            Arc::new(Folder { repository, turn: Default::default(), workspace })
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

    /// The folder that the tools, the system prompt or the messages before the first reply name. A folder's own path
    /// counts for more than one inside it, and then an inner folder for more than an outer.
    fn named_in(&self, request: &ChatRequest) -> Option<String> {
        fn texts(value: &Value) -> Vec<&str> {
            match value {
                Value::Array(items) => items.iter().flat_map(texts).collect(),
                Value::Object(fields) => fields.values().flat_map(texts).collect(),
                other => other.as_str().into_iter().collect(),
            }
        }
        let opening = request.messages().iter().take_while(|message| message.role != Role::Assistant);
        let opening: Value = opening.map(|message| request.value_of(message)).chain(request.get("tools")).collect();
        let (texts, watched) = (texts(&opening), self.watched.read());
        let ranked = watched.iter().filter_map(|one| {
            let mentions = texts.iter().flat_map(|text| [mention(text, &one.folder), mention(text, &one.alias)]);
            Some((mentions.flatten().max()?, one.folder.len(), &one.folder))
        });
        ranked.max().map(|(_, _, folder)| folder.clone())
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

    /// The folder that a conversation belongs to, and its moments in that folder.
    pub async fn moments(&self, id: ConversationId) -> Result<Option<(String, Vec<Moment>)>, StoreError> {
        let read = self.store.run(move |db| Ok((crate::store::folder_of(db, id)?, Moment::all(db, id)?)));
        let (folder, mut moments) = read.await?;
        moments.retain(|moment| Some(&moment.folder) == folder.as_ref());
        Ok(folder.map(|folder| (folder, moments)))
    }
}
