//! Tells what a person has typed from what an agent puts around it.

use std::sync::LazyLock;

use regex::Regex;

use super::after_tags;

/// Around a message that was typed while the agent worked: a line that says so, and perhaps a paragraph on what to do.
static IN_MID_RUN: LazyLock<Regex> = LazyLock::new(|| {
    let (lead, close) = (r"[^\n]*\b(?:user|person)\b[^\n]*\bmessage\b[^\n]*:\n", r"\n\n[^\n]*\bmessages?\b[^\n]*");
    Regex::new(&format!(r"(?is)^{lead}(?:(.*){close}|(.*))$")).expect("it is valid")
});
/// Agents' tags have names of several words, which sets them apart from most markup.
static TAG_AT_END: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"</([A-Za-z]+[-_][\w-]+)>$").expect("it is valid"));
static INTERRUPTION: LazyLock<Regex> = LazyLock::new(|| {
    let (stopped, what) =
        ("(?:aborted|interrupted|cancell?ed|rejected)", "(?:user|person|command|operation|execution|request|tool use)");
    Regex::new(&format!(r"(?i){what} (?:was )?{stopped}|{stopped} by (?:the )?(?:user|person)")).expect("it is valid")
});
static PASTE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"</?pasted_content\b[^>\n]*>\n?").expect("it is valid"));

/// Such as `[Request interrupted by user]`.
pub fn is_marker(text: &str) -> bool {
    let text = text.trim();
    text.starts_with('[') && text.ends_with(']') && !text.contains('\n') && is_of_interruption(text)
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
    let is_agents = |text: &&str| after_tags(text).is_empty() || is_marker(text);
    let is_closed = |last: &&str| last.ends_with('\n') && !last.trim_end().ends_with(':');
    before.iter().all(is_agents)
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
        if text[start..].starts_with("\n<pasted_content") {
            break;
        }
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
