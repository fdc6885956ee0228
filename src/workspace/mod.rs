//! Snapshots of a watched folder in a private git repository, and putting one back. Everything here blocks.

mod apply;
mod change;
mod entry;
mod git;
mod plan;
mod repository;
mod rules;
mod scan;
mod seen;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use self::change::{Action, FileChange};
use self::entry::Kind;
pub use self::plan::{Plan, Untouched};
pub use self::repository::{Repository, SnapshotId};
use self::scan::{Scan, scan};
use self::seen::Seen;
use crate::digest::Digest;

/// One watched folder, and what its last snapshot found.
pub struct Workspace {
    /// With no symbolic link in it.
    root: PathBuf,
    /// keepwarm's data directory, which is left out if it lies inside.
    data_dir: PathBuf,
    pub repository: Repository,
    last: Option<(SnapshotId, Scan)>,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkspaceError {
    #[error("git is not installed, or not on keepwarm's PATH")]
    NoGit,
    #[error("git {command} failed: {complaint}")]
    Git { command: String, complaint: String },
    #[error("{}: {problem}", folder.display())]
    Folder { folder: PathBuf, problem: String },
    #[error("the repository of snapshots is damaged: {0}")]
    Damaged(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// The folder's real path, if it is one that can be watched.
pub fn locate(folder: &Path, data_dir: &Path) -> Result<PathBuf, WorkspaceError> {
    let unfit = |problem: &str| WorkspaceError::Folder { folder: folder.into(), problem: problem.into() };
    let root = folder.canonicalize().map_err(|error| unfit(&error.to_string()))?;
    if !root.is_dir() {
        Err(unfit("it is not a folder"))
    } else if root.parent().is_none() {
        Err(unfit("name a project's folder, not the whole machine"))
    } else if root.to_str().is_none() {
        Err(unfit("its own path is not UTF-8, so no conversation could name it"))
    } else if root.starts_with(data_dir) {
        Err(unfit("it is part of keepwarm's data directory"))
    } else if root.iter().any(|part| part == ".git") {
        Err(unfit("it is part of a git repository's own files"))
    } else {
        Ok(root)
    }
}

impl Workspace {
    pub fn new(root: PathBuf, data_dir: PathBuf, repository: Repository) -> Self {
        Self { root, data_dir, repository, last: None }
    }

    /// Reads only the files that look different from the last time. After a failure, the next one reads them all.
    pub fn snapshot(&mut self) -> Result<SnapshotId, WorkspaceError> {
        let last = self.last.take().filter(|_| self.repository.exists());
        if last.is_none() {
            self.repository.create()?;
        }
        let unfit = |problem: &str| Err(WorkspaceError::Folder { folder: self.root.clone(), problem: problem.into() });
        if self.root.try_exists().is_ok_and(|exists| !exists) {
            return unfit("it is gone; make the folder again, and its files can be put back");
        } else if locate(&self.root, &self.data_dir)? != self.root {
            return unfit("a symbolic link has taken its place");
        }
        let (base, mut before) = last.map_or_else(Default::default, |(id, seen)| (Some(id), seen));
        let mut now = scan(self, &before, SystemTime::now())?;
        let stale = before.unlike(&now, Seen::vouches_for);
        let stale: Vec<_> = stale.into_iter().map(|(name, seen)| (name, seen.kind)).collect();
        let fresh = now.unlike(&before, |new, old| old.vouches_for(new));
        let id = match base {
            Some(id) if fresh.is_empty() && stale.is_empty() => id,
            base => self.repository.write(base.as_ref(), |tree| {
                stale.iter().try_for_each(|(name, kind)| tree.remove(name, *kind))?;
                fresh.into_iter().try_for_each(|(name, seen)| {
                    let content = seen.read(&self.root.join(name.as_path()));
                    tree.put(&name, seen.kind, &content)
                })
            })?,
        };
        self.last = Some((id.clone(), now));
        Ok(id)
    }

    /// How many files the last snapshot holds, and how many were too large or unreadable.
    pub fn census(&self) -> (usize, usize) {
        let kinds = || self.last.iter().flat_map(|(_, scan)| scan.kinds());
        (kinds().filter(|kind| kind.has_copy()).count(), kinds().filter(|kind| *kind == Kind::Skipped).count())
    }

    /// What it takes to get from `present`, which must be a snapshot of this moment, to `target`.
    pub fn plan(&self, present: &SnapshotId, target: &SnapshotId) -> Result<Plan, WorkspaceError> {
        Ok(Plan::new(&self.root, self.repository.compare(present, target)?))
    }

    /// Makes sure that the copies of the files which a restore replaces would outlast a power cut.
    pub fn flush(&self) -> Result<(), WorkspaceError> {
        Ok(self.repository.flush()?)
    }

    /// Carries out as much as it can, and gives the rest. `id` names its temporary file.
    pub fn restore(&self, plan: &Plan, id: Digest) -> Result<Vec<Untouched>, WorkspaceError> {
        apply::apply(&self.root, &mut self.repository.reader()?, &plan.moves, id)
    }

    /// Undoes however much of that restore was done. Gives what it leaves, such as a file that has been edited since.
    pub fn take_back(&self, plan: &Plan, id: Digest) -> Result<Vec<Untouched>, WorkspaceError> {
        apply::take_back(&self.root, &mut self.repository.reader()?, &plan.moves, id)
    }

    /// Deletes every snapshot but these.
    pub fn prune(&mut self, keep: &[SnapshotId]) -> Result<(), WorkspaceError> {
        self.last = None;
        self.repository.prune(keep)
    }
}
