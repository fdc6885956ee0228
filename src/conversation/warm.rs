//! Warming on request, and what is warmed from the start.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Request, State};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use crate::clock::{self, Seconds};
use crate::conversation::History;
use crate::digest::Digest;
use crate::engine::Warmed;
use crate::server::admin::Answer;
use crate::server::{App, Refusal};
use crate::store::{self, Kept, Replay};
use crate::warm::{Line, MOST_CONVERSATIONS};
use crate::wire::{ChatRequest, Role};

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WarmOrder {
    /// A conversation or a node. With neither this nor `request`, the latest conversation.
    pub id: Option<String>,
    /// A request, or its `messages` array.
    #[schema(value_type = Option<Value>)]
    pub request: Option<Box<RawValue>>,
    pub model: Option<String>,
    /// Only the tools and the leading system messages.
    pub head: bool,
    pub keep: bool,
    /// What to list a kept prefix as.
    pub name: Option<String>,
}

#[derive(Serialize, Deserialize, utoipa::ToSchema)]
pub struct WarmReport {
    pub id: Digest,
    pub name: String,
    pub kept: bool,
    pub backends: Vec<Warmed>,
}

/// Has the engine read a prefix now, and answers when that has ended.
#[utoipa::path(post, path = "/warm", request_body = WarmOrder, responses((status = OK, body = WarmReport)))]
pub async fn warm(State(app): State<Arc<App>>, request: Request) -> Answer<WarmReport> {
    let (_, order): (_, WarmOrder) = app.read_json(request).await?;
    let (mut request, mut name, mut home, mut conversation) = match (order.request, order.id) {
        (Some(_), Some(_)) => return Err(Refusal::BadInput("give `id` or `request`, not both".into())),
        (Some(request), None) => {
            (ChatRequest::from_json_within(request.get(), app.bounds())?, "a request".into(), None, None)
        }
        (None, id) => {
            let replay = app.as_shown(app.replay(id.unwrap_or("latest".into())).await?);
            (
                replay.request,
                format!("conversation {}", replay.conversation.0.short()),
                Some(replay.backend),
                Some(replay.conversation.0),
            )
        }
    };
    if let Some(model) = order.model {
        request = ChatRequest::parse(request.with_fields(&[("model", serde_json::Value::from(model).to_string())]))?;
        home = None;
    }
    name = order.name.unwrap_or(name);
    if order.head {
        let count = request.messages().iter().take_while(|message| message.role == Role::System).count();
        request = ChatRequest::parse(request.rebuilt(count, &[], &[]))
            .map_err(|_| Refusal::BadInput(format!("{name} has no system message")))?;
        (name, conversation) = (format!("the head of {name}"), None);
    }

    let body = String::from_utf8_lossy(request.body()).into_owned();
    let mut line = Line { is_kept: order.keep, ..app.line_of(request, clock::now()) };
    if order.keep {
        let kept = Kept { id: line.id, name: name.clone(), created: line.used, request: body, conversation };
        line.used = app.store.run(move |db| kept.add(db)).await?;
        app.fleet.adopt(&line, None);
    } else {
        line.id = conversation.unwrap_or(line.id);
    }
    // In a task of its own, because a restore must be followed by its check even if the caller has gone.
    let (id, stop) = (line.id, CancellationToken::new());
    let _on_hang_up = stop.clone().drop_guard();
    let backends = tokio::spawn(async move { app.fleet.warm(&line, home, &stop).await }).await.unwrap_or_default();
    Ok(Json(WarmReport { id, name, kept: order.keep, backends }))
}

/// The prefixes that are kept warm for good.
#[utoipa::path(get, path = "/kept", responses((status = OK, body = Vec<Kept>)))]
pub async fn kept(State(app): State<Arc<App>>) -> Answer<Vec<Kept>> {
    Ok(Json(app.store.run(Kept::all).await?))
}

/// Stops keeping a prefix.
#[utoipa::path(delete, path = "/kept/{id}", responses((status = OK, body = Kept)))]
pub async fn release(State(app): State<Arc<App>>, Path(id): Path<String>) -> Answer<Kept> {
    let kept = app.store.run(move |db| Kept::remove(db, &id)).await?;
    app.fleet.release(kept.id).await;
    Ok(Json(kept))
}

impl App {
    /// Two keys may keep the same prefix, and neither may release the other's.
    fn line_of(&self, request: ChatRequest, used: Seconds) -> Line {
        let line = Line::of(Arc::new(request), used);
        Line { id: line.id.then(Digest::of(&self.tenant.name)), ..line }
    }

    /// With its folds in place, as the engine is given it.
    fn as_shown(self: &Arc<Self>, replay: Replay) -> Replay {
        let history = History::at(self.clone(), replay.clone());
        Replay { request: Arc::unwrap_or_clone(history.shown(&history.standing())), ..replay }
    }

    /// Takes up the configured and the kept prefixes, and the conversations used within `duration`.
    pub async fn resume_warming(self: &Arc<Self>, configured: Vec<ChatRequest>, duration: Seconds) {
        let now = clock::now();
        let stored = self
            .store
            .run(move |db| Ok((Kept::all(db)?, store::recent(db, now - duration, MOST_CONVERSATIONS)?)))
            .await;
        let (kept, recent) =
            stored.inspect_err(|error| tracing::warn!("cannot read what to warm: {error}")).unwrap_or_default();
        let kept = kept.into_iter().filter_map(|kept| Some((ChatRequest::parse(kept.request).ok()?, kept.created)));
        for (request, since) in kept.chain(configured.into_iter().map(|request| (request, 0.0))) {
            self.fleet.adopt(&Line { is_kept: true, ..self.line_of(request, since) }, None);
        }
        for replay in recent.into_iter().map(|replay| self.as_shown(replay)) {
            let line = Line { id: replay.conversation.0, ..Line::of(Arc::new(replay.request), replay.ended) };
            self.fleet.adopt(&line, Some(&replay.backend));
        }
    }
}
