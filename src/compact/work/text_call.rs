//! Calls that a model writes into its reply's text, for agents that use no tool API.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::call::Call;

/// Each costs a pass over the text.
const MOST_TAGS: usize = 64;
/// Such an agent stops the model after a call, so little follows that.
const LONGEST_AFTER: usize = 200;
const THINKING: [&str; 4] = ["think", "thinking", "thought", "reasoning"];

/// A tag, and the name in `<function=NAME>` or `<invoke name="NAME">`.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)<([\w:]+)(?:=([\w.-]+)| name="([\w.-]+)"(?u:[^<>]*))?>"#).expect("it is valid")
});

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// In tags or as JSON, as no answer to a person is.
    Spelt,
    Fenced,
}

pub fn calls_in(reply: &str) -> Vec<Call> {
    found_in(reply).map(|(_, calls)| calls).unwrap_or_default()
}

pub fn form_of(reply: &str) -> Option<Form> {
    found_in(reply).map(|(form, _)| form)
}

fn found_in(reply: &str) -> Option<(Form, Vec<Call>)> {
    let is_late = |end: &usize| reply.len() - end <= LONGEST_AFTER;
    let (fence, tag) = (reply.rfind("```").filter(is_late), reply.rfind("</").filter(is_late));
    if tag > fence {
        let is_tool = |name: &str, inside: &str| {
            !THINKING.contains(&name)
                && (name.contains('_')
                    || (reply.ends_with('>') && inside.contains("</"))
                    || inside.contains("<parameter"))
        };
        let elements = elements(reply).into_iter().filter(|(name, inside)| is_tool(name, inside));
        let calls = Vec::from_iter(elements.flat_map(|(name, inside)| in_tag(name, inside)));
        return (!calls.is_empty()).then_some((Form::Spelt, calls));
    }
    let fenced = fence.and_then(|end| reply[..end].rsplit_once("```")?.1.split_once('\n'));
    let (language, text) = fenced.unwrap_or(("json", reply));
    match language.trim() {
        "json" => Some((if fenced.is_some() { Form::Fenced } else { Form::Spelt }, vec![in_json(text)?])),
        shell if shell.is_empty() || shell.contains("sh") => Some((Form::Fenced, vec![running("shell", text)])),
        _ => None,
    }
}

/// What the person said in a result, where an agent passes that on as the answer to a call.
pub fn persons_words(result: &str) -> Vec<&str> {
    let between = |tag| Some(result.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0.trim());
    ["feedback", "answer", "user_message", "task"].into_iter().filter_map(between).collect()
}

fn in_tag(name: &str, inside: &str) -> Vec<Call> {
    let parts = if inside.trim_start().starts_with('<') { elements(inside) } else { Vec::new() };
    let is_wrapper = name.contains("call");
    if parts.is_empty() {
        return Vec::from_iter(if is_wrapper { in_json(inside) } else { Some(running(name, inside)) });
    } else if is_wrapper {
        return parts.into_iter().map(|(name, inside)| with_arguments(name, elements(inside))).collect();
    }
    vec![with_arguments(name, parts)]
}

fn with_arguments(name: &str, parts: Vec<(&str, &str)>) -> Call {
    let mut call = Call::new(name);
    for (key, text) in parts {
        let nested = if matches!(key, "args" | "file") { elements(text) } else { Vec::new() };
        match nested.is_empty() {
            true => call.add(key, text.trim_matches('\n')),
            false => nested.into_iter().for_each(|(key, text)| call.add(key, text.trim_matches('\n'))),
        }
    }
    call
}

fn in_json(text: &str) -> Option<Call> {
    let object: Value = serde_json::from_str(text).ok().filter(Value::is_object)?;
    let mut call = Call::new(["name", "tool", "action"].iter().find_map(|key| object[key].as_str()).unwrap_or("shell"));
    call.add_all("", &object);
    ["arguments", "args", "parameters", "command", "commands"]
        .iter()
        .any(|key| object.get(key).is_some())
        .then_some(call)
}

fn running(name: &str, command: &str) -> Call {
    let mut call = Call::new(name);
    call.add("command", command.trim());
    call
}

/// The outermost ones, each with its name and what is inside it.
fn elements(mut text: &str) -> Vec<(&str, &str)> {
    let mut found = Vec::new();
    for _ in 0..MOST_TAGS {
        let Some(opening) = OPENING.captures(text) else { break };
        let name = [2, 3, 1].into_iter().find_map(|group| opening.get(group)).map_or("", |name| name.as_str());
        text = &text[opening.get_match().end()..];
        if let Some((inside, rest)) = text.split_once(&format!("</{}>", &opening[1])) {
            found.push((name, inside));
            text = rest;
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_of_writing_a_call_is_read() {
        for (reply, expected) in [
            ("So.\n<function=read>\n<parameter=file_path>a.rs</parameter>\n</function>", "read filepath=a.rs"),
            ("<thinking>Hm.</thinking>\n<read_file>\n<path>a.rs</path>\n</read_file>", "read_file path=a.rs"),
            (
                r#"<calls><invoke name="read"><parameter name="path">a.rs</parameter></invoke></calls>"#,
                "read path=a.rs",
            ),
            (r#"<tool_call>{"name": "read", "arguments": {"path": "a.rs"}}</tool_call>"#, "read name=read path=a.rs"),
            ("<execute_bash>\nls -l\n</execute_bash>", "execute_bash command=ls -l"),
            ("I will look.\n```bash\nls -l\n```", "shell command=ls -l"),
            ("Make it <b>bold</b>", ""),
            ("Like so:\n```rust\nfn a() {}\n```", ""),
        ] {
            let words = calls_in(reply).into_iter().flat_map(|call| {
                [call.name].into_iter().chain(call.arguments.into_iter().map(|(key, text)| format!("{key}={text}")))
            });
            assert_eq!(Vec::from_iter(words).join(" "), expected);
        }
    }
}
