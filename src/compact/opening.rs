//! Tells the task and the project's rules, in the messages before the first reply, from the agent's own context there.

use std::sync::LazyLock;

use regex::Regex;

/// Each costs a pass over the text.
const MOST_UNCLOSED: usize = 32;

/// A heading or a sentence that introduces a file of rules. A list may name such a file too.
static RULES: LazyLock<Regex> = LazyLock::new(|| {
    let file =
        r"(?:\b(?:AGENTS?|CLAUDE|GEMINI|QWEN|CONVENTIONS|CRUSH)(?:\.\w+)?\.md|\.\w+rules\b|copilot-instructions)";
    let words = r"(?i:contents|instructions|rules|context from)";
    let line =
        format!(r"(?m)^(?:[^-*\s][^\n]{{0,80}}|-{{3}} )?(?:{words}[^\n]{{0,200}}{file}|{file}[^\n]{{0,80}}{words})");
    Regex::new(&format!(
        r"(?-u:^<\w*(?i:instructions|rules)>)|{}",
        line.replace(r"\b", r"(?-u:\b)").replace(r"\w", "[A-Za-z0-9_]").replace(r"\s", " ")
    ))
    .expect("it is valid")
});

/// An agent may say only once, in a reminder, where it works.
static FOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^[^\n]{0,24}(?i-u:working directory): [^\n]{1,300}\n").expect("it is valid"));

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// What was typed, and any block that is not known for the agent's own.
    Task,
    Rules,
    /// Where the agent runs.
    Environment,
    /// What the agent reminds the model of.
    Reminder,
}

/// Joined again, the parts are the text.
pub fn parts(text: &str) -> Vec<(Part, &str)> {
    let (mut parts, mut start, mut at, mut unclosed) = (Vec::new(), 0, 0, 0);
    while let Some(found) = text[at..].find('<').map(|offset| at + offset).filter(|_| unclosed < MOST_UNCLOSED) {
        at = found + 1;
        let name =
            text[at..].split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next().unwrap_or_default();
        let lower = name.to_lowercase();
        let part = match () {
            () if lower.contains("reminder") || lower.starts_with("ide_") => Part::Reminder,
            () if lower == "env" || lower.starts_with("environment") => Part::Environment,
            () => continue,
        };
        let Some(end) = text[at..].find(&format!("</{name}>")).map(|offset| at + offset + name.len() + 3) else {
            unclosed += 1;
            continue;
        };
        let block = &text[found..end];
        parts.push((Part::Task, &text[start..found]));
        match (has_rules(block), FOLDER.find(block).filter(|_| part == Part::Reminder)) {
            (true, _) => parts.push((Part::Rules, block)),
            (false, Some(line)) => parts.extend([
                (part, &block[..line.start()]),
                (Part::Environment, line.as_str()),
                (part, &block[line.end()..]),
            ]),
            (false, None) => parts.push((part, block)),
        }
        (start, at) = (end, end);
    }
    parts.push((Part::Task, &text[start..]));
    parts.retain(|(_, part)| !part.is_empty());
    parts
}

pub fn has_rules(text: &str) -> bool {
    RULES.is_match(text)
}

#[cfg(test)]
mod tests {
    use super::Part::*;
    use super::*;

    #[test]
    fn only_what_is_known_for_an_agents_own_is_not_the_task() {
        let kinds = |text: &str| Vec::from_iter(parts(text).into_iter().map(|(part, _)| part));
        assert_eq!(
            kinds("<task>Fix <b>it</b>.</task><environment_details>x</environment_details>"),
            [Task, Environment]
        );
        let reminder = |text: &str| kinds(&format!("<system-reminder>\n{text}\n</system-reminder>"));
        assert_eq!(reminder("Contents of /w/CLAUDE.md (from the project):\nUse tabs."), [Rules]);
        assert_eq!(reminder("# AGENTS.md instructions for /w\nUse tabs."), [Rules]);
        assert_eq!(reminder("# Here\n - Main working directory: /w\n - Shell: sh"), [Reminder, Environment, Reminder]);
        assert_eq!(reminder("Skills:\n- init: writes instructions into CLAUDE.md\n├── AGENTS.md"), [Reminder]);
    }
}
