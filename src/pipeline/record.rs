//! Follows one chat request from its arrival, and records the turn however it ends.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use crate::clock::{self, Seconds};
use crate::conversation::History;
use crate::conversation::files::Step;
use crate::conversation::previous::Steadied;
use crate::digest::Digest;
use crate::engine::{EngineError, Receipt, Ticket};
use crate::plan::Ending;
use crate::server::App;
use crate::steady::SteadyRequest;
use crate::telemetry::{self, Source};
use crate::tree::{ConversationId, Kind, Lesson, MissReason, Path, Sighting, Trail};
use crate::turn::{Outcome, Purpose, Turn};
use crate::warm::Line;
use crate::wire::{ChatRequest, Counts, Message, Reply};

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Client,
    /// A client that says it is one.
    SubAgent,
    /// An agent's request for a summary.
    Compaction,
    Branch(ConversationId),
    Import,
}

/// Dropped unfinished, it records that the client hung up.
pub struct TurnRecorder {
    app: Arc<App>,
    pub request: Arc<ChatRequest>,
    pub path: Arc<Path>,
    outline: Digest,
    pub steadied: Steadied,
    /// What went upstream, and the newest fold in it.
    pub shown: (Arc<ChatRequest>, Option<Digest>),
    pub history: Option<History>,
    /// What was done to the request before it was sent.
    pub changes: Vec<String>,
    running: Option<Arc<()>>,
    pub conversation: ConversationId,
    sighting: Option<Sighting>,
    origin: Origin,
    kind: Kind,
    lessons: Vec<Lesson>,
    started: (Seconds, Instant),
    first_token: Option<Seconds>,
    pub ticket: Option<Ticket>,
    refusal: Option<Receipt>,
    reply: Reply,
    is_finished: bool,
    files: Option<Step>,
}

impl TurnRecorder {
    pub fn begin(app: Arc<App>, request: Arc<ChatRequest>, origin: Origin) -> Self {
        let started = (clock::now(), Instant::now());
        let path = app.path_of(&request);
        let outline = app.previous.outline(&path, &request);
        let trail = Trail::new(&path, &request, outline);
        let sighting = trail.recognise(|clue| app.memory.follow(clue));
        let conversation = match (origin, sighting) {
            (Origin::Branch(conversation), _) | (_, Some(Sighting { conversation, .. })) => conversation,
            (_, None) => ConversationId(Digest::random()),
        };
        let lessons = trail.lessons(conversation, sighting);
        app.memory.learn(&lessons);
        let kind = match origin {
            Origin::SubAgent => Kind::SubAgent,
            Origin::Compaction => Kind::Compaction,
            Origin::Client => Kind::of(&path, &request, |clue| app.memory.follow(clue).is_some()),
            Origin::Branch(_) | Origin::Import => Kind::Chat,
        };
        let (first_token, ticket, reply) = (None, None, Reply::default());
        Self {
            shown: (request.clone(), None),
            outline,
            steadied: Steadied { steady: Arc::new(SteadyRequest::as_it_came(request.clone())), earlier: None },
            history: None,
            refusal: None,
            changes: Vec::new(),
            running: Some(app.folding.begin_request(conversation)),
            app,
            request,
            path,
            conversation,
            sighting,
            origin,
            kind,
            lessons,
            started,
            first_token,
            ticket,
            reply,
            is_finished: false,
            files: None,
        }
    }

    pub fn is_known(&self) -> bool {
        self.sighting.is_some()
    }

    /// Its replies are known, but a message among them has changed.
    pub fn is_rewritten(&self) -> bool {
        self.sighting.is_some_and(|sighting| sighting.rewritten)
    }

    /// Only a person's own conversation takes commands.
    pub fn is_persons(&self) -> bool {
        self.origin == Origin::Client && self.kind == Kind::Chat
    }

    /// Starts a snapshot, if this is an agent's step in a watched folder.
    pub fn begin_snapshot(&mut self) {
        if self.is_persons() || self.kind == Kind::SubAgent {
            self.files = Step::begin(&self.app, self.conversation, &self.request, &self.path);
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
        let is_half = !self.reply.failed && !self.reply.is_complete(self.request.choices());
        is_half.then(|| if self.reply.is_blank() { EngineError::Garbled } else { EngineError::Unfinished })
    }

    /// Finishes as complete if the reply is.
    pub fn finish_or(&mut self, otherwise: Outcome) {
        self.finish(if self.reply.is_complete(self.request.choices()) { Outcome::Complete } else { otherwise });
    }

    pub fn finish(&mut self, outcome: Outcome) {
        if std::mem::replace(&mut self.is_finished, true) {
            return;
        }
        let (messages, mut counts) = (self.reply.messages(), self.reply.counts);
        let with_tool_call = messages.first().is_some_and(|message| message["tool_calls"].get(0).is_some());
        let ending = (outcome == Outcome::Complete).then_some(Ending::Answered { counts, with_tool_call });
        let receipt = self.ticket.take().map(|ticket| ticket.close(ending, counts)).or(self.refusal.take());
        counts.cached = receipt.as_ref().and_then(|receipt| receipt.cached);
        let miss = receipt.as_ref().and_then(|receipt| self.app.explain(self, counts, receipt));
        if let Some((receipt, reply)) = receipt.as_ref().zip(messages.first()).filter(|_| ending.is_some()) {
            self.follow_up(receipt, reply, miss.as_ref().map(|miss| miss.reason));
        }
        let mut changes = std::mem::take(&mut self.changes);
        let (backend, model) = match receipt {
            Some(receipt) => {
                changes.extend(receipt.changes);
                (receipt.backend.name.clone(), receipt.model)
            }
            // A command leaves the conversation at home on its backend.
            None => (
                self.history
                    .as_ref()
                    .filter(|_| outcome == Outcome::Command)
                    .and_then(History::home)
                    .unwrap_or("none".into()),
                "none".into(),
            ),
        };

        let texts = messages.iter().map(ToString::to_string);
        let replies: Vec<_> = texts.filter_map(|json| Some((json.clone(), Message::read(&json, 0).ok()?))).collect();
        self.files.iter().zip(&replies).for_each(|(step, (_, reply))| step.note_reply(reply));
        let mut lessons = std::mem::take(&mut self.lessons);
        // A summary comes back in the agent's next history, which does not continue the request for it.
        if outcome.has_reply() && self.kind != Kind::Compaction {
            let (known, trail) = (lessons.len(), Trail::new(&self.path, &self.request, self.outline));
            lessons.extend(replies.iter().flat_map(|(_, reply)| trail.lessons_of(reply, self.conversation)));
            let briefs = messages.iter().flat_map(|message| Kind::briefs(&self.path, message));
            lessons.extend(briefs.map(|clue| (clue, Some(self.conversation))));
            self.app.memory.learn(&lessons[known..]);
            if let Some((reply, (_, read))) = messages.first().zip(replies.first()) {
                self.app.previous.answered(&self.steadied.steady, reply, read);
            }
        }
        let turn = Turn {
            conversation: self.conversation,
            tenant: self.app.tenant.name.clone(),
            kind: self.kind,
            moves_leaf: !matches!((self.origin, self.sighting), (Origin::Branch(_), _) | (Origin::Compaction, Some(_))),
            steady: self.steadied.steady.clone(),
            path: self.path.clone(),
            replies,
            lessons,
            purpose: Purpose::Client,
            outcome,
            started: self.started.0,
            first_token: self.first_token,
            duration: self.elapsed(),
            counts,
            miss,
            backend,
            model,
            changes,
        };
        let (turn, metrics) = (Arc::new(turn), self.app.metrics.clone());
        self.app.store.record(turn.clone());
        match outcome {
            Outcome::Imported | Outcome::Command => {}
            // The one thread gets to this after it has sent the reply, and before it reads another request.
            Outcome::Complete => drop(tokio::spawn(async move { metrics.turn(&turn) })),
            _ => metrics.turn(&turn),
        }
        self.running = None;
    }

    /// Tells warming what this turn used, and what the conversation will want next.
    fn follow_up(&self, receipt: &Receipt, reply: &Value, miss: Option<MissReason>) {
        let (backend, id) = (&receipt.backend, self.conversation.0);
        if let Some(history) = self.history.as_ref().filter(|_| self.is_persons()) {
            let counts = self.reply.counts;
            history.prepare_after(reply, counts.prompt.unwrap_or(0) + counts.generated.unwrap_or(0));
        }
        if !backend.has_background_work() {
            return;
        }
        let used = backend.claim_warmed(id, &self.shown.0, receipt.cached.unwrap_or(0));
        telemetry::warmed_used(Source { backend: &backend.name, model: &receipt.model }, used);
        if let Origin::Branch(_) = self.origin {
            return backend.warm_again(id);
        }
        let goes_on = self.kind == Kind::Chat || reply["tool_calls"].get(0).is_some();
        let next = goes_on.then(|| Line::after(id, self.shown.0.clone(), reply, clock::now()));
        self.app.fleet.follow_up(backend, id, next, receipt.was_surprised || miss == Some(MissReason::Evicted));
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
