//! What the person and the model are told of a restore.

use std::sync::Arc;

use super::aim::Effect;
use crate::compact::Draft;
use crate::conversation::History;
use crate::conversation::files::RestoreReport;
use crate::digest::Digest;
use crate::view::{Fold, Kind, Standing};
use crate::wire::Role;
use crate::workspace::{FileChange, Untouched};

/// Bytes of a rewind's text for the commands that were run, and how many files the model is told of.
const LEDGER_BYTES: usize = 4000;
const MOST_NAMED: usize = 20;

/// `lost` is as for [`notes`].
pub fn outcome_of(history: &History, effect: &Effect, lost: &[FileChange]) -> String {
    let start = match (effect, named(lost.iter().map(|one| &one.path))) {
        (Effect::Rewind(start), _) => start,
        (Effect::Redo(_), None) => return "the rewound steps come back".into(),
        (Effect::Redo(_), Some(paths)) => {
            return format!(
                "the rewound steps come back. Later messages stay, but changes to files since the rewind are taken back: {paths}"
            );
        }
        (Effect::Nothing, _) => return "its messages stay as they are".into(),
    };
    let view = history.view(&history.standing().uncondensed());
    let count = |role| {
        view.items
            .iter()
            .filter(|item| item.original.is_some() && item.role == role && item.range.start >= *start)
            .count()
    };
    let prompts = Some(count(Role::User)).filter(|prompts| *prompts > 0);
    let prompts = prompts.map(|prompts| format!(", and {prompts} of your prompts too")).unwrap_or_default();
    match count(Role::Assistant) {
        1 => format!("its last step is taken back{prompts}"),
        steps => format!("{steps} of its steps are taken back{prompts}"),
    }
}

pub async fn rewind_fold(
    history: &History,
    id: Digest,
    start: usize,
    standing: &Standing,
    report: &RestoreReport,
) -> Arc<Fold> {
    let mut what = format!("My last steps were taken back by the person, and so were the files in {}", report.folder);
    what.extend(named(report.untouched.iter().map(|file| &file.path)).map(|paths| format!(", except for {paths}")));
    what += ". Ignored files, commits and other effects of the commands listed here remain.";
    let range = start..history.tip() + 1;
    let draft = Draft {
        request: &history.request,
        standing,
        kind: Kind::Rewind,
        range: range.clone(),
        node: history.path.tip(),
        summary: None,
        plan: None,
        budget: LEDGER_BYTES.min(history.budget().verbatim),
        spare: 0,
    };
    let (text, method) = (draft.write_with(Some(&what)), "files restored".into());
    let tokens_before = history.count(standing).await;
    let fold = Fold { id, kind: Kind::Rewind, range, text, method, tokens_before, tokens_after: 0 };
    Arc::new(Fold { tokens_after: history.count(&standing.with(Arc::new(fold.clone()))).await, ..fold })
}

/// For the model. `lost` is the work since a rewind, which its redo has taken away.
pub fn notes(lost: &[FileChange], failed: &[Untouched]) -> impl Iterator<Item = String> {
    let notes = [
        (
            "The person has put files back, and the latest changes to these are gone",
            named(lost.iter().map(|one| &one.path)),
        ),
        ("These files could not be put back, and are as they were before", named(failed.iter().map(|one| &one.path))),
    ];
    notes.into_iter().filter_map(|(what, paths)| Some(format!("{what}: {}", paths?)))
}

fn named<'a>(paths: impl Iterator<Item = &'a String>) -> Option<String> {
    Some(paths.take(MOST_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ")).filter(|all| !all.is_empty())
}
