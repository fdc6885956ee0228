//! Asks for a summary by appending to the prompt that the engine has cached.

use serde_json::{Value, json};

use crate::config::Strategy;
use crate::wire::{ChatRequest, Habits, Reply, Role, note};

const SUMMARY: &str = "\
Older messages are about to be replaced by notes that you write now, and you will carry on from those notes alone. \
Cover, under short headings:
- Goals: what the person wants, and every constraint or preference that they have stated.
- Done, and open work: what is finished, what remains, and the very next step.
- Decisions, each with its reason.
- Dead ends: what was tried, and the evidence that it failed, so that it is not tried again.
- Identifiers, copied exactly: paths, symbols, commands, versions, numbers and error text.
Carry over whatever still matters from earlier notes. State only what the conversation shows.";

const CHECKPOINT: &str = "\
The whole conversation is about to be replaced by a record of its state that you write now, and no message will be \
kept beside it. Use exactly these headings: Goal, Constraints, Done, In progress, Next steps, Decisions, Dead ends, \
Identifiers. Under In progress, include what the latest results showed. Give each dead end its evidence, and copy \
paths, symbols, commands, versions and error text exactly. State only what the conversation shows.";

const CALL: &str = "keepwarm0";

/// What a summary is of.
#[derive(Clone)]
pub enum Topic {
    /// With the configured prompt, if there is one.
    Everything(Strategy, Option<String>),
    /// A detour that began with these words.
    Detour(String),
    /// The background to a plan, which is kept beside the summary.
    Plan,
}

impl Topic {
    pub fn instruction(&self, extra: Option<&str>, tokens: usize) -> String {
        let task = match self {
            Self::Everything(_, Some(prompt)) => prompt.clone(),
            Self::Everything(Strategy::Checkpoint, None) => CHECKPOINT.into(),
            Self::Everything(_, None) => SUMMARY.into(),
            Self::Plan => format!(
                "{SUMMARY}\nThe approved plan is kept in full beside your notes: give its background, and do not repeat it."
            ),
            Self::Detour(opening) => format!(
                "The detour that began with the message \"{opening}\" is about to be replaced by its outcome, which you \
                 write now. Say what was found, decided or changed in it, with exact identifiers. Leave out everything \
                 from before it: that stays as it is."
            ),
        };
        let extra =
            extra.map(|extra| format!("\n\nThe person asks, and this comes first: {extra}")).unwrap_or_default();
        let words = tokens * 3 / 5;
        format!(
            "[keepwarm] Pause the work. {task}{extra}\n\nAnswer at once in plain text of at most {words} words. Call no tool."
        )
    }
}

/// `base` with `text` put after it, for an answer of at most `tokens`. Tools and template options stay as they are:
/// `tool_choice: "none"` or a thinking switch would change the start of the prompt.
///
/// Where a user message would make the template rewrite an open tool loop, the text goes in as a tool's result, unless
/// the engine has read the loop in its later form already (`is_loop_closed`).
pub fn appended(base: &ChatRequest, text: &str, tokens: usize, habits: Habits, is_loop_closed: bool) -> Vec<u8> {
    let messages = base.messages();
    let last = &messages[messages.len() - 1];
    let is_lone_reply = matches!(messages, [.., asked, _] if asked.role == Role::User);
    let as_result = !is_loop_closed && habits.would_rewrite(base, messages.len() - usize::from(is_lone_reply));

    let (mut keep, mut more) = (messages.len(), base.missing_results());
    let result =
        |call: &Value| json!({"role": "tool", "tool_call_id": call, "content": note::tagged(text)}).to_string();
    let pause = json!({"role": "assistant", "content": "Pausing here."});
    if !as_result {
        more.extend((last.role != Role::Assistant || !more.is_empty()).then(|| pause.to_string()));
        more.push(json!({"role": "user", "content": text}).to_string());
    } else if let Some(open) = more.pop() {
        more.push(result(&serde_json::from_str::<Value>(&open).unwrap_or_default()["tool_call_id"]));
    } else {
        let is_reply = last.role == Role::Assistant;
        let mut caller = is_reply.then(|| serde_json::from_slice(base.bytes_of(last)).ok()).flatten().unwrap_or(pause);
        caller["tool_calls"] =
            json!([{"id": CALL, "type": "function", "function": {"name": "keepwarm", "arguments": "{}"}}]);
        keep -= usize::from(is_reply);
        more = vec![caller.to_string(), result(&CALL.into())];
    }

    // These would force the answer into a call or a shape.
    let forces_call = base.raw("tool_choice").is_some_and(|choice| !matches!(choice, b"\"none\"" | b"\"auto\""));
    let mut fields = vec![("max_tokens", tokens.to_string())];
    fields.extend(forces_call.then(|| ("tool_choice", "\"auto\"".into())));
    fields.extend(base.raw("response_format").map(|_| ("response_format", json!({"type": "text"}).to_string())));
    base.rebuilt(keep, &more, &fields)
}

/// The summary in a reply, or why there is none.
pub fn usable_summary(reply: &Reply) -> Result<String, &'static str> {
    let message = reply.messages().into_iter().next().ok_or("the engine gave no answer")?;
    let text = crate::wire::text_of(&message);
    let text = if text.starts_with("<think>") {
        text.split_once("</think>").map_or("", |(_, rest)| rest.trim())
    } else {
        &text
    };
    if message["tool_calls"].get(0).is_some() || text.starts_with("<tool_call>") {
        Err("the model called a tool instead of answering")
    } else if text.is_empty() && reply.is_cut() {
        Err("the model used all of `compaction.summary_tokens` for thinking")
    } else if text.is_empty() {
        Err("the model's answer was empty")
    } else {
        Ok(text.into())
    }
}
