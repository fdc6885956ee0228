//! Changes to the usage that a client is told.

use bytes::Bytes;
use serde_json::{Map, Value};

use super::ChatRequest;
use super::sse::{EventSplitter, data_of};

/// The field that makes a stream end with its counts, if the client has not asked for them.
pub fn usage_in_stream(request: &ChatRequest) -> Option<(&'static str, String)> {
    let mut options: Map<String, Value> = request.get("stream_options").unwrap_or_default();
    let was_asked = options.insert("include_usage".into(), true.into()) == Some(true.into());
    // With usage on, that option would put it in every chunk.
    options.shift_remove("continuous_usage_stats");
    (request.streams() && !was_asked).then(|| ("stream_options", Value::Object(options).to_string()))
}

/// Takes out of a stream the usage chunk that keepwarm asked for and the client did not.
///
/// Holds bytes only until their event is whole. Every other event goes on as it came.
#[derive(Default)]
pub struct UsageFilter(EventSplitter);

impl UsageFilter {
    pub fn feed(&mut self, chunk: &Bytes) -> Bytes {
        let mut events = self.0.split(chunk);
        events.retain(|event| {
            let page: Value = data_of(event).and_then(|data| serde_json::from_slice(&data).ok()).unwrap_or_default();
            !(page["usage"].is_object() && page["choices"].as_array().is_some_and(Vec::is_empty))
        });
        if let [only] = &events[..] { only.clone() } else { events.concat().into() }
    }

    /// What is left when the stream ends.
    pub fn rest(&mut self) -> Bytes {
        self.0.rest()
    }
}

/// The page with no more than this many prompt tokens. `None` if it reports no more than that.
pub fn cap_usage(page: &[u8], most: usize) -> Option<String> {
    let mut page: Value = serde_json::from_slice(page).ok()?;
    let excess = page["usage"]["prompt_tokens"].as_u64()?.checked_sub(most as u64)?;
    for field in ["prompt_tokens", "total_tokens", "cached_tokens", "prompt_tokens_details/cached_tokens"] {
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
                out.extend(filter.feed(&Bytes::copy_from_slice(chunk)));
            }
            prop_assert_eq!(String::from_utf8_lossy(&out), wanted);
            prop_assert_eq!(filter.rest(), torn);
        }
    }
}
