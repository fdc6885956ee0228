//! All the backends: which one gets a request, and how long it waits when none is up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::header::HeaderMap;
use reqwest::{Method, Response};

use super::backend::Failure;
use super::{Backend, Ticket};
use crate::wire::ChatRequest;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Fleet {
    pub backends: Vec<Arc<Backend>>,
    pub wait: Duration,
}

/// A client's request, as it will go upstream.
pub struct Call {
    pub method: Method,
    /// With its query.
    pub route: String,
    pub headers: HeaderMap,
    pub work: Work,
}

pub enum Work {
    Chat(Arc<ChatRequest>),
    /// Takes a slot, but is not understood.
    Inference(Bytes),
    /// Takes no slot.
    Question(Bytes),
}

/// A response whose headers have arrived.
pub struct Sent {
    pub response: Response,
    pub ticket: Ticket,
}

#[derive(Debug, thiserror::Error)]
pub enum Unsent {
    #[error("{0}")]
    Unavailable(String),
    #[error("backend {backend} {cause}")]
    Lost { backend: String, cause: String },
}

impl Fleet {
    /// Tries again only while the request has never reached an engine.
    pub async fn send(&self, call: &Call) -> Result<Sent, Unsent> {
        let mut first_failure = None;
        loop {
            let mut faults = Vec::new();
            for backend in self.candidates(call) {
                match backend.send(call).await {
                    Ok(sent) => return Ok(sent),
                    Err(Failure::NotStarted(error)) => faults.push(format!("backend {} {error}", backend.name)),
                    Err(Failure::Lost(error)) => {
                        return Err(Unsent::Lost { backend: backend.name.clone(), cause: error.to_string() });
                    }
                }
            }
            if first_failure.get_or_insert_with(Instant::now).elapsed() >= self.wait {
                return Err(Unsent::Unavailable(faults.join("; ")));
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Those that list the model, or all if none does: engines answer to any name.
    fn candidates(&self, call: &Call) -> Vec<&Arc<Backend>> {
        let model = call.work.model().unwrap_or_default();
        let mut candidates: Vec<_> = self.backends.iter().filter(|backend| backend.serves(&model)).collect();
        if candidates.is_empty() {
            candidates.extend(&self.backends);
        }
        candidates.sort_by_key(|backend| backend.fault().is_some());
        candidates
    }
}

impl Work {
    pub(super) fn model(&self) -> Option<String> {
        #[derive(serde::Deserialize)]
        struct Named {
            model: String,
        }

        match self {
            Self::Chat(request) => request.get("model"),
            Self::Inference(body) | Self::Question(body) => {
                serde_json::from_slice::<Named>(body).ok().map(|named| named.model)
            }
        }
    }
}
