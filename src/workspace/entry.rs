//! What a snapshot says of one path, and how that is spelt in a git tree. The spelling is part of the stored format.
//!
//! Git's own modes know neither permissions nor empty folders, and it treats some names specially. So `src/main.rs` is
//! stored as `in src/file644 main.rs`, and the folder itself as an empty blob named `folder755 src`.

use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A path below the watched folder, in whatever bytes it has. Empty for that folder itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(pub Vec<u8>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// With its permissions.
    File(u32),
    Link,
    Folder(u32),
    /// A folder that has only ignored things in it, each with an entry of its own.
    Shell,
    /// Recorded so that a restore knows that it was there. If it is a folder, nothing is known of its contents.
    Ignored,
    /// Too large, or unreadable.
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub blob: String,
}

/// One path in two snapshots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pair {
    pub from: Option<Entry>,
    pub to: Option<Entry>,
}

impl Name {
    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub fn join(&self, part: &[u8]) -> Self {
        Self(if self.0.is_empty() { part.into() } else { [&self.0, &b"/"[..], part].concat() })
    }

    pub fn parts(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|byte| *byte == b'/')
    }

    /// Outermost first, without the watched folder.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        (0..self.0.len()).filter(|at| self.0[*at] == b'/').map(|at| Self(self.0[..at].into()))
    }

    pub fn stored(&self, kind: Kind) -> Vec<u8> {
        let label = match kind {
            Kind::File(mode) => format!("file{mode:o} "),
            Kind::Folder(mode) => format!("folder{mode:o} "),
            Kind::Link => "link ".into(),
            Kind::Shell => "shell ".into(),
            Kind::Ignored => "ignored ".into(),
            Kind::Skipped => "skipped ".into(),
        };
        let mut folders = self.parts();
        let last = folders.next_back().unwrap_or_default();
        let folders = folders.flat_map(|part| [b"in ", part, b"/"]);
        folders.chain([label.as_bytes(), last]).flatten().copied().collect()
    }

    /// `None` for anything that [`Self::stored`] cannot have written, such as a way out of the folder.
    pub fn from_stored(stored: &[u8]) -> Option<(Self, Kind)> {
        let (mut name, mut label) = (Self::default(), "in");
        for part in stored.split(|byte| *byte == b'/') {
            let (start, rest) = part.split_at(part.iter().position(|byte| *byte == b' ')?);
            if label != "in" || matches!(&rest[1..], b"" | b"." | b"..") {
                return None;
            }
            (name, label) = (name.join(&rest[1..]), str::from_utf8(start).ok()?);
        }
        let (word, mode) = label.split_at(label.find(|c: char| c.is_ascii_digit()).unwrap_or(label.len()));
        let kind = match (word, u32::from_str_radix(mode, 8)) {
            ("file", Ok(mode)) => Kind::File(mode),
            ("folder", Ok(mode)) => Kind::Folder(mode),
            ("link", _) => Kind::Link,
            ("shell", _) => Kind::Shell,
            ("ignored", _) => Kind::Ignored,
            ("skipped", _) => Kind::Skipped,
            _ => return None,
        };
        Some((name, kind))
    }
}

/// On one line, with escapes for what is not text.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| {
            for c in chunk.valid().chars() {
                if c.is_control() || c == '\\' { write!(f, "{}", c.escape_default()) } else { f.write_char(c) }?;
            }
            write!(f, "{}", chunk.invalid().escape_ascii())
        })
    }
}

impl Kind {
    pub fn has_copy(self) -> bool {
        matches!(self, Self::File(_) | Self::Link)
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Self::Folder(_) | Self::Shell)
    }

    pub fn is_unknown(self) -> bool {
        matches!(self, Self::Ignored | Self::Skipped)
    }
}

impl Pair {
    pub fn kinds(&self) -> (Option<Kind>, Option<Kind>) {
        (self.from.as_ref().map(|entry| entry.kind), self.to.as_ref().map(|entry| entry.kind))
    }
}
