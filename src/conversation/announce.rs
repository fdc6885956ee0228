//! Tells the person, before the model's reply, of a fold that the agent cannot show.

use super::orders::sizes;
use super::{History, launches};
use crate::view::{Action, Kind};
use crate::wire::Role;

/// Of the newest that has been made since the model's last reply, unless a chat command made it.
pub fn new_fold(history: &History) -> Option<String> {
    history.settings.compaction.announce.unwrap_or(launches::of(history).is_some()).then_some(())?;
    let (log, messages) = (history.log(), history.request.history());
    let since = messages.iter().rposition(|message| message.role == Role::Assistant && !message.is_own_answer)?;
    let recent = log.iter().rev().filter(|entry| entry.at >= since && entry.is_on(&history.path.nodes));
    // A command's answer is stored straight after its fold.
    let pairs = std::iter::once(None).chain(recent.clone().map(Some)).zip(recent);
    let mut unasked = pairs.filter(|(next, _)| !next.is_some_and(|next| matches!(next.action, Action::Command(_))));
    let fold = unasked.find_map(|(_, entry)| if let Action::Fold(fold) = &entry.action { Some(fold) } else { None })?;
    let verb = match fold.kind {
        Kind::Compaction => "Compacted",
        Kind::Handoff => "Handed off",
        Kind::Tangent | Kind::Rewind | Kind::Agent => return None,
    };
    let is_in_force = history.standing().folds.iter().any(|other| other.id == fold.id);
    is_in_force.then(|| format!("{verb} {}. ::undo brings them back.", sizes(fold)))
}
