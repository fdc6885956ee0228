//! Finds the text of files in a tool's result, without the numbers that tools put before the lines.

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

/// Of a result that shows one file, from line `from` on unless it says otherwise.
pub fn read(result: &str, from: Option<usize>) -> Vec<Listing<'_>> {
    let (runs, all) = (numbered(result), Vec::from_iter(unwrapped(result).lines().take(MOST_LINES)));
    let count: usize = runs.iter().map(|run| run.lines.len()).sum();
    let is_numbered = count > runs.len() && (2 * count >= all.len() || runs[0].from == from);
    if is_numbered { runs } else { vec![Listing { path: None, from, lines: all }] }
}

/// Of a search, a diff, or the answer to an edit.
pub fn found(result: &str) -> Vec<Listing<'_>> {
    let mut runs = if result.contains("\n+++ b/") { in_diff(result) } else { numbered(result) };
    runs.retain(|run| run.lines.len() >= FEWEST_FOUND);
    runs
}

/// Without the label and the tags that an agent puts around every result.
fn unwrapped(result: &str) -> &str {
    let text = match result.split_once("<output>\n").and_then(|(_, rest)| rest.rsplit_once("</output>")) {
        Some((output, _)) if result.starts_with('<') => output,
        _ => result,
    };
    let opening = text.split_inclusive('\n').take(8).scan(0, |end, line| {
        *end += line.len();
        Some((*end, line.trim_end()))
    });
    let mut labels =
        opening.filter(|(_, line)| matches!(*line, "OBSERVATION:" | "Output:") || line.ends_with("] Result:"));
    &text[labels.next().map_or(0, |(end, _)| end)..]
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
    // Some tools put a space after the mark, which is then on every line.
    for run in &mut runs {
        let is_spaced = |line: &&str| line.is_empty() || line.starts_with(' ');
        let indents = || {
            run.lines
                .iter()
                .filter(|line| !line.trim().is_empty())
                .map(|line| line.len() - line.trim_start_matches(' ').len())
        };
        if run.lines.iter().all(is_spaced) && indents().min().is_some_and(|least| least % 2 == 1) {
            run.lines.iter_mut().for_each(|line| *line = line.strip_prefix(' ').unwrap_or(line));
        }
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
            "<returncode>0</returncode>\n<output>\nif a:\n    b()\n\n</output>",
        ] {
            assert_eq!(
                read(result, Some(7)),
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
