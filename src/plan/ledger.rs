//! The requests that a backend has lately been given: a rough picture of any engine's cache, with no tokenizer.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Rate;
use crate::clock::Seconds;
use crate::wire::ChatRequest;

const MOST_ENTRIES: usize = 32;
/// Each entry holds on to its request.
const MOST_BYTES: usize = 16 << 20;
/// Prose has more bytes to a token than this. Guesses are high, never low.
const MOST_BYTES_PER_TOKEN: f64 = 3.0;

pub struct Ledger {
    /// Oldest first, as in an LRU cache.
    entries: VecDeque<Entry>,
    /// Counts requests, to tell which came after a given moment.
    serial: u64,
    /// The serial of the newest entry that was dropped for lack of space here.
    dropped: u64,
    bytes_per_token: f64,
    reading: Rate,
    serving: Rate,
}

struct Entry {
    request: Arc<ChatRequest>,
    serial: u64,
    /// With the reply. A guess until the request has been answered.
    tokens: usize,
    is_answered: bool,
}

impl Default for Ledger {
    fn default() -> Self {
        let (reading, serving) = (Rate::guess(16.0, 0.032), Rate::guess(0.1, 1.0));
        Self {
            entries: VecDeque::new(),
            serial: 0,
            dropped: 0,
            bytes_per_token: MOST_BYTES_PER_TOKEN,
            reading,
            serving,
        }
    }
}

impl Ledger {
    pub fn open(&mut self, request: &Arc<ChatRequest>) {
        self.serial += 1;
        let tokens = self.guess_tokens(request.size());
        self.entries.push_back(Entry { request: request.clone(), serial: self.serial, tokens, is_answered: false });
        let bytes = |entries: &VecDeque<Entry>| entries.iter().map(|entry| entry.request.body().len()).sum::<usize>();
        while self.entries.len() > MOST_ENTRIES || (self.entries.len() > 1 && bytes(&self.entries) > MOST_BYTES) {
            self.dropped = self.entries.pop_front().map_or(0, |oldest| oldest.serial);
        }
    }

    pub fn answered(&mut self, request: &Arc<ChatRequest>, prompt: Option<usize>, generated: usize) {
        self.entries
            .retain(|old| Arc::ptr_eq(&old.request, request) || !old.is_answered || !request.extends(&old.request));
        for entry in self.entries.iter_mut().filter(|entry| Arc::ptr_eq(&entry.request, request)) {
            (entry.tokens, entry.is_answered) = (prompt.unwrap_or(entry.tokens) + generated, true);
        }
        if let Some(prompt) = prompt.filter(|_| request.messages().iter().all(|message| !message.has_media)) {
            self.bytes_per_token = (request.size() as f64 / prompt.max(1) as f64).clamp(0.5, MOST_BYTES_PER_TOKEN);
        }
    }

    /// The request never reached the engine.
    pub fn withdraw(&mut self, request: &Arc<ChatRequest>) {
        self.entries.retain(|entry| !Arc::ptr_eq(&entry.request, request));
    }

    pub fn note_times(&mut self, read: Option<(usize, Seconds)>, whole: Seconds) {
        read.filter(|(tokens, _)| *tokens >= super::WORTHWHILE)
            .inspect(|(tokens, took)| self.reading.note(*tokens as f64, *took));
        self.serving.note(1.0, whole);
    }

    /// The engine has lost its cache.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    pub fn guess_tokens(&self, bytes: usize) -> usize {
        (bytes as f64 / self.bytes_per_token) as usize
    }

    /// The size of the longest answered request that this one appends to.
    pub fn base(&self, request: &ChatRequest) -> usize {
        let is_base = |old: &ChatRequest| request.messages().len() > old.messages().len() && request.extends(old);
        let bases = self.entries.iter().filter(|entry| entry.is_answered && is_base(&entry.request));
        bases.map(|entry| entry.request.size()).max().unwrap_or_default()
    }

    /// When this backend would have read the request, given that it holds at least `held` bytes of it and has
    /// `queue` requests for each one that it can serve at once.
    pub fn delay(&self, request: &ChatRequest, held: usize, queue: f64) -> Seconds {
        let held = self.entries.iter().map(|entry| request.shared_size(&entry.request)).fold(held, usize::max);
        self.reading.of(self.guess_tokens(request.size().saturating_sub(held)) as f64) + self.serving.of(queue)
    }

    pub fn now(&self) -> u64 {
        self.serial
    }

    /// The tokens that have been used since `serial`, and so would outlast in an LRU cache what was used then.
    pub fn pressure_since(&self, serial: u64) -> usize {
        let newer = self.entries.iter().filter(|entry| entry.serial > serial).map(|entry| entry.tokens);
        if self.dropped > serial { usize::MAX / 2 } else { newer.sum() }
    }
}
