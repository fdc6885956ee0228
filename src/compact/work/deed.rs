//! What a call does. Agents name their tools differently, so this goes by the words in names and keys.

use std::sync::LazyLock;

use regex::Regex;

use super::call::Call;
use super::patch::{in_blocks, in_patch};

const PATH_KEYS: [&str; 7] = ["path", "filepath", "file", "filename", "targetfile", "absolutepath", "notebookpath"];
const COMMAND_KEYS: [&str; 4] = ["command", "cmd", "script", "keystrokes"];
const TEXT_KEYS: [&str; 4] = ["content", "contents", "filetext", "text"];
const START_KEYS: [&str; 4] = ["offset", "startline", "viewrange", "line"];
const PATTERN_KEYS: [&str; 3] = ["pattern", "regex", "query"];
const WRITING: [&str; 3] = ["write", "create", "save"];
const CHANGING: [&str; 9] = ["edit", "patch", "replace", "insert", "delete", "remove", "move", "rename", "append"];
const SHOWING: [&str; 7] = ["cat", "head", "tail", "nl", "bat", "open", "sed"];
const SEARCHING: [&str; 9] = ["grep", "rg", "ag", "find", "ls", "tree", "glob", "list", "search"];

static HERE_DOCUMENT: LazyLock<Regex> = LazyLock::new(|| {
    let (target, end) = (r"> *([^\s<>]+)", r#"<<-? *['"]?([A-Za-z_]+)['"]?"#);
    Regex::new(&format!(r"cat +(?:{target} +{end}|{end} +{target}) *\n")).expect("it is valid")
});

#[derive(Debug, PartialEq)]
pub enum Deed {
    /// The result has the file's text, from this line on if that is known.
    Read {
        path: String,
        from: Option<usize>,
    },
    /// The result has names of files or lines of them, of this one if only one was searched.
    Search {
        path: Option<String>,
    },
    Write {
        path: String,
        text: String,
    },
    /// With no `old`, it puts `new` in.
    Edit {
        path: String,
        old: String,
        new: String,
    },
    /// In some other way.
    Change {
        path: String,
    },
    Run(String),
}

impl Deed {
    pub fn all_of(call: &Call) -> Vec<Self> {
        let path = call.under(&PATH_KEYS).next();
        // Beside a path, a one-word command is an editor's verb.
        let verb = call.under(&COMMAND_KEYS).find(|verb| !verb.contains(' ') && path.is_some());
        let commands = call.under(&COMMAND_KEYS).filter(|_| verb.is_none()).flat_map(in_command);
        let mut deeds = Vec::from_iter(commands);
        let action = verb.unwrap_or(&call.name).to_lowercase();
        let is_writing = path.is_some() && call.under(&TEXT_KEYS).next().is_some();
        deeds.extend(call.arguments.iter().filter(|_| !is_writing).flat_map(|(_, text)| in_patch(text)));
        let is_search = call.under(&PATTERN_KEYS).next().is_some()
            || action.split(|c: char| !c.is_alphabetic()).any(|word| SEARCHING.contains(&word));
        let is_change = WRITING.iter().chain(&CHANGING).any(|word| action.contains(word))
            && !["view", "read"].iter().any(|word| action.starts_with(word));
        match path {
            Some(path) if is_change => deeds.extend(changes(call, &action, path)),
            _ if is_search => deeds.push(Self::Search { path: path.map(Into::into) }),
            Some(path) => {
                let from = call.under(&START_KEYS).next().and_then(first_number).unwrap_or(1).max(1);
                deeds.push(Self::Read { path: path.into(), from: Some(from) });
            }
            None => {}
        }
        deeds
    }

    pub fn changed_path(&self) -> Option<&str> {
        match self {
            Self::Write { path, .. } | Self::Edit { path, .. } | Self::Change { path } => Some(path),
            _ => None,
        }
    }
}

fn changes(call: &Call, action: &str, path: &str) -> Vec<Deed> {
    let (mut edits, mut sides) = (Vec::new(), (None, None));
    for (key, text) in call.arguments.iter().filter(|(key, _)| !key.ends_with("path") && !key.ends_with("name")) {
        match key.as_str() {
            old if old.starts_with("old") || old == "search" => sides.0 = Some(text),
            new if new.starts_with("new") || new == "replace" => sides.1 = Some(text),
            _ => edits.extend(in_blocks(path, text)),
        }
        if let (Some(old), Some(new)) = sides {
            edits.push(Deed::Edit { path: path.into(), old: old.clone(), new: new.clone() });
            sides = (None, None);
        }
    }
    let written = call.under(&TEXT_KEYS).next().filter(|_| WRITING.iter().any(|word| action.contains(word)));
    match (written, sides.1) {
        (Some(text), _) => vec![Deed::Write { path: path.into(), text: text.into() }],
        _ if !edits.is_empty() => edits,
        (None, Some(new)) => vec![Deed::Edit { path: path.into(), old: String::new(), new: new.clone() }],
        (None, None) => vec![Deed::Change { path: path.into() }],
    }
}

fn in_command(command: &str) -> Vec<Deed> {
    let written = HERE_DOCUMENT.captures(command).and_then(|found| {
        let (path, end) = (found.get(1).or(found.get(4))?.as_str(), found.get(2).or(found.get(3))?.as_str());
        let (text, _) = command[found.get_match().end()..].split_once(&format!("\n{end}"))?;
        Some(Deed::Write { path: path.trim_matches(['"', '\'']).into(), text: text.into() })
    });
    [Deed::Run(command.into())].into_iter().chain(written).chain(looking(command)).collect()
}

/// What a command shows, if all of it only looks.
fn looking(command: &str) -> Option<Deed> {
    let parts = Vec::from_iter(command.trim().split("&&").map(str::trim).filter(|part| !part.starts_with("cd ")));
    let words = Vec::from_iter(
        parts.iter().flat_map(|part| part.split_whitespace()).map(|word| word.trim_matches(['"', '\''])),
    );
    let is_looking = |part: &&str| match &Vec::from_iter(part.split_whitespace().take(2))[..] {
        ["git", "diff" | "show" | "log" | "grep" | "blame"] => true,
        [first, ..] => SHOWING.contains(first) || SEARCHING.contains(first),
        [] => false,
    };
    let is_changing =
        words.iter().any(|word| word.starts_with('>') || word.starts_with("<<")) || command.contains("sed -i");
    (!parts.is_empty() && parts.iter().all(is_looking) && !is_changing).then_some(())?;

    let is_path = |word: &&&str| {
        let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-@~".contains(c)) && !word.starts_with('-');
        is_plain && word.rsplit_once('.').is_some_and(|(_, ending)| ending.starts_with(char::is_alphabetic))
    };
    let path = Some(Vec::from_iter(words.iter().filter(is_path))).filter(|paths| paths.len() == 1 && parts.len() == 1);
    let path = path.map(|paths| (*paths[0]).to_owned());
    let has = |word| words.contains(&word);
    match path {
        Some(path) if SHOWING.contains(&words[0]) && !has("grep") && !has("wc") => {
            let range = words.iter().find(|word| word.ends_with('p') && word.starts_with(|c: char| c.is_ascii_digit()));
            let from = if has("sed") { range.and_then(|range| first_number(range)) } else { Some(1) };
            Some(Deed::Read { path, from: from.filter(|_| !has("tail")) })
        }
        _ => Some(Deed::Search { path: path.filter(|_| has("grep") || has("rg")) }),
    }
}

fn first_number(text: &str) -> Option<usize> {
    text.split(|c: char| !c.is_ascii_digit()).find(|run| !run.is_empty())?.parse::<u32>().ok().map(|n| n as usize)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn deeds(name: &str, arguments: Value) -> Vec<Deed> {
        let mut deeds = Deed::all_of(&Call::of(&json!({"name": name, "arguments": arguments.to_string()})));
        deeds.retain(|deed| !matches!(deed, Deed::Run(_)));
        deeds
    }

    #[test]
    fn one_edit_is_the_same_in_each_agents_form() {
        let edit = || vec![Deed::Edit { path: "a.rs".into(), old: "x\none".into(), new: "x\ntwo".into() }];
        for (name, arguments) in [
            ("Edit", json!({"file_path": "a.rs", "new_string": "x\ntwo", "old_string": "x\none"})),
            ("edit", json!({"path": "a.rs", "edits": [{"oldText": "x\none", "newText": "x\ntwo"}]})),
            (
                "apply_patch",
                json!({"input": "*** Begin Patch\n*** Update File: a.rs\n@@\n x\n-one\n+two\n*** End Patch"}),
            ),
            (
                "shell",
                json!({"command": ["bash", "-lc", "git apply <<E\n--- a/a.rs\n+++ b/a.rs\n@@ -1 +1 @@\n x\n-one\n+two\nE"]}),
            ),
            (
                "replace_in_file",
                json!({"path": "a.rs", "diff": "<<<<<<< SEARCH\nx\none\n=======\nx\ntwo\n>>>>>>> REPLACE"}),
            ),
        ] {
            assert_eq!(deeds(name, arguments), edit(), "{name}");
        }
    }

    #[test]
    fn a_shell_reads_searches_and_writes_too() {
        let run = |command: &str| deeds("bash", json!({"command": command})).pop();
        assert_eq!(run("cd /w && sed -n '40,80p' a.rs"), Some(Deed::Read { path: "a.rs".into(), from: Some(40) }));
        assert_eq!(run("grep -n -A9 main a.rs"), Some(Deed::Search { path: Some("a.rs".into()) }));
        assert_eq!(run("cat a.rs b.rs"), Some(Deed::Search { path: None }));
        assert_eq!(run("cat > a.rs <<'EOF'\none\nEOF"), Some(Deed::Write { path: "a.rs".into(), text: "one".into() }));
        assert_eq!([run("sed -i s/a/b/ a.rs"), run("cat a.rs && make")], [None, None]);
    }
}
