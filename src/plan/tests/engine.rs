//! A simulated llama-server with a 27B model's costs. It is written from the engine's rules and shares no code with
//! the mirror, and it has the real one's traps.

use std::collections::HashMap;

use super::state::{State, ring};
use crate::clock::Seconds;
use crate::plan::{AfterRestore, EngineProfile, Odds, Prefill, Reading, Reuse, SlotStatus, Token, Transfer, shared};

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
struct Slot {
    state: State,
    /// Its last task chose an adapter.
    has_adapter: bool,
    busy: bool,
    ends: Option<Seconds>,
    task: Option<i64>,
    last_used: i64,
}

/// What only a client's request has.
#[derive(Clone, Copy, Default)]
pub struct ChatFacts {
    pub last_user: Option<usize>,
    pub has_adapter: bool,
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
    pub fn start(&mut self, task: &Prefill, chat: ChatFacts) -> Reading {
        let (prompt, profile) = (&task.tokens[..], self.profile.clone());
        let id = self.launch(task.slot, prompt);
        let slot = &mut self.slots[id];
        let is_cleared = chat.has_adapter && !slot.has_adapter;
        slot.has_adapter = chat.has_adapter;
        let (state, afresh) = (&mut slot.state, task.afresh || is_cleared);
        if profile.reuse == Reuse::Checkpoints && !profile.build.pins_swap && !afresh && state.tokens == prompt {
            self.accidents.push("abort");
        }
        let cached = state.rewind(prompt, afresh, &profile);
        state.is_wrong |= cached > 0 && state.has_adapter != chat.has_adapter;
        state.has_adapter = chat.has_adapter;
        let end = if cached < task.at_least { prompt.len().min(cached + 2048) } else { prompt.len() };
        state.read(prompt, end, chat.last_user, self.tasks, &profile);
        let odds = Odds(vec![(1, if state.is_wrong { -3.0 } else { -0.1 })]);
        self.check_pool();
        self.read += end - cached;
        Reading { slot: id, cached, seconds: (end - cached) as f64 / READ_RATE, odds }
    }

    /// A task with an invalid token after these.
    pub fn offer(&mut self, pin: Option<usize>, tokens: &[Token]) {
        self.select(pin, &[tokens, &[Token::MAX]].concat());
    }

    /// A task that is too long.
    pub fn overfill(&mut self) {
        let slot = self.launch(None, &[Token::MAX]);
        self.finish(slot);
    }

    fn launch(&mut self, pin: Option<usize>, prompt: &[Token]) -> usize {
        let id = self.select(pin, prompt);
        self.tasks += 1;
        (self.slots[id].busy, self.slots[id].task) = (true, Some(self.tasks));
        for other in 0..self.slots.len() {
            if (self.profile.sweeps || self.profile.build.pins_swap) && !self.slots[other].busy {
                self.store(other);
                if self.profile.sweeps {
                    self.slots[other].state = State::default();
                }
            }
        }
        self.trim_ram();
        id
    }

    pub fn generate(&mut self, slot: usize, reply: &[Token]) -> Seconds {
        if self.slots[slot].state.is_wrong {
            self.accidents.push("wrong answer");
        }
        self.slots[slot].state.append(&reply[..reply.len() - 1], &self.profile);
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
        let mut state = self.slots[slot].state.stored(&self.profile);
        if self.profile.reuse == Reuse::Window && self.profile.window.is_some_and(|window| window.is_trimmed) {
            // The driver adds a cell.
            state.oldest = state.oldest.saturating_sub(1);
        }
        state.checkpoints.retain(|_| self.profile.after_restore() == AfterRestore::FromFile);
        let moved = self.transfer(&state);
        self.saves += usize::from(moved.tokens > 0);
        self.written += moved.bytes;
        self.files.insert(file, state);
        moved
    }

    pub fn restore(&mut self, slot: usize, file: usize) -> Option<Transfer> {
        if !self.slots[slot].state.tokens.is_empty() {
            self.accidents.push("a draft model's cache outlived a restore");
        }
        let found = self.files.get(&file).filter(|state| self.has_room(slot, state));
        let (mut state, moved) = (found.cloned().unwrap_or_default(), found.map(|state| self.transfer(state)));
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

    fn select(&mut self, pin: Option<usize>, prompt: &[Token]) -> usize {
        let shares = |state: &State| {
            let common = shared(&state.tokens, prompt) as f64;
            (common / state.tokens.len().max(1) as f64, common / prompt.len() as f64)
        };
        let idle = || (0..self.slots.len()).filter(|id| !self.slots[*id].busy && pin.is_none_or(|pin| pin == *id));
        let (mut chosen, mut best) = (None, 0.1);
        for id in idle() {
            if shares(&self.slots[id].state).1 > best {
                (chosen, best) = (Some(id), shares(&self.slots[id].state).1);
            }
        }
        let id = chosen.or(idle().rev().min_by_key(|id| self.slots[*id].last_used)).expect("a task's slot was busy");
        let mut best = shares(&self.slots[id].state);
        let may_swap = pin.is_none() || (self.profile.build.pins_swap && !self.slots[id].state.tokens.is_empty());
        if may_swap && (chosen.is_none() || best.0 < 0.5) {
            self.store(id);
            let mut found = None;
            for (index, entry) in self.ram.iter().enumerate() {
                let (kept, similar) = shares(entry);
                if kept >= 0.25 && kept > best.0 && similar > best.1 {
                    (best, found) = ((kept, similar), Some(index));
                }
            }
            if let Some(index) = found {
                let fits = self.has_room(id, &self.ram[index]);
                self.slots[id].state = if fits { self.ram.remove(index) } else { State::default() };
            }
            self.trim_ram();
        }
        id
    }

    /// A state is loaded before the other slots are swept.
    fn has_room(&self, slot: usize, state: &State) -> bool {
        let others = || (0..self.slots.len()).filter(|id| *id != slot).map(|id| self.slots[id].state.tokens.len());
        let window = self.profile.window.map_or(0, |window| window.tokens);
        let in_windows: usize = others().map(|len| len.min(window)).sum();
        self.profile.pool.is_none_or(|pool| {
            state.tokens.len() + others().sum::<usize>() <= pool
                && state.tokens.len() - state.oldest + in_windows <= ring(&self.profile)
        })
    }

    fn store(&mut self, slot: usize) {
        let state = &self.slots[slot].state;
        let is_refused = self.profile.build.pins_swap && self.bytes(state) > self.profile.ram_bytes;
        if !state.tokens.is_empty()
            && !is_refused
            && !self.ram.iter().any(|entry| entry.tokens.starts_with(&state.tokens))
        {
            self.ram.retain(|entry| !state.tokens.starts_with(&entry.tokens));
            self.ram.push(state.stored(&self.profile));
        }
    }

    fn trim_ram(&mut self) {
        while self.ram.iter().map(|entry| self.bytes(entry)).sum::<u64>() > self.profile.ram_bytes {
            self.ram.remove(0);
        }
    }

    fn check_pool(&mut self) {
        let held: usize = self.slots.iter().map(|slot| slot.state.tokens.len()).sum();
        if self.profile.pool.is_some_and(|pool| held > pool) {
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
