//! Caps on what enters the context: a long tool result is cut, and a wide image is scaled down. No I/O.

mod picture;
mod text;

use serde_json::{Value, json};

pub use self::text::{level, room, within};
use crate::config::{Image, ToolOutput};
use crate::wire::{Message, Role, untrimmed_text};

#[derive(Clone, Copy, Default)]
pub struct Caps {
    pub tool_output: ToolOutput,
    pub image: Image,
}

impl Caps {
    pub fn over(self, general: Self) -> Self {
        Self { tool_output: self.tool_output.over(general.tool_output), image: self.image.over(general.image) }
    }

    /// False where it is plain, without reading the message, that it would stay as it is.
    pub fn may_change(&self, message: &Message) -> bool {
        (message.role == Role::Tool && self.tool_output != ToolOutput::default())
            || (message.has_media && self.image.max_width.is_some())
    }

    /// The message within the caps, if it is beyond them. `handle` names it for recall. An image that cannot be scaled
    /// stays as it is, and `trouble` is told why.
    pub fn apply(&self, mut message: Value, handle: &str, mut trouble: impl FnMut(String)) -> Option<String> {
        let is_result = matches!(message["role"].as_str(), Some("tool" | "function"));
        let cut = is_result.then(|| text::cut(untrimmed_text(&message).trim_end(), self.tool_output, handle)).flatten();
        let (content, mut has_changed) = (message.get_mut("content")?, cut.is_some());
        cut.into_iter().for_each(|cut| set_text(content, cut));
        let images = content.as_array_mut().into_iter().flatten().filter_map(|part| part.get_mut("image_url"));
        for url in images.filter_map(|image| if image.is_string() { Some(image) } else { image.get_mut("url") }) {
            match picture::scaled(url.as_str().unwrap_or_default(), self.image) {
                Ok(Some(scaled)) => (*url, has_changed) = (scaled.into(), true),
                Ok(None) => {}
                Err(error) => trouble(format!("an image was not scaled: {error}")),
            }
        }
        has_changed.then(|| message.to_string())
    }
}

/// A message of any role with its text cut to about this many bytes, if it has more.
pub fn shortened(mut message: Value, bytes: usize, handle: &str) -> Option<String> {
    let cut = within(untrimmed_text(&message).trim_end(), bytes, handle)?;
    set_text(message.get_mut("content")?, cut);
    Some(message.to_string())
}

fn set_text(content: &mut Value, text: String) {
    match content.as_array_mut() {
        Some(parts) => {
            parts.retain(|part| part.is_object() && !part["text"].is_string());
            parts.insert(0, json!({"type": "text", "text": text}));
        }
        None => *content = text.into(),
    }
}
