//! Takes in how each step of a script went.

use std::sync::Arc;

use super::holding::Holding;
use super::mirror::User;
use super::script::{Purpose, Read, Route, Step, blank_task};
use super::{AfterRestore, Job, Outcome, Planner, Progress, Prompt, Reading, Snapshot, Transfer};
use crate::clock::Seconds;

impl Planner {
    /// Takes in how the last op went. A step that went wrong ends its script.
    pub fn report(&mut self, job: &mut Job, outcome: Outcome, now: Seconds) {
        if let Outcome::Seen(statuses) = outcome {
            job.looked = true;
            return self.see(statuses.as_deref(), now);
        }
        let Some(step) = job.script.pop_front() else { return };
        let went_well = match (step, outcome) {
            (Step::Read(read), outcome) => self.after_read(job, read, outcome, now),
            (Step::Clear(route), Outcome::Read(reading)) => self.land(job, route, blank_task(), &reading),
            (Step::Offer(route, task), Outcome::Refused) => {
                self.mirror.offer(route.pin(job.slot), &task, &self.profile).is_some()
            }
            (Step::Offer(..), _) => {
                self.profile.build.refusals_swap = false;
                false
            }
            (Step::Sweep, Outcome::Refused) => self.mirror.sweep(&self.profile).is_some(),
            (Step::Save(file), Outcome::Moved(moved)) => self.after_save(job, &file, &moved, now),
            (Step::Blank { file, .. }, Outcome::Moved(moved)) => {
                self.snapshot_files.edit(file).bytes = if moved.tokens == 0 { 0 } else { moved.bytes };
                moved.tokens == 0
            }
            (Step::Save(_) | Step::Blank { .. }, _) => {
                self.snapshot_files.note_failure(now);
                false
            }
            (Step::Restore(file, prompt), Outcome::Moved(moved))
                if moved.tokens + 1 == self.snapshot_files.get(file).tokens.len() =>
            {
                self.after_restore(job, file, prompt, &moved, now);
                true
            }
            (Step::Restore(file, _), _) => self.reject(job, file),
            (Step::Erase, _) => {
                // Some builds keep the checkpoints, for a restore to find.
                job.left_checkpoints =
                    self.mirror.slots[job.slot].holding.take().map(|old| old.checkpoints).unwrap_or_default();
                true
            }
            (Step::Clear(_) | Step::Sweep | Step::Send, _) => false,
        };
        if !went_well {
            job.script.clear();
            job.looked = false;
        }
    }

    fn after_read(&mut self, job: &mut Job, read: Read, outcome: Outcome, now: Seconds) -> bool {
        let reading = match outcome {
            Outcome::Read(reading) => Some(reading).filter(|reading| self.land(job, read.route, read.task(), reading)),
            Outcome::Stopped(progress) => {
                self.note_stopped(job, &read, progress, now);
                None
            }
            _ => {
                job.has_failed = true;
                None
            }
        };
        self.mirror.trust.note_adapter(None);
        let sound = reading.filter(|reading| reading.cached >= read.at_least);
        match (read.purpose, sound) {
            (Purpose::Verify(file), Some(reading)) if self.snapshot_files.get(file).odds.agree_with(&reading.odds) => {
                job.restored += read.len;
                job.notes.push(format!("restored {} tokens from a snapshot", read.len));
                true
            }
            (Purpose::Verify(file), _) => self.reject(job, file),
            (Purpose::Seal(file), Some(reading)) => {
                let Snapshot { bytes, modified, checkpoints, .. } = self.snapshot_files.get(file.number).clone();
                self.snapshot_files.put(Snapshot { odds: reading.odds, bytes, modified, checkpoints, ..file });
                job.notes.push(format!("saved {} tokens to a snapshot", read.len));
                true
            }
            (_, sound) => sound.is_some(),
        }
    }

    /// Replays a finished prefill on the mirror, on the slot where it really ran.
    fn land(&mut self, job: &mut Job, route: Route, task: Holding, reading: &Reading) -> bool {
        let (slot, total) = (reading.slot, task.len());
        if slot >= self.mirror.slots.len() {
            return false;
        }
        self.release(slot);
        let pin = route.pin(job.slot);
        let landing = match self.mirror.choose(&task).filter(|(expected, _)| pin.is_none() && *expected != slot) {
            None => self.mirror.start(pin, task, &self.profile),
            Some((expected, true)) if reading.cached > 0 => {
                self.mirror.exchange(expected, slot);
                Some(self.mirror.start_on(slot, false, task, &self.profile))
            }
            Some(_) => Some(self.mirror.start_on(slot, true, task, &self.profile)),
        };
        self.mirror.note_read(slot, reading.cached, total, &self.profile);
        self.costs.note_read(total.saturating_sub(reading.cached), reading.seconds);
        if let Some(landing) = landing {
            self.compare(job, &landing, reading.cached);
            landing.source.inspect(|source| self.bare.note_echo(source, reading.cached, total));
        }
        job.read += total.saturating_sub(reading.cached);
        job.slot = slot;
        true
    }

    fn note_stopped(&mut self, job: &mut Job, read: &Read, progress: Option<Progress>, now: Seconds) {
        let task = Holding { unsure: true, ..read.task() };
        let Some(landing) = self.mirror.start(read.route.pin(job.slot), task, &self.profile) else { return };
        let Progress { cached, reached } =
            progress.unwrap_or(Progress { cached: landing.cached, reached: landing.cached });
        self.compare(job, &landing, cached);
        let slot = &mut self.mirror.slots[landing.slot];
        slot.user = Some(User::Other { since: now });
        if let Some(holding) = &mut slot.holding {
            (holding.held, holding.unseen) = (reached.min(read.len), 0);
            holding.checkpoints.retain(|at| *at <= cached);
        }
        job.read += reached.saturating_sub(cached);
    }

    fn after_save(&mut self, job: &Job, file: &Snapshot, moved: &Transfer, now: Seconds) -> bool {
        self.snapshot_files.note_written(moved.bytes, now);
        if moved.bytes == 0 {
            // Some builds report a failed write as a success of no bytes.
            self.snapshot_files.note_failure(now);
            return false;
        }
        self.costs.save.note(moved.bytes as f64, moved.seconds);
        let carried = self.mirror.slots[job.slot]
            .holding
            .as_ref()
            .filter(|_| self.profile.after_restore() == AfterRestore::FromFile);
        let saved = self.snapshot_files.edit(file.number);
        (saved.bytes, saved.modified) = (moved.bytes, moved.modified);
        saved.checkpoints = carried.map(|holding| holding.checkpoints.clone()).unwrap_or_default();
        let copies = 1 + saved.checkpoints.len() as u64;
        if let Some(files) = &mut self.profile.files {
            files.bytes_per_token =
                moved.bytes.saturating_sub(copies * files.fixed_bytes).div_ceil(moved.tokens.max(1) as u64);
        }
        moved.tokens + 1 == file.tokens.len()
    }

    fn after_restore(&mut self, job: &Job, file: usize, prompt: Arc<Prompt>, moved: &Transfer, now: Seconds) {
        self.costs.restore.note(moved.bytes as f64, moved.seconds);
        let file = self.snapshot_files.edit(file);
        file.used = now;
        let mut restored = Holding::new(prompt, moved.tokens, 0);
        restored.floor = self.profile.floor_once_stored(moved.tokens, true);
        let slot = &mut self.mirror.slots[job.slot];
        restored.checkpoints = match self.profile.after_restore() {
            AfterRestore::Stale => job.left_checkpoints.clone(),
            _ => file.checkpoints.clone(),
        };
        slot.holding = Some(restored);
    }

    /// Gives up a file, and wipes the slot that it went into before anything can be answered from there.
    fn reject(&mut self, job: &mut Job, file: usize) -> bool {
        self.snapshot_files.discard(file);
        job.notes.push("discarded a snapshot that was missing or did not match".into());
        job.rejected += 1;
        job.script = [Step::Erase, Step::Clear(Route::Same)].into();
        true
    }
}
