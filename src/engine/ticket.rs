//! A request's claim on a backend, from its arrival there until its reply ends.

use std::sync::Arc;
use std::time::Instant;

use super::activity::{ActivityEntry, Reporter, Stage};
use super::drivers::llama::OpenJob;
use super::drivers::sglang::Admission;
use super::{Backend, Call, Work};
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::plan::Ending;
use crate::store::Purpose;
use crate::wire::{ChatRequest, Counts};

/// Dropping it gives the claim up.
pub struct Ticket {
    backend: Arc<Backend>,
    pub(super) model: String,
    pub(super) hold: Hold,
    request: Option<Arc<ChatRequest>>,
    /// It occupies the engine, unlike a question such as a list of models.
    is_client: bool,
    opened: Instant,
    first_token: Option<Seconds>,
    entry: Option<ActivityEntry>,
}

pub enum Hold {
    None,
    Llama(OpenJob),
    Sglang(Admission),
}

/// What the backend did for a request.
pub struct Receipt {
    pub backend: Arc<Backend>,
    /// As the backend names it.
    pub model: String,
    /// Changes whenever the engine loses its whole cache.
    pub epoch: Digest,
    /// The longest prefix of the prompt that the engine was believed to hold, usable or not.
    pub held: usize,
    /// Without the tokens that were read for this request while it waited, which the engine counts as cached.
    pub cached: Option<usize>,
    /// The engine had much less cached than predicted.
    pub was_surprised: bool,
    pub changes: Vec<String>,
}

impl Ticket {
    pub(super) fn new(backend: Arc<Backend>, call: &Call) -> Self {
        let work = &call.work;
        let is_client = !matches!(work, Work::Question(_));
        if is_client {
            backend.client_arrives();
        }
        let request = if let Work::Chat(request) = work { Some(request.clone()) } else { None };
        request.iter().for_each(|request| backend.recent.lock().open(request));
        let purpose = if call.aside.is_some() { Purpose::Compact } else { Purpose::Client };
        let entry = is_client.then(|| backend.activities.enter(purpose, request.as_ref().zip(call.conversation)));
        Self {
            backend,
            model: String::new(),
            hold: Hold::None,
            request,
            is_client,
            opened: Instant::now(),
            first_token: None,
            entry,
        }
    }

    pub(super) fn reporter(&self) -> Reporter {
        self.entry.as_ref().map(ActivityEntry::reporter).unwrap_or_default()
    }

    pub(super) fn note_sending(&self) {
        self.reporter().sent(if let Hold::Llama(open) = &self.hold { open.outlook() } else { None });
    }

    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// The stream will end with a usage chunk that the client did not ask for.
    pub fn adds_usage(&self) -> bool {
        matches!(&self.hold, Hold::Sglang(admission) if !admission.controls.is_empty())
    }

    /// The first token has arrived, so the prompt has been read.
    pub fn note_first_token(&mut self) {
        self.first_token = Some(self.opened.elapsed().as_secs_f64());
        self.reporter().enter(Stage::Writing);
        if let Hold::Sglang(admission) = &self.hold {
            admission.has_read();
        }
    }

    /// `None` leaves the ending as the response's status showed it: refused, or broken off.
    pub fn close(mut self, ending: Option<Ending>, counts: Counts) -> Receipt {
        ending.inspect(|ending| self.expect(*ending));
        let controls: Vec<_> = self.controls().iter().map(|(name, value)| format!("set {name} to {value}")).collect();
        let (backend, model) = (self.backend.clone(), self.model.clone());
        let mut receipt = Receipt {
            backend,
            model,
            epoch: Digest::default(),
            held: 0,
            cached: counts.cached,
            was_surprised: false,
            changes: Vec::new(),
        };
        let mut none = 0;
        let read_ahead = match &mut self.hold {
            Hold::None => &mut none,
            Hold::Llama(open) => {
                (receipt.epoch, receipt.held) = (open.llama.epoch(), open.job.held);
                (receipt.was_surprised, receipt.changes) = (open.job.surprises > 0, open.job.notes.clone());
                &mut open.job.read
            }
            Hold::Sglang(admission) => {
                (receipt.epoch, receipt.changes) = (admission.epoch, admission.notes.clone());
                // Older versions give no count for a miss.
                receipt.cached = counts.cached.or(counts.prompt.filter(|_| admission.reports_cache).map(|_| 0));
                &mut admission.read
            }
        };
        // What is left of the reading is counted as warming when the hold is dropped.
        if let Some(cached) = &mut receipt.cached {
            let own = (*read_ahead).min(*cached);
            (*cached, *read_ahead) = ((*cached - own).min(counts.prompt.unwrap_or(0)), *read_ahead - own);
        }
        receipt.changes.extend(controls);
        if let Some(request) = self.request.as_ref().filter(|_| ending.is_some()) {
            let mut recent = self.backend.recent.lock();
            recent.answered(request, counts.prompt, counts.generated.unwrap_or(0));
            let read = counts.prompt.zip(counts.cached).map(|(prompt, cached)| prompt.saturating_sub(cached));
            recent
                .note_times(read.zip(counts.reading_seconds.or(self.first_token)), self.opened.elapsed().as_secs_f64());
            self.request = None;
        }
        receipt
    }

    /// Fields to add to the request, as JSON texts.
    pub(super) fn controls(&self) -> &[(&'static str, String)] {
        match &self.hold {
            Hold::None => &[],
            Hold::Llama(open) => &open.controls,
            Hold::Sglang(admission) => &admission.controls,
        }
    }

    /// Sets how the request counts if the ticket is dropped.
    pub(super) fn expect(&mut self, ending: Ending) {
        if let Hold::Llama(open) = &mut self.hold {
            open.ending = ending;
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.hold = Hold::None;
        if let Some(request) = self.request.as_ref().filter(|_| self.backend.fault().is_some()) {
            self.backend.recent.lock().withdraw(request);
        }
        if self.is_client {
            self.backend.client_leaves();
        }
    }
}
