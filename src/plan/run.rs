//! Clients' requests inside the engine: admitting them, following them, and learning from how they end.

use super::approach::{Rehearsal, Target};
use super::decide::{Move, Stage};
use super::holding::Holding;
use super::mirror::{Landing, User};
use super::{Ask, Job, JobId, Op, Planner, Prompt, TOKENS_PER_IMAGE, WORTHWHILE};
use crate::clock::Seconds;
use crate::wire::Counts;

/// For guessing tokens from a body's size. Low, so that the guess is high.
const BYTES_PER_TOKEN: usize = 3;
/// A reply is allowed for with at most this share of the pool: agents ask for far more than they use.
const REPLY_SHARE: usize = 16;
/// Reading what a busy slot has already read delays not only this request, but that one and any behind them.
const DUPLICATE_WEIGHT: f64 = 3.0;
/// A prefill may take a second and this many times its estimate before that counts as a slow reply.
const READING_ALLOWANCE: f64 = 3.0;

pub struct Run {
    pub id: JobId,
    pub sent: Seconds,
    /// The engine has been seen working on it.
    pub started: bool,
    /// `None` if its slot is not known.
    pub landing: Option<Landing>,
    /// The tokens that it may come to hold.
    size: usize,
    replying_from: Seconds,
    max_tokens: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Ending {
    Answered {
        counts: Counts,
        with_tool_call: bool,
    },
    /// The engine rejected it before reading anything.
    Refused,
    /// It was cancelled or cut off, or it failed.
    Broken,
}

impl Planner {
    /// Holds a request back until there are slots for it, and room in a shared pool: overfilling that fails every
    /// running request.
    pub(super) fn admit(&mut self, job: &Job, ask: &Ask, now: Seconds) -> Stage {
        let has_slots = match ask.pin {
            Some(_) if !self.sees_slots => self.runs.is_empty(),
            Some(slot) => self.mirror.slots[slot % self.profile.slots].user.is_none(),
            None => self.mirror.idle().count() >= ask.width.min(self.profile.slots),
        };
        let is_next = !self.queue.iter().take_while(|queued| queued.id != job.id).any(|queued| queued.crowded_out);
        let is_admitted = is_next && has_slots && self.has_room(self.size_of(ask));
        // One that waits for a slot of its own choice leaves the others to those behind it.
        let crowded_out = !is_admitted && (has_slots || ask.pin.is_none());
        self.queue.iter_mut().filter(|queued| queued.id == job.id).for_each(|queued| queued.crowded_out = crowded_out);
        if is_admitted { Ok(()) } else { Err(Move::Op(Op::Wait { until: self.next_look(now) })) }
    }

    pub(super) fn has_room(&self, tokens: usize) -> bool {
        let others = self.mirror.slots.iter().filter(|slot| matches!(slot.user, Some(User::Other { .. })));
        let others = others.flat_map(|slot| &slot.holding).map(Holding::len);
        let taken: usize = self.runs.iter().map(|run| run.size).chain(others).sum();
        // A checkpoint may need every cell for the window too, and the engine aborts if it cannot have them.
        let busy = self.runs.len().max(self.mirror.slots.len() - self.mirror.idle().count());
        let fits_ring = self.profile.shared_ring().is_none_or(|(window, ring)| tokens + busy * window <= ring);
        taken == 0 || (fits_ring && self.profile.pool.is_none_or(|pool| taken + tokens <= pool))
    }

    /// Waits for a busy slot if it will be free sooner than `way` could read what that slot already has.
    pub(super) fn wait_for_a_leader(&self, target: Target<'_>, way: &Rehearsal, now: Seconds) -> Stage {
        let wanted = &target.prompt.tokens()[..target.len.saturating_sub(1)];
        let restoring = match way.approach {
            super::approach::Approach::Restored { file, .. } => {
                self.costs.restore.of(self.snapshot_files.get(file).bytes as f64)
            }
            _ => 0.0,
        };
        for slot in &self.mirror.slots {
            let Some((user, mut holding)) = slot.user.zip(slot.holding.clone()) else { continue };
            let run = self.runs.iter().find(|run| user == User::Ours(run.id));
            if let Some(landing) = run.and_then(|run| run.landing.as_ref()) {
                holding.note_read(landing.cached, holding.held, &self.profile);
            }
            let served = holding.serves(wanted, &self.profile);
            let gain =
                DUPLICATE_WEIGHT * (self.costs.reading(served) - self.costs.reading(way.landing.cached)) + restoring;
            // The leader's prefill is not counted: reading the same tokens beside it would end no sooner.
            let (from, expected) = match (user, run) {
                (_, Some(run)) => (run.replying_from, self.costs.replying(run.max_tokens)),
                (User::Other { since }, _) => (since + 1.0, 0.0),
                (User::Ours(_), None) => continue,
            };
            // A reply that has run over is expected to go on for as long again.
            let elapsed = (now - from).max(0.0);
            let is_gain = served >= WORTHWHILE && (restoring > 0.0 || served >= way.landing.cached + WORTHWHILE);
            if is_gain && (expected - elapsed).max(elapsed) < gain {
                let give_up = from + gain + 0.001;
                return Err(Move::Op(Op::Wait {
                    until: Some(self.next_look(now).map_or(give_up, |look| look.min(give_up))),
                }));
            }
        }
        Ok(())
    }

    /// The fast path, for a prompt that has not been rendered.
    pub(super) fn launch_append(&mut self, job: &mut Job, ask: &Ask, slot: usize, now: Seconds) -> Op {
        let earlier = self.mirror.slots[slot].holding.as_ref();
        let (held, bytes) = earlier.map_or((0, 0), |earlier| {
            (earlier.held, earlier.prompt.request.as_ref().map_or(0, |request| request.body().len()))
        });
        let guess = held + ask.bytes.saturating_sub(bytes) / BYTES_PER_TOKEN;
        let landing = self.mirror.start_on(slot, false, Holding::new(ask.prompt.clone(), guess, 0), &self.profile);
        self.begin_run(job, ask, Some(Landing { cached: held, ..landing }), guess, now);
        Op::Send { slot: None, afresh: false }
    }

    pub(super) fn launch(&mut self, job: &mut Job, ask: &Ask, pin: Option<usize>, afresh: bool, now: Seconds) -> Op {
        let known = ask.prompt.tokens().len();
        let task = Holding::new(ask.prompt.clone(), known, self.tokens_of(ask) - known);
        // With nothing to compare, where the engine puts it is only a guess.
        let landing = (known > 0).then(|| self.mirror.start(pin, task, &self.profile)).flatten();
        let Some(mut landing) = landing else { return self.launch_blind(job, ask, now) };
        let afresh = afresh || landing.afresh;
        landing.cached *= usize::from(!afresh);
        self.begin_run(job, ask, Some(landing), self.tokens_of(ask), now);
        Op::Send { slot: pin.filter(|_| ask.pin.is_none()), afresh }
    }

    /// Sends a request as it came. The next look shows what it did, as for any other client of the engine.
    pub(super) fn launch_blind(&mut self, job: &mut Job, ask: &Ask, now: Seconds) -> Op {
        // Its task could not be told from one of ours on the same slot.
        if self.mirror.is_touched() {
            return Op::Look;
        }
        self.mirror.suspect = true;
        let afresh = self.mirror.could_mislead(&ask.prompt, &self.profile);
        self.begin_run(job, ask, None, self.tokens_of(ask), now);
        if !self.sees_slots {
            self.mirror.lose_track(&self.profile);
        }
        Op::Send { slot: None, afresh }
    }

    /// Ends a job, whether or not its request was sent.
    pub fn close(&mut self, job: &mut Job, ending: Ending, now: Seconds) {
        self.queue.retain(|queued| queued.id != job.id);
        let run = self.runs.iter().position(|run| run.id == job.id).map(|index| self.runs.remove(index));
        let (Some(run), super::Goal::Answer(ask)) = (run, job.goal.clone()) else { return };
        let slots = 0..self.mirror.slots.len();
        let mine: Vec<usize> = slots.filter(|slot| self.mirror.slots[*slot].user == Some(User::Ours(job.id))).collect();
        let main = mine.iter().copied().find(|slot| self.mirror.slots[*slot].holding.is_some());
        mine.into_iter().for_each(|slot| self.vacate(slot));
        let Some(landing) = run.landing else { return };

        match ending {
            Ending::Answered { counts, with_tool_call } => {
                ask.prompt.set_answered(now, with_tool_call);
                let (Some(total), Some(cached), Some(generated)) = (counts.prompt, counts.cached, counts.generated)
                else {
                    return self.break_off(main, &landing);
                };
                counts.reading_seconds.inspect(|seconds| self.costs.note_read(total.saturating_sub(cached), *seconds));
                counts.writing_seconds.inspect(|seconds| self.costs.note_reply(generated, *seconds));
                self.compare(job, &landing, cached);
                if let Some(holding) = main.and_then(|slot| self.mirror.slots[slot].holding.as_mut()) {
                    // The last token of a reply is never fed back.
                    (holding.held, holding.unseen) = (total, generated.saturating_sub(1));
                    holding.note_read(cached, total, &self.profile);
                    // These counts may have told the size of its image.
                    if ask.prompt.is_partial() {
                        holding.prompt = ask.prompt.unmeasured();
                    }
                }
            }
            Ending::Refused => {
                self.mirror.suspect = true;
                if let Some(slot) = main {
                    self.mirror.slots[slot].holding = landing.source;
                }
            }
            Ending::Broken => self.break_off(main, &landing),
        }
    }

    /// Frees a slot whose task has ended in the engine, though perhaps not yet for its client.
    pub(super) fn release(&mut self, slot: usize) {
        if let Some(User::Ours(id)) = self.mirror.slots[slot].user {
            let landing = self.runs.iter().find(|run| run.id == id).and_then(|run| run.landing.clone());
            landing.inspect(|landing| self.break_off(Some(slot), landing));
        }
        self.mirror.slots[slot].user = None;
    }

    /// Learns from the engine's cached count where it falls short of the prediction.
    pub(super) fn compare(&mut self, job: &mut Job, landing: &Landing, cached: usize) {
        if landing.source.as_ref().is_none_or(|source| source.unsure) || cached + WORTHWHILE > landing.cached {
            return;
        }
        job.surprises += 1;
        self.mirror.suspect = true;
        if landing.from_ram {
            self.profile.shrink_ram();
            self.mirror.evict(&self.profile);
        }
    }

    fn begin_run(&mut self, job: &Job, ask: &Ask, landing: Option<Landing>, tokens: usize, now: Seconds) {
        self.queue.retain(|queued| queued.id != job.id);
        let user = Some(User::Ours(job.id));
        self.maybe_cached.settle(&ask.prompt);
        self.mirror.trust.note_adapter(ask.prompt.adapter);
        self.supersede_by(&ask.prompt);
        if let Some(landing) = &landing {
            self.mirror.take_for_choices(landing.slot, ask.width, user);
            self.mirror.slots[landing.slot].user = user;
        }
        let unread = tokens.saturating_sub(landing.as_ref().map_or(0, |landing| landing.cached));
        self.runs.push(Run {
            id: job.id,
            sent: now,
            started: false,
            landing,
            size: tokens + self.reply_allowance(ask),
            replying_from: now + 1.0 + READING_ALLOWANCE * self.costs.reading(unread),
            max_tokens: ask.max_tokens,
        });
    }

    pub(super) fn supersede_by(&self, prompt: &Prompt) {
        let others = self.mirror.holdings().filter(|holding| !std::ptr::eq(&*holding.prompt, prompt));
        others.filter(|holding| prompt.takes_over(&holding.prompt)).for_each(|holding| holding.prompt.supersede());
    }

    fn break_off(&mut self, slot: Option<usize>, landing: &Landing) {
        self.mirror.suspect = true;
        if let Some(holding) = slot.and_then(|slot| self.mirror.slots[slot].holding.as_mut()) {
            (holding.held, holding.unseen, holding.unsure) = (holding.len(), 0, true);
            holding.note_read(landing.cached, holding.held, &self.profile);
        }
    }

    fn vacate(&mut self, slot: usize) {
        self.mirror.slots[slot].user = None;
        self.mirror.mark_used(slot);
    }

    fn size_of(&self, ask: &Ask) -> usize {
        self.tokens_of(ask) + self.reply_allowance(ask)
    }

    fn reply_allowance(&self, ask: &Ask) -> usize {
        ask.width.min(self.profile.slots) * ask.max_tokens.unwrap_or(usize::MAX).min(self.profile.context / REPLY_SHARE)
    }

    /// Exact where the prompt has been rendered whole, and otherwise a high guess.
    fn tokens_of(&self, ask: &Ask) -> usize {
        let known = ask.prompt.tokens().len();
        match &ask.prompt.request {
            Some(request) if ask.prompt.is_partial() => {
                let unknown = request.messages().iter().skip_while(|message| !message.has_media);
                known
                    + unknown
                        .map(|m| m.weight / BYTES_PER_TOKEN + usize::from(m.has_media) * TOKENS_PER_IMAGE)
                        .sum::<usize>()
            }
            _ if known > 0 => known,
            _ => ask.bytes / BYTES_PER_TOKEN,
        }
    }
}
