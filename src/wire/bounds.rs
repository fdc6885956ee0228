//! How deep and how long a request may be.

use serde_json::Value;

use super::{BadRequest, read_json};

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Arrays and objects inside one another, the body itself included.
    pub depth: usize,
    pub messages: usize,
}

impl Bounds {
    /// For what keepwarm has put together itself, or has already taken in.
    pub const NONE: Self = Self { depth: usize::MAX, messages: usize::MAX };

    /// A whole body as a value.
    pub fn value(self, body: &[u8]) -> Result<Value, BadRequest> {
        fn is_within(value: &Value, depth: usize) -> bool {
            match value {
                Value::Array(items) => depth > 0 && items.iter().all(|item| is_within(item, depth - 1)),
                Value::Object(fields) => depth > 0 && fields.values().all(|field| is_within(field, depth - 1)),
                _ => true,
            }
        }

        match read_json(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)) {
            Ok(value) if is_within(&value, self.depth) => Ok(value),
            Ok(_) => Err(BadRequest::TooDeep(self.depth)),
            Err(error) => self.check_depth(body, 0).and(Err(BadRequest::Json(error.to_string()))),
        }
    }

    /// `json` lies inside `outer` arrays and objects.
    pub(super) fn check_depth(self, json: &[u8], outer: usize) -> Result<(), BadRequest> {
        // Most messages have too few brackets to need a closer look.
        if outer + json.iter().filter(|byte| matches!(byte, b'[' | b'{')).count() <= self.depth {
            return Ok(());
        }
        let (mut bytes, mut depth, mut is_in_string) = (json.iter(), outer, false);
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => is_in_string = !is_in_string,
                b'\\' => _ = bytes.next(),
                _ if is_in_string => {}
                b'[' | b'{' if depth >= self.depth => return Err(BadRequest::TooDeep(self.depth)),
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn check_messages(self, count: usize) -> Result<(), BadRequest> {
        if count > self.messages { Err(BadRequest::TooMany(self.messages)) } else { Ok(()) }
    }
}
