//! What one path is, whether it has changed, and reading it without following a link.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use super::entry::Kind;

const LARGEST_FILE: u64 = 2 << 20;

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

impl Seen {
    /// `began` is when the walk did.
    pub fn new(facts: &Metadata, began: i128) -> Self {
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

    pub fn bare(kind: Kind) -> Self {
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
