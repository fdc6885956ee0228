//! The conversation in which the node in a route's path is meant.

use axum::extract::{FromRequestParts, Query};
use axum::http::request::Parts;
use serde::Deserialize;

use crate::server::Refusal;
use crate::tree::Address;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Within {
    /// The conversation in which the node is meant, as with `CONVERSATION.NODE` for `id`. Left out, a node that lies
    /// in several is taken in the one that was used last.
    conversation: Option<String>,
}

impl Within {
    /// For a route whose body may have the field too.
    pub fn or_field(self, field: Option<String>) -> Result<Self, Refusal> {
        let named = field.map(|json| serde_json::from_str::<Option<String>>(&json)).transpose();
        let named = named.map_err(|_| Refusal::BadInput("`conversation` must be a string".into()))?;
        Ok(Self { conversation: self.conversation.or(named.flatten()) })
    }

    /// A route for the engine, with the rest of its query.
    pub fn taken_from(route: &str) -> String {
        let (path, query) = route.split_once('?').unwrap_or((route, ""));
        let rest: Vec<_> = query.split_terminator('&').filter(|pair| !pair.starts_with("conversation=")).collect();
        if rest.is_empty() { path.into() } else { format!("{path}?{}", rest.join("&")) }
    }

    pub fn name(&self, id: &str) -> String {
        Address::qualify(self.conversation.as_deref(), id)
    }
}

impl<S: Sync> FromRequestParts<S> for Within {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        Ok(Query::try_from_uri(&parts.uri).map_err(|error| Refusal::BadInput(error.body_text()))?.0)
    }
}
