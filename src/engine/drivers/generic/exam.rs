//! Examines a server of which only the chat route is known.

use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::engine::exam::{Exam, Examiner, Verdict};
use crate::engine::link::EngineError;

/// `model` is its entry in the list of models.
pub async fn examine(examiner: &Examiner<'_>, model: &Value) -> Result<Exam, EngineError> {
    let listed = model["max_model_len"].as_u64().or(model["context_length"].as_u64()).map(|size| size as usize);
    let mut exam = examiner.begin("an OpenAI-compatible server", model, listed);
    if examiner.force {
        match examiner.ask_twice(model, HeaderMap::new()).await? {
            (Some(cached), total) => exam.find_reuse(cached, total, "prefix caching"),
            (None, _) => exam.find_no_report(),
        }
    } else {
        let why = "keepwarm cannot see what this server holds, so a test could displace it; --force tests anyway";
        exam.find("cache", Verdict::Untried, why);
    }
    Ok(exam.without_snapshots())
}
