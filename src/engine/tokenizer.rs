//! Counts a request's tokens with a tokenizer.json, for an engine that cannot be asked.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use anyhow::anyhow;
use lru::LruCache;
use parking_lot::Mutex;

use crate::digest::Digest;
use crate::wire::{ChatRequest, Role, read_json, searchable};

/// The chat template is not known. The common ones put about this many around a message, and before the reply.
const TOKENS_PER_MESSAGE: usize = 5;
/// Templates also wrap a call and its result in tags and JSON, which adds up in a long loop of small steps.
const TOKENS_PER_CALL: usize = 24;
/// The messages of some dozens of long conversations, in a few megabytes.
const REMEMBERED: NonZeroUsize = NonZeroUsize::new(1 << 16).expect("it is not zero");

pub struct Tokenizer {
    model: tokenizers::Tokenizer,
    /// By the digest of a message's or a tool list's bytes.
    counts: Mutex<LruCache<Digest, usize>>,
}

impl Tokenizer {
    pub fn load(file: &Path) -> anyhow::Result<Arc<Self>> {
        let name = file.display();
        let json =
            std::fs::read_to_string(file).map_err(|error| anyhow!("cannot read the tokenizer {name}: {error}"))?;
        let unfit = |error| anyhow!("the tokenizer {name} is not a usable tokenizer.json: {error}");
        // `from_bytes` is generic, and would have the whole parser compiled again in this crate.
        let mut model = json.parse::<tokenizers::Tokenizer>().map_err(unfit)?;
        // Some files still ask for the fixed length that the model was trained at.
        model.with_padding(None).with_truncation(None).map_err(unfit)?;
        Ok(Arc::new(Self { model, counts: Mutex::new(LruCache::new(REMEMBERED)) }))
    }

    /// Without images. `None` if the tokenizer fails on this text.
    pub async fn count(self: &Arc<Self>, request: &ChatRequest) -> Option<usize> {
        let (tokenizer, request) = (self.clone(), request.clone());
        tokio::task::spawn_blocking(move || tokenizer.count_here(&request)).await.ok()?
    }

    fn count_here(&self, request: &ChatRequest) -> Option<usize> {
        let mut tokens = TOKENS_PER_MESSAGE;
        if let Some(tools) = request.raw("tools") {
            // Written afresh, as the client's indentation does not reach the prompt.
            tokens += self.piece(request.tools(), tools, ToString::to_string)?;
        }
        for message in request.messages() {
            tokens += TOKENS_PER_MESSAGE + self.piece(message.spelling, request.bytes_of(message), searchable)?;
        }
        let calls = request.messages().iter().filter(|message| message.role == Role::Tool).count();
        Some(tokens + calls * TOKENS_PER_CALL)
    }

    fn piece(&self, digest: Digest, json: &[u8], text: fn(&serde_json::Value) -> String) -> Option<usize> {
        if let Some(known) = self.counts.lock().get(&digest) {
            return Some(*known);
        }
        let text = read_json(json).map_or_else(|_| String::from_utf8_lossy(json).into(), |v| text(&v));
        let tokens = self.model.encode_fast(text, false).ok()?.len();
        self.counts.lock().put(digest, tokens);
        Some(tokens)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_is_tokenized_once() {
        let model = r#"{"model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"}}"#.parse().unwrap();
        let tokenizer = Tokenizer { model, counts: Mutex::new(LruCache::new(REMEMBERED)) };
        let request = |texts: &[&str]| {
            let messages: Vec<_> = texts.iter().map(|text| json!({"role": "user", "content": text})).collect();
            ChatRequest::parse(json!({"messages": messages}).to_string()).unwrap()
        };
        let first = request(&["old"]);
        tokenizer.count_here(&first);
        // Only a count that comes from memory can show this.
        *tokenizer.counts.lock().get_mut(&first.messages()[0].spelling).unwrap() = 100;
        assert_eq!(tokenizer.count_here(&request(&["old", "new"])), Some(101 + 3 * TOKENS_PER_MESSAGE));
    }
}
