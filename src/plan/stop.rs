//! Places inside a prompt where reading should pause, to leave a checkpoint or a snapshot for other requests.

use super::approach::{RETURN_CHANCE, Target};
use super::checkpoints::{CHECKPOINT_PERIOD, MICRO_BATCH};
use super::decide::{Move, Stage, measure};
use super::save::IDLE_RETURN;
use super::script::Step;
use super::{Job, Mark, PIECE, Planner, WORTHWHILE, image, shared};
use crate::clock::Seconds;
use crate::wire::Role;

struct Stop {
    at: usize,
    /// Save here if that spares this many times its cost.
    return_needed: Option<f64>,
    junction: bool,
}

impl Planner {
    pub(super) fn stop_on_the_way(&self, job: &mut Job, target: Target<'_>, cached: usize, now: Seconds) -> Stage {
        let (prompt, tokens) = (target.prompt, target.prompt.tokens());
        let mut stops = self.stops(target, cached)?;
        stops.retain(|stop| stop.at <= target.len);
        stops.sort_by_key(|stop| stop.at);
        for Stop { at, return_needed, junction } in stops {
            // A snapshot must be shorter than any prompt that it is to serve, this one included.
            let at = image::pause_before(tokens, at.min(target.len - 1));
            if at < WORTHWHILE || at + WORTHWHILE <= cached || job.has_tried(prompt, at) {
                continue;
            }
            // A hybrid slot that is just past the stop may have no checkpoint to go back to.
            let back = self.best_approach(Target { len: at - 1, ..target }, false);
            if back.is_none_or(|back| back.landing.cached + WORTHWHILE <= cached.min(at)) {
                continue;
            }
            let unsaved = at - self.snapshot_files.serves(&tokens[..at], &self.profile);
            if return_needed.is_some_and(|factor| self.repays(unsaved, at, factor)) {
                self.snapshot(job, prompt, at, junction, now)?;
            }
            if self.profile.reuse.needs_checkpoints() && at >= cached + WORTHWHILE {
                let (route, _) = self.reach(job, prompt, at, now)?;
                if let Some(route) = route {
                    return Err(Move::Script(vec![Step::pause(route, prompt, at - 2, 0, &self.profile)]));
                }
            }
        }
        Ok(())
    }

    fn stops(&self, target: Target<'_>, cached: usize) -> Stage<Vec<Stop>> {
        let (prompt, tokens) = (target.prompt, target.prompt.tokens());
        let junction = |at: usize| Stop { at, return_needed: Some(1.0 / RETURN_CHANCE), junction: true };
        let mut stops = Vec::new();

        // Requests waiting behind this one can each start from a copy of what they share, instead of taking turns.
        let siblings = self.queue.iter().filter(|queued| !std::ptr::eq(&*queued.prompt, &**prompt));
        let shares: Vec<usize> = siblings.map(|queued| shared(queued.prompt.tokens(), tokens)).collect();
        // Two of them may by chance begin with the same word, so the stop is the earliest of those near the furthest.
        let furthest = shares.iter().copied().max().unwrap_or(0);
        if let Some(at) = shares.into_iter().filter(|at| at + WORTHWHILE > furthest).min() {
            let bytes = self.profile.bytes(at, 0) as f64;
            let cloning = self.costs.save.of(bytes) + self.costs.restore.of(bytes);
            let is_sooner =
                cloning < self.costs.replying(None) && self.mirror.idle().count() > 1 && self.has_room(2 * at);
            stops.push(if is_sooner { junction(at) } else { Stop { return_needed: None, ..junction(at) } });
        }
        let cannot_go_back = self.profile.reuse.needs_checkpoints() || self.profile.leaves_holes();
        let Some(request) = prompt.request.as_ref().filter(|_| cannot_go_back) else { return Ok(stops) };

        // Such a model cannot come back to a place that it has read past.
        if target.len >= cached + WORTHWHILE {
            let head = measure(prompt, Mark::Head)?;
            let others = self.mirror.holdings().filter(|holding| !std::ptr::eq(&*holding.prompt, &**prompt));
            let lines = others
                .map(|holding| holding.tokens())
                .chain(self.snapshot_files.usable(&self.profile).map(|file| &*file.tokens));
            let fork = lines.map(|line| shared(line, tokens)).max().unwrap_or(0);
            stops.extend(
                [head, fork]
                    .map(|at| at.saturating_sub(1))
                    .into_iter()
                    .filter(|at| *at >= cached + WORTHWHILE)
                    .map(junction),
            );
            let plain = |at| Stop { at, return_needed: None, junction: false };
            stops.extend(spaced(head, cached, target.len, tokens.len()).map(plain));
        }
        // The reply that is read ahead may come back in another form.
        if prompt.expected.is_some() {
            stops.push(Stop { at: measure(prompt, Mark::Resume)?, return_needed: None, junction: false });
        }
        // A long tool loop pushes out the checkpoint at its start, which is where this template will next go back to.
        let opens_loop = request.messages().last().is_some_and(|message| message.role == Role::User);
        if prompt.habits().rewrites_loops()
            && request.raw("tools").is_some()
            && opens_loop
            && prompt.expected.is_none()
            && self.repays(target.len, target.len, IDLE_RETURN)
        {
            let at = measure(prompt, Mark::Resume)?;
            let unsaved = at - self.snapshot_files.serves(&tokens[..at], &self.profile);
            stops.extend(self.repays(unsaved, at, IDLE_RETURN).then_some(Stop {
                at,
                return_needed: Some(IDLE_RETURN),
                junction: false,
            }));
        }
        Ok(stops)
    }
}

/// Places for checkpoints in a read from `cached` to `end`, where newer builds would leave none. Any message may be
/// changed or forked from, and the head seldom is. A prompt of `len` tokens gets few enough to leave room for its turns'.
fn spaced(head: usize, cached: usize, end: usize, len: usize) -> impl Iterator<Item = usize> {
    let step = (len / 8).clamp(PIECE, CHECKPOINT_PERIOD).max(len / 16).next_power_of_two();
    let places = (step..end.saturating_sub(2 * MICRO_BATCH)).step_by(step);
    places.filter(move |at| *at > cached + step / 2 && (*at > head + step / 2 || at % CHECKPOINT_PERIOD == 0))
}
