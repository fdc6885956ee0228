//! Removes forgotten conversations from one llama-server's slots and snapshot files.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Llama, OpenJob};
use crate::clock;
use crate::engine::link::Link;
use crate::plan::{Goal, Gone};

impl Llama {
    /// False if the engine's other work did not let it begin before `stop`.
    pub async fn forget(self: &Arc<Self>, link: &Link, gone: &Gone, stop: &CancellationToken) -> bool {
        // A job that is between its ops may be in the middle of saving one of them.
        let gate = stop.run_until_cancelled(self.gate.lock()).await;
        self.planner.lock().forget(gone);
        self.store_file_list();
        let is_certain = gate.map(drop).is_some();
        self.wipe(link, stop).await;
        is_certain
    }

    pub fn has_forgotten_files(&self) -> bool {
        !self.planner.lock().snapshot_files.forgotten(clock::now()).is_empty()
    }

    /// Deletes the files that can be seen from here, and has the engine save an empty slot over the others.
    pub async fn wipe(self: &Arc<Self>, link: &Link, stop: &CancellationToken) {
        let Some(gate) = stop.run_until_cancelled(self.gate.lock()).await else { return };
        let folder = self.known.lock().folder.clone().or(self.settings.slot_dir.clone().map(|folder| folder.0));
        if let Some(folder) = folder {
            self.planner
                .lock()
                .snapshot_files
                .delete_useless(|number| std::fs::remove_file(folder.join(self.file_name(number))).is_ok());
            self.store_file_list();
        }
        drop(gate);
        if let Err(error) = OpenJob::open(self.clone(), Goal::Forget).drive(&self.api(link, false), stop).await {
            tracing::debug!("forgetting is not finished: backend {} {error}", self.name);
        }
    }
}
