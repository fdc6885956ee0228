//! Two promises: a program written against a release keeps working, and what a release stored opens whole.
//!
//! Each folder in `tests/fixtures/released` was recorded from one release, and is never edited. Later releases may add
//! to it and reword descriptions. To record a release, at its commit and with the environment of `scripts/test`:
//!
//! ```sh
//! KEEPWARM_RECORD=NAME cargo test --test e2e -- --include-ignored --test-threads 1 released::
//! ```
//!
//! A longer filter records only a part: a new schema version needs `released::store`. `KEEPWARM_BINARY` names the binary
//! to record from, if that is not the one just built.

mod api;
mod cli;
mod contained;
mod metrics;
mod schema;
mod script;
mod store;
mod upstream;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::harness::in_repository;

const RELEASES: &str = "tests/fixtures/released";

/// The folder of the release that is being recorded.
fn recording() -> Option<PathBuf> {
    let folder = in_repository(RELEASES).join(std::env::var_os("KEEPWARM_RECORD")?);
    fs::create_dir_all(&folder).unwrap();
    Some(folder)
}

/// Every release's file or folder of this name.
fn recorded(name: &str) -> Vec<PathBuf> {
    let paths = in_repository(RELEASES).read_dir().unwrap().map(|release| release.unwrap().path().join(name));
    let paths: Vec<_> = paths.filter(|path| path.exists()).collect();
    assert!(!paths.is_empty(), "no release has {name}");
    paths
}

/// `breaks` lists what a program written against its first argument would miss in its second.
#[track_caller]
fn assert_compatible(name: &str, now: &Value, breaks: fn(&Value, &Value) -> Vec<String>) {
    recording().inspect(|folder| fs::write(folder.join(name), format!("{now:#}\n")).unwrap());
    for file in recorded(name) {
        let broken = breaks(&serde_json::from_slice(&fs::read(&file).unwrap()).unwrap(), now);
        assert!(broken.is_empty(), "since {}:\n{}", file.display(), broken.join("\n"));
    }
}
