//! Folds at work: the view of each request, automatic compaction, chat commands, and their admin routes.

pub mod agent;
pub mod caps;
pub mod command;
pub mod compaction;
pub mod consult;
pub mod drawing;
pub mod files;
pub mod forget;
pub mod memory;
pub mod miss;
pub mod orders;
pub mod outline;
pub mod previous;
pub mod recall;
pub mod running;
pub mod shown;
pub mod status;
pub mod warm;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::orders::Order;
pub use self::shown::ShownHistory;
use crate::cap::Caps;
use crate::clock;
use crate::compact::Budget;
use crate::config::{Compaction, Config, Model, PrefixMode};
use crate::conversation::previous::Steadied;
use crate::engine::{Backend, Call};
use crate::server::App;
use crate::steady::SteadyRequest;
use crate::store::{self, Replay, StoreError};
use crate::tree::{ConversationId, Path};
use crate::view::{Action, Entry, Standing, View, carried};
use crate::warm::Line;
use crate::wire::{ChatRequest, Role, searchable};

const LOGS: NonZeroUsize = NonZeroUsize::new(256).expect("not zero");

/// What folding keeps for the whole server.
pub struct Folding {
    general: Compaction,
    caps: Caps,
    models: HashMap<String, Model>,
    logs: Mutex<LruCache<ConversationId, Arc<Vec<Entry>>>>,
    /// One change to a conversation at a time. A retry waits here, and then finds its work done.
    turns: Mutex<HashMap<ConversationId, Weak<tokio::sync::Mutex<()>>>>,
    /// Requests in flight. Each holds a clone.
    running: Mutex<HashMap<ConversationId, Weak<()>>>,
    /// The summary that is being made ahead of need, if nobody is waiting for it yet.
    preparing: Mutex<Option<(ConversationId, CancellationToken)>>,
    /// Summaries outlive the requests that asked for them, and end with the process.
    jobs: TaskTracker,
}

/// One history of one conversation, and the means to change how it is shown.
#[derive(Clone)]
pub struct History {
    app: Arc<App>,
    pub conversation: ConversationId,
    request: Arc<ChatRequest>,
    /// The same in its steady form, from which views are made.
    steady: Arc<SteadyRequest>,
    path: Arc<Path>,
    /// How to reach its engine.
    call: Call,
    settings: Compaction,
    /// Who speaks next.
    next: Role,
}

/// A request as it would go upstream now, and what that was made from.
pub struct Outgoing {
    pub standing: Standing,
    pub shown: Arc<ChatRequest>,
    log: Arc<Vec<Entry>>,
    steady: Arc<SteadyRequest>,
}

#[derive(Debug, thiserror::Error)]
pub enum FoldError {
    /// It cannot be done as asked.
    #[error("{0}")]
    Refused(String),
    #[error("the last rewind took the files back too, and only `keepwarm redo` brings both back")]
    FilesRewound,
    /// The engine gave no summary that could be used.
    #[error("{0}")]
    Failed(String),
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}

/// Entries for the log, each with its position in the history.
type Actions = Vec<(usize, Action)>;

impl Folding {
    pub fn new(config: &Config) -> Self {
        let (turns, running, preparing, jobs) = Default::default();
        let logs = Mutex::new(LruCache::new(LOGS));
        Self {
            general: config.compaction.clone(),
            caps: Caps { tool_output: config.tool_output, image: config.image },
            models: config.models.clone(),
            logs,
            turns,
            running,
            preparing,
            jobs,
        }
    }

    /// The conversation counts as running for as long as the result lives.
    pub fn begin_request(&self, conversation: ConversationId) -> Arc<()> {
        shared_entry(&self.running, conversation)
    }

    /// Gives up the summary that is being made ahead of need, which whoever comes next would have to wait for.
    pub fn make_way(&self) {
        self.preparing.lock().take().inspect(|(_, stop)| stop.cancel());
    }

    pub fn is_running(&self, conversation: ConversationId) -> bool {
        self.running.lock().get(&conversation).is_some_and(|requests| requests.strong_count() > 0)
    }
}

fn shared_entry<T: Default>(map: &Mutex<HashMap<ConversationId, Weak<T>>>, key: ConversationId) -> Arc<T> {
    let mut map = map.lock();
    map.retain(|_, entry| entry.strong_count() > 0);
    let entry = map.get(&key).and_then(Weak::upgrade).unwrap_or_default();
    map.insert(key, Arc::downgrade(&entry));
    entry
}

/// The client's name for the model, then the backend's.
fn model_names(app: &App, request: &ChatRequest, call: &Call) -> Vec<String> {
    let asked: Option<String> = request.get("model");
    asked.clone().into_iter().chain(app.fleet.first_for(call).map(|backend| backend.label(asked))).collect()
}

/// What the config says for this model alone.
fn model_settings<'a>(app: &'a App, request: &ChatRequest, call: &Call) -> Option<&'a Model> {
    let models = Some(&app.folding.models).filter(|models| !models.is_empty())?;
    model_names(app, request, call).iter().find_map(|name| models.get(name))
}

impl History {
    pub fn new(
        app: Arc<App>,
        conversation: ConversationId,
        request: Arc<ChatRequest>,
        path: Arc<Path>,
        call: Call,
    ) -> Self {
        let mut settings = app.folding.general.clone();
        if let Some(own) = model_settings(&app, &request, &call) {
            settings = own.compaction.clone().over(settings);
        }
        let is_asking = request.history().last().is_some_and(|last| last.role != Role::Assistant);
        Self {
            app,
            conversation,
            steady: Arc::new(SteadyRequest::as_it_came(request.clone())),
            request,
            path,
            call,
            settings,
            next: if is_asking { Role::Assistant } else { Role::User },
        }
    }

    /// At a stored node.
    pub fn at(app: Arc<App>, replay: Replay) -> Self {
        let request = Arc::new(replay.request);
        let (path, call) = (app.path_of(&request), Call::own(request.clone(), Some(replay.backend)));
        let steady = Arc::new(replay.steady.along(request.clone()));
        Self { steady, ..Self::new(app, replay.conversation, request, path, call) }
    }

    /// For the same history, cut short or carried further.
    fn along(self, request: Arc<ChatRequest>) -> Self {
        let (path, steady) = (self.app.path_of(&request), Arc::new(self.steady.along(request.clone())));
        Self { request, path, steady, ..self }
    }

    /// Puts the request in its steady form, on which the conversation's next request will build.
    pub fn steady(&mut self, mode: Option<PrefixMode>) -> Steadied {
        let (app, conversation) = (&self.app, self.conversation);
        let mode = mode.unwrap_or_else(|| app.previous.mode(|| model_names(app, &self.request, &self.call)));
        let folded: Vec<_> = self.standing().visible().into_iter().map(|fold| fold.range.clone()).collect();
        let steadied = app.steady(conversation, &self.request, mode, &folded);
        app.previous.remember(conversation, steadied.steady.clone());
        self.steady = steadied.steady.clone();
        steadied
    }

    pub fn standing(&self) -> Standing {
        let mut standing = Standing::of(&self.log(), &self.path);
        standing.updates.clone_from(&self.steady.updates);
        standing
    }

    /// For a request that has the conversation's replies among rewritten messages: keeps its folds and pins.
    pub async fn carry_over(&self) {
        if self.log().is_empty() {
            return;
        }
        self.app.folding.make_way();
        let carry = async |history: Self| {
            let id = history.conversation.to_string();
            let old = history.app.store.run(move |db| store::replay(db, store::resolve(db, &id)?)).await?.request;
            history
                .commit(carried(&history.log(), (&old, &history.app.path_of(&old)), (&history.request, &history.path)))
                .await
        };
        if let Err(error) = self.exclusively(carry).await {
            tracing::warn!("conversation {} has lost its folds: {error}", self.conversation.0.short());
        }
    }

    /// One that cannot be read counts as empty: the request then goes as it came.
    fn log(&self) -> Arc<Vec<Entry>> {
        let mut logs = self.app.folding.logs.lock();
        let log =
            logs.try_get_or_insert(self.conversation, || self.app.store.log(self.conversation).map(Arc::new)).cloned();
        drop(logs);
        let log = log
            .inspect_err(|error| tracing::warn!("cannot read the folds of {}: {error}", self.conversation.0.short()));
        log.unwrap_or_default()
    }

    /// The request as the model is to see it.
    pub fn shown(&self, standing: &Standing) -> Arc<ChatRequest> {
        if !View::is_needed(&self.request, standing) {
            return self.steady.request.clone();
        }
        let view = self.view(standing);
        self.app.recents.parse(view.body(view.items.len())).unwrap_or_else(|_| self.request.clone())
    }

    /// `earlier` is used again if nothing has changed since, as making a view copies the whole prompt.
    pub fn outgoing(&self, earlier: Option<Outgoing>) -> Outgoing {
        let (log, steady) = (self.log(), self.steady.clone());
        earlier.filter(|old| Arc::ptr_eq(&old.log, &log) && Arc::ptr_eq(&old.steady, &steady)).unwrap_or_else(|| {
            let standing = self.standing();
            Outgoing { shown: self.shown(&standing), standing, log, steady }
        })
    }

    /// The history without its commands, and nothing folded.
    pub fn plain(&self) -> Arc<ChatRequest> {
        let mut standing = Standing::default();
        standing.commands = self.standing().commands;
        Self { steady: Arc::new(SteadyRequest::as_it_came(self.request.clone())), ..self.clone() }.shown(&standing)
    }

    pub fn home(&self) -> Option<String> {
        self.backend().map(|backend| backend.name.clone())
    }

    fn view(&self, standing: &Standing) -> View<'_> {
        View::new(&self.steady.request, standing, self.next)
    }

    fn tip(&self) -> usize {
        self.path.nodes.len() - 1
    }

    fn message(&self, at: usize) -> Value {
        self.request.value_of(&self.request.history()[at])
    }

    fn backend(&self) -> Option<&Arc<Backend>> {
        self.app.fleet.first_for(&self.call)
    }

    fn context(&self) -> Option<usize> {
        self.backend()?.context_for(self.request.get("model"))
    }

    fn budget(&self) -> Budget {
        Budget::new(&self.settings, self.context())
    }

    /// Never zero: agents take that for an error, or for an empty context.
    async fn count(&self, standing: &Standing) -> usize {
        let Some(backend) = self.backend() else { return 1 };
        backend.count(&self.call, &self.shown(standing)).await.max(1)
    }

    /// Runs a change to the conversation while no other runs. It goes on if the caller hangs up.
    pub async fn exclusively<T: Send + 'static, F>(
        &self,
        change: impl FnOnce(Self) -> F + Send + 'static,
    ) -> Result<T, FoldError>
    where
        F: Future<Output = Result<T, FoldError>> + Send,
    {
        let (history, folding) = (self.clone(), &self.app.folding);
        let turn = shared_entry(&folding.turns, self.conversation);
        let job = folding.jobs.spawn(async move {
            let _turn = turn.lock().await;
            change(history).await
        });
        job.await.map_err(|_| FoldError::Failed("keepwarm is stopping".into()))?
    }

    /// Returns once the entries are stored, and the messages that they fold can be searched.
    async fn commit(&self, actions: Actions) -> Result<(), FoldError> {
        let (conversation, request, path) = (self.conversation, self.request.clone(), self.path.clone());
        let entries: Vec<_> =
            actions.into_iter().map(|(at, action)| Entry { node: path.nodes[at], at, action }).collect();
        let stored = self.app.store.run(move |db| {
            let hidden = entries.iter().flat_map(|entry| match &entry.action {
                Action::Fold(fold) => fold.range.clone(),
                Action::Cap(_) => entry.at..entry.at + 1,
                _ => 0..0,
            });
            for at in hidden {
                store::index(db, path.nodes[at], || searchable(&request.value_of(&request.history()[at])))?;
            }
            store::append(db, conversation, &entries, clock::now())
        });
        let stored = stored.await;
        self.app.folding.logs.lock().pop(&conversation);
        Ok(stored?)
    }

    /// Has the conversation's new view read while the engine is idle.
    pub fn warm(&self, standing: &Standing) {
        let line = Line { id: self.conversation.0, ..Line::of(self.shown(standing), clock::now()) };
        self.backend().inspect(|backend| self.app.fleet.follow_up(backend, self.conversation.0, Some(line), false));
    }
}
