//! A tool call, with its arguments as a flat list.

use serde_json::Value;

use crate::wire::read_json;

#[derive(Debug, PartialEq)]
pub struct Call {
    pub name: String,
    /// In their order, nested ones too. Keys are in lower case, with no `_` or `-`.
    pub arguments: Vec<(String, String)>,
}

impl Call {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), arguments: Vec::new() }
    }

    /// `function` has a `name` and `arguments`, which may be JSON in a string.
    pub fn of(function: &Value) -> Self {
        let mut call = Self::new(function["name"].as_str().unwrap_or_default());
        let parsed = function["arguments"].as_str().and_then(|text| read_json::<Value>(text).ok());
        call.add_all("", parsed.as_ref().unwrap_or(&function["arguments"]));
        call
    }

    pub fn add(&mut self, key: &str, text: &str) {
        self.arguments.push((key.to_lowercase().replace(['_', '-'], ""), text.into()));
    }

    pub fn add_all(&mut self, key: &str, value: &Value) {
        match value {
            Value::Object(fields) => fields.iter().for_each(|(key, value)| self.add_all(key, value)),
            Value::Array(items) => match &items.iter().filter_map(Value::as_str).collect::<Vec<_>>()[..] {
                [] => items.iter().for_each(|item| self.add_all(key, item)),
                [_shell, "-c" | "-lc", script] => self.add(key, script),
                words => self.add(key, &words.join(" ")),
            },
            Value::String(text) => self.add(key, text),
            Value::Null => {}
            other => self.add(key, &other.to_string()),
        }
    }

    /// The texts under any of these keys.
    pub fn under<'a>(&'a self, keys: &'a [&str]) -> impl Iterator<Item = &'a str> {
        let found = self.arguments.iter().filter(|(key, text)| keys.contains(&key.as_str()) && !text.is_empty());
        found.map(|(_, text)| text.as_str())
    }
}
