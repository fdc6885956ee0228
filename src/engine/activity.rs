//! The work that is running on a backend, and how far it has got. Only people look at this: no decision rests on it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::clock::{self, Seconds};
use crate::digest::Digest;
use crate::plan::{Outlook, Prompt};
use crate::turn::Purpose;
use crate::wire::ChatRequest;

/// One piece of work, at one moment.
#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct Activity {
    pub backend: String,
    /// `client`, `warm` or `compact`.
    pub purpose: String,
    pub conversation: Option<Digest>,
    pub stage: Stage,
    /// Since the work began.
    pub seconds: Seconds,
    /// While reading: the prompt's tokens that the engine has, of `total`.
    pub done: Option<usize>,
    pub total: Option<usize>,
    /// `done` comes from the engine's measured speed, and not from the engine.
    pub estimated: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// For a slot, or for its turn.
    Waiting,
    Saving,
    Restoring,
    Reading,
    Writing,
    /// The engine has it, and does not say whether it is reading or writing.
    Running,
}

#[derive(Default)]
pub struct ActivityList {
    entries: Mutex<Vec<Reporter>>,
    /// The conversation of each request that is still held anywhere, as by a slot's mirror.
    owners: Mutex<Vec<(Weak<ChatRequest>, Digest)>>,
}

/// Work is listed for as long as this lives.
pub struct ActivityEntry(Arc<Mutex<State>>);

/// Reports on an entry's progress. Without an entry it does nothing.
#[derive(Clone, Default)]
pub struct Reporter(Weak<Mutex<State>>);

struct State {
    purpose: Purpose,
    conversation: Option<Digest>,
    started: Seconds,
    step: Step,
    /// A prompt that is read a piece at a time.
    whole: Option<Arc<Prompt>>,
}

#[derive(Clone, Copy)]
enum Step {
    At(Stage),
    Reading { done: usize, total: usize },
    Sent { at: Seconds, outlook: Outlook },
}

impl ActivityList {
    pub fn enter(&self, purpose: Purpose, about: Option<(&Arc<ChatRequest>, Digest)>) -> ActivityEntry {
        if let Some((request, conversation)) = about {
            let mut owners = self.owners.lock();
            owners.retain(|(known, _)| known.strong_count() > 0 && known.as_ptr() != Arc::as_ptr(request));
            owners.push((Arc::downgrade(request), conversation));
        }
        let step = Step::At(if purpose == Purpose::Warm { Stage::Running } else { Stage::Waiting });
        let conversation = about.map(|(_, conversation)| conversation);
        let entry = ActivityEntry(Arc::new(Mutex::new(State {
            purpose,
            conversation,
            started: clock::now(),
            step,
            whole: None,
        })));
        let mut entries = self.entries.lock();
        entries.retain(|reporter| reporter.0.strong_count() > 0);
        entries.push(entry.reporter());
        entry
    }

    /// Oldest first.
    pub fn list(&self, backend: &str) -> Vec<Activity> {
        let (entries, now) = (self.entries.lock(), clock::now());
        entries.iter().filter_map(|reporter| Some(reporter.0.upgrade()?.lock().at(backend, now))).collect()
    }

    pub fn owner(&self, request: &Arc<ChatRequest>) -> Option<Digest> {
        let owners = self.owners.lock();
        owners.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(request)).map(|(_, conversation)| *conversation)
    }
}

impl ActivityEntry {
    pub fn reporter(&self) -> Reporter {
        Reporter(Arc::downgrade(&self.0))
    }

    pub fn since(self, started: Seconds) -> Self {
        self.0.lock().started = started;
        self
    }

    pub fn in_pieces(self, whole: &Arc<Prompt>) -> Self {
        self.0.lock().whole = Some(whole.clone());
        self
    }
}

impl Reporter {
    pub fn enter(&self, stage: Stage) {
        self.set(Step::At(stage));
    }

    pub fn read(&self, done: usize, total: usize) {
        self.set(Step::Reading { done, total });
    }

    /// The engine reports no progress on a client's own request, so that is worked out from `outlook`.
    pub fn sent(&self, outlook: Option<Outlook>) {
        self.set(outlook.map_or(Step::At(Stage::Running), |outlook| Step::Sent { at: clock::now(), outlook }));
    }

    fn set(&self, step: Step) {
        self.0.upgrade().inspect(|state| state.lock().step = step);
    }
}

impl State {
    fn at(&self, backend: &str, now: Seconds) -> Activity {
        let (stage, tokens) = match self.step {
            Step::At(stage) => (stage, None),
            Step::Reading { done, total } => {
                (Stage::Reading, Some((done, self.whole.as_ref().map_or(total, |whole| whole.warm_len().max(total)))))
            }
            Step::Sent { at, outlook: Outlook { cached, total, pace } } => {
                match cached.saturating_add(((now - at) / pace) as usize) {
                    done if done < total => (Stage::Reading, Some((done, total))),
                    _ => (Stage::Running, None),
                }
            }
        };
        Activity {
            backend: backend.into(),
            purpose: self.purpose.name().into(),
            conversation: self.conversation,
            stage,
            seconds: now - self.started,
            done: tokens.map(|(done, _)| done),
            total: tokens.map(|(_, total)| total),
            estimated: tokens.is_some() && matches!(self.step, Step::Sent { .. }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sent_request_reads_at_the_measured_pace_and_never_claims_to_be_done() {
        let step = Step::Sent { at: 10.0, outlook: Outlook { cached: 1000, total: 3000, pace: 0.25 } };
        let state = State { purpose: Purpose::Client, conversation: None, started: 8.0, step, whole: None };
        let (early, late) = (state.at("b", 110.0), state.at("b", 510.0));
        assert!(early.stage == Stage::Reading && early.estimated);
        assert_eq!((early.done, early.total, early.seconds), (Some(1400), Some(3000), 102.0));
        assert!(late.stage == Stage::Running && late.done.is_none() && !late.estimated);
    }

    #[test]
    fn a_piece_counts_towards_its_whole_prompt_until_the_entry_is_dropped() {
        let activities = ActivityList::default();
        let entry = activities.enter(Purpose::Warm, None).in_pieces(&Prompt::of_tokens(vec![7; 5001].into()));
        let reporter = entry.reporter();
        reporter.read(512, 2048);
        let listed = activities.list("b");
        assert_eq!((listed[0].done, listed[0].total, listed[0].estimated), (Some(512), Some(5000), false));
        drop(entry);
        reporter.enter(Stage::Writing);
        assert!(activities.list("b").is_empty());
    }
}
