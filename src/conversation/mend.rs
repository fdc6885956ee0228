//! Looks for the least change with which an engine takes a history that it has refused.

use std::sync::Arc;

use serde_json::Value;

use super::{Actions, History, Prompt};
use crate::view::{Action, Entry, Mend, Standing};
use crate::wire::mend::Remedy;
use crate::wire::{Role, read_json};

/// An engine names only the first fault that it meets. So a remedy stays if the complaint changes, and is taken back if
/// it does not.
pub struct Mending {
    /// The status and the words of the refusal that is being answered.
    refusal: (u16, String),
    /// Each remedy with the first message that it is for. The next comes last.
    untried: Vec<(Remedy, usize)>,
    kept: Actions,
    on_trial: Actions,
}

impl Mending {
    pub fn new(history: &History, refusal: (u16, String)) -> Self {
        Self { untried: remedies(history, &refusal), refusal, kept: Vec::new(), on_trial: Vec::new() }
    }

    /// The prompt to try next.
    pub fn attempt(&mut self, history: &History) -> Option<Prompt> {
        let mut prompt = self.untried.last().map(|_| history.prompt(None))?;
        self.kept.iter().for_each(|(at, action)| prompt.standing.apply(*at, action));
        let tried = std::mem::take(&mut self.on_trial);
        while self.on_trial.is_empty() {
            let (remedy, from) = self.untried.pop()?;
            self.on_trial = actions(history, &prompt.standing, remedy, from);
            // A wider range or a stronger remedy may come to the same.
            if serde_json::to_vec(&self.on_trial).ok() == serde_json::to_vec(&tried).ok() {
                self.on_trial.clear();
            }
        }
        self.on_trial.iter().for_each(|(at, action)| prompt.standing.apply(*at, action));
        prompt.shown = history.shown(&prompt.standing);
        Some(prompt)
    }

    /// Takes in the refusal of the last attempt.
    pub fn note_refusal(&mut self, history: &History, refusal: (u16, String)) {
        if refusal != self.refusal {
            self.kept.append(&mut self.on_trial);
            (self.untried, self.refusal) = (remedies(history, &refusal), refusal);
        }
    }

    /// The engine has read the last attempt, whose forms hold from now on.
    pub fn keep(self, history: &History) {
        for (at, action) in self.kept.into_iter().chain(self.on_trial) {
            history.log.keep(Entry::new(&history.path, at, action));
        }
    }
}

/// What has been answered before is changed last, as that costs a re-read.
fn remedies(history: &History, (status, complaint): &(u16, String)) -> Vec<(Remedy, usize)> {
    let newest = history.request.history().iter().rposition(|message| message.role == Role::Assistant).unwrap_or(0);
    let fitting = Remedy::ALL.into_iter().filter(|remedy| remedy.fits(*status, complaint));
    fitting.flat_map(|remedy| [(remedy, newest), (remedy, 0)]).rev().collect()
}

fn actions(history: &History, standing: &Standing, remedy: Remedy, from: usize) -> Actions {
    if remedy == Remedy::Alternation {
        return Vec::from_iter((!standing.alternates).then(|| (history.tip(), Action::Alternate)));
    }
    let (request, mut is_called, mut actions) = (&history.steady.request, false, Vec::new());
    for (at, message) in request.history().iter().enumerate().skip(from) {
        let json = standing.cap_of(at, message).map_or(request.bytes_of(message), str::as_bytes);
        let Ok(mut value) = read_json::<Value>(json) else { continue };
        let is_shown = !standing.hides(at);
        let mut changes = if is_shown { remedy.apply(&mut value, is_called) } else { Vec::new() };
        if is_shown && remedy == Remedy::Form && serde_json::from_slice::<Value>(json).is_err() {
            changes.push("half of a character goes as U+FFFD".into());
        }
        is_called = value["tool_calls"].get(0).is_some() || (is_called && message.role != Role::Assistant);
        if !changes.is_empty() {
            let earlier = standing.mend_of(at, message).map(|mend| mend.changes.clone()).unwrap_or_default();
            let mend =
                Mend { spelling: message.spelling, json: value.to_string(), changes: [earlier, changes].concat() };
            actions.push((at, Action::Mend(Arc::new(mend))));
        }
    }
    actions
}
