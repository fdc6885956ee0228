//! The snapshot of one model step. It is made while the engine works, and holds back only what the agent could act on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use tokio::task::JoinHandle;

use crate::conversation::Tenant;
use crate::digest::Digest;
use crate::store::{Moment, Occasion};
use crate::telemetry;
use crate::tree::{ConversationId, Path};
use crate::wire::{ChatRequest, Message};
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

impl Step {
    /// `None` if the conversation has no watched folder.
    pub fn begin(
        tenant: &Arc<Tenant>,
        conversation: ConversationId,
        request: &ChatRequest,
        path: &Path,
    ) -> Option<Self> {
        if tenant.files.watched.read().is_empty() {
            return None;
        }
        let name = tenant.store.folder_of(conversation).ok()?.or_else(|| tenant.files.named_in(request))?;
        let is_watched = tenant.files.watched.read().iter().any(|one| one.folder == name);
        let (folder, id) = (is_watched.then(|| tenant.files.folder(&name))?, Digest::random());
        let occasion = Occasion::Step { node: path.tip(), at: path.nodes.len(), reply: None };
        let snapshot = Err("its snapshot was not finished".into());
        tenant.store.record_moment(Moment { id, conversation, folder: name, occasion, snapshot });

        let (tenant, began) = (tenant.clone(), Instant::now());
        let record = Arc::new(Record { tenant, id, conversation, began, is_settled: false.into() });
        let pending = record.clone();
        let job = tokio::spawn(async move {
            let turn = folder.turn().await;
            if turn.is_ok() && !pending.is_settled.load(Ordering::SeqCst) {
                pending.settle(folder.work(Workspace::snapshot).await.map_err(|error| error.to_string()));
            }
        });
        Some(Self { record, job: Some(job) })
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
