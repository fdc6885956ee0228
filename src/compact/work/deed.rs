//! What a call does. Agents name their tools differently, so this goes by the words in names and keys.

use super::call::Call;
use super::patch::{in_blocks, in_patch};
use super::shell;

const PATH_KEYS: [&str; 7] = ["path", "filepath", "file", "filename", "targetfile", "absolutepath", "notebookpath"];
const COMMAND_KEYS: [&str; 4] = ["command", "cmd", "script", "keystrokes"];
const TEXT_KEYS: [&str; 4] = ["content", "contents", "filetext", "text"];
const START_KEYS: [&str; 4] = ["offset", "startline", "viewrange", "line"];
const PATTERN_KEYS: [&str; 3] = ["pattern", "regex", "query"];
const WRITING: [&str; 3] = ["write", "create", "save"];
const CHANGING: [&str; 9] = ["edit", "patch", "replace", "insert", "delete", "remove", "move", "rename", "append"];
const READING: [&str; 4] = ["read", "view", "open", "cat"];
const SEARCHING: [&str; 7] = ["grep", "find", "ls", "tree", "glob", "list", "search"];
const EVERYWHERE_KEYS: [&str; 3] = ["replaceall", "allowmultiple", "expectedreplacements"];
/// Each costs a pass over the file.
const MOST_EDITS: usize = 64;

#[derive(Debug, PartialEq)]
pub enum Deed {
    /// The result has the file's text.
    Read {
        path: String,
        extent: Extent,
    },
    /// The result has lines of files, of this one if only one was searched.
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
    /// Wherever `old` stands.
    Replace {
        path: String,
        old: String,
        new: String,
    },
    /// In some other way.
    Change {
        path: String,
    },
    Run(String),
    /// The result has names or text of files, in no form that can be relied on.
    Look,
}

/// How much of a file is read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    /// The number of the first line.
    pub from: Option<usize>,
    pub is_whole: bool,
    pub may_be_numbered: bool,
}

impl Deed {
    pub fn all_of(call: &Call) -> Vec<Self> {
        let path = call.under(&PATH_KEYS).next();
        // Beside a path, a one-word command is an editor's verb.
        let verb = call.under(&COMMAND_KEYS).find(|verb| !verb.contains(' ') && path.is_some());
        let commands = call
            .under(&COMMAND_KEYS)
            .filter(|_| verb.is_none())
            .flat_map(|command| shell::deeds(command, call.under(&["workdir", "cwd", "directory"]).next()));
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
            Some(path) if READING.iter().any(|word| action.contains(word)) => {
                let start = call.under(&START_KEYS).next().and_then(first_number);
                let is_whole = call.arguments.len() <= 1 + usize::from(verb.is_some());
                let extent = Extent { from: Some(start.unwrap_or(1).max(1)), is_whole, may_be_numbered: true };
                deeds.push(Self::Read { path: path.into(), extent });
            }
            _ => {}
        }
        let later = deeds.iter_mut().skip(MOST_EDITS);
        later.for_each(|deed| {
            deed.changed_path().map(String::from).into_iter().for_each(|path| *deed = Self::Change { path })
        });
        deeds
    }

    pub fn only_looks(&self) -> bool {
        matches!(self, Self::Read { .. } | Self::Search { .. } | Self::Look)
    }

    pub fn changed_path(&self) -> Option<&str> {
        match self {
            Self::Write { path, .. } | Self::Edit { path, .. } | Self::Replace { path, .. } | Self::Change { path } => {
                Some(path)
            }
            _ => None,
        }
    }
}

fn changes(call: &Call, action: &str, path: &str) -> Vec<Deed> {
    let (mut edits, mut sides) = (Vec::new(), (None, None));
    let is_everywhere = call.under(&EVERYWHERE_KEYS).any(|value| !matches!(value, "false" | "1"));
    for (key, text) in call.arguments.iter().filter(|(key, _)| !key.ends_with("path") && !key.ends_with("name")) {
        match key.as_str() {
            old if old.starts_with("old") || old == "search" => sides.0 = Some(text),
            new if new.starts_with("new") || new == "replace" => sides.1 = Some(text),
            _ => edits.extend(in_blocks(path, text)),
        }
        if let (Some(old), Some(new)) = sides {
            let (path, old, new) = (path.into(), old.clone(), new.clone());
            edits.push(if is_everywhere { Deed::Replace { path, old, new } } else { Deed::Edit { path, old, new } });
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

pub fn first_number(text: &str) -> Option<usize> {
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
}
