//! What one slot of the simulated engine has cached, and how a task goes on from it.

use crate::plan::{EngineProfile, Reuse, Token, shared};

#[derive(Clone, Default)]
pub struct State {
    pub tokens: Vec<Token>,
    pub checkpoints: Vec<Checkpoint>,
    /// The first position that the sliding layers still have.
    pub oldest: usize,
    pub has_adapter: bool,
    pub is_wrong: bool,
}

#[derive(Clone)]
pub struct Checkpoint {
    at: usize,
    /// Of the tokens that it was made from.
    sum: u64,
    /// The slot's at the time, although a trimmed checkpoint has less.
    oldest: usize,
    is_wrong: bool,
    task: i64,
}

fn sum(tokens: &[Token]) -> u64 {
    tokens.iter().step_by(97).chain(tokens.last_chunk::<4>().into_iter().flatten()).map(|token| u64::from(*token)).sum()
}

/// The cells that the sliding layers have.
pub fn ring(profile: &EngineProfile) -> usize {
    let window = profile.window.filter(|_| profile.reuse == Reuse::Window);
    window.map_or(usize::MAX, |window| window.tokens * profile.pool.map_or(1, |_| profile.slots) + 512)
}

fn oldest_stored(oldest: usize, len: usize, profile: &EngineProfile) -> usize {
    let window = profile.window.filter(|window| window.is_trimmed);
    oldest.max(window.map_or(0, |window| len.saturating_sub(window.tokens)))
}

impl State {
    /// As a file or the RAM cache has it.
    pub fn stored(&self, profile: &EngineProfile) -> Self {
        Self { oldest: oldest_stored(self.oldest, self.tokens.len(), profile), ..self.clone() }
    }

    /// Goes back to where `prompt` can go on from, and gives that place.
    pub fn rewind(&mut self, prompt: &[Token], afresh: bool, profile: &EngineProfile) -> usize {
        let common = if afresh { 0 } else { shared(&self.tokens, prompt).min(prompt.len() - 1) };
        let (window, is_trimmed) = profile.window.map_or((0, false), |window| (window.tokens, window.is_trimmed));
        let is_whole = common == self.tokens.len();
        let in_place = match profile.reuse {
            Reuse::Anywhere => self.oldest < common,
            Reuse::Checkpoints => is_whole,
            Reuse::Window => self.oldest + window < common || (is_whole && !is_trimmed),
        };
        let back = usize::from(is_trimmed);
        let fits = |one: &&Checkpoint| {
            one.at <= common + back && (!is_trimmed || one.oldest == 0 || one.oldest + window < common)
        };
        let cached = match self.checkpoints.iter().rfind(fits) {
            _ if in_place => common,
            Some(found) => {
                self.oldest = oldest_stored(found.oldest, found.at, profile);
                self.is_wrong = found.is_wrong || found.sum != sum(&prompt[..found.at - back]);
                found.at - back
            }
            None => 0,
        };
        self.is_wrong |= self.oldest > 0 && cached + 1 < self.oldest + window;
        if cached == 0 {
            *self = Self::default();
        }
        self.checkpoints.retain(|checkpoint| checkpoint.at <= cached + back);
        self.tokens.truncate(cached);
        cached
    }

    /// Reads `prompt` up to `end`. `last_user` is where a chat's last message starts.
    pub fn read(&mut self, prompt: &[Token], end: usize, last_user: Option<usize>, task: i64, profile: &EngineProfile) {
        let (cached, is_new) = (self.tokens.len(), profile.build.thins_checkpoints);
        let before_last = prompt.len().saturating_sub(516).max(cached);
        let mut places = vec![before_last, prompt.len().saturating_sub(4)];
        places.extend(if is_new {
            Vec::from_iter(last_user)
        } else {
            (cached + 8192..before_last).step_by(8192).collect()
        });
        // The engine also makes one just before a window's checkpoint that it has gone back to. That lacks one cell,
        // whoever asks, and is left out here.
        let past = self.checkpoints.last().map_or(0, |last| last.at);
        places.retain(|at| *at >= past);
        places.sort();
        for at in places.into_iter().filter(|at| profile.reuse != Reuse::Anywhere && (cached..end).contains(at)) {
            self.checkpoints.retain(|old| !is_new || old.at < at);
            if at > self.checkpoints.last().map_or(0, |last| last.at) + if is_new { 0 } else { 64 } {
                self.make_room(task, is_new);
                let oldest = self.oldest.max(at.saturating_sub(ring(profile)));
                let made_from = &prompt[..at - usize::from(profile.window.is_some_and(|window| window.is_trimmed))];
                self.checkpoints.push(Checkpoint { at, sum: sum(made_from), oldest, is_wrong: self.is_wrong, task });
            }
        }
        self.append(&prompt[cached..end], profile);
    }

    pub fn append(&mut self, tokens: &[Token], profile: &EngineProfile) {
        self.tokens.extend_from_slice(tokens);
        self.oldest = self.oldest.max(self.tokens.len().saturating_sub(ring(profile)));
    }

    fn make_room(&mut self, task: i64, thins: bool) {
        let (list, mut next) = (&mut self.checkpoints, 1);
        while thins && list.len() >= 31 && next < list.len() {
            match list[next].task != task && list[next].at <= list[next - 1].at + 8192 {
                true => drop(list.remove(next)),
                false => next += 1,
            }
        }
        list.drain(..list.len().saturating_sub(31));
    }
}
