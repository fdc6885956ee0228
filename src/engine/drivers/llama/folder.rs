//! Looks at snapshot files directly, where the engine's folder can be seen. Some builds abort on a truncated file, so
//! the check after a restore comes too late for those.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::plan::FileStamp;

/// The folder that holds the file `own`, among those that running processes were given as `--slot-save-path`. The
/// engine does not report it. `own` has a random name, so only the right folder can have it.
pub fn find(own: &str) -> Option<PathBuf> {
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let line = fs::read(process.path().join("cmdline")).ok()?;
        let folder = line.split(|byte| *byte == 0).skip_while(|arg| *arg != b"--slot-save-path").nth(1)?;
        let folder = Path::new(std::str::from_utf8(folder).ok()?);
        let folder = if folder.is_absolute() {
            folder.into()
        } else {
            fs::read_link(process.path().join("cwd")).ok()?.join(folder)
        };
        folder.join(own).exists().then_some(folder)
    })
}

/// A missing file has no bytes.
pub fn stamp(file: &Path) -> FileStamp {
    let Ok(facts) = fs::metadata(file) else { return FileStamp::default() };
    let modified = facts.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    FileStamp { bytes: facts.len(), modified: modified.map(|since| since.as_micros() as u64) }
}
