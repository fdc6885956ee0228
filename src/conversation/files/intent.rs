//! Makes a restore all or nothing. Its plan is stored before a file is touched, and removed in the write that tells the
//! log of its end. One that is still stored was cut short, and is taken back.

use std::sync::Arc;

use super::Folder;
use crate::conversation::{Error, Tenant};
use crate::store::{Intent, StoreError};
use crate::workspace::{Plan, Untouched};

impl Tenant {
    /// Call before any request is served.
    pub(super) async fn take_back_unfinished(&self) -> Result<(), StoreError> {
        for intent in self.store.run(Intent::all).await? {
            // It is logged, and tried again before the folder's next restore.
            _ = take_back(self, &self.files.folder(&intent.folder), intent).await;
        }
        Ok(())
    }
}

/// Call in the folder's turn.
pub async fn take_back(tenant: &Tenant, folder: &Arc<Folder>, intent: Intent) -> Result<(), Error> {
    let Intent { id, conversation, folder: path, before, plan } = intent;
    let (conversation, before) = (conversation.0.short(), before.short());
    let attempt = async {
        let plan: Plan = serde_json::from_str(&plan).map_err(StoreError::from)?;
        let left = folder.work(move |workspace| workspace.take_back(&plan, id)).await?;
        tracing::warn!(
            "conversation {conversation}: a restore of {path} was cut short, and has been taken back. The files are as \
             they were before it (snapshot {before}), and so is the conversation"
        );
        for Untouched { path: file, reason } in left {
            tracing::warn!("left as it is, in {path}: {file}: {reason}");
        }
        Ok::<_, Error>(tenant.store.run(move |db| Intent::end(db, id)).await?)
    };
    attempt.await.inspect_err(|error| {
        tracing::error!(
            "conversation {conversation}: a restore of {path} was cut short, and taking it back has failed: {error}. \
             keepwarm tries again at its next start, and before the folder's next restore"
        );
    })
}
