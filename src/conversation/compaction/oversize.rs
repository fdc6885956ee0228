//! Cuts the newest results where no fold could make room for them. The model gets the start and the end of each.

use std::sync::Arc;

use super::sized;
use crate::cap;
use crate::compact::{Budget, results};
use crate::conversation::recall::handle_of;
use crate::conversation::{FoldError, History};
use crate::view::{Action, Cap, Item};
use crate::wire::Role;

/// Tokens that a fold has at the least, beside the task.
const LEAST_FOLD: usize = 300;

/// How sure it must be that the results do not fit.
#[derive(Clone, Copy, PartialEq)]
pub enum Grounds {
    /// Not even beside the head and the task alone.
    Hopeless,
    /// Not in the prompt as it is, which is folded as far as it can be.
    AsItIs,
    /// The engine has refused the prompt, so the count may be too low.
    Refused,
}

/// Call within [`History::exclusively`]. Gives whether it has cut any.
pub async fn cut_newest(history: &History, budget: &Budget, grounds: Grounds) -> Result<bool, FoldError> {
    let (standing, request) = (history.standing(), &history.steady.request);
    let sized = sized(history, &standing).await;
    let (items, scale) = (&sized.view.items, &sized.scale);
    let Some(reply) = items.iter().rposition(|item| item.role == Role::Assistant) else { return Ok(false) };
    let results = results(request);
    let is_output = |item: &&Item<'_>| item.original.is_some() && results[item.range.start];
    let places = Vec::from_iter(items[reply..].iter().filter(is_output).map(|item| item.range.start));

    let opening = request.history().iter().take_while(|message| message.role != Role::Assistant);
    let task = opening.map(|message| request.bytes_of(message).len()).sum::<usize>() as f64 / scale.bytes_per_token;
    let fold = (task as usize + LEAST_FOLD).min(budget.threshold / 2);
    let others = scale.before(reply).min(scale.before(0) + fold);
    let needed = match grounds {
        Grounds::Hopeless => others + scale.from(reply),
        Grounds::AsItIs => sized.tokens,
        Grounds::Refused => sized.tokens * 9 / 8,
    };
    if places.is_empty() || needed < budget.limit() || scale.from(reply) < budget.threshold / 4 {
        return Ok(false);
    }

    // Of what nearly fits, most is worth showing. A flood should leave room to work.
    let share = if scale.from(reply) < budget.context * 3 / 2 { 1.0 } else { 3.0 };
    let room = budget.threshold.saturating_sub(others) as f64 / share * scale.bytes_per_token.min(3.5);
    let room = if grounds == Grounds::Refused { room / 2.0 } else { room };
    let most = cap::level(places.iter().map(|at| request.history()[*at].weight), room as usize);
    let caps = places.into_iter().filter_map(|at| {
        let message = &request.history()[at];
        let shown = standing.cap_of(at, message).map_or(request.bytes_of(message).len(), str::len);
        let json = cap::shortened(request.value_of(message), most, &handle_of(history.address(at), at));
        json.filter(|json| json.len() < shown)
            .map(|json| (at, Action::Cap(Arc::new(Cap { meaning: message.meaning, json }))))
    });
    let caps = Vec::from_iter(caps);
    let has_cut = !caps.is_empty();
    history.commit(caps).await?;
    Ok(has_cut)
}
