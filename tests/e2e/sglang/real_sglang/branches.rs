//! Four branches at once on a cold prefix, which the bare server reads two or three times.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{Server, usage};
use crate::harness::*;
use crate::sglang::proxy_of;

const PREFIX: usize = 1500;

pub async fn concurrent_branches_read_their_prefix_once(server: &Server, stream: bool, is_busy: bool) {
    let proxy = proxy_of(&server.url, &[]).await;
    let mut trunk = Chat::new(10, PREFIX);
    let bodies = [(); 4].map(|()| with(trunk.fork(0).ask(10), "stream", stream));
    // The server refuses a primer that carries this.
    let bodies = bodies.map(|body| with(body, "min_tokens", 1));
    server.flush().await;
    let before = server.computed().await;

    let other = is_busy.then(|| server.begin(&Chat::new(11, 300).ask(1)));
    if let Some(other) = &other {
        let has_arrived = async || server.metric("sglang:http_requests_active", &[("endpoint", CHAT)]).await > 0.0;
        eventually("the other request has arrived", has_arrived).await;
        assert!(!other.is_finished(), "the server is not busy");
    }
    join_all(bodies.iter().map(|body| proxy.chat(body))).await;
    assert_eq!(proxy.metric("keepwarm_requests_total", &[("outcome", "complete")]).await, 4.0);
    let (prompt, cached) = if let Some(other) = other { usage(&other.await.unwrap()) } else { (0, 0) };

    let computed = server.computed().await - before - (prompt - cached);
    assert_read_once(server, &bodies, computed, &format!("stream: {stream}, busy: {is_busy}")).await;
    // The primer's reading must not pass for a hit.
    let counted = async |name| proxy.metric(name, &[("purpose", "client")]).await as usize;
    let read = counted("keepwarm_prompt_tokens_total").await - counted("keepwarm_cached_tokens_total").await;
    assert!((PREFIX..=computed).contains(&read), "{read} tokens are counted as read, of {computed}");
}

/// keepwarm saw the prefix being read, and has no way to know that it is gone.
pub async fn explicit_branches_read_a_lost_prefix_once(server: &Server) {
    let proxy = proxy_of(&server.url, &[]).await;
    let mut trunk = Chat::new(10, PREFIX);
    let answer = proxy.chat(&trunk.ask(10)).await;
    trunk.hear(&answer);
    let bodies = [(); 4].map(|()| trunk.fork(1).ask(10));
    let asks: Vec<_> = bodies.iter().map(|body| &body["messages"][3]["content"]).collect();
    let route = format!("/keepwarm/v1/nodes/{}/branch", answer.header("x-keepwarm-conversation"));

    for stream in [false, true] {
        server.flush().await;
        let before = server.computed().await;
        let answer = proxy.post(&route, &json!({"ask": asks, "stream": stream})).await.ok();
        let choices = answer.pages().into_iter().flat_map(|page| page["choices"].as_array().cloned().unwrap());
        assert_eq!(choices.filter(|choice| choice["node"].is_string()).count(), 4, "{}", answer.text);
        let computed = server.computed().await - before;
        assert_read_once(server, &bodies, computed, &format!("the branch API, stream: {stream}")).await;
    }
}

async fn assert_read_once(server: &Server, bodies: &[Value], computed: usize, case: &str) {
    let prompts = join_all(bodies.iter().map(|body| server.tokens(body))).await;
    let prefix = (0..).take_while(|at| prompts.iter().all(|prompt| prompt[*at] == prompts[0][*at])).count();
    let suffixes: usize = prompts.iter().map(|prompt| prompt.len() - prefix).sum();
    let figures = format!("{case}: computed {computed} tokens for a prefix of {prefix} and suffixes of {suffixes}");
    println!("{figures}");
    assert!(prefix >= PREFIX && (prefix..=prefix * 11 / 10 + suffixes).contains(&computed), "{figures}");
}
