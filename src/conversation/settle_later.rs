//! Goes over to the client's own text while the engine is idle: when notes have piled up, or the old text has been lost.

use std::sync::Arc;

use serde_json::Value;

use super::History;
use super::running::Prepared;
use crate::clock;
use crate::plan::WarmOutcome;
use crate::steady::{Circumstances, PreviousRequest, SteadyRequest};
use crate::warm::{Line, OnLoss};

/// Notes have piled up at this many, or at this many bytes if those are one part in `SHARE` of the request.
const MANY_NOTES: usize = 16;
const MANY_BYTES: usize = 4096;
const SHARE: usize = 8;

/// After a final reply. The old text stays in use until the engine has read all of the new.
pub fn if_piled_up(history: &History, reply: &Value) {
    let updates = &history.steady.updates;
    let bytes: usize = updates.iter().map(|update| update.text.len()).sum();
    let is_piled_up = updates.chunk_by(|one, next| one.at == next.at).count() >= MANY_NOTES
        || (bytes >= MANY_BYTES && bytes * SHARE >= history.request.size());
    if !is_piled_up || reply["tool_calls"].get(0).is_some() {
        return;
    }
    let (tenant, history, reply) = (&history.tenant, history.clone(), reply.clone());
    let stop = tenant.running.begin_preparing(history.conversation);
    tenant.running.spawn(async move {
        stop.run_until_cancelled(tokio::time::sleep(history.settings.compaction.prepare_after().0)).await?;
        let (History { tenant, conversation, .. }, own) = (&history, own_form(&history));
        tenant.running.keep_prepared(&history, Prepared::OwnText(own.clone()));
        let (backend, line) = (history.backend()?, line_of(&history, &own, &reply));
        let is_read = backend.read_beside(line.afresh(), &stop).await == WarmOutcome::Warm;
        if is_read && !stop.is_cancelled() && go_over(&history, &own) {
            tracing::info!(
                "conversation {}: the client's own text is read, in place of the notes",
                conversation.0.short()
            );
            tenant.running.drop_prepared();
            tenant.fleet.follow_up(backend, conversation.0, Some(line), false);
        }
        Some(())
    });
}

/// What warming is to read in place of this turn's prompt, should it have to read that again.
pub fn on_loss(history: &History, reply: &Value) -> Option<OnLoss> {
    let History { tenant, conversation, steady, path, call, log, habits, .. } = history;
    if steady.is_as_it_came() {
        return None;
    }
    // The tenant's engines hold this, so it must not hold the tenant.
    let (tenant, conversation, habits, reply) = (Arc::downgrade(tenant), *conversation, *habits, reply.clone());
    let (steady, path, call, log) = (steady.clone(), path.clone(), call.clone(), log.clone());
    Some(Arc::new(move || {
        let sent = History::new(
            tenant.upgrade()?,
            (conversation, log.clone()),
            steady.client.clone(),
            path.clone(),
            call.clone(),
        );
        let (history, own) = (History { steady: steady.clone(), habits, ..sent }, Arc::new(steady.settled()));
        go_over(&history, &own).then(|| line_of(&history, &own, &reply))
    }))
}

/// It builds on the form whose reading was broken off, or a head that changes with every turn would never be read whole.
fn own_form(history: &History) -> Arc<SteadyRequest> {
    let Some(Prepared::OwnText(steady)) = history.tenant.running.prepared(history) else {
        return Arc::new(history.steady.settled());
    };
    let (begun, circumstances) =
        (PreviousRequest { steady, reply: None }, Circumstances { has_withdrawn: true, ..Default::default() });
    Arc::new(begun.steady(history.request.clone(), &history.tenant.previous.patterns, &circumstances))
}

/// False if the conversation has moved on.
fn go_over(History { tenant, conversation, steady, .. }: &History, own: &Arc<SteadyRequest>) -> bool {
    !tenant.running.has_request(*conversation) && tenant.previous.revise(steady, own)
}

fn line_of(history: &History, steady: &Arc<SteadyRequest>, reply: &Value) -> Line {
    let own = History { steady: steady.clone(), ..history.clone() };
    Line::after(history.conversation.0, own.shown(&own.standing()), reply, clock::now())
}
