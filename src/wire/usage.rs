//! Changes to the usage that a client is told.

use bytes::{Bytes, BytesMut};
use serde_json::Value;

/// Takes out of a stream the usage chunk that keepwarm asked for and the client did not.
///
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

/// The page with no more than this many prompt tokens. `None` if it reports no more than that.
pub fn cap_usage(page: &[u8], most: usize) -> Option<String> {
    let mut page: Value = serde_json::from_slice(page).ok()?;
    let excess = page["usage"]["prompt_tokens"].as_u64()?.checked_sub(most as u64)?;
    for field in ["prompt_tokens", "total_tokens", "prompt_tokens_details/cached_tokens"] {
        if let Some(count) = page.pointer_mut(&format!("/usage/{field}")).filter(|count| count.is_u64()) {
            *count = count.as_u64()?.saturating_sub(excess).into();
        }
    }
    Some(page.to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const USAGE: &str = r#"data: {"choices":[],"usage":{"prompt_tokens":37}}"#;
    const OTHERS: [&str; 7] = [
        r#"data: {"choices":[{"index":0,"delta":{"content":"é\n\n\"usage\":{}"}}],"usage":null}"#,
        r#"data: {"choices":[{"index":0,"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":37}}"#,
        r#"data: {"choices":[],"sglext":{"cached_tokens_details":{"device":3}}}"#,
        r#"data: {"error":{"message":"The queue is full."}}"#,
        "data: {not JSON",
        "data: [DONE]",
        ": a comment",
    ];

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn only_the_usage_chunk_goes_and_no_whole_event_waits_however_the_stream_is_cut(
            events in prop::collection::vec(prop::option::weighted(0.7, prop::sample::select(&OTHERS[..])), 0..8),
            ending in prop::sample::select(&["\n\n", "\r\n\r\n"][..]),
            torn in prop::sample::select(&["", "data: {\"cho", "data: [DONE]\n"][..]),
            sizes in prop::collection::vec(1..120_usize, 1..6),
        ) {
            let stream: String = events.iter().flat_map(|event| [event.unwrap_or(USAGE), ending]).chain([torn]).collect();
            let wanted: String = events.iter().flatten().flat_map(|event| [*event, ending]).collect();
            let (mut filter, mut left, mut out) = (UsageFilter::default(), stream.as_bytes(), Vec::new());
            for size in sizes.into_iter().cycle() {
                let Some(chunk) = left.split_off(..size.min(left.len())).filter(|chunk| !chunk.is_empty()) else { break };
                out.extend(filter.feed(chunk));
            }
            prop_assert_eq!(String::from_utf8_lossy(&out), wanted);
            prop_assert_eq!(filter.rest(), torn);
        }
    }
}
