//! Where a prompt first parts from an earlier one, as a few lines that a person can read.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tree::MissReason;
use crate::wire::{ChatRequest, Message, Role, searchable};

const MOST_LINES: usize = 4;
/// Bytes shown of a line, and how many of them come before the first that differs.
const WIDTH: usize = 160;
const LEAD: usize = 50;

/// Stored as JSON, so its shape is part of the stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Difference {
    /// Such as "the system prompt, line 12".
    pub place: String,
    pub before: String,
    pub after: String,
}

impl Difference {
    /// With the reason that it gives for a miss. A history that only ends otherwise is a branch, and no difference.
    pub fn between(old: &ChatRequest, new: &ChatRequest) -> Option<(MissReason, Self)> {
        let [a, b] = [old, new];
        let head = |request: &ChatRequest| texts(request, request.system(), searchable);
        let found = |reason, difference: Option<Self>| Some((reason, difference?));
        found(MissReason::ToolsChanged, (a.tools() != b.tools()).then(|| Self::in_tools(a, b)).flatten())
            .or_else(|| found(MissReason::HeadChanged, Self::in_texts("the system prompt", &head(a), &head(b))))
            .or_else(|| found(MissReason::HistoryEdited, Self::in_history(a, b, |message| message.meaning)))
            .or_else(|| found(MissReason::HeadChanged, Self::in_texts("the options", &options(a), &options(b))))
            .or_else(|| found(MissReason::HistoryEdited, Self::in_history(a, b, |message| message.spelling)))
    }

    /// Between the reply at this position as the engine wrote it, and as it has come back.
    pub fn in_reply(at: usize, written: &Value, echo: &Value) -> Option<Self> {
        Self::in_texts(&format!("message {}", at + 1), &searchable(written), &searchable(echo))
    }

    /// The reasoning that a template dropped, when the newest user message ended a tool loop.
    pub fn dropped_reasoning(old: &ChatRequest) -> Option<Self> {
        let newest = old.history().iter().enumerate().rev().skip_while(|(_, message)| message.role != Role::User);
        let before = newest.skip_while(|(_, message)| message.role == Role::User);
        let open = before.take_while(|(_, message)| message.role != Role::User);
        let (at, first) = open.filter(|(_, message)| message.has_reasoning).last()?;
        let text = searchable(&old.value_of(first));
        let before = clip(text.lines().next()?, 0);
        Some(Self { place: format!("message {}, as the template writes it", at + 1), before, after: String::new() })
    }

    fn in_tools(old: &ChatRequest, new: &ChatRequest) -> Option<Self> {
        let [old, new] = [old, new].map(|request| request.get::<Vec<Value>>("tools").unwrap_or_default());
        let name = |tool: &Value| tool["function"]["name"].as_str().unwrap_or("?").to_owned();
        let [before, after] = [&old, &new].map(|tools| tools.iter().map(name).collect::<Vec<_>>().join("\n"));
        Self::in_texts("the list of tools", &before, &after).or_else(|| {
            let spread = |tool: &Value| format!("{tool:#}").replace("\\n", "\n");
            let mut pairs = old.iter().zip(&new);
            pairs.find_map(|(a, b)| Self::in_texts(&format!("the tool {}", name(a)), &spread(a), &spread(b)))
        })
    }

    fn in_history<T: PartialEq>(old: &ChatRequest, new: &ChatRequest, key: fn(&Message) -> T) -> Option<Self> {
        let answered = new.history().iter().rposition(|message| message.role == Role::Assistant)?;
        let mut pairs = old.history().iter().zip(&new.history()[..=answered]).enumerate();
        let (at, (a, b)) = pairs.find(|(_, (a, b))| key(a) != key(b))?;
        let (place, a, b) = (format!("message {}", at + 1), std::slice::from_ref(a), std::slice::from_ref(b));
        Self::in_texts(&place, &texts(old, a, searchable), &texts(new, b, searchable)).or_else(|| {
            Self::in_texts(
                &format!("the JSON of {place}"),
                &texts(old, a, Value::to_string),
                &texts(new, b, Value::to_string),
            )
        })
    }

    fn in_texts(name: &str, old: &str, new: &str) -> Option<Self> {
        let start = old.lines().zip(new.lines()).take_while(|(a, b)| a == b).count();
        let [old, new] = [old, new].map(|text| Vec::from_iter(text.lines().skip(start).take(2 * MOST_LINES + 1)));
        // The change ends at the nearest line that both have again.
        let near = (0..=2 * MOST_LINES).flat_map(|sum| (0..=sum).map(move |lost| (lost, sum - lost)));
        let is_end = |(lost, gained): &(usize, usize)| {
            let (a, b) = (old.get(*lost), new.get(*gained));
            a == b && a.is_none_or(|line| !line.trim().is_empty())
        };
        let (lost, gained) = near.into_iter().find(is_end).unwrap_or((MOST_LINES, MOST_LINES));
        let column = old.first().zip(new.first()).filter(|_| lost > 0 && gained > 0);
        let column = column.map_or(0, |(a, b)| a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count());
        let shown = |lines: &[&str], count: usize| {
            let lines = lines.iter().take(count.min(MOST_LINES)).enumerate();
            lines.map(|(index, line)| clip(line, if index == 0 { column } else { 0 })).collect::<Vec<_>>().join("\n")
        };
        let place = format!("{name}, line {}", start + 1);
        (lost + gained > 0).then(|| Self { place, before: shown(&old, lost), after: shown(&new, gained) })
    }
}

fn texts(request: &ChatRequest, messages: &[Message], text: fn(&Value) -> String) -> String {
    messages.iter().map(|message| text(&request.value_of(message))).collect::<Vec<_>>().join("\n")
}

fn options(request: &ChatRequest) -> String {
    request.template_options().map(|(name, raw)| format!("{name}: {}\n", String::from_utf8_lossy(raw))).collect()
}

/// The part of a line around this byte.
fn clip(line: &str, column: usize) -> String {
    let start = if line.len() > WIDTH { line.floor_char_boundary(column.saturating_sub(LEAD)) } else { 0 };
    let end = line.floor_char_boundary(start + WIDTH);
    [if start > 0 { "…" } else { "" }, &line[start..end], if end < line.len() { "…" } else { "" }].concat()
}
