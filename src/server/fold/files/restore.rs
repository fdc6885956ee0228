//! Takes the files back, and the conversation with them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::compact::Draft;
use crate::digest::Digest;
use crate::server::Refusal;
use crate::server::files::{FilesError, Folder, aside};
use crate::server::fold::{Desk, FoldError, Order};
use crate::store::{Moment, Occasion};
use crate::tree::ConversationId;
use crate::view::{Action, Fold, Kind, Standing};
use crate::wire::Role;
use crate::workspace::{FileChange, SnapshotId, Untouched, Workspace};

/// Bytes of a rewind's text for the commands that were run, and how many files the model is told of.
const LEDGER_BYTES: usize = 4000;
const MOST_NAMED: usize = 20;

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RestoreOrder {
    pub to: Destination,
    /// Only say what would change.
    #[serde(default)]
    pub dry_run: bool,
    /// A dry run's `plan`. Nothing is done if the plan is no longer that.
    pub expect: Option<Digest>,
}

#[derive(Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// Back by this many model steps.
    Steps(usize),
    /// Back by this many of the steps that changed files.
    Edits(usize),
    /// To just before the last rewind with files.
    Redo,
    /// To a snapshot, by the start of its id. The conversation stays as it is.
    Snapshot(String),
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct RestoreReport {
    pub conversation: ConversationId,
    pub folder: String,
    pub is_done: bool,
    /// What happens to the conversation.
    pub message: String,
    pub plan: Digest,
    /// The snapshot of the files as they were just before.
    pub before: SnapshotId,
    /// The one that they are taken to.
    pub target: SnapshotId,
    /// False for a redo when the files are still as the rewind left them.
    pub replaces_work: bool,
    pub changes: Vec<FileChange>,
    /// What was planned to stay as it is.
    pub untouched: Vec<Untouched>,
    /// What was planned to change, and could not be.
    pub failed: Vec<Untouched>,
}

/// What is done to the conversation.
enum Turnabout {
    /// Its steps are folded from this position on.
    Rewind(usize),
    /// The rewind that went to this snapshot is undone.
    Redo(SnapshotId),
    Nothing,
}

fn refused<T>(why: impl Into<String>) -> Result<T, Refusal> {
    Err(FilesError::Refused(why.into()).into())
}

fn named<'a>(paths: impl Iterator<Item = &'a String>) -> Option<String> {
    Some(paths.take(MOST_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ")).filter(|all| !all.is_empty())
}

impl Desk {
    /// It goes on if the caller hangs up.
    pub async fn restore(&self, order: RestoreOrder) -> Result<RestoreReport, Refusal> {
        self.app.folding.make_way();
        self.in_turn(async move |desk| Ok(desk.restore_now(order).await)).await?
    }

    async fn restore_now(&self, order: RestoreOrder) -> Result<RestoreReport, Refusal> {
        let conversation = self.conversation;
        let Some((path, moments)) = self.app.moments(conversation).await? else {
            return refused(format!(
                "conversation {} has no watched folder; see `keepwarm watch`",
                conversation.0.short()
            ));
        };
        let folder = self.app.files.folder(&self.app.files.find(&path)?.folder);
        let _turn = folder.turn().await?;
        let works_here =
            |id: &ConversationId| self.app.store.folder_of(*id).is_ok_and(|own| own.as_ref() == Some(&path));
        if let Some(running) = self.app.folding.busy().into_iter().find(works_here) {
            return Err(Refusal::Running(running));
        }
        let before = folder.work(Workspace::snapshot).await?;
        let (target, turnabout) = self.aim(order.to, &moments, &folder, &before).await?;
        let rewound = if let Turnabout::Redo(rewound) = &turnabout { Some(rewound.clone()) } else { None };
        let (from, to) = (before.clone(), target.clone());
        let planned = folder.work(move |workspace| {
            let since = rewound.map(|rewound| workspace.plan(&from, &rewound)).transpose()?;
            Ok((workspace.plan(&from, &to)?, since.map(|since| since.changes())))
        });
        let (plan, since) = planned.await?;
        let mut report = RestoreReport {
            conversation,
            folder: path.clone(),
            is_done: !order.dry_run,
            message: self.outcome_of(&turnabout),
            plan: plan.digest().then(self.path.tip().0),
            before: before.clone(),
            target: target.clone(),
            replaces_work: since.as_ref().is_none_or(|since| !since.is_empty()),
            changes: plan.changes(),
            untouched: plan.untouched.clone(),
            failed: Vec::new(),
        };
        if order.dry_run {
            return Ok(report);
        } else if order.expect.is_some_and(|expected| expected != report.plan) {
            return refused("the files or the conversation have changed since the preview, so nothing was done");
        }

        // The way back is stored before any file is touched.
        let (id, occasion) = (Digest::random(), Occasion::Restore { target });
        let moment = Moment { id, conversation, folder: path, occasion, snapshot: Ok(before) };
        self.app.store.run(move |db| moment.write(db)).await?;
        let mut standing = self.standing();
        if let Turnabout::Rewind(start) = turnabout {
            let fold = self.rewind_fold(id, start, &standing, &report).await;
            self.commit(vec![(self.tip(), Action::Fold(fold.clone()))]).await?;
            self.announce(&fold);
        }
        report.failed = folder.work(move |workspace| workspace.restore(&plan)).await?;
        let mut actions = Vec::new();
        if let (Turnabout::Redo(_), Some(fold)) = (&turnabout, standing.folds.pop()) {
            actions.push(Action::Undo { fold: fold.id, tokens: self.count(&standing).await });
        }
        if !matches!(turnabout, Turnabout::Nothing) {
            let lost = named(since.iter().flatten().map(|change| &change.path));
            let failed = named(report.failed.iter().map(|file| &file.path));
            let lost = lost.map(|paths| {
                format!("The person has put files back, and the latest changes to these are gone: {paths}")
            });
            let failed =
                failed.map(|paths| format!("These files could not be put back, and are as they were before: {paths}"));
            actions.extend(lost.into_iter().chain(failed).map(Action::Note));
        }
        if !actions.is_empty() {
            self.commit(actions.into_iter().map(|action| (self.tip(), action)).collect()).await?;
        }
        self.warm(&self.standing());
        Ok(report)
    }

    async fn aim(
        &self,
        to: Destination,
        moments: &[Moment],
        folder: &Folder,
        present: &SnapshotId,
    ) -> Result<(SnapshotId, Turnabout), Refusal> {
        let mut spans = self.spans(moments);
        spans.retain(|(step, _)| step.back.is_some());
        let (count, what) = match to {
            Destination::Steps(count) => (count, "model steps"),
            Destination::Edits(count) => {
                let (repository, present) = (folder.repository.clone(), present.clone());
                let edits = aside(move || {
                    let mut edits = Vec::new();
                    for (step, after) in spans.into_iter().rev().filter(|(step, _)| !step.by_hand) {
                        let Some(from) = step.snapshot.as_ref().filter(|_| edits.len() < count.max(1)) else {
                            continue;
                        };
                        if repository.is_edit(from, after.as_ref().unwrap_or(&present))? {
                            edits.insert(0, (step, after));
                        }
                    }
                    Ok(edits)
                });
                spans = edits.await?;
                (count, "steps that changed files")
            }
            Destination::Redo => {
                return match rewind_in(self.standing().folds.last(), moments) {
                    Some((before, target)) => Ok((before.clone(), Turnabout::Redo(target.clone()))),
                    None => refused("the last change to the conversation was not a rewind with files"),
                };
            }
            Destination::Snapshot(start) => {
                let all = moments.iter().filter_map(|moment| moment.snapshot.as_ref().ok());
                let mut found = all.filter(|id| id.0.starts_with(&start.to_lowercase()));
                return match found.next() {
                    Some(id) if found.all(|other| other == id) => Ok((id.clone(), Turnabout::Nothing)),
                    Some(_) => refused(format!("several snapshots start with {start:?}; give more digits")),
                    None => refused(format!("this conversation has no snapshot that starts with {start:?}")),
                };
            }
        };
        if count == 0 {
            return refused("say how many steps, from 1 up");
        }
        let Some((step, _)) = spans.len().checked_sub(count).map(|index| &spans[index]) else {
            return refused(format!("the number of {what} is {}, so {count} cannot be taken back", spans.len()));
        };
        match &step.snapshot {
            Some(snapshot) => Ok((snapshot.clone(), Turnabout::Rewind(step.at))),
            None => refused(format!(
                "that step is not covered: {}. `keepwarm show --files` shows which are",
                step.not_covered.as_deref().unwrap_or_default()
            )),
        }
    }

    fn outcome_of(&self, turnabout: &Turnabout) -> String {
        let Turnabout::Rewind(start) = turnabout else {
            let is_redo = matches!(turnabout, Turnabout::Redo(_));
            return if is_redo {
                "the rewound steps come back, and any since then stay"
            } else {
                "its messages stay as they are"
            }
            .into();
        };
        let view = self.view(&self.standing().uncondensed());
        let count = |role| {
            view.items
                .iter()
                .filter(|item| item.original.is_some() && item.role == role && item.range.start >= *start)
                .count()
        };
        let prompts = Some(count(Role::User)).filter(|prompts| *prompts > 0);
        let prompts = prompts.map(|prompts| format!(", and {prompts} of your prompts with them")).unwrap_or_default();
        format!("{} of its steps are taken back{prompts}", count(Role::Assistant))
    }

    async fn rewind_fold(&self, id: Digest, start: usize, standing: &Standing, report: &RestoreReport) -> Arc<Fold> {
        let mut what =
            format!("My last steps were taken back by the person, and so were the files in {}", report.folder);
        what.extend(named(report.untouched.iter().map(|file| &file.path)).map(|paths| format!(", except for {paths}")));
        what += ". Ignored files, commits and other effects of the commands listed here remain.";
        let range = start..self.tip() + 1;
        let draft = Draft {
            request: &self.request,
            standing,
            kind: Kind::Rewind,
            range: range.clone(),
            node: self.path.tip(),
            summary: None,
            plan: None,
            budget: LEDGER_BYTES.min(self.budget().verbatim),
            spare: 0,
        };
        let (text, method) = (draft.write_with(Some(&what)), "files restored".into());
        let tokens_before = self.count(standing).await;
        let fold = Fold { id, kind: Kind::Rewind, range, text, method, tokens_before, tokens_after: 0 };
        Arc::new(Fold { tokens_after: self.count(&standing.with(Arc::new(fold.clone()))).await, ..fold })
    }

    /// An order that touches no file must not part a rewind from its files.
    pub(in crate::server::fold) async fn keep_with_files(
        &self,
        order: &Order,
        standing: &Standing,
    ) -> Result<(), FoldError> {
        let (last, undone) = (standing.folds.last(), standing.undone.last());
        let concerns_rewind = standing.folds.iter().chain(undone).any(|fold| fold.kind == Kind::Rewind);
        if !concerns_rewind || !matches!(order, Order::Undo { instruction: None } | Order::Redo {}) {
            return Ok(());
        }
        let conversation = self.conversation;
        let moments = self.app.store.run(move |db| Moment::all(db, conversation)).await?;
        let has_files = |fold| rewind_in(fold, &moments).is_some();
        match order {
            Order::Redo {} if undone.is_some() && !has_files(undone) => Ok(()),
            _ if has_files(last) => Err(FoldError::FilesRewound),
            Order::Redo {} => Err(FoldError::Refused(
                match standing.folds.iter().rev().find_map(|fold| rewind_in(Some(fold), &moments)) {
                    Some((before, _)) => format!(
                        "the conversation has been folded since its rewind, so the steps cannot come back. `keepwarm \
                         restore {} {}` brings back the files",
                        before.short(),
                        conversation.0.short()
                    ),
                    None => "there is nothing to redo".into(),
                },
            )),
            _ => Ok(()),
        }
    }
}

/// If the fold is a rewind with files: the snapshots that it went from and to.
fn rewind_in<'a>(fold: Option<&Arc<Fold>>, moments: &'a [Moment]) -> Option<(&'a SnapshotId, &'a SnapshotId)> {
    moments.iter().find_map(|moment| match (&moment.snapshot, &moment.occasion) {
        (Ok(before), Occasion::Restore { target }) if moment.id == fold?.id => Some((before, target)),
        _ => None,
    })
}
