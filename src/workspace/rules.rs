//! Asks the user's git which paths are tracked, and which others are ignored.
//!
//! Listing the untracked files makes git read every folder a second time. Asking about each is quicker, if they are few.

use std::collections::HashSet;
use std::io::{self, BufRead, Write};
use std::path::Path;

use super::WorkspaceError;
use super::git::{Dialogue, Git};

/// Says which paths below one folder are ignored, were they not tracked.
pub struct Rules(Dialogue);

impl Rules {
    /// With the tracked paths below `folder`, each followed by a zero. A submodule is one path. Where there is no
    /// repository, `private` stands in for one, and whatever is not ignored counts as tracked.
    pub fn of(folder: &Path, private: &Path) -> Result<(Self, Vec<u8>), WorkspaceError> {
        let open = |git_dir: &Path, top: &Path| {
            let git = |name| Git::reading(git_dir, top, folder, name);
            let rules = git("check-ignore").args(["--stdin", "-z", "--no-index", "--verbose", "--non-matching"]);
            let which = if git_dir == private { "--others" } else { "--cached" };
            Ok((Self(rules.converse()?), git("ls-files").args(["-z", which, "--exclude-standard"]).output()?))
        };
        for top in folder.ancestors().filter(|top| top.join(".git").exists()) {
            let (mut rules, tracked) = match open(&top.join(".git"), top) {
                Err(WorkspaceError::Git { complaint, .. }) if complaint.contains("not a git repository") => continue,
                opened => opened?,
            };
            // A repository that ignores the whole folder, as one of a home's dotfiles may, says nothing about it.
            if tracked.is_empty() && top != folder && rules.ignore(&[Vec::new()])?[0] {
                break;
            }
            return Ok((rules, tracked));
        }
        open(private, folder)
    }

    /// One answer for each path.
    pub fn ignore(&mut self, paths: &[Vec<u8>]) -> Result<Vec<bool>, WorkspaceError> {
        /// Git answers while it reads, so no more is written at once than any pipe holds.
        const BATCH: usize = 4096;

        let mut ask = || {
            let ((input, output), mut answers) = (self.0.pipes()?, Vec::with_capacity(paths.len()));
            while answers.len() < paths.len() {
                let (mut batch, mut count) = (Vec::new(), 0);
                for path in &paths[answers.len()..] {
                    if count > 0 && batch.len() + path.len() + 3 > BATCH {
                        break;
                    }
                    // With this start, a name is never taken for a pathspec's magic.
                    batch.extend([b"./", path.as_slice(), b"\0"].concat());
                    count += 1;
                }
                input.write_all(&batch)?;
                for _ in 0..count {
                    let mut fields = output.split(0);
                    let mut field = || fields.next().unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
                    let [_source, _line, pattern, _path] = [field()?, field()?, field()?, field()?];
                    answers.push(pattern.first().is_some_and(|first| *first != b'!'));
                }
            }
            Ok(answers)
        };
        ask().map_err(|error: io::Error| WorkspaceError::Git {
            command: "check-ignore".into(),
            complaint: error.to_string(),
        })
    }
}

/// The paths that [`Rules::of`] gave, and the folders that lead to them.
pub fn tracked(listing: &[u8]) -> HashSet<&[u8]> {
    let mut all = HashSet::with_capacity(listing.len() / 16);
    for mut path in listing.split(|byte| *byte == 0) {
        while all.insert(path) {
            path = &path[..path.iter().rposition(|byte| *byte == b'/').unwrap_or(0)];
        }
    }
    all
}
