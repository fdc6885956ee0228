//! A simulated llama-server with a 27B model's costs. It is written from the engine's rules and shares no code with
//! the mirror, and it has the real one's traps.

use std::collections::HashMap;

use crate::clock::Seconds;
use crate::digest::Digest;
use crate::plan::{AfterRestore, EngineProfile, Files, Odds, Reading, Reuse, SlotStatus, Token, Transfer};

pub const GIB: u64 = 1 << 30;
const READ_RATE: f64 = 600.0;
const WRITE_RATE: f64 = 30.0;
const DISK_RATE: f64 = 1.5e9;

pub struct Engine {
    pub profile: EngineProfile,
    slots: Vec<Slot>,
    ram: Vec<State>,
    pub files: HashMap<usize, State>,
    tasks: i64,
    pub read: usize,
    pub saves: usize,
    pub written: u64,
    /// What would have aborted the engine, failed requests or given a wrong answer.
    pub accidents: Vec<&'static str>,
}

#[derive(Clone, Default)]
pub struct State {
    tokens: Vec<Token>,
    /// Each with a sum of the tokens that it was made from, and whether that state was already wrong.
    checkpoints: Vec<(usize, u64, bool)>,
    pub is_wrong: bool,
}

#[derive(Clone, Default)]
struct Slot {
    state: State,
    busy: bool,
    ends: Option<Seconds>,
    task: Option<i64>,
    last_used: i64,
}

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Default,
    OneSlot,
    FourSlots,
}

pub fn profile(layout: Layout, hybrid: bool, files: Option<AfterRestore>) -> EngineProfile {
    let is_default = matches!(layout, Layout::Default);
    let fixed_bytes = if hybrid { Files::TYPICAL.fixed_bytes } else { 0 };
    EngineProfile {
        model: Digest::of("27B"),
        slots: if matches!(layout, Layout::OneSlot) { 1 } else { 4 },
        context: 131_072,
        reuse: if hybrid { Reuse::Checkpoints } else { Reuse::Anywhere },
        sweeps: is_default,
        shared_pool: is_default,
        ram_bytes: 8 * GIB,
        files: files.map(|checkpoints| Files { fixed_bytes, checkpoints, ..Files::TYPICAL }),
    }
}

fn common(a: &[Token], b: &[Token]) -> usize {
    crate::plan::shared(a, b)
}

fn sum(tokens: &[Token]) -> u64 {
    tokens.iter().step_by(7).chain(tokens.last_chunk::<4>().into_iter().flatten()).map(|token| u64::from(*token)).sum()
}

impl Engine {
    pub fn new(profile: EngineProfile) -> Self {
        let slots = vec![Slot::default(); profile.slots];
        let (ram, files, accidents) = Default::default();
        Self { profile, slots, ram, files, tasks: 0, read: 0, saves: 0, written: 0, accidents }
    }

    pub fn restart(&mut self) {
        self.slots.fill(Slot::default());
        self.ram.clear();
    }

    pub fn statuses(&self) -> Vec<SlotStatus> {
        self.slots.iter().map(|slot| SlotStatus { busy: slot.busy, task: slot.task }).collect()
    }

    pub fn has_idle_slot(&self) -> bool {
        self.slots.iter().any(|slot| !slot.busy)
    }

    pub fn disk(&self) -> u64 {
        self.files.values().map(|file| self.bytes(file)).sum()
    }

    /// Reads the prompt, unless fewer than `at_least` tokens are cached. The slot stays busy until `finish`.
    pub fn start(&mut self, pin: Option<usize>, prompt: &[Token], afresh: bool, at_least: usize) -> Reading {
        let id = pin.unwrap_or_else(|| self.select(prompt));
        assert!(!self.slots[id].busy, "a task was pinned to a busy slot");
        self.tasks += 1;
        (self.slots[id].busy, self.slots[id].task) = (true, Some(self.tasks));
        for other in 0..self.slots.len() {
            if self.profile.sweeps && !self.slots[other].busy {
                let state = std::mem::take(&mut self.slots[other].state);
                self.store(state);
            }
        }
        self.trim_ram();

        let mut state = std::mem::take(&mut self.slots[id].state);
        let mut cached = if afresh { 0 } else { common(&state.tokens, prompt) };
        if self.profile.reuse == Reuse::Checkpoints && cached == prompt.len() && cached == state.tokens.len() {
            self.accidents.push("abort");
        }
        cached = cached.min(prompt.len() - 1);
        if self.profile.reuse == Reuse::Checkpoints && cached < state.tokens.len() {
            let found = state.checkpoints.iter().rfind(|(at, ..)| *at <= cached);
            (cached, state.is_wrong) =
                found.map_or((0, false), |&(at, made_from, was)| (at, was || made_from != sum(&prompt[..at])));
        }
        state.is_wrong &= cached > 0;
        state.checkpoints.retain(|(at, ..)| *at <= cached);
        let end = if cached < at_least { prompt.len().min(cached + 2048) } else { prompt.len() };
        let periodic = (cached + 8192..prompt.len().saturating_sub(516)).step_by(8192);
        for at in periodic.chain([prompt.len().saturating_sub(516).max(cached), prompt.len().saturating_sub(4)]) {
            if self.profile.reuse == Reuse::Checkpoints
                && (cached..end).contains(&at)
                && at > state.checkpoints.last().map_or(0, |c| c.0) + 64
            {
                state.checkpoints.push((at, sum(&prompt[..at]), state.is_wrong));
            }
        }
        state.checkpoints.drain(..state.checkpoints.len().saturating_sub(32));
        state.tokens = prompt[..end].to_vec();
        let odds = Odds(vec![(1, if state.is_wrong { -3.0 } else { -0.1 })]);
        self.slots[id].state = state;
        self.check_pool();
        self.read += end - cached;
        Reading { slot: id, cached, seconds: (end - cached) as f64 / READ_RATE, odds }
    }

    pub fn generate(&mut self, slot: usize, reply: &[Token]) -> Seconds {
        if self.slots[slot].state.is_wrong {
            self.accidents.push("wrong answer");
        }
        self.slots[slot].state.tokens.extend(&reply[..reply.len() - 1]);
        self.check_pool();
        reply.len() as f64 / WRITE_RATE
    }

    pub fn finish_at(&mut self, slot: usize, when: Seconds) {
        self.slots[slot].ends = Some(when);
    }

    /// Tasks end here before the planner is told of it.
    pub fn advance(&mut self, now: Seconds) {
        for slot in 0..self.slots.len() {
            if self.slots[slot].ends.take_if(|end| *end <= now).is_some() {
                self.finish(slot);
            }
        }
    }

    pub fn finish(&mut self, slot: usize) {
        self.tasks += 1;
        (self.slots[slot].busy, self.slots[slot].last_used) = (false, self.tasks);
    }

    pub fn save(&mut self, slot: usize, file: usize) -> Transfer {
        let mut state = self.slots[slot].state.clone();
        state.checkpoints.retain(|_| self.profile.after_restore() == AfterRestore::FromFile);
        let moved = self.transfer(&state);
        self.saves += usize::from(moved.tokens > 0);
        self.written += moved.bytes;
        self.files.insert(file, state);
        moved
    }

    pub fn restore(&mut self, slot: usize, file: usize) -> Option<Transfer> {
        let mut state = self.files.get(&file).cloned().unwrap_or_default();
        let moved = self.files.contains_key(&file).then(|| self.transfer(&state));
        if self.profile.after_restore() == AfterRestore::Stale {
            state.checkpoints = std::mem::take(&mut self.slots[slot].state.checkpoints);
        }
        self.slots[slot].state = state;
        self.check_pool();
        moved
    }

    pub fn erase(&mut self, slot: usize) {
        self.slots[slot].state.tokens.clear();
    }

    fn select(&mut self, prompt: &[Token]) -> usize {
        let shares = |state: &State| {
            let common = common(&state.tokens, prompt) as f64;
            (common / state.tokens.len().max(1) as f64, common / prompt.len() as f64)
        };
        let (mut chosen, mut best) = (None, 0.1);
        for (id, slot) in self.slots.iter().enumerate().filter(|(_, slot)| !slot.busy) {
            if shares(&slot.state).1 > best {
                (chosen, best) = (Some(id), shares(&slot.state).1);
            }
        }
        let idle = (0..self.slots.len()).rev().filter(|id| !self.slots[*id].busy);
        let id = chosen.or(idle.min_by_key(|id| self.slots[*id].last_used)).expect("a task was sent with no slot idle");
        let mut best = shares(&self.slots[id].state);
        if chosen.is_none() || best.0 < 0.5 {
            self.store(self.slots[id].state.clone());
            let mut found = None;
            for (index, entry) in self.ram.iter().enumerate() {
                let (kept, similar) = shares(entry);
                if kept >= 0.25 && kept > best.0 && similar > best.1 {
                    (best, found) = ((kept, similar), Some(index));
                }
            }
            if let Some(index) = found {
                self.slots[id].state = self.ram.remove(index);
            }
        }
        id
    }

    fn store(&mut self, state: State) {
        if !state.tokens.is_empty() && !self.ram.iter().any(|entry| entry.tokens.starts_with(&state.tokens)) {
            self.ram.retain(|entry| !state.tokens.starts_with(&entry.tokens));
            self.ram.push(state);
        }
    }

    fn trim_ram(&mut self) {
        while self.ram.iter().map(|entry| self.bytes(entry)).sum::<u64>() > self.profile.ram_bytes {
            self.ram.remove(0);
        }
    }

    fn check_pool(&mut self) {
        if self.profile.shared_pool
            && self.slots.iter().map(|slot| slot.state.tokens.len()).sum::<usize>() > self.profile.context
        {
            self.accidents.push("pool overfilled");
        }
    }

    fn bytes(&self, state: &State) -> u64 {
        if state.tokens.is_empty() { 0 } else { self.profile.bytes(state.tokens.len(), state.checkpoints.len()) }
    }

    fn transfer(&self, state: &State) -> Transfer {
        let bytes = self.bytes(state);
        Transfer { tokens: state.tokens.len(), bytes, seconds: bytes as f64 / DISK_RATE, modified: None }
    }
}
