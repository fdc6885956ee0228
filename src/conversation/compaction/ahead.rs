//! Compacts near the threshold while tools run or the person thinks, so that no request has to wait for that.

use std::sync::Arc;

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::SizedView;
use super::auto::{Made, make, note_failure};
use crate::compact::Budget;
use crate::conversation::orders::announce;
use crate::conversation::running::Prepared;
use crate::conversation::warm::line_of_view;
use crate::conversation::{FoldError, History};
use crate::digest::Digest;
use crate::plan::WarmOutcome;
use crate::steady::SteadyRequest;
use crate::view::{Action, Fold, Standing};
use crate::wire::{ChatRequest, Role, json_array};

/// The next step is judged by this many before it.
const RECENT_STEPS: usize = 8;

/// After a reply that has brought the prompt to `tokens`, from a request of `bytes`. Gives whether a fold is near.
pub fn prepare_after(asked: &History, reply: &Value, (tokens, bytes): (usize, usize)) -> bool {
    let budget = asked.budget().with_stride(stride(&asked.request) * tokens / bytes.max(1));
    if !asked.settings.compaction.is_auto() || tokens + budget.lead() < budget.threshold {
        return false;
    }
    let (echo, stop) = (asked.request.echo(reply), asked.tenant.running.begin_preparing(asked.conversation));
    let (tenant, asked) = (&asked.tenant, asked.clone());
    tenant.running.spawn(async move {
        stop.run_until_cancelled(tokio::time::sleep(asked.settings.compaction.prepare_after().0)).await?;
        let messages = asked.request.messages().iter().map(|message| asked.request.bytes_of(message));
        let body = asked.request.with_fields(&[("messages", json_array(messages.chain([echo.as_bytes()])))]);
        let (request, held) = (Arc::new(ChatRequest::parse(body).ok()?), asked.steady.clone());
        let history = History { next: Role::User, ..asked.along(request) };
        history.exclusively(async move |history| prepare(&history, &held, &budget, &stop).await).await.ok()
    });
    true
}

/// The bytes of the second largest of the latest steps of a tool loop. One large result is no habit.
fn stride(request: &ChatRequest) -> usize {
    let steps = request.history().chunk_by(|_, next| next.role == Role::Tool).rev().take(RECENT_STEPS);
    let sizes = steps.filter(|step| step.len() > 1).map(|step| step.iter().map(|one| one.weight).sum::<usize>());
    let [_, second] = sizes.fold([0, 0], |[first, second], size| [first.max(size), second.max(first.min(size))]);
    second
}

/// `held` is the form in which the engine has the last request. That stays in use until it has read the folded one.
async fn prepare(
    history: &History,
    held: &Arc<SteadyRequest>,
    budget: &Budget,
    stop: &CancellationToken,
) -> Result<(), FoldError> {
    let (History { tenant, conversation, .. }, standing) = (history, history.standing());
    // A request that has come meanwhile, and wants the fold, makes it itself or takes the one that is prepared.
    let is_alone = || !tenant.running.has_request(*conversation) && !stop.is_cancelled();
    let Some(backend) = history.backend().filter(|one| one.status().requests == 0 && is_alone()) else { return Ok(()) };
    let (tokens, trigger) = (history.count(&standing).await, budget.trigger(&standing));
    if tokens + if standing.failure.is_none() && standing.undone_at.is_none() { budget.lead() } else { 0 } < trigger {
        return Ok(());
    }
    let Made { fold, at, actions, .. } = match stop.run_until_cancelled(make(history, &standing, budget)).await {
        None => return Ok(()),
        Some(Err(error)) => return note_failure(history, error, tokens).await.map(drop),
        Some(Ok(made)) => made,
    };
    if !actions.is_empty() {
        history.commit(actions).await?;
        tracing::info!("conversation {}: a summary is ready ahead of need", conversation.0.short());
    }
    let basis = basis(history, &standing);
    tenant.running.keep_prepared(history, Prepared::Fold { fold: fold.clone(), at, basis });

    let settled = History { steady: Arc::new(history.steady.settled()), ..history.clone() };
    let mut folded = settled.standing();
    folded.apply(at, &Action::Fold(fold.clone()));
    let line = line_of_view(&settled, &folded);
    let outcome = backend.read_beside(line.afresh(), stop).await;
    if !is_alone() {
        return Ok(());
    }
    // With no room for both, the folded prompt must be read in the other's place sooner or later.
    if tokens >= trigger || matches!(outcome, WarmOutcome::Warm | WarmOutcome::NoRoom) {
        history.commit(vec![(at, Action::Fold(fold.clone()))]).await?;
        tenant.previous.revise(held, &Arc::new(held.settled()));
        announce(history, &fold);
        tenant.fleet.follow_up(backend, conversation.0, Some(line), false);
    }
    if outcome != WarmOutcome::Warm {
        backend.warm_again(conversation.0);
    }
    Ok(())
}

/// The fold that the engine has begun to read, with its position, if it still stands and leaves room to go on.
pub(super) async fn prepared(history: &History, sized: &SizedView<'_>, budget: &Budget) -> Option<(usize, Arc<Fold>)> {
    let Prepared::Fold { fold, at, basis: made_under } = history.tenant.running.prepared(history)? else { return None };
    (made_under == basis(history, sized.standing)).then_some(())?;
    let tokens_after = history.count(&sized.standing.with(fold.clone())).await;
    let fold = Fold { tokens_before: sized.tokens, tokens_after, ..Fold::clone(&fold) };
    (tokens_after + budget.lead() < budget.threshold).then(|| (at, Arc::new(fold)))
}

/// Of all that a fold is made from beside the messages.
fn basis(history: &History, Standing { folds, undone, pins, notices, .. }: &Standing) -> Digest {
    let pinned = Digest::of_parts(pins.iter().map(|(_, pin)| pin)).then(Digest::of(notices.len().to_le_bytes()));
    let head = history.tenant.previous.outline(&history.path, &history.request);
    let ids = folds.iter().map(|fold| fold.id).chain([Digest::default()]).chain(undone.iter().map(|fold| fold.id));
    ids.fold(pinned.then(head), Digest::then)
}
