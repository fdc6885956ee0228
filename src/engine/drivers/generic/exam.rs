//! Examines a server of which only the chat route is known.

use serde_json::Value;

use super::LmStudio;
use crate::engine::exam::{Exam, Examiner};
use crate::engine::link::EngineError;

/// `model` is its entry in the list of models.
pub async fn examine(examiner: &Examiner<'_>, model: &Value, lm_studio: Option<LmStudio>) -> Result<Exam, EngineError> {
    let listed = model["max_model_len"].as_u64().or(model["context_length"].as_u64()).map(|size| size as usize);
    let mut exam = match lm_studio {
        Some(list) => examiner.begin("LM Studio", model, model["id"].as_str().and_then(|id| list.context(id))),
        None => examiner.begin("an OpenAI-compatible server", model, listed),
    };
    examiner.try_unseen_cache(model, &mut exam).await?;
    Ok(exam.without_snapshots())
}
