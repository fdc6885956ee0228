//! Finds the text of files in a tool's result, without the numbers that tools put before the lines.

use super::deed::Extent;

/// Each costs a pass over its file.
const MOST_LISTINGS: usize = 48;
/// A result is not read past this many lines.
const MOST_LINES: usize = 10_000;
/// Fewer lines in a row are a search's hit, and no passage.
const FEWEST_FOUND: usize = 3;

/// Lines that follow each other in one file.
#[derive(Debug, PartialEq)]
pub struct Listing<'a> {
    /// `None` if it is the file that was asked for.
    pub path: Option<&'a str>,
    pub from: Option<usize>,
    pub lines: Vec<&'a str>,
}

/// Of a result that shows one file.
pub fn read(result: &str, Extent { mut from, may_be_numbered, .. }: Extent) -> Vec<Listing<'_>> {
    let (mut runs, mut lines) = (numbered(result), Vec::from_iter(result.lines().take(MOST_LINES)));
    let count: usize = runs.iter().map(|run| run.lines.len()).sum();
    if may_be_numbered && count > runs.len() && (2 * count >= lines.len() || runs[0].from == from) {
        runs.truncate(MOST_LISTINGS);
        return runs;
    }
    // A tool may say first which lines it shows, and a terminal repeats its prompt.
    let is_count = |line: &&str| {
        line.contains(" lines") && ["Showing", "Total", "[File"].iter().any(|word| line.starts_with(word))
    };
    if lines.first().is_some_and(is_count) {
        let own = lines[1..].iter().take_while(|line| matches!(line.trim(), "" | "---")).count();
        from = from.filter(|_| lines[0].starts_with("Total"));
        lines.drain(..=own);
    } else if let Some((first, last)) = lines.first().zip(lines.last())
        && last.trim_end().ends_with(['$', '#'])
        && last.contains(['@', ':'])
        && first.starts_with(last.trim_end())
    {
        lines = Vec::from_iter(lines[..lines.len() - 1].iter().skip(1).copied());
    }
    let is_cut = |line: &&str| line.contains("truncated") && line.trim_start().starts_with(['…', '.', '[', '<', '(']);
    lines.truncate(lines.iter().position(is_cut).unwrap_or(usize::MAX));
    // One line is a remark of the tool's.
    Vec::from_iter((lines.len() > 1).then_some(Listing { path: None, from, lines }))
}

/// Of a search, a diff, or the answer to an edit.
pub fn found(result: &str) -> Vec<Listing<'_>> {
    let mut runs = if result.contains("\n+++ b/") { in_diff(result) } else { numbered(result) };
    runs.retain(|run| run.lines.len() >= FEWEST_FOUND);
    runs.truncate(MOST_LISTINGS);
    runs
}

fn numbered(result: &str) -> Vec<Listing<'_>> {
    let mut runs = Vec::<Listing<'_>>::new();
    for line in result.lines().take(MOST_LINES) {
        let found = number_of(line).map(|(number, text)| (None, number, text)).or_else(|| after_path(line));
        let Some((path, number, text)) = found else { continue };
        match runs
            .last_mut()
            .filter(|run| run.path == path && run.from.map(|from| from + run.lines.len()) == Some(number))
        {
            Some(run) => run.lines.push(text),
            None => runs.push(Listing { path, from: Some(number), lines: vec![text] }),
        }
    }
    // Some tools put a space after such a mark, which makes most indents odd.
    let mut marks = result.lines().map(|line| line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()));
    let lines = || runs.iter().flat_map(|run| &run.lines).filter(|line| !line.trim().is_empty());
    let odd = lines().filter(|line| (line.len() - line.trim_start_matches(' ').len()) % 2 == 1).count();
    let is_spaced = marks.any(|rest| rest.starts_with([':', '|'])) && lines().all(|line| line.starts_with(' '));
    if is_spaced
        && (2 * odd > lines().count() || result.lines().any(|line| line.ends_with(": ") || line.ends_with("| ")))
    {
        runs.iter_mut().flat_map(|run| &mut run.lines).for_each(|line| *line = line.strip_prefix(' ').unwrap_or(line));
    }
    runs
}

fn number_of(line: &str) -> Option<(usize, &str)> {
    let line = line.trim_start_matches(' ');
    let (digits, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit()).unwrap_or(line.len()));
    let text = ["→", "\t", " |", "|", ":", "-"].into_iter().find_map(|mark| rest.strip_prefix(mark));
    Some((digits.parse::<u32>().ok()? as usize, text.or(rest.is_empty().then_some(""))?))
}

/// As in `src/a.rs:12:text`, or with `-` for the lines around a hit.
fn after_path(line: &str) -> Option<(Option<&str>, usize, &str)> {
    let word = line.split([' ', '\t']).next()?;
    let mut marks = word.match_indices([':', '-']).skip_while(|(at, _)| !word[..*at].contains('.')).take(8);
    marks.find_map(|(at, mark)| {
        let (number, text) = line[at + 1..].split_once(mark)?;
        Some((Some(&line[..at]), number.parse::<u32>().ok()? as usize, text))
    })
}

/// The new side of each hunk.
fn in_diff(result: &str) -> Vec<Listing<'_>> {
    let (mut hunks, mut path, mut is_open) = (Vec::<Listing<'_>>::new(), None, false);
    for line in result.lines().take(MOST_LINES) {
        if let Some(named) = line.strip_prefix("+++ ") {
            (path, is_open) = (named.strip_prefix("b/"), false);
        } else if line.starts_with("@@") && path.is_some() {
            hunks.push(Listing { path, from: None, lines: Vec::new() });
            is_open = true;
        } else if let Some((text, hunk)) = line.strip_prefix([' ', '+']).filter(|_| is_open).zip(hunks.last_mut()) {
            hunk.lines.push(text);
        } else {
            is_open &= line.starts_with('-');
        }
    }
    hunks
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_wrappers_are_taken_off_and_the_indent_stays() {
        for result in [
            "     7→if a:\n     8→    b()\n     9→\n<note>Mind this.</note>",
            "Here is the file:\r\n7\tif a:\r\n8\t    b()\r\n9\t",
            "<file>\n00007| if a:\n00008|     b()\n00009| \n</file>",
            "7: if a:\n8:     b()\n9:",
            "Total output lines: 9\n\nif a:\n    b()\n\n…40 tokens truncated…\nz()",
        ] {
            assert_eq!(
                read(result, Extent { from: Some(7), is_whole: false, may_be_numbered: true }),
                [Listing { path: None, from: Some(7), lines: vec!["if a:", "    b()", ""] }]
            );
        }
    }

    #[test]
    fn a_search_gives_its_passages_but_not_its_single_hits() {
        let result = "my-app/a.py:3:def a():\nmy-app/a.py-4-    x = 1\nmy-app/a.py-5-    y = 2\n--\nb.py:9:a()";
        let lines = vec!["def a():", "    x = 1", "    y = 2"];
        assert_eq!(found(result), [Listing { path: Some("my-app/a.py"), from: Some(3), lines }]);
    }
}
