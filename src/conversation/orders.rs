//! What a person can ask of a conversation, by chat command, command line or API alike.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::compact::Topic;
use crate::config::Strategy;
use crate::conversation::compaction::{Contents, Options, compaction, detour, make_fold, preview, sized, summarise};
use crate::conversation::files::keep_with_files;
use crate::conversation::goto::goto;
use crate::conversation::recall::typed;
use crate::conversation::warm::warm_view;
use crate::conversation::{Actions, Error, FoldError, History, layers};
use crate::digest::Digest;
use crate::telemetry;
use crate::tree::{ConversationId, NodeId};
use crate::view::{Action, Fold, Kind, RECALLED, Standing};
use crate::wire::{Role, is_context, text_of};

/// When a note goes to the model, in an answer's words.
pub const WITH_THE_NEXT: &str = "with your next message";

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
    /// Makes the very fold that a dry run has given, unless the conversation has changed since.
    Accept {
        fold: Digest,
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
    /// A prompt's number, or a node of the conversation.
    Goto {
        place: String,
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
    /// Passes to the model what a fold has replaced. Those in force are numbered from 1, oldest first.
    Open {
        fold: usize,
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

/// For an order that comes from outside the chat. Answers once the change is stored.
pub async fn give(history: &History, order: Order) -> Result<Report, Error> {
    if history.tenant.running.has_request(history.conversation) {
        return Err(Error::Running(history.conversation));
    }
    if !order.wants_usual_summary() {
        history.tenant.running.make_way();
    }
    let stop = CancellationToken::new();
    let _on_hang_up = matches!(order, Order::Compact { dry_run: true, .. }).then(|| stop.clone().drop_guard());
    let done = history.exclusively(async move |history| {
        let report = stop.run_until_cancelled(carry_out(&history, order, history.standing(), false)).await;
        let report = report.unwrap_or_else(|| refused("the dry run was called off"))?;
        warm_view(&history, &history.standing());
        Ok(report)
    });
    done.await.map_err(Error::Unchanged)
}

/// Call within [`History::exclusively`]. For a command, its answer is stored in the same write as its effect.
pub async fn carry_out(
    history: &History,
    order: Order,
    standing: Standing,
    is_command: bool,
) -> Result<Report, FoldError> {
    let Done { message, fold, mut actions } = work_out(history, order, &standing).await.inspect_err(|error| {
        matches!(error, FoldError::Failed(_)).then(telemetry::fold_failed);
    })?;
    let made = fold.as_ref().filter(|_| actions.iter().any(|(_, action)| matches!(action, Action::Fold(_))));
    actions.extend(is_command.then(|| (history.tip(), Action::Command(message.clone()))));
    history.commit(actions).await?;
    made.inspect(|fold| announce(history, fold));
    Ok(Report { conversation: history.conversation, node: history.path.tip(), message, fold })
}

pub fn announce(history: &History, fold: &Fold) {
    telemetry::fold(fold.kind.name(), fold.tokens_before.saturating_sub(fold.tokens_after));
    let (id, Fold { tokens_before, tokens_after, .. }) = (history.conversation.0.short(), fold);
    tracing::info!("conversation {id}: {} from {tokens_before} to {tokens_after} tokens", fold.kind.name());
}

async fn work_out(history: &History, mut order: Order, standing: &Standing) -> Result<Done, FoldError> {
    keep_with_files(history, &order, standing).await?;
    if let Order::Compact { instruction: Some(words), .. }
    | Order::Undo { instruction: Some(words) }
    | Order::Back { instruction: Some(words), .. } = &mut order
    {
        *words = history.settings.compaction.spelt_out(words).map_err(FoldError::Refused)?;
    }
    match order {
        Order::Compact { instruction, summary, strategy, dry_run } => {
            if summary.as_ref().is_some_and(|summary| summary.trim().is_empty()) {
                return refused("the summary is empty");
            }
            let sized = sized(history, standing).await;
            let budget = strategy.map_or(history.budget(), |strategy| history.budget().by(strategy));
            let (fold, actions) =
                compaction(history, &sized, &budget, &Options { instruction, summary, ..Options::default() }).await?;
            if dry_run {
                preview::keep(history, &fold);
                return Ok(Done {
                    message: format!("This would fold {}. Nothing has changed.", sizes(&fold)),
                    fold: Some(fold),
                    actions,
                });
            }
            Ok(folded(history, "Compacted", fold, actions))
        }
        Order::Accept { fold } => Ok(folded(history, "Compacted", preview::take(history, standing, fold)?, Vec::new())),
        Order::Undo { instruction: None } => undo(history, standing).await,
        Order::Undo { instruction: Some(instruction) } => make_again(history, standing, instruction).await,
        Order::Redo {} => {
            let Some(fold) = standing.undone.last() else { return refused("there is nothing to redo") };
            let tokens = history.count(&standing.with(fold.clone())).await;
            Ok(noted(
                history,
                format!("Redid the {}. The prompt is now {tokens} tokens.", name_of(standing, fold)),
                Action::Redo { fold: fold.id },
            ))
        }
        Order::Tangent {} => {
            let depth = standing.open_tangents().len() + 1;
            Ok(noted(
                history,
                format!("Tangent {depth} begins here. ::back collapses it into its outcome."),
                Action::Tangent,
            ))
        }
        Order::Back { prompts, instruction } => {
            let start = match prompts {
                Some(count) => nth_last(history, standing, Role::User, count, 0, "prompts")?,
                None => standing.open_tangents().pop().ok_or_else(|| {
                    FoldError::Refused("no tangent is open; ::back N collapses the last N prompts".into())
                })?,
            };
            back(history, standing, start, instruction).await
        }
        Order::Rewind { steps } => {
            // What an agent says of an interruption, or of a command of its own, comes after the last step.
            let step = nth_last(history, standing, Role::Assistant, 1, 0, "model steps")?;
            let mut prompts = (1..).map_while(|count| nth_last(history, standing, Role::User, count, 0, "").ok());
            let prompt = prompts.find(|at| *at < step).unwrap_or(0);
            let start =
                nth_last(history, standing, Role::Assistant, steps, prompt, "model steps since the last prompt")?;
            let sized = sized(history, standing).await;
            let range = start..sized.position(sized.view.items.len());
            let contents = Contents {
                kind: Kind::Rewind,
                range,
                summary: None,
                plan: None,
                method: "its effects listed; files are not restored".into(),
            };
            Ok(folded(history, "Rewound", make_fold(history, &sized, &history.budget(), contents).await, Vec::new()))
        }
        Order::Goto { place } => {
            let (message, fold, actions) = goto(history, standing, &place).await?;
            Ok(Done { message, fold: Some(fold), actions })
        }
        Order::Handoff { plan } => handoff(history, standing, plan, None).await,
        Order::Pin { text } if text.trim().is_empty() => {
            refused("say what to pin, as in ::pin Never change the public API")
        }
        Order::Pin { text } if standing.pins.iter().any(|(_, pin)| *pin == text) => refused("that is pinned already"),
        Order::Pin { text } => {
            let message = format!(
                "Pinned as number {}. It goes to the model {WITH_THE_NEXT}, and stays through every compaction.",
                standing.pins.len() + 1
            );
            Ok(noted(history, message, Action::Pin(text)))
        }
        Order::Unpin { which } => {
            let is_meant = |number: usize, pin: &str| {
                which.as_ref().is_none_or(|which| which.parse().map_or(pin.contains(which), |n: usize| n == number))
            };
            let found = standing.pins.iter().enumerate().rfind(|(index, (_, pin))| is_meant(index + 1, pin));
            let Some((_, (_, pin))) = found else { return refused("there is no such pin; ::status lists them") };
            Ok(noted(history, format!("Unpinned: {pin}"), Action::Unpin(pin.clone())))
        }
        Order::Open { fold } => {
            let (note, message) = layers::open(history, standing, fold).await?;
            Ok(noted(history, message, Action::Note(note)))
        }
        Order::Recall { query } => {
            let hits = typed(history, standing, &query).await?;
            if hits.is_empty() {
                return Ok(Done { message: hits.to_string(), fold: None, actions: Vec::new() });
            }
            Ok(noted(
                history,
                format!("{hits}\n\nThis goes to the model {WITH_THE_NEXT}."),
                Action::Note(format!("{RECALLED}\"{query}\":\n{hits}")),
            ))
        }
    }
}

async fn undo(history: &History, standing: &Standing) -> Result<Done, FoldError> {
    let Some((fold, before)) = last_fold(standing) else { return refused("there is nothing to undo") };
    let (tokens, budget, kind) = (history.count(&before).await, history.budget(), name_of(standing, &fold));
    if tokens >= budget.limit() {
        return refused(format!(
            "without the {kind} the prompt would be {tokens} tokens, and the context holds {}. `::undo INSTRUCTION` makes it \
             again from the original messages, under your instruction on what to keep, and `::recall WORDS` searches them",
            budget.context
        ));
    }
    Ok(noted(
        history,
        format!("Undid the {kind}. The prompt is now {tokens} tokens. ::redo makes it again."),
        Action::Undo { fold: fold.id, tokens },
    ))
}

/// The new fold lies over the old one, which a plain undo therefore brings back.
async fn make_again(history: &History, standing: &Standing, instruction: String) -> Result<Done, FoldError> {
    let Some((old, before)) = last_fold(standing) else { return refused("there is nothing to undo") };
    let (end, originals) = (Some(old.range.end), before.uncondensed());
    let mut done = match old.kind {
        Kind::Rewind => return refused("a rewind has no summary to make again; use ::undo alone"),
        Kind::Tangent => outcome(history, &before, old.range.clone(), Some(instruction)).await?,
        Kind::Handoff => {
            handoff(
                history,
                &originals,
                crate::compact::plan_in(&old.text).map(Into::into),
                Some((old.range.end, instruction)),
            )
            .await?
        }
        Kind::Compaction | Kind::Agent => {
            let (sized, budget) = (sized(history, &originals).await, history.budget());
            let budget = if budget.strategy.calls_model() { budget } else { budget.by(Strategy::Summary) };
            let options = Options { instruction: Some(instruction), end, ..Options::default() };
            let (fold, actions) = compaction(history, &sized, &budget, &options).await?;
            folded(history, "Compacted", fold, actions)
        }
    };
    done.message = format!("Made the {} again from its originals. {}", old.kind.name(), done.message);
    Ok(done)
}

async fn back(
    history: &History,
    standing: &Standing,
    start: usize,
    instruction: Option<String>,
) -> Result<Done, FoldError> {
    let end = history.view(standing).items.last().map_or(0, |last| last.range.end);
    if end <= start {
        return refused("nothing has been said since the tangent began");
    }
    outcome(history, standing, start..end, instruction).await
}

async fn outcome(
    history: &History,
    standing: &Standing,
    range: std::ops::Range<usize>,
    instruction: Option<String>,
) -> Result<Done, FoldError> {
    let (sized, mut budget) = (sized(history, standing).await, history.budget());
    let asked = detour(history, &range, &mut budget).instruction(instruction.as_deref(), budget.summary);
    let summary = summarise(history, standing, range.end, &asked, &budget).await?;
    let contents =
        Contents { kind: Kind::Tangent, range, summary: Some(&summary), plan: None, method: "its outcome".into() };
    let mut done = folded(history, "Collapsed", make_fold(history, &sized, &budget, contents).await, Vec::new());
    done.message += &format!("\n\n{}", summary.text);
    Ok(done)
}

/// `again` is the end and the instruction of a handoff that is being made again.
async fn handoff(
    history: &History,
    standing: &Standing,
    plan: Option<String>,
    again: Option<(usize, String)>,
) -> Result<Done, FoldError> {
    let last_reply = || Some(text_of(&history.message(nth_last(history, standing, Role::Assistant, 1, 0, "").ok()?)));
    let Some(plan) = plan.or_else(last_reply).filter(|plan| !plan.trim().is_empty()) else {
        return refused("there is no plan: the last reply has no text, and none was given");
    };
    let (sized, budget) = (sized(history, standing).await, history.budget());
    let end = again.as_ref().map_or(sized.position(sized.view.items.len()), |(end, _)| *end);
    if end == 0 {
        return refused("there is no conversation to hand off yet");
    }
    let asked = Topic::Plan.instruction(again.as_ref().map(|(_, instruction)| instruction.as_str()), budget.summary);
    let summary = summarise(history, standing, end, &asked, &budget).await?;
    let contents = Contents {
        kind: Kind::Handoff,
        range: 0..end,
        summary: Some(&summary),
        plan: Some(&plan),
        method: "a summary and the plan".into(),
    };
    Ok(folded(history, "Handed off", make_fold(history, &sized, &budget, contents).await, Vec::new()))
}

/// The position of the `count`th last message of a role from `from` on. Compactions do not hide any from this.
fn nth_last(
    history: &History,
    standing: &Standing,
    role: Role,
    count: usize,
    from: usize,
    what: &str,
) -> Result<usize, FoldError> {
    let view = history.view(&standing.uncondensed());
    let own = view.items.iter().filter(|item| item.original.is_some() && item.role == role && item.range.start >= from);
    let is_counted = |at: &usize| role != Role::User || !is_context(&history.message(*at));
    let places: Vec<usize> = own.map(|item| item.range.start).filter(is_counted).collect();
    let found = places.len().checked_sub(count).and_then(|index| places.get(index));
    found.copied().ok_or_else(|| {
        FoldError::Refused(format!("the number of {what} is {}, so {count} cannot be taken back", places.len()))
    })
}

fn folded(history: &History, verb: &str, fold: Arc<Fold>, mut actions: Actions) -> Done {
    actions.push((history.tip(), Action::Fold(fold.clone())));
    Done { message: format!("{verb} {}. ::undo brings them back.", sizes(&fold)), fold: Some(fold), actions }
}

fn noted(history: &History, message: String, action: Action) -> Done {
    Done { message, fold: None, actions: vec![(history.tip(), action)] }
}

fn name_of(standing: &Standing, fold: &Fold) -> &'static str {
    if standing.jump_of(fold).is_some() { "goto" } else { fold.kind.name() }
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
