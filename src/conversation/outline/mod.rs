//! One path through a conversation, as the rows that the page draws.

mod family;
mod layout;
mod part;
mod row;

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use self::family::{Family, Fork};
use self::layout::Layout;
pub use self::row::Residence;
use self::row::Row;
use crate::conversation::{Error, History, Tenant, shown};
use crate::store::{self, StoreError};
use crate::tree::{Address, ConversationId, NodeId};

/// What to show of a path, beyond its ends, forks and misses.
pub struct Selection {
    /// As the model sees it, and not as the client sent it.
    pub seen: bool,
    pub open: Vec<Range<usize>>,
    pub around: Option<NodeId>,
    pub unfold: Vec<String>,
    pub whole: Vec<String>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Outline {
    conversation: ConversationId,
    title: String,
    /// Where the client last left the conversation, and where the path that is shown ends.
    leaf: NodeId,
    tip: NodeId,
    messages: usize,
    /// Those of them that the client's branch has too.
    shared: usize,
    can_undo: bool,
    can_redo: bool,
    rows: Vec<Row>,
    beyond: Fork,
}

/// `through` is a node on the branch to show, by default the conversation's leaf.
pub async fn draw(
    tenant: Arc<Tenant>,
    id: String,
    through: Option<String>,
    selection: Selection,
) -> Result<Outline, Error> {
    let stored = tenant.store.run(move |db| {
        let conversation = store::resolve(db, &id)?.conversation;
        let within = |node: &str| store::resolve(db, &Address::qualify(Some(&conversation.0.to_string()), node));
        let through = through.as_deref().map(within).transpose()?.map(|place| place.node);
        let branches = store::branches(db, conversation)?;
        let path = Family::of(&branches).path_through(through);
        let path = path.ok_or_else(|| StoreError::NotFound("that message is not in this conversation".into()))?;
        let replay = store::replay(db, within(&path[path.len() - 1].to_string())?)?;
        Ok((store::title(db, conversation)?, branches, path, replay))
    });
    let (title, branches, path, replay) = stored.await?;
    let (tip, history) = (replay.node, History::at(tenant, replay).await);
    let (shown, family) = (shown::of(&history), Family::of(&branches));
    let reach = match history.backend() {
        Some(backend) => backend.reach(&shown.shown).await,
        None => None,
    };
    let outline = Outline {
        conversation: branches.conversation,
        title,
        leaf: branches.leaf,
        tip,
        messages: path.len(),
        shared: family.shared(&path),
        can_undo: !shown.standing.folds.is_empty(),
        can_redo: !shown.standing.undone.is_empty(),
        rows: Layout {
            history: &shown,
            family: &family,
            path: &path,
            turns: &branches.turns,
            reach,
            selection: &selection,
        }
        .rows(),
        beyond: family.beyond(tip),
    };
    Ok(outline)
}
