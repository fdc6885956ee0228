//! What must hold of everything that reaches the engine.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde_json::Value;

use super::branch::TOOLS;
use super::engine::Upstream;
use super::marks::{IN_ASIDE, IN_DOCUMENT, IN_EDITOR, Mark, Marks, ON_CLOCK, marks_in, pin_text};

/// What one request of a client's allows and demands.
pub struct Expected {
    pub client: usize,
    pub allowed: HashSet<Mark>,
    pub had: HashSet<Mark>,
    pub required: Vec<Mark>,
    pub pins: Vec<Mark>,
    pub unpinned: Vec<Mark>,
    pub passing: BTreeMap<char, Mark>,
    pub tools: Vec<&'static str>,
    pub time: Option<Mark>,
    pub can_time_be_folded: bool,
    pub ends_with_prompt: bool,
    /// For a side request, only where its marks come from is checked.
    pub is_beside: bool,
}

pub struct Violation {
    pub kind: Wrong,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wrong {
    SharedConversation,
    OtherClientsMark,
    SiblingsMark,
    WithdrawnMark,
    LostPin,
    UnpinNotTold,
    LostMessage,
    StaleValue,
    OtherTools,
    UnpairedCall,
    BadAnswer,
}

pub type Checked<T = ()> = Result<T, Violation>;

pub fn ensure(holds: bool, kind: Wrong, detail: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(Violation { kind, detail: detail() }) }
}

impl Expected {
    pub fn check(&self, upstream: &Upstream, marks: &Marks) -> Checked {
        let read = marks_in(&upstream.text);
        let checked = self.check_origins(&read, marks).and_then(|()| check_calls(&upstream.messages));
        // A request for a summary may stop short. What it lacks shows once its summary is used.
        let checked = checked.and_then(|()| {
            if upstream.wants_summary || self.is_beside { Ok(()) } else { self.check_told(upstream, &read) }
        });
        checked.map_err(|Violation { kind, detail }| {
            let (number, sent) = (upstream.number, listed(&upstream.messages));
            Violation { kind, detail: format!("{detail}\nFor request {number}, the engine got:\n{sent}") }
        })
    }

    /// For the marks of any text that the model will read.
    pub fn check_origins(&self, read: &[&str], marks: &Marks) -> Checked {
        let strays = read.iter().copied().filter(|mark| !self.allowed.contains(*mark)).map(|mark| match () {
            () if self.had.contains(mark) => (Wrong::WithdrawnMark, mark),
            () if marks.owner(mark) == Some(self.client) => (Wrong::SiblingsMark, mark),
            () => (Wrong::OtherClientsMark, mark),
        });
        strays.min().map_or(Ok(()), |(kind, mark)| Err(Violation { kind, detail: format!("{mark} is there") }))
    }

    fn check_told(&self, upstream: &Upstream, read: &[&str]) -> Checked {
        let (text, present): (_, HashSet<_>) = (&upstream.text, read.iter().copied().collect());
        let is_pinned =
            |pin: &str| text.rfind(&pin_text(pin)).is_some_and(|at| !text[..at].ends_with("No longer pinned: "));
        for pin in &self.pins {
            ensure(is_pinned(pin), Wrong::LostPin, || format!("{pin} is not pinned"))?;
        }
        for pin in &self.unpinned {
            ensure(!is_pinned(pin), Wrong::UnpinNotTold, || format!("{pin} is still pinned"))?;
        }
        for mark in &self.required {
            ensure(present.contains(mark.as_str()), Wrong::LostMessage, || format!("{mark} is missing"))?;
        }
        self.check_tools(upstream)?;
        // Under a fold a line may be left out, and its change may wait for the next prompt.
        let may_be_folded = self.can_time_be_folded && upstream.has_fold();
        for (place, value) in self.passing.iter().chain(self.time.iter().map(|time| (&ON_CLOCK, time))) {
            let last = read.iter().copied().rfind(|mark| mark.starts_with(*place));
            let is_excused = match *place {
                ON_CLOCK => may_be_folded && (last.is_none() || !self.ends_with_prompt),
                IN_EDITOR | IN_DOCUMENT | IN_ASIDE => upstream.has_fold() && !self.ends_with_prompt,
                _ => false,
            };
            let detail = || format!("{last:?} is read last, in place of {value:?}");
            ensure(is_excused || last == Some(value), Wrong::StaleValue, detail)?;
        }
        Ok(())
    }

    /// The model can call the client's tools, and its list and the notes after that come to the same.
    fn check_tools(&self, Upstream { text, callable, listed, .. }: &Upstream) -> Checked {
        let quoted = Vec::from_iter(self.tools.iter().map(|name| format!("\"{name}\"")));
        ensure(*callable == quoted, Wrong::OtherTools, || format!("{callable:?} can be called"))?;
        for name in TOOLS {
            let added = text.rfind(&format!(r#"this tool too:\n{{\"name\":\"{name}\""#));
            let withdrawn = text.rfind(&format!("The tool {name} can no longer"));
            let is_known = if added == withdrawn { listed.contains(&format!("\"{name}\"")) } else { added > withdrawn };
            ensure(is_known == self.tools.contains(&name), Wrong::OtherTools, || format!("it is misled about {name}"))?;
        }
        Ok(())
    }
}

impl Upstream {
    pub fn has_fold(&self) -> bool {
        self.text.contains("[keepwarm] ")
    }

    pub fn has_note(&self) -> bool {
        self.text.contains("<keepwarm>")
    }
}

/// Each call's result comes before anything else does, and no other result comes.
fn check_calls(messages: &[Value]) -> Checked {
    let mut open: Vec<&Value> = Vec::new();
    for message in messages {
        if message["role"] == "tool" {
            let id = &message["tool_call_id"];
            ensure(open.contains(&id), Wrong::UnpairedCall, || format!("the result for {id} has no call"))?;
            open.retain(|call| *call != id);
        } else if open.is_empty() {
            open.extend(message["tool_calls"].as_array().into_iter().flatten().map(|call| &call["id"]));
        } else {
            break;
        }
    }
    ensure(open.is_empty(), Wrong::UnpairedCall, || format!("{open:?} have no result"))
}

/// One message a line, without the lines that only give it length.
pub fn listed(messages: &[Value]) -> String {
    let line = |(number, message): (usize, &Value)| {
        let lines = message["content"].as_str().unwrap_or_default().lines();
        let text: Vec<_> = lines.filter(|line| !line.starts_with("Rule ") && *line != "filler line").collect();
        let calls = message["tool_calls"].as_array().into_iter().flatten();
        let calls: String = calls.map(|call| format!(" {}", call["function"]["arguments"].as_str().unwrap())).collect();
        format!("{number:4} {}: {}{calls}\n", message["role"].as_str().unwrap(), text.join(" | "))
    };
    messages.iter().enumerate().map(line).collect()
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.detail)
    }
}
