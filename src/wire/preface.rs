//! Words of keepwarm's own before the model's, in one reply. The client echoes them, and they are taken out again.

use bytes::Bytes;
use serde_json::{Value, json};

use super::command::SIGNATURE;
use super::{ChatRequest, Role, json_array};
use crate::digest::Digest;

/// After the words, and before their check. By that it is known wherever it stands, and no other text passes for one.
const END: &str = " (note ";

pub fn written(words: &str) -> String {
    format!("{SIGNATURE}{words}{END}{})\n\n", check(words))
}

/// Whether a reply to this request is free text, which a person reads.
pub fn has_room(request: &ChatRequest) -> bool {
    let is_given =
        |name: &&str| request.get::<Value>(name).is_some_and(|form| !form.is_null() && form["type"] != "text");
    let is_forced =
        request.get::<Value>("tool_choice").is_some_and(|choice| choice.is_object() || choice == "required");
    let is_prefilled = request.messages().last().is_some_and(|last| last.role == Role::Assistant);
    !["response_format", "json_schema", "grammar", "regex", "ebnf", "structured_outputs"].iter().any(is_given)
        && !is_forced
        && !is_prefilled
        && request.choices() == 1
}

/// A whole response with the preface.
pub fn before_whole(preface: &str, page: &[u8]) -> Option<Bytes> {
    let mut page: Value = serde_json::from_slice(page).ok()?;
    let message = page.pointer_mut("/choices/0/message").filter(|message| message.is_object())?;
    message["content"] = [preface, message["content"].as_str().unwrap_or_default()].concat().into();
    Some(page.to_string().into())
}

/// The data of an event with the preface, if the reply proper begins with this one. Reasoning comes before.
pub fn before_event(preface: &str, data: &[u8]) -> Option<Value> {
    let mut page: Value = serde_json::from_slice(data).ok()?;
    let (choice, delta) = (&page["choices"][0], &page["choices"][0]["delta"]);
    let has_text = delta["content"].as_str().is_some_and(|text| !text.is_empty());
    (has_text || delta["tool_calls"].get(0).is_some() || choice["finish_reason"].is_string()).then_some(())?;
    page["choices"] = json!([{"index": 0, "delta": {"content": preface}, "finish_reason": null}]);
    page.as_object_mut()?.retain(|name, _| !matches!(name.as_str(), "usage" | "timings"));
    Some(page)
}

/// The body without any, if it has one. A person may quote one in a chat; where there is no reply and no tool, it is
/// in an agent's transcript.
pub fn taken_from(request: &ChatRequest) -> Option<Bytes> {
    let messages = request.messages();
    messages.iter().any(|message| message.has_preface).then_some(())?;
    let is_flat = !request.has_tools() && messages.iter().all(|message| message.role != Role::Assistant);
    let bare =
        messages.iter().map(|message| match message.has_preface && (is_flat || message.role == Role::Assistant) {
            true => Bytes::from(without(request.value_of(message)).to_string()),
            false => request.body().slice_ref(request.bytes_of(message)),
        });
    Some(request.with_fields(&[("messages", json_array(bare))]))
}

pub fn without(mut message: Value) -> Value {
    let texts = match message.get_mut("content") {
        Some(Value::Array(parts)) => parts.iter_mut().filter_map(|part| part.get_mut("text")).collect(),
        text => Vec::from_iter(text),
    };
    for text in texts {
        while let Some(rest) = text.as_str().and_then(|text| find(text).map(|(before, after)| [before, after].concat()))
        {
            *text = rest.into();
        }
    }
    message
}

/// The text before the first, and after it.
pub(super) fn find(text: &str) -> Option<(&str, &str)> {
    /// The words may quote other answers, but hardly this many.
    const MOST_TRIES: usize = 16;

    text.contains(SIGNATURE).then_some(())?;
    text.match_indices(END).find_map(|(end, _)| {
        let (given, after) = text[end + END.len()..].split_at_checked(check("").len())?;
        let after = after.strip_prefix(')').filter(|_| given.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
        let mut starts = text[..end].rmatch_indices(SIGNATURE).take(MOST_TRIES).map(|(start, _)| start);
        let start = starts.find(|start| check(&text[start + SIGNATURE.len()..end]) == given)?;
        Some((&text[..start], after.strip_prefix("\n\n").unwrap_or(after)))
    })
}

/// Clients may change the white space.
fn check(words: &str) -> String {
    Digest::of_parts(words.split_whitespace()).short()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bare(messages: Value, tools: Value) -> Value {
        let request = ChatRequest::parse(json!({"messages": messages, "tools": tools}).to_string()).unwrap();
        serde_json::from_slice::<Value>(&taken_from(&request).unwrap_or(request.body().clone())).unwrap()["messages"]
            .take()
    }

    #[test]
    fn it_is_taken_from_replies_and_transcripts_and_nothing_else_is() {
        let (line, say) = (
            written("Found [keepwarm] twice (note 12345678)\nhere."),
            |role, text: &str| json!({"role": role, "content": text}),
        );
        let forged = line.replace("twice", "thrice");
        let echoes = [line.clone() + "Done.", line.trim().replace('\n', "\r\n"), forged.clone()];
        let chat = [say("user", &line)].into_iter().chain(echoes.iter().map(|echo| say("assistant", echo)));
        let expected = [say("user", &line), say("assistant", "Done."), say("assistant", ""), say("assistant", &forged)];
        assert_eq!(bare(chat.collect(), json!([])), json!(expected));

        let transcript = json!([say("user", &format!("A: {line}Done.\nA: {line}Too."))]);
        assert_eq!(bare(transcript.clone(), json!([])), json!([say("user", "A: Done.\nA: Too.")]));
        assert_eq!(bare(transcript.clone(), json!([{}])), transcript);
    }
}
