//! Commands that a person types into an agent's chat box, and keepwarm's answers to them.

use serde_json::{Value, json};

use super::{text_of, typed};
use crate::digest::Digest;

/// Every answer starts with this, so it is known for one wherever it turns up again.
pub const SIGNATURE: &str = "[keepwarm] ";

const MARK: &str = "\n\n(ref ";

const NAMES: [&str; 17] = [
    "status", "compact", "undo", "redo", "tangent", "back", "rewind", "handoff", "pin", "unpin", "recall", "folds",
    "open", "tree", "goto", "why", "help",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub name: &'static str,
    pub argument: String,
}

impl Command {
    /// The name of a word that is nearly a command's. The argument is that command's name.
    pub const MISSPELT: &str = "?";

    /// Agents wrap what was typed, so this looks at the first text that is neither inside a tag nor an agent's marker.
    pub fn in_message(message: &Value) -> Option<Self> {
        let parts = message["content"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
        let mut texts = message["content"].as_str().into_iter().chain(parts);
        Self::in_text(texts.find(|text| !typed::is_agents(text))?)
    }

    /// The argument runs to the end of what was typed.
    pub fn in_text(text: &str) -> Option<Self> {
        let text = after_tags(text);
        // Some agents quote a prompt that was given on their command line.
        let quoted = text.strip_prefix("\"::").and_then(|inner| inner.strip_suffix('"'));
        let unquoted = quoted.map(|inner| inner.replace("\\\"", "\""));
        let rest = unquoted.as_deref().or(text.strip_prefix("::"))?;
        let (word, rest) = rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len()));
        match NAMES.into_iter().find(|name| name.eq_ignore_ascii_case(word)) {
            Some(name) => Some(Self { name, argument: typed::unwrapped(rest) }),
            None => Some(Self { name: Self::MISSPELT, argument: nearest(&word.to_ascii_lowercase())?.into() }),
        }
    }
}

/// One slip away, or two in a long name. Code can start with `::` too, so the word must be plain and begin alike.
fn nearest(word: &str) -> Option<&'static str> {
    let word = word.split_once('@').map_or(word.trim_end_matches(['.', '?', '!']), |(word, _)| word);
    let is_near = |name: &&str| {
        let slips = if name.len() > 6 && name.len() == word.len() { 2 } else { 1 };
        word.len() <= name.len() + 1 && word.starts_with(&name[..1]) && strsim::osa_distance(word, name) <= slips
    };
    NAMES.into_iter().find(is_near).filter(|_| word.bytes().all(|letter| letter.is_ascii_lowercase()))
}

/// Whether a user message is wholly inside tags or is a marker, and so was written by an agent or by keepwarm.
pub fn is_context(message: &Value) -> bool {
    let text = text_of(message);
    !text.is_empty() && (after_tags(&text).is_empty() || typed::is_marker(after_tags(&text)))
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
        check(json!("::compact keep B\r\n\r\nand C\r\n<a-note>\nx\n</a-note>"), Some(("compact", "keep B\n\nand C")));
        check(json!("::pin like\n<my-tag>\nx\n</my-tag>"), Some(("pin", "like\n<my-tag>\nx\n</my-tag>")));
        check(
            json!("::pin x\n<system-reminder>y</system-reminder>\n<ide_selection>z</ide_selection>"),
            Some(("pin", "x")),
        );
        check(json!("::undo."), Some((Command::MISSPELT, "undo")));
        check(json!("::pin use\n<b>bold</b>"), Some(("pin", "use\n<b>bold</b>")));
        check(json!("::pin\n<pasted_content id=1>\nx\n</pasted_content>"), Some(("pin", "x")));
        check(json!([part("[Request interrupted by user]\n"), part("::rewind 1")]), Some(("rewind", "1")));
        check(json!("::compcat now"), Some((Command::MISSPELT, "compact")));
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
        for text in ["::free p", "::pin()", "::before", "> ::undo", "```\n::undo\n```", "[a link]\n::undo"] {
            check(json!(text), None);
        }
    }
}
