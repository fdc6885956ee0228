//! Removes forgotten conversations from llama-server's slots and snapshot files.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::job::OpenJob;
use super::{Llama, snapshot_name};
use crate::engine::link::Link;
use crate::plan::{Goal, Gone, Snapshot};
use crate::store::{Notes, StoreError};

/// Takes them out of every backend's stored list of snapshots, and gives the files that remain, in words. This also
/// reaches backends that have been down since the start, or are no longer configured.
pub async fn forget_stored(notes: &Notes, gone: Gone) -> Result<Vec<String>, StoreError> {
    let mut remains = Vec::new();
    for (notes, file) in notes.erase("snapshot *", move |file: &mut Snapshot| gone.strip(file)).await? {
        if file.is_forgotten && file.bytes > 0 {
            let name = snapshot_name(&notes.get::<String>("tag").await.concat(), file.number);
            remains.push(format!(
                "The snapshot {name}, as backend {} could not empty it. keepwarm does so when that backend is next \
                     in use, or you can delete it from the engine's --slot-save-path.",
                notes.owner()
            ));
        }
    }
    Ok(remains)
}

impl Llama {
    /// Deletes the files that can be seen from here, and has the engine save an empty slot over the others.
    pub(super) async fn wipe(self: &Arc<Self>, link: &Link, stop: &CancellationToken) {
        let Some(gate) = stop.run_until_cancelled(self.gate.lock()).await else { return };
        let folder = self.known.lock().folder.clone().or(self.common.settings.slot_dir.clone().map(|folder| folder.0));
        if let Some(folder) = folder {
            self.planner
                .lock()
                .snapshot_files
                .delete_useless(|number| std::fs::remove_file(folder.join(self.file_name(number))).is_ok());
            self.store_file_list();
        }
        drop(gate);
        if let Err(error) = OpenJob::new(self.clone(), Goal::Forget).drive(&self.api(link, false), stop).await {
            tracing::debug!("forgetting is not finished: backend {} {error}", self.common.name);
        }
    }
}
