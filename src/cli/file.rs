//! Reads the files that commands are given.

use std::path::Path;

use super::exit::Cause;
use crate::wire::{BadRequest, ChatRequest};

/// `-` is standard input.
pub fn text(path: &Path) -> anyhow::Result<String> {
    let text =
        if path == Path::new("-") { std::io::read_to_string(std::io::stdin()) } else { std::fs::read_to_string(path) };
    text.map_err(|error| Cause::BadInput.error(format!("cannot read {}: {error}", path.display())))
}

pub fn request(path: &Path, parse: fn(&str) -> Result<ChatRequest, BadRequest>) -> anyhow::Result<ChatRequest> {
    parse(&text(path)?).map_err(|error| Cause::BadInput.error(format!("{}: {error}", path.display())))
}
