//! What the agent would want at hand after a fold: the passages in work, its steps, and the names that it has met.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::interest::{Interest, Origin, names_in, recency};
use super::ledger::{clipped, reports_error};
use super::work::{Deed, File, Files, Line, Step, Work};

/// A passage is cut into pieces at a blank line after this many bytes, or anywhere after four times as many.
const PIECE: usize = 250;
/// For the line that says where a passage is from, and its fence.
const FRAME: usize = 30;
const LONGEST_STEP: usize = 72;
/// More from one message would be a listing over again.
const MOST_NAMES: usize = 40;
/// What a step that the model still sees counts, against the newest that is folded.
const KEPT_STEP: f32 = 1.5;
/// A power that evens out the heat of lines, and the length of names.
const DAMPING: f32 = 0.7;

pub struct Desk<'a> {
    work: &'a Work,
    files: &'a Files,
    interest: Interest<'a>,
    /// The text of the messages that the model still sees.
    kept: &'a str,
}

struct Piece {
    file: usize,
    passage: usize,
    lines: Range<usize>,
    bytes: usize,
    worth: f32,
}

/// `restores` are the positions at which files were put back, in order. What was known of any before is void.
pub fn files_after(folded: &Work, kept: &Work, restores: &[usize]) -> Files {
    let mut files = Files::default();
    let since = folded.steps.partition_point(|step| Some(&step.at) <= restores.last());
    for (index, step) in folded.steps.iter().enumerate().skip(since) {
        files.take_in(step, recency(folded.steps.len() - 1 - index));
    }
    kept.steps.iter().for_each(|step| files.look_ahead(step, KEPT_STEP));
    files
}

impl<'a> Desk<'a> {
    pub fn new(work: &'a Work, (kept_work, kept): (&'a Work, &'a str), files: &'a Files) -> Self {
        Self { work, files, interest: Interest::of(work, kept_work, files), kept }
    }

    /// The most useful passages that fit in `room` bytes, by file and in the order of their lines.
    pub fn passages(&self, room: usize) -> String {
        let mut pieces = self.pieces();
        pieces.sort_by(|a, b| b.worth.total_cmp(&a.worth));
        let (mut left, mut named) = (room, HashSet::new());
        pieces.retain(|piece| {
            let heading = if named.contains(&piece.file) { 0 } else { self.files.all[piece.file].path.len() + FRAME };
            let fits =
                piece.worth > 0.0 && left.checked_sub(piece.bytes + heading + FRAME).map(|rest| left = rest).is_some();
            named.extend(fits.then_some(piece.file));
            fits
        });
        pieces.sort_by_key(|piece| (piece.file, piece.passage, piece.lines.start));
        pieces
            .chunk_by(|one, next| one.file == next.file)
            .map(|own| quoted(&self.files.all[own[0].file], own))
            .collect()
    }

    fn pieces(&self) -> Vec<Piece> {
        // What the model still sees ends with the line, whatever a tool has put before that.
        let ending =
            |line: &'a str| line.trim().get(line.trim().len().saturating_sub(24)..).filter(|end| end.len() > 8);
        let seen: HashSet<_> = self.kept.lines().filter_map(ending).collect();
        let mut pieces = Vec::new();
        // Prose that was read once has nothing exact in it, and the summary has its sense.
        let is_wanted = |file: &File| file.is_in_work || file.lines().any(|line| is_exact(&line.text));
        for (index, file) in self.files.all.iter().enumerate().filter(|(_, file)| is_wanted(file)) {
            for (passage, lines) in file.passages.iter().map(|passage| &passage.lines).enumerate() {
                for range in cuts(lines) {
                    let own = &lines[range.clone()];
                    let text = Vec::from_iter(own.iter().map(|line| line.text.as_str())).join("\n");
                    let unseen = own.iter().filter(|line| ending(&line.text).is_some_and(|end| !seen.contains(end)));
                    let heat = unseen
                        .map(|line| line.heat.powf(DAMPING) * line.text.trim().len().min(120) as f32)
                        .sum::<f32>();
                    let worth = heat / (text.len() + FRAME) as f32 * file.heat.sqrt() * self.interest.bearing(&text);
                    pieces.push(Piece { file: index, passage, lines: range, bytes: text.len(), worth });
                }
            }
        }
        pieces
    }

    /// A line for each of the newest steps that fit, and the positions of the others.
    pub fn steps(&self, room: usize) -> (String, Vec<usize>) {
        let steps = Vec::from_iter(self.work.steps.iter().filter(|step| step.output.is_some()));
        let mut left = room;
        let lines = steps.iter().rev().map(|step| line_of(step));
        let lines =
            Vec::from_iter(lines.take_while(|line| left.checked_sub(line.len()).map(|rest| left = rest).is_some()));
        let older = steps[..steps.len() - lines.len()].iter().map(|step| step.at).collect();
        (lines.into_iter().rev().collect(), older)
    }

    /// The likeliest names that are neither in `written` nor still seen, by where each is from.
    pub fn names(&self, written: &str, room: usize) -> String {
        let shown: HashSet<_> = names_in(written).chain(self.kept.lines().flat_map(names_in)).collect();
        let mut names = Vec::from_iter(self.interest.names.iter().filter(|(name, _)| !shown.contains(*name)));
        let worth = |name: &str, weight: f32| weight / (name.len() as f32 + 2.0).powf(DAMPING);
        names.sort_by(|a, b| worth(b.0, b.1.weight).total_cmp(&worth(a.0, a.1.weight)).then(a.0.cmp(b.0)));
        let (mut left, mut groups) = (room, BTreeMap::<Origin, Vec<&str>>::new());
        for (name, known) in names {
            let count = groups.get(&known.origin).map_or(0, Vec::len);
            let heading = if count > 0 { 0 } else { self.heading(known.origin).len() };
            let is_wanted = count < MOST_NAMES || matches!(known.origin, Origin::File(_));
            let Some(rest) = left.checked_sub(name.len() + 2 + heading).filter(|_| is_wanted) else { continue };
            groups.entry(known.origin).or_default().push(name);
            left = rest;
        }
        groups.into_iter().map(|(origin, names)| format!("{}{}\n", self.heading(origin), names.join(", "))).collect()
    }

    fn heading(&self, origin: Origin) -> String {
        match origin {
            Origin::File(index) => format!("- In {}: ", shortened(&self.files.all[index].path)),
            Origin::Message(at) => format!("- In #{}: ", at + 1),
        }
    }
}

/// Whether it has more than words and a sentence's marks.
fn is_exact(line: &str) -> bool {
    line.contains(|c: char| c.is_ascii_digit() || "_=(){}[]<>/`#".contains(c))
}

/// Between paragraphs, so that a piece makes sense by itself.
fn cuts(lines: &[Line]) -> Vec<Range<usize>> {
    let (mut ranges, mut start, mut bytes) = (Vec::new(), 0, 0);
    for (at, line) in lines.iter().enumerate() {
        bytes += line.text.len() + 1;
        if at + 1 == lines.len() || bytes >= if line.text.trim().is_empty() { PIECE } else { 4 * PIECE } {
            ranges.push(start..at + 1);
            (start, bytes) = (at + 1, 0);
        }
    }
    ranges
}

fn quoted(file: &File, pieces: &[Piece]) -> String {
    let doubt = if file.is_doubtful { " (it may have changed since)" } else { "" };
    let mut out = format!("### {}{doubt}\n", file.path);
    for run in pieces.chunk_by(|one, next| (one.passage, one.lines.end) == (next.passage, next.lines.start)) {
        let (passage, range) = (&file.passages[run[0].passage], run[0].lines.start..run[run.len() - 1].lines.end);
        let text = Vec::from_iter(passage.lines[range.clone()].iter().map(|line| line.text.as_str())).join("\n");
        let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
        let blank = text.len() - text.trim_start_matches('\n').len();
        let place = passage.from.map_or("A passage".into(), |from| format!("From line {}", from + range.start + blank));
        out += &format!("{place}:\n{fence}\n{}\n{fence}\n", text.trim_end().trim_start_matches('\n'));
    }
    out
}

fn line_of(step: &Step) -> String {
    let object = step.deeds.iter().find_map(|deed| match deed {
        Deed::Run(command) => {
            command.split("&&").map(str::trim).find(|part| !part.starts_with("cd ")).map(|part| ("ran", part))
        }
        Deed::Read { path, .. } => Some(("read", shortened(path))),
        changed => changed.changed_path().map(|path| ("changed", shortened(path))),
    });
    let first = step.call.arguments.first().map_or("", |(_, text)| text);
    let (verb, object) = object.unwrap_or((&step.call.name, first));
    let said = format!("{verb} {}", object.lines().next().unwrap_or_default());
    let outcome = if reports_error(step) || (step.is_refused() && verb != "ran") { " (failed)" } else { "" };
    let end = step.output.as_ref().map_or(step.at, |output| output.at);
    format!("- #{}-{} {}{outcome}\n", step.at + 1, end + 1, clipped(&said, 0, LONGEST_STEP))
}

/// The name and its folder. The whole path is in the ledger.
fn shortened(path: &str) -> &str {
    path.rmatch_indices('/').nth(1).map_or(path, |(at, _)| &path[at + 1..])
}
