//! The settings that hold for a request, which may be its model's own.

use std::collections::HashMap;

use crate::cap::Caps;
use crate::config::{Compaction, Config, Model, PrefixMode, Server};
use crate::wire::Bounds;

pub struct Settings {
    pub server: Server,
    general: ModelSettings,
    models: HashMap<String, Model>,
}

#[derive(Clone)]
pub struct ModelSettings {
    pub compaction: Compaction,
    pub caps: Caps,
    pub prefix_mode: PrefixMode,
}

impl Settings {
    pub fn new(config: &Config) -> Self {
        let general = ModelSettings {
            compaction: config.compaction.clone(),
            caps: Caps { tool_output: config.tool_output, image: config.image },
            prefix_mode: config.prefix.mode,
        };
        Self { server: config.server.clone(), general, models: config.models.clone() }
    }

    pub fn bounds(&self) -> Bounds {
        let server = &self.server;
        let (values, message_values) = (server.max_values.get(), server.max_message_values.get());
        Bounds { depth: server.max_depth, messages: server.max_messages.get() as usize, values, message_values }
    }

    /// `names` are the model's, in the order in which they count. They are asked for only if any model has settings.
    pub fn for_model(&self, names: impl FnOnce() -> Vec<String>) -> ModelSettings {
        let (general, names) = (self.general.clone(), (!self.models.is_empty()).then(names));
        let mut models = names.iter().flatten().filter_map(|name| self.models.get(name));
        let Some(own) = models.clone().next() else { return general };
        ModelSettings {
            compaction: own.compaction.clone().over(general.compaction),
            caps: Caps { tool_output: own.tool_output, image: own.image }.over(general.caps),
            prefix_mode: models.find_map(|model| model.prefix.mode).unwrap_or(general.prefix_mode),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_models_own_settings_lie_over_the_general_ones() {
        let config =
            "[compaction]\nat = 9000\n[models.alias.compaction]\nauto = false\n[models.file.prefix]\nmode = 'exact'";
        let settings = Settings::new(&toml::from_str(config).unwrap());
        let of = |names: &[&str]| {
            let found = settings.for_model(|| names.iter().map(ToString::to_string).collect());
            (found.compaction.at.is_some(), found.compaction.is_auto(), found.prefix_mode == PrefixMode::Exact)
        };
        assert_eq!(of(&["other"]), (true, true, false));
        assert_eq!(of(&["other", "file"]), (true, true, true));
        assert_eq!(of(&["alias", "file"]), (true, false, true));
    }
}
