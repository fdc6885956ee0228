//! The lock that keeps a data directory to one keepwarm at a time.

use std::fs::{File, TryLockError};
use std::path::Path;

use super::StoreError;
use crate::disk::private_file;

/// The returned file holds the lock until it is dropped or the process ends.
pub fn claim(lock: &Path) -> Result<File, StoreError> {
    let lock = private_file(lock).or_else(|error| File::open(lock).map_err(|_| error))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(StoreError::InUse),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}
