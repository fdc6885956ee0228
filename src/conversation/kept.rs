//! The kept prefixes, each with what tells it from the others.

use std::sync::Arc;

use futures_util::future::join_all;
use serde::Serialize;

use super::outline::Residence;
use crate::clock::Seconds;
use crate::conversation::{Error, Tenant};
use crate::digest::Digest;
use crate::engine::Call;
use crate::store::{self, Kept};
use crate::wire::{ChatRequest, Role};

#[derive(Default, Serialize, utoipa::ToSchema)]
#[schema(as = Kept)]
pub struct KeptPrefix {
    id: Digest,
    name: String,
    created: Seconds,
    /// The one that it was made from. Not given for a head.
    conversation: Option<Digest>,
    model: Option<String>,
    /// Without the head.
    messages: usize,
    tools: usize,
    /// The start of its last message.
    ending: String,
    /// Of nearly all of it. `None` if the engine does not show it.
    residence: Option<Residence>,
}

/// Oldest first.
pub async fn list(tenant: &Tenant) -> Result<Vec<KeptPrefix>, Error> {
    Ok(join_all(tenant.store.run(Kept::all).await?.into_iter().map(|kept| describe(tenant, kept))).await)
}

/// One whose request cannot be read still has its name, so that it can be released.
pub async fn describe(tenant: &Tenant, Kept { id, name, created, request, conversation }: Kept) -> KeptPrefix {
    let named = KeptPrefix { id, name, created, conversation, ..KeptPrefix::default() };
    let Ok(request) = ChatRequest::parse(request).map(Arc::new) else { return named };
    KeptPrefix {
        model: request.get("model"),
        messages: request.messages().iter().skip_while(|message| message.role == Role::System).count(),
        tools: request.get::<Vec<serde::de::IgnoredAny>>("tools").map_or(0, |tools| tools.len()),
        ending: request.messages().last().map(|last| store::preview(&request.value_of(last))).unwrap_or_default(),
        residence: residence(tenant, &request).await,
        ..named
    }
}

async fn residence(tenant: &Tenant, request: &Arc<ChatRequest>) -> Option<Residence> {
    let reach = tenant.fleet.first_for(&Call::own(request.clone(), None))?.reach(request).await?;
    // What has been restored is measured roughly, so one short message at the end must not decide.
    Some(Residence::of(request.size() * 9 / 10..request.size(), reach))
}
