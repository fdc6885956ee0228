//! What the model sees of a client's history: folds in place of their ranges, and no commands. No I/O.
//!
//! A view depends only on the history and the log, and a longer history only appends to it.

mod jump;
mod log;
mod mend;
mod remarks;
mod restore;
mod rewrite;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;
use serde_json::{Value, json};

pub use self::jump::Jump;
use self::log::Note;
pub use self::log::{Action, Answer, Cap, Entry, Fold, Kind, Standing, Summary};
pub use self::mend::Mend;
use self::remarks::OpenLoop;
pub use self::remarks::has_remarks;
pub use self::restore::{Notice, Restored};
pub use self::rewrite::{Carried, OPENED, RECALLED, Rewrite};
use crate::steady::Update;
use crate::wire::{ChatRequest, Message, Role, json_array, note, read_json};

pub struct View<'a> {
    pub request: &'a ChatRequest,
    pub items: Vec<Item<'a>>,
}

/// One message of a view.
pub struct Item<'a> {
    /// The part of the history that it stands for; empty for a note, or a bridge between two messages of one role.
    pub range: Range<usize>,
    pub role: Role,
    /// `None` for a fold, a note or a bridge.
    pub original: Option<&'a Message>,
    /// Its JSON text, where that is not the original's.
    written: Option<String>,
}

impl<'a> View<'a> {
    /// `next` is the role that will follow: the assistant's if the view is to be sent.
    pub fn new(request: &'a ChatRequest, standing: &Standing, next: Role) -> Self {
        let (history, mut view) = (request.history(), Self { request, items: Vec::new() });
        let mut folds = standing.visible().into_iter().peekable();
        let (mut at, mut notes) = (0, Vec::from_iter(standing.notes.iter().rev()));
        // News is of no use where the message itself shows.
        let shown = standing.visible();
        notes.retain(|note| note.subject.is_none_or(|(of, _)| shown.iter().any(|fold| fold.range.contains(&of))));
        let mut open_loop = OpenLoop::new(standing.habits);
        let mut untold = standing.updates.as_slice();
        // An update goes with the first result or prompt at or after its place, a fold's text included.
        let mut updates_before = |end: usize| {
            let (due, later) = untold.split_at(untold.partition_point(|update| update.at < end));
            untold = later;
            Update::note(due).map(|text| note::tagged(&text))
        };
        while at < history.len() {
            if let Some(fold) = folds.next_if(|fold| fold.range.start <= at) {
                // Results that arrive for a call inside the range go with it, and so does the answer to a command.
                // A handoff's answer stays, as the turn between the plan and what the person says next.
                let end = fold.range.end.clamp(at, history.len());
                let end = end + history[end..].iter().take_while(|message| message.role == Role::Tool).count();
                let last = end.checked_sub(1).filter(|_| fold.kind != Kind::Handoff);
                let end = last.and_then(|last| command_at(history, last, standing)).unwrap_or(end);
                view.splice(standing.jump_of(fold), at..end);
                let follows_reply = view.last_speaker().is_none_or(|role| role == Role::Assistant);
                // A summary stands for the notices that the model has answered, too.
                let is_summary = !matches!(fold.kind, Kind::Tangent | Kind::Rewind);
                let notice =
                    standing.notices_in(if is_summary { end.saturating_sub(1).max(at) } else { at }..end, history);
                if follows_reply || fold.kind == Kind::Agent {
                    view.write(
                        at..end,
                        Role::User,
                        &joined([Some(fold.text.clone()), updates_before(end), notice]).unwrap_or_default(),
                    );
                } else {
                    view.write(at..end, Role::Assistant, &fold.text);
                    notice.inspect(|notice| view.write(end..end, Role::User, notice));
                }
                if fold.range.start == 0 {
                    // An opened fold closes even in the kept tail, once the model has seen it.
                    let is_seen = |note: &Note| {
                        let since = history.iter().take(standing.folded_at.map_or(0, |made| made + 1)).skip(note.at);
                        since.into_iter().any(|message| message.role == Role::Assistant && !message.is_own_answer)
                    };
                    let is_over = |note: &Note| note.at < end || (note.text.starts_with(OPENED) && is_seen(note));
                    notes.retain(|note| !is_over(note) || !standing.was_made_before(note, fold));
                }
                at = end;
            } else if let Some(end) = command_at(history, at, standing) {
                at = end;
            } else {
                let message = &history[at];
                let mut written = standing.cap_of(at, message).map(String::from);
                if let Some(note) = (message.role == Role::Assistant).then(|| updates_before(at)).flatten() {
                    view.write(at..at, Role::User, &note);
                }
                view.bridge(at, message.role);
                if message.role == Role::User {
                    let mut due = notes.split_off(notes.partition_point(|note| note.at > at));
                    due.retain(|note| !standing.is_outdated(note, at));
                    let (own, news) = as_texts(due);
                    let before = own.into_iter().map(|note| note + "\n\n").collect();
                    let after = joined([updates_before(at + 1)].into_iter().chain(news.into_iter().map(Some)));
                    let json = written.as_ref().map_or(request.bytes_of(message), String::as_bytes);
                    written = with_notes(json, before, after).or(written);
                }
                if message.has_note_tag && standing.guards_notes {
                    written = escaped(written.as_ref().map_or(request.bytes_of(message), String::as_bytes)).or(written);
                }
                // Inside a tool's result, as a user's message there would end the loop or be refused.
                let end = open_loop.pass(request, at).min(folds.peek().map_or(usize::MAX, |fold| fold.range.start));
                let remarks = history[at + 1..end].iter().map(|remark| Some(note::tagged(&request.text_of(remark))));
                let updates = (message.role == Role::Tool).then(|| updates_before(end)).flatten();
                let after = joined(remarks.chain([updates, standing.notices_in(at..end, history)]));
                let json = written.as_ref().map_or(request.bytes_of(message), String::as_bytes);
                written = with_notes(json, String::new(), after).or(written);
                view.items.push(Item { range: at..end, role: message.role, original: Some(message), written });
                at = end;
            }
        }
        if let Some(note) = (next == Role::Assistant).then(|| updates_before(at)).flatten() {
            view.write(at..at, Role::User, &note);
        }
        view.bridge(at, next);
        standing.alternates.then(|| view.alternate());
        view
    }

    /// Whether a view would differ from the request at all. Most requests need none.
    pub fn is_needed(request: &ChatRequest, standing: &Standing) -> bool {
        !standing.folds.is_empty()
            || !standing.caps.is_empty()
            || standing.has_mends()
            || !standing.notes.is_empty()
            || !standing.notices.is_empty()
            || !standing.updates.is_empty()
            || request
                .history()
                .iter()
                .any(|message| message.is_command || (message.has_note_tag && standing.guards_notes))
            || remarks::count(request, standing) > 0
    }

    /// How a view differs from the request, in words.
    pub fn changes(request: &ChatRequest, standing: &Standing) -> Vec<String> {
        let folds = standing.visible().into_iter().map(|fold| {
            format!("{} of messages {} to {} ({})", fold.kind.name(), fold.range.start + 1, fold.range.end, fold.method)
        });
        let commands =
            (0..request.history().len()).filter(|at| command_at(request.history(), *at, standing).is_some()).count();
        let tagged = request.history().iter().filter(|message| message.has_note_tag);
        let counts = [
            ("commands left out", commands),
            ("notes added", standing.notes.len() + standing.notices.len()),
            ("messages capped", standing.caps.len()),
            ("remarks put into results", remarks::count(request, standing)),
            ("results with a note's tag escaped", if standing.guards_notes { tagged.count() } else { 0 }),
        ];
        folds
            .chain(counts.into_iter().filter(|(_, count)| *count > 0).map(|(what, count)| format!("{what}: {count}")))
            .chain(standing.mended(request))
            .collect()
    }

    pub fn bytes_of<'s>(&'s self, item: &'s Item<'_>) -> &'s [u8] {
        item.written
            .as_ref()
            .map(String::as_bytes)
            .or(item.original.map(|message| self.request.bytes_of(message)))
            .unwrap_or_default()
    }

    /// The request with the first `count` items for its history, and every other byte as it came.
    pub fn body(&self, count: usize) -> Bytes {
        let head = self.request.head().iter().map(|message| self.request.bytes_of(message));
        let messages = json_array(head.chain(self.items[..count].iter().map(|item| self.bytes_of(item))));
        self.request.with_fields(&[("messages", messages)])
    }

    /// Strict templates refuse two messages of one role in a row. That is mended only where a fold caused it.
    fn bridge(&mut self, at: usize, next: Role) {
        let is_seam =
            self.items.iter().rfind(|item| item.role != Role::System).is_some_and(|item| item.original.is_none());
        match self.last_speaker().filter(|last| is_seam && *last == next) {
            Some(Role::User) => self.write(at..at, Role::Assistant, "Understood."),
            Some(_) => self.write(at..at, Role::User, "Continue."),
            None => {}
        }
    }

    fn last_speaker(&self) -> Option<Role> {
        self.items.iter().map(|item| item.role).rfind(|role| *role != Role::System)
    }

    fn write(&mut self, range: Range<usize>, role: Role, text: &str) {
        let written = json!({"role": if role == Role::User { "user" } else { "assistant" }, "content": text});
        self.items.push(Item { range, role, original: None, written: Some(written.to_string()) });
    }
}

/// Where a command at `at` ends, with its answer. Text that only looks like one, and got a model's answer, is none.
fn command_at(history: &[Message], at: usize, standing: &Standing) -> Option<usize> {
    if !history[at].is_command {
        return None;
    }
    let next = (at + 1..history.len()).find(|next| history[*next].role != Role::System);
    let answered = next.filter(|next| history[*next].is_own_answer).map(|answer| answer + 1);
    answered.or_else(|| standing.commands.iter().any(|(made, _)| *made == at).then_some(at + 1))
}

fn joined(texts: impl IntoIterator<Item = Option<String>>) -> Option<String> {
    texts.into_iter().flatten().reduce(|all, text| all + "\n\n" + &text)
}

/// The person's notes and the news, each oldest first, without news that later news replaces.
fn as_texts(mut newest_first: Vec<&Note>) -> (Vec<String>, Vec<String>) {
    let mut subjects = HashSet::new();
    newest_first.retain(|note| note.subject.is_none_or(|subject| subjects.insert(subject)));
    let texts = |is_news| {
        let notes = newest_first.iter().rev().filter(|note| note.subject.is_some() == is_news);
        notes.map(|one| note::tagged(&one.text)).collect()
    };
    (texts(false), texts(true))
}

fn escaped(result: &[u8]) -> Option<String> {
    let mut result: Value = read_json(result).ok()?;
    let texts = match result.get_mut("content")? {
        Value::Array(parts) => {
            parts.iter_mut().map(|part| if part["text"].is_string() { &mut part["text"] } else { part }).collect()
        }
        text => vec![text],
    };
    for text in texts {
        if let Value::String(text) = text {
            *text = note::escaped(text).into_owned();
        }
    }
    Some(result.to_string())
}

fn with_notes(message: &[u8], before: String, after: Option<String>) -> Option<String> {
    let mut message: Value = (!before.is_empty() || after.is_some()).then(|| read_json(message).ok())??;
    let after = after.map(|note| format!("\n\n{note}")).unwrap_or_default();
    let part = |text: String| (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
    match &mut message["content"] {
        Value::Array(parts) => *parts = part(before).into_iter().chain(parts.drain(..)).chain(part(after)).collect(),
        content => *content = (before + content.as_str().unwrap_or_default() + &after).into(),
    }
    Some(message.to_string())
}
