//! The only code that writes to a watched folder.
//!
//! Every path is opened a folder at a time, following no link. A file is replaced or removed only after its copy has been
//! read back and found equal to it, and a folder only if it is empty.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::entry::{Entry, Kind, Name, Pair};
use super::repository::Reader;
use super::seen::read_file;
use super::{Untouched, WorkspaceError};
use crate::digest::Digest;

/// A name in an open folder.
struct Spot<'a>(OwnedFd, &'a [u8]);

/// Gives the paths that it failed on.
pub fn apply(
    root: &Path,
    copies: &mut Reader,
    moves: &BTreeMap<Name, Pair>,
    id: Digest,
) -> Result<Vec<Untouched>, WorkspaceError> {
    let (root, draft) = (open_folder(fs::CWD, root)?, draft_name(id));
    let mut failures = BTreeMap::new();
    let mut attempt = |name: &Name, action: &mut dyn FnMut(Spot<'_>) -> io::Result<()>| {
        if !failures.contains_key(name)
            && let Err(error) = Spot::find(&root, name).and_then(action)
        {
            failures.insert(name.clone(), error.to_string());
        }
    };
    // A folder sorts before its contents.
    for (name, _) in
        moves.iter().filter(|(_, pair)| matches!(pair.kinds().0, Some(Kind::Folder(mode)) if !mode & 0o700 != 0))
    {
        attempt(name, &mut |spot| spot.set_folder_mode(|mode| mode | 0o700));
    }
    for (name, Pair { from, to }) in moves.iter().rev() {
        let is_folder = |entry: &Entry| entry.kind.is_folder();
        if let Some(from) = from.as_ref().filter(|from| to.as_ref().map(is_folder) != Some(is_folder(from))) {
            attempt(name, &mut |spot| spot.remove(from, copies));
        }
    }
    for (name, Pair { from, to }) in moves {
        match to {
            Some(Entry { kind: Kind::Folder(_), .. }) => attempt(name, &mut |spot| spot.make_folder()),
            Some(to) => attempt(name, &mut |spot| spot.put(from.as_ref(), to, copies, &draft)),
            None => {}
        }
    }
    // Last, as a folder's permissions may forbid writing in it.
    for (name, pair) in moves.iter().rev() {
        if let (_, Some(Kind::Folder(mode))) = pair.kinds() {
            attempt(name, &mut |spot| spot.set_folder_mode(|_| mode));
        }
    }
    Ok(failures.into_iter().map(|(name, reason)| Untouched { path: name.to_string(), reason }).collect())
}

/// Reverses the moves that [`apply`] has made, wherever it was stopped, and can itself be stopped and run again.
pub fn take_back(
    root: &Path,
    copies: &mut Reader,
    moves: &BTreeMap<Name, Pair>,
    id: Digest,
) -> Result<Vec<Untouched>, WorkspaceError> {
    let (top, draft) = (open_folder(fs::CWD, root)?, draft_name(id));
    let (mut back, mut left) = (BTreeMap::new(), Vec::new());
    for (name, Pair { from, to }) in moves {
        let spot = Spot::find(&top, name).ok();
        spot.iter().for_each(|spot| _ = fs::unlinkat(&spot.0, &draft, AtFlags::empty()));
        let mut is_there = |entry: &&Entry| spot.as_ref().is_some_and(|spot| spot.holds(entry, copies));
        // Such a path is never missing on the way.
        let is_replaced = from.as_ref().zip(to.as_ref()).is_some_and(|(a, b)| a.kind.is_folder() == b.kind.is_folder());
        let present = match (from.as_ref().filter(&mut is_there), to.as_ref().filter(&mut is_there)) {
            // A folder's mode may have changed all the same.
            (Some(folder), _) if folder.kind.is_folder() => Some(folder.clone()),
            (Some(_), _) => continue,
            (None, Some(new)) => Some(new.clone()),
            (None, None) if !is_replaced && spot.is_none_or(|spot| spot.is_free()) => None,
            (None, None) => {
                left.push(Untouched { path: name.to_string(), reason: "it has been changed since".into() });
                continue;
            }
        };
        back.insert(name.clone(), Pair { from: present, to: from.clone() });
    }
    left.extend(apply(root, copies, &back, id)?);
    Ok(left)
}

/// There is one at a time, beside the file that it is to replace.
fn draft_name(id: Digest) -> String {
    format!(".keepwarm-{id}")
}

fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(fs::openat(parent, name, flags, Mode::empty())?)
}

impl<'a> Spot<'a> {
    fn find(root: &OwnedFd, name: &'a Name) -> io::Result<Self> {
        let mut folders = name.parts();
        let last = folders.next_back().unwrap_or_default();
        Ok(Self(folders.try_fold(root.try_clone()?, open_folder)?, last))
    }

    /// Fails unless what is here has a sound copy in `expected`, or nothing is here.
    fn check(&self, expected: Option<&Entry>, copies: &mut Reader) -> io::Result<()> {
        let Self(folder, name) = self;
        let found = match (fs::statat(folder, *name, AtFlags::SYMLINK_NOFOLLOW), expected.map(|entry| entry.kind)) {
            (Err(Errno::NOENT), _) => return Ok(()),
            (Err(error), _) => return Err(error.into()),
            (_, Some(Kind::File(_))) => read_file(folder, *name).ok(),
            (_, Some(Kind::Link)) => fs::readlinkat(folder, *name, []).ok().map(|target| target.into_bytes()),
            _ => None,
        };
        match found.zip(expected) {
            Some((found, expected)) if copies.read(&expected.blob)? == found => Ok(()),
            _ => Err(io::Error::other("it has just changed, so keepwarm has no copy of it")),
        }
    }

    fn is_free(&self) -> bool {
        matches!(fs::statat(&self.0, self.1, AtFlags::SYMLINK_NOFOLLOW), Err(Errno::NOENT))
    }

    /// Any folder counts as any other.
    fn holds(&self, entry: &Entry, copies: &mut Reader) -> bool {
        let Ok(facts) = fs::statat(&self.0, self.1, AtFlags::SYMLINK_NOFOLLOW) else { return false };
        match entry.kind {
            Kind::Folder(_) => FileType::from_raw_mode(facts.st_mode) == FileType::Directory,
            Kind::File(mode) if Permissions::from_mode(facts.st_mode as _).mode() & 0o777 != mode => false,
            _ => self.check(Some(entry), copies).is_ok(),
        }
    }

    fn remove(&self, entry: &Entry, copies: &mut Reader) -> io::Result<()> {
        let flags = if entry.kind.is_folder() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        if !entry.kind.is_folder() {
            self.check(Some(entry), copies)?;
        }
        match fs::unlinkat(&self.0, self.1, flags) {
            Err(Errno::NOENT) => Ok(()),
            removed => Ok(removed?),
        }
    }

    fn make_folder(&self) -> io::Result<()> {
        match fs::mkdirat(&self.0, self.1, Mode::RWXU) {
            Ok(()) | Err(Errno::EXIST) => self.set_folder_mode(|mode| mode | 0o700),
            Err(error) => Err(error.into()),
        }
    }

    fn set_folder_mode(&self, change: impl FnOnce(u32) -> u32) -> io::Result<()> {
        let folder = File::from(open_folder(&self.0, self.1)?);
        folder.set_permissions(Permissions::from_mode(change(folder.metadata()?.permissions().mode() & 0o7777)))
    }

    /// By renaming, so that no file is ever half written, and none is written through a hard link.
    fn put(&self, old: Option<&Entry>, new: &Entry, copies: &mut Reader, draft: &str) -> io::Result<()> {
        let (Self(folder, name), content) = (self, copies.read(&new.blob)?);
        let mut attempt = || {
            if let Kind::File(mode) = new.kind {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(fs::openat(folder, draft, flags, Mode::RUSR)?);
                file.write_all(&content)?;
                file.set_permissions(Permissions::from_mode(mode))?;
            } else {
                fs::symlinkat(content.as_slice(), folder, draft)?;
            }
            self.check(old, copies)?;
            Ok(fs::renameat(folder, draft, folder, *name)?)
        };
        attempt().inspect_err(|_| _ = fs::unlinkat(folder, draft, AtFlags::empty()))
    }
}
