//! The images in a request, and how many tokens each takes on this engine. A sound clip counts as one too.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lru::LruCache;
use serde_json::Value;

use crate::digest::Digest;
use crate::wire::ChatRequest;

const REMEMBERED: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4095);
/// Each holds on to its request.
const MOST_ANSWERS: usize = 16;

/// One part of a message's content.
pub struct Image(pub Value);

/// A build that will not count an image says how long a whole prompt was, once it has answered it.
pub struct ImageSizes {
    pub tokens: LruCache<Digest, usize>,
    /// Requests that brought new images, oldest first, each with its length in tokens.
    pub answered: VecDeque<(Arc<ChatRequest>, usize)>,
    /// The engine has counted an image when asked.
    pub can_count: bool,
    /// The messages whose images have been in such a request.
    seen: LruCache<Digest, ()>,
}

impl Image {
    /// Of the first `keep` messages, in their order.
    pub fn all(request: &ChatRequest, keep: usize) -> Vec<Self> {
        let messages = request.messages()[..keep].iter().filter(|message| message.has_media);
        let parts = messages.flat_map(|message| match request.value_of(message)["content"].take() {
            Value::Array(parts) => parts,
            _ => Vec::new(),
        });
        parts.filter(|part| part["type"] != "text").map(Self).collect()
    }

    /// In base64. `None` for one that the engine fetches, as that may be another image each time.
    pub fn data(&self) -> Option<&str> {
        let inline = || Some(self.0["image_url"]["url"].as_str()?.strip_prefix("data:")?.split_once(',')?.1);
        inline().or(self.0["input_audio"]["data"].as_str().filter(|data| !data.contains(':')))
    }

    pub fn hash(&self) -> Option<Digest> {
        self.data().map(Digest::of)
    }
}

impl Default for ImageSizes {
    fn default() -> Self {
        let (tokens, seen) = (LruCache::new(REMEMBERED), LruCache::new(REMEMBERED));
        Self { tokens, answered: VecDeque::new(), can_count: false, seen }
    }
}

impl ImageSizes {
    pub fn note_answer(&mut self, request: &Arc<ChatRequest>, tokens: usize) {
        let with_images = request.messages().iter().filter(|message| message.has_media && !self.can_count);
        if with_images.filter(|message| self.seen.put(message.meaning, ()).is_none()).count() > 0 {
            self.answered.push_back((request.clone(), tokens));
            self.answered.drain(..self.answered.len().saturating_sub(MOST_ANSWERS));
        }
    }

    /// Images that came together cannot be told apart, so they share what is left of their `tokens` evenly.
    pub fn share_out(&mut self, hashes: &[Digest], tokens: usize) {
        let known: usize = hashes.iter().filter_map(|hash| self.tokens.peek(hash)).sum();
        let new: Vec<_> = hashes.iter().filter(|hash| !self.tokens.contains(hash)).collect();
        let left = tokens.saturating_sub(known);
        for (index, hash) in new.iter().enumerate().filter(|_| left >= new.len()) {
            self.tokens.put(**hash, (left + index) / new.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn new_images_share_what_the_known_ones_leave() {
        let (mut sizes, hashes) = (ImageSizes::default(), ["a", "b", "c"].map(Digest::of));
        sizes.share_out(&hashes[..1], 100);
        sizes.share_out(&hashes, 601);
        assert_eq!(hashes.map(|hash| sizes.tokens.peek(&hash).copied()), [Some(100), Some(250), Some(251)]);
    }

    #[test]
    fn only_an_image_that_is_in_the_request_has_a_hash() {
        let data = |url: &str| Image(json!({"image_url": {"url": url}})).data().map(String::from);
        assert_eq!([data("data:image/png;base64,AAAA"), data("http://host/a,b.png")], [Some("AAAA".into()), None]);
    }
}
