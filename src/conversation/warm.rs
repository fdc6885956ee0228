//! Warming on request, and what is warmed from the start.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use crate::clock::{self, Seconds};
use crate::conversation::{Error, History, Tenant, debt};
use crate::digest::Digest;
use crate::engine::Warmed;
use crate::steady::SteadyRequest;
use crate::store::{self, Kept, Replay};
use crate::tree::Address;
use crate::view::Standing;
use crate::warm::{Line, MOST_CONVERSATIONS};
use crate::wire::ChatRequest;

#[derive(Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct WarmOrder {
    /// A conversation, a node or `CONVERSATION.NODE`. With neither this nor `request`, the latest conversation.
    pub id: Option<String>,
    /// The conversation in which `id` is meant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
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
    /// How it went on each of them, in words.
    #[serde(default)]
    pub outcomes: Vec<String>,
}

/// Has the engine read a prefix now, and answers when that has ended.
pub async fn on_order(tenant: Arc<Tenant>, order: WarmOrder) -> Result<WarmReport, Error> {
    let (mut request, mut name, mut home, mut conversation) =
        match (order.request, order.id.or(order.conversation.clone())) {
            (Some(_), Some(_)) => return Err(Error::BadInput("give `id` or `request`, not both".into())),
            (Some(request), None) => (
                ChatRequest::from_json_within(request.get(), tenant.settings.bounds())?,
                "a request".into(),
                None,
                None,
            ),
            (None, id) => {
                let name = Address::qualify(order.conversation.as_deref(), id.as_deref().unwrap_or("latest"));
                let replay = tenant.as_shown(tenant.replay(name).await?).await;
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
        let count = request.system().len();
        request = ChatRequest::parse(request.rebuilt(count, &[], &[]))
            .map_err(|_| Error::BadInput(format!("{name} has no system message")))?;
        (name, conversation) = (format!("the head of {name}"), None);
    }

    let body = String::from_utf8_lossy(request.body()).into_owned();
    let mut line = Line { is_kept: order.keep, ..tenant.line_of(request, clock::now()) };
    if order.keep {
        let kept = Kept { id: line.id, name: name.clone(), created: line.used, request: body, conversation };
        line.used = tenant.store.run(move |db| kept.add(db)).await?;
        tenant.fleet.adopt(&line, None);
    } else {
        line.id = conversation.unwrap_or(line.id);
    }
    // In a task of its own, because a restore must be followed by its check even if the caller has gone.
    let (id, stop) = (line.id, CancellationToken::new());
    let _on_hang_up = stop.clone().drop_guard();
    let backends =
        crate::aside::spawn(async move { tenant.fleet.warm(&line, home, &stop).await }).await.unwrap_or_default();
    Ok(WarmReport { id, name, kept: order.keep, outcomes: backends.iter().map(in_words).collect(), backends })
}

pub fn in_words(Warmed { outcome, tokens, read, restored, seconds, .. }: &Warmed) -> String {
    match outcome.as_str() {
        "warm" => format!("{tokens} tokens are warm; read {read} and restored {restored} in {seconds:.1}s"),
        "no_room" => "it would push out the latest conversation or another kept prefix".into(),
        "unfit" => {
            "it cannot be warmed here: it is too long, the template refuses it, the backend has no cache control, \
             or a router needs --model"
                .into()
        }
        "asleep" => {
            "the engine is asleep or has not loaded the model; `warming.wake = true` lets warming wake it".into()
        }
        "failed" => "warming failed with an error of the engine's, which `KEEPWARM_LOG=debug` shows".into(),
        other => other.into(),
    }
}

/// Stops keeping a prefix.
pub async fn release(tenant: &Tenant, id: String) -> Result<Kept, Error> {
    let kept = tenant.store.run(move |db| Kept::remove(db, &id)).await?;
    tenant.fleet.release(kept.id).await;
    Ok(kept)
}

/// Has the conversation's new view read while the engine is idle.
pub(super) fn warm_view(history: &History, standing: &Standing) {
    let (id, mut history, mut standing) = (history.conversation.0, history.clone(), standing.clone());
    if debt::is_folded_since(&history.steady, &standing) {
        history.steady = Arc::new(history.steady.settled());
        standing.updates.clear();
    }
    let line = line_of_view(&history, &standing);
    history.backend().inspect(|backend| history.tenant.fleet.follow_up(backend, id, Some(line), false));
}

pub(super) fn line_of_view(history: &History, standing: &Standing) -> Line {
    Line { id: history.conversation.0, ..Line::of(history.shown(standing), clock::now()) }
}

impl Tenant {
    /// Two keys may keep the same prefix, and neither may release the other's.
    pub(super) fn line_of(&self, request: ChatRequest, used: Seconds) -> Line {
        let line = Line::of(Arc::new(request), used);
        Line { id: line.id.then(Digest::of(&self.account.name)), ..line }
    }

    /// Whether this kept line is this key's.
    pub(super) fn keeps(&self, line: &Line) -> bool {
        self.line_of(ChatRequest::clone(&line.request), line.used).id == line.id
    }

    /// A conversation's first request, under a head that this key keeps warm and that says the same as its own.
    pub(super) fn under_kept_head(&self, client: &Arc<ChatRequest>) -> Option<SteadyRequest> {
        let kept = self.fleet.kept();
        let has_it =
            |line: &Line| client.head().iter().zip(line.request.messages()).all(|(a, b)| a.spelling == b.spelling);
        let shared = |line: &Line| {
            SteadyRequest::under_head_of(&line.request, client, &self.previous.patterns).filter(|_| self.keeps(line))
        };
        if kept.iter().any(has_it) { None } else { kept.iter().find_map(shared) }
    }

    /// With its folds in place, as the engine is given it.
    async fn as_shown(self: &Arc<Self>, replay: Replay) -> Replay {
        let history = History::at(self.clone(), replay.clone()).await;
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
        for replay in recent {
            let replay = self.as_shown(replay).await;
            let line = Line { id: replay.conversation.0, ..Line::of(Arc::new(replay.request), replay.ended) };
            self.fleet.adopt(&line, Some(&replay.backend));
        }
    }
}
