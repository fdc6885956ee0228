//! The admin routes that look for words.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use serde::{Deserialize, Serialize};

use super::{Answer, Page};
use crate::server::{App, Refusal};
use crate::store::{self, ConversationRow, Found, Hit};

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Search {
    words: String,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Match {
    conversation: ConversationRow,
    /// The messages that hold all the words, and the newest of them.
    total: usize,
    hit: Option<Hit>,
}

/// The messages, on any branch, that hold all the words.
#[utoipa::path(get, path = "/conversations/{id}/search", operation_id = "search", params(Search),
    responses((status = OK, body = Found)))]
pub async fn within(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
    search: Result<Query<Search>, QueryRejection>,
) -> Answer<Found> {
    let words = words(search)?;
    Ok(Json(app.tenant.store.run(move |db| store::find(db, store::resolve(db, &id)?.conversation, &words)).await?))
}

/// The conversations that have all the words in one message, or whose id starts with them, newest first.
#[utoipa::path(get, path = "/search", operation_id = "search_all", params(Search, Page),
    responses((status = OK, body = Vec<Match>)))]
pub async fn everywhere(
    State(app): State<Arc<App>>,
    search: Result<Query<Search>, QueryRejection>,
    page: Result<Query<Page>, QueryRejection>,
) -> Answer<Vec<Match>> {
    const SHORTEST_ID: usize = 6;

    let (words, limit, mut matches) = (words(search)?, Page::limit(page)?, Vec::new());
    // A job for each, so that turns are stored in between and a hang-up ends the search.
    for conversation in app.tenant.store.run(|db| store::conversations(db, u32::MAX)).await? {
        if matches.len() >= limit as usize {
            break;
        }
        let (id, wanted) = (conversation.id, words.clone());
        let Found { total, hits } = app.tenant.store.run(move |db| store::find(db, id, &wanted)).await?;
        if total > 0 || (words.len() >= SHORTEST_ID && id.0.to_string().starts_with(&words)) {
            matches.push(Match { conversation, total, hit: hits.into_iter().next() });
        }
    }
    Ok(Json(matches))
}

fn words(search: Result<Query<Search>, QueryRejection>) -> Result<String, Refusal> {
    let Query(Search { words }) = search.map_err(|error| Refusal::BadInput(error.body_text()))?;
    match words.trim() {
        "" => Err(Refusal::BadInput("say what to look for in `words`".into())),
        words => Ok(words.into()),
    }
}
