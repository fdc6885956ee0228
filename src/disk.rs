//! Folders and files that only their owner can read.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

pub fn private_folder(folder: &Path) -> io::Result<()> {
    /// Marks a folder that is meant to be shared, such as /tmp. Closing that would break other programs.
    const STICKY: u32 = 0o1000;

    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    match fs::metadata(folder)?.permissions().mode() {
        mode if mode & STICKY != 0 => Err(io::Error::other("it is shared between users; name a folder of its own")),
        mode if mode & 0o077 != 0 => match fs::set_permissions(folder, Permissions::from_mode(mode & 0o700)) {
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => Ok(()),
            closed => closed,
        },
        _ => Ok(()),
    }
}

pub fn private_file(file: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).mode(0o600).open(file)
}
