//! Plainer forms for messages that an engine refuses. What is in a history comes back in every later request, so a
//! refusal that stood would end the session for good.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::{text_of, untrimmed_text};

/// llama-server answers 500 for what it cannot read, as for its own failures, so only its words tell the two apart.
static OF_MEDIA: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^.{0,80}(image|audio|video|modal|\bur[il]s?\b|base64|download|GET request|https)"));
static OF_FORM: LazyLock<Regex> =
    LazyLock::new(|| pattern("parse messages|parse error|call arguments|jinja|template|while executing"));
static OF_ORDER: LazyLock<Regex> = LazyLock::new(|| pattern("role|alternat|system message|user query"));

/// In the order in which they are tried, which is that of what they lose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Remedy {
    /// Calls, results and parts in the one shape that every engine reads.
    Form,
    /// A system message after the first reply or prompt becomes a tagged user message.
    LateSystem,
    /// A sentence for every attachment but an inline PNG or JPEG image.
    UnusualMedia,
    Media,
    /// Filler between messages of one side. It is the view's work, as it changes no message.
    Alternation,
}

impl Remedy {
    pub const ALL: [Self; 5] = [Self::Form, Self::LateSystem, Self::UnusualMedia, Self::Media, Self::Alternation];

    /// Whether a refusal could be for what this mends.
    pub fn fits(self, status: u16, complaint: &str) -> bool {
        let is_requests_fault = matches!(status, 400 | 415 | 422);
        (is_requests_fault || status == 500)
            && match self {
                Self::Form => is_requests_fault || OF_FORM.is_match(complaint),
                Self::UnusualMedia | Self::Media => is_requests_fault || OF_MEDIA.is_match(complaint),
                Self::LateSystem | Self::Alternation => OF_ORDER.is_match(complaint),
            }
    }

    /// Gives what it has changed, in words. `is_called` says whether a call comes before the message and its fellows.
    pub fn apply(self, message: &mut Value, is_called: bool) -> Vec<String> {
        match self {
            Self::Form => [plain_calls(message), plain_content(message), plain_result(message, is_called)]
                .into_iter()
                .flatten()
                .map(Into::into)
                .collect(),
            Self::LateSystem if matches!(message["role"].as_str(), Some("system" | "developer")) => {
                *message = json!({"role": "user", "content": reminder(&text_of(message))});
                vec!["a late system message goes as a user's".into()]
            }
            Self::UnusualMedia => without_media(message, |part| !is_usual(part)),
            Self::Media => without_media(message, |_| true),
            Self::LateSystem | Self::Alternation => Vec::new(),
        }
    }
}

/// What the model reads in place of something, such as "a PDF".
pub fn stand_in_for(what: &str, name: Option<&str>) -> String {
    let name = name.filter(|name| !name.is_empty()).map(|name| format!(" ({name})")).unwrap_or_default();
    format!("[keepwarm] There was {what} here{name}, which this engine cannot read.")
}

pub fn reminder(text: &str) -> String {
    format!("<system-reminder>\n{text}\n</system-reminder>")
}

/// Templates take a call's arguments apart, so they must be an object.
pub fn is_object(arguments: &str) -> bool {
    matches!(serde_json::from_str(arguments), Ok(Value::Object(_)))
}

/// Arguments that are no object, as one.
pub fn as_object(arguments: &str) -> Value {
    match serde_json::from_str(arguments) {
        Ok(object @ Value::Object(_)) => object,
        _ if arguments.trim().is_empty() => json!({}),
        _ => json!({"INVALID_JSON": arguments}),
    }
}

fn plain_calls(message: &mut Value) -> Option<&'static str> {
    let mut change = None;
    for call in message.get_mut("tool_calls")?.as_array_mut()?.iter_mut().filter(|call| call.is_object()) {
        if let Some(Value::Object(custom)) = call.as_object_mut()?.shift_remove("custom") {
            let arguments = json!({"input": custom.get("input")}).to_string();
            (call["type"], call["function"]) =
                ("function".into(), json!({"name": custom.get("name"), "arguments": arguments}));
            change = Some("a custom tool's call goes as a function's");
        } else if let Some(arguments) = call["function"]["arguments"].as_str().filter(|text| !is_object(text)) {
            call["function"]["arguments"] = as_object(arguments).to_string().into();
            change = Some("a call's broken arguments go as a quoted text");
        }
    }
    change
}

fn plain_content(message: &mut Value) -> Option<&'static str> {
    let mut change = None;
    for part in message.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(refusal) = part["refusal"].as_str() {
            (*part, change) = (json!({"type": "text", "text": refusal}), Some("a refusal goes as text"));
        }
    }
    let has_parts = message["content"].as_array().is_some_and(|parts| parts.iter().any(|part| part["type"] != "text"));
    if message["tool_calls"].get(0).is_none() && !has_parts && untrimmed_text(message).is_empty() {
        let call = message["function_call"].is_object().then(|| format!("I called {}.", message["function_call"]));
        let said = message["refusal"].as_str().map(String::from).or(call);
        message["content"] = said.unwrap_or("(Nothing.)".into()).into();
        message.as_object_mut()?.shift_remove("tool_calls");
        change = Some("a message with no text is given one");
    }
    change
}

fn plain_result(message: &mut Value, is_called: bool) -> Option<&'static str> {
    (message["role"] == "function" || (message["role"] == "tool" && !is_called)).then_some(())?;
    let media = message["content"].as_array().into_iter().flatten().filter(|part| part["type"] != "text");
    let text = json!({"type": "text", "text": format!("<tool-result>\n{}\n</tool-result>", text_of(message))});
    *message = json!({"role": "user", "content": Vec::from_iter([&text].into_iter().chain(media))});
    Some("a result with no call goes as a user's message")
}

fn without_media(message: &mut Value, is_meant: impl Fn(&Value) -> bool) -> Vec<String> {
    let parts = message.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten();
    let media = parts.filter(|part| part.is_object() && !part["text"].is_string() && !part["refusal"].is_string());
    let replace = |part: &mut Value| {
        let kind = part["type"].as_str().unwrap_or_default();
        let kinds = [("image", "an image"), ("audio", "a sound clip"), ("video", "a video")];
        let what = kinds.into_iter().find(|(word, _)| kind.contains(word)).map_or("a file", |(_, what)| what);
        *part = json!({"type": "text", "text": stand_in_for(what, part["file"]["filename"].as_str())});
        format!("{what} left out, as the engine refused it")
    };
    media.filter(|part| is_meant(part)).map(replace).collect()
}

/// By the first bytes of its data too, in base64.
fn is_usual(part: &Value) -> bool {
    let data = part["image_url"]["url"].as_str().and_then(|url| url.strip_prefix("data:image/")?.split_once(','));
    data.is_some_and(|(_, data)| data.starts_with("iVBORw0KGgo") || data.starts_with("/9j/"))
}

fn pattern(words: &str) -> Regex {
    Regex::new(&format!("(?i){words}")).expect("it is valid")
}

#[cfg(test)]
mod tests {
    use super::Remedy::*;
    use super::*;

    #[test]
    fn an_engines_own_failure_is_not_blamed_on_the_history() {
        let fitting =
            |status, complaint| Vec::from_iter(Remedy::ALL.into_iter().filter(|one| one.fits(status, complaint)));
        assert_eq!(fitting(500, "Compute error."), []);
        assert_eq!(fitting(401, "Wrong key for this image"), []);
        assert_eq!(fitting(500, "image input is not supported"), [UnusualMedia, Media]);
        assert_eq!(fitting(500, "Jinja Exception: roles must alternate"), [Form, LateSystem, Alternation]);
        assert_eq!(fitting(400, "Expecting value"), [Form, UnusualMedia, Media]);
    }

    #[test]
    fn broken_arguments_are_quoted_and_whole_ones_keep_their_bytes() {
        let call = |arguments| json!({"type": "function", "function": {"name": "f", "arguments": arguments}});
        let mut reply = json!({"role": "assistant", "tool_calls": (["{ \"a\": 1}", "", "{\"a\":"].map(call))});
        assert_eq!(Form.apply(&mut reply, false).len(), 1);
        assert_eq!(reply["tool_calls"], json!(["{ \"a\": 1}", "{}", r#"{"INVALID_JSON":"{\"a\":"}"#].map(call)));
        assert!(Form.apply(&mut reply, false).is_empty());
    }

    #[test]
    fn a_usual_image_outlasts_the_other_attachments() {
        let image = |url| json!({"type": "image_url", "image_url": {"url": url}});
        let (png, file) =
            (image("data:image/png;base64,iVBORw0KGgoA"), json!({"type": "file", "file": {"filename": "a.pdf"}}));
        let mut prompt = json!({"role": "user", "content": [png, image("data:image/png;base64,AAAA"), file]});
        assert_eq!(UnusualMedia.apply(&mut prompt, false).len(), 2);
        assert_eq!(prompt["content"][0], png);
        assert!(text_of(&prompt).ends_with("There was a file here (a.pdf), which this engine cannot read."));
        assert_eq!(Media.apply(&mut prompt, false), ["an image left out, as the engine refused it"]);
    }
}
