//! Finds the fields and messages of a body, within the limits, and takes out what keepwarm has put before replies.

use std::sync::Arc;

use bytes::Bytes;

use super::Origin;
use crate::conversation::Tenant;
use crate::wire::{BadRequest, ChatRequest, preface};

pub fn body(tenant: &Tenant, body: Bytes, origin: Origin) -> Result<Arc<ChatRequest>, BadRequest> {
    let request = match origin {
        // Its history was within the limits when it came.
        Origin::Branch(_) => tenant.recents.parse(body),
        _ => tenant.recents.admit(body, tenant.settings.bounds()),
    }?;
    preface::taken_from(&request).map_or(Ok(request), |bare| tenant.recents.parse(bare))
}

/// A whole request, or only its `messages` array.
pub fn file(tenant: &Tenant, file: &[u8]) -> Result<Arc<ChatRequest>, BadRequest> {
    let text = str::from_utf8(file).map_err(|error| BadRequest::Json(error.to_string()))?;
    ChatRequest::from_json_within(text, tenant.settings.bounds()).map(Arc::new)
}
