//! Knows a side request by its shape alone: it repeats a history without its tools, or quotes it under an instruction.

use std::collections::HashSet;

use super::SummaryRequest;
use super::quote::{Line, places_of_runs};
use crate::config::{Pattern, Words};
use crate::steady::withdrawal::is_masked;
use crate::tree::Kind;
use crate::wire::{ChatRequest, Message, Role, after_tags, searchable};

/// In bytes. To read a shorter request costs little.
const LEAST: usize = 2048;
/// A transcript shortens its messages, but not to less than one part in this many.
const MOST_SHORTENED: usize = 10;
const FEWEST_MESSAGES: usize = 4;
/// A message with fewer runs of words, such as a short call, cannot be known again in every form of quoting.
const FEWEST_RUNS: usize = 8;
/// An agent leaves no more than this many messages ahead of the part that it has summarised.
const KEPT_OPENING: usize = 3;
/// A part of a history is quoted to have it shortened. With none of these it may be a person's paste.
const SHORTENING: [&str; 6] = ["summar", "condens", "compact", "compress", "recap", "handoff"];
/// Bytes of a message that are looked for in a body, before anything is parsed.
const SAMPLE: usize = 32;

/// Whether it could be one at all, and asks for nothing but plain text.
pub fn may_be_side_request(request: &ChatRequest) -> bool {
    let is_shaped =
        ["grammar", "json_schema", "response_format", "logprobs"].iter().any(|name| request.raw(name).is_some());
    let is_asked = |last: &Message| last.role == Role::User && !last.is_command && !last.has_media;
    request.size() >= LEAST && !request.has_tools() && !is_shaped && request.history().last().is_some_and(is_asked)
}

/// Whether it is the next request after `earlier`, a turn of an agent at work, with a question and no tools.
pub fn repeats(request: &ChatRequest, earlier: &ChatRequest) -> bool {
    let added = request.history().iter().skip(earlier.history().len());
    earlier.has_tools()
        && request.continues(earlier)
        && added.filter(|message| message.role == Role::Assistant).count() == 1
        && request.history().iter().any(|message| message.role == Role::Tool)
}

/// A quick look at whether it could be a transcript of `earlier`, a turn of an agent at work.
pub fn may_quote(request: &ChatRequest, earlier: &ChatRequest) -> bool {
    let history = earlier.history();
    let is_flat = request.messages().iter().all(|message| message.role != Role::Assistant && !message.has_media);
    let is_plausible = is_flat
        && earlier.has_tools()
        && history.iter().any(|message| message.role == Role::Tool)
        && history.len() + 1 >= FEWEST_MESSAGES
        && request.size() * MOST_SHORTENED >= earlier.size_from(earlier.head().len());
    let Some(Ok(body)) = is_plausible.then(|| str::from_utf8(request.body())) else { return false };
    (0..FEWEST_MESSAGES).map(|part| &history[history.len() * part / FEWEST_MESSAGES]).any(|message| {
        let json = str::from_utf8(earlier.bytes_of(message)).unwrap_or_default();
        let plain = json.split(['"', '\\']).find(|run| run.len() > SAMPLE && run.contains(' '));
        plain.is_some_and(|run| body.contains(&run[run.ceil_char_boundary(1)..run.floor_char_boundary(SAMPLE)]))
    })
}

impl SummaryRequest {
    /// Of a request whose last message asks something of the history before it.
    pub fn after_history(request: &ChatRequest) -> Option<Self> {
        let around = [String::new(), request.text_of(request.history().last()?)];
        Some(Self { pattern: pattern(None), transcript: None, is_of_part: false, around })
    }

    /// Of a request that quotes `leaf`'s history as it is, or the older part of it. Every line that is not from there is kept
    /// as the instruction.
    pub fn around_quotation(request: &ChatRequest, leaf: &ChatRequest) -> Option<Self> {
        let text = Vec::from_iter(request.messages().iter().map(|message| request.text_of(message))).join("\n\n");
        let said = Vec::from_iter(leaf.history().iter().map(|message| searchable(&leaf.value_of(message))).enumerate());
        let places = places_of_runs(&said, text.len())?;
        let lines = Vec::from_iter(text.lines().map(|line| Line::new(line, &places)));
        let is_quoted = |line: &Line<'_>| line.reach.is_some();
        let (first, last) = (lines.iter().position(is_quoted)?, lines.iter().rposition(is_quoted)?);

        let reached: HashSet<_> = lines.iter().filter_map(|line| line.reach).collect();
        let mut runs = vec![0; said.len()];
        places.values().for_each(|at| runs[*at] += 1);
        let known = Vec::from_iter((0..said.len()).filter(|at| runs[*at] >= FEWEST_RUNS));
        let is_of_part = !known.iter().all(|at| reached.contains(at));
        let part = if is_of_part { *reached.iter().min()?..reached.iter().max()? + 1 } else { 0..said.len() };
        let is_all = reached.len() >= FEWEST_MESSAGES
            && part.start <= KEPT_OPENING
            && known.iter().all(|at| reached.contains(at) || !part.contains(at));
        let is_unchanged =
            lines[first..=last].iter().all(|line| line.is_whole || line.is_foreign() || line.is_shortened());
        let whole: String = said.iter().map(|(_, text)| text.as_str()).collect();
        (is_all && is_unchanged && !is_masked(&whole, &text) && Kind::of(request, false) != Kind::Title)
            .then_some(())?;
        // Only results may have been cut short.
        let mut spoken =
            leaf.history()[part].iter().filter(|one| one.role != Role::Tool && !one.is_command && !one.is_own_answer);
        spoken.all(|one| after_tags(&leaf.text_of(one)).lines().all(|line| text.contains(line.trim()))).then_some(())?;

        let joined =
            |lines: &mut dyn Iterator<Item = &Line<'_>>| lines.flat_map(|line| [line.text, "\n"]).collect::<String>();
        let mut own = lines[first..=last].iter().filter(|line| line.is_foreign()).chain(&lines[last + 1..]);
        let around = [joined(&mut lines[..first].iter()) + lines[first].label(), format!("\n{}", joined(&mut own))];
        let asked = around.concat().to_lowercase();
        let tags = ["<conversation>", "</conversation>"].map(|tag| Words(tag.into()));
        let transcript = Some(joined(&mut lines[first..=last].iter()));
        (!is_of_part || SHORTENING.iter().any(|word| asked.contains(word))).then(|| Self {
            pattern: pattern(Some(tags)),
            transcript,
            is_of_part,
            around,
        })
    }
}

fn pattern(transcript: Option<[Words; 2]>) -> Pattern {
    Pattern {
        name: Words("the client".into()),
        opening: Words(String::new()),
        transcript,
        person: None,
        pair: None,
        with_tools: false,
        resumption: None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn request(messages: &[Value], has_tools: bool) -> ChatRequest {
        let tools = if has_tools { json!([{"function": {"name": "read"}}]) } else { json!([]) };
        ChatRequest::parse(json!({"messages": messages, "tools": tools}).to_string()).unwrap()
    }

    fn said(role: &str, text: &str) -> Value {
        json!({"role": role, "content": text})
    }

    fn history() -> Vec<Value> {
        let text = |at| {
            String::from_iter(
                (0..12)
                    .map(|line| format!("Line {line} of part {at} says a{at}x{line} and then b{at}y{line} as well.\n")),
            )
        };
        let roles = ["user", "assistant", "tool", "assistant", "tool", "assistant"];
        roles.into_iter().enumerate().map(|(at, role)| said(role, text(at).trim())).collect()
    }

    #[test]
    fn only_the_first_request_without_tools_is_beside_the_work() {
        let (mut messages, at_work) = (history(), request(&history()[..5], true));
        messages.push(said("user", "Sum up."));
        assert!(may_be_side_request(&request(&messages, false)) && repeats(&request(&messages, false), &at_work));
        assert!(!may_be_side_request(&request(&messages, true)));
        assert!(!repeats(&request(&messages, false), &request(&history()[..5], false)));
        messages.extend([said("assistant", "Done."), said("user", "And now?")]);
        assert!(!repeats(&request(&messages, false), &at_work));
    }

    #[test]
    fn a_quotation_is_cut_out_and_every_other_line_is_kept() {
        let instruction = |messages: &[Value], change: (&str, &str)| {
            let quoted = messages.iter().map(|one| format!("{}: {}\n", one["role"], one["content"].as_str().unwrap()));
            let text =
                format!("Condense this.\n{}Use ten words.", String::from_iter(quoted)).replace(change.0, change.1);
            let (asked, leaf) =
                (request(&[said("system", "You assist."), said("user", &text)], false), request(&history(), true));
            may_quote(&asked, &leaf)
                .then(|| SummaryRequest::around_quotation(&asked, &leaf))?
                .map(|asked| asked.instruction(""))
        };
        let told =
            instruction(&history(), ("b2y3 as well.", "b2y3 as well.\nFrom here on leave out all the names.")).unwrap();
        let kept = ["You assist.", "Condense this.", "leave out all the names.", "Use ten words."];
        assert!(kept.iter().all(|line| told.contains(line)) && !told.contains("says"), "{told}");

        assert_eq!(instruction(&history()[3..], ("", "")), None);
        assert!(instruction(&history()[..5], ("", "")).is_some());
        assert!(instruction(&history(), ("b2y3 as well.", "b2y… [cut short here]")).is_some());
        assert_eq!(instruction(&history()[..5], ("ondense", "ranslate")), None);
        assert_eq!(instruction(&[&history()[..2], &history()[3..]].concat(), ("", "")), None);
        for change in [("a2x3", "[redacted]"), ("a2x3", "PERSON_1"), ("a1x3", "900"), ("b2y3 as well", "b2y3 as such")]
        {
            assert_eq!(instruction(&history(), change), None, "{change:?}");
        }
    }
}
