//! Tells what a person has typed from what an agent puts around it.

use std::sync::LazyLock;

use regex::Regex;

use super::after_tags;

/// Around a message that was typed while the agent worked: a line that says so, and perhaps a paragraph on what to do.
static IN_MID_RUN: LazyLock<Regex> = LazyLock::new(|| {
    let (lead, close) = (r"[^\n]*\b(?:user|person)\b[^\n]*\bmessage\b[^\n]*:\n", r"\n\n[^\n]*\bmessages?\b[^\n]*");
    Regex::new(&format!(r"(?is)^{lead}(?:(.*){close}|(.*))$")).expect("it is valid")
});
/// Only names that speak of context, as any other markup may be the person's own.
static TAG_AT_END: LazyLock<Regex> = LazyLock::new(|| {
    let word = "(?i:reminder|environment|context|info|system|note|attached|additional|ide)";
    Regex::new(&format!(r"</([\w-]+[-_]{word}[\w-]*|{word}[-_][\w-]+)>$")).expect("it is valid")
});
/// A program's output has such words too, so they must name the person or stand alone.
static INTERRUPTION: LazyLock<Regex> = LazyLock::new(|| {
    let (stopped, person) = ("(?:aborted|interrupted|cancell?ed|rejected)", "(?:user|person)");
    let alone = format!(
        r"^(?:error)?[\[:<>\s]*(?:tool )?(?:command|operation|execution|request) (?:was )?{stopped}(?:\]|\.?$)"
    );
    Regex::new(&format!(r"(?im)(?:{person}|tool use was) {stopped}|{stopped} by (?:the )?{person}|{alone}"))
        .expect("it is valid")
});
static PASTE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"</?pasted_content\b[^>\n]*>\n?").expect("it is valid"));

/// Such as `[Request interrupted by user]`.
pub fn is_marker(text: &str) -> bool {
    let text = text.trim();
    text.starts_with('[') && text.ends_with(']') && !text.contains('\n') && is_of_interruption(text)
}

pub fn is_agents(text: &str) -> bool {
    after_tags(text).is_empty() || is_marker(text)
}

/// Of a tool's result or an agent's remark. They say so at their start or at their end.
pub fn is_of_interruption(text: &str) -> bool {
    const NEAR: usize = 200;

    let ends =
        [&text[..text.floor_char_boundary(NEAR)], &text[text.floor_char_boundary(text.len().saturating_sub(NEAR))..]];
    ends.iter().any(|end| INTERRUPTION.is_match(end))
}

/// Whether a text part that follows these is a message of its own, which the agent has joined to them. Otherwise it is
/// something attached to them.
pub fn stands_alone(before: &[&str]) -> bool {
    let is_closed = |last: &&str| last.ends_with('\n') && !last.trim_end().ends_with(':');
    before.iter().all(|text| is_agents(text))
        || before.last().is_some_and(is_closed)
        || before.iter().any(|text| is_marker(text) || text.trim_start().starts_with("<command-name>"))
}

pub fn in_mid_run(text: &str) -> Option<&str> {
    let text = text.trim();
    let bare = text.strip_prefix("<system-reminder>").and_then(|rest| rest.strip_suffix("</system-reminder>"));
    let found = IN_MID_RUN.captures(bare.unwrap_or(text).trim())?;
    found.get(1).or(found.get(2)).map(|typed| typed.as_str())
}

/// Without the agent's blocks at its end, and without the tags around a paste.
pub fn unwrapped(mut text: &str) -> String {
    while let Some(start) = TAG_AT_END.captures(text.trim_end()).and_then(|tag| text.rfind(&format!("\n<{}", &tag[1])))
    {
        text = &text[..start];
    }
    PASTE.replace_all(text, "").replace("\r\n", "\n").trim().into()
}

/// Without closing paragraphs that are also in the system prompt, which aider repeats after each message.
pub fn without_reminder<'a>(text: &'a str, head: &str) -> &'a str {
    const SHORTEST: usize = 80;

    let is_repeated = |at: &usize| text.len() - at >= SHORTEST && head.contains(text[*at..].trim());
    text.match_indices("\n\n").map(|(at, _)| at).find(is_repeated).map_or(text, |at| text[..at].trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_own_failure_is_no_interruption() {
        let agents = [
            "Tool execution aborted",
            "x\n\nCommand aborted",
            "aborted by user after 2s",
            "[Operation Cancelled] Why: no",
        ];
        assert!(agents.into_iter().all(is_of_interruption));
        let programs =
            ["FAIL test_auth: request rejected (403)", "IOError: The operation was canceled.", "request aborted early"];
        assert!(!programs.into_iter().any(is_of_interruption));
    }
}
