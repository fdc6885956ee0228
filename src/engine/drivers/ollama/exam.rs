//! Examines Ollama.

use serde_json::Value;

use super::api::{ENOUGH, Loaded};
use crate::engine::exam::{Exam, Examiner, Verdict};
use crate::engine::link::EngineError;

/// Reports on a model that is loaded, or else on the first of these.
pub async fn examine(examiner: &Examiner<'_>, models: &[Value]) -> Result<Exam, EngineError> {
    let loaded = Loaded::ask(&examiner.link).await?.0;
    let context_of = |model: &Value| Some(loaded.get(model["id"].as_str()?)?.context_length);
    let model =
        models.iter().find(|model| context_of(model).is_some()).or(models.first()).ok_or(EngineError::Garbled)?;
    let mut exam = examiner.begin("Ollama", model, context_of(model).flatten());
    examiner.try_unseen_cache(model, &mut exam).await?;
    exam.find("restores", Verdict::Off, "only llama.cpp has snapshots");
    let why = match context_of(model).flatten() {
        Some(context) if context >= ENOUGH => return Ok(exam),
        Some(context) => format!("A context of {context} tokens is too small for most agents."),
        None => "The context shows once a model is loaded. By default it can be as small as 4,096 tokens.".into(),
    };
    exam.advise("OLLAMA_CONTEXT_LENGTH=65536 in Ollama's environment", why);
    Ok(exam)
}
