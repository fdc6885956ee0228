//! Works out what keepwarm itself has spared a turn, against what the bare engine would have read.

use std::sync::Arc;

use super::History;
use crate::engine::Receipt;
use crate::steady::SteadyRequest;
use crate::tree::SLACK;
use crate::turn::{Gain, Means};
use crate::view::View;
use crate::wire::ChatRequest;

/// What is known of a turn that an engine has answered.
pub struct Served<'a> {
    pub own: &'a Arc<ChatRequest>,
    pub shown: &'a Arc<ChatRequest>,
    /// The request that it builds on, if `own` is just as the client sent it.
    pub earlier: Option<&'a SteadyRequest>,
    pub prompt: usize,
    pub receipt: &'a Receipt,
    /// The cached tokens that warming had put there, and how.
    pub warmed: (usize, Means),
}

/// The request with nothing held back. Folds stay, as without them there might have been no answer at all.
pub fn unaided(history: &History, sent: &Arc<ChatRequest>, shown: &Arc<ChatRequest>) -> Arc<ChatRequest> {
    if history.steady.is_as_it_came() && history.habits.is_none() && Arc::ptr_eq(sent, &history.request) {
        return shown.clone();
    }
    let steady = Arc::new(SteadyRequest::as_it_came(history.request.clone()));
    let plain = History { steady, habits: None, ..history.clone() };
    let standing = plain.standing();
    if View::is_needed(&plain.request, &standing) { plain.shown(&standing) } else { sent.clone() }
}

/// `None` if the two are within the noise of each other.
pub fn of(Served { own, shown, earlier, prompt, receipt, warmed }: Served<'_>) -> Option<Gain> {
    let (read, is_held) = (prompt.checked_sub(receipt.cached?)?, !Arc::ptr_eq(own, shown));
    // Where the engine's cache cannot be modelled, it is taken to have kept all that it was given.
    let after = |earlier: &SteadyRequest| (own.size() - own.shared_size(&earlier.client)) * prompt / shown.size();
    let bare = receipt.bare_read.or(earlier.filter(|_| is_held).map(after));
    let tokens =
        bare.map_or((receipt.restored + warmed.0).min(prompt - read) as isize, |bare| bare as isize - read as isize);
    let by_most =
        [(receipt.restored, Means::Restored), warmed].into_iter().find(|(part, _)| 2 * *part as isize >= tokens);
    let means = by_most.map_or(if is_held { Means::HeldBack } else { Means::Shared }, |(_, means)| means);
    (tokens.unsigned_abs() > SLACK).then_some(Gain { tokens, means })
}
