//! What the model is told when the tools that it has read stay in the prompt although the client has changed them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::rules::spelling::bare;
use super::update::Subject;
use super::withdrawal::is_masked;
use super::{Patterns, Update};
use crate::digest::Digest;
use crate::wire::ChatRequest;

/// What the model must be told beyond `told`, at this position. `None` if the new tools must go in the old ones' place.
pub fn updates(
    old: &ChatRequest,
    new: &ChatRequest,
    told: &[Arc<Update>],
    at: usize,
    patterns: &Patterns,
) -> Option<Vec<Update>> {
    let told: HashMap<_, _> = told.iter().filter_map(|update| update.tool()).collect();
    if told.is_empty() && old.tools() == new.tools() {
        return Some(Vec::new());
    }
    let (old, new) = (by_name(old)?, by_name(new)?);
    let state = |tool: Option<&Value>| tool.map(|tool| Digest::of(bare(tool.clone(), &[]).to_string()));
    let mut names = Vec::from_iter(new.keys().chain(old.keys()).map(String::as_str).chain(told.keys().copied()));
    names.sort_unstable();
    names.dedup();
    let mut updates = Vec::new();
    for name in names {
        let (read, tool) = (old.get(name), new.get(name));
        let known = told.get(name).copied().unwrap_or_else(|| state(read));
        let text = match tool {
            _ if known == state(tool) => continue,
            None => format!("The tool {name} can no longer be called."),
            Some(tool) if known.is_none() => format!("You can now call this tool too:\n{tool}"),
            Some(tool) => {
                let parts = differences("", read.unwrap_or_default(), tool).join("\n");
                let is_masked = is_masked(&read.map(Value::to_string).unwrap_or_default(), &tool.to_string());
                if is_masked || parts.lines().any(|line| patterns.names_workplace(line)) {
                    return None;
                }
                let whole = format!("The tool {name} has changed, and is now:\n{tool}");
                // A difference from the first text would leave an earlier note standing.
                let is_short = !told.contains_key(name) && (1..whole.len() / 2).contains(&parts.len());
                if is_short {
                    format!("The tool {name} has changed since it was first written.\n{parts}")
                } else {
                    whole
                }
            }
        };
        updates.push(Update { at, place: None, subject: Subject::Tool(name.into(), state(tool)), text });
    }
    Some(updates)
}

/// Between two forms of the part of a tool at this path, in words.
fn differences(path: &str, old: &Value, new: &Value) -> Vec<String> {
    match (old, new) {
        _ if old == new => Vec::new(),
        (Value::Object(old), Value::Object(new)) => {
            let at = |key: &str| if path.is_empty() { key.into() } else { format!("{path}.{key}") };
            let gone = old.keys().filter(|key| !new.contains_key(*key)).map(|key| format!("Its {} is gone.", at(key)));
            let changed =
                new.iter().flat_map(|(key, new)| differences(&at(key), old.get(key).unwrap_or_default(), new));
            gone.chain(changed).collect()
        }
        (Value::String(old), Value::String(new)) if old.contains('\n') => {
            let only_in = |one: &str, other: &str| {
                let other: HashSet<_> = other.lines().collect();
                String::from_iter(one.lines().filter(|line| !other.contains(line)).flat_map(|line| ["\n", line]))
            };
            let parts = [("gained", only_in(new, old)), ("lost", only_in(old, new))];
            let parts = parts.iter().filter(|(_, lines)| !lines.is_empty());
            let parts = Vec::from_iter(parts.map(|(verb, lines)| format!("Its {path} has {verb}:{lines}")));
            if parts.is_empty() { vec![format!("Its {path} is now:\n{new}")] } else { parts }
        }
        _ => vec![format!("Its {path} is now {new}")],
    }
}

/// Each tool's function. `None` if any has no name of its own.
fn by_name(request: &ChatRequest) -> Option<BTreeMap<String, Value>> {
    let (tools, mut named) = (request.get::<Vec<Value>>("tools")?, BTreeMap::new());
    for mut tool in tools {
        let function = tool.get_mut("function")?.take();
        named.insert(function["name"].as_str()?.to_owned(), function).is_none().then_some(())?;
    }
    Some(named)
}
