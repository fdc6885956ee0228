//! The snapshot files: what each holds, and which to overwrite. llama-server cannot delete a file, so a bounded set
//! of numbered names is reused.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::checkpoints::MOST_CHECKPOINTS;
use super::{EngineProfile, Token, shared};
use crate::clock::Seconds;
use crate::digest::Digest;

const MOST_FILES: usize = 32;
const HOUR: Seconds = 3600.0;
const DAY: Seconds = 24.0 * HOUR;
/// After a failed save, most likely on a full disk, no other is tried for this long.
const REST_AFTER_FAILURE: Seconds = 300.0;

pub struct SnapshotFiles {
    limits: Limits,
    /// Indexed by number.
    files: Vec<Snapshot>,
    writes: RecentWrites,
    changed: BTreeSet<usize>,
    resting_until: Seconds,
    obstacle: Cell<Option<&'static str>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub disk: u64,
    pub daily_writes: u64,
    /// Quiet time before a conversation may be saved with nothing threatening it.
    pub save_after: Seconds,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub number: usize,
    pub model: Digest,
    /// Without one, the engine is left to refuse a file that does not fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Digest>,
    /// Empty if the file is of no use. The file holds all but the last, which is read after each restore as a check.
    pub tokens: Arc<[Token]>,
    /// Where the last image among them ends.
    #[serde(default)]
    pub images_end: usize,
    /// What the model predicted after that last token when the file was written.
    pub odds: Odds,
    pub bytes: u64,
    /// See [`FileStamp::modified`].
    pub modified: Option<u64>,
    pub checkpoints: Vec<usize>,
    /// Branches part here, so a longer snapshot does not replace it.
    pub junction: bool,
    pub used: Seconds,
    /// See [`super::Prompt::owner`].
    pub owner: Option<Digest>,
    /// The file is to be emptied.
    #[serde(default)]
    pub is_forgotten: bool,
}

/// What a file looks like from outside.
#[derive(Clone, Copy, Debug, Default)]
pub struct FileStamp {
    pub bytes: u64,
    /// In microseconds, if the file could be seen.
    pub modified: Option<u64>,
}

/// The likeliest next tokens with their log-probabilities, best first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Odds(pub Vec<(Token, f64)>);

/// Bytes written in each of the last 24 hours.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RecentWrites(BTreeMap<u64, u64>);

/// Where a new snapshot goes, and which other files must be emptied to make room.
pub(super) struct Room {
    pub number: usize,
    pub blank: Vec<usize>,
}

impl SnapshotFiles {
    pub fn new(limits: Limits, known: Vec<Snapshot>, writes: RecentWrites) -> Self {
        let mut snapshot_files = Self {
            limits,
            files: Vec::new(),
            writes,
            changed: BTreeSet::new(),
            resting_until: 0.0,
            obstacle: Cell::default(),
        };
        known.into_iter().filter(|file| file.number < MOST_FILES).for_each(|file| snapshot_files.put(file));
        snapshot_files.changed.clear();
        snapshot_files
    }

    /// What to store since the last call, if anything.
    pub fn take_changes(&mut self) -> Option<(Vec<Snapshot>, RecentWrites)> {
        let files: Vec<_> = std::mem::take(&mut self.changed).into_iter().map(|n| self.files[n].clone()).collect();
        (!files.is_empty()).then(|| (files, self.writes.clone()))
    }

    /// What a restart would find in the store.
    #[cfg(test)]
    pub(super) fn stored(&self) -> (Vec<Snapshot>, RecentWrites) {
        (self.files.clone(), self.writes.clone())
    }

    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.bytes).sum()
    }

    pub(super) fn save_after(&self) -> Seconds {
        self.limits.save_after
    }

    pub(super) fn get(&self, number: usize) -> &Snapshot {
        &self.files[number]
    }

    pub(super) fn edit(&mut self, number: usize) -> &mut Snapshot {
        self.changed.insert(number);
        while self.files.len() <= number {
            self.files.push(Snapshot { number: self.files.len(), ..Snapshot::default() });
        }
        &mut self.files[number]
    }

    pub(super) fn put(&mut self, file: Snapshot) {
        let number = file.number;
        *self.edit(number) = file;
    }

    pub(super) fn discard(&mut self, number: usize) {
        self.edit(number).tokens = Arc::default();
    }

    /// `change` says whether it has changed a file.
    pub(super) fn revise(&mut self, mut change: impl FnMut(&mut Snapshot) -> bool) {
        self.changed.extend(self.files.iter_mut().filter_map(|file| change(file).then_some(file.number)));
    }

    /// The files that are still to be emptied, if saving may be tried now.
    pub fn forgotten(&self, now: Seconds) -> Vec<usize> {
        let files = self.files.iter().filter(|file| file.is_forgotten && file.bytes > 0 && now >= self.resting_until);
        files.map(|file| file.number).collect()
    }

    /// Offers every name that holds nothing of use, listed or not. `delete` says whether it has removed that file.
    pub fn delete_useless(&mut self, delete: impl Fn(usize) -> bool) {
        for number in 0..MOST_FILES {
            if self.files.get(number).is_none_or(|file| file.tokens.is_empty()) && delete(number) {
                self.put(Snapshot { number, ..Snapshot::default() });
            }
        }
    }

    pub(super) fn note_written(&mut self, bytes: u64, now: Seconds) {
        let hour = (now / HOUR) as u64;
        self.writes.0.retain(|at, _| at + 24 > hour);
        *self.writes.0.entry(hour).or_default() += bytes;
    }

    pub(super) fn note_failure(&mut self, now: Seconds) {
        self.resting_until = now + REST_AFTER_FAILURE;
    }

    pub(super) fn usable(&self, profile: &EngineProfile) -> impl Iterator<Item = &Snapshot> {
        self.files.iter().filter(|file| {
            profile.files.is_some() && file.fits(profile) && (1..profile.context).contains(&file.tokens.len())
        })
    }

    /// The file that serves the most of `wanted`, the smallest among equals, and how much it serves.
    pub(super) fn best(&self, wanted: &[Token], profile: &EngineProfile) -> Option<(&Snapshot, usize)> {
        let served = self.usable(profile).map(|file| (file, file.serves(wanted, profile)));
        served.max_by_key(|(file, served)| (*served, std::cmp::Reverse(file.bytes)))
    }

    pub(super) fn serves(&self, wanted: &[Token], profile: &EngineProfile) -> usize {
        self.best(wanted, profile).map_or(0, |(_, served)| served)
    }

    /// What has forbidden the last write that was considered, in words.
    pub fn last_obstacle(&self) -> Option<&'static str> {
        self.obstacle.get()
    }

    /// `None` if the limits forbid the write. Emptying a file takes an empty slot to save over it: `can_blank`.
    pub(super) fn room(
        &self,
        tokens: &[Token],
        bytes: u64,
        can_blank: bool,
        profile: &EngineProfile,
        now: Seconds,
    ) -> Option<Room> {
        let worn: u64 = self.writes.0.range(((now - DAY) / HOUR) as u64 + 1..).map(|(_, bytes)| bytes).sum();
        let obstacles = [
            (now < self.resting_until, "writing one has failed, so look at the engine's log and its disk"),
            (bytes > self.limits.disk, "one is larger than `cache.disk`"),
            (worn + bytes > self.limits.daily_writes, "`cache.daily_writes` is used up"),
        ];
        self.obstacle.set(obstacles.into_iter().find_map(|(applies, words)| applies.then_some(words)));
        if self.obstacle.get().is_some() {
            return None;
        }
        let size = |number: usize| self.files.get(number).map_or(0, |file| file.bytes);
        let order = self.expendable(tokens, profile);
        let mut total = self.bytes() + bytes;
        if can_blank {
            let enough = order.iter().position(|number| {
                total -= size(*number);
                total <= self.limits.disk
            })?;
            let mut taken = order[..=enough].to_vec();
            taken.sort_by_key(|number| size(*number));
            let number = taken.pop()?;
            taken.retain(|number| size(*number) > 0);
            return Some(Room { number, blank: taken });
        }
        // With no way to empty files, small ones must never fill the space that a full context would need.
        let reserve = profile.file_bytes(profile.context.min(1 << 24), MOST_CHECKPOINTS).min(self.limits.disk / 2);
        let number = order.into_iter().find(|&number| {
            let others = self.files.iter().filter(|file| file.number != number).map(|file| file.bytes);
            let (after, largest) = (total - size(number), others.fold(bytes, u64::max));
            bytes <= size(number) || (after <= self.limits.disk && after - largest + reserve <= self.limits.disk)
        })?;
        Some(Room { number, blank: Vec::new() })
    }

    /// Names in the order in which to use them for a snapshot of `tokens`.
    fn expendable(&self, tokens: &[Token], profile: &EngineProfile) -> Vec<usize> {
        let rank = |file: &Snapshot| {
            let extends = |other: &[Token]| other.len() > file.tokens.len() && other.starts_with(&file.tokens);
            let outgrown =
                file.fits(profile) && (extends(tokens) || self.usable(profile).any(|other| extends(&other.tokens)));
            match outgrown && !file.junction {
                _ if file.tokens.is_empty() => (0, 0.0),
                true if !profile.reuse.needs_checkpoints() && !profile.leaves_holes() => (0, file.used),
                // Any other model can still use it to go back to, so it stays while there is room.
                true => (2, file.used),
                false => (3, file.used + if file.junction { DAY } else { 0.0 }),
            }
        };
        let fresh = (self.files.len() < MOST_FILES).then_some(((1, 0.0), self.files.len()));
        let mut ranked: Vec<_> = self.files.iter().map(|file| (rank(file), file.number)).chain(fresh).collect();
        ranked.sort_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        ranked.into_iter().map(|(_, number)| number).collect()
    }
}

impl Snapshot {
    fn fits(&self, profile: &EngineProfile) -> bool {
        self.model == profile.model && self.layout.is_none_or(|layout| layout == profile.layout)
    }

    fn serves(&self, wanted: &[Token], profile: &EngineProfile) -> usize {
        let (common, len) = (shared(&self.tokens, wanted), self.tokens.len());
        // The check after a restore needs all of the file's images, and only the wanted prompt can supply them.
        if common < profile.floor_once_stored(len, true) || common < self.images_end {
            return 0;
        }
        profile.reuse.usable(common, len, &self.checkpoints)
    }
}

impl FileStamp {
    /// A file that could not be seen when it was written, and cannot be now, is left to the engine.
    pub fn matches(self, seen: Self) -> bool {
        match self.modified {
            Some(_) => (self.bytes, self.modified) == (seen.bytes, seen.modified),
            None => seen.modified.is_none() || self.bytes == seen.bytes,
        }
    }
}

/// The tokens are a guess at a conversation's next word, and so are not for the log.
impl std::fmt::Debug for Odds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(_, log)| log)).finish()
    }
}

impl Odds {
    /// How many of the likeliest tokens to ask the engine for.
    pub const ASKED: usize = 8;
    const COMPARED: usize = 4;
    /// Wide enough for the rounding of another batch shape. A wrong state moves these figures several times as far.
    const PROBABILITY_TOLERANCE: f64 = 0.08;
    const MEAN_LOG_TOLERANCE: f64 = 0.35;

    /// With nothing to compare, they do not.
    pub fn agree_with(&self, other: &Self) -> bool {
        let Some((_, floor)) = other.0.last().filter(|_| !self.0.is_empty()) else { return false };
        let again = |token: &Token| other.0.iter().find(|(other, _)| other == token).map_or(*floor, |(_, log)| *log);
        let pairs: Vec<_> = self.0.iter().take(Self::COMPARED).map(|(token, log)| (*log, again(token))).collect();
        let drift: f64 = pairs.iter().map(|(a, b)| (a - b).abs()).sum();
        drift <= Self::MEAN_LOG_TOLERANCE * pairs.len() as f64
            && pairs.iter().all(|(a, b)| (a.exp() - b.exp()).abs() <= Self::PROBABILITY_TOLERANCE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_with_nothing_to_compare_fails() {
        let (some, none) = (Odds(vec![(1, -0.1)]), Odds::default());
        assert!(some.agree_with(&some));
        assert!(!none.agree_with(&none) && !none.agree_with(&some) && !some.agree_with(&none));
    }
}
