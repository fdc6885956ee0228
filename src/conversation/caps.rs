//! Applies the caps to each message the first time that it is seen. What is decided then goes into the log.

use std::sync::Arc;

use crate::cap::Caps;
use crate::conversation::recall::handle_of;
use crate::conversation::{FoldError, History, model_settings};
use crate::steady::SteadyRequest;
use crate::view::{Action, Cap};

impl History {
    /// `earlier` is the request that this one builds on. Gives what went wrong, in words.
    pub async fn cap(&self, earlier: Option<&SteadyRequest>) -> Vec<String> {
        let (caps, messages) = (self.caps(), self.steady.request.history());
        let was_sent = |at: usize| {
            let old = earlier.and_then(|earlier| earlier.request.history().get(at));
            old.is_some_and(|old| old.meaning == messages[at].meaning)
        };
        let places: Vec<_> =
            (0..messages.len()).filter(|at| caps.may_change(&messages[*at]) && !was_sent(*at)).collect();
        if places.is_empty() {
            return Vec::new();
        }
        let capped = self.exclusively(async move |history| history.cap_at(places, caps).await).await;
        capped.unwrap_or_else(|error| vec![format!("the caps were not applied: {error}")])
    }

    async fn cap_at(&self, mut places: Vec<usize>, caps: Caps) -> Result<Vec<String>, FoldError> {
        let (standing, request, path) = (self.standing(), self.steady.request.clone(), self.path.clone());
        places.retain(|at| {
            standing.cap_of(*at, &request.history()[*at]).is_none()
                && !self.app.store.has_seen(self.conversation, path.nodes[*at])
        });
        let work = tokio::task::spawn_blocking(move || {
            let mut troubles = Vec::new();
            let actions = places.into_iter().filter_map(|at| {
                let (message, handle) = (&request.history()[at], handle_of(&path, at));
                let json = caps.apply(request.value_of(message), &handle, |trouble| troubles.push(trouble))?;
                Some((at, Action::Cap(Arc::new(Cap { meaning: message.meaning, json }))))
            });
            (actions.collect::<Vec<_>>(), troubles)
        });
        let (actions, troubles) = work.await.map_err(|_| FoldError::Failed("an image could not be read".into()))?;
        if !actions.is_empty() {
            self.commit(actions).await?;
        }
        Ok(troubles)
    }

    pub fn caps(&self) -> Caps {
        let (own, general) = (model_settings(&self.app, &self.request, &self.call), self.app.folding.caps);
        own.map_or(general, |own| Caps { tool_output: own.tool_output, image: own.image }.over(general))
    }
}
