//! Cuts the middle out of a tool result.

use crate::config::{Size, ToolOutput};

/// The start and the end, each within half of the caps, around a line that says how to get the rest. `None` if that
/// would be no shorter.
pub fn cut(text: &str, caps: ToolOutput, handle: &str) -> Option<String> {
    let (lines, bytes) = room(caps);
    if text.len() <= bytes && text.lines().count() <= lines {
        return None;
    }
    let all = || text.split_inclusive('\n');
    let start = text.floor_char_boundary(span(all(), lines.div_ceil(2), bytes.div_ceil(2)));
    let end = text.ceil_char_boundary(text.len() - span(all().rev(), lines / 2, bytes / 2)).max(start);
    // Recall counts from the first character that is not white space.
    let offset = text[..start].trim_start().len();
    let gap = format!(
        "[keepwarm] {} bytes, on {} lines, are left out here. `keepwarm recall --read {handle}+{offset}` reads on from \
         this point, and so does keepwarm's recall tool.",
        end - start,
        text[start..end].lines().count(),
    );
    let parts = [text[..start].trim_end_matches('\n'), &gap, &text[end..]];
    Some(parts.join("\n").trim_matches('\n').to_owned()).filter(|cut| cut.len() < text.len())
}

/// The same for a cap of this many bytes.
pub fn within(text: &str, bytes: usize, handle: &str) -> Option<String> {
    cut(text, ToolOutput { max_lines: None, max_bytes: Some(Size(bytes as u64)) }, handle)
}

/// The length to which the longest of some texts must be cut for all to fit in `room`.
pub fn level(lengths: impl Iterator<Item = usize>, mut room: usize) -> usize {
    let mut lengths = Vec::from_iter(lengths);
    lengths.sort_unstable();
    for (index, length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - index);
        if *length > share {
            return share;
        }
        room -= length;
    }
    usize::MAX
}

/// The lines and the bytes that a result may have.
pub fn room(caps: ToolOutput) -> (usize, usize) {
    let bytes = caps.max_bytes.map_or(usize::MAX, |size| usize::try_from(size.0).unwrap_or(usize::MAX));
    (caps.max_lines.map_or(usize::MAX, usize::from), bytes)
}

/// The length of as many whole lines as fit; or, if they would leave most of the room empty, of all the room.
fn span<'a>(lines: impl Iterator<Item = &'a str>, most_lines: usize, most_bytes: usize) -> usize {
    let mut length = 0;
    for line in lines.take(most_lines) {
        if line.len() > most_bytes - length {
            return if length < most_bytes / 2 { most_bytes } else { length };
        }
        length += line.len();
    }
    length
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded::cases(128))]

        #[test]
        fn what_stays_is_a_start_and_an_end_within_the_caps(
            text in "[a€]([a€]{0,300}\n[a€]){0,12}",
            max_lines in prop::option::of(1..8usize),
            max_bytes in prop::option::of(0..1500u64),
        ) {
            let caps = ToolOutput { max_lines: max_lines.and_then(|n| n.try_into().ok()), max_bytes: max_bytes.map(Size) };
            let fits = |bytes: usize, lines: usize| {
                max_bytes.is_none_or(|most| bytes as u64 <= most) && max_lines.is_none_or(|most| lines <= most)
            };
            let Some(cut) = cut(&text, caps, "h") else {
                prop_assert!(max_bytes.is_none_or(|most| max_lines.is_some() || text.len() as u64 <= 2 * most + 200));
                return Ok(());
            };
            prop_assert!(!fits(text.len(), text.lines().count()));
            let (start, rest) = cut.split_once("[keepwarm]").unwrap();
            let (start, end) = (start.trim(), rest.split_once("recall tool.").unwrap().1.trim());
            prop_assert!(text.starts_with(start) && text.ends_with(end));
            prop_assert!(fits(start.len() + end.len(), start.lines().count() + end.lines().count()), "{cut}");
        }
    }
}
