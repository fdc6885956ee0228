//! Chooses which of the person's words a fold keeps, and writes them out.

use super::opening::{Part, parts};
use super::person::{Voice, pieces};

/// What a line costs beside its text.
pub const LINE_BYTES: usize = 6;

pub struct Words<'a> {
    pieces: Vec<Piece<'a>>,
}

struct Piece<'a> {
    at: usize,
    part: Part,
    voice: Voice,
    text: &'a str,
    is_kept: bool,
}

/// The bytes that a fold has taken so far.
#[derive(Default)]
pub struct Used(pub usize);

impl Used {
    pub fn take(&mut self, size: usize, limit: usize) -> bool {
        (self.0 + size + LINE_BYTES <= limit).then(|| self.0 += size + LINE_BYTES).is_some()
    }
}

impl<'a> Words<'a> {
    pub fn of(messages: &'a [(usize, String)]) -> Self {
        let parts = messages.iter().flat_map(|(at, text)| parts(text).into_iter().map(|part| (*at, part)));
        let pieces = parts.flat_map(|(at, (part, text))| {
            let own = if part == Part::Task { pieces(text) } else { vec![(Voice::Pasted, text)] };
            own.into_iter().map(move |(voice, text)| Piece { at, part, voice, text, is_kept: false })
        });
        Self { pieces: pieces.collect() }
    }

    /// Keeps whole, while they fit in `room`: the task in each message before `end`, and the rules in any. Then an
    /// environment of up to `environment` bytes. Gives the bytes taken.
    pub fn keep_opening(&mut self, end: usize, room: usize, environment: usize) -> usize {
        let mut used = Used::default();
        // The task is the last of them.
        self.keep_whole(&mut used, room, |piece| piece.at < end && piece.part == Part::Task);
        self.keep_whole(&mut used, room, |piece| piece.part == Part::Rules);
        let limit = room.min(used.0 + environment);
        self.keep_whole(&mut used, limit, |piece| piece.at < end && piece.part == Part::Environment);
        used.0
    }

    /// The sentences of the first and the newest message, and then those of any that are exact.
    pub fn keep_foremost(&mut self, used: &mut Used, limit: usize) {
        let ends = [self.pieces.first(), self.pieces.last()].map(|piece| piece.map(|piece| piece.at));
        for (at, limit) in ends.into_iter().zip([limit / 3, limit / 2]) {
            for voice in [Voice::Exact, Voice::Plain] {
                self.keep(used, limit, |piece| Some(piece.at) == at && piece.voice == voice);
            }
        }
        self.keep_sentences(Voice::Exact, used, limit);
    }

    pub fn keep_sentences(&mut self, voice: Voice, used: &mut Used, limit: usize) {
        self.keep(used, limit, |piece| piece.voice == voice);
    }

    /// Scraps of a paste would mislead, so a message's pastes stay whole or not at all.
    pub fn keep_pastes(&mut self, used: &mut Used, limit: usize) {
        self.keep_whole(used, limit, |piece| piece.voice == Voice::Pasted && piece.part == Part::Task);
    }

    /// Newest message first, and each from its start.
    fn keep(&mut self, used: &mut Used, limit: usize, is_wanted: impl Fn(&Piece<'_>) -> bool) {
        let pieces = self.pieces.chunk_by_mut(|a, b| a.at == b.at).rev().flatten();
        for piece in pieces.filter(|piece| !piece.is_kept && is_wanted(piece)) {
            piece.is_kept = used.take(piece.text.len(), limit);
        }
    }

    /// Newest message first, and of each all that is wanted or none.
    fn keep_whole(&mut self, used: &mut Used, limit: usize, is_wanted: impl Fn(&Piece<'_>) -> bool) {
        for message in self.pieces.chunk_by_mut(|a, b| a.at == b.at).rev() {
            let wanted = Vec::from_iter(message.iter_mut().filter(|piece| !piece.is_kept && is_wanted(piece)));
            let size = wanted.iter().map(|piece| piece.text.len()).sum();
            let stays = size > 0 && used.take(size, limit);
            wanted.into_iter().for_each(|piece| piece.is_kept = stays);
        }
    }

    /// Each message with `[…]` for what is left out of it, and the positions of those of which nothing is kept.
    pub fn written(&self) -> (String, Vec<usize>) {
        let (mut out, mut left) = (String::new(), Vec::new());
        for message in self.pieces.chunk_by(|a, b| a.at == b.at) {
            if message.iter().all(|piece| !piece.is_kept || piece.text.trim().is_empty()) {
                left.extend(
                    message
                        .iter()
                        .any(|piece| piece.part == Part::Task && !piece.text.trim().is_empty())
                        .then_some(message[0].at),
                );
                continue;
            }
            out += &format!("#{}: ", message[0].at + 1);
            for run in message.chunk_by(|a, b| a.is_kept == b.is_kept) {
                match run[0].is_kept {
                    true => out.extend(run.iter().map(|piece| piece.text)),
                    false => out += "[…] ",
                }
            }
            out.truncate(out.trim_end().len());
            out.push('\n');
        }
        (out, left)
    }
}
