//! Decides what one backend warms next, and when. It does no I/O and reads no clock.

mod line;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use self::line::{Line, OnLoss};
use crate::clock::Seconds;
use crate::digest::Digest;
use crate::plan::WarmOutcome;
use crate::wire::ChatRequest;

/// After a final reply, long enough for a script's next request to come first.
const QUIET: Seconds = 0.4;
/// A tool call with no result after this long may be waiting for the person, who can answer it with words of their own.
const UNANSWERED: Seconds = 5.0;
/// More than this many would not fit any home engine, and each holds its request in memory.
pub const MOST_CONVERSATIONS: usize = 12;
/// A line whose reading brings the engine down must not be read again at every restart that it causes.
const MOST_FAILURES: u8 = 2;

pub struct Schedule {
    timing: Timing,
    /// Most valuable first: the latest conversation, the kept prefixes, then the other conversations by age.
    entries: Vec<Entry>,
    /// Nothing is warmed before this, whatever alarm comes meanwhile.
    quiet_until: Seconds,
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub enabled: bool,
    pub interval: Seconds,
    pub duration: Seconds,
}

pub struct Task {
    pub line: Line,
    /// The lines that are worth more.
    pub spare: Vec<Line>,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The person is thinking about a reply.
    Ahead,
    /// Another form of a line is read, which its conversation is to go over to.
    Beside,
    Timer,
    /// The engine has lost something.
    Loss,
    Asked,
}

struct Entry {
    line: Line,
    due: Seconds,
    cause: Cause,
    /// The tokens that warming has put in place, and that no client has used yet.
    credit: Range<usize>,
    /// Attempts in a row that followed a loss, and failed.
    failures: u8,
    is_begun: bool,
    /// Most of its credit came from a snapshot.
    was_restored: bool,
}

impl Schedule {
    pub fn new(timing: Timing) -> Self {
        Self { timing, entries: Vec::new(), quiet_until: 0.0 }
    }

    /// Takes in a line, in place of any with its id. Only this starts a line's duration: warming never does.
    pub fn put(&mut self, mut line: Line, cause: Cause, now: Seconds) {
        // An engine may know a kept line by the time at which it was first kept.
        if let Some(old) = self.remove(line.id).filter(|old| old.is_kept) {
            (line.is_kept, line.used) = (true, old.used);
        }
        let due = match cause {
            Cause::Ahead if line.prompt.awaits_tool_result() != Some(true) => now + QUIET,
            Cause::Ahead => now + UNANSWERED.min(self.timing.interval),
            Cause::Timer => now + self.timing.interval,
            Cause::Beside | Cause::Loss | Cause::Asked => now,
        };
        self.entries.push(Entry { line, due, cause, credit: 0..0, failures: 0, is_begun: false, was_restored: false });
        self.entries.sort_by(|a, b| a.line.is_kept.cmp(&b.line.is_kept).then(b.line.used.total_cmp(&a.line.used)));
        let conversations = self.entries.iter().filter(|entry| !entry.line.is_kept).count();
        self.entries.drain(MOST_CONVERSATIONS.min(conversations)..conversations);
        let older = conversations.min(MOST_CONVERSATIONS).saturating_sub(1);
        self.entries[conversations.min(1)..].rotate_left(older);
    }

    pub fn remove(&mut self, id: Digest) -> Option<Line> {
        let index = self.entries.iter().position(|entry| entry.line.id == id)?;
        Some(self.entries.remove(index).line)
    }

    /// Makes every line due, or only the one named.
    pub fn alarm(&mut self, only: Option<Digest>, now: Seconds) {
        let sound = self.entries.iter_mut().filter(|entry| entry.failures < MOST_FAILURES);
        for entry in sound.filter(|entry| only.is_none_or(|id| id == entry.line.id)) {
            (entry.due, entry.cause) = (entry.due.min(now), Cause::Loss);
        }
    }

    /// Forgets the lines' tokens, as the engine may now have another model.
    pub fn start_afresh(&mut self, now: Seconds) {
        for entry in &mut self.entries {
            (entry.line, entry.credit) = (entry.line.afresh(), 0..0);
        }
        self.alarm(None, now);
    }

    /// A client has just been served, and may be about to ask again.
    pub fn hold_off(&mut self, now: Seconds) {
        self.quiet_until = now + QUIET;
    }

    pub fn next_due(&self) -> Option<Seconds> {
        let live = self.entries.iter().filter(|entry| self.timing.enabled && self.is_live(&entry.line, entry.due));
        live.map(|entry| entry.due.max(self.quiet_until)).reduce(f64::min)
    }

    /// The most valuable line that is due. It stays due until [`Self::finish`].
    pub fn take(&mut self, now: Seconds) -> Option<Task> {
        let entries = std::mem::take(&mut self.entries);
        self.entries = entries.into_iter().filter(|entry| self.is_live(&entry.line, now)).collect();
        let due = self.entries.iter().find(|entry| self.timing.enabled && entry.due.max(self.quiet_until) <= now)?;
        self.task(due.line.id, due.cause)
    }

    pub fn task(&self, id: Digest, cause: Cause) -> Option<Task> {
        let index = self.entries.iter().position(|entry| entry.line.id == id)?;
        let spare = self.entries[..index].iter().map(|entry| entry.line.clone()).collect();
        Some(Task { line: self.entries[index].line.clone(), spare, cause })
    }

    /// `placed` is the stretch of the line's tokens that was read or restored. A line that did not fit waits for the
    /// next interval like any other, so lines never push each other out in turn.
    pub fn finish(&mut self, task: &Task, outcome: WarmOutcome, placed: Range<usize>, now: Seconds) {
        let same = |entry: &&mut Entry| std::sync::Arc::ptr_eq(&entry.line.prompt, &task.line.prompt);
        let Some(entry) = self.entries.iter_mut().find(same) else { return };
        entry.is_begun |= outcome == WarmOutcome::Warm || !placed.is_empty();
        match outcome {
            WarmOutcome::Interrupted => entry.due = now + 2.0 * QUIET,
            _ => (entry.due, entry.cause) = (now + self.timing.interval, Cause::Timer),
        }
        entry.failures = match outcome {
            WarmOutcome::Failed if task.cause == Cause::Loss => entry.failures.saturating_add(1),
            WarmOutcome::Warm => 0,
            _ => entry.failures,
        };
        if entry.credit.is_empty() {
            entry.credit = placed;
        } else if !placed.is_empty() {
            entry.credit = entry.credit.start.min(placed.start)..entry.credit.end.max(placed.end);
        }
    }

    pub fn note_restored(&mut self, id: Digest) {
        self.entries.iter_mut().filter(|entry| entry.line.id == id).for_each(|entry| entry.was_restored = true);
    }

    pub fn has_restored(&self, id: Digest) -> bool {
        self.entries.iter().any(|entry| entry.line.id == id && entry.was_restored)
    }

    /// How many of a client's cached tokens warming had put there. Each counts once.
    pub fn claim(&mut self, conversation: Digest, request: &ChatRequest, cached: usize) -> usize {
        let builds_on =
            |line: &Line| line.id == conversation || 2 * request.shared_text_size(&line.request) > line.request.size();
        let (mut claimed, mut counted_to) = (0, 0);
        let mut entries: Vec<_> =
            self.entries.iter_mut().filter(|entry| !entry.credit.is_empty() && builds_on(&entry.line)).collect();
        entries.sort_by_key(|entry| entry.credit.start);
        for entry in entries {
            // Of another line, only as much can have been used as the two have in common.
            let share = request.shared_text_size(&entry.line.request) as f64 / entry.line.request.size() as f64;
            let shared =
                if entry.line.id == conversation { cached } else { (share * entry.credit.end as f64) as usize };
            let used = entry.credit.start.max(counted_to)..entry.credit.end.min(cached).min(shared);
            (claimed, counted_to) = (claimed + used.len(), counted_to.max(used.end));
            entry.credit.start = entry.credit.start.max(used.end);
        }
        claimed
    }

    /// Whether the engine has been given this line, or a part of it, in the form that its next request will have.
    pub fn has_read_ahead(&self, id: Digest) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.line.id == id && entry.is_begun && entry.line.prompt.awaits_tool_result() != Some(true))
    }

    /// The lines that are not kept.
    pub fn passing(&self) -> impl Iterator<Item = Digest> {
        self.entries.iter().filter(|entry| !entry.line.is_kept).map(|entry| entry.line.id)
    }

    pub fn kept(&self) -> impl Iterator<Item = &Line> {
        self.entries.iter().map(|entry| &entry.line).filter(|line| line.is_kept)
    }

    fn is_live(&self, line: &Line, when: Seconds) -> bool {
        line.is_kept || when <= line.used + self.timing.duration
    }
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ahead | Self::Beside => "ahead",
            Self::Timer => "timer",
            Self::Loss => "loss",
            Self::Asked => "asked",
        }
    }
}
