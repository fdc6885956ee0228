//! Which messages are tools' output. Agents that write their calls as text get that as user messages.

use super::text_call::{Form, form_of};
use crate::compact::person::is_typed;
use crate::wire::{ChatRequest, Role};

/// In bytes.
const LONGEST_LABEL: usize = 80;

/// A user message that follows a call.
struct Answer {
    at: usize,
    form: Form,
    /// Its first word, if that starts a tag or a label.
    mark: Option<String>,
    is_typed: bool,
}

/// For each message of the history.
pub fn results(request: &ChatRequest) -> Vec<bool> {
    let history = request.history();
    let mut results = Vec::from_iter(history.iter().map(|message| message.role == Role::Tool));
    if results.contains(&true) {
        return results;
    }
    let turns = history.windows(2).zip(1..).filter(|(pair, _)| {
        pair[0].role == Role::Assistant && !pair[0].is_own_answer && pair[1].role == Role::User && !pair[1].is_command
    });
    let answer = |(pair, at): (&[_], usize)| {
        let (form, text) = (form_of(&request.text_of(&pair[0]))?, request.text_of(&pair[1]));
        Some(Answer { at, form, mark: mark_of(&text), is_typed: is_typed(&text) })
    };
    let answers = Vec::from_iter(turns.clone().filter_map(answer));

    // Any chat about a shell has fenced commands. An agent shows the model that form, or marks each result alike.
    let is_taught =
        || request.head().iter().chain(&history[..1]).any(|message| request.text_of(message).contains("```"));
    let is_usual = |mark: &Option<String>| {
        let count = answers.iter().filter(|answer| answer.mark == *mark).count();
        mark.as_ref()
            .is_some_and(|mark| mark == "observation:" || mark.starts_with('<') || count > 1.max(answers.len() / 2))
    };
    let is_agent = !answers.is_empty()
        && 3 * answers.len() >= 2 * turns.count()
        && (answers.iter().take(3).any(|answer| is_usual(&answer.mark))
            || (request.head().iter().any(|one| one.weight > 0) && is_taught()));
    for Answer { at, form, mark, is_typed } in &answers {
        results[*at] = (*form == Form::Spelt || is_agent) && (mark.is_some() || !is_typed);
    }
    results
}

fn mark_of(text: &str) -> Option<String> {
    let line = text.lines().next()?.trim_end();
    let word = line.split_inclusive([' ', '>']).next()?.trim_end();
    let is_mark = word.starts_with(['<', '[', '{'])
        || word.ends_with(':')
        || (line.ends_with(':') && line.len() <= LONGEST_LABEL);
    is_mark.then(|| word.to_lowercase())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Whether each of these is a result, if it follows the same reply.
    fn check(system: &str, reply: &str, answers: &[&str]) -> Vec<bool> {
        let opening = [("system", system), ("user", "Mend it.")].into_iter();
        let messages = opening.chain(answers.iter().flat_map(|answer| [("assistant", reply), ("user", answer)]));
        let messages = Vec::from_iter(messages.map(|(role, text)| json!({"role": role, "content": text})));
        results(&ChatRequest::parse(json!({"messages": messages}).to_string()).unwrap())
            .into_iter()
            .skip(2)
            .step_by(2)
            .collect()
    }

    #[test]
    fn a_fenced_command_is_a_call_only_where_an_agent_is_at_work() {
        let (reply, log) = ("```bash\nmake\n```", &"a.c:1: warning 7\n".repeat(20));
        assert_eq!(check("Hi.", reply, &["OBSERVATION:\nDone.", log, "Stop that."]), [true, true, false]);
        assert_eq!(check("Answer like this:\n```\nls\n```", reply, &[log]), [true]);
        assert_eq!(check("Hi.", reply, &["IMPORTANT: never push.", "[staging] keep it.", log]), [false; 3]);
    }

    #[test]
    fn what_follows_a_call_in_tags_or_json_is_its_result_unless_it_was_typed() {
        for reply in ["<run_command><command>make</command></run_command>", r#"{"commands": [{"keystrokes": "make"}]}"#]
        {
            assert_eq!(check("Hi.", reply, &["What the tool said:\nDone.", "Do not run that."]), [true, false]);
        }
        assert_eq!(check("Hi.", r#"{"mood": "calm"}"#, &["[next] one"]), [false]);
    }
}
