//! The requests that a backend has lately been given: a rough picture of any engine's cache, with no tokenizer.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{Rate, RouteCost, TOKENS_PER_IMAGE};
use crate::clock::Seconds;
use crate::wire::{ChatRequest, Habits, Role};

const MOST_ENTRIES: usize = 32;
/// Each entry holds on to its request.
const MOST_BYTES: usize = 16 << 20;
/// Prose has more bytes to a token than this. Guesses are high, never low.
const MOST_BYTES_PER_TOKEN: f64 = 3.0;
/// Bytes to a token, in the densest and in the sparsest of usual texts.
const DENSE: usize = 2;
pub const SPARSE: usize = 8;
/// A count this far below a request's size is of something else, such as the uncached tokens alone.
const UNBELIEVABLE_BYTES_PER_TOKEN: usize = 16;

pub struct RecentRequests {
    /// Oldest first, as in an LRU cache.
    entries: VecDeque<Entry>,
    /// Counts requests, to tell which came after a given moment.
    serial: u64,
    /// The serial of the newest entry that was dropped for lack of space here.
    dropped: u64,
    /// As last reported.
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
    /// As the engine reported it, or a high guess if it has cut the prompt.
    prompt: Option<usize>,
}

/// The start of a request, as far as the engine has counted it in an earlier one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counted {
    pub messages: usize,
    tokens: usize,
}

/// What an engine's count of a prompt comes to, beside its count of an earlier one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Count {
    Whole(usize),
    /// It may be of the uncached tokens alone. If it was a cut, the next count will show that.
    AtLeast(usize),
    /// The engine has left something out.
    Cut(usize),
}

impl Count {
    pub fn tokens(self) -> usize {
        let (Self::Whole(tokens) | Self::AtLeast(tokens) | Self::Cut(tokens)) = self;
        tokens
    }
}

impl Counted {
    /// `habits` are the template's, where the engine has shown them.
    pub fn judge(self, request: &ChatRequest, reported: usize, habits: Option<Habits>) -> Count {
        /// The least factor by which a count of the uncached tokens alone is taken to fall.
        const STEEP: usize = 3;

        let (old, new) = request.messages().split_at(self.messages);
        if old.is_empty() || reported >= self.tokens + usize::from(!new.is_empty()) {
            return Count::Whole(reported);
        }
        // Some templates show only the newest step of a tool loop with its reasoning, which may be in its text.
        let step = old.iter().rfind(|message| message.role != Role::Tool).filter(|step| step.role == Role::Assistant);
        let dropped = step.map_or(0, |step| request.bytes_of(step).len().saturating_sub(step.weight) / DENSE);
        let added = new.iter().map(|message| message.weight).sum::<usize>() / SPARSE;
        let habits = habits.unwrap_or(Habits { drops_empty_thinking: true, ..Habits::assumed(request) });
        if reported + dropped > self.tokens + added || habits.rewrites(request, self.messages) {
            Count::Whole(reported)
        } else if reported < self.tokens / STEEP && (new.is_empty() || reported <= request.size_from(old.len()) / DENSE)
        {
            Count::AtLeast(self.tokens)
        } else {
            Count::Cut(reported)
        }
    }
}

impl Default for RecentRequests {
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

impl RecentRequests {
    pub fn open(&mut self, request: &Arc<ChatRequest>) {
        self.serial += 1;
        let tokens = self.guess_tokens(request.size());
        self.entries.push_back(Entry {
            request: request.clone(),
            serial: self.serial,
            tokens,
            is_answered: false,
            prompt: None,
        });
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
            entry.prompt = prompt;
        }
        if let Some(prompt) = prompt.filter(|_| request.messages().iter().all(|message| !message.has_media)) {
            self.bytes_per_token = (request.size() as f64 / prompt.max(1) as f64).clamp(0.5, 8.0);
        }
    }

    /// The engine has cut the request, so its count says nothing of the whole, and perhaps nor did the last few.
    pub fn answered_in_part(&mut self, request: &Arc<ChatRequest>, generated: usize) {
        let has_media = request.messages().iter().any(|message| message.has_media);
        let by_size = if has_media { 0 } else { self.guess_tokens(request.size()) };
        self.answered(request, Some(self.estimate(request).max(by_size)), generated);
    }

    /// The request never reached the engine.
    pub fn withdraw(&mut self, request: &Arc<ChatRequest>) {
        self.entries.retain(|entry| !Arc::ptr_eq(&entry.request, request));
    }

    pub fn retain(&mut self, stays: impl Fn(&Arc<ChatRequest>) -> bool) {
        self.entries.retain(|entry| stays(&entry.request));
    }

    pub fn note_times(&mut self, read: Option<(usize, Seconds)>, whole: Seconds) {
        read.filter(|(tokens, _)| *tokens >= super::WORTHWHILE)
            .inspect(|(tokens, took)| self.reading.note(*tokens as f64, *took));
        self.serving.note(1.0, whole);
    }

    /// The seconds that reading a token has lately taken.
    pub fn pace(&self) -> Option<Seconds> {
        self.reading.measured()
    }

    /// The engine has lost its cache.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    pub fn forget_counts(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.prompt = None);
    }

    pub fn guess_tokens(&self, bytes: usize) -> usize {
        (bytes as f64 / self.bytes_per_token.min(MOST_BYTES_PER_TOKEN)) as usize
    }

    /// At the last request's density, for when a high guess would do as much harm as a low one.
    pub fn likely_tokens(&self, bytes: usize) -> usize {
        (bytes as f64 / self.bytes_per_token) as usize
    }

    /// A token is at least a byte, so this is never too low.
    pub fn most_tokens(&self, request: &ChatRequest) -> usize {
        let Counted { messages: count, tokens } = self.counted(request);
        tokens + request.size_from(count)
    }

    /// The reported count of what the request appends to, and the rest at the reported ratio.
    pub fn estimate(&self, request: &ChatRequest) -> usize {
        let Counted { messages: count, tokens } = self.counted(request);
        let images = || request.messages()[count..].iter().filter(|message| message.has_media);
        let data: usize = images().map(|message| request.bytes_of(message).len().saturating_sub(message.weight)).sum();
        let text =
            request.messages()[..count].iter().filter(|message| !message.has_media).map(|message| message.weight);
        tokens.max(text.sum::<usize>() / UNBELIEVABLE_BYTES_PER_TOKEN)
            + ((request.size_from(count) - data) as f64 / self.bytes_per_token) as usize
            + images().count() * TOKENS_PER_IMAGE
    }

    /// By the longest counted request that this one extends.
    pub fn counted(&self, request: &ChatRequest) -> Counted {
        let bases = self.entries.iter().filter(|entry| entry.prompt.is_some() && request.extends(&entry.request));
        let counted = |entry: &Entry| Some(Counted { messages: entry.request.messages().len(), tokens: entry.prompt? });
        bases.filter_map(counted).max().unwrap_or_default()
    }

    /// The size of the longest answered request that this one appends to, and that an LRU cache of `pool` tokens
    /// would still hold.
    pub fn base(&self, request: &ChatRequest, pool: usize) -> usize {
        let is_base = |old: &ChatRequest| request.messages().len() > old.messages().len() && request.extends(old);
        self.held(pool).filter(|old| is_base(old)).map(ChatRequest::size).max().unwrap_or_default()
    }

    /// The tokens of the request that such a cache would lack.
    pub fn unread(&self, request: &ChatRequest, pool: usize) -> usize {
        let shared = self.held(pool).map(|old| request.shared_size(old)).max().unwrap_or(0);
        self.likely_tokens(request.size() - shared)
    }

    /// The answered requests that an LRU cache of `pool` tokens would still hold.
    fn held(&self, pool: usize) -> impl Iterator<Item = &ChatRequest> {
        let is_held = move |base: &&Entry| {
            let rivals =
                self.entries.iter().filter(|new| new.serial > base.serial && !new.request.extends(&base.request));
            base.is_answered && base.tokens + rivals.map(|rival| rival.tokens).sum::<usize>() <= pool
        };
        self.entries.iter().filter(is_held).map(|entry| &*entry.request)
    }

    /// `home` is the bytes that this backend is known to have read as the conversation's last one. `queue` is how
    /// many requests it has for each one that it can serve at once.
    pub fn route_cost(&self, request: &ChatRequest, home: Option<usize>, queue: f64) -> RouteCost {
        let shares = self.entries.iter().map(|entry| request.shared_size(&entry.request));
        let held = shares.fold(home.unwrap_or(0), usize::max);
        RouteCost {
            // Not by this backend's own ratio: costs must be in one unit.
            unread: (request.size().saturating_sub(held) as f64 / MOST_BYTES_PER_TOKEN) as usize,
            pace: self.reading.measured(),
            queue: self.serving.of(queue),
            is_home: home.is_some(),
            crowd: self.entries.iter().map(|entry| entry.tokens).sum(),
        }
    }

    /// Whether the newest request is this one, or one that it appends to.
    pub fn ends_before(&self, request: &ChatRequest) -> bool {
        self.entries.back().is_some_and(|newest| request.extends(&newest.request))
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const POOL: usize = 1000;

    fn request(texts: &[&str]) -> Arc<ChatRequest> {
        let messages: Vec<_> = texts.iter().map(|text| json!({"role": "user", "content": text.repeat(900)})).collect();
        Arc::new(ChatRequest::parse(json!({"messages": messages}).to_string()).unwrap())
    }

    fn serve(recent: &mut RecentRequests, texts: &[&str], prompt: usize, generated: usize) -> Arc<ChatRequest> {
        let request = request(texts);
        recent.open(&request);
        recent.answered(&request, Some(prompt), generated);
        request
    }

    #[test]
    fn only_an_answered_request_is_a_base_and_only_for_one_that_appends_to_it() {
        let (mut recent, first, next) = (RecentRequests::default(), request(&["a"]), request(&["a", "b"]));
        recent.open(&first);
        assert_eq!(recent.base(&next, POOL), 0);
        recent.answered(&first, Some(200), 10);
        assert_eq!(recent.base(&next, POOL), first.size());
        assert_eq!(recent.base(&request(&["c", "b"]), POOL), 0);
        recent.clear();
        assert_eq!(recent.base(&next, POOL), 0);
    }

    #[test]
    fn other_requests_push_a_base_out_but_its_own_branches_do_not() {
        let mut recent = RecentRequests::default();
        let trunk = serve(&mut recent, &["a"], 400, 0);
        ["b", "c", "d"].into_iter().for_each(|own| recent.open(&request(&["a", own])));
        serve(&mut recent, &["x"], 600, 0);
        assert_eq!(recent.base(&request(&["a", "e"]), POOL), trunk.size());
        serve(&mut recent, &["y"], 1, 0);
        assert_eq!(recent.base(&request(&["a", "e"]), POOL), 0);
    }

    #[test]
    fn a_conversation_presses_by_its_length_and_not_by_its_turns() {
        let mut recent = RecentRequests::default();
        serve(&mut recent, &["old"], 500, 0);
        let moment = recent.now();
        serve(&mut recent, &["a"], 200, 10);
        serve(&mut recent, &["a", "b"], 400, 20);
        assert_eq!(recent.pressure_since(moment), 420);
        assert_eq!(recent.pressure_since(recent.now()), 0);
    }

    #[test]
    fn a_request_presses_by_a_guess_until_it_is_withdrawn() {
        let (mut recent, request) = (RecentRequests::default(), request(&["a"]));
        recent.open(&request);
        assert_eq!(recent.pressure_since(0), request.size() / 3);
        recent.withdraw(&request);
        assert_eq!(recent.pressure_since(0), 0);
    }

    #[test]
    fn what_has_been_forgotten_may_have_filled_any_pool() {
        let mut recent = RecentRequests::default();
        (0..=MOST_ENTRIES).for_each(|number| drop(serve(&mut recent, &[&number.to_string()], 1, 0)));
        assert!(recent.pressure_since(0) > u32::MAX as usize);
        assert_eq!(recent.pressure_since(1), MOST_ENTRIES);
    }

    #[test]
    fn guesses_rise_for_dense_text_and_never_fall_below_the_first() {
        let mut recent = RecentRequests::default();
        let size = request(&["a"]).size();
        serve(&mut recent, &["a"], size, 0);
        assert_eq!(recent.guess_tokens(3000), 3000);
        // Sparser than is believed: the ratio stops at eight bytes to a token.
        serve(&mut recent, &["b"], size / 10, 0);
        assert_eq!((recent.guess_tokens(3000), recent.likely_tokens(3000)), (1000, 3000 / 8));
    }

    #[test]
    fn a_longer_history_with_no_more_tokens_was_cut_and_is_then_guessed_high() {
        let mut recent = RecentRequests::default();
        let (first, next) = (serve(&mut recent, &["a", "b"], 450, 0), request(&["a", "b", "c"]));
        let judge = |request: &ChatRequest, tokens| recent.counted(request).judge(request, tokens, None);
        let expected = [Count::AtLeast(450), Count::Cut(300), Count::Cut(450), Count::Whole(451)];
        assert_eq!([20, 300, 450, 451].map(|tokens| judge(&next, tokens)), expected);
        assert_eq!([judge(&first, 450), judge(&request(&["x", "b", "c"]), 9)], [Count::Whole(450), Count::Whole(9)]);
        recent.open(&next);
        recent.answered_in_part(&next, 0);
        assert_eq!(recent.estimate(&next), next.size() / 3);
    }

    #[test]
    fn a_steep_fall_is_a_cut_if_the_new_messages_cannot_make_it_up() {
        let (mut recent, next) = (RecentRequests::default(), request(&["aaaaaaaaaaaaaaaa", "b"]));
        serve(&mut recent, &["aaaaaaaaaaaaaaaa"], 3600, 0);
        let counts = [230, 800].map(|tokens| recent.counted(&next).judge(&next, tokens, None));
        assert_eq!(counts, [Count::AtLeast(3600), Count::Cut(800)]);
    }

    #[test]
    fn reasoning_that_the_template_drops_is_no_cut() {
        let say = |role| json!({"role": role, "content": "a"});
        let is_cut = |step: &serde_json::Value, last, habits| {
            let messages = [say("user"), step.clone(), say("tool"), say("assistant"), say(last)];
            let parse = |end: usize| ChatRequest::parse(json!({"messages": messages[..end]}).to_string()).unwrap();
            let (mut recent, earlier, later) = (RecentRequests::default(), Arc::new(parse(3)), parse(5));
            recent.open(&earlier);
            recent.answered(&earlier, Some(3000), 0);
            recent.counted(&later).judge(&later, 2000, habits) == Count::Cut(2000)
        };
        let (plain, thought) = (say("assistant"), "a".repeat(4000));
        assert!(!is_cut(&plain, "user", None) && is_cut(&plain, "user", Some(Habits::default())));
        assert!(is_cut(&plain, "tool", None));
        assert!(!is_cut(&json!({"role": "assistant", "content": "", "reasoning_content": thought}), "tool", None));
        assert!(!is_cut(&json!({"role": "assistant", "content": format!("<think>{thought}</think>a")}), "tool", None));
    }

    #[test]
    fn an_image_counts_as_a_full_screenshot_whatever_its_bytes() {
        for bytes in [10, 100_000] {
            let image = json!({"type": "image_url", "image_url": {"url": format!("data:{}", "A".repeat(bytes))}});
            let body = json!({"messages": [{"role": "user", "content": [image]}]});
            let tokens = RecentRequests::default().estimate(&ChatRequest::parse(body.to_string()).unwrap());
            assert!((1920 * 1080 / (32 * 32)..2200).contains(&tokens), "{tokens} tokens for {bytes} bytes");
        }
    }

    #[test]
    fn a_held_prefix_shortens_the_delay_and_a_queue_lengthens_it() {
        let (mut holder, stranger, next) = (RecentRequests::default(), RecentRequests::default(), request(&["a", "b"]));
        serve(&mut holder, &["a"], 300, 0);
        assert!(holder.route_cost(&next, None, 0.0).unread < stranger.route_cost(&next, None, 0.0).unread);
        assert!(holder.route_cost(&next, None, 4.0).queue > stranger.route_cost(&next, None, 0.0).queue);
    }
}
