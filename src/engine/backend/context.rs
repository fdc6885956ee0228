//! How long a prompt may be on this backend: what the engine says, and what its refusals and its counts give away.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Backend;
use crate::plan::{Count, SPARSE};
use crate::wire::{ChatRequest, Counts, Habits};

/// No engine is run with less.
pub const SHORTEST_CONTEXT: usize = 1024;

/// By model.
pub type LearntContexts = HashMap<String, Learnt>;

#[derive(Default)]
pub struct Learnt {
    /// The limit, and what the engine said of its context at the time. It holds only while that stays the same.
    limit: Option<(usize, Option<usize>)>,
    /// The longest prompt that the engine has reported.
    longest: usize,
    /// It has also reported another length.
    varies: bool,
}

impl Backend {
    /// The limit that the engine really enforces, where that may be below what it lists.
    pub fn context(&self) -> Option<usize> {
        self.enforced_context(None)
    }

    /// Whether its list of models may give a longer context than [`Self::context`].
    pub fn overstates_context(&self) -> bool {
        self.description().is_some_and(|engine| engine.overstates_context)
    }

    fn enforced_context(&self, model: Option<&str>) -> Option<usize> {
        self.common.settings.context.map(usize::from).or_else(|| self.detected()?.context(model))
    }

    fn stated_context(&self, label: &str) -> Option<usize> {
        self.enforced_context(Some(label)).or_else(|| self.common.models.lock().context(label))
    }

    /// The most tokens that a prompt for this model may have, if that is known yet.
    pub fn context_for(&self, model: Option<String>) -> Option<usize> {
        let label = self.label(model);
        let stated = self.stated_context(&label);
        let learnt = self.learnt_contexts.lock().get(&label).and_then(|learnt| learnt.limit);
        stated.into_iter().chain(learnt.filter(|(_, then)| *then == stated).map(|(limit, _)| limit)).min()
    }

    /// Takes in the limit that an overflow error gave away.
    pub fn learn_context(&self, model: Option<String>, tokens: usize) {
        let label = self.label(model);
        let stated = self.stated_context(&label);
        self.learnt_contexts.lock().entry(label).or_default().limit = Some((tokens, stated));
        self.nudged.notify_one();
    }

    pub(super) fn has_learnt_a_context(&self) -> bool {
        self.learnt_contexts.lock().values().any(|learnt| learnt.limit.is_some())
    }

    /// Takes in an answer's counts. If they show that the engine has cut the prompt, gives words for that.
    pub(in crate::engine) fn note_answer(
        &self,
        label: &str,
        request: &Arc<ChatRequest>,
        counts: Counts,
        habits: Option<Habits>,
    ) -> Option<String> {
        let (earlier, generated) = (self.recent().counted(request), counts.generated.unwrap_or(0));
        if counts.cached.is_none() && earlier.messages > 0 {
            self.ask_for_counts();
        }
        let (longest, varies) = self.note_length(label, counts.prompt.unwrap_or(0));
        // A figure that has never moved may be made up. It is a limit only if the text is far longer.
        let is_telling = longest >= SHORTEST_CONTEXT && (varies || request.size() > SPARSE * longest);
        let count = counts.prompt.map(|prompt| match earlier.judge(request, prompt, habits) {
            Count::Whole(_) => Count::Whole(prompt),
            doubtful if is_telling && !self.is_known_to_fit(label, request) => doubtful,
            _ => Count::Whole(prompt),
        });
        let Some(Count::Cut(prompt)) = count else {
            self.recent().answered(request, count.map(Count::tokens), generated);
            return None;
        };
        let (most, stated) = (self.at_most(request), self.stated_context(label));
        self.recent().answered_in_part(request, generated);
        let cut = format!("cut the prompt to {prompt} tokens without saying so");
        if let Some(context) = stated.filter(|context| *context <= most) {
            tracing::warn!("backend {} {cut}, as it is longer than the context of {context}", self.name);
        } else {
            self.learn_context(request.get("model"), longest);
            tracing::warn!(
                "backend {} {cut}. keepwarm now takes the context of {label} for {longest} tokens, and compacts by \
                 that. Give the engine a larger one, and set `context` under [[backends]] to it",
                self.name
            );
        }
        Some(format!("the engine {cut}"))
    }

    /// By the context that a driver has from the engine itself. A count that falls then has another cause.
    fn is_known_to_fit(&self, label: &str, request: &ChatRequest) -> bool {
        self.detected().and_then(|driver| driver.context(Some(label))) > Some(self.at_most(request))
    }

    /// Gives the longest prompt so far, and whether any was shorter. One over the learnt limit shows that to be wrong.
    fn note_length(&self, label: &str, prompt: usize) -> (usize, bool) {
        let mut contexts = self.learnt_contexts.lock();
        let learnt = contexts.entry(label.into()).or_default();
        learnt.limit.take_if(|(limit, _)| prompt > *limit);
        learnt.varies |= prompt.min(learnt.longest) > 0 && prompt != learnt.longest;
        learnt.longest = learnt.longest.max(prompt);
        (learnt.longest, learnt.varies)
    }

    fn ask_for_counts(&self) {
        if let Some(engine) = self.description().filter(|_| !self.has_asked_for_counts.swap(true, Ordering::Relaxed)) {
            let advice = engine.for_counts;
            tracing::warn!("backend {} reports no cached tokens, so the hit rate is unknown. {advice}", self.name);
        }
    }
}
