//! Finds a prompt's tokens and marks with the engine's own template and tokenizer.
//!
//! The engine leaves a final assistant message open, and templates render a message according to what follows it. So
//! a boundary is found by rendering a stand-in after it, and cutting where the stand-in's text begins.

use super::api::Api;
use crate::engine::link::EngineError;
use crate::plan::{Mark, Prompt, Token, shared};
use crate::wire::{ChatRequest, Role, stand_in};

/// The longest that a template's opening of a reply is assumed to be, where it will not render one.
const REPLY_OPENING: usize = 16;

/// Fails only if the engine is out of service. What it cannot render is left unknown, and the request then gets the
/// engine's own error.
pub async fn measure(api: &Api, prompt: &Prompt, mark: Mark, media_marker: &str) -> Result<(), EngineError> {
    let Some(request) = &prompt.request else {
        prompt.set_mark(mark, prompt.tokens().len());
        return Ok(());
    };
    let all = request.messages().len();
    let is_in_loop = prompt.awaits_tool_result().unwrap_or(request.messages()[all - 1].role == Role::Tool);
    let (keep, more) = match (mark, &prompt.expected) {
        (Mark::Tokens, None) => (all, Vec::new()),
        (Mark::Tokens, Some(expected)) => (all, expected.clone()),
        // A request that is only a head has its last system message outside `head()`.
        (Mark::Head, _) => (
            request.messages().iter().take_while(|message| message.role == Role::System).count(),
            vec![stand_in::user()],
        ),
        (Mark::Resume, _) => (prompt.aside.unwrap_or(all), stand_in::exchange(is_in_loop)),
    };
    let tokens = match up_to_stand_in(api, request, keep, &more, media_marker).await {
        Err(error) if error.is_outage() || error == EngineError::Denied => return Err(error),
        rendered => rendered.ok(),
    };
    let own = prompt.tokens();
    match (mark, tokens) {
        (Mark::Tokens, tokens) => prompt.set_tokens(tokens.unwrap_or_default()),
        (Mark::Head, tokens) => prompt.set_mark(mark, shared(own, &tokens.unwrap_or_default())),
        // At least one token short of the whole, so that a snapshot also serves a retry.
        (Mark::Resume, Some(tokens)) => prompt.set_mark(mark, shared(own, &tokens).min(own.len().saturating_sub(1))),
        (Mark::Resume, None) => prompt.set_mark(mark, own.len().saturating_sub(REPLY_OPENING)),
    }
    Ok(())
}

/// The tokens of the request's messages followed by `more`, with the opening of a reply.
pub async fn tokens(api: &Api, request: &ChatRequest, more: &[String]) -> Result<Vec<Token>, EngineError> {
    api.tokenize(&api.apply_template(request.rebuilt(request.messages().len(), more, &[])).await?).await
}

async fn up_to_stand_in(
    api: &Api,
    request: &ChatRequest,
    keep: usize,
    more: &[String],
    media_marker: &str,
) -> Result<Vec<Token>, EngineError> {
    let text = api.apply_template(request.rebuilt(keep, more, &[])).await?;
    let has_media = request.messages()[..keep].iter().any(|message| message.has_media);
    let ends = [(!more.is_empty()).then(stand_in::text), has_media.then_some(media_marker)];
    let end = ends.into_iter().flatten().filter_map(|marker| text.find(marker)).min();
    if end.is_none() && ends.iter().any(Option::is_some) {
        return Err(EngineError::Garbled);
    }
    let mut tokens = api.tokenize(&text[..end.unwrap_or(text.len())]).await?;
    // The token before a cut may merge with the text that really follows.
    tokens.truncate(tokens.len().saturating_sub(usize::from(end.is_some())));
    Ok(tokens)
}
