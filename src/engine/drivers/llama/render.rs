//! Finds a prompt's tokens and marks with the engine's own template and tokenizer.
//!
//! The engine leaves a final assistant message open, and templates render a message according to what follows it. So
//! a boundary is found by rendering a stand-in after it, and cutting where the stand-in's text begins.

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Llama;
use super::api::Api;
use super::images::{Image, ImageSizes};
use crate::engine::link::{EngineError, optional};
use crate::plan::{Mark, Prefill, Prompt, TOKENS_PER_IMAGE, Token, image, shared};
use crate::wire::{ChatRequest, Role, stand_in};

/// The longest that a template's opening of a reply is assumed to be, where it will not render one.
const REPLY_OPENING: usize = 16;
/// Each is one token in any vocabulary.
const DECOY_WORDS: [&str; 12] = [" the", " of", " and", " to", " in", " is", " for", " on", " it", " as", " at", " by"];

pub struct Renderer<'a> {
    api: &'a Api,
    /// Stands for an image in a rendered prompt.
    marker: String,
    sizes: &'a Mutex<ImageSizes>,
}

#[derive(Default)]
struct Rendered {
    tokens: Vec<Token>,
    /// Where the first image stands whose size is only a guess.
    guessed_from: Option<usize>,
}

impl Llama {
    pub(super) fn renderer<'a>(&'a self, api: &'a Api) -> Renderer<'a> {
        Renderer { api, marker: self.known.lock().media_marker.clone(), sizes: &self.image_sizes }
    }
}

impl Renderer<'_> {
    /// Fails only if the engine is out of service. What it cannot render is left unknown, and the request then gets
    /// the engine's own error.
    pub async fn measure(&self, prompt: &Prompt, mark: Mark) -> Result<(), EngineError> {
        let Some(request) = &prompt.request else {
            prompt.set_mark(mark, prompt.tokens().len());
            return Ok(());
        };
        let all = request.messages().len();
        let is_in_loop = prompt.awaits_tool_result().unwrap_or(request.messages()[all - 1].role == Role::Tool);
        let (keep, more) = match (mark, &prompt.expected) {
            (Mark::Tokens, None) => (all, Vec::new()),
            (Mark::Tokens, Some(expected)) => (all, expected.clone()),
            (Mark::Head, _) => (request.system().len(), vec![stand_in::user()]),
            (Mark::Resume, _) => (prompt.aside.unwrap_or(all), stand_in::exchange(is_in_loop)),
        };
        let rendered = match self.up_to_stand_in(request, keep, &more).await {
            Err(error) if error.is_outage() || error == EngineError::Denied => return Err(error),
            rendered => rendered.ok(),
        };
        let own = prompt.tokens();
        match (mark, rendered) {
            (Mark::Tokens, rendered) => {
                let Rendered { mut tokens, guessed_from } = rendered.unwrap_or_default();
                if let Some(end) = guessed_from {
                    tokens.truncate(end);
                    prompt.set_partial();
                }
                prompt.set_tokens(tokens);
            }
            (Mark::Head, rendered) => prompt.set_mark(mark, shared(own, &rendered.unwrap_or_default().tokens)),
            // At least one token short of the whole, so that a snapshot also serves a retry.
            (Mark::Resume, Some(next)) => {
                prompt.set_mark(mark, shared(own, &next.tokens).min(own.len().saturating_sub(1)))
            }
            (Mark::Resume, None) => prompt.set_mark(mark, own.len().saturating_sub(REPLY_OPENING)),
        }
        Ok(())
    }

    /// The tokens of the request's messages followed by `more`, with the opening of a reply.
    pub async fn tokens(&self, request: &ChatRequest, more: &[String]) -> Result<Vec<Token>, EngineError> {
        let all = request.messages().len();
        let text = self.api.apply_template(request.rebuilt(all, more, &[])).await?;
        Ok(self.tokenize(&text, &Image::all(request, all)).await?.tokens)
    }

    /// A list of tokens cannot hold an image, so a prefill with one goes as text. `None` if no text gives its tokens.
    pub async fn as_text(&self, prefill: &Prefill, request: &ChatRequest) -> Result<Option<Value>, EngineError> {
        let mut runs = image::texts(&prefill.tokens[..prefill.tokens.len() - prefill.decoys]);
        let opening = self.api.tokenize("", true).await?;
        runs[0] = runs[0].strip_prefix(&opening[..]).unwrap_or(runs[0]);
        let mut texts = Vec::new();
        for (index, run) in runs.iter().enumerate() {
            let decoys = if index + 1 == runs.len() { prefill.decoys } else { 0 };
            let mut text = self.api.detokenize(run).await?;
            text.extend((0..decoys).filter_map(|_| fastrand::choice(DECOY_WORDS)));
            let again = self.api.tokenize(&text, false).await?;
            if !again.starts_with(run) || again.len() != run.len() + decoys {
                return Ok(None);
            }
            texts.push(text);
        }
        let images = Image::all(request, request.messages().len());
        let data: Option<Vec<_>> = (0..runs.len() - 1).map(|index| images.get(index)?.data()).collect();
        Ok(data.map(|data| json!({"prompt_string": texts.join(&self.marker), "multimodal_data": data})))
    }

    async fn up_to_stand_in(
        &self,
        request: &ChatRequest,
        keep: usize,
        more: &[String],
    ) -> Result<Rendered, EngineError> {
        let (text, images) =
            (self.api.apply_template(request.rebuilt(keep, more, &[])).await?, Image::all(request, keep));
        if more.is_empty() {
            return self.tokenize(&text, &images).await;
        }
        let (before, _) = text.split_once(stand_in::text()).ok_or(EngineError::Garbled)?;
        let mut rendered = self.tokenize(before, &images).await?;
        // The token before a cut may merge with the text that really follows.
        rendered.tokens.pop();
        Ok(rendered)
    }

    async fn tokenize(&self, text: &str, images: &[Image]) -> Result<Rendered, EngineError> {
        let texts: Vec<_> = if images.is_empty() { vec![text] } else { text.split(&self.marker).collect() };
        if texts.len() != images.len() + 1 {
            return Err(EngineError::Garbled);
        }
        let mut rendered = Rendered { tokens: self.api.tokenize(texts[0], true).await?, guessed_from: None };
        for (picture, text) in images.iter().zip(&texts[1..]) {
            let size = self.size(picture).await?;
            rendered.guessed_from = rendered.guessed_from.or(size.is_none().then_some(rendered.tokens.len()));
            rendered.tokens.extend(image::tokens(picture.hash().unwrap_or_default(), size.unwrap_or(TOKENS_PER_IMAGE)));
            rendered.tokens.extend(self.api.tokenize(text, false).await?);
        }
        Ok(rendered)
    }

    /// The image's tokens, with those that the engine puts around it.
    async fn size(&self, image: &Image) -> Result<Option<usize>, EngineError> {
        let Some(hash) = image.hash() else { return Ok(None) };
        if let Some(size) = self.sizes.lock().tokens.get(&hash) {
            return Ok(Some(*size));
        }
        let alone =
            json!({"model": self.api.place.routed(), "messages": [{"role": "user", "content": [image.0]}]}).to_string();
        if let Some(whole) = optional(self.api.input_tokens(alone.clone().into()).await)? {
            let size = whole.saturating_sub(self.text_len(alone.into()).await?);
            let mut sizes = self.sizes.lock();
            (sizes.can_count, sizes.answered) = (true, Default::default());
            sizes.share_out(&[hash], size);
        }
        while let Some((request, whole)) = self.next_answer() {
            let all = request.messages().len();
            let hashes: Option<Vec<_>> = Image::all(&request, all).iter().map(Image::hash).collect();
            if let Some((hashes, text)) = hashes.zip(optional(self.text_len(request.rebuilt(all, &[], &[])).await)?) {
                self.sizes.lock().share_out(&hashes, whole.saturating_sub(text));
            }
        }
        Ok(self.sizes.lock().tokens.get(&hash).copied())
    }

    fn next_answer(&self) -> Option<(std::sync::Arc<ChatRequest>, usize)> {
        self.sizes.lock().answered.pop_front()
    }

    /// A body's tokens without those of its images.
    async fn text_len(&self, body: Vec<u8>) -> Result<usize, EngineError> {
        let (text, mut len) = (self.api.apply_template(body).await?, 0);
        for (index, text) in text.split(&self.marker).enumerate().collect::<Vec<_>>() {
            len += self.api.tokenize(text, index == 0).await?.len();
        }
        Ok(len)
    }
}
