//! What each agent must be told to work through keepwarm. It does no I/O.

mod agents;
mod script;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::Serialize;
use serde_json::Value;

pub use self::agents::AGENTS;

/// For a server that has no keys. Most agents insist on one.
pub const NO_KEY: &str = "none";

pub struct Agent {
    /// Its command too.
    pub name: &'static str,
    /// The command that installs it.
    pub install: &'static str,
    pub setup: fn(&Target) -> Setup,
}

/// What an agent is pointed at, and the circumstances in which it runs.
pub struct Target {
    /// Without `/v1`.
    pub url: String,
    pub key: String,
    pub model: String,
    pub context: usize,
    /// The private folder that holds the setup's files.
    pub overlay: String,
    /// The user's.
    pub variables: BTreeMap<String, String>,
}

#[derive(Default, Serialize)]
pub struct Setup {
    pub env: Vec<(&'static str, String)>,
    /// Variables that the user's own outrank.
    pub defaults: Vec<(&'static str, String)>,
    /// They go before the user's.
    pub args: Vec<String>,
    pub files: Vec<File>,
    /// A folder of the user's for which the overlay stands in. Whatever else is in it is linked there.
    pub mirrors: Option<String>,
    /// The flag that names the first file. The agent takes only one, so that is laid over what the user gives there.
    #[serde(skip)]
    pub sole_flag: Option<&'static str>,
}

#[derive(Serialize)]
pub struct File {
    pub name: &'static str,
    /// A string is the file's text, and anything else its JSON.
    pub content: Value,
    /// The user's file or JSON text that the agent no longer reads, and over which this one's settings are therefore laid.
    pub over: Option<String>,
}

impl Target {
    fn base_url(&self) -> String {
        format!("{}/v1", self.url)
    }

    fn mcp_url(&self) -> String {
        format!("{}/mcp", self.url)
    }

    /// The longest reply. Agents compact when less than this is left, so it stays below keepwarm's own buffer.
    fn output(&self) -> usize {
        (self.context / 5).clamp(1, 16384)
    }

    pub fn path(&self, file: &str) -> String {
        format!("{}/{file}", self.overlay)
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.variables.get(name).filter(|value| !value.is_empty()).cloned()
    }
}

impl Setup {
    /// Gives the user's arguments without those that would replace a file of this setup's.
    pub fn take_in(&mut self, args: &[OsString]) -> Vec<OsString> {
        let (mut args, Some((flag, file))) = (args.to_vec(), self.sole_flag.zip(self.files.first_mut())) else {
            return args.to_vec();
        };
        let given = args.iter().enumerate().take_while(|(_, word)| *word != "--").find_map(|(at, word)| {
            match word.to_str()?.strip_prefix(flag)? {
                "" => Some((at..at + 2, args.get(at + 1)?.to_str()?.to_owned())),
                rest => Some((at..at + 1, rest.strip_prefix('=')?.to_owned())),
            }
        });
        if let Some((words, value)) = given {
            file.over = Some(value);
            args.drain(words);
        }
        args
    }
}

impl File {
    fn new(name: &'static str, content: Value) -> Self {
        Self { name, content, over: None }
    }

    /// `own` is what the user's file holds.
    pub fn text(&self, own: Value) -> String {
        match &self.content {
            Value::String(text) => format!("{text}\n"),
            settings => format!("{}\n", laid_over(own, settings.clone())),
        }
    }
}

/// Objects are merged and lists are joined. For anything else `top` counts.
fn laid_over(base: Value, top: Value) -> Value {
    match (base, top) {
        (Value::Object(mut fields), Value::Object(top)) => {
            for (name, value) in top {
                let place = fields.entry(name).or_insert(Value::Null);
                *place = laid_over(place.take(), value);
            }
            Value::Object(fields)
        }
        (Value::Array(base), Value::Array(top)) => [base, top].concat().into(),
        (_, top) => top,
    }
}
