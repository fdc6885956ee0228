//! The snapshot of one model step. It is made while the engine works, and holds back only what the agent could act on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use tokio::task::JoinHandle;

use super::tell::{restores_in, tell};
use super::{PATIENCE, Place};
use crate::conversation::{History, Tenant};
use crate::digest::Digest;
use crate::store::{Moment, Occasion};
use crate::telemetry;
use crate::tree::ConversationId;
use crate::wire::Message;
use crate::workspace::{SnapshotId, Workspace};

pub struct Step {
    record: Arc<Record>,
    /// It goes on if the request ends first: it also tells what the step before did.
    job: Option<JoinHandle<()>>,
}

struct Record {
    tenant: Arc<Tenant>,
    id: Digest,
    conversation: ConversationId,
    began: Instant,
    is_settled: AtomicBool,
}

/// Tells the branch of restores that it does not know of, and begins the snapshot if its agent works in a watched folder.
pub async fn before_step(history: &History) -> Option<Step> {
    let History { tenant, conversation, .. } = history;
    let files = &tenant.files;
    if files.watched.read().is_empty() && restores_in(&history.log()).is_empty() {
        return None;
    }
    let place = Place::of(history).await;
    if let Place::Watched(name) = &place {
        files.working.lock().retain(|(id, _)| tenant.running.has_request(*id));
        files.working.lock().insert((*conversation, name.clone()));
        drop(tokio::time::timeout(PATIENCE, files.folder(name).restoring.lock()).await);
    }
    tell(history, place.clone()).await;
    match place {
        Place::Watched(name) => return Some(Step::begin(history, name)),
        Place::Unwatched(path) => tenant.store.record_absence(uncovered(history, path, "its folder was not watched")),
        Place::Unclear(_) => {}
    }
    None
}

fn uncovered(History { conversation, path, .. }: &History, folder: String, why: &str) -> Moment {
    let occasion = Occasion::Step { node: path.tip(), at: path.nodes.len(), reply: None };
    Moment {
        id: Digest::random(),
        conversation: *conversation,
        folder,
        occasion,
        snapshot: Err(why.into()),
        is_guess: false,
    }
}

impl Step {
    fn begin(history: &History, name: String) -> Self {
        let (tenant, folder) = (history.tenant.clone(), history.tenant.files.folder(&name));
        let moment = uncovered(history, name, "its snapshot was not finished");
        let (id, conversation, began) = (moment.id, moment.conversation, Instant::now());
        tenant.store.record_moment(moment);

        let record = Arc::new(Record { tenant, id, conversation, began, is_settled: false.into() });
        let pending = record.clone();
        let job = tokio::spawn(async move {
            let turn = folder.turn().await;
            if turn.is_ok() && !pending.is_settled.load(Ordering::SeqCst) {
                pending.settle(folder.work(Workspace::snapshot).await.map_err(|error| error.to_string()));
            }
        });
        Self { record, job: Some(job) }
    }

    /// Call before the agent gets anything that it can act on. A snapshot that ends later might hold its effects.
    pub async fn wait(&mut self) {
        let (Some(job), wait) = (self.job.take(), self.record.tenant.files.wait) else { return };
        _ = tokio::time::timeout(wait, job).await;
        let wait = humantime::format_duration(wait);
        self.record.settle(Err(format!("its snapshot was not ready within {wait} of the reply (files.wait)")));
    }

    /// By its reply a step is found again in a history whose earlier messages the client has rewritten.
    pub fn note_reply(&self, reply: &Message) {
        self.record.tenant.store.answer_moment(self.record.id, reply.meaning);
    }
}

impl Record {
    /// Only the first call counts.
    fn settle(&self, snapshot: Result<SnapshotId, String>) {
        if self.is_settled.swap(true, Ordering::SeqCst) {
            return;
        }
        telemetry::file_snapshot(snapshot.is_ok(), self.began.elapsed().as_secs_f64());
        if let Err(trouble) = &snapshot {
            tracing::warn!("conversation {}: a step's files are not covered: {trouble}", self.conversation.0.short());
        }
        self.tenant.store.settle_moment(self.id, snapshot);
    }
}
