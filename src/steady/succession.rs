//! Goes through a request beside the previous one, and decides for each difference whether the old text may stay.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::patterns::Line;
use super::rules::reminder::without_moved;
use super::rules::spelling::with_arguments_of;
use super::rules::{Context, Place, Verdict};
use super::update::Revision;
use super::withdrawal::is_masked;
use super::{Patterns, PreviousRequest, SteadyRequest, Update, is_spelt_alike};
use crate::wire::{ChatRequest, Message, Role, text_of};

/// A change of meaning is held back only if that spares the engine this many bytes, beyond twice its note.
const WORTHWHILE: usize = 1024;

pub struct Succession<'a> {
    previous: &'a PreviousRequest,
    /// As the model has read it.
    old: &'a ChatRequest,
    new: &'a Arc<ChatRequest>,
    patterns: &'a Patterns,
    folded: &'a [Range<usize>],
    /// Where a note would go.
    end: usize,
}

impl<'a> Succession<'a> {
    pub fn new(
        previous: &'a PreviousRequest,
        new: &'a Arc<ChatRequest>,
        patterns: &'a Patterns,
        folded: &'a [Range<usize>],
    ) -> Self {
        let end = new.history().iter().rposition(|message| message.role != Role::System).unwrap_or(0);
        Self { previous, old: &previous.steady.request, new, patterns, folded, end }
    }

    /// `None` if the request is to go as it came.
    pub fn outcome(&self) -> Option<SteadyRequest> {
        let (steady, old) = (&self.previous.steady, self.old);
        if self.previous.is_merely_continued_by(self.new) {
            let (kept, reply) = (old.history().iter().map(|message| old.bytes_of(message).into()), self.reply());
            return (reply.is_some() || !steady.is_as_it_came())
                .then(|| steady.spliced(self.new.clone(), kept.chain(reply).collect(), steady.updates.clone()));
        } else if old.raw("model") != self.new.raw("model") {
            return None;
        }

        let newest = self.new.history().iter().rfind(|message| message.role == Role::User);
        let newest = newest.map(|message| self.new.text_of(message)).unwrap_or_default();
        let newest = self.patterns.lines(&newest);
        let context = &Context { old, new: self.new, patterns: self.patterns, folded: self.folded, newest: &newest };
        let breaks = |place| context.judge(place) == Verdict::Break;
        if (old.tools() != self.new.tools() && breaks(Place::Tools))
            || (!is_spelt_alike(old.head(), self.new.head()) && breaks(Place::Head))
        {
            return None;
        }
        let mut verdicts: Vec<Verdict> = (0..old.history().len().min(self.new.history().len()))
            .map(|at| context.judge_message(at))
            .take_while(|verdict| !matches!(verdict, Verdict::Break))
            .collect();
        // Notes go with the messages that carry them, so what is left to tell is known only once the break is.
        let (mut updates, fresh) = loop {
            let told: Vec<_> = steady.updates.iter().filter(|update| update.at < verdicts.len()).cloned().collect();
            let places = (0..verdicts.len()).filter(|at| {
                let is_told_of = told.iter().any(|update| update.place == Some(*at));
                matches!(verdicts[*at], Verdict::KeepAndTell) || (is_told_of && !context.is_folded(*at))
            });
            let fresh: Result<Vec<_>, _> = (std::iter::once(None).chain(places.map(Some)))
                .map(|place| self.revise(place, &told, context).ok_or(place))
                .collect();
            match fresh {
                Ok(fresh) => break (told, fresh.concat()),
                Err(place) => verdicts.truncate(place?),
            }
        };
        // A final reply of the client's is to be continued, so nothing may follow it.
        let can_tell = fresh.is_empty() || self.new.history()[self.end].role != Role::Assistant;
        if !can_tell || !self.repays(context, verdicts.len(), &updates, &fresh) {
            return None;
        }

        let kept = verdicts.iter().enumerate().map(|(at, verdict)| match verdict {
            Verdict::Replace => Cow::from(self.new.bytes_of(&self.new.history()[at])),
            _ => old.bytes_of(&old.history()[at]).into(),
        });
        let reply = (verdicts.len() == old.history().len()).then(|| self.reply()).flatten();
        updates.extend(fresh.into_iter().map(Arc::new));
        Some(steady.spliced(self.new.clone(), kept.chain(reply).collect(), updates))
    }

    /// What to tell of the head, or of a message of the opening.
    fn revise(&self, place: Option<usize>, told: &[Arc<Update>], context: &Context<'_>) -> Option<Vec<Update>> {
        let part = |request: &'a ChatRequest| place.map_or(request.head(), |at| &request.history()[at..=at]);
        let (old, new) = (part(self.old), part(self.new));
        if is_spelt_alike(old, new) && told.iter().all(|update| update.place != place) {
            return Some(Vec::new());
        } else if old.is_empty() || old.iter().chain(new).any(|message| message.has_media && place.is_none()) {
            return None;
        }
        let text = |request: &ChatRequest, messages: &[Message]| {
            let values = messages.iter().map(|message| Some(request.value_of(message)).filter(|v| v.is_object()));
            Some(values.map(|value| Some(text_of(&value?))).collect::<Option<Vec<_>>>()?.join("\n"))
        };
        let (old, new) = (text(self.old, old)?, text(self.new, new)?);
        // The old text, or a note on it, would send again what the client has masked.
        if is_masked(&old, &new) {
            return None;
        }
        let (old, new) = (self.patterns.lines(&old), self.patterns.lines(&new));
        let old = if place.is_some() { without_moved(old, &new, context.newest) } else { old };
        // Outside its tags, the last message of the opening is the person's own.
        let is_typed = |line: &Line<'_>| line.block.is_none() && place.is_some_and(|at| at + 1 == context.opening());
        Revision { old: &old, new: &new, place, at: self.end }
            .updates(told, |line| !is_typed(line) && !self.patterns.names_workplace(line.text))
    }

    /// Whether keeping the first `count` messages spares the engine more than it costs.
    fn repays(&self, context: &Context<'_>, count: usize, told: &[Arc<Update>], fresh: &[Update]) -> bool {
        let (old, new) = (self.old, &**self.new);
        let seen =
            || (0..count).filter(|at| !context.is_folded(*at)).map(|at| (&old.history()[at], &new.history()[at]));
        if fresh.is_empty() {
            // For a reminder, all of the prompt is at stake: a hybrid model may have no checkpoint just before it.
            return seen().all(|(old, new)| old.meaning == new.meaning) || old.size() >= WORTHWHILE;
        }
        let pairs = old.head().iter().zip(new.head()).chain(seen());
        let mut differing = pairs.skip_while(|(a, b)| a.spelling == b.spelling && old.tools() == new.tools());
        let first = differing.next().map_or(0, |(a, b)| {
            let (a, b) = (old.bytes_of(a), new.bytes_of(b));
            a.len().min(b.len()) - a.iter().zip(b).take_while(|(a, b)| a == b).count()
        });
        let spared = first + differing.map(|(_, message)| new.bytes_of(message).len()).sum::<usize>();
        // To obey would also take out the notes that the model has read.
        let after_note = told.first().map_or(count, |first| first.at + 1)..count;
        let after_note =
            after_note.filter(|at| !context.is_folded(*at)).map(|at| new.bytes_of(&new.history()[at]).len());
        let spared = spared.max(after_note.sum());
        let note: usize = fresh.iter().map(|update| update.text.len()).sum();
        spared >= WORTHWHILE + 2 * note + self.loop_at_stake(count)
    }

    /// A note after a tool result is a user message, at which templates drop the reasoning of the loop so far.
    fn loop_at_stake(&self, count: usize) -> usize {
        let history = self.new.history();
        let asked = history.iter().rposition(|message| message.role == Role::User);
        let start = asked.max(self.previous.steady.updates.last().map(|update| update.at)).unwrap_or(0);
        let from_reasoning = history[start.min(count)..count].iter().skip_while(|message| !message.has_reasoning);
        from_reasoning.map(|message| self.new.bytes_of(message).len()).sum()
    }

    /// The echo of the previous request's reply, where it differs from what the engine wrote.
    fn reply(&self) -> Option<Cow<'a, [u8]>> {
        let (reply, written) = self.previous.reply.as_ref()?;
        let echo = self.new.history().get(self.old.history().len()).filter(|echo| echo.meaning == written.meaning)?;
        Some(with_arguments_of(reply, self.new.value_of(echo))?.into_bytes().into())
    }
}
