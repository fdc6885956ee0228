//! The models that a backend lists at `/v1/models`.

use serde_json::{Value, json};

use super::link::{EngineError, Link, optional};

/// The list's entries.
#[derive(Default)]
pub struct ModelList(pub Vec<Value>);

impl ModelList {
    /// Empty if the server has no such route.
    pub async fn ask(link: &Link) -> Result<Self, EngineError> {
        let list = optional(link.ask::<Value>("/v1/models").await)?;
        Ok(Self::of(list.and_then(|list| list["data"].as_array().cloned()).unwrap_or_default()))
    }

    /// llama-swap keeps a model's aliases elsewhere, and may also list each as a model.
    fn of(mut entries: Vec<Value>) -> Self {
        entries.retain(|entry| entry["meta"]["llamaswap"]["type"] != "alias");
        for entry in &mut entries {
            if let Some(aliases) = entry.pointer("/meta/llamaswap/aliases").cloned() {
                entry["aliases"] = aliases;
            }
        }
        Self(entries)
    }

    pub fn is_owned_by(&self, owner: &str) -> bool {
        self.0.iter().any(|model| model["owned_by"] == owner)
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|model| model["id"].as_str())
    }

    /// The id of the model that has this id or alias.
    pub fn exactly_named(&self, name: &str) -> Option<&str> {
        let has_alias = |model: &Value| {
            model["aliases"].as_array().is_some_and(|aliases| aliases.iter().any(|alias| alias == name))
        };
        self.0.iter().find(|model| model["id"] == name || has_alias(model))?["id"].as_str()
    }

    /// The same; but Ollama, whose names have tags, ignores case, and takes one with no tag for `:latest`.
    pub fn named(&self, name: &str) -> Option<String> {
        let is_meant = |id: &&str| {
            let names = [Some(*id).filter(|id| id.contains(':')), id.strip_suffix(":latest")];
            names.into_iter().flatten().any(|own| own.eq_ignore_ascii_case(name))
        };
        self.exactly_named(name).or_else(|| self.ids().find(is_meant)).map(Into::into)
    }

    /// The name goes into metric labels, so it must be the backend's word and not the client's.
    pub fn label(&self, asked: Option<String>) -> String {
        asked.and_then(|asked| self.named(&asked)).unwrap_or_else(|| {
            let mut ids = self.ids();
            ids.next().filter(|_| ids.next().is_none()).unwrap_or("other").into()
        })
    }

    /// Under one of the names that servers use.
    pub fn context(&self, model: &str) -> Option<usize> {
        let listed = self.0.iter().find(|listed| listed["id"] == model)?;
        [&listed["max_model_len"], &listed["context_length"], &listed["meta"]["n_ctx"]]
            .into_iter()
            .find_map(Value::as_u64)
            .map(|tokens| tokens as usize)
    }

    /// The entries with nothing but their names, as they are stored.
    pub fn names(&self) -> Vec<Value> {
        self.0.iter().map(|model| json!({"id": model["id"], "aliases": model["aliases"]})).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two() -> ModelList {
        ModelList(vec![
            json!({"id": "large", "aliases": ["default"], "max_model_len": 4096}),
            json!({"id": "small", "meta": {"n_ctx": 512}}),
        ])
    }

    #[test]
    fn a_label_is_a_listed_id_and_never_the_clients_word() {
        let label = |list: &ModelList, asked: &str| list.label(Some(asked.into()));
        assert_eq!(["small", "default", "secret"].map(|asked| label(&two(), asked)), ["small", "large", "other"]);
        assert_eq!(label(&ModelList(vec![json!({"id": "only"})]), "secret"), "only");
        assert_eq!(label(&ModelList::default(), "secret"), "other");
    }

    #[test]
    fn a_name_with_no_tag_means_the_latest() {
        let list = ModelList(["qwen:4b", "qwen:latest", "gemma:4b"].map(|id| json!({"id": id})).into());
        let named = ["qwen", "Qwen:4B", "gemma"].map(|name| list.named(name));
        assert_eq!(named, [Some("qwen:latest".into()), Some("qwen:4b".into()), None]);
    }

    #[test]
    fn a_context_is_found_under_any_of_its_names() {
        assert_eq!(["large", "small", "absent"].map(|model| two().context(model)), [Some(4096), Some(512), None]);
    }
}
