//! Goes on with the history that the model has read, when the client has slid old messages off or moved one on.

use std::sync::Arc;

use super::lineage::{Lineage, Rewritten};
use super::{History, debt, previous};
use crate::engine::{Call, Work};
use crate::steady::{Shortened, Whole};
use crate::tree::Path;
use crate::view::Standing;

pub struct PutBack {
    pub history: History,
    pub lineage: Lineage,
    /// The path of its own text.
    pub own: Arc<Path>,
    /// The position of the reply that it goes on from.
    pub reply: usize,
    /// What was done, for the turn's record.
    pub changes: Vec<String>,
}

/// `None` if the request is to go on as it came: nothing is missing, the engine must read it anyway, or it is too long.
pub async fn missing(history: &History, lineage: &Lineage) -> Option<PutBack> {
    let Rewritten { old, nodes, edits } = lineage.rewritten.as_deref()?;
    let is_wanted = history.is_steady() && edits.kept < edits.alignment.fates.len();
    let standing = is_wanted.then(|| Standing::on(&history.log(), nodes))?;
    let shortened = Shortened { old, new: &history.request, edits, patterns: &history.tenant.previous.patterns };
    let (found, is_full) = placed(history, lineage, shortened.whole(|at| !standing.hides(at))?).await?;
    if !is_full {
        return Some(found);
    } else if debt::has_room(history).await {
        return None;
    }
    // It will be compacted in either form, and this one is cached. The fold may hide any aside.
    Some(placed(history, lineage, shortened.whole(|_| false)?).await?.0)
}

/// Gives whether it is due for a compaction, too.
async fn placed(sent: &History, lineage: &Lineage, whole: Whole) -> Option<(PutBack, bool)> {
    let (tenant, node) = (&sent.tenant, *lineage.rewritten.as_ref()?.nodes.last()?);
    let request =
        tenant.recents.parse(whole.body).ok().filter(|whole| whole.head().len() == sent.request.head().len())?;
    let own = tenant.path_of(&request);
    let (lineage, path) = Lineage::of(tenant, sent.conversation, (&request, &own), (whole.reply, node)).await;
    let call = Call { work: Work::Chat(request.clone()), ..sent.call.clone() };
    let history = History::new(tenant.clone(), (sent.conversation, sent.log.clone()), request, path, call);

    let choice = previous::choose(&history, &lineage).await;
    choice.steady.has_head_of(choice.earlier.as_deref()?).then_some(())?;
    let steady = History { steady: choice.steady, ..history.clone() };
    let prompt = steady.prompt(None);
    // Without its folds, which are carried over only later, the request as it came cannot be weighed.
    if prompt.standing.folds.is_empty() && debt::spares_nothing(&steady, &prompt.shown, || sent.clone()).await {
        return None;
    }
    let is_full = debt::is_full(&steady, &prompt).await;
    let counts = [("oldest messages kept", whole.slid), ("moved messages kept in their places", whole.moved)];
    let changes = counts.into_iter().filter(|(_, count)| *count > 0).map(|(what, count)| format!("{what}: {count}"));
    Some((PutBack { history, lineage, own, reply: whole.reply, changes: changes.collect() }, is_full))
}
