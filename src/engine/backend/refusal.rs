//! Refusals for length, in the forms that need more than passing on.

use futures_util::{StreamExt, stream};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Body, Response, StatusCode};

use super::Backend;
use super::context::SHORTEST_CONTEXT;
use crate::engine::Ticket;
use crate::engine::link::{self, whole};
use crate::wire::{
    ChatRequest, Fields, Overflow, error_body, lower_limits, may_open_with_error, opening_error, overflow,
};

impl Backend {
    /// Gives the response back, and the limits with which to send the request again if it was refused for its own.
    pub(super) async fn look_for_refusal(
        &self,
        mut response: Response,
        request: &ChatRequest,
        ticket: &Ticket,
    ) -> (Response, Fields) {
        // An engine that has a driver is known to refuse by its status.
        let may_refuse_in_stream = ticket.claim.is_none() && response.status().is_success() && request.streams();
        if may_refuse_in_stream
            && self.at_most(request) >= self.context_for(request.get("model")).unwrap_or(SHORTEST_CONTEXT)
        {
            response = as_refusal_if_overflow(response).await;
        }
        if response.status() != StatusCode::BAD_REQUEST || request.max_tokens().is_none() {
            return (response, Fields::new());
        }
        let headers = response.headers().clone();
        let body = whole(response).await.unwrap_or_default();
        let limits = lower_limits(&body, request).unwrap_or_default();
        (link::response(StatusCode::BAD_REQUEST, headers, body), limits)
    }
}

/// keepwarm's own refusal of a prompt, as an engine would give it.
pub fn for_length(why: &str) -> Response {
    refusal(error_body("invalid_request_error", Overflow::CODE, why).to_string().into())
}

/// Waits for a stream's start. Once that has gone to the client, it is too late to compact and try again.
async fn as_refusal_if_overflow(mut response: Response) -> Response {
    let (mut start, mut chunks) = (Vec::new(), Vec::new());
    while may_open_with_error(&start)
        && chunks.last().is_none_or(Result::is_ok)
        && let Some(chunk) = response.chunk().await.transpose()
    {
        start.extend(chunk.iter().flatten());
        chunks.push(chunk);
    }
    if let Some((error, _)) = opening_error(&start).filter(|(error, _)| overflow(400, error).is_some()) {
        return refusal(error);
    }
    let (status, headers) = (response.status(), response.headers().clone());
    link::response(status, headers, Body::wrap_stream(stream::iter(chunks).chain(response.bytes_stream())))
}

fn refusal(json: Vec<u8>) -> Response {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    link::response(StatusCode::BAD_REQUEST, headers, json)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_opening_overflow_is_found_however_the_stream_is_cut_and_any_other_start_is_kept() {
        let overflow = "event: error\ndata: {\"error\":{\"message\":\"It exceeds the available context size\"}}\n\n";
        for (text, status) in [(overflow, 400), ("event: error\ndata: {}\n\n", 200), ("data: {\"id\":1}\n\n", 200)] {
            for size in 1..=text.len() {
                let chunks = stream::iter(text.as_bytes().chunks(size).map(std::io::Result::Ok));
                let response = link::response(StatusCode::OK, HeaderMap::new(), Body::wrap_stream(chunks));
                let response = as_refusal_if_overflow(response).await;
                assert_eq!(response.status(), status);
                assert_eq!(response.text().await.unwrap() == text, status == 200);
            }
        }
    }
}
