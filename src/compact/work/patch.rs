//! Edits that are written as a patch, or as blocks to search and replace.

use super::Deed;

const HEADINGS: [&str; 4] = ["*** Update File: ", "*** Add File: ", "*** Delete File: ", "+++ b/"];

/// Of a unified diff, or of the form whose headings start with `***`.
pub fn in_patch(text: &str) -> Vec<Deed> {
    let (mut deeds, mut file, mut hunk) = (Vec::new(), None::<(&str, &str)>, [String::new(), String::new()]);
    for line in text.lines().chain(["*** End"]) {
        let heading = HEADINGS.into_iter().find_map(|heading| Some((heading, line.strip_prefix(heading)?.trim())));
        let (mark, rest) = line.split_at(line.ceil_char_boundary(1));
        if heading.is_none() && matches!(mark, " " | "-" | "+" | "") && !line.starts_with("--- ") {
            let sides = hunk.iter_mut().zip(["+", "-"]).filter(|(_, absent)| mark != *absent && file.is_some());
            sides.for_each(|(side, _)| side.extend([rest, "\n"]));
            continue;
        }
        let [old, new] = std::mem::take(&mut hunk).map(|side| side.trim_end_matches('\n').to_owned());
        deeds.extend(file.and_then(|(heading, path)| match heading {
            "*** Add File: " => Some(Deed::Write { path: path.into(), text: new }),
            "*** Delete File: " => Some(Deed::Change { path: path.into() }),
            _ => (old != new).then(|| Deed::Edit { path: path.into(), old, new }),
        }));
        file = heading.or(file.filter(|_| line.starts_with(['@', '\\'])));
    }
    deeds
}

/// Between lines that end with `SEARCH`, are all `=`, and end with `REPLACE`.
pub fn in_blocks(path: &str, text: &str) -> Vec<Deed> {
    let (mut deeds, mut sides) = (Vec::new(), Vec::<Vec<&str>>::new());
    for line in text.lines() {
        let is_mark = |word| line.starts_with(['<', '-', '>', '+']) && line.trim_end().ends_with(word);
        match &mut sides[..] {
            [] if is_mark(" SEARCH") => sides.push(Vec::new()),
            [_] if line.len() > 4 && line.trim_end().bytes().all(|byte| byte == b'=') => sides.push(Vec::new()),
            [old, new] if is_mark(" REPLACE") => {
                deeds.push(Deed::Edit { path: path.into(), old: old.join("\n"), new: new.join("\n") });
                sides.clear();
            }
            [.., side] => side.push(line),
            [] => {}
        }
    }
    deeds
}
