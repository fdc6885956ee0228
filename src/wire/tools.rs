//! A request's tools, and having a template show other tools than those that can be called.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{ChatRequest, Fields, json_array};

const OPTIONS: &str = "chat_template_kwargs";

#[derive(Deserialize)]
struct Tool<'a> {
    #[serde(borrow)]
    function: Function<'a>,
}

#[derive(Deserialize)]
struct Function<'a> {
    name: String,
    #[serde(default)]
    description: String,
    #[serde(borrow)]
    parameters: &'a RawValue,
}

/// The fields with which llama-server lets the model call `callable`'s tools, and renders those of `shown` as it would
/// have done. `None` if that cannot be said.
pub fn apart(shown: &ChatRequest, callable: &ChatRequest) -> Option<Fields> {
    let (tools, mut options) = (shown.get::<Vec<Tool<'_>>>("tools")?, Map::new());
    if callable.raw(OPTIONS).is_some() {
        options = callable.get::<Option<_>>(OPTIONS)?.unwrap_or_default();
    }
    let written = tools.iter().map(|Tool { function: Function { name, description, parameters } }| {
        let [name, description] = [name, description].map(|text| Value::from(text.as_str()));
        // Builds differ on what stands for no parameters.
        parameters.get().contains(':').then(|| {
            format!(r#"{{"type":"function","function":{{"name":{name},"description":{description},"parameters":{parameters}}}}}"#)
        })
    });
    let written = json_array(written.collect::<Option<Vec<_>>>().filter(|tools| !tools.is_empty())?);
    options.insert("tools".into(), serde_json::from_slice(&written).ok()?).is_none().then_some(())?;
    let callable = str::from_utf8(callable.raw("tools").filter(|_| callable.has_tools())?).ok()?;
    Some(vec![("tools", callable.into()), (OPTIONS, Value::Object(options).to_string())])
}

impl ChatRequest {
    pub fn has_tools(&self) -> bool {
        self.raw("tools").is_some_and(|tools| tools.contains(&b'{'))
    }
}
