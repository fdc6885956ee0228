//! What a person can ask of a conversation, by chat command, command line or API alike.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::compact::Topic;
use crate::config::Strategy;
use crate::conversation::compaction::{Contents, Options};
use crate::conversation::{Actions, FoldError, History};
use crate::telemetry;
use crate::tree::{ConversationId, NodeId};
use crate::view::{Action, Fold, Kind, Standing};
use crate::wire::{Role, after_tags, is_context, text_of};

#[derive(Clone, Debug, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(tag = "order", rename_all = "snake_case", deny_unknown_fields)]
pub enum Order {
    Compact {
        instruction: Option<String>,
        summary: Option<String>,
        strategy: Option<Strategy>,
        #[serde(default)]
        dry_run: bool,
    },
    Undo {
        instruction: Option<String>,
    },
    Redo {},
    Tangent {},
    Back {
        prompts: Option<usize>,
        instruction: Option<String>,
    },
    Rewind {
        steps: usize,
    },
    Handoff {
        plan: Option<String>,
    },
    Pin {
        text: String,
    },
    /// By its number or a part of its text; with neither, the newest.
    Unpin {
        which: Option<String>,
    },
    /// Searches the folded messages, and passes the hits to the model.
    Recall {
        query: String,
    },
}

impl Order {
    /// Whether it asks for the very summary that automatic compaction would.
    pub fn wants_usual_summary(&self) -> bool {
        matches!(self, Self::Compact { instruction: None, summary: None, strategy: None, .. })
    }
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
#[schema(as = FoldReport)]
pub struct Report {
    pub conversation: ConversationId,
    pub node: NodeId,
    pub message: String,
    /// The fold that was made or previewed.
    pub fold: Option<Arc<Fold>>,
}

struct Done {
    message: String,
    fold: Option<Arc<Fold>>,
    actions: Actions,
}

fn refused<T>(why: impl Into<String>) -> Result<T, FoldError> {
    Err(FoldError::Refused(why.into()))
}

impl History {
    /// Call within [`History::exclusively`]. For a command, its answer is stored in the same write as its effect.
    pub async fn carry_out(&self, order: Order, standing: Standing, is_command: bool) -> Result<Report, FoldError> {
        let Done { message, fold, mut actions } = self.work_out(order, &standing).await.inspect_err(|error| {
            matches!(error, FoldError::Failed(_)).then(telemetry::fold_failed);
        })?;
        let made = fold.as_ref().filter(|_| actions.iter().any(|(_, action)| matches!(action, Action::Fold(_))));
        actions.extend(is_command.then(|| (self.tip(), Action::Command(message.clone()))));
        self.commit(actions).await?;
        made.inspect(|fold| self.announce(fold));
        Ok(Report { conversation: self.conversation, node: self.path.tip(), message, fold })
    }

    pub fn announce(&self, fold: &Fold) {
        telemetry::fold(fold.kind.name(), fold.tokens_before.saturating_sub(fold.tokens_after));
        let (id, Fold { tokens_before, tokens_after, .. }) = (self.conversation.0.short(), fold);
        tracing::info!("conversation {id}: {} from {tokens_before} to {tokens_after} tokens", fold.kind.name());
    }

    async fn work_out(&self, order: Order, standing: &Standing) -> Result<Done, FoldError> {
        self.keep_with_files(&order, standing).await?;
        match order {
            Order::Compact { instruction, summary, strategy, dry_run } => {
                if summary.as_ref().is_some_and(|summary| summary.trim().is_empty()) {
                    return refused("the summary is empty");
                }
                let sized = self.sized(standing).await;
                let budget = strategy.map_or(self.budget(), |strategy| self.budget().by(strategy));
                let (fold, actions) =
                    self.compaction(&sized, &budget, &Options { instruction, summary, ..Options::default() }).await?;
                if dry_run {
                    return Ok(Done {
                        message: format!("This would fold {}. Nothing has changed.", sizes(&fold)),
                        fold: Some(fold),
                        actions,
                    });
                }
                Ok(self.folded("Compacted", fold, actions))
            }
            Order::Undo { instruction: None } => self.undo(standing).await,
            Order::Undo { instruction: Some(instruction) } => self.make_again(standing, instruction).await,
            Order::Redo {} => {
                let Some(fold) = standing.undone.last() else { return refused("there is nothing to redo") };
                let tokens = self.count(&standing.with(fold.clone())).await;
                Ok(self.noted(
                    format!("Redid the {}. The prompt is now {tokens} tokens.", fold.kind.name()),
                    Action::Redo { fold: fold.id },
                ))
            }
            Order::Tangent {} => {
                let depth = standing.open_tangents().len() + 1;
                Ok(self.noted(
                    format!("Tangent {depth} begins here. ::back collapses it into its outcome."),
                    Action::Tangent,
                ))
            }
            Order::Back { prompts, instruction } => {
                let start = match prompts {
                    Some(count) => self.nth_last(standing, Role::User, count, 0, "prompts")?,
                    None => standing.open_tangents().pop().ok_or_else(|| {
                        FoldError::Refused("no tangent is open; ::back N collapses the last N prompts".into())
                    })?,
                };
                self.back(standing, start, instruction).await
            }
            Order::Rewind { steps } => {
                let prompt = self.nth_last(standing, Role::User, 1, 0, "prompts")?;
                let start =
                    self.nth_last(standing, Role::Assistant, steps, prompt, "model steps since the last prompt")?;
                let sized = self.sized(standing).await;
                let range = start..sized.position(sized.view.items.len());
                let contents = Contents {
                    kind: Kind::Rewind,
                    range,
                    summary: None,
                    plan: None,
                    method: "its effects listed; files are not restored".into(),
                };
                Ok(self.folded("Rewound", self.fold(&sized, &self.budget(), contents).await, Vec::new()))
            }
            Order::Handoff { plan } => self.handoff(standing, plan, None).await,
            Order::Pin { text } if text.trim().is_empty() => {
                refused("say what to pin, as in ::pin Never change the public API")
            }
            Order::Pin { text } if standing.pins.iter().any(|(_, pin)| *pin == text) => {
                refused("that is pinned already")
            }
            Order::Pin { text } => {
                let message = format!(
                    "Pinned as number {}. It goes to the model with your next message, and stays through every compaction.",
                    standing.pins.len() + 1
                );
                Ok(self.noted(message, Action::Pin(text)))
            }
            Order::Unpin { which } => {
                let is_meant = |number: usize, pin: &str| {
                    which.as_ref().is_none_or(|which| which.parse().map_or(pin.contains(which), |n: usize| n == number))
                };
                let found = standing.pins.iter().enumerate().rfind(|(index, (_, pin))| is_meant(index + 1, pin));
                let Some((_, (_, pin))) = found else { return refused("there is no such pin; ::status lists them") };
                Ok(self.noted(format!("Unpinned: {pin}"), Action::Unpin(pin.clone())))
            }
            Order::Recall { query } => {
                let hits = self.recall(standing, &query).await?;
                if hits.is_empty() {
                    return Ok(Done { message: hits.to_string(), fold: None, actions: Vec::new() });
                }
                Ok(self.noted(
                    format!("{hits}\n\nThis goes to the model with your next message."),
                    Action::Note(format!("Recalled for \"{query}\":\n{hits}")),
                ))
            }
        }
    }

    async fn undo(&self, standing: &Standing) -> Result<Done, FoldError> {
        let Some((fold, before)) = last_fold(standing) else { return refused("there is nothing to undo") };
        let (tokens, budget, kind) = (self.count(&before).await, self.budget(), fold.kind.name());
        if tokens >= budget.limit() {
            return refused(format!(
                "without the {kind} the prompt would be {tokens} tokens, and the context holds {}. `::undo INSTRUCTION` makes it \
                 again from the original messages, under your instruction on what to keep, and `::recall WORDS` searches them",
                budget.context
            ));
        }
        Ok(self.noted(
            format!("Undid the {kind}. The prompt is now {tokens} tokens. ::redo makes it again."),
            Action::Undo { fold: fold.id, tokens },
        ))
    }

    /// The new fold lies over the old one, which a plain undo therefore brings back.
    async fn make_again(&self, standing: &Standing, instruction: String) -> Result<Done, FoldError> {
        let Some((old, before)) = last_fold(standing) else { return refused("there is nothing to undo") };
        let (end, originals) = (Some(old.range.end), before.uncondensed());
        let mut done = match old.kind {
            Kind::Rewind => return refused("a rewind has no summary to make again; use ::undo alone"),
            Kind::Tangent => self.outcome(&before, old.range.clone(), Some(instruction)).await?,
            Kind::Handoff => {
                self.handoff(
                    &originals,
                    crate::compact::plan_in(&old.text).map(Into::into),
                    Some((old.range.end, instruction)),
                )
                .await?
            }
            Kind::Compaction | Kind::Agent => {
                let (sized, budget) = (self.sized(&originals).await, self.budget());
                let budget = if budget.strategy.calls_model() { budget } else { budget.by(Strategy::Summary) };
                let options = Options { instruction: Some(instruction), end, ..Options::default() };
                let (fold, actions) = self.compaction(&sized, &budget, &options).await?;
                self.folded("Compacted", fold, actions)
            }
        };
        done.message = format!("Made the {} again from its originals. {}", old.kind.name(), done.message);
        Ok(done)
    }

    async fn back(&self, standing: &Standing, start: usize, instruction: Option<String>) -> Result<Done, FoldError> {
        let end = self.view(standing).items.last().map_or(0, |last| last.range.end);
        if end <= start {
            return refused("nothing has been said since the tangent began");
        }
        self.outcome(standing, start..end, instruction).await
    }

    async fn outcome(
        &self,
        standing: &Standing,
        range: std::ops::Range<usize>,
        instruction: Option<String>,
    ) -> Result<Done, FoldError> {
        let is_prompt =
            |at: &usize| self.request.history()[*at].role == Role::User && !self.request.history()[*at].is_command;
        let opening =
            range.clone().find(is_prompt).map(|at| after_tags(&text_of(&self.message(at))).chars().take(120).collect());
        let (sized, mut budget) = (self.sized(standing).await, self.budget());
        budget.summary = budget.summary.div_ceil(2);
        let asked = Topic::Detour(opening.unwrap_or_default()).instruction(instruction.as_deref(), budget.summary);
        let summary = self.summarise(standing, range.end, &asked, &budget).await?;
        let contents =
            Contents { kind: Kind::Tangent, range, summary: Some(&summary), plan: None, method: "its outcome".into() };
        let mut done = self.folded("Collapsed", self.fold(&sized, &budget, contents).await, Vec::new());
        done.message += &format!("\n\n{}", summary.text);
        Ok(done)
    }

    /// `again` is the end and the instruction of a handoff that is being made again.
    async fn handoff(
        &self,
        standing: &Standing,
        plan: Option<String>,
        again: Option<(usize, String)>,
    ) -> Result<Done, FoldError> {
        let last_reply = || Some(text_of(&self.message(self.nth_last(standing, Role::Assistant, 1, 0, "").ok()?)));
        let Some(plan) = plan.or_else(last_reply).filter(|plan| !plan.trim().is_empty()) else {
            return refused("there is no plan: the last reply has no text, and none was given");
        };
        let (sized, budget) = (self.sized(standing).await, self.budget());
        let end = again.as_ref().map_or(sized.position(sized.view.items.len()), |(end, _)| *end);
        if end == 0 {
            return refused("there is no conversation to hand off yet");
        }
        let asked =
            Topic::Plan.instruction(again.as_ref().map(|(_, instruction)| instruction.as_str()), budget.summary);
        let summary = self.summarise(standing, end, &asked, &budget).await?;
        let contents = Contents {
            kind: Kind::Handoff,
            range: 0..end,
            summary: Some(&summary),
            plan: Some(&plan),
            method: "a summary and the plan".into(),
        };
        Ok(self.folded("Handed off", self.fold(&sized, &budget, contents).await, Vec::new()))
    }

    /// The position of the `count`th last message of a role from `from` on. Compactions do not hide any from this.
    fn nth_last(
        &self,
        standing: &Standing,
        role: Role,
        count: usize,
        from: usize,
        what: &str,
    ) -> Result<usize, FoldError> {
        let view = self.view(&standing.uncondensed());
        let own =
            view.items.iter().filter(|item| item.original.is_some() && item.role == role && item.range.start >= from);
        let is_counted = |at: &usize| role != Role::User || !is_context(&self.message(*at));
        let places: Vec<usize> = own.map(|item| item.range.start).filter(is_counted).collect();
        let found = places.len().checked_sub(count).and_then(|index| places.get(index));
        found.copied().ok_or_else(|| {
            FoldError::Refused(format!("the number of {what} is {}, so {count} cannot be taken back", places.len()))
        })
    }

    fn folded(&self, verb: &str, fold: Arc<Fold>, mut actions: Actions) -> Done {
        actions.push((self.tip(), Action::Fold(fold.clone())));
        Done { message: format!("{verb} {}. ::undo brings them back.", sizes(&fold)), fold: Some(fold), actions }
    }

    fn noted(&self, message: String, action: Action) -> Done {
        Done { message, fold: None, actions: vec![(self.tip(), action)] }
    }
}

/// The newest fold, and how things stand without it.
fn last_fold(standing: &Standing) -> Option<(Arc<Fold>, Standing)> {
    let mut before = standing.clone();
    Some((before.folds.pop()?, before))
}

pub fn sizes(fold: &Fold) -> String {
    let Fold { range, method, tokens_before, tokens_after, .. } = fold;
    format!("messages {} to {} ({method}), from {tokens_before} to {tokens_after} tokens", range.start + 1, range.end)
}
