//! Takes forgotten conversations out of what is kept for the backends.

use std::time::Duration;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::Backend;
use crate::engine::Fleet;
use crate::engine::drivers::llama::snapshot_name;
use crate::plan::{Gone, Snapshot};
use crate::store::StoreError;

/// For a backend's other work to make way.
const PATIENCE: Duration = Duration::from_secs(60);

impl Fleet {
    /// Gives what remains, in words. It must not be dropped half-way.
    pub async fn forget(&self, gone: &Gone) -> Result<Vec<String>, StoreError> {
        let mut remains: Vec<_> =
            join_all(self.backends.iter().map(|backend| backend.forget(gone))).await.into_iter().flatten().collect();
        let Some(first) = self.backends.first() else { return Ok(remains) };
        // This also reaches backends that have been down since the start, or are no longer configured.
        let gone = gone.clone();
        for (notes, file) in first.notes.erase("snapshot *", move |file: &mut Snapshot| gone.strip(file)).await? {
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

    /// Rewrites the database that has the list of snapshots.
    pub async fn scrub(&self) -> Result<(), StoreError> {
        let Some(first) = self.backends.first() else { return Ok(()) };
        first.notes.scrub().await
    }
}

impl Backend {
    async fn forget(&self, gone: &Gone) -> Option<String> {
        let stop = CancellationToken::new();
        let work = async {
            let lines = self.schedule.lock().passing().filter(|_| gone.is_everything).collect::<Vec<_>>();
            for id in gone.owners.iter().chain(&lines) {
                self.release(*id).await;
            }
            self.recent.lock().retain(|request| !gone.covers(self.activities.owner(request)));
            self.clients.lock().1.cancel();
            let _turn = stop.run_until_cancelled(self.background.lock()).await;
            stop.run_until_cancelled(self.check()).await;
            let (link, llamas) = (self.link(), self.llamas.lock().values().cloned().collect::<Vec<_>>());
            join_all(llamas.iter().map(|llama| llama.forget(&link, gone, &stop))).await.into_iter().all(|done| done)
        };
        let mut work = std::pin::pin!(work);
        let is_certain = match tokio::time::timeout(PATIENCE, &mut work).await {
            Ok(is_certain) => is_certain,
            Err(_) => {
                stop.cancel();
                tokio::time::timeout(PATIENCE, work).await.unwrap_or(false)
            }
        };
        (!is_certain)
            .then(|| format!("Any snapshot that backend {} was writing: it was too busy to be asked.", self.name))
    }

    /// Empties the files that had to be left at the time.
    pub(super) async fn finish_forgetting(&self, stop: &CancellationToken) {
        for llama in self.llamas().into_iter().filter(|llama| llama.is_awake() && llama.has_forgotten_files()) {
            let _turn = self.background.lock().await;
            let Some(stop) = self.until_a_client(stop) else { return };
            llama.wipe(&self.link(), &stop).await;
        }
    }
}
