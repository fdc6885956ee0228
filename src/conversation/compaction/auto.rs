//! Folds that nobody asked for: compaction near the limit or after an overflow, and a handoff by rule.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{compaction, sized};
use crate::compact::Budget;
use crate::config::Strategy;
use crate::conversation::compaction::Options;
use crate::conversation::orders::{Order, announce, carry_out};
use crate::conversation::warm::warm_view;
use crate::conversation::{FoldError, History, Prompt, debt};
use crate::telemetry;
use crate::view::{Action, Fold, Kind, Standing};
use crate::wire::{ChatRequest, Role, json_array, text_of};

/// Why a compaction is considered.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    Request,
    /// The engine refused a prompt of this many tokens.
    Overflow(usize),
    Idle,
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
    if is_due { compact_exclusively(history, Occasion::Request).await.or(trouble) } else { trouble }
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
    compact_exclusively(history, Occasion::Overflow(tokens)).await;
    history.shown(&history.standing()).size() < refused.size()
}

/// When the next request is near the threshold, has the summary made while the engine is idle. Gives whether it is.
pub fn prepare_after(history: &History, reply: &Value, tokens: usize) -> bool {
    let budget = history.budget();
    if !history.settings.compaction.is_auto() || tokens + budget.lead() < budget.threshold {
        return false;
    }
    let (echo, stop) = (history.request.echo(reply), history.tenant.running.begin_preparing(history.conversation));
    let (tenant, history) = (&history.tenant, history.clone());
    tenant.running.spawn(async move {
        stop.run_until_cancelled(tokio::time::sleep(history.settings.compaction.prepare_after().0)).await?;
        let messages = history.request.messages().iter().map(|message| history.request.bytes_of(message));
        let body = history.request.with_fields(&[("messages", json_array(messages.chain([echo.as_bytes()])))]);
        let request = Arc::new(ChatRequest::parse(body).ok()?);
        let history = History { next: Role::User, ..history.along(request) };
        // A request that has come meanwhile, and wants the summary, makes it itself.
        let is_alone = |history: &History| {
            !history.tenant.running.has_request(history.conversation)
                && history.backend().is_some_and(|backend| backend.status().requests == 0)
        };
        history
            .exclusively(
                async move |history| {
                    if is_alone(&history) { compact(&history, Occasion::Idle, &stop).await } else { Ok(None) }
                },
            )
            .await
            .ok()
    });
    true
}

async fn compact_exclusively(history: &History, occasion: Occasion) -> Option<String> {
    let compacted =
        history.exclusively(async move |history| compact(&history, occasion, &CancellationToken::new()).await).await;
    compacted.unwrap_or_else(|error| Some(error.to_string())).map(|reason| format!("compaction failed: {reason}"))
}

/// Gives the reason if there was no usable summary.
async fn compact(history: &History, occasion: Occasion, stop: &CancellationToken) -> Result<Option<String>, FoldError> {
    let standing = history.standing();
    let sized = sized(history, &standing).await;
    let (budget, tokens) = match occasion {
        Occasion::Overflow(refused) => (
            Budget::new(
                &history.settings.compaction,
                Some(history.context().map_or(refused, |known| known.min(refused))),
            ),
            sized.tokens,
        ),
        _ => (history.budget(), sized.tokens),
    };
    let (is_due, must_shrink) = (tokens >= budget.trigger(&standing), tokens >= budget.limit());
    let is_near = occasion == Occasion::Idle
        && standing.failure.is_none()
        && budget.strategy.calls_model()
        && tokens + budget.lead() >= budget.trigger(&standing);
    if !is_due && !is_near {
        return Ok(None);
    }
    let options = Options { is_automatic: true, ..Options::default() };
    // With a head that nearly fills the room, compacting would only repeat itself.
    let made = match sized.scale.from(0) < budget.tail(sized.scale.from(0)) + budget.lead() && !must_shrink {
        true => Some(Err(FoldError::Refused(
            "the tools, the system prompt and the kept tail leave too little to fold".into(),
        ))),
        false => stop.run_until_cancelled(compaction(history, &sized, &budget, &options)).await,
    };
    let (made, trouble) = match made {
        None => return Ok(None),
        Some(Err(error)) if must_shrink && budget.strategy.calls_model() => {
            telemetry::fold_failed();
            let fallback = compaction(history, &sized, &budget.by(Strategy::Window), &options).await;
            let method = format!("window, because {error}");
            (
                fallback.map(|(fold, actions)| (Arc::new(Fold { method, ..Fold::clone(&fold) }), actions)),
                Some(error.to_string()),
            )
        }
        Some(made) => (made, None),
    };
    match made {
        Ok((fold, mut actions)) => {
            let is_new = !actions.is_empty();
            actions.extend(is_due.then(|| (history.tip(), Action::Fold(fold.clone()))));
            history.commit(actions).await?;
            if is_due {
                announce(history, &fold);
            } else if is_new {
                tracing::info!("conversation {}: a summary is ready ahead of need", history.conversation.0.short());
            }
            if occasion == Occasion::Idle {
                warm_view(history, &history.standing());
            }
            Ok(trouble)
        }
        Err(error) => {
            telemetry::fold_failed();
            tracing::warn!("conversation {}: compaction failed: {error}", history.conversation.0.short());
            history.commit(vec![(history.tip(), Action::Failure { reason: error.to_string(), tokens })]).await?;
            Ok(Some(error.to_string()))
        }
    }
}

/// The plan, if the request brings the result of the tool that `compaction.handoff_tool` names.
fn approved_plan(history: &History, standing: &Standing) -> Option<String> {
    let (tool, messages) = (history.settings.compaction.handoff_tool.as_ref()?, history.request.history());
    let caller = messages.iter().rposition(|message| message.role != Role::Tool)?;
    let is_done =
        standing.folds.iter().chain(&standing.undone).any(|fold| fold.kind == Kind::Handoff && fold.range.end > caller);
    let reply = history.message(caller);
    let call = reply["tool_calls"].as_array()?.iter().find(|call| call["function"]["name"] == *tool && !is_done)?;
    let result = (caller + 1..messages.len())
        .map(|at| history.message(at))
        .find(|result| result["tool_call_id"] == call["id"])?;
    let result = Some(text_of(&result)).filter(|result| {
        history.settings.compaction.handoff_result.as_ref().is_none_or(|words| result.contains(words))
    })?;
    let arguments = call["function"]["arguments"].as_str().unwrap_or_default();
    let stated = serde_json::from_str::<Value>(arguments)
        .ok()
        .and_then(|arguments| Some(arguments["plan"].as_str()?.to_owned()));
    let plan = stated.unwrap_or_else(|| format!("{}\n{arguments}", text_of(&reply)));
    Some(format!("{}\n\n{tool} answered: {result}", plan.trim()))
}
