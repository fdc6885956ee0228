//! Applies the caps to each message the first time that it is seen. What is decided then goes into the log.

use std::sync::Arc;

use crate::cap::Caps;
use crate::conversation::recall::handle_of;
use crate::conversation::{FoldError, History};
use crate::steady::SteadyRequest;
use crate::store;
use crate::tree::Address;
use crate::view::{Action, Cap};

/// `earlier` is the request that this one builds on. Gives what went wrong, in words.
pub async fn apply(history: &History, earlier: Option<&SteadyRequest>) -> Vec<String> {
    let (caps, messages) = (history.settings.caps, history.steady.request.history());
    let was_sent = |at: usize| {
        let old = earlier.and_then(|earlier| earlier.request.history().get(at));
        old.is_some_and(|old| old.meaning == messages[at].meaning)
    };
    let places: Vec<_> = (0..messages.len()).filter(|at| caps.may_change(&messages[*at]) && !was_sent(*at)).collect();
    if places.is_empty() {
        return Vec::new();
    }
    let capped = history.exclusively(async move |history| cap_at(&history, places, caps).await).await;
    capped.unwrap_or_else(|error| vec![format!("the caps were not applied: {error}")])
}

async fn cap_at(history: &History, mut places: Vec<usize>, caps: Caps) -> Result<Vec<String>, FoldError> {
    let (standing, request, path) = (history.standing(), history.steady.request.clone(), history.path.clone());
    places.retain(|at| standing.cap_of(*at, &request.history()[*at]).is_none());
    let conversation = history.conversation;
    let nodes = path.clone();
    // A store that cannot be read has seen none.
    let unseen = history.tenant.store.read(move |db| {
        places.retain(|at| !store::place(db, conversation, nodes.nodes[*at]).is_ok_and(|place| place.is_some()));
        Ok(places)
    });
    let places = unseen.await?;
    let work = tokio::task::spawn_blocking(move || {
        let mut troubles = Vec::new();
        let actions = places.into_iter().filter_map(|at| {
            let (message, handle) =
                (&request.history()[at], handle_of(Address { conversation, node: path.nodes[at] }, at));
            let json = caps.apply(request.value_of(message), &handle, |trouble| troubles.push(trouble))?;
            Some((at, Action::Cap(Arc::new(Cap { meaning: message.meaning, json }))))
        });
        (actions.collect::<Vec<_>>(), troubles)
    });
    let (actions, troubles) = work.await.map_err(|_| FoldError::Failed("an image could not be read".into()))?;
    if !actions.is_empty() {
        history.commit(actions).await?;
    }
    Ok(troubles)
}
