//! What compaction promises on any real engine. Costs are the engine's own count of the tokens that it computed.

mod details;
mod endurance;
mod reading;

use serde_json::Value;

pub use self::details::planted_details_survive_three_compactions;
pub use self::endurance::{a_retry_joins_the_summary_of_a_client_that_gave_up, a_tool_loop_outlasts_the_context};
pub use self::reading::{
    a_summary_made_while_idle_costs_later_turns_nothing, summaries_and_undo_read_only_what_is_new,
};
use super::{is_consultation, proxy_with};
use crate::harness::*;

/// keepwarm, with a tap between it and an engine.
struct Bench<'a> {
    proxy: Proxy,
    tap: Tap,
    engine: &'a Client,
}

impl<'a> Bench<'a> {
    async fn before(engine: &'a Client, settings: &[&str]) -> Self {
        let tap = Tap::before(&engine.url);
        let proxy = proxy_with(&tap.url, &[&["compaction.summary_tokens=12"], settings].concat()).await;
        Self { proxy, tap, engine }
    }

    /// An engine has only its own series, and the others count as zero.
    async fn computed(&self) -> usize {
        let count = async |name| self.engine.metric(name, &[]).await as usize;
        count("llamacpp:prompt_tokens_total").await + count("sglang:prompt_tokens_total").await
            - count("sglang:cached_tokens_total").await
    }

    /// With the tokens that the engine computed meanwhile.
    async fn measure<T>(&self, work: impl Future<Output = T>) -> (T, usize) {
        let before = self.computed().await;
        (work.await, self.computed().await - before)
    }

    async fn compactions(&self) -> usize {
        self.proxy.metric("keepwarm_folds_total", &[("kind", "compaction")]).await as usize
    }

    /// The chat requests that reached the engine: those for summaries, and the client's.
    fn requests(&self) -> (Vec<Value>, Vec<Value>) {
        let chats = self.tap.passed().into_iter().filter(generates);
        chats.map(|passed| passed.json).partition(is_consultation)
    }

    fn last_prompt(&self) -> Value {
        self.requests().1.pop().unwrap()
    }
}

/// On SGLang a cold request is preceded by a primer, which only reads.
fn generates(passed: &Passed) -> bool {
    passed.route == CHAT && passed.json["max_tokens"] != 0
}

fn prompt_tokens(answer: &Answer) -> usize {
    answer.json["usage"]["prompt_tokens"].as_u64().unwrap() as usize
}
