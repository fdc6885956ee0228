//! The admin routes with which the page draws and searches a conversation.

mod family;
mod layout;
mod row;

use std::ops::Range;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use serde::{Deserialize, Serialize};

use self::family::{Family, Fork};
use self::layout::Layout;
use self::row::Row;
use crate::conversation::History;
use crate::server::admin::Answer;
use crate::server::{App, Refusal};
use crate::store::{self, Found, StoreError};
use crate::tree::{ConversationId, NodeId};

/// Messages that one request may open.
const MOST_OPEN: usize = 500;

#[derive(Default, Deserialize, utoipa::IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Asked {
    /// A node on the branch to show. Left out, the branch of the conversation's leaf.
    through: Option<String>,
    /// A node to show with its reply, even within a run.
    around: Option<NodeId>,
    /// As the model sees it, and not as the client sent it.
    seen: bool,
    /// Positions to show, as in `10-40,90-120`.
    open: String,
    /// Folds whose originals are to follow them, with commas between.
    unfold: String,
    /// Nodes, folds and `head`, whose texts are not to be clipped, with commas between.
    whole: String,
}

/// [`Asked`], parsed.
struct Selection {
    seen: bool,
    open: Vec<Range<usize>>,
    around: Option<NodeId>,
    unfold: Vec<String>,
    whole: Vec<String>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Outline {
    conversation: ConversationId,
    title: String,
    /// Where the client last left the conversation, and where the path that is shown ends.
    leaf: NodeId,
    tip: NodeId,
    messages: usize,
    can_undo: bool,
    can_redo: bool,
    rows: Vec<Row>,
    beyond: Fork,
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Search {
    words: String,
}

/// One path through a conversation, as the rows that the page draws.
#[utoipa::path(get, path = "/conversations/{id}/outline", params(Asked), responses((status = OK, body = Outline)))]
pub async fn outline(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    asked: Result<Query<Asked>, QueryRejection>,
) -> Answer<Outline> {
    let Query(asked) = asked.map_err(|error| Refusal::BadInput(error.body_text()))?;
    let selection = Selection::of(&asked)?;
    let stored = app.store.run(move |db| {
        let conversation = store::resolve(db, &id)?.conversation;
        let through = asked.through.map(|node| store::resolve(db, &node)).transpose()?.map(|place| place.node);
        let branches = store::branches(db, conversation)?;
        let path = Family::of(&branches).path_through(through);
        let path = path.ok_or_else(|| StoreError::NotFound("that message is not in this conversation".into()))?;
        let replay = store::replay(db, store::place(db, conversation, path[path.len() - 1])?)?;
        Ok((store::title(db, conversation)?, branches, path, replay))
    });
    let (title, branches, path, replay) = stored.await?;
    let (tip, history) = (replay.node, History::at(app, replay));
    let (shown, family) = (history.sight(), Family::of(&branches));
    let reach = history.reach(&shown.shown).await;
    let outline = Outline {
        conversation: branches.conversation,
        title,
        leaf: branches.leaf,
        tip,
        messages: path.len(),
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
    Ok(Json(outline))
}

/// The messages, on any branch, that hold all the words.
#[utoipa::path(get, path = "/conversations/{id}/search", params(Search), responses((status = OK, body = Found)))]
pub async fn search(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    search: Result<Query<Search>, QueryRejection>,
) -> Answer<Found> {
    let Query(Search { words }) = search.map_err(|error| Refusal::BadInput(error.body_text()))?;
    if words.trim().is_empty() {
        return Err(Refusal::BadInput("say what to look for in `words`".into()));
    }
    Ok(Json(app.store.run(move |db| store::find(db, store::resolve(db, &id)?.conversation, &words)).await?))
}

impl Selection {
    fn of(asked: &Asked) -> Result<Self, Refusal> {
        let list = |text: &str| text.split(',').filter(|item| !item.is_empty()).map(String::from).collect::<Vec<_>>();
        let range =
            |text: String| text.split_once('-').and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
        let open: Option<Vec<Range<usize>>> = list(&asked.open).into_iter().map(range).collect();
        let size = |open: &Vec<Range<usize>>| open.iter().map(Range::len).fold(0, usize::saturating_add);
        let open = open.filter(|open| size(open) <= MOST_OPEN).ok_or_else(|| {
            Refusal::BadInput(format!("`open` takes ranges such as 10-40,90-120, of up to {MOST_OPEN} messages in all"))
        })?;
        Ok(Self {
            seen: asked.seen,
            open,
            around: asked.around,
            unfold: list(&asked.unfold),
            whole: list(&asked.whole),
        })
    }
}
