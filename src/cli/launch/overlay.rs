//! Writes an agent's settings into a private folder of keepwarm's, so that none of the user's files is edited.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::Context;
use serde_json::Value;

use crate::digest::Digest;
use crate::disk::{private_file, private_folder};
use crate::launch::{Setup, Target};

pub fn write(setup: &Setup, target: &Target) -> anyhow::Result<()> {
    if setup.files.is_empty() {
        return Ok(());
    }
    let (folder, failed) = (Path::new(&target.overlay), || format!("cannot write to {}", target.overlay));
    private_folder(folder).with_context(failed)?;
    for file in &setup.files {
        let own = file.over.as_deref().map(|own| settings_in(own, setup.sole_flag.is_some()));
        let text = file.text(own.unwrap_or(Ok(Value::Null))?);
        // An agent from another launch may be reading it.
        let new = folder.join(Digest::random().to_string());
        private_file(&new).and_then(|mut new| new.write_all(text.as_bytes())).with_context(failed)?;
        fs::rename(new, folder.join(file.name)).with_context(failed)?;
    }
    for entry in setup.mirrors.iter().flat_map(fs::read_dir).flatten().flatten() {
        let link = folder.join(entry.file_name());
        if setup.files.iter().all(|file| entry.file_name() != file.name) && !link.is_symlink() {
            // What the agent has made here gives way, once the user has their own.
            if link.exists() {
                fs::rename(&link, folder.join(format!("replaced-{}", Digest::random().short())))
                    .with_context(failed)?;
            }
            std::os::unix::fs::symlink(std::path::absolute(entry.path())?, link).with_context(failed)?;
        }
    }
    Ok(())
}

/// What the user `has_named` must be there, and may be the JSON itself.
fn settings_in(file: &str, has_named: bool) -> anyhow::Result<Value> {
    let text = match fs::read_to_string(file) {
        _ if has_named && file.trim_start().starts_with('{') => file.into(),
        Err(error) if error.kind() == ErrorKind::NotFound && !has_named => String::new(),
        read => read.with_context(|| format!("cannot read {file}"))?,
    };
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Ok(Value::Null),
        json => serde_json::from_str(json).with_context(|| {
            format!("cannot add to the settings in {file}, which must be plain JSON, with no comments")
        }),
    }
}
