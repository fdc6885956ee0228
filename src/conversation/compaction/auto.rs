//! Folds that a request is due for: compaction at the threshold or after an overflow, and a handoff by rule.

use std::sync::Arc;

use serde_json::Value;

use super::oversize::{Grounds, cut_newest};
use super::{Options, ahead, compaction, sized};
use crate::compact::Budget;
use crate::config::Strategy;
use crate::conversation::orders::{Order, announce, carry_out};
use crate::conversation::{Actions, FoldError, History, Prompt, debt};
use crate::telemetry;
use crate::view::{Action, Fold, Kind, Standing};
use crate::wire::foreign::FAILED;
use crate::wire::{ChatRequest, Role, text_of};

/// A compaction that has not been stored yet.
pub(super) struct Made {
    pub fold: Arc<Fold>,
    /// The position at which it is to be anchored.
    pub at: usize,
    /// For its summary, if that is new.
    pub actions: Actions,
    /// Why it has no new summary.
    pub trouble: Option<String>,
}

/// Makes whatever fold is due before this request is sent. Gives what went wrong with that, if anything.
pub async fn fold_if_due(history: &History, prompt: &Prompt) -> Option<String> {
    let plan = approved_plan(history, &prompt.standing);
    let is_due = history.settings.compaction.is_auto() && debt::is_full(history, prompt).await;
    // A summary in preparation is now either wanted, or in the way.
    history.tenant.running.make_way_unless(|preparing| is_due && preparing == history.conversation);

    let mut trouble = None;
    if let Some(plan) = plan {
        let handoff = async |history: History| match approved_plan(&history, &history.standing()) {
            Some(_) => {
                carry_out(&history, Order::Handoff { plan: Some(plan) }, history.standing(), false).await.map(drop)
            }
            None => Ok(()),
        };
        trouble = history.exclusively(handoff).await.err().map(|error| format!("the handoff failed: {error}"));
    }
    if is_due { compact_exclusively(history, None).await.or(trouble) } else { trouble }
}

/// After the engine's overflow error. False if sending the request again is of no use.
pub async fn recover(history: &History, refused: &ChatRequest) -> bool {
    let Some(backend) = history.backend().filter(|_| history.settings.compaction.is_auto()) else { return false };
    let tokens = backend.count(&history.call, refused).await;
    // Such a refusal is for the room that the client asked for its reply, which folding will not find.
    if history
        .context()
        .is_some_and(|context| tokens < context / 2 && refused.max_tokens().is_some_and(|reply| reply > context / 2))
    {
        return false;
    }
    compact_exclusively(history, Some(tokens)).await;
    history.shown(&history.standing()).size() < refused.size()
}

/// `refused` is the tokens of a prompt that the engine has found too long.
async fn compact_exclusively(history: &History, refused: Option<usize>) -> Option<String> {
    let compacted = history.exclusively(async move |history| compact(&history, refused).await).await;
    compacted.unwrap_or_else(|error| Some(error.to_string())).map(|reason| format!("compaction failed: {reason}"))
}

/// Gives the reason if there was no usable summary.
async fn compact(history: &History, refused: Option<usize>) -> Result<Option<String>, FoldError> {
    let budget = Budget::new(&history.settings.compaction, history.context().into_iter().chain(refused).min());
    cut_newest(history, &budget, Grounds::Hopeless).await?;
    let (standing, mut trouble) = (history.standing(), None);
    let tokens = history.count(&standing).await;
    if tokens >= budget.trigger(&standing) {
        trouble = match make(history, &standing, &budget).await {
            Ok(Made { fold, at, mut actions, trouble }) => {
                actions.push((at, Action::Fold(fold.clone())));
                history.commit(actions).await?;
                announce(history, &fold);
                trouble
            }
            Err(error) => Some(note_failure(history, error, tokens).await?),
        };
        cut_newest(history, &budget, if refused.is_some() { Grounds::Refused } else { Grounds::AsItIs }).await?;
    }
    Ok(trouble)
}

/// The fold that was prepared, or a new one. A prompt that must shrink is folded even with no summary.
pub(super) async fn make(history: &History, standing: &Standing, budget: &Budget) -> Result<Made, FoldError> {
    let sized = sized(history, standing).await;
    if let Some((at, fold)) = ahead::prepared(history, &sized, budget).await {
        return Ok(Made { fold, at, actions: Vec::new(), trouble: None });
    }
    let (options, must_shrink) = (Options { is_automatic: true, ..Options::default() }, sized.tokens >= budget.limit());
    // With a head that nearly fills the room, compacting would only repeat itself.
    let made = match sized.scale.from(0) < budget.tail(sized.scale.from(0)) + budget.lead() && !must_shrink {
        true => {
            Err(FoldError::Refused("the tools, the system prompt and the kept tail leave too little to fold".into()))
        }
        false => compaction(history, &sized, budget, &options).await,
    };
    let at = history.tip();
    match made {
        Err(error) if must_shrink && budget.strategy.calls_model() => {
            telemetry::fold_failed();
            let (fold, actions) = compaction(history, &sized, &budget.by(Strategy::Window), &options).await?;
            let fold = Arc::new(Fold { method: format!("window, because {error}"), ..Fold::clone(&fold) });
            Ok(Made { fold, at, actions, trouble: Some(error.to_string()) })
        }
        made => made.map(|(fold, actions)| Made { fold, at, actions, trouble: None }),
    }
}

/// Compaction then holds off for a while. Gives the reason.
pub(super) async fn note_failure(history: &History, error: FoldError, tokens: usize) -> Result<String, FoldError> {
    telemetry::fold_failed();
    tracing::warn!("conversation {}: compaction failed: {error}", history.conversation.0.short());
    history.commit(vec![(history.tip(), Action::Failure { reason: error.to_string(), tokens })]).await?;
    Ok(error.to_string())
}

/// The plan, if the request brings the result of the tool that `compaction.handoff_tool` names.
fn approved_plan(history: &History, standing: &Standing) -> Option<String> {
    let (tool, messages) = (history.settings.compaction.handoff_tool.as_ref()?, history.request.history());
    // An agent may add remarks to the result, and the person some words.
    let caller = messages.iter().rposition(|message| message.role == Role::Assistant)?;
    let is_done =
        standing.folds.iter().chain(&standing.undone).any(|fold| fold.kind == Kind::Handoff && fold.range.end > caller);
    let reply = history.message(caller);
    let call = reply["tool_calls"].as_array()?.iter().find(|call| call["function"]["name"] == *tool && !is_done)?;
    let result = (caller + 1..messages.len())
        .map(|at| history.message(at))
        .find(|result| result["tool_call_id"] == call["id"])?;
    let result = Some(text_of(&result)).filter(|result| {
        let words = history.settings.compaction.handoff_result.as_ref();
        !result.starts_with(FAILED) && words.is_none_or(|words| result.contains(words))
    })?;
    let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
    let stated = serde_json::from_str::<Value>(arguments)
        .ok()
        .and_then(|arguments| Some(arguments["plan"].as_str()?.to_owned()));
    let plan =
        stated.unwrap_or_else(|| format!("{}\n{}", text_of(&reply), arguments.strip_prefix("{}").unwrap_or(arguments)));
    Some(format!("{}\n\n{tool} answered: {result}", plan.trim()).trim_start().into())
}
