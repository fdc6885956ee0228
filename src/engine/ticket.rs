//! A request's claim on a backend, from its arrival there until its reply ends.

use std::sync::Arc;
use std::time::Instant;

use super::activity::{ActivityEntry, Reporter, Stage};
use super::drivers::{Claim, ClaimReport};
use super::{Backend, Call, Work};
use crate::clock::{self, Seconds};
use crate::digest::Digest;
use crate::plan::{Ending, Unaided};
use crate::turn::Purpose;
use crate::wire::{ChatRequest, Counts, Fields, Habits, Message};

/// A shorter wait is no queue.
const NOTICEABLE: Seconds = 0.05;

/// Dropping it gives the claim up.
pub struct Ticket {
    backend: Arc<Backend>,
    pub(super) model: String,
    pub(super) claim: Option<Box<dyn Claim>>,
    /// In place of the client's limits on the reply, which the engine has refused.
    pub(super) limits: Fields,
    request: Option<Arc<ChatRequest>>,
    /// It occupies the engine, unlike a question such as a list of models.
    is_client: bool,
    opened: Instant,
    /// Its number among the backend's requests, and whether others were there when it came.
    arrival: (u64, bool),
    first_token: Option<Seconds>,
    entry: Option<ActivityEntry>,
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
    pub restored: usize,
    /// See [`crate::tree::Footprint::work`].
    pub work: u64,
    /// Filled in by whoever asks [`Ticket::bare_read`].
    pub bare_read: Option<usize>,
    /// The time to read a token, as lately measured.
    pub pace: Option<Seconds>,
    /// Its wait behind other requests.
    pub queued: Option<Seconds>,
    /// The engine is known to hold nothing from before keepwarm met it.
    pub is_fresh: bool,
    /// The engine had much less cached than predicted, or the request has pushed out what was being kept warm.
    pub was_surprised: bool,
    /// `None` if the engine does not render.
    pub habits: Option<Habits>,
    pub changes: Vec<String>,
}

/// Enters a client's work in the backend's activity.
pub(super) fn listed(backend: &Backend, call: &Call) -> Option<ActivityEntry> {
    let purpose = if call.aside.is_some() { Purpose::Compact } else { Purpose::Client };
    match &call.work {
        Work::Question(_) => None,
        Work::Chat(request) => Some(backend.activities.enter(purpose, call.conversation.map(|id| (request, id)))),
        _ => Some(backend.activities.enter(purpose, None)),
    }
}

impl Ticket {
    pub(super) fn new(backend: Arc<Backend>, call: &Call) -> Self {
        let work = &call.work;
        let is_client = !matches!(work, Work::Question(_));
        let arrival = if is_client { backend.client_arrives() } else { (0, false) };
        let request = if let Work::Chat(request) = work { Some(request.clone()) } else { None };
        request.iter().for_each(|request| backend.recent().open(request));
        let entry = listed(&backend, call);
        Self {
            backend,
            model: String::new(),
            claim: None,
            limits: Fields::new(),
            request,
            is_client,
            opened: Instant::now(),
            arrival,
            first_token: None,
            entry,
        }
    }

    pub(super) fn reporter(&self) -> Reporter {
        self.entry.as_ref().map(ActivityEntry::reporter).unwrap_or_default()
    }

    pub(super) fn note_sending(&self) {
        self.reporter().sent(self.claim.as_ref().and_then(|claim| claim.outlook()));
    }

    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// The stream will end with a usage chunk that the client did not ask for.
    pub fn adds_usage(&self) -> bool {
        self.controls().iter().any(|(name, _)| *name == "stream_options")
    }

    /// The first token has arrived, so the prompt has been read.
    pub fn note_first_token(&mut self) {
        self.first_token = Some(self.opened.elapsed().as_secs_f64());
        self.reporter().enter(Stage::Writing);
        self.claim.iter().for_each(|claim| claim.note_prompt_read());
    }

    /// The tokens that the engine would have read for the client's `own` request, had there been no keepwarm.
    pub fn bare_read(
        &self,
        own: &Arc<ChatRequest>,
        shown: &ChatRequest,
        reply: &Message,
        counts: Counts,
    ) -> Option<usize> {
        let (claim, (prompt, generated), ended) =
            (self.claim.as_ref()?, counts.prompt.zip(counts.generated)?, clock::now());
        let started = ended - self.opened.elapsed().as_secs_f64();
        claim.bare_read(&Unaided { own, shown, reply, prompt, cached: counts.cached, generated, started, ended })
    }

    /// `None` leaves the ending as the response's status showed it: refused, or broken off.
    pub fn close(mut self, ending: Option<Ending>, counts: Counts) -> Receipt {
        ending.inspect(|ending| self.expect(*ending));
        let controls = self.controls().iter().chain(&self.limits);
        let controls: Vec<_> = controls.map(|(name, value)| format!("set {name} to {value}")).collect();
        let ClaimReport { epoch, held, cached, restored, foreign_uses, is_fresh, was_surprised, habits, mut changes } =
            match &self.claim {
                Some(claim) => claim.report(counts),
                None => ClaimReport { cached: counts.cached, ..ClaimReport::default() },
            };
        changes.extend(controls);
        let cached = cached.map(|cached| (cached - self.take_read_ahead(cached)).min(counts.prompt.unwrap_or(0)));
        let (whole, (number, had_company)) = (self.opened.elapsed().as_secs_f64(), self.arrival);
        let waited = self.first_token.unwrap_or(whole - counts.writing_seconds.unwrap_or(0.0));
        if let Some(request) = self.request.as_ref().filter(|_| ending.is_some()) {
            changes.extend(self.backend.note_answer(&self.model, request, Counts { cached, ..counts }, habits));
            let read = counts.prompt.zip(counts.cached).map(|(prompt, cached)| prompt.saturating_sub(cached));
            let reading = counts.reading_seconds.or(Some(waited).filter(|_| !had_company));
            self.backend.recent().note_times(read.zip(reading), whole);
            self.request = None;
        }
        let pace = self.backend.recent().pace();
        let read = counts.prompt.zip(cached).map(|(prompt, cached)| prompt - cached);
        let reading = read.zip(pace).map(|(read, pace)| read as f64 * pace).into_iter().chain(counts.reading_seconds);
        let queued =
            reading.reduce(f64::max).map(|reading| waited - reading).filter(|rest| had_company && *rest > NOTICEABLE);
        Receipt {
            backend: self.backend.clone(),
            model: self.model.clone(),
            epoch,
            held,
            cached,
            restored,
            work: number + foreign_uses,
            bare_read: None,
            pace,
            queued,
            is_fresh,
            was_surprised,
            habits,
            changes,
        }
    }

    /// How many of the `cached` tokens were read for this request. They no longer count as warming.
    fn take_read_ahead(&mut self, cached: usize) -> usize {
        let Some(read) = self.claim.as_mut().and_then(|claim| claim.read_ahead()) else { return 0 };
        let own = cached.min(*read);
        *read -= own;
        own
    }

    /// Fields to set in the request, as JSON texts.
    pub(super) fn fields(&self) -> Fields {
        let rewrites = self.claim.as_ref().map_or(&[][..], |claim| claim.rewrites());
        [self.controls(), rewrites, &self.limits].concat()
    }

    fn controls(&self) -> &[(&'static str, String)] {
        self.claim.as_ref().map_or(&[], |claim| claim.controls())
    }

    /// The engine has refused it before giving it a slot, whatever its status said.
    pub fn note_unread(&mut self) {
        self.expect(Ending::Refused);
    }

    /// Sets how the request counts if the ticket is dropped.
    pub(super) fn expect(&mut self, ending: Ending) {
        if let Some(claim) = &mut self.claim {
            claim.expect(ending);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.claim = None;
        if let Some(request) = self.request.as_ref().filter(|_| self.backend.fault().is_some()) {
            self.backend.recent().withdraw(request);
        }
        if self.is_client {
            self.backend.client_leaves();
        }
    }
}
