//! Moves a recorded data directory and its watched folder into a test's own home.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;

use crate::harness::Home;

pub fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => fs::write(to.join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap(),
        }
    }
}

/// Writes files into the home's `shop`, whatever the umask, and gives that folder's real path.
pub fn write_folder(home: &Home, files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>) -> String {
    for (name, text) in files {
        let file = home.write(&format!("shop/{}", name.as_ref()), text);
        fs::set_permissions(file, Permissions::from_mode(0o644)).unwrap();
    }
    home.path("shop").canonicalize().unwrap().to_str().unwrap().into()
}

pub fn files_in(folder: &str) -> BTreeMap<String, String> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|file| (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap())).collect()
}

/// Makes it look as if the folder had always been at `new`. It runs before any migration.
pub fn relocate(data_dir: &Path, old: &str, new: &str) {
    let db = Connection::open(data_dir.join("keepwarm.db")).unwrap();
    for (table, column) in [("watched", "folder"), ("watched", "alias"), ("links", "folder"), ("moments", "folder")] {
        let change = format!("UPDATE {table} SET {column} = ?2 WHERE {column} = ?1");
        assert_ne!(db.execute(&change, [old, new]).unwrap(), 0, "{change}");
    }
    fs::rename(repository(data_dir, old), repository(data_dir, new)).unwrap();
    // Git needs this folder, but it is empty, and so a checkout lacks it.
    fs::create_dir_all(repository(data_dir, new).join("refs")).unwrap();
}

/// Named by the digest of the default key's empty name and the folder's path.
fn repository(data_dir: &Path, folder: &str) -> PathBuf {
    let framed = [&0_u64.to_le_bytes(), &(folder.len() as u64).to_le_bytes(), folder.as_bytes()].concat();
    data_dir.join(format!("files/{}.git", &blake3::hash(&framed).to_hex()[..32]))
}
