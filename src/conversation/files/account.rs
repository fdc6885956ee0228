//! What the person and the model are told of a restore.

use std::sync::Arc;

use super::aim::Effect;
use crate::compact::{Draft, Room};
use crate::conversation::History;
use crate::conversation::files::RestoreReport;
use crate::digest::Digest;
use crate::view::{Fold, Kind, Restored, Standing};
use crate::wire::Role;
use crate::workspace::{Action, FileChange};

/// Bytes of a rewind's text for the commands that were run, and how many files the model is told of.
const LEDGER_BYTES: usize = 4000;
const MOST_NAMED: usize = 20;

/// `lost` is the work since a rewind, which its redo takes away.
pub fn outcome_of(history: &History, effect: &Effect, lost: &[FileChange]) -> String {
    let start = match (effect, named(lost.iter().map(|one| &one.path))) {
        (Effect::Rewind(start), _) => start,
        (Effect::Redo(..), None) => return "the rewound steps come back".into(),
        (Effect::Redo(..), Some(paths)) => {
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
    let left = report.untouched.iter().chain(&report.failed);
    what.extend(named(left.map(|file| &file.path)).map(|paths| format!(", except for {paths}")));
    what += ". Ignored files, commits and other effects of the commands listed here remain.";
    let range = start..history.tip() + 1;
    let draft = Draft {
        request: &history.request,
        standing,
        kind: Kind::Rewind,
        range: range.clone(),
        anchor: history.address(history.tip()),
        summary: None,
        plan: None,
        room: Room { verbatim: LEDGER_BYTES.min(history.budget().verbatim), ..Room::default() },
    };
    let (text, method) = (draft.write_with(Some(&what)), "files restored".into());
    let tokens_before = history.count(standing).await;
    let fold = Fold { id, kind: Kind::Rewind, range, text, method, tokens_before, tokens_after: 0 };
    Arc::new(Fold { tokens_after: history.count(&standing.with(Arc::new(fold.clone()))).await, ..fold })
}

/// What a branch that lacks the fold can be told.
pub fn restored(id: Digest, report: &RestoreReport, lost: &[FileChange]) -> Restored {
    let has_failed = |one: &FileChange| report.failed.iter().any(|file| file.path == one.path.trim_end_matches('/'));
    let done = |changes: &[FileChange]| {
        named(changes.iter().filter(|one| !has_failed(one)).map(|one| match (one.action, &one.detail) {
            (Action::Deleted, _) => format!("{} (deleted)", one.path),
            (Action::Renamed, Some(origin)) => format!("{} (renamed {origin})", one.path),
            _ => one.path.clone(),
        }))
    };
    let (changed, failed) = (done(&report.changes), named(report.failed.iter().map(|file| &file.path)));
    let lost = named(lost.iter().filter(|one| !has_failed(one)).map(|one| &one.path));
    Restored { id, folder: report.folder.clone(), changed, failed, lost, ..Restored::default() }
}

fn named(mut paths: impl Iterator<Item = impl ToString>) -> Option<String> {
    let mut first: Vec<_> = paths.by_ref().take(MOST_NAMED).map(|path| path.to_string()).collect();
    first.extend(Some(paths.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
    (!first.is_empty()).then(|| first.join(", "))
}
