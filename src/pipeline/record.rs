//! Follows one chat request from its arrival, and records the turn however it ends.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::identify::{Identity, Lessons, Origin};
use crate::clock::{self, Seconds};
use crate::conversation::compaction::ahead;
use crate::conversation::files::Step;
use crate::conversation::gain::{self, Served};
use crate::conversation::miss::{self, Answered};
use crate::conversation::{History, Prompt, launches, settle_later};
use crate::engine::{EngineError, Receipt, Ticket};
use crate::plan::Ending;
use crate::steady::SteadyRequest;
use crate::telemetry::{self, Source};
use crate::tree::{Kind, MissReason};
use crate::turn::{Gain, Means, Outcome, Purpose, Turn};
use crate::warm::Line;
use crate::wire::{ChatRequest, Counts, Message, Reply};

/// Dropped unfinished, it records that the client hung up.
pub struct TurnRecorder {
    pub history: History,
    pub identity: Identity,
    /// The request that this one builds on.
    pub earlier: Option<Arc<SteadyRequest>>,
    /// What went upstream last.
    pub prompt: Option<Prompt>,
    /// Of the client's own text, where that is shorter.
    pub own_tokens: Option<usize>,
    /// What was done to the request before it was sent.
    pub changes: Vec<String>,
    /// The backend to record for a turn that reached none.
    pub home: Option<String>,
    /// The request before any messages were put back into it.
    pub sent: Arc<ChatRequest>,
    /// For a turn that keepwarm answers itself.
    pub gain: Option<Gain>,
    pub pace: Option<Seconds>,
    /// Why it has failed.
    pub error: Option<String>,
    pub ticket: Option<Ticket>,
    pub files: Option<Step>,
    /// `None` once the turn is finished.
    running: Option<Arc<()>>,
    started: (Seconds, Instant),
    first_token: Option<Seconds>,
    refusal: Option<Receipt>,
    reply: Reply,
}

impl TurnRecorder {
    pub fn begin(history: History, mut identity: Identity) -> Self {
        Self {
            changes: std::mem::take(&mut identity.changes),
            running: Some(history.tenant.running.begin_request(history.conversation)),
            sent: history.request.clone(),
            gain: None,
            pace: None,
            error: None,
            history,
            identity,
            earlier: None,
            prompt: None,
            own_tokens: None,
            home: None,
            ticket: None,
            files: None,
            started: (clock::now(), Instant::now()),
            first_token: None,
            refusal: None,
            reply: Reply::default(),
        }
    }

    /// Call before passing on what has been absorbed, and before the reply's end.
    pub async fn wait_for_snapshot(&mut self, is_end: bool) {
        if let Some(step) = self.files.as_mut().filter(|_| is_end || self.reply.is_actionable()) {
            step.wait().await;
        }
    }

    pub fn refused_by(&mut self, ticket: Ticket) {
        self.refusal = Some(ticket.close(None, Counts::default()));
    }

    /// Finishes with a reply of keepwarm's own.
    pub fn answer(&mut self, pages: &[Value]) {
        pages.iter().for_each(|page| self.reply.absorb(page.to_string().as_bytes()));
        self.finish(Outcome::Command);
    }

    /// Takes in the data of one event. The closing one finishes the turn before the client can send its next.
    pub fn absorb_event(&mut self, data: &[u8]) {
        self.reply.absorb(data);
        if self.first_token.is_none() && self.reply.has_begun() {
            self.first_token = Some(self.elapsed());
            self.ticket.iter_mut().for_each(Ticket::note_first_token);
        }
        if self.reply.done {
            self.finish_or(Outcome::Cut);
        }
    }

    /// Takes in a response that was not streamed. Its first token is timed by what the engine says of the rest.
    pub fn absorb_whole(&mut self, body: &[u8]) {
        self.reply.absorb(body);
        let writing = self.reply.counts.writing_seconds.unwrap_or(0.0);
        self.first_token = self.reply.has_begun().then(|| (self.elapsed() - writing).max(0.0));
        self.finish_or(Outcome::Cut);
    }

    pub fn has_heard_sense(&self) -> bool {
        !self.reply.is_blank()
    }

    /// What is wrong with a stream that has ended, unless the engine has said so itself.
    pub fn fault(&self) -> Option<EngineError> {
        let is_half = self.reply.error.is_none() && !self.reply.is_complete(self.history.request.choices());
        is_half.then(|| if self.reply.is_blank() { EngineError::Garbled } else { EngineError::Unfinished })
    }

    /// Finishes as complete if the reply is.
    pub fn finish_or(&mut self, otherwise: Outcome) {
        self.finish(if self.reply.is_complete(self.history.request.choices()) { Outcome::Complete } else { otherwise });
    }

    pub fn finish(&mut self, outcome: Outcome) {
        let Some(_running) = self.running.take() else { return };
        let (messages, mut counts) = (self.reply.messages(), self.reply.counts);
        let with_tool_call = messages.first().is_some_and(|message| message["tool_calls"].get(0).is_some());
        let ending = (outcome == Outcome::Complete).then_some(Ending::Answered { counts, with_tool_call });
        let texts = messages.iter().map(ToString::to_string);
        let replies: Vec<_> = texts.filter_map(|json| Some((json.clone(), Message::read(&json, 0).ok()?))).collect();
        let answered = self.prompt.as_ref().zip(replies.first().filter(|_| ending.is_some()));
        let own = answered.map(|(prompt, _)| gain::unaided(&self.history, &self.sent, &prompt.shown));
        let receipt = self.ticket.take().map(|ticket| {
            let both = own.as_ref().zip(answered);
            let bare_read =
                both.and_then(|(own, (prompt, (_, reply)))| ticket.bare_read(own, &prompt.shown, reply, counts));
            Receipt { bare_read, ..ticket.close(ending, counts) }
        });
        let (receipt, mut miss) = (receipt.or(self.refusal.take()), None);
        counts.cached = receipt.as_ref().and_then(|receipt| receipt.cached);
        if let Some((receipt, prompt)) = receipt.as_ref().zip(self.prompt.as_ref()) {
            let (history, earlier, reply) = (&self.history, self.earlier.as_deref(), messages.first());
            let is_known = self.identity.sighting.is_some();
            let is_edited = self.identity.lineage.rewritten.as_ref().is_some_and(|old| old.first_edit().is_some());
            miss = miss::explain(Answered { history, is_known, is_edited, earlier, prompt, reply, counts, receipt });
            if let Some((reply, own)) = reply.zip(own.as_ref()) {
                let (shown, earlier) = (&prompt.shown, earlier.filter(|_| Arc::ptr_eq(own, &self.sent)));
                let warmed = self.follow_up(receipt, shown, reply, miss.as_ref().map(|miss| miss.reason));
                self.gain =
                    counts.prompt.and_then(|prompt| gain::of(Served { own, shown, earlier, prompt, receipt, warmed }));
            }
        }
        let (pace, queued) = receipt.as_ref().map_or((self.pace, None), |receipt| (receipt.pace, receipt.queued));
        let fault = (outcome == Outcome::Cut).then(|| match &self.reply.error {
            Some(said) => format!("failed in the middle of the reply: {said}"),
            None => self.fault().unwrap_or(EngineError::Unfinished).to_string(),
        });
        let error =
            self.error.take().or(fault.map(|fault| format!("the engine {fault}"))).filter(|_| !outcome.has_reply());
        let mut changes = std::mem::take(&mut self.changes);
        let (backend, model) = match receipt {
            Some(receipt) => {
                changes.extend(receipt.changes);
                (receipt.backend.name.clone(), receipt.model)
            }
            None => (self.home.take().unwrap_or("none".into()), "none".into()),
        };

        self.files.iter().zip(&replies).for_each(|(step, (_, reply))| step.note_reply(reply));
        let whole = messages.iter().zip(replies.iter().map(|(_, reply)| reply)).filter(|_| outcome.has_reply());
        let Lessons { clues: lessons, written } = self.identity.learn(&self.history, &Vec::from_iter(whole));
        let (History { tenant, conversation, steady, path, .. }, identity) = (&self.history, &self.identity);
        let turn = Turn {
            conversation: *conversation,
            tenant: tenant.account.name.clone(),
            kind: identity.kind,
            moves_leaf: !matches!(
                (identity.origin, identity.sighting),
                (Origin::Branch(_), _) | (Origin::Compaction, Some(_))
            ),
            steady: steady.clone(),
            path: path.clone(),
            replies,
            lessons,
            written,
            purpose: Purpose::Client,
            outcome,
            started: self.started.0,
            first_token: self.first_token,
            duration: self.elapsed(),
            counts,
            miss,
            gain: self.gain,
            pace,
            queued,
            error,
            backend,
            model,
            changes,
        };
        let (turn, metrics) = (Arc::new(turn), tenant.metrics.clone());
        tenant.store.record(turn.clone(), Some(self.history.log.unsaved.clone()));
        match outcome {
            Outcome::Imported => {}
            Outcome::Command => metrics.gain(&turn),
            // The serving thread gets to this before it reads another request, and for most only after the reply.
            Outcome::Complete => drop(tokio::spawn(async move { metrics.turn(&turn) })),
            _ => metrics.turn(&turn),
        }
    }

    /// Tells warming what this turn used, and what the conversation will want next. Gives what it used.
    fn follow_up(
        &self,
        receipt: &Receipt,
        shown: &Arc<ChatRequest>,
        reply: &Value,
        miss: Option<MissReason>,
    ) -> (usize, Means) {
        let (backend, id) = (&receipt.backend, self.history.conversation.0);
        if self.identity.is_persons() {
            let counts = self.reply.counts;
            let prompt = counts.prompt.unwrap_or(0).min(self.own_tokens.unwrap_or(usize::MAX));
            if !ahead::prepare_after(&self.history, reply, (prompt + counts.generated.unwrap_or(0), shown.size())) {
                settle_later::if_piled_up(&self.history, reply);
            }
        }
        if !backend.has_background_work() {
            return (0, Means::ReadAhead);
        }
        if self.identity.is_persons() {
            launches::note_turn(&self.history, self.identity.sighting.is_none());
        }
        let used = backend.claim_warmed(id, shown, receipt.cached.unwrap_or(0));
        telemetry::warmed_used(Source { backend: &backend.name, model: &receipt.model }, used.0);
        if let Origin::Branch(_) = self.identity.origin {
            backend.warm_again(id);
            return used;
        }
        let goes_on = self.identity.kind == Kind::Chat || reply["tool_calls"].get(0).is_some();
        let on_loss = settle_later::on_loss(&self.history, reply);
        let next = goes_on.then(|| Line { on_loss, ..Line::after(id, shown.clone(), reply, clock::now()) });
        self.history.tenant.fleet.follow_up(
            backend,
            id,
            next,
            receipt.was_surprised || matches!(miss, Some(MissReason::Evicted | MissReason::Unexplained)),
        );
        used
    }

    fn elapsed(&self) -> Seconds {
        self.started.1.elapsed().as_secs_f64()
    }
}

impl Drop for TurnRecorder {
    fn drop(&mut self) {
        self.finish_or(Outcome::Cancelled);
    }
}
