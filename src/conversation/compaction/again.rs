//! Writes a fold again over the same range, because the client has taken back something that it was made from.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Contents, SizedView, ask_for_summary, detour, make_fold, sized};
use crate::compact::{Budget, Topic, has_summary, plan_in, with_opening_of};
use crate::config::Strategy;
use crate::conversation::{FoldError, History};
use crate::digest::Digest;
use crate::steady::withdrawal::has_any;
use crate::view::{Action, Entry, Fold, Kind, Summary};

pub(super) const OWN_SUMMARY: &str = "the person's own summary";

/// Adds it to the log as the entry with this id, at the request's end: it is made from this branch's form of messages
/// whose nodes other branches have too. The summary sees no further than position `at`. Lines of a plan, or of the
/// person's own summary, that hold a `lost` word go. Gives what was done, in words.
pub async fn write_again(
    whole: &History,
    (id, at): (Digest, usize),
    old: &Fold,
    is_read: bool,
    lost: &HashSet<String>,
) -> String {
    // Later messages would have to be read twice, and a later rewind may have taken them out.
    let (history, mut budget, mut standing) =
        (&whole.up_to(at.max(old.range.end - 1).min(whole.tip())), whole.budget(), whole.standing());
    standing.folds.truncate(standing.folds.iter().position(|fold| fold.id == old.id).unwrap_or(usize::MAX));
    let sized = SizedView { anchor: whole.address(whole.tip()), ..sized(history, &standing).await };
    if !budget.strategy.calls_model() {
        budget = budget.by(Strategy::Summary);
    }
    let summary = match (old.method.starts_with(OWN_SUMMARY), has_summary(&old.text)) {
        (true, _) => Ok(own_summary(history, old).map(|own| Summary { text: without(&own.text, lost), ..own })),
        (_, true) if is_read => summary(history, &sized, old, budget).await.map(Some),
        (_, true) => Err(FoldError::Refused("it is not in the prompt".into())),
        _ => Ok(None),
    };
    let method = match &summary {
        Ok(_) => old.method.replace(", cut off at its limit", ""),
        Err(error) => format!("without its summary, because {error}"),
    };
    let summary = summary.unwrap_or_default();
    let plan = plan_in(&old.text).map(|plan| without(plan, lost));
    let contents =
        Contents { kind: old.kind, range: old.range.clone(), summary: summary.as_ref(), plan: plan.as_deref(), method };
    let mut fold = Fold { id: old.id, ..Arc::unwrap_or_clone(make_fold(history, &sized, &budget, contents).await) };
    if old.kind == Kind::Rewind {
        fold.text = with_opening_of(&old.text, &fold.text);
    }
    let done = format!("its {} was written again after an edit ({})", fold.kind.name(), fold.method);
    if let Some(summary) = summary.filter(|_| old.kind == Kind::Compaction) {
        history.log.keep(Entry::new(&whole.path, whole.tip(), Action::Summary(Arc::new(summary))));
    }
    history.log.keep(Entry { id, ..Entry::new(&whole.path, whole.tip(), Action::Fold(Arc::new(fold))) });
    done
}

fn without(text: &str, lost: &HashSet<String>) -> String {
    Vec::from_iter(text.lines().filter(|line| !has_any(line, lost))).join("\n")
}

fn own_summary(history: &History, old: &Fold) -> Option<Summary> {
    history.log().iter().rev().find_map(|entry| match &entry.action {
        Action::Summary(own) if old.text.contains(own.text.trim_end()) => {
            Some(Summary { end: old.range.end, ..Summary::clone(own) })
        }
        _ => None,
    })
}

async fn summary(
    history: &History,
    sized: &SizedView<'_>,
    old: &Fold,
    mut budget: Budget,
) -> Result<Summary, FoldError> {
    let topic = match old.kind {
        Kind::Tangent => detour(history, &old.range, &mut budget),
        Kind::Handoff => Topic::Plan,
        _ => Topic::Everything(budget.strategy, history.settings.compaction.prompt.clone()),
    };
    ask_for_summary(history, sized.standing, old.range.end, &topic.instruction(None, budget.summary), &budget).await
}
