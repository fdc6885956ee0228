//! A prompt as the planner knows it. Its tokens are asked for only when a decision needs them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::image;
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::wire::{ChatRequest, Habits, Role, canonical};

pub type Token = u32;

#[derive(Default)]
pub struct Prompt {
    /// `None` for bare tokens.
    pub request: Option<Arc<ChatRequest>>,
    /// For a prompt that is read ahead of its request: the messages expected after `request`, as JSON texts. Its
    /// tokens end where the next request's own words will begin.
    pub expected: Option<Vec<String>>,
    /// It is read ahead for the less likely way in which its conversation may go on.
    pub(super) is_long_shot: bool,
    /// For a question asked beside a conversation: how many of its messages the conversation will go on from.
    pub aside: Option<usize>,
    /// Its conversation, or its line. That decides only what is forgotten together.
    pub owner: OnceLock<Digest>,
    /// The template's, under this prompt's options.
    pub habits: OnceLock<Habits>,
    /// The request's own choice of LoRA adapters. What is cached under one choice is wrong under any other.
    pub adapter: Option<Digest>,
    /// For bare tokens with images among them: a request that starts with the same images.
    images: Option<Arc<ChatRequest>>,
    /// Empty if they cannot be known.
    tokens: OnceLock<Arc<[Token]>>,
    is_partial: AtomicBool,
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
        Arc::new(Self { adapter: adapter_of(request.raw("lora")), request: Some(request), aside, ..Self::default() })
    }

    /// Tokens that have the images of `like`, or the first few of them.
    pub(super) fn with_images(tokens: Arc<[Token]>, like: &Self) -> Arc<Self> {
        Arc::new(Self { tokens: tokens.into(), images: like.images(), ..Self::default() })
    }

    /// The request that has its images, if it may have any.
    pub(super) fn images(&self) -> Option<Arc<ChatRequest>> {
        let request = self.request.as_ref().or(self.images.as_ref());
        request.filter(|request| request.messages().iter().any(|message| message.has_media)).cloned()
    }

    /// See [`image::span`].
    pub(super) fn images_within(&self, len: usize) -> Range<usize> {
        self.images().map_or(0..0, |_| image::span(&self.tokens()[..len]))
    }

    /// The same request, to be measured anew.
    pub(super) fn unmeasured(&self) -> Arc<Self> {
        Arc::new(Self {
            request: self.request.clone(),
            aside: self.aside,
            owner: self.owner.clone(),
            habits: self.habits.clone(),
            adapter: self.adapter,
            answer: self.answer.clone(),
            ..Self::default()
        })
    }

    pub fn of_tokens(tokens: Arc<[Token]>) -> Arc<Self> {
        Arc::new(Self { tokens: tokens.into(), ..Self::default() })
    }

    /// What the engine will be given next, up to the words of `expected`'s stand-in.
    pub fn ahead(request: Arc<ChatRequest>, expected: Vec<String>) -> Arc<Self> {
        Arc::new(Self::expecting(request, expected))
    }

    /// As [`Self::ahead`], beside a likelier prompt for the same request, which it does not take over from.
    pub fn otherwise(request: &ChatRequest, expected: Vec<String>) -> Arc<Self> {
        Arc::new(Self { is_long_shot: true, ..Self::expecting(Arc::new(request.clone()), expected) })
    }

    fn expecting(request: Arc<ChatRequest>, expected: Vec<String>) -> Self {
        let adapter = adapter_of(request.raw("lora"));
        Self { request: Some(request), expected: Some(expected), adapter, ..Self::default() }
    }

    pub fn unknown() -> Arc<Self> {
        Self::unknown_under(None)
    }

    pub(super) fn hidden(&self) -> Arc<Self> {
        Arc::new(Self { tokens: OnceLock::from(Arc::default()), adapter: self.adapter, ..Self::default() })
    }

    /// `lora` is that field of its request.
    pub fn unknown_under(lora: Option<&[u8]>) -> Arc<Self> {
        Arc::new(Self { tokens: OnceLock::from(Arc::default()), adapter: adapter_of(lora), ..Self::default() })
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

    /// The tokens stop at an image whose size is not known, and the prompt goes on.
    pub fn is_partial(&self) -> bool {
        self.is_partial.load(Ordering::Relaxed)
    }

    pub fn set_partial(&self) {
        self.is_partial.store(true, Ordering::Relaxed);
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

    pub fn supersede(&self) {
        self.superseded.store(true, Ordering::Relaxed);
    }

    pub(super) fn reinstate(&self) {
        self.superseded.store(false, Ordering::Relaxed);
    }
}

/// The engine takes an empty list, or anything but a list, for the adapters that it was started with.
fn adapter_of(lora: Option<&[u8]>) -> Option<Digest> {
    let list: Vec<serde_json::Value> = serde_json::from_slice(lora?).ok()?;
    (!list.is_empty()).then(|| Digest::of_parts(list.into_iter().map(|entry| canonical(entry).to_string())))
}

/// The length of the common prefix.
pub fn shared(one: &[Token], other: &[Token]) -> usize {
    const STRIDE: usize = 256;
    let strides = one.chunks_exact(STRIDE).zip(other.chunks_exact(STRIDE)).take_while(|(a, b)| a == b).count();
    let start = strides * STRIDE;
    start + one[start..].iter().zip(&other[start..]).take_while(|(a, b)| a == b).count()
}
