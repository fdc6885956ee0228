//! Takes out of a stream the usage chunk that keepwarm asked for and the client did not.

use bytes::{Bytes, BytesMut};
use serde_json::Value;

/// Holds bytes only until their event is whole. Every other event goes on as it came.
#[derive(Default)]
pub struct UsageFilter(BytesMut);

impl UsageFilter {
    pub fn feed(&mut self, chunk: &[u8]) -> Bytes {
        self.0.extend_from_slice(chunk);
        let mut out = BytesMut::new();
        while let Some(end) =
            (1..=self.0.len()).find(|end| self.0[..*end].ends_with(b"\n\n") || self.0[..*end].ends_with(b"\n\r\n"))
        {
            let event = self.0.split_to(end);
            let data: Value =
                event.strip_prefix(b"data:").and_then(|data| serde_json::from_slice(data).ok()).unwrap_or_default();
            if !(data["usage"].is_object() && data["choices"].as_array().is_some_and(Vec::is_empty)) {
                out.unsplit(event);
            }
        }
        out.freeze()
    }

    /// What is left when the stream ends.
    pub fn rest(&mut self) -> Bytes {
        self.0.split().freeze()
    }
}
