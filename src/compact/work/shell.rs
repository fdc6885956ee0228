//! What a shell command does to files, as far as its words show.

use std::sync::LazyLock;

use regex::Regex;

use super::deed::{Deed, Extent, first_number};

/// These change nothing, whatever they are given.
const LOOKING: [&str; 19] = [
    "cat", "head", "tail", "nl", "open", "sed", "grep", "rg", "ag", "find", "ls", "tree", "echo", "pwd", "wc", "sort",
    "uniq", "cut", "awk",
];
const CHANGING_FLAGS: [&str; 4] = ["-i", "--in-place", "-exec", "-delete"];

static HERE_DOCUMENT: LazyLock<Regex> = LazyLock::new(|| {
    let (target, end) = (r"> *([^\s<>]+)", r#"<<-? *['"]?([A-Za-z_]+)['"]?"#);
    Regex::new(&format!(r"cat +(?:{target} +{end}|{end} +{target}) *\n")).expect("it is valid")
});
/// A word, with its quotes; or what separates commands.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:'[^']*'|"(?:[^"\\]|\\.)*"|>&|\\.|[^ \t\n;|&'"\\])+|&&|\|\||[;|\n]"#).expect("it is valid")
});

/// A program and its arguments.
type Stage<'a> = Vec<&'a str>;

/// `folder` is where the tool says that it runs.
pub fn deeds(command: &str, folder: Option<&str>) -> Vec<Deed> {
    let written = HERE_DOCUMENT.captures(command);
    let (mut folder, mut pipelines) = (folder.unwrap_or_default().to_owned(), Vec::new());
    for pipeline in split(&command[..written.as_ref().map_or(command.len(), |found| found.get_match().start())]) {
        match &pipeline[0][..] {
            ["cd", to] if pipelines.is_empty() => folder = within(&folder, to),
            _ => pipelines.push(pipeline),
        }
    }
    let deed = match written {
        Some(found) => (|| {
            let (path, end) = (found.get(1).or(found.get(4))?.as_str(), found.get(2).or(found.get(3))?.as_str());
            let (text, _) = command[found.get_match().end()..].split_once(&format!("\n{end}"))?;
            Some(Deed::Write { path: within(&folder, path.trim_matches(['"', '\''])), text: text.into() })
        })(),
        None if pipelines.is_empty() || !pipelines.iter().flatten().all(|stage| only_looks(stage)) => None,
        None => Some(
            Some(&pipelines).filter(|all| all.len() == 1).and_then(|all| shown(&all[0], &folder)).unwrap_or(Deed::Look),
        ),
    };
    [Deed::Run(command.into())].into_iter().chain(deed).collect()
}

fn split(command: &str) -> Vec<Vec<Stage<'_>>> {
    let tokens = Vec::from_iter(TOKEN.find_iter(command).map(|token| token.as_str()));
    let pipelines =
        tokens.split(|token| matches!(*token, "&&" | "||" | ";" | "\n")).filter(|tokens| !tokens.is_empty());
    let stages = pipelines.map(|tokens| tokens.split(|token| *token == "|"));
    stages
        .map(|stages| stages.map(|words| words.iter().map(|word| word.trim_matches(['"', '\''])).collect()).collect())
        .collect()
}

fn only_looks(stage: &[&str]) -> bool {
    let is_redirected = stage.iter().any(|word| word.starts_with('>') || word.starts_with("<<"));
    let has_flag = || {
        stage.iter().any(|word| CHANGING_FLAGS.iter().any(|flag| word.starts_with(flag)) && !word.starts_with("-iname"))
    };
    !is_redirected
        && match stage {
            ["git", "diff" | "show" | "log" | "grep" | "blame" | "status", ..] => true,
            ["sed" | "find", ..] => !has_flag(),
            [program, ..] => LOOKING.contains(program),
            [] => false,
        }
}

/// `None` unless its output is a file's present text, unaltered.
fn shown(pipeline: &[Stage<'_>], folder: &str) -> Option<Deed> {
    let is_path = |word: &&&str| {
        let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/._-@~".contains(c)) && !word.starts_with('-');
        is_plain && word.rsplit_once('.').is_some_and(|(_, ending)| ending.starts_with(char::is_alphabetic))
    };
    let paths = Vec::from_iter(pipeline[0].iter().filter(is_path));
    let path = (paths.len() == 1).then(|| within(folder, paths[0]));
    let mut extent = Extent { from: Some(1), is_whole: true, may_be_numbered: false };
    for (index, stage) in pipeline.iter().enumerate() {
        match &stage[..] {
            ["grep" | "rg", ..] if index == 0 => return Some(Deed::Search { path }),
            ["git", "diff", rest @ ..]
                if rest.iter().all(|word| is_path(&word) || *word == "--" || *word == "HEAD") =>
            {
                return Some(Deed::Search { path: None });
            }
            ["cat", "-n", ..] | ["nl", ..] => extent.may_be_numbered = true,
            ["cat", file] if !file.starts_with('-') => {}
            ["open", ..] => (extent.may_be_numbered, extent.is_whole) = (true, false),
            ["head", ..] => extent.is_whole = false,
            ["tail", ..] => (extent.from, extent.is_whole) = (None, false),
            ["sed", "-n", range, ..]
                if range.strip_suffix('p')?.bytes().all(|byte| b"0123456789,$".contains(&byte)) =>
            {
                (extent.from, extent.is_whole) = (first_number(range).filter(|_| extent.from == Some(1)), false);
            }
            _ => return None,
        }
    }
    Some(Deed::Read { path: path?, extent })
}

fn within(folder: &str, path: &str) -> String {
    let is_relative = !folder.is_empty() && folder != "." && !path.starts_with(['/', '~']);
    if is_relative {
        format!("{}/{}", folder.trim_end_matches('/'), path.trim_start_matches("./"))
    } else {
        path.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(command: &str) -> Option<Deed> {
        deeds(command, None).into_iter().nth(1)
    }

    #[test]
    fn a_shell_reads_searches_and_writes() {
        let extent = Extent { from: Some(40), is_whole: false, may_be_numbered: true };
        assert_eq!(run("cd /w && nl -ba a.rs | sed -n '40,80p'"), Some(Deed::Read { path: "/w/a.rs".into(), extent }));
        assert_eq!(run("grep -n -A9 'main|x;y' a.rs 2>&1"), Some(Deed::Search { path: Some("a.rs".into()) }));
        assert_eq!(run("cat > a.rs <<'EOF'\none\nEOF"), Some(Deed::Write { path: "a.rs".into(), text: "one".into() }));
    }

    #[test]
    fn output_that_may_be_other_than_a_files_present_text_is_not_taken_for_that() {
        for command in [
            "cat a.rs b.rs",
            "cat a.rs; cat b.rs",
            "cat -A a.rs",
            "sed s/a/b/ a.rs",
            "sed -n '1p;9p' a.rs",
            "git log -p",
        ] {
            assert_eq!(run(command), Some(Deed::Look), "{command}");
        }
        for command in ["sed -i s/a/b/ a.rs", "cat a.rs\nmake", "cat a.py | python -", "cat a.rs > b.rs"] {
            assert_eq!(run(command), None, "{command}");
        }
    }
}
