//! Recognises llama-server, and how it serves its models.

use serde::Deserialize;
use serde_json::Value;

use super::api::Props;
use crate::engine::link::{EngineError, Link, optional};
use crate::engine::models::ModelList;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Single,
    /// A limit of 0 is none.
    Router {
        most_loaded: usize,
    },
    /// Behind llama-swap, which starts one for each model.
    Swap,
}

impl Mode {
    /// `None` if it is another server. `is_configured` says that the settings call it llama.cpp.
    pub async fn ask(link: &Link, models: &ModelList, is_configured: bool) -> Result<Option<Self>, EngineError> {
        if models.is_owned_by("llama-swap") {
            return Ok(Some(Self::Swap));
        }
        Self::shown_by(link.ask("/props").await, is_configured || is_owner_of(models))
    }

    fn shown_by(props: Result<Value, EngineError>, is_expected: bool) -> Result<Option<Self>, EngineError> {
        match optional(props) {
            // llama-server lists its models to anyone, but shows its properties only with its key.
            Err(EngineError::Denied) if !is_expected => Ok(None),
            Err(error) => Err(error),
            Ok(Some(props)) if props["role"] == "router" => {
                Ok(Some(Self::Router { most_loaded: props["max_instances"].as_u64().unwrap_or(0) as usize }))
            }
            Ok(props) => Ok(props.filter(|props| Props::deserialize(props).is_ok()).map(|_| Self::Single)),
        }
    }
}

pub fn is_owner_of(models: &ModelList) -> bool {
    models.is_owned_by("llamacpp")
}

pub async fn shows_props(link: &Link) -> bool {
    link.ask::<Props>("/props").await.is_ok()
}

#[cfg(test)]
mod tests {
    use reqwest::StatusCode;
    use serde_json::json;

    use super::*;

    #[test]
    fn the_properties_show_the_mode() {
        let mode = |props: Value| Mode::shown_by(Ok(props), false).unwrap();
        assert_eq!(mode(json!({"total_slots": 4, "default_generation_settings": {"n_ctx": 512}})), Some(Mode::Single));
        assert_eq!(mode(json!({"role": "router", "max_instances": 2})), Some(Mode::Router { most_loaded: 2 }));
        assert_eq!(mode(json!({"role": "router"})), Some(Mode::Router { most_loaded: 0 }));
        assert_eq!(mode(json!({"total_slots": 1})), None);
    }

    #[test]
    fn a_server_without_the_route_is_another_engine_and_one_out_of_service_is_unknown() {
        for missing in [EngineError::Status(StatusCode::NOT_FOUND, String::new()), EngineError::Garbled] {
            assert_eq!(Mode::shown_by(Err(missing), true), Ok(None));
        }
        for outage in [EngineError::Loading, EngineError::Slow, EngineError::Broken("reset".into())] {
            assert_eq!(Mode::shown_by(Err(outage.clone()), false), Err(outage));
        }
    }

    #[test]
    fn a_refused_key_is_a_fault_only_of_a_server_that_is_expected_to_be_llama() {
        assert_eq!(Mode::shown_by(Err(EngineError::Denied), true), Err(EngineError::Denied));
        assert_eq!(Mode::shown_by(Err(EngineError::Denied), false), Ok(None));
        let owned_by = |owner: &str| is_owner_of(&ModelList(vec![json!({"id": "model", "owned_by": owner})]));
        assert!(owned_by("llamacpp") && !owned_by("vllm"));
    }
}
