//! A message under a fold, which is not in the prompt in either form.

use super::{Change, Place, Verdict};

pub fn judge(change: &Change<'_>) -> Option<Verdict> {
    let Place::Message { at, old, new } = &change.place else { return None };
    (old.message.role == new.message.role && change.context.is_folded(*at)).then_some(Verdict::Replace)
}

#[cfg(test)]
mod tests {
    use super::super::Verdict::*;
    use super::super::verdicts;

    #[test]
    fn a_change_costs_nothing_only_under_the_fold() {
        assert_eq!(verdicts(&["a", "b", "c"], &["A", "B", "C", "d", "e"], 2), [Replace, Replace, Break]);
    }
}
