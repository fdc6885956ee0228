//! What the same engine would have read without keepwarm: a second mirror, which is given only the clients' own requests.
//!
//! Nothing is tokenized for it. Each part of a prompt stands as a run of one made-up token, as long as the engine's counts
//! have shown that part to be.

use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};

use lru::LruCache;

use super::holding::Holding;
use super::maybe_cached::MaybeCached;
use super::mirror::{Mirror, User};
use super::{EngineProfile, Job, Past, Planner, Prompt, Token, checkpoints};
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::tree::SLACK;
use crate::wire::{ChatRequest, Habits, Message, Role};

const MOST_PARTS: NonZeroUsize = NonZeroUsize::new(32_768).expect("not zero");
/// A head is cut into parts of this many bytes, as heads often differ only in some lines.
const HEAD_PART: usize = 256;
/// What a message weighs beside its text.
const FRAME: usize = 16;

pub struct Bare {
    mirror: Mirror,
    maybe_cached: MaybeCached,
    /// When the last request on each slot ended.
    ends: Vec<Seconds>,
    /// The tokens of each part.
    sizes: LruCache<Digest, usize>,
    replies: Vec<Written>,
}

/// A reply that both mirrors hold, each after its own prompt.
struct Written {
    real: Weak<Prompt>,
    bare: Weak<Prompt>,
    name: Digest,
    start: usize,
}

/// A turn that the engine has answered.
pub struct Unaided<'a> {
    /// As the client would have sent it, and as the engine got it.
    pub own: &'a Arc<ChatRequest>,
    pub shown: &'a ChatRequest,
    pub reply: &'a Message,
    /// The engine's counts.
    pub prompt: usize,
    pub cached: Option<usize>,
    pub generated: usize,
    pub started: Seconds,
    pub ended: Seconds,
}

impl Bare {
    pub(super) fn new(profile: &EngineProfile, past: Past) -> Self {
        let (mirror, mut maybe_cached) = (Mirror::new(profile), MaybeCached::default());
        if past != Past::Unused {
            maybe_cached.raise();
        }
        let (ends, sizes) = (vec![0.0; mirror.slots.len()], LruCache::sparse(MOST_PARTS));
        Self { ends, mirror, maybe_cached, sizes, replies: Vec::new() }
    }

    /// The real engine has gone on from `source` to a prompt of `total` tokens. If it stopped within the reply there,
    /// that comes back as other tokens than were generated, and the bare engine would have stopped too.
    pub(super) fn note_echo(&mut self, source: &Holding, cached: usize, total: usize) {
        /// An engine steps back by a few tokens in any case.
        const STEP: usize = 8;

        let is_in_reply = cached + SLACK >= source.held && cached + STEP < total.min(source.len());
        let is_it =
            |one: &Written| is_in_reply && source.unseen > 0 && one.real.as_ptr() == Arc::as_ptr(&source.prompt);
        for Written { bare, name, start, .. } in self.replies.extract_if(.., |one| is_it(one)) {
            self.sizes.pop(&name);
            for holding in self.mirror.holdings_mut().filter(|holding| Arc::as_ptr(&holding.prompt) == bare.as_ptr()) {
                let (whole, held) = (holding.len(), holding.held.min(start + cached.saturating_sub(source.held)));
                (holding.held, holding.unseen) = (held, whole - held);
            }
        }
    }

    /// Parts that are new share what is left of `tokens`, or else go by `per_byte`.
    fn spell(&mut self, parts: &[(Digest, usize)], tokens: Option<usize>, per_byte: f64) -> Vec<Token> {
        let sizes = Vec::from_iter(parts.iter().map(|(name, _)| self.sizes.get(name).copied()));
        let known: usize = sizes.iter().flatten().sum();
        let bytes: usize =
            parts.iter().zip(&sizes).filter(|(_, size)| size.is_none()).map(|((_, bytes), _)| bytes).sum();
        let per_byte = tokens.map_or(per_byte, |tokens| tokens.saturating_sub(known) as f64 / bytes.max(1) as f64);
        let (mut spelt, mut owed) = (Vec::with_capacity(tokens.unwrap_or(known) + 1024), 0.0);
        for ((name, bytes), size) in parts.iter().zip(sizes) {
            let size = size.unwrap_or_else(|| {
                owed += *bytes as f64 * per_byte;
                let size = (owed as usize).max(1);
                owed -= size as f64;
                *self.sizes.get_or_insert(*name, || size)
            });
            spelt.extend(std::iter::repeat_n(token(*name), size));
        }
        spelt
    }
}

impl Planner {
    /// `None` if the engine may have held the conversation from before keepwarm met it.
    pub fn bare_read(&mut self, job: &Job, turn: &Unaided<'_>) -> Option<usize> {
        let real = job.prompt().filter(|prompt| prompt.request.is_some())?;
        let (bare, profile, habits) = (&mut self.bare, &self.profile, *real.habits.get()?);
        let run = self.runs.iter().find(|run| run.id == job.id);
        if let Some((source, cached)) = run.and_then(|run| run.landing.as_ref()?.source.as_ref()).zip(turn.cached) {
            bare.note_echo(source, cached, turn.prompt);
        }
        let mut own = parts(turn.shown, habits);
        let per_byte = turn.prompt as f64 / own.iter().map(|(_, bytes)| bytes).sum::<usize>() as f64;
        let mut tokens = bare.spell(&own, Some(turn.prompt), per_byte);
        if !std::ptr::eq(&**turn.own, turn.shown) {
            own = parts(turn.own, habits);
            tokens = bare.spell(&own, None, per_byte);
        }
        let (length, reply) = (tokens.len(), name(turn.reply, false, habits));
        tokens.extend(std::iter::repeat_n(token(reply), *bare.sizes.get_or_insert(reply, || turn.generated.max(1))));

        // It would have found busy the slots of the requests that were under way when it came.
        let is_full = bare.ends.iter().all(|end| *end > turn.started);
        for (slot, end) in bare.mirror.slots.iter_mut().zip(&bare.ends) {
            slot.user = (*end > turn.started && !is_full).then_some(User::Other { since: turn.started });
        }
        let (whole, prompt) = (tokens.len(), Prompt::of_tokens(tokens.into()));
        bare.replies.retain(|one| one.real.strong_count() > 0 && one.bare.strong_count() > 0);
        bare.replies.push(Written {
            real: Arc::downgrade(real),
            bare: Arc::downgrade(&prompt),
            name: reply,
            start: length,
        });
        let landing = bare.mirror.start(None, Holding::new(prompt, length, 0), profile)?;
        bare.ends[landing.slot] = turn.ended;
        let holding = bare.mirror.slots[landing.slot].holding.as_mut()?;
        holding.held = whole;
        if profile.reuse.needs_checkpoints() {
            let history = turn.own.history();
            let is_prompt = |message: &Message| message.role == Role::User;
            let prompts = [history.iter().position(is_prompt), history.iter().rposition(is_prompt)];
            let start_of = |at: usize| {
                own[..own.len() - history.len() + at].iter().filter_map(|(name, _)| bare.sizes.peek(name)).sum()
            };
            // Two prompts share their opening marker, which a sliding window needs to go on from there.
            let starts = Vec::from_iter(prompts.into_iter().flatten().map(start_of).map(|at: usize| at.max(1) - 1));
            checkpoints::note_read_past(&mut holding.checkpoints, landing.cached, length, &starts, profile.build);
        }
        let own = Prompt::of(turn.own.clone());
        let is_doubtful = bare.maybe_cached.covers(&own);
        bare.maybe_cached.settle(&own);
        (!is_doubtful).then_some(length - landing.cached)
    }
}

/// Each with its bytes, in the template's order.
fn parts(request: &ChatRequest, habits: Habits) -> Vec<(Digest, usize)> {
    let head = request.raw("tools").into_iter().chain(request.head().iter().map(|message| request.bytes_of(message)));
    let head =
        head.flat_map(|text| text.chunks(HEAD_PART)).map(|part| (Digest::of(part).then(request.options()), part.len()));
    let newest_prompt = request.history().iter().rposition(|message| message.role == Role::User).unwrap_or(0);
    let history = request.history().iter().enumerate();
    head.chain(history.map(|(at, one)| (name(one, at < newest_prompt, habits), one.weight + FRAME))).collect()
}

/// `is_closed` says that the person has spoken since, at which a template may write a reply otherwise.
fn name(message: &Message, is_closed: bool, habits: Habits) -> Digest {
    let is_thinking = message.role == Role::Assistant
        && match message.has_reasoning {
            true => !(is_closed && habits.drops_reasoning),
            false => !is_closed && habits.drops_empty_thinking,
        };
    if is_thinking { message.meaning.then(Digest::of([u8::from(message.has_reasoning)])) } else { message.meaning }
}

fn token(name: Digest) -> Token {
    name.as_ref().first_chunk().map_or(0, |bytes| Token::from_le_bytes(*bytes))
}
