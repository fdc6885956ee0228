//! A Chat body in the making.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::outline::outline;
use super::{Content, Field, History, Untranslatable};
use crate::wire::mend::stand_in_for;
use crate::wire::{json_array, json_object};

#[derive(Default)]
pub struct Draft {
    pub history: History,
    /// As JSON texts.
    tools: Vec<String>,
    /// Of each tool, by its name.
    places: HashMap<String, usize>,
    options: Map<String, Value>,
    changes: BTreeSet<String>,
    lacks_tools: bool,
}

#[derive(Debug)]
pub struct Translation {
    pub chat: Bytes,
    /// What has no counterpart in Chat, in words.
    pub changes: Vec<String>,
    /// The text of a reply at the history's end, which the model is to go on with.
    pub prefill: String,
}

impl Draft {
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.options.insert(name.into(), value.into());
    }

    /// A field that means the same in Chat, or that the API does not define and the engine may.
    pub fn pass(&mut self, name: &str, field: &Field) -> Result<(), Untranslatable> {
        match (name, field.value) {
            ("n", choices) if *choices != 1 => return Err(field.refuse("this API has one reply to a request")),
            ("messages", _) => return Err(field.refuse("this API takes the history as `input`")),
            ("chat_template_kwargs", _) => {
                field.fields()?.into_iter().for_each(|(name, given)| self.tell_template(name, given.value.clone()));
            }
            (_, value) => self.set(name, value.clone()),
        }
        Ok(())
    }

    pub fn limit(&mut self, tokens: &Field) -> Result<(), Untranslatable> {
        self.set("max_tokens", tokens.value.as_u64().ok_or_else(|| tokens.must_be("a whole number"))?);
        Ok(())
    }

    /// A later definition replaces an earlier one.
    pub fn tool(
        &mut self,
        name: &str,
        description: &str,
        parameters: &Field,
        is_strict: bool,
    ) -> Result<(), Untranslatable> {
        let parameters = match parameters.value {
            Value::Null => json!({"type": "object", "properties": {}}),
            Value::Object(_) => parameters.value.clone(),
            _ => return Err(parameters.must_be("a JSON schema")),
        };
        let mut tool = json!({"type": "function", "function": {"name": name, "description": description}});
        tool["function"]["parameters"] = parameters;
        if is_strict {
            tool["function"]["strict"] = true.into();
        }
        let place = *self.places.entry(name.into()).or_insert(self.tools.len());
        self.tools.resize(self.tools.len().max(place + 1), String::new());
        self.tools[place] = tool.to_string();
        Ok(())
    }

    pub fn leave_out(&mut self, what: &str) {
        self.changes.insert(format!("{what} left out"));
    }

    /// One that only the hosted service can run or describe.
    pub fn leave_out_tool(&mut self, kind: &str) {
        self.leave_out(&format!("the hosted tool {kind}"));
        self.lacks_tools = true;
    }

    /// A sentence in place of something that no local engine reads, such as "a PDF".
    pub fn stand_in(&mut self, what: &str, name: Option<&str>) -> Content {
        self.leave_out(what);
        Content::Text(stand_in_for(what, name))
    }

    /// Text for a block or an item that Chat has nothing like.
    pub fn outlined(&mut self, kind: &str, item: &Value) -> String {
        self.changes.insert(format!("{kind} given as text"));
        outline(item)
    }

    /// A reply can hold only text.
    pub fn in_a_reply(&mut self, part: Content) -> String {
        match part {
            Content::Text(text) => text,
            Content::Image(_) => {
                self.leave_out("an image in a reply");
                stand_in_for("an image", None)
            }
        }
    }

    /// Requires a call of this tool, or of any. Call once the tools are known.
    pub fn force(&mut self, choice: &Field, tool: Option<&str>) -> Result<(), Untranslatable> {
        if self.lacks_tools && tool.map_or(self.tools.is_empty(), |tool| !self.places.contains_key(tool)) {
            return Err(choice.refuse("it forces a tool that is built into the hosted service"));
        }
        let named = |tool| json!({"type": "function", "function": {"name": tool}});
        self.set("tool_choice", tool.map_or("required".into(), named));
        Ok(())
    }

    pub fn think(&mut self, is_wanted: bool) {
        self.tell_template("enable_thinking", is_wanted.into());
    }

    /// Engines refuse any level but the three.
    pub fn effort(&mut self, level: &Field) -> Result<(), Untranslatable> {
        match level.text()? {
            "none" => self.think(false),
            "minimal" => self.set("reasoning_effort", "low"),
            "xhigh" | "max" => self.set("reasoning_effort", "high"),
            level => self.set("reasoning_effort", level),
        }
        Ok(())
    }

    pub fn format(&mut self, format: &Field) -> Result<(), Untranslatable> {
        match format.kind()? {
            "text" => {}
            "json_object" => self.set("response_format", format.value.clone()),
            "json_schema" => {
                let mut schema = json!({"name": "reply"});
                for (name, field) in format.fields()?.into_iter().filter(|(name, _)| *name != "type") {
                    schema[name] = field.value.clone();
                }
                self.set("response_format", json!({"type": "json_schema", "json_schema": schema}));
            }
            _ => return Err(format.refuse_kind()),
        }
        Ok(())
    }

    pub fn finish(mut self) -> Translation {
        self.options.shift_remove("stream_options");
        if self.options.get("stream").is_some_and(|stream| *stream == true) {
            self.set("stream_options", json!({"include_usage": true}));
        }
        if self.tools.is_empty() {
            // Engines refuse these with no tools.
            self.options.retain(|name, _| !matches!(name.as_str(), "tool_choice" | "parallel_tool_calls"));
        }
        let prefill = self.history.prefill().into();
        let options = self.options.into_iter().map(|(name, value)| (name, value.to_string().into_bytes()));
        let tools = (!self.tools.is_empty()).then(|| ("tools".into(), json_array(self.tools)));
        let fields: Vec<_> = options.chain(tools).chain([("messages".into(), self.history.finish())]).collect();
        let chat = json_object(fields.iter().map(|(name, json)| (name.as_str(), json.as_slice()))).into();
        Translation { chat, changes: self.changes.into_iter().collect(), prefill }
    }

    fn tell_template(&mut self, name: &str, value: Value) {
        self.options.entry("chat_template_kwargs").or_insert(Value::Null)[name] = value;
    }
}
