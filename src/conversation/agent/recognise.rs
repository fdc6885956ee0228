//! Finds out whether a request asks something of a recent history, beside the work on it.

use crate::agent::SummaryRequest;
use crate::agent::side::{may_be_side_request, may_quote, repeats};
use crate::config::PrefixMode;
use crate::conversation::Tenant;
use crate::engine::Call;
use crate::wire::ChatRequest;

/// An engine holds few conversations, and a side request follows soon on a turn.
const RECENT: usize = 8;

/// By an agent's known words, or else by its shape.
pub async fn recognise(tenant: &Tenant, request: &ChatRequest, call: &Call) -> Option<SummaryRequest> {
    if let known @ Some(_) = tenant.agents.table.recognise(request) {
        return known;
    }
    let patterns = &tenant.previous.patterns;
    let is_wanted = patterns.hold.side_requests
        && may_be_side_request(request)
        && tenant.settings_for(request, call).prefix_mode == PrefixMode::Steady;
    let recent = is_wanted.then(|| tenant.previous.recent(RECENT))?;
    let has_head_of = |earlier: &ChatRequest| patterns.outline(earlier) == patterns.outline(request);
    if recent.iter().any(|(_, earlier)| repeats(request, earlier) && has_head_of(earlier)) {
        return SummaryRequest::after_history(request);
    }
    // Under the same system prompt, it is a person who has pasted one chat into another.
    let (conversation, _) = recent.iter().find(|(_, earlier)| may_quote(request, earlier) && !has_head_of(earlier))?;
    SummaryRequest::around_quotation(request, &tenant.replay(conversation.to_string()).await.ok()?.request)
}
