//! The admin routes that draw a conversation.

use std::ops::Range;
use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use serde::Deserialize;

use super::Answer;
use crate::conversation::drawing::{self, Drawing};
use crate::conversation::outline::{self, Outline, Selection};
use crate::server::{App, Refusal};
use crate::tree::NodeId;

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
    /// Nodes, their parts, folds and `head`, whose texts are not to be clipped, with commas between.
    whole: String,
}

/// A conversation's nodes, turns and folds.
#[utoipa::path(get, path = "/conversations/{id}/tree", responses((status = OK, body = Drawing)))]
pub async fn tree(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<Drawing> {
    Ok(Json(drawing::draw(&app.tenant, id).await?))
}

/// One path through a conversation, as the rows that the page draws.
#[utoipa::path(get, path = "/conversations/{id}/outline", params(Asked), responses((status = OK, body = Outline)))]
pub async fn outline(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    asked: Result<Query<Asked>, QueryRejection>,
) -> Answer<Outline> {
    let Query(asked) = asked.map_err(|error| Refusal::BadInput(error.body_text()))?;
    let selection = asked.selection()?;
    Ok(Json(outline::draw(app.tenant.clone(), id, asked.through, selection).await?))
}

impl Asked {
    fn selection(&self) -> Result<Selection, Refusal> {
        let list = |text: &str| text.split(',').filter(|item| !item.is_empty()).map(String::from).collect::<Vec<_>>();
        let range =
            |text: String| text.split_once('-').and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
        let open: Option<Vec<Range<usize>>> = list(&self.open).into_iter().map(range).collect();
        let size = |open: &Vec<Range<usize>>| open.iter().map(Range::len).fold(0, usize::saturating_add);
        let open = open.filter(|open| size(open) <= MOST_OPEN).ok_or_else(|| {
            Refusal::BadInput(format!("`open` takes ranges such as 10-40,90-120, of up to {MOST_OPEN} messages in all"))
        })?;
        Ok(Selection {
            seen: self.seen,
            open,
            around: self.around,
            unfold: list(&self.unfold),
            whole: list(&self.whole),
        })
    }
}
