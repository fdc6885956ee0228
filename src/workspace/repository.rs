//! The private repository. A snapshot is a tree in it, written from bytes that git neither converts nor filters.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use serde::{Deserialize, Serialize};

use super::WorkspaceError;
use super::entry::{Entry, Kind, Name, Pair};
use super::git::{Dialogue, Git};
use crate::disk::private_folder;

/// Systems write a file out within about 30 seconds.
const WRITE_BACK: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Repository(pub PathBuf);

/// The id of a git tree.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SnapshotId(pub String);

/// A tree that is being made, as commands for `git fast-import`.
pub struct Tree<'a>(&'a mut dyn Write);

/// Reads one blob after another.
pub struct Reader(Dialogue);

impl Repository {
    pub(super) fn exists(&self) -> bool {
        self.0.join("HEAD").exists()
    }

    pub(super) fn create(&self) -> Result<(), WorkspaceError> {
        private_folder(&self.0)?;
        self.git("init").args(["--quiet", "--bare", "--template="]).output().map(drop)
    }

    /// Git makes trees only for a commit, which nothing is left to point to.
    pub(super) fn write(
        &self,
        base: Option<&SnapshotId>,
        edit: impl FnOnce(&mut Tree<'_>) -> io::Result<()>,
    ) -> Result<SnapshotId, WorkspaceError> {
        let said = self.git("fast-import").args(["--quiet", "--done"]).feed(|pipe| {
            pipe.write_all(b"commit refs/scratch\ncommitter keepwarm <> 0 +0000\ndata 0\n")?;
            base.iter().try_for_each(|base| writeln!(pipe, "M 040000 {base} \"\""))?;
            edit(&mut Tree(pipe))?;
            pipe.write_all(b"ls \"\"\n\nreset refs/scratch\ndone\n")
        })?;
        let said = String::from_utf8_lossy(&said);
        let id = said.strip_prefix("040000 tree ").map(|id| SnapshotId(id.trim().into()));
        id.ok_or_else(|| WorkspaceError::Damaged(format!("git made no tree, and said {said:?}")))
    }

    /// The paths that differ.
    pub(super) fn compare(&self, from: &SnapshotId, to: &SnapshotId) -> Result<BTreeMap<Name, Pair>, WorkspaceError> {
        let mut pairs = BTreeMap::<_, Pair>::new();
        if from == to {
            return Ok(pairs);
        }
        let said = self.git("diff-tree").args(["-r", "-z", "--no-renames", &from.0, &to.0]).output()?;
        let mut fields = said.split(|byte| *byte == 0);
        while let Some((record, stored)) = fields.next().zip(fields.next()) {
            let damaged = || WorkspaceError::Damaged(format!("it has an entry named {}", stored.escape_ascii()));
            let ((name, kind), record) =
                (Name::from_stored(stored).ok_or_else(damaged)?, String::from_utf8_lossy(record));
            let [_, _, old, new, status] = record.split(' ').collect::<Vec<_>>()[..] else { return Err(damaged()) };
            let pair = pairs.entry(name).or_default();
            if status != "A" {
                pair.from = Some(Entry { kind, blob: old.into() });
            }
            if status != "D" {
                pair.to = Some(Entry { kind, blob: new.into() });
            }
        }
        Ok(pairs)
    }

    pub(super) fn reader(&self) -> Result<Reader, WorkspaceError> {
        self.git("cat-file").args(["--batch"]).converse().map(Reader)
    }

    /// Makes sure that the copies which the system may not have written yet would outlast a power cut.
    pub(super) fn flush(&self) -> io::Result<()> {
        for file in
            fs::read_dir(self.0.join("objects"))?.flatten().flat_map(|folder| fs::read_dir(folder.path())).flatten()
        {
            let file = file?;
            if file.metadata()?.modified()?.elapsed().unwrap_or_default() < WRITE_BACK {
                fs::File::open(file.path())?.sync_all()?;
            }
        }
        Ok(())
    }

    /// The database says which snapshots are wanted, so refs are made only for this.
    pub(super) fn prune(&self, keep: &[SnapshotId]) -> Result<(), WorkspaceError> {
        if !self.exists() {
            return Ok(());
        } else if keep.is_empty() {
            return Ok(fs::remove_dir_all(&self.0)?);
        }
        let old = self.git("for-each-ref").args(["--format=delete %(refname)"]).output()?;
        self.git("update-ref").args(["--stdin"]).feed(|pipe| pipe.write_all(&old))?;
        let mut reader = self.reader()?;
        let present: Vec<_> = keep.iter().filter(|id| reader.read(&id.0).is_ok()).collect();
        let refs =
            |pipe: &mut dyn Write| present.iter().try_for_each(|id| writeln!(pipe, "update refs/kept/{id} {id}"));
        self.git("update-ref").args(["--stdin"]).feed(refs)?;
        self.git("gc").args(["--quiet", "--prune=now"]).output()?;
        Ok(self.flush()?)
    }

    fn git(&self, name: &'static str) -> Git {
        Git::private(&self.0, name)
    }
}

impl Tree<'_> {
    pub(super) fn put(&mut self, name: &Name, kind: Kind, content: &[u8]) -> io::Result<()> {
        writeln!(self.0, "M 100644 inline \"{}\"\ndata {}", quoted(name, kind), content.len())?;
        self.0.write_all(content)?;
        self.0.write_all(b"\n")
    }

    pub(super) fn remove(&mut self, name: &Name, kind: Kind) -> io::Result<()> {
        writeln!(self.0, "D \"{}\"", quoted(name, kind))
    }
}

fn quoted(name: &Name, kind: Kind) -> String {
    let mut text = String::new();
    for byte in name.stored(kind) {
        match byte {
            b' '..=b'~' if !b"\"\\".contains(&byte) => text.push(byte.into()),
            _ => text += &format!("\\{byte:03o}"),
        }
    }
    text
}

impl Reader {
    pub fn read(&mut self, id: &str) -> io::Result<Vec<u8>> {
        let lost = || io::Error::other("keepwarm's copy of it is missing or damaged");
        let (input, output) = self.0.pipes()?;
        input.write_all(format!("{id}\n").as_bytes()).map_err(|_| lost())?;
        let mut heading = String::new();
        output.read_line(&mut heading)?;
        let size: usize = heading.split_whitespace().nth(2).and_then(|size| size.parse().ok()).ok_or_else(lost)?;
        let mut content = vec![0; size + 1];
        output.read_exact(&mut content).map_err(|_| lost())?;
        content.pop();
        Ok(content)
    }
}

impl SnapshotId {
    pub fn short(&self) -> &str {
        self.0.get(..8).unwrap_or(&self.0)
    }
}

impl fmt::Display for SnapshotId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
