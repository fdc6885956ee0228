//! How deep, how long and how crowded a request may be.
//!
//! A parsed JSON value takes up to a hundred times its bytes. So only one message, or what lies outside the messages,
//! is parsed at a time, and its values are counted first.

use super::BadRequest;

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// Arrays and objects inside one another, the body itself included.
    pub depth: usize,
    pub messages: usize,
    /// Strings, numbers, arrays and so on in the whole body, with those in its tool calls' `arguments`.
    pub values: usize,
    /// The same in one message, and in all that lies outside the messages.
    pub message_values: usize,
}

impl Bounds {
    /// For what keepwarm has put together itself, or has already taken in.
    pub const NONE: Self =
        Self { depth: usize::MAX, messages: usize::MAX, values: usize::MAX, message_values: usize::MAX };

    /// For a body that is to be parsed whole.
    pub fn check(self, body: &[u8]) -> Result<(), BadRequest> {
        self.count(body, 0).map(drop)
    }

    /// The values in `json`, which lies inside `outer` arrays and objects. Stops as soon as there are too many.
    pub(super) fn count(self, json: &[u8], outer: usize) -> Result<usize, BadRequest> {
        // Each item is counted where it ends: at a comma, or at the bracket after it.
        let (mut rest, mut depth, mut values, mut is_empty) = (json, outer, 1, false);
        while let [byte, after @ ..] = rest {
            rest = after;
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'"' => rest = after_string(rest),
                b'[' | b'{' if depth >= self.depth => return Err(BadRequest::TooDeep(self.depth)),
                b'[' | b'{' => depth += 1,
                b']' | b'}' => (depth, values) = (depth.saturating_sub(1), values + usize::from(!is_empty)),
                b',' => values += 1,
                _ => {}
            }
            is_empty = matches!(byte, b'[' | b'{');
            self.check_message_values(values)?;
        }
        Ok(values)
    }

    pub(super) fn check_messages(self, count: usize) -> Result<(), BadRequest> {
        if count > self.messages { Err(BadRequest::TooMany(self.messages)) } else { Ok(()) }
    }

    pub(super) fn check_values(self, count: usize) -> Result<(), BadRequest> {
        if count > self.values { Err(BadRequest::TooManyValues(self.values)) } else { Ok(()) }
    }

    pub(super) fn check_message_values(self, count: usize) -> Result<(), BadRequest> {
        if count > self.message_values { Err(BadRequest::TooCrowded(self.message_values)) } else { Ok(()) }
    }
}

/// `rest` starts just inside a string.
fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr(b'"', rest) {
        let backslashes = rest[..at].iter().rev().take_while(|byte| **byte == b'\\').count();
        rest = &rest[at + 1..];
        if backslashes % 2 == 0 {
            return rest;
        }
    }
    &[]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_counted_and_names_and_the_insides_of_strings_are_not() {
        for (json, values) in [
            ("7", 1),
            ("[ ]", 1),
            ("[[], {}]", 3),
            (r#"{"a": [1, null], "b": {"c": ""}}"#, 6),
            (r#"["[,\",]", "\\", "\\\",{"]"#, 4),
        ] {
            assert_eq!(Bounds::NONE.count(json.as_bytes(), 0).unwrap(), values, "{json}");
        }
    }
}
