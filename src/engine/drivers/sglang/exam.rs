//! Examines SGLang.

use serde_json::Value;

use super::ServerInfo;
use crate::engine::exam::{Exam, Examiner};
use crate::engine::link::EngineError;

/// `model` is its entry in the list of models.
pub async fn examine(examiner: &Examiner<'_>, model: &Value, info: &ServerInfo) -> Result<Exam, EngineError> {
    let mut exam = examiner.begin("SGLang", model, Some(info.max_req_input_len));
    if info.enable_cache_report {
        let (cached, total) = examiner.ask_twice(model, info.headers(0)).await?;
        exam.find_reuse(cached.unwrap_or(0), total, "without --disable-radix-cache");
    } else {
        exam.find_no_report();
        exam.advise("--enable-cache-report", "Without it the hit rate is unknown, and misses go unexplained.");
    }
    Ok(exam.without_snapshots())
}
