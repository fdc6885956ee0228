//! Finds what is in a watched folder now. A walk that follows no link says what is there, and git what of it counts.

use std::collections::{HashMap, HashSet};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, io};

use super::entry::{Kind, Name};
use super::rules::{Rules, tracked};
use super::seen::Seen;
use super::{Workspace, WorkspaceError};

const MOST_THREADS: usize = 4;

/// Sorted by name.
type Contents = Vec<(Vec<u8>, Seen)>;

/// Every folder that was entered, the watched one included.
#[derive(Default)]
pub struct Scan(HashMap<Name, Contents>);

struct Walk<'a> {
    workspace: &'a Workspace,
    began: i128,
    read_ahead: HashMap<Name, io::Result<Contents>>,
    found: Scan,
}

/// The repository that the walk is in. It knows each path less its first `cut` bytes.
struct Realm<'a> {
    rules: Rules,
    tracked: HashSet<&'a [u8]>,
    cut: usize,
}

/// The folders that were there `before` are read while git makes its list.
pub fn scan(workspace: &Workspace, before: &Scan, now: SystemTime) -> Result<Scan, WorkspaceError> {
    let began = now.duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i128);
    let (root, folders, next) = (&workspace.root, Vec::from_iter(before.0.keys()), AtomicUsize::new(0));
    let read_some = || {
        let mine = std::iter::from_fn(|| folders.get(next.fetch_add(1, Ordering::Relaxed)));
        mine.map(|name| (Name::clone(name), contents(&root.join(name.as_path()), began))).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let count = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(read_some)).collect();
        let (rules, listing) = Rules::of(root, &workspace.repository.0)?;
        let mut realm = Realm { rules, tracked: tracked(&listing), cut: 0 };
        let read_ahead = threads.into_iter().filter_map(|thread| thread.join().ok()).flatten().collect();
        let mut walk = Walk { workspace, began, read_ahead, found: Scan::default() };
        let inside = walk.contents(&Name::default())?;
        walk.enter(Name::default(), inside, &mut realm)?;
        Ok(walk.found)
    })
}

impl Scan {
    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.0.values().flatten().map(|(_, seen)| seen.kind)
    }

    /// The paths for which `other` has nothing that `matches`.
    pub fn unlike(&mut self, other: &Self, matches: fn(&Seen, &Seen) -> bool) -> Vec<(Name, &mut Seen)> {
        let mut unlike = Vec::new();
        for (folder, inside) in &mut self.0 {
            let mut theirs = other.0.get(folder).into_iter().flatten().peekable();
            for (part, seen) in inside {
                while theirs.next_if(|(name, _)| name < part).is_some() {}
                if theirs.next_if(|(name, _)| name == part).is_none_or(|(_, theirs)| !matches(seen, theirs)) {
                    unlike.push((folder.join(part), seen));
                }
            }
        }
        unlike
    }
}

impl Walk<'_> {
    /// Gives whether the folder is a [`Kind::Shell`].
    fn enter(&mut self, folder: Name, mut inside: Contents, realm: &mut Realm<'_>) -> Result<bool, WorkspaceError> {
        realm.mark_ignored(&folder, &mut inside)?;
        for (part, seen) in inside.iter_mut().filter(|(_, seen)| seen.kind.is_folder()) {
            let name = folder.join(part);
            let other = match self.contents(&name) {
                Err(_) => Some(Kind::Skipped),
                Ok(inside) if self.is_off_limits(&name, &inside) => Some(Kind::Ignored),
                Ok(inside) if has(&inside, b".git") => {
                    let Workspace { root, repository, .. } = self.workspace;
                    let (rules, listing) = Rules::of(&root.join(name.as_path()), &repository.0)?;
                    let mut realm = Realm { rules, tracked: tracked(&listing), cut: name.0.len() + 1 };
                    self.enter(name, inside, &mut realm)?.then_some(Kind::Shell)
                }
                Ok(inside) => self.enter(name, inside, realm)?.then_some(Kind::Shell),
            };
            *seen = other.map_or(*seen, Seen::bare);
        }
        let is_shell =
            !inside.is_empty() && inside.iter().all(|(_, seen)| matches!(seen.kind, Kind::Ignored | Kind::Shell));
        self.found.0.insert(folder, inside);
        Ok(is_shell)
    }

    /// keepwarm's own files, and a repository's under any name.
    fn is_off_limits(&self, folder: &Name, inside: &Contents) -> bool {
        self.workspace.root.join(folder.as_path()) == self.workspace.data_dir
            || ["HEAD", "objects", "refs"].iter().all(|part| has(inside, part.as_bytes()))
    }

    fn contents(&mut self, folder: &Name) -> io::Result<Contents> {
        let read = || contents(&self.workspace.root.join(folder.as_path()), self.began);
        self.read_ahead.remove(folder).unwrap_or_else(read)
    }
}

impl Realm<'_> {
    fn mark_ignored(&mut self, folder: &Name, inside: &mut Contents) -> Result<(), WorkspaceError> {
        let mut path = folder.join(b"").0.split_off(self.cut);
        let (start, mut paths, mut untracked) = (path.len(), Vec::new(), Vec::new());
        for (part, seen) in inside {
            path.truncate(start);
            path.extend_from_slice(part);
            if part == b".git" {
                *seen = Seen::bare(Kind::Ignored);
            } else if !self.tracked.contains(path.as_slice()) {
                paths.push(path.clone());
                untracked.push(seen);
            }
        }
        let ignored = untracked.into_iter().zip(self.rules.ignore(&paths)?).filter(|(_, is_ignored)| *is_ignored);
        ignored.for_each(|(seen, _)| *seen = Seen::bare(Kind::Ignored));
        Ok(())
    }
}

fn has(inside: &Contents, wanted: &[u8]) -> bool {
    inside.binary_search_by(|(part, _)| part.as_slice().cmp(wanted)).is_ok()
}

fn contents(folder: &Path, began: i128) -> io::Result<Contents> {
    let entries = fs::read_dir(folder)?.map(|entry| {
        let entry = entry?;
        let seen = entry.metadata().map_or(Seen::bare(Kind::Skipped), |facts| Seen::new(&facts, began));
        Ok((entry.file_name().into_vec(), seen))
    });
    let mut entries = entries.collect::<io::Result<Contents>>()?;
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}
