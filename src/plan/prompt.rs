//! A prompt as the planner knows it. Its tokens are asked for only when a decision needs them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use crate::clock::Seconds;
use crate::digest::Digest;
use crate::wire::{ChatRequest, Habits, Role};

pub type Token = u32;

#[derive(Default)]
pub struct Prompt {
    /// `None` for bare tokens.
    pub request: Option<Arc<ChatRequest>>,
    /// For a prompt that is read ahead of its request: the messages expected after `request`, as JSON texts. Its
    /// tokens end where the next request's own words will begin.
    pub expected: Option<Vec<String>>,
    /// For a question asked beside a conversation: how many of its messages the conversation will go on from.
    pub aside: Option<usize>,
    /// Its conversation, or its line. That decides only what is forgotten together.
    pub owner: OnceLock<Digest>,
    /// The template's, under this prompt's options.
    pub habits: OnceLock<Habits>,
    /// Those before the first image, if there is one. Empty if they cannot be known.
    tokens: OnceLock<Arc<[Token]>>,
    head: OnceLock<usize>,
    resume: OnceLock<usize>,
    /// When it was answered, and whether with a tool call.
    answer: OnceLock<(Seconds, bool)>,
    superseded: AtomicBool,
}

/// Something about a prompt that only the engine's template and tokenizer can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Tokens,
    /// How many tokens every conversation with this head starts with.
    Head,
    /// How many tokens the conversation's next request will start with, whatever the reply and however it is echoed.
    Resume,
}

impl Prompt {
    pub fn of(request: Arc<ChatRequest>) -> Arc<Self> {
        Self::beside(request, None)
    }

    pub fn beside(request: Arc<ChatRequest>, aside: Option<usize>) -> Arc<Self> {
        Arc::new(Self { request: Some(request), aside, ..Self::default() })
    }

    pub fn of_tokens(tokens: Arc<[Token]>) -> Arc<Self> {
        Arc::new(Self { tokens: tokens.into(), ..Self::default() })
    }

    /// What the engine will be given next, up to the words of `expected`'s stand-in.
    pub fn ahead(request: Arc<ChatRequest>, expected: Vec<String>) -> Arc<Self> {
        Arc::new(Self { request: Some(request), expected: Some(expected), ..Self::default() })
    }

    pub fn unknown() -> Arc<Self> {
        Self::of_tokens(Arc::default())
    }

    pub fn tokens(&self) -> &[Token] {
        self.tokens.get().map_or(&[], |tokens| tokens)
    }

    pub fn set_tokens(&self, tokens: Vec<Token>) {
        self.tokens.get_or_init(|| tokens.into());
    }

    pub fn set_mark(&self, mark: Mark, position: usize) {
        match mark {
            Mark::Tokens => self.set_tokens(Vec::new()),
            Mark::Head => _ = self.head.set(position),
            Mark::Resume => _ = self.resume.set(position),
        }
    }

    pub fn mark(&self, mark: Mark) -> Option<usize> {
        match mark {
            Mark::Tokens => self.tokens.get().map(|tokens| tokens.len()),
            Mark::Head => self.head.get().copied(),
            Mark::Resume => self.resume.get().copied(),
        }
    }

    pub(super) fn habits(&self) -> Habits {
        self.habits.get().copied().unwrap_or_default()
    }

    pub fn set_answered(&self, when: Seconds, with_tool_call: bool) {
        self.answer.get_or_init(|| (when, with_tool_call));
    }

    pub(super) fn answered_at(&self) -> Option<Seconds> {
        self.answer.get().map(|(when, _)| *when)
    }

    /// `None` until there is an answer.
    pub fn awaits_tool_result(&self) -> Option<bool> {
        self.answer.get().map(|(_, with_tool_call)| *with_tool_call)
    }

    /// The tokens stop at an image, and the prompt goes on.
    pub fn is_partial(&self) -> bool {
        self.request.as_ref().is_some_and(|request| request.messages().iter().any(|message| message.has_media))
    }

    /// Its conversation has moved on, so whatever the newer prompt does not share is of no further use.
    pub(super) fn is_superseded(&self) -> bool {
        self.superseded.load(Ordering::Relaxed)
    }

    /// Whether this is `earlier`, or a later state of its conversation. One request under other tools is not that yet:
    /// agents ask side questions so, and then go on as before.
    pub(super) fn takes_over(&self, earlier: &Self) -> bool {
        let has_moved_on = |new: &ChatRequest, old: &ChatRequest| {
            let replies = || new.history()[old.history().len()..].iter().filter(|one| one.role == Role::Assistant);
            new.continues(old) && (new.tools() == old.tools() || replies().count() > 1)
        };
        let requests = self.request.as_ref().zip(earlier.request.as_ref());
        std::ptr::eq(self, earlier)
            || requests.is_some_and(|(new, old)| Arc::ptr_eq(new, old) || has_moved_on(new, old))
    }

    pub(super) fn supersede(&self) {
        self.superseded.store(true, Ordering::Relaxed);
    }

    pub(super) fn reinstate(&self) {
        self.superseded.store(false, Ordering::Relaxed);
    }
}

/// The length of the common prefix.
pub fn shared(one: &[Token], other: &[Token]) -> usize {
    const STRIDE: usize = 256;
    let strides = one.chunks_exact(STRIDE).zip(other.chunks_exact(STRIDE)).take_while(|(a, b)| a == b).count();
    let start = strides * STRIDE;
    start + one[start..].iter().zip(&other[start..]).take_while(|(a, b)| a == b).count()
}
