//! A request's claim on a backend, from admission until its reply ends.

use std::sync::Arc;

use super::Backend;
use super::llama::Errand;
use crate::digest::Digest;
use crate::plan::Ending;

/// Dropping it gives the claim up.
pub struct Ticket {
    pub(super) backend: Arc<Backend>,
    pub(super) model: String,
    pub(super) errand: Option<Errand>,
}

/// What the backend did for a request.
#[derive(Default)]
pub struct Receipt {
    pub backend: String,
    /// As the backend names it.
    pub model: String,
    /// Changes whenever the engine loses its whole cache.
    pub epoch: Digest,
    /// The longest prefix of the prompt that the engine was believed to hold, usable or not.
    pub held: usize,
    /// Tokens of the reply's cached count that were in fact read while this request waited.
    pub read_ahead: usize,
    pub changes: Vec<String>,
}

impl Ticket {
    pub fn backend(&self) -> &str {
        &self.backend.name
    }

    pub(super) fn controls(&self) -> &[(&'static str, String)] {
        self.errand.as_ref().map_or(&[], |errand| &errand.controls)
    }

    /// Sets how the request counts if the ticket is dropped.
    pub(super) fn expect(&mut self, ending: Ending) {
        self.errand.iter_mut().for_each(|errand| errand.ending = ending);
    }

    /// `None` leaves the ending as the response's status showed it: refused, or broken off.
    pub fn close(mut self, ending: Option<Ending>) -> Receipt {
        ending.inspect(|ending| self.expect(*ending));
        let controls = self.controls().iter().map(|(name, value)| format!("set {name} to {value}"));
        let mut receipt = Receipt {
            backend: self.backend.name.clone(),
            model: self.model.clone(),
            changes: controls.collect(),
            ..Receipt::default()
        };
        if let Some(errand) = &mut self.errand {
            if let Some(Ending::Answered { counts, .. }) = ending {
                receipt.read_ahead = errand.job.read.min(counts.cached.unwrap_or(0));
                errand.job.read -= receipt.read_ahead;
            }
            (receipt.epoch, receipt.held) = (errand.llama.epoch(), errand.job.held);
            receipt.changes.splice(..0, errand.job.notes.drain(..));
        }
        receipt
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.errand.take().is_some() {
            self.backend.nudge();
        }
    }
}
