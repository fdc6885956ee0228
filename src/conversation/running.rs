//! What is under way on each conversation: requests, a change to its log, a summary ahead of need.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::History;
use super::compaction::preview::Preview;
use crate::digest::Digest;
use crate::steady::SteadyRequest;
use crate::tree::{Address, ConversationId};
use crate::view::Fold;

/// For a summary that has been called off to end.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Running {
    /// One change to a conversation at a time. A retry waits here, and then finds its work done.
    changes: Mutex<HashMap<ConversationId, Weak<tokio::sync::Mutex<()>>>>,
    /// Each request in flight holds a clone.
    requests: Mutex<HashMap<ConversationId, Weak<()>>>,
    /// The summary that is being made ahead of need, if nobody is waiting for it yet.
    preparing: Mutex<Option<(ConversationId, CancellationToken)>>,
    /// What the engine was last given to read beside a conversation, and the message at which that was made.
    prepared: Mutex<Option<(Address, Prepared)>>,
    pub(super) previews: Mutex<HashMap<ConversationId, Preview>>,
    /// Summaries outlive the requests that asked for them, and end with the process.
    jobs: TaskTracker,
}

/// A form that a conversation is to go over to, once the engine has read it.
#[derive(Clone)]
pub enum Prepared {
    OwnText(Arc<SteadyRequest>),
    /// To be anchored at this position, as long as the log and the head have this digest.
    Fold {
        fold: Arc<Fold>,
        at: usize,
        basis: Digest,
    },
}

impl Running {
    /// The conversation has a request for as long as the result lives.
    pub fn begin_request(&self, conversation: ConversationId) -> Arc<()> {
        shared_entry(&self.requests, conversation)
    }

    pub fn has_request(&self, conversation: ConversationId) -> bool {
        self.requests.lock().get(&conversation).is_some_and(|requests| requests.strong_count() > 0)
    }

    /// Those that have a request.
    pub fn busy(&self) -> HashSet<ConversationId> {
        self.requests.lock().iter().filter(|(_, requests)| requests.strong_count() > 0).map(|(id, _)| *id).collect()
    }

    pub fn spawn<T: Send + 'static>(&self, job: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        self.jobs.spawn(crate::aside::run(job))
    }

    /// Runs a change once the conversation's earlier ones have ended.
    pub fn change<T: Send + 'static>(
        &self,
        conversation: ConversationId,
        change: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        let lock = shared_entry(&self.changes, conversation);
        self.spawn(async move {
            let _only_one = lock.lock().await;
            change.await
        })
    }

    /// Takes the place of any other summary in preparation. Gives the signal to call this one off.
    pub fn begin_preparing(&self, conversation: ConversationId) -> CancellationToken {
        let stop = CancellationToken::new();
        self.preparing.lock().replace((conversation, stop.clone())).inspect(|(_, earlier)| earlier.cancel());
        stop
    }

    /// Gives up the summary in preparation, which whoever comes next would have to wait for.
    pub fn make_way(&self) {
        self.make_way_unless(|_| false);
    }

    /// The same, but one that is wanted now runs to its end.
    pub fn make_way_unless(&self, is_wanted: impl FnOnce(ConversationId) -> bool) {
        self.preparing.lock().take().filter(|(id, _)| !is_wanted(*id)).inspect(|(_, stop)| stop.cancel());
    }

    pub(super) fn keep_prepared(&self, history: &History, form: Prepared) {
        *self.prepared.lock() = Some((history.address(history.tip()), form));
    }

    /// If it was made on the way to this history's end.
    pub(super) fn prepared(&self, history: &History) -> Option<Prepared> {
        let (Address { conversation, node }, form) = self.prepared.lock().clone()?;
        (conversation == history.conversation && history.path.nodes.iter().rev().any(|own| *own == node))
            .then_some(form)
    }

    pub(super) fn drop_prepared(&self) {
        self.prepared.lock().take();
    }

    /// Keeps these from changing for as long as the result lives. Fails with one that is in use.
    pub async fn pause(&self, ids: &HashSet<ConversationId>) -> Result<Vec<OwnedMutexGuard<()>>, ConversationId> {
        if let Some(busy) = self.busy().intersection(ids).next() {
            return Err(*busy);
        }
        self.preparing.lock().take_if(|(id, _)| ids.contains(id)).inspect(|(_, stop)| stop.cancel());
        self.prepared.lock().take_if(|(address, _)| ids.contains(&address.conversation));
        let (locks, mut held) = (self.changes.lock().clone(), Vec::new());
        for (id, lock) in locks.into_iter().filter(|(id, _)| ids.contains(id)) {
            let Some(lock) = lock.upgrade() else { continue };
            held.push(tokio::time::timeout(PATIENCE, lock.lock_owned()).await.or(Err(id))?);
        }
        self.previews.lock().retain(|id, _| !ids.contains(id));
        Ok(held)
    }
}

fn shared_entry<T: Default>(map: &Mutex<HashMap<ConversationId, Weak<T>>>, key: ConversationId) -> Arc<T> {
    let mut map = map.lock();
    map.retain(|_, entry| entry.strong_count() > 0);
    let entry = map.get(&key).and_then(Weak::upgrade).unwrap_or_default();
    map.insert(key, Arc::downgrade(&entry));
    entry
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn id(name: &str) -> ConversationId {
        ConversationId(Digest::of(name))
    }

    #[tokio::test]
    async fn a_conversation_cannot_be_paused_until_its_last_request_has_ended() {
        let (running, both) = (Running::default(), HashSet::from([id("a"), id("b")]));
        let (first, second) = (running.begin_request(id("a")), running.begin_request(id("a")));
        drop(first);
        assert_eq!(running.pause(&both).await.err(), Some(id("a")));
        drop(second);
        assert!(running.pause(&both).await.is_ok());
    }

    #[tokio::test]
    async fn a_change_waits_only_for_its_own_conversations() {
        let (running, (end, ended)) = (Running::default(), tokio::sync::oneshot::channel::<()>());
        let _first = running.change(id("a"), ended);
        let mut second = running.change(id("a"), async {});
        running.change(id("b"), async {}).await.unwrap();
        assert!((&mut second).now_or_never().is_none());
        drop(end);
        second.await.unwrap();
    }

    #[test]
    fn a_summary_in_preparation_yields_unless_it_is_wanted() {
        let running = Running::default();
        let (replaced, wanted) = (running.begin_preparing(id("a")), running.begin_preparing(id("b")));
        running.make_way_unless(|preparing| preparing == id("b"));
        let unwanted = running.begin_preparing(id("c"));
        running.make_way();
        assert_eq!([replaced, wanted, unwanted].map(|stop| stop.is_cancelled()), [true, false, true]);
    }
}
