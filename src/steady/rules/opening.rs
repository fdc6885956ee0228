//! The system prompt and the messages before the first reply, where agents put context that changes.

use super::{Change, Place, Verdict};
use crate::wire::Role;

pub fn judge(change: &Change<'_>) -> Option<Verdict> {
    let is_shown_opening = |at| {
        let context = change.context;
        at < context.opening() && !context.is_folded(at) && context.new.history()[at].role == Role::User
    };
    (matches!(change.place, Place::Head) || change.retexted().is_some_and(|(at, ..)| is_shown_opening(at)))
        .then_some(Verdict::KeepAndTell)
}

#[cfg(test)]
mod tests {
    use super::super::Verdict::*;
    use super::super::verdicts;

    #[test]
    fn only_an_answered_message_before_the_first_reply_is_context() {
        assert_eq!(verdicts(&["a", "b", "c"], &["A", "b", "C", "d", "e"], 0), [KeepAndTell, Keep, Break]);
        assert_eq!(verdicts(&["a"], &["A"], 0), [Break]);
    }
}
