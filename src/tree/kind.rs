//! Tells a person's conversation from the side requests that agents make around it.

use serde_json::Value;

use super::{Clue, Path};
use crate::digest::Digest;
use crate::wire::{ChatRequest, Role};

/// A tool argument shorter than this is not a sub-agent's brief.
const SHORTEST_BRIEF: usize = 40;
/// A request for a title says so this early in one of its messages.
const OPENING_WORDS: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Chat,
    Title,
    SubAgent,
    /// An agent's request for a summary.
    Compaction,
    /// An agent's request to judge a transcript, as before it runs a tool.
    Check,
}

impl Kind {
    /// The clues by which a conversation's first request would be a sub-agent's.
    pub fn briefs_in(path: &Path, request: &ChatRequest) -> Vec<Clue> {
        let is_first = request.messages().iter().all(|message| message.role != Role::Assistant);
        let texts = request.messages().iter().filter(|_| is_first).map(|message| request.text_of(message));
        texts.map(|text| Self::brief(path, &text)).collect()
    }

    /// Judges the first request of a conversation. `is_briefed` says whether any of [`Self::briefs_in`] is known.
    pub fn of(request: &ChatRequest, is_briefed: bool) -> Self {
        if request.messages().iter().any(|message| message.role == Role::Assistant) {
            return Self::Chat;
        }
        let asks_for_title = |text: &str| {
            let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            let words: Vec<_> = words.take(OPENING_WORDS).map(str::to_ascii_lowercase).collect();
            let has = |stem: &str| words.iter().any(|word| word.starts_with(stem));
            has("title") && ["generat", "write", "creat", "suggest", "give", "summar"].into_iter().any(has)
        };
        let [first, last] = [0, request.messages().len() - 1].map(|at| &request.messages()[at]);
        let wants_only_title = || {
            let format: Value = request.get("response_format").unwrap_or_default();
            format["json_schema"]["schema"]["properties"].as_object().is_some_and(|fields| fields.keys().eq(["title"]))
        };
        // A person who pastes a transcript waits for a stream, and sets no stop sequence.
        let is_check = || {
            let is_a_programs = request.raw("stop").is_some() || !request.streams();
            let text = request.text_of(last);
            let after = text.split_once("<transcript>").and_then(|(_, rest)| rest.rsplit_once("</transcript>"));
            first.role == Role::System && is_a_programs && after.is_some()
        };
        if is_briefed {
            Self::SubAgent
        } else if request.has_tools() || first.is_command {
            Self::Chat
        } else if asks_for_title(&request.text_of(first)) || wants_only_title() {
            Self::Title
        } else if is_check() {
            Self::Check
        } else {
            Self::Chat
        }
    }

    /// The clues by which a sub-agent will be known, if one of this reply's tool calls starts one.
    pub fn briefs(path: &Path, reply: &Value) -> Vec<Clue> {
        let calls = reply["tool_calls"].as_array().into_iter().flatten();
        let arguments = calls.filter_map(|call| serde_json::from_str(call["function"]["arguments"].as_str()?).ok());
        let values = arguments.flat_map(serde_json::Map::<String, Value>::into_values);
        values
            .filter_map(|value| {
                value
                    .as_str()
                    .filter(|text| text.len() >= SHORTEST_BRIEF || text.trim_start().starts_with("::"))
                    .map(|text| Self::brief(path, text))
            })
            .collect()
    }

    /// The clue that this text was a tool call's argument.
    pub fn brief(path: &Path, text: &str) -> Clue {
        Clue(Digest::of_parts([path.root.0.as_ref(), text.trim().as_bytes()]))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Title => "title",
            Self::SubAgent => "sub-agent",
            Self::Compaction => "compaction",
            Self::Check => "check",
        }
    }
}
