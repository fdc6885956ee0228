//! Searches files for what should be gone, or should never have been there.

use std::fs;
use std::path::{Path, PathBuf};

/// The files under `folder`, at any depth, that hold these bytes.
pub fn files_with(folder: &Path, bytes: impl AsRef<[u8]>) -> Vec<PathBuf> {
    let pattern: String = bytes.as_ref().iter().map(|byte| format!(r"\x{byte:02x}")).collect();
    let pattern = regex::bytes::Regex::new(&format!("(?-u){pattern}")).unwrap();
    let search = |path: PathBuf| match path.is_dir() {
        true => files_with(&path, bytes.as_ref()),
        false => Vec::from_iter(fs::read(&path).is_ok_and(|content| pattern.is_match(&content)).then_some(path)),
    };
    fs::read_dir(folder).unwrap().flat_map(|entry| search(entry.unwrap().path())).collect()
}

#[track_caller]
pub fn assert_gone(folder: &Path, bytes: impl AsRef<[u8]>) {
    let files = files_with(folder, &bytes);
    assert!(files.is_empty(), "{:?} is in {files:?}", String::from_utf8_lossy(bytes.as_ref()));
}
