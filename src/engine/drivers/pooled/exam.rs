//! Examines an engine that has a pool.

use serde_json::Value;

use super::Server;
use crate::engine::exam::{Exam, Examiner};
use crate::engine::link::EngineError;

/// `model` is its entry in the list of models. `flags` turn on its cache, and its reports of that.
pub async fn examine(
    examiner: &Examiner<'_>,
    model: &Value,
    server: &dyn Server,
    [for_cache, for_reports]: [&str; 2],
) -> Result<Exam, EngineError> {
    let facts = server.facts();
    let mut exam = examiner.begin(facts.title, model, Some(facts.context));
    let (cached, total) = examiner.ask_twice(model, facts.headers(0), facts.block).await?;
    if let Some(cached) = cached.or((facts.reports_cache || !facts.has_cache).then_some(0)) {
        exam.find_reuse(cached, total, for_cache);
    } else {
        exam.find_no_report();
        exam.advise(for_reports, "Without it the hit rate is unknown, and misses go unexplained.");
    }
    Ok(exam.without_snapshots())
}
