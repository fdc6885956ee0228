//! Takes forgotten conversations out of what is kept for the backends.

use std::time::Duration;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::Backend;
use crate::engine::Fleet;
use crate::engine::drivers::forget_stored;
use crate::plan::Gone;
use crate::store::StoreError;

/// For a backend's other work to make way.
const PATIENCE: Duration = Duration::from_secs(60);

impl Fleet {
    /// Gives what remains, in words. It must not be dropped half-way.
    pub async fn forget(&self, gone: &Gone) -> Result<Vec<String>, StoreError> {
        let mut remains: Vec<_> =
            join_all(self.backends.iter().map(|backend| backend.forget(gone))).await.into_iter().flatten().collect();
        let Some(first) = self.backends.first() else { return Ok(remains) };
        remains.extend(forget_stored(&first.common.notes, gone.clone()).await?);
        Ok(remains)
    }

    /// Rewrites the database that has the list of snapshots.
    pub async fn scrub(&self) -> Result<(), StoreError> {
        let Some(first) = self.backends.first() else { return Ok(()) };
        first.common.notes.scrub().await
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
            self.recent().retain(|request| !gone.covers(self.activities.owner(request)));
            self.clients.lock().1.cancel();
            let _turn = stop.run_until_cancelled(self.background.lock()).await;
            stop.run_until_cancelled(self.check()).await;
            let link = self.link();
            let forgotten = join_all(self.drivers.all().into_iter().map(|driver| driver.forget(&link, gone, &stop)));
            forgotten.await.into_iter().all(|done| done)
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
        for driver in self.drivers_in_use().filter(|driver| driver.can_finish_forgetting()) {
            let _turn = self.background.lock().await;
            let Some(stop) = self.until_a_client(stop) else { return };
            driver.finish_forgetting(&self.link(), &stop).await;
        }
    }
}
