//! Tools that the API defines and the client runs. Each has items of its own, and is a plain function to the model.

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum BuiltIn {
    ApplyPatch,
    Shell,
    LocalShell,
    ToolSearch,
}

impl BuiltIn {
    const ALL: [Self; 4] = [Self::ApplyPatch, Self::Shell, Self::LocalShell, Self::ToolSearch];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|tool| tool.name() == name)
    }

    /// `None` too for one that is to run at the hosted service.
    pub fn offered_as(tool: &Value) -> Option<Self> {
        Self::named(tool["type"].as_str()?).filter(|known| match known {
            Self::Shell => tool["environment"]["type"].as_str().is_none_or(|place| place == "local"),
            Self::ToolSearch => tool["execution"] == "client",
            Self::ApplyPatch | Self::LocalShell => true,
        })
    }

    /// Its type, and its function's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::ApplyPatch => "apply_patch",
            Self::Shell => "shell",
            Self::LocalShell => "local_shell",
            Self::ToolSearch => "tool_search",
        }
    }

    /// The function's description and parameters.
    pub fn definition(self, tool: &Value) -> (String, Value) {
        let object =
            |properties, required: &[&str]| json!({"type": "object", "properties": properties, "required": required});
        let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
        let texts = json!({"type": "array", "items": text});
        match self {
            Self::ApplyPatch => {
                let kind = json!({"type": "string", "enum": ["create_file", "update_file", "delete_file"]});
                let description = "Create, update or delete one file. To create it, `diff` is every line after a +. To \
                    update it, `diff` is hunks with no file header and no line numbers: a line @@, then lines that start \
                    with a space (unchanged), - (removed) or + (added).";
                (description.into(), object(json!({"type": kind, "path": text, "diff": text}), &["type", "path"]))
            }
            Self::Shell => {
                let skills = tool["environment"]["skills"].as_array().into_iter().flatten();
                let skills: String =
                    skills.map(|skill| format!("\nA skill whose files you can read: {skill}")).collect();
                let properties = json!({"commands": texts, "timeout_ms": number, "max_output_length": number});
                (format!("Run command lines in a shell, in order.{skills}"), object(properties, &["commands"]))
            }
            Self::LocalShell => {
                let properties = json!({"command": texts, "working_directory": text, "timeout_ms": number});
                ("Run a program. `command` is its name and its arguments.".into(), object(properties, &["command"]))
            }
            Self::ToolSearch => {
                let own = Some(&tool["parameters"]).filter(|schema| schema.is_object()).cloned();
                let description = tool["description"].as_str().unwrap_or("Search for more tools.");
                (description.into(), own.unwrap_or_else(|| object(json!({"query": text}), &["query"])))
            }
        }
    }

    /// The item for a call, without its ids. What its type requires and the model has left out is empty.
    pub fn call(self, arguments: Value) -> Value {
        let mut item = json!({"type": format!("{}_call", self.name()), self.field(): self.required()});
        for (name, value) in arguments.as_object().into_iter().flatten() {
            item[self.field()][name] = value.clone();
        }
        if self == Self::ToolSearch {
            item["execution"] = "client".into();
        }
        item
    }

    /// The arguments that became this item.
    pub fn arguments(self, item: &Value) -> String {
        let (mut arguments, required) = (item[self.field()].clone(), self.required());
        if let Some(fields) = arguments.as_object_mut() {
            fields.retain(|name, value| !value.is_null() && *value != required[name]);
        }
        arguments.to_string()
    }

    fn field(self) -> &'static str {
        match self {
            Self::ApplyPatch => "operation",
            Self::Shell | Self::LocalShell => "action",
            Self::ToolSearch => "arguments",
        }
    }

    fn required(self) -> Value {
        match self {
            Self::Shell => json!({"commands": []}),
            Self::LocalShell => json!({"type": "exec", "command": [], "env": {}}),
            Self::ApplyPatch => json!({"path": "", "diff": ""}),
            Self::ToolSearch => json!({}),
        }
    }
}
