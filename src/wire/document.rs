//! Files that people hand to keepwarm: a request, a `messages` array, or a system prompt as plain text.

use serde_json::json;

use super::scan::scan;
use super::{BadRequest, Bounds, ChatRequest, json_object};

impl ChatRequest {
    /// A whole request, or only its `messages` array.
    pub fn from_json(text: &str) -> Result<Self, BadRequest> {
        Self::from_json_within(text, Bounds::NONE)
    }

    pub fn from_json_within(text: &str, bounds: Bounds) -> Result<Self, BadRequest> {
        let text = text.trim_start_matches('\u{feff}');
        if !text.trim_start().starts_with('[') {
            return scan(text.to_owned().into(), &[], bounds);
        }
        // Checked alone first, so that an error has the file's own line and column.
        serde_json::from_str::<serde::de::IgnoredAny>(text).map_err(|error| BadRequest::Json(error.to_string()))?;
        scan(json_object([("messages", text.as_bytes())]).into(), &[], bounds)
    }

    /// JSON as above, or else a system prompt. What opens like JSON but is broken is an error, not a prompt.
    pub fn from_document(text: &str) -> Result<Self, BadRequest> {
        let text = text.trim_start_matches('\u{feff}');
        let mut opening = text.chars().filter(|c| !c.is_whitespace());
        match (opening.next(), opening.next()) {
            (None, _) => Err(BadRequest::Empty),
            (Some('{'), Some('"' | '}')) | (Some('['), Some('{' | ']')) => Self::from_json(text),
            _ => Self::parse(json!({"messages": [{"role": "system", "content": text}]}).to_string()),
        }
    }
}
