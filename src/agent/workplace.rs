//! Where an agent says that it works, as opposed to the paths that a person, a tool or a rules file mentions.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::wire::after_tags;

const LONGEST_PATH: usize = 4096;
/// So many in one message or list of tools will not agree anyway.
const MOST_STATEMENTS: usize = 8;

/// A label at the start of a sentence, and the rest of the line from the path on.
const STATEMENT: &str = r#"(?imx)
    (?: <(?:cwd|workdir|working[_-]?directory)>
      | (?: ^ | (?<example> e\.g\.,?\x20 | example[,:]\x20 ) | [.;,|]\x20 | [>(\[] ) [-*\#"\x20\t]*
        (?: (?:(?:your|the|my|our|current|primary|present|project)[\x20_])*
            (?: working[\x20_](?:directory|dir|folder) | cwd | (?:current|workspace)\x20directory ) (?:\x20\(cwd\))?
            [*"]* (?: \x20is(?:\x20now)? | (?:\x20has)?\x20changed\x20to )?
          | (?:you\x20are|you're|i\x20am|i'm) (?:\x20an?\x20[a-z\x20-]{1,40})? (?:\x20currently|\x20now)?
            \x20(?:working|running|operating)\x20in (?:\x20the\x20(?:directory|folder))? )
      | (?: ^ | \.\x20 ) [-*\x20\t]* (?:you\x20)? work\x20in (?:\x20the\x20(?:directory|folder))? )
    [*:=\s]* (?<path> ["'`(]? (?: / | ~/ | [a-z]:\\ ) .* )"#;
/// The names of the tags around an agent's own account of its surroundings.
const CONTEXT_TAG: &str = r"(?i)^<(?:env|environment[a-z_-]*|system[_-]reminder|session_context|user_info|cwd)[>\s]";
/// Text that others wrote, between marks of its own.
const ENCLOSED: &str = r"(?isxm) <instructions>.*?</instructions> | <(?:user|project)_instructions>.*?</(?:user|project)_instructions>
    | <repo_context>.*?</repo_context> | <(?:user_)?rules>.*?</(?:user_)?rules> | <(?:[a-z]+-)?example>.*?</(?:[a-z]+-)?example>
    | ^---\x20context\x20from.*?^---\x20end\x20of\x20context | ^```.*?^```";
/// The heading of a file whose end is not marked, and what agents go on with after such files.
const FILE_HEADING: &str = r"(?ix) ^\s* (?: instructions\x20from | contents\x20of\x20[/~] | result\x20of\x20calling
    | \#+\x20.*(?:\.md|\.[a-z]+rules)\b | .*\b(?:agents|claude|gemini|qwen)\.md\b.*:\s*$ )";
const OWN_AGAIN: &str = r"(?i)^\s*(?:<env>|<environment|#+ environment\s*$|current date)";
/// Where a path may end, although a folder's name could go on.
const PATH_END: &str = r"[.,;](?:\s|$)|\s[(|]|[\])*<]";

struct Patterns {
    statement: Regex,
    context_tag: Regex,
    enclosed: Regex,
    file_heading: Regex,
    own_again: Regex,
    path_end: Regex,
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let [statement, context_tag, enclosed, file_heading, own_again, path_end] =
        [STATEMENT, CONTEXT_TAG, ENCLOSED, FILE_HEADING, OWN_AGAIN, PATH_END]
            .map(|pattern| Regex::new(pattern).expect("a valid pattern"));
    Patterns { statement, context_tag, enclosed, file_heading, own_again, path_end }
});

/// One statement of a working directory, as the paths that it can be read as: the longest first, and at least one.
#[derive(Clone, Debug, PartialEq)]
pub struct Workplace(Vec<String>);

impl Workplace {
    /// All of a system message counts. Of a user's, only the agent's blocks at the start of a part do.
    pub fn in_message(message: &Value) -> Vec<Self> {
        let parts = message["content"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
        let texts = message["content"].as_str().into_iter().chain(parts);
        match message["role"].as_str() {
            Some("system" | "developer") => Self::in_texts(texts),
            Some("user") => Self::in_texts(texts.flat_map(context_blocks)),
            _ => Vec::new(),
        }
    }

    pub fn in_tools(tools: &Value) -> Vec<Self> {
        let tools = tools.as_array().into_iter().flatten();
        Self::in_texts(tools.filter_map(|tool| tool.get("function").unwrap_or(tool)["description"].as_str()))
    }

    pub fn readings(&self) -> &[String] {
        &self.0
    }

    /// The reading to go by where no disk tells better.
    pub fn shortest(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    fn in_texts<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<Self> {
        let mut all = Vec::new();
        for text in texts.map(own_words) {
            for found in PATTERNS.statement.captures_iter(&text).filter(|found| found.name("example").is_none()) {
                let one = Self::read(&found["path"]);
                if all.len() < MOST_STATEMENTS && !all.contains(&one) {
                    all.push(one);
                }
            }
        }
        all
    }

    /// A space alone never ends a path.
    fn read(line: &str) -> Self {
        let line = line[..line.floor_char_boundary(LONGEST_PATH)].split("</").next().unwrap_or_default().trim_end();
        let (text, mut ends): (_, Vec<_>) = match line.strip_prefix(['"', '\'', '`', '(']) {
            Some(inner) => {
                let closers = inner.match_indices(if line.starts_with('(') { ")" } else { &line[..1] });
                (
                    inner,
                    closers
                        .map(|(at, _)| at)
                        .filter(|at| !inner[at + 1..].starts_with(char::is_alphanumeric))
                        .collect(),
                )
            }
            None => (line, PATTERNS.path_end.find_iter(line).map(|end| end.start()).chain([line.len()]).collect()),
        };
        ends.truncate(MOST_STATEMENTS);
        ends.extend(ends.is_empty().then_some(text.len()));
        Self(ends.into_iter().rev().map(|end| text[..end].to_owned()).collect())
    }
}

fn context_blocks(text: &str) -> Vec<&str> {
    let (mut rest, mut blocks) = (text.trim(), Vec::new());
    rest = &rest[..rest.len() - after_tags(rest).len()];
    while let Some(name) = rest.strip_prefix('<').and_then(|tag| tag.split(['>', ' ', '\n']).next())
        && let Some((block, later)) = rest.split_once(&format!("</{name}>"))
    {
        blocks.extend(PATTERNS.context_tag.is_match(block).then_some(block));
        rest = later.trim_start();
    }
    blocks
}

/// Without rules files and examples.
fn own_words(text: &str) -> String {
    let (text, mut is_file) = (PATTERNS.enclosed.replace_all(text, "\n"), false);
    let is_own = |line: &&str| {
        is_file =
            if is_file { !PATTERNS.own_again.is_match(line) } else { PATTERNS.file_heading.is_match(line.trim_end()) };
        !is_file
    };
    text.split_inclusive('\n').filter(is_own).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[track_caller]
    fn check(role: &str, content: impl Into<Value>, expected: &[&str]) {
        let message = json!({"role": role, "content": content.into()});
        let found = Workplace::in_message(&message);
        assert_eq!(found.iter().map(Workplace::shortest).collect::<Vec<_>>(), expected, "{message}");
    }

    #[test]
    fn agents_say_it_in_many_ways() {
        for text in [
            "cwd: /a/shop",
            "Be brief.\n<env>\n  Working directory: /a/shop\r\n  Platform: linux\n</env>",
            "You help with code. Your working directory is /a/shop. Be brief.",
            " - Primary working directory: /a/shop (a repository)",
            "**Working directory:** `/a/shop`, on Linux",
            "You are a coding agent working in \"/a/shop\".",
            "I'm now working in the folder: /a/shop",
            "# Current Working Directory (/a/shop) Files",
            "Shell: sh, cwd=/a/shop; no network",
            "## Working directory\n/a/shop\n",
            "Work in /a/shop.",
        ] {
            check("system", text, &["/a/shop"]);
        }
        let tools = json!([{"function": {"description": "Edits.\nThe current working directory is: /a/shop/"}}]);
        assert_eq!(Workplace::in_tools(&tools), [Workplace(vec!["/a/shop/".into()])]);
    }

    #[test]
    fn a_name_may_hold_spaces_and_quotes() {
        check("system", "cwd: /a/shop copy", &["/a/shop copy"]);
        check("system", "cwd: /a/bob's \"new\" shop.old.", &["/a/bob's \"new\" shop.old"]);
        check("system", "cwd: '/a/bob's shop (2)' for now", &["/a/bob's shop (2)"]);
        assert_eq!(
            Workplace::read("/a/shop (2).").readings(),
            ["/a/shop (2).", "/a/shop (2)", "/a/shop (2", "/a/shop"]
        );
    }

    #[test]
    fn only_the_agents_own_blocks_count_in_a_users_message() {
        let block = "<environment_context>\n  <cwd>/a/shop</cwd>\n</environment_context>";
        let part = |text: &str| json!({"type": "text", "text": text});
        check("user", format!("<note>cwd: /b</note>\n{block}\ncwd: /c"), &["/a/shop"]);
        check("user", json!([part("cwd: /b"), part(block)]), &["/a/shop"]);
        check("user", format!("What does this mean?\n{block}"), &[]);
        check("tool", block, &[]);
        check("assistant", block, &[]);
    }

    #[test]
    fn a_mention_is_no_statement() {
        for text in [
            "The old code is in /b.",
            "Never work in /b. You are not working in /b.",
            "Previous working directory: /b\nOther working directories: /b",
            "Name it, e.g. cwd: /b",
            "<example>\ncwd: /b\n</example>\n```\ncwd: /b\n```",
            "Instructions from: /a/RULES\nWorking directory: /b",
            "<INSTRUCTIONS>\nWorking directory: /b\n</INSTRUCTIONS>",
        ] {
            check("system", text, &[]);
            check("system", format!("cwd: /a/shop\n{text}"), &["/a/shop"]);
            check("system", format!("{text}\nCurrent date: 2031-03-04\ncwd: /a/shop"), &["/a/shop"]);
        }
        check("user", "<system-reminder>\nContents of /a/RULES:\ncwd: /b\n</system-reminder>", &[]);
    }
}
