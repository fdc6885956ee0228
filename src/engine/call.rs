//! A request on its way to an engine.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};

use crate::digest::Digest;
use crate::wire::ChatRequest;

/// A client's request, as it will go upstream.
#[derive(Clone)]
pub struct Call {
    pub method: Method,
    /// With its query.
    pub route: String,
    pub headers: HeaderMap,
    pub work: Work,
    /// The backend that last served its conversation.
    pub home: Option<String>,
    /// keepwarm made it. It goes home however long the queue is there, and if it has no key, with the last that worked.
    pub is_own: bool,
    /// For a question asked beside a conversation: how many of its messages the conversation will go on from.
    pub aside: Option<usize>,
    /// Only for showing whose work it is, and for forgetting it.
    pub conversation: Option<Digest>,
}

#[derive(Clone)]
pub enum Work {
    Chat(Arc<ChatRequest>),
    /// Takes a slot, but is not understood.
    Inference(Bytes),
    /// Takes no slot.
    Question(Bytes),
}

impl Call {
    pub fn own(request: Arc<ChatRequest>, home: Option<String>) -> Self {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        Self {
            method: Method::POST,
            route: "/v1/chat/completions".into(),
            headers,
            work: Work::Chat(request),
            home,
            is_own: true,
            aside: None,
            conversation: None,
        }
    }

    pub(super) fn model_in_query(&self) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.route.split_once('?')?.1.as_bytes());
        pairs.find(|(name, _)| name == "model").map(|(_, model)| model.into())
    }
}

impl Work {
    /// `controls` are fields to set, as JSON texts. Of two fields with one name, an engine takes the last.
    pub(super) fn body_with(&self, controls: &[(&'static str, String)]) -> Bytes {
        match self {
            Self::Chat(request) => request.to_send(controls),
            Self::Inference(body) | Self::Question(body) => match body.trim_ascii_end().strip_suffix(b"}") {
                Some(open) if !controls.is_empty() && open.contains(&b':') => {
                    let fields: String = controls.iter().map(|(name, value)| format!(",\"{name}\":{value}")).collect();
                    [open, fields.as_bytes(), b"}"].concat().into()
                }
                _ => body.clone(),
            },
        }
    }

    pub(super) fn model(&self) -> Option<String> {
        #[derive(serde::Deserialize)]
        struct Named {
            model: String,
        }

        match self {
            Self::Chat(request) => request.get("model"),
            Self::Inference(body) | Self::Question(body) => {
                serde_json::from_slice::<Named>(body).ok().map(|named| named.model)
            }
        }
    }
}
