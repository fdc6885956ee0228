//! Finds what is in a watched folder now. Git says which paths count, and a walk that follows no link says what they are.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::{Mode, OFlags};

use super::entry::{Kind, Name};
use super::{Workspace, WorkspaceError, git};

pub const LARGEST_FILE: u64 = 2 << 20;
/// Git does not tell an ignored folder from one that has only ignored files. Up to this many, they are noted singly.
const MOST_IGNORED: usize = 64;
const MOST_THREADS: usize = 4;

/// A path as the walk found it.
#[derive(Clone, Copy)]
pub struct Seen {
    pub kind: Kind,
    stamp: Stamp,
    /// It was written so recently that another write might leave the same stamp.
    is_recent: bool,
}

/// Times are nanoseconds. No program can set the time of the last change.
#[derive(Clone, Copy, Default, PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: i128,
    changed: i128,
}

type Contents = Vec<(Vec<u8>, Seen)>;

struct Walk<'a> {
    workspace: &'a Workspace,
    began: i128,
    read_ahead: HashMap<Name, io::Result<Contents>>,
    found: HashMap<Name, Seen>,
}

/// The folders that were there `before` are read while git makes its list.
pub fn scan(
    workspace: &Workspace,
    before: &HashMap<Name, Seen>,
    now: SystemTime,
) -> Result<HashMap<Name, Seen>, WorkspaceError> {
    let began = now.duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as i128);
    let (root, top, next) = (&workspace.root, Name::default(), AtomicUsize::new(0));
    let folders = before.iter().filter(|(_, seen)| seen.kind.is_folder()).map(|(name, _)| name);
    let folders: Vec<_> = folders.chain([&top]).collect();
    let read_some = || {
        let mine = std::iter::from_fn(|| folders.get(next.fetch_add(1, Ordering::Relaxed)));
        mine.map(|name| (Name::clone(name), contents(&root.join(name.as_path()), began))).collect::<Vec<_>>()
    };
    let (listing, read_ahead) = std::thread::scope(|scope| {
        let count = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let threads: Vec<_> = (0..count).map(|_| scope.spawn(read_some)).collect();
        let listing = git::list(root, &workspace.repository.0);
        (listing, threads.into_iter().filter_map(|thread| thread.join().ok()).flatten().collect())
    });
    let mut walk = Walk { workspace, began, read_ahead, found: HashMap::with_capacity(before.len()) };
    let inside = walk.contents(&top)?;
    walk.enter(&top, inside, (&git::listed(&listing?), 0))?;
    Ok(walk.found)
}

impl Walk<'_> {
    /// `listed` has the paths that count, each less its first `cut` bytes.
    fn enter(
        &mut self,
        folder: &Name,
        inside: Contents,
        (listed, cut): (&HashSet<&[u8]>, usize),
    ) -> Result<(), WorkspaceError> {
        for (part, mut seen) in inside {
            let name = folder.join(&part);
            let is_listed = listed.contains(&name.0[cut..]);
            if part == b".git" || (!is_listed && !seen.kind.is_folder()) {
                seen = Seen::bare(Kind::Ignored);
            } else if seen.kind.is_folder() && !is_listed {
                self.note_unlisted(name, seen);
                continue;
            } else if seen.kind.is_folder() {
                match self.contents(&name) {
                    Err(_) => seen = Seen::bare(Kind::Skipped),
                    Ok(inside) if self.is_off_limits(&name, &inside) => seen = Seen::bare(Kind::Ignored),
                    Ok(inside) if has(&inside, b".git") => {
                        let Workspace { root, repository, .. } = self.workspace;
                        let listing = git::list(&root.join(name.as_path()), &repository.0)?;
                        self.enter(&name, inside, (&git::listed(&listing), name.0.len() + 1))?;
                    }
                    Ok(inside) => self.enter(&name, inside, (listed, cut))?,
                }
            }
            self.found.insert(name, seen);
        }
        Ok(())
    }

    /// A folder that git lists nothing in: it is ignored, or has only ignored files, or only empty folders.
    fn note_unlisted(&mut self, top: Name, seen: Seen) {
        let (mut all, mut next) = (vec![(top.clone(), seen)], 0);
        while let Some((name, seen)) = all.get(next).cloned() {
            next += 1;
            if !seen.kind.is_folder() {
                continue;
            }
            let is_few = |inside: &Contents| all.len() + inside.len() <= MOST_IGNORED;
            let read = || read(&self.workspace.root.join(name.as_path()), self.began, MOST_IGNORED);
            match self.read_ahead.remove(&name).unwrap_or_else(read) {
                Ok(inside) if is_few(&inside) && !self.is_off_limits(&name, &inside) && !has(&inside, b".git") => {
                    all.extend(inside.into_iter().map(|(part, seen)| (name.join(&part), seen)));
                }
                _ => return self.found.extend([(top, Seen::bare(Kind::Ignored))]),
            }
        }
        if all.iter().any(|(_, seen)| !seen.kind.is_folder()) {
            for (_, seen) in &mut all {
                *seen = Seen::bare(if seen.kind.is_folder() { Kind::Shell } else { Kind::Ignored });
            }
        }
        self.found.extend(all);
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

fn has(inside: &Contents, wanted: &[u8]) -> bool {
    inside.iter().any(|(part, _)| part == wanted)
}

fn contents(folder: &Path, began: i128) -> io::Result<Contents> {
    read(folder, began, usize::MAX)
}

fn read(folder: &Path, began: i128, most: usize) -> io::Result<Contents> {
    let entries = fs::read_dir(folder)?.take(most).map(|entry| {
        let entry = entry?;
        let seen = entry.metadata().map_or(Seen::bare(Kind::Skipped), |facts| Seen::new(&facts, began));
        Ok((entry.file_name().into_vec(), seen))
    });
    entries.collect()
}

impl Seen {
    fn new(facts: &Metadata, began: i128) -> Self {
        const SECOND: i128 = 1_000_000_000;

        let kind = match facts.file_type() {
            sort if sort.is_dir() => return Self::bare(Kind::Folder(facts.mode() & 0o7777)),
            sort if sort.is_symlink() => Kind::Link,
            sort if !sort.is_file() => return Self::bare(Kind::Ignored),
            _ if facts.len() > LARGEST_FILE => Kind::Skipped,
            // Without set-user-id: a restored file may have another owner.
            _ => Kind::File(facts.mode() & 0o777),
        };
        let time = |seconds: i64, rest: i64| i128::from(seconds) * SECOND + i128::from(rest);
        let (modified, changed) = (time(facts.mtime(), facts.mtime_nsec()), time(facts.ctime(), facts.ctime_nsec()));
        let tick = if facts.ctime_nsec() == 0 { 2 * SECOND } else { SECOND / 20 };
        let stamp = Stamp { inode: facts.ino(), size: facts.len(), modified, changed };
        Self { kind, stamp, is_recent: changed + tick > began }
    }

    fn bare(kind: Kind) -> Self {
        Self { kind, stamp: Stamp::default(), is_recent: false }
    }

    /// Whether what was stored for this is still right.
    pub fn vouches_for(&self, later: &Self) -> bool {
        !self.is_recent && self.kind == later.kind && self.stamp == later.stamp
    }

    /// What to store. A file that cannot be read becomes a skipped one, of which only enough is kept to tell a change.
    pub fn read(&mut self, path: &Path) -> Vec<u8> {
        let content = match self.kind {
            Kind::File(_) => read_file(rustix::fs::CWD, path),
            Kind::Link => fs::read_link(path).map(|target| target.into_os_string().into_vec()),
            Kind::Skipped => Err(io::ErrorKind::FileTooLarge.into()),
            Kind::Folder(_) | Kind::Shell | Kind::Ignored => Ok(Vec::new()),
        };
        content.unwrap_or_else(|_| {
            self.kind = Kind::Skipped;
            format!("{} {}", self.stamp.size, self.stamp.modified).into()
        })
    }
}

/// Fails for a link, a pipe or a file that is too large, any of which may have taken the file's place.
pub fn read_file(folder: impl rustix::fd::AsFd, path: impl rustix::path::Arg) -> io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(folder, path, flags, Mode::empty())?);
    let facts = Some(file.metadata()?).filter(Metadata::is_file).ok_or(io::ErrorKind::InvalidInput)?;
    let mut content = Vec::with_capacity(facts.len().min(LARGEST_FILE) as usize + 1);
    let size = file.take(LARGEST_FILE + 1).read_to_end(&mut content)?;
    if size as u64 > LARGEST_FILE { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(content) }
}
