//! LM Studio's own list of models, which alone gives their contexts.

use serde::Deserialize;

use crate::engine::link::{EngineError, Link, if_shown};

#[derive(Deserialize)]
pub struct LmStudio {
    models: Vec<Model>,
}

#[derive(Deserialize)]
struct Model {
    key: String,
    loaded_instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    id: String,
    config: Config,
}

#[derive(Deserialize)]
struct Config {
    context_length: Option<usize>,
}

impl LmStudio {
    /// `None` if it is another server.
    pub async fn ask(link: &Link) -> Result<Option<Self>, EngineError> {
        if_shown(link.ask("/api/v1/models").await)
    }

    /// Of the loaded instance with this name, or else the least of those of the model with this name.
    pub fn context(&self, name: &str) -> Option<usize> {
        let mut all = self.models.iter().flat_map(|model| &model.loaded_instances);
        if let Some(instance) = all.find(|instance| instance.id == name) {
            return instance.config.context_length;
        }
        let model = self.models.iter().find(|model| model.key == name)?;
        model.loaded_instances.iter().filter_map(|instance| instance.config.context_length).min()
    }
}
