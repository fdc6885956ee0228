//! Commands that a person types into an agent's chat box, and keepwarm's answers to them.

use serde_json::{Value, json};

use super::text_of;
use crate::digest::Digest;

/// Every answer starts with this, so it is known for one wherever it turns up again.
pub const SIGNATURE: &str = "[keepwarm] ";

const MARK: &str = "\n\n(ref ";

const NAMES: [&str; 13] = [
    "status", "compact", "undo", "redo", "tangent", "back", "rewind", "handoff", "pin", "unpin", "recall", "folds",
    "open",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub name: &'static str,
    pub argument: String,
}

impl Command {
    /// Agents wrap what was typed, so this looks at the first text that is not inside a tag. The argument ends with
    /// that text or at a blank line.
    pub fn in_message(message: &Value) -> Option<Self> {
        let parts = message["content"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
        let typed =
            message["content"].as_str().into_iter().chain(parts).map(after_tags).find(|text| !text.is_empty())?;
        // Some agents quote a prompt that was given on their command line.
        let quoted = typed.strip_prefix("\"::").and_then(|inner| inner.strip_suffix('"'));
        let unquoted = quoted.map(|inner| inner.replace("\\\"", "\""));
        let rest = unquoted.as_deref().or(typed.strip_prefix("::"))?;
        let (word, rest) = rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len()));
        let name = NAMES.into_iter().chain(["help"]).find(|name| name.eq_ignore_ascii_case(word))?;
        let lines = rest.lines().enumerate().take_while(|(index, line)| *index == 0 || !line.trim().is_empty());
        Some(Self { name, argument: lines.flat_map(|(_, line)| [line, "\n"]).collect::<String>().trim().into() })
    }
}

/// Whether a user message is wholly inside tags, and so was written by an agent or by keepwarm.
pub fn is_context(message: &Value) -> bool {
    let text = text_of(message);
    !text.is_empty() && after_tags(&text).is_empty()
}

/// The text without the whole `<tag>…</tag>` blocks at its start.
pub fn after_tags(mut text: &str) -> &str {
    loop {
        text = text.trim();
        let name =
            text.strip_prefix('<').and_then(|rest| rest.split(['>', ' ', '\n']).next()).filter(|name| !name.is_empty());
        match name.and_then(|name| text.split_once(&format!("</{name}>"))) {
            Some((_, rest)) => text = rest,
            None => return text,
        }
    }
}

/// Whether an answer ends with a mark, which those of version 1 lack.
pub(super) fn is_marked(answer: &str) -> bool {
    answer.rsplit_once(MARK).is_some_and(|(_, mark)| mark.len() == Digest::default().short().len() + 1)
}

/// The answer to a command. The same words are said on many branches, so its mark is what tells it from the others.
pub fn own_reply(
    model: &str,
    (text, mark): (&str, Digest),
    prompt_tokens: usize,
    streams: bool,
    now: f64,
) -> Vec<Value> {
    written_reply(model, (&format!("{SIGNATURE}{text}{MARK}{})", mark.short()), false), prompt_tokens, streams, now)
}

/// A reply with this text, which may have been cut off: the whole response, or the data of a stream's events.
pub fn written_reply(
    model: &str,
    (text, is_cut): (&str, bool),
    prompt_tokens: usize,
    streams: bool,
    now: f64,
) -> Vec<Value> {
    let ending = if is_cut { "length" } else { "stop" };
    let generated = text.len().div_ceil(4);
    let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": generated, "total_tokens": prompt_tokens + generated});
    let id = format!("chatcmpl-{}", Digest::random());
    let page = |object: &str, choice: Value, usage: &Value| json!({"id": id, "object": object, "created": now as u64, "model": model, "choices": [choice], "usage": usage});
    let message = json!({"role": "assistant", "content": text});
    if !streams {
        return vec![page("chat.completion", json!({"index": 0, "message": message, "finish_reason": ending}), &usage)];
    }
    vec![
        page("chat.completion.chunk", json!({"index": 0, "delta": message, "finish_reason": null}), &Value::Null),
        page("chat.completion.chunk", json!({"index": 0, "delta": {}, "finish_reason": ending}), &usage),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(content: Value, expected: Option<(&str, &str)>) {
        let found = Command::in_message(&json!({"role": "user", "content": content}));
        assert_eq!(found.as_ref().map(|command| (command.name, command.argument.as_str())), expected, "{content}");
    }

    #[test]
    fn a_command_is_found_inside_an_agents_wrapping() {
        let part = |text: &str| json!({"type": "text", "text": text});
        check(json!(" ::status\n"), Some(("status", "")));
        check(json!("::compact keep B\r\nand C\r\n\r\nadded by the agent"), Some(("compact", "keep B\nand C")));
        check(json!("\"::pin use tabs\""), Some(("pin", "use tabs")));
        check(json!(r#""::pin say \"no\" more""#), Some(("pin", "say \"no\" more")));
        check(json!([part("<note a=1>::undo</note>"), part("::back 2"), part("more")]), Some(("back", "2")));
        check(json!("<note>x</note>\n::redo"), Some(("redo", "")));
    }

    #[test]
    fn other_text_is_ordinary() {
        for text in
            ["::std::mem::swap fails", "::compactly", "try ::compact", "hi\n::undo", "<note>::undo</note>", "::"]
        {
            check(json!(text), None);
        }
    }
}
