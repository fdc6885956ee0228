//! Goes through a request beside the previous one, and decides for each difference whether the old text may stay.

use std::borrow::Cow;
use std::sync::Arc;

use super::lists::in_order_of;
use super::patterns::Line;
use super::repeat::Repeat;
use super::rules::dropped::restore_reasoning;
use super::rules::moved::Newest;
use super::rules::spelling::restore_arguments;
use super::rules::{Context, Place, Verdict};
use super::update::{Revision, Subject};
use super::withdrawal::{is_blanked, is_masked};
use super::{Circumstances, Patterns, PreviousRequest, SteadyRequest, Update, is_spelt_alike, toolset};
use crate::wire::{ChatRequest, Message, Role, searchable, text_of};

/// A change of meaning is held back only if that spares the engine this many bytes, beyond twice its note.
const WORTHWHILE: usize = 1024;

#[derive(Clone, Copy)]
pub struct Succession<'a> {
    previous: &'a PreviousRequest,
    /// As the model has read it.
    old: &'a ChatRequest,
    new: &'a Arc<ChatRequest>,
    patterns: &'a Patterns,
    circumstances: &'a Circumstances<'a>,
    keeps_dropped: bool,
    /// Where a note would go.
    end: usize,
}

impl<'a> Succession<'a> {
    pub fn new(
        previous: &'a PreviousRequest,
        new: &'a Arc<ChatRequest>,
        patterns: &'a Patterns,
        circumstances: &'a Circumstances<'a>,
    ) -> Self {
        let end = new.history().iter().rposition(|message| message.role != Role::System).unwrap_or(0);
        let keeps_dropped = patterns.hold.dropped && !circumstances.has_withdrawn;
        Self { previous, old: &previous.steady.request, new, patterns, circumstances, keeps_dropped, end }
    }

    /// `None` if the request is to go as it came.
    pub fn outcome(&self) -> Option<SteadyRequest> {
        let (steady, old) = (&self.previous.steady, self.old);
        if self.is_mere_continuation() {
            let (kept, reply) = (old.history().iter().map(|message| old.bytes_of(message).into()), self.reply());
            return (reply.is_some() || !steady.is_as_it_came())
                .then(|| steady.spliced(self.new.clone(), kept.chain(reply).collect(), steady.updates.clone()));
        } else if old.raw("model") != self.new.raw("model") {
            return None;
        }

        let (newest, Self { new, patterns, keeps_dropped, .. }) = (Newest::of(self.new), *self);
        let (newest, &Circumstances { folded, parts_tools, .. }) = (&newest.carriers(patterns), self.circumstances);
        let context = &Context { old, sent: &steady.client, new, patterns, folded, newest, keeps_dropped, parts_tools };
        let tools = if old.tools() == new.tools() { Verdict::Keep } else { context.judge(Place::Tools) };
        if tools == Verdict::Break
            || (!is_spelt_alike(old.head(), self.new.head()) && context.judge(Place::Head) == Verdict::Break)
        {
            return None;
        }
        let (repeat, shared) = (Repeat::find(context), old.history().len().min(new.history().len()));
        let is_as_read =
            |at, repeat: &Repeat| repeat.at == at && repeat.json.as_bytes() == old.bytes_of(&old.history()[at]);
        let verdict = |at| match &repeat {
            Some(repeat) if is_as_read(at, repeat) => Verdict::Keep,
            _ => context.judge_message(at),
        };
        let mut verdicts = Vec::from_iter((0..shared).map(verdict).take_while(|verdict| *verdict != Verdict::Break));
        let text = |request: &ChatRequest| searchable(&request.value_of(&request.history()[verdicts.len()]));
        if keeps_dropped && verdicts.len() < shared && is_masked(&text(old), &text(new)) {
            return Self { keeps_dropped: false, ..*self }.outcome();
        }
        // Notes go with the messages that carry them, so what is left to tell is known only once the break is.
        let (mut updates, mut fresh) = loop {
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
        if tools == Verdict::KeepAndTell || updates.iter().any(|update| update.tool().is_some()) {
            fresh.extend(toolset::updates(old, new, &updates, self.end, patterns)?);
        }
        // A final reply of the client's is to be continued, so nothing may follow it.
        let can_tell = fresh.is_empty() || self.new.history()[self.end].role != Role::Assistant;
        if !can_tell || !self.repays(context, verdicts.len(), &updates, &fresh) {
            return None;
        }

        fresh.extend(self.on_ended_block(context, &verdicts, repeat.as_ref().is_some_and(|one| one.is_abridged)));
        let kept = verdicts.iter().enumerate().map(|(at, verdict)| match verdict {
            Verdict::Replace => Cow::from(self.new.bytes_of(&self.new.history()[at])),
            _ => old.bytes_of(&old.history()[at]).into(),
        });
        let reply = (verdicts.len() == old.history().len()).then(|| self.reply()).flatten();
        let mut kept: Vec<_> = kept.chain(reply).collect();
        if let Some(Repeat { at, json, .. }) =
            repeat.filter(|repeat| repeat.first < verdicts.len() && repeat.at >= kept.len())
        {
            let between = new.history()[kept.len()..at].iter().map(|message| new.bytes_of(message).into());
            kept.extend(between.chain([json.into_bytes().into()]));
        }
        updates.extend(fresh.into_iter().map(Arc::new));
        Some(steady.spliced(self.new.clone(), kept, updates))
    }

    /// Whether the client has only added messages, and nothing can have changed for what is held back.
    fn is_mere_continuation(&self) -> bool {
        let (steady, folded) = (&self.previous.steady, self.circumstances.folded);
        let is_in_loop =
            || self.new.messages()[steady.client.messages().len()..].iter().all(|one| one.role != Role::User);
        let lacks_block = || steady.only_copy().is_some_and(|at| folded.iter().any(|range| range.contains(&at)));
        let can_go_on = self.circumstances.parts_tools || steady.updates.iter().all(|update| update.tool().is_none());
        can_go_on && self.new.extends(&steady.client) && (steady.is_as_it_came() || (is_in_loop() && !lacks_block()))
    }

    /// A block that the client has just taken off a message stays there, so the model must hear that it is outdated.
    fn on_ended_block(&self, context: &Context<'_>, verdicts: &[Verdict], is_abridged: bool) -> Option<Update> {
        let has_ended = |at: usize| {
            let (old, new) = (&context.sent.history()[at], &self.new.history()[at]);
            let texts = || (context.sent.value_of(old), self.new.value_of(new));
            (verdicts[at] == Verdict::Keep && old.meaning != new.meaning && !context.is_folded(at))
                .then(texts)
                .is_some_and(|(old, new)| {
                    !is_blanked(&old, &new) && context.newest.lack_some_of(&text_of(&old), &text_of(&new))
                })
        };
        let text = match is_abridged {
            true => "Of the context attached to earlier messages, only what the newest has or refers to still applies.",
            false => {
                "The context attached to the newest message replaces its like on earlier ones, which no longer applies."
            }
        };
        (self.new.history()[self.end].role != Role::Assistant && (0..verdicts.len()).any(has_ended)).then_some(Update {
            at: self.end,
            place: None,
            subject: Subject::Ended,
            text: text.into(),
        })
    }

    /// What to tell of the head, or of a message of the opening.
    fn revise(&self, place: Option<usize>, told: &[Arc<Update>], context: &Context<'_>) -> Option<Vec<Update>> {
        let part = |request: &'a ChatRequest| place.map_or(request.head(), |at| &request.history()[at..=at]);
        let (old, new, sent) = (part(self.old), part(self.new), part(&self.previous.steady.client));
        if is_spelt_alike(old, new) && told.iter().all(|update| update.place != place || !update.is_of_text()) {
            return Some(Vec::new());
        } else if old.is_empty() || old.iter().chain(new).any(|message| message.has_media && place.is_none()) {
            return None;
        }
        let text = |request: &ChatRequest, messages: &[Message]| {
            let values = messages.iter().map(|message| Some(request.value_of(message)).filter(|v| v.is_object()));
            Some(values.map(|value| Some(text_of(&value?))).collect::<Option<Vec<_>>>()?.join("\n"))
        };
        let (old, new, sent) = (text(self.old, old)?, text(self.new, new)?, text(context.sent, sent)?);
        // The old text, or a note on it, would send again what the client has masked.
        if is_masked(&old, &new) || is_masked(&sent, &new) {
            return None;
        }
        let (patterns, hold) = (self.patterns, self.patterns.hold);
        let (mut old, mut new) = (patterns.lines(&old), patterns.lines(&new));
        match place {
            Some(at) if hold.moved => old = context.without_moved(at, old, &new),
            Some(_) => {}
            None => [&mut old, &mut new].into_iter().for_each(|lines| self.circumstances.churn.mark(lines, patterns)),
        }
        // Outside its tags, the last message of the opening is the person's own.
        let has_prompt = place.is_some_and(|at| at + 1 == context.opening());
        let is_typed = |line: &Line<'_>| line.block.is_none() && has_prompt;
        let new = if hold.order && !has_prompt { in_order_of(&old, new) } else { new };
        let updates = Revision { old: &old, new: &new, place, at: self.end, patterns }
            .updates(told, |line| !is_typed(line) && !patterns.names_workplace(line.text))?;
        (if updates.is_empty() { hold.order || hold.values } else { hold.values }).then_some(updates)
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
        let unshared = |a: &[u8], b: &[u8]| a.len().min(b.len()) - a.iter().zip(b).take_while(|(a, b)| a == b).count();
        let tools = old.raw("tools").zip(new.raw("tools")).filter(|_| old.tools() != new.tools());
        let mut differing = pairs.skip_while(|(a, b)| a.spelling == b.spelling && tools.is_none());
        let first = tools.or_else(|| differing.next().map(|(a, b)| (old.bytes_of(a), new.bytes_of(b))));
        let first = first.map_or(0, |(a, b)| unshared(a, b));
        let spared = first + differing.map(|(_, message)| new.bytes_of(message).len()).sum::<usize>();
        // To obey would also take out the notes that the model has read.
        let after_note = told.first().map_or(count, |first| first.at + 1)..count;
        let after_note =
            after_note.filter(|at| !context.is_folded(*at)).map(|at| new.bytes_of(&new.history()[at]).len());
        let spared = spared.max(after_note.sum());
        let note: usize = fresh.iter().map(|update| update.text.len()).sum();
        spared >= WORTHWHILE + 2 * note
    }

    /// The echo of the previous request's reply, where it differs from what the engine wrote.
    fn reply(&self) -> Option<Cow<'a, [u8]>> {
        let (reply, written) = self.previous.reply.as_ref()?;
        let echo = self.new.history().get(self.old.history().len()).filter(|echo| echo.meaning == written.meaning)?;
        let calls = reply["tool_calls"].get(0).is_some();
        // Outside a tool loop most templates leave reasoning out. After one, it has been read ahead with the rest.
        let mut pairs = self.old.history().iter().zip(self.previous.steady.client.history());
        let lacks_reasoning = self.keeps_dropped
            && written.has_reasoning
            && !echo.has_reasoning
            && (calls || pairs.any(|(read, sent)| read.has_reasoning && !sent.has_reasoning));
        let sent = (calls || lacks_reasoning).then(|| self.new.value_of(echo))?;
        let mut restored = sent.clone();
        if self.patterns.hold.order {
            restore_arguments(reply, &mut restored);
        }
        if lacks_reasoning {
            restore_reasoning(reply, &mut restored);
        }
        (restored != sent).then(|| restored.to_string().into_bytes().into())
    }
}
