//! Ends the wait for an engine that hangs. How long a request takes says nothing, as a healthy prefill can be silent
//! for an hour, so the engine is asked for a sign of life beside it.

use std::future::pending;
use std::sync::Arc;

use futures_util::stream;
use reqwest::{Body, Response};

use super::Backend;
use crate::engine::link::{self, EngineError};

impl Backend {
    /// Waits for `work`, unless the engine freezes or `server.engine_timeout` passes.
    pub(super) async fn watching<T>(&self, work: impl Future<Output = T>) -> Result<T, EngineError> {
        let timed_out = async {
            let Some(limit) = self.timeout else { return pending().await };
            tokio::time::sleep(limit).await;
            EngineError::TimedOut(limit)
        };
        tokio::select! {
            biased;
            done = work => Ok(done),
            error = timed_out => Err(error),
            error = self.frozen() => Err(error),
        }
    }

    /// The same response, whose every chunk is waited for in that way.
    pub(super) fn watched(self: &Arc<Self>, response: Response) -> Response {
        let (status, headers) = (response.status(), response.headers().clone());
        let chunks = stream::try_unfold((self.clone(), response), async |(backend, mut response)| {
            let chunk = backend.watching(response.chunk()).await??;
            Ok::<_, EngineError>(chunk.map(|chunk| (chunk, (backend, response))))
        });
        link::response(status, headers, Body::wrap_stream(chunks))
    }

    /// Never ends for a server of unknown make: some answer nothing while they compute.
    async fn frozen(&self) -> EngineError {
        loop {
            tokio::time::sleep(self.frozen_after / 4).await;
            if self.answers_while_busy() && self.link().is_silent_for(self.frozen_after).await {
                return self.note_outage(EngineError::Frozen(self.frozen_after));
            }
        }
    }
}
