//! One path through one conversation, with the log that says how the model is to see it.

use std::sync::Arc;

use serde_json::Value;

use super::logs::Log;
use super::settings::ModelSettings;
use super::{FoldError, Tenant, debt};
use crate::compact::Budget;
use crate::config::PrefixMode;
use crate::digest::Digest;
use crate::engine::{Backend, Call};
use crate::steady::SteadyRequest;
use crate::store::{self, Replay, StoreError};
use crate::tree::{Address, ConversationId, Path};
use crate::view::{Action, Entry, Standing, View, has_remarks};
use crate::wire::{ChatRequest, Habits, Role, json_array};

#[derive(Clone)]
pub struct History {
    pub tenant: Arc<Tenant>,
    pub conversation: ConversationId,
    pub request: Arc<ChatRequest>,
    /// The same in its steady form, from which views are made.
    pub steady: Arc<SteadyRequest>,
    pub path: Arc<Path>,
    /// How to reach its engine.
    pub call: Call,
    pub settings: ModelSettings,
    pub log: Arc<Log>,
    /// The template's, if they matter to this history.
    pub(super) habits: Option<Habits>,
    /// Who speaks next.
    pub(super) next: Role,
}

/// A request as it would go upstream now, and what that was made from.
pub struct Prompt {
    pub standing: Standing,
    pub shown: Arc<ChatRequest>,
    log: Arc<Vec<Entry>>,
    steady: Arc<SteadyRequest>,
}

/// Entries for the log, each with its position in the history.
pub type Actions = Vec<(usize, Action)>;

impl History {
    pub fn new(
        tenant: Arc<Tenant>,
        (conversation, log): (ConversationId, Arc<Log>),
        request: Arc<ChatRequest>,
        path: Arc<Path>,
        call: Call,
    ) -> Self {
        let settings = tenant.settings_for(&request, &call);
        let is_asking = request.history().last().is_some_and(|last| last.role != Role::Assistant);
        let (steady, next) = (
            Arc::new(SteadyRequest::as_it_came(request.clone())),
            if is_asking { Role::Assistant } else { Role::User },
        );
        Self { tenant, conversation, request, steady, path, call, settings, log, habits: None, next }
    }

    /// At a stored node or a conversation's leaf, by the start of its id.
    pub async fn open(tenant: &Arc<Tenant>, id: String) -> Result<Self, StoreError> {
        Ok(Self::at(tenant.clone(), tenant.replay(id).await?).await)
    }

    /// Of the message at this position.
    pub fn address(&self, at: usize) -> Address {
        Address { conversation: self.conversation, node: self.path.nodes[at] }
    }

    pub async fn at(tenant: Arc<Tenant>, replay: Replay) -> Self {
        let request = Arc::new(replay.request);
        let (path, call) =
            (tenant.path_of(&request).keeping(&replay.nodes), Call::own(request.clone(), Some(replay.backend)));
        let log = tenant.logs.of(replay.conversation).await;
        let is_settled = debt::is_folded_since(&replay.steady, &Standing::of(&log.entries(), &path));
        let steady = if is_settled { replay.steady.settled() } else { replay.steady };
        let steady = Arc::new(steady.along(request.clone()));
        let mut history = Self { steady, ..Self::new(tenant, (replay.conversation, log), request, path, call) };
        history.learn_habits().await;
        history
    }

    /// Call before any view is made.
    pub async fn learn_habits(&mut self) {
        let is_wanted = self.is_steady() && self.tenant.previous.patterns.hold.remarks && has_remarks(&self.request);
        if let Some(backend) = is_wanted.then(|| self.backend()).flatten() {
            self.habits = Some(backend.habits(&self.call, &self.request).await);
        }
    }

    pub(super) fn is_steady(&self) -> bool {
        self.settings.prefix_mode == PrefixMode::Steady
    }

    /// For the same history, cut short or carried further.
    pub(super) fn along(self, request: Arc<ChatRequest>) -> Self {
        let (path, steady) =
            (self.tenant.path_of(&request).keeping(&self.path.nodes), Arc::new(self.steady.along(request.clone())));
        Self { request, path, steady, ..self }
    }

    /// Without the messages after this position.
    pub(super) fn up_to(&self, at: usize) -> Self {
        let request = &self.request;
        let kept = request.messages()[..=request.head().len() + at].iter().map(|message| request.bytes_of(message));
        let cut = ChatRequest::parse_like(request.with_fields(&[("messages", json_array(kept))]), request);
        let cut = cut.map_or_else(|_| self.clone(), |cut| self.clone().along(Arc::new(cut)));
        Self { next: Role::User, ..cut }
    }

    pub(super) fn log(&self) -> Arc<Vec<Entry>> {
        self.log.entries()
    }

    pub fn standing(&self) -> Standing {
        let mut standing = Standing::of(&self.log(), &self.path);
        standing.updates.clone_from(&self.steady.updates);
        (standing.guards_notes, standing.habits) = (self.is_steady(), self.habits);
        standing
    }

    pub(super) fn view(&self, standing: &Standing) -> View<'_> {
        View::new(&self.steady.request, standing, self.next)
    }

    /// The request as the model is to see it.
    pub(super) fn shown(&self, standing: &Standing) -> Arc<ChatRequest> {
        if !View::is_needed(&self.steady.request, standing) {
            return self.steady.request.clone();
        }
        let view = self.view(standing);
        self.tenant.recents.parse(view.body(view.items.len())).unwrap_or_else(|_| self.request.clone())
    }

    /// `earlier` is used again if nothing has changed since, as making a view copies the whole prompt.
    pub fn prompt(&self, earlier: Option<Prompt>) -> Prompt {
        let (log, steady) = (self.log(), self.steady.clone());
        earlier.filter(|old| Arc::ptr_eq(&old.log, &log) && Arc::ptr_eq(&old.steady, &steady)).unwrap_or_else(|| {
            let standing = self.standing();
            Prompt { shown: self.shown(&standing), standing, log, steady }
        })
    }

    pub(super) fn tip(&self) -> usize {
        self.path.nodes.len() - 1
    }

    pub(super) fn message(&self, at: usize) -> Value {
        self.request.value_of(&self.request.history()[at])
    }

    pub fn backend(&self) -> Option<&Arc<Backend>> {
        self.tenant.fleet.first_for(&self.call)
    }

    pub(super) fn context(&self) -> Option<usize> {
        self.backend()?.context_for(self.request.get("model"))
    }

    pub(super) fn budget(&self) -> Budget {
        Budget::new(&self.settings.compaction, self.context())
    }

    /// Never zero: agents take that for an error, or for an empty context.
    pub(super) async fn count(&self, standing: &Standing) -> usize {
        let Some(backend) = self.backend() else { return 1 };
        backend.count(&self.call, &self.shown(standing)).await.max(1)
    }

    /// Runs a change to the conversation while no other runs. It goes on if the caller hangs up.
    pub(super) async fn exclusively<T: Send + 'static, F>(
        &self,
        change: impl FnOnce(Self) -> F + Send + 'static,
    ) -> Result<T, FoldError>
    where
        F: Future<Output = Result<T, FoldError>> + Send,
    {
        let history = self.clone();
        let job = self.tenant.running.change(self.conversation, async move { change(history).await });
        job.await.map_err(|_| FoldError::Failed("keepwarm is stopping".into()))?
    }

    /// Returns once the entries are stored.
    pub(super) async fn commit(&self, actions: Actions) -> Result<(), FoldError> {
        self.commit_ending(actions, None).await
    }

    /// The same, and the intent of this restore ends in the same transaction.
    pub(super) async fn commit_ending(&self, actions: Actions, restore: Option<Digest>) -> Result<(), FoldError> {
        let entries: Vec<_> = actions.into_iter().map(|(at, action)| Entry::new(&self.path, at, action)).collect();
        let (store, log) = (self.tenant.store.clone(), self.log.clone());
        // In a task of its own, or a caller who hangs up would leave the store with entries that the log here lacks.
        let stored = self.tenant.running.spawn(async move {
            let end = move |db: &_| restore.map_or(Ok(()), |id| store::Intent::end(db, id));
            store.append(log.unsaved.clone(), entries.clone(), end).await.map(|()| log.extend(entries))
        });
        Ok(stored.await.map_err(|_| StoreError::Busy)??)
    }
}
