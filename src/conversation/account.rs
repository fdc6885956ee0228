//! The holders of API keys. Each has a database of its own, so no query can reach another's conversations.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;

use crate::config::{self, Config};
use crate::digest::Digest;
use crate::store::Store;

/// The key of this name has the conversations from before there were keys.
const DEFAULT: &str = "default";
/// The folder, in the data directory, of the other keys' databases.
const KEYS: &str = "keys";

pub struct Account {
    /// Roots its node ids. Empty for the default one.
    pub name: String,
    /// A hash, so that the time that a comparison takes tells nothing of the key.
    key: Option<Digest>,
    pub is_owner: bool,
}

impl Account {
    /// Never empty. `main` is the store in `data_dir` itself.
    pub fn all(config: &Config, data_dir: &Path, main: &Arc<Store>) -> anyhow::Result<Vec<(Self, Arc<Store>)>> {
        if config.keys.is_empty() {
            let is_owner = config.server.listen.is_loopback();
            return Ok(vec![(Self { name: String::new(), key: None, is_owner }, main.clone())]);
        }
        let accounts = config.keys.iter().map(|(name, settings)| {
            let account =
                Self { name: String::new(), key: Some(Digest::of(&settings.key.0)), is_owner: settings.owner };
            if name == DEFAULT {
                return Ok((account, main.clone()));
            }
            let folder = data_dir.join(KEYS).join(name);
            let store = Store::open(&folder).with_context(|| format!("cannot use {}", folder.display()))?;
            Ok((Self { name: name.clone(), ..account }, Arc::new(store)))
        });
        accounts.collect()
    }

    /// Those that have a database, but no key in the config. No request is given to them.
    pub fn dormant(config: &Config, data_dir: &Path, main: &Arc<Store>) -> Vec<(Self, Arc<Store>)> {
        let account = |name: &str| Self { name: name.into(), key: Some(Digest::random()), is_owner: false };
        let has_main = config.keys.is_empty() || config.keys.contains_key(DEFAULT);
        let mut dormant = Vec::from_iter((!has_main).then(|| (account(""), main.clone())));
        for folder in data_dir.join(KEYS).read_dir().into_iter().flatten().flatten() {
            let name = folder.file_name().to_string_lossy().into_owned();
            if !config.keys.contains_key(&name) && Store::is_in(&folder.path()) {
                match Store::open(&folder.path()) {
                    Ok(store) => dormant.push((account(&name), Arc::new(store))),
                    Err(error) => tracing::warn!("cannot use {}: {error}", folder.path().display()),
                }
            }
        }
        dormant
    }

    /// Whether there are, or have been, other keys.
    pub fn has_company(&self, config: &config::Server) -> bool {
        !self.is_alone() || config.data_dir().is_some_and(|folder| folder.join(KEYS).exists())
    }

    /// There are no keys, so whatever the engines hold is its own.
    pub fn is_alone(&self) -> bool {
        self.key.is_none()
    }

    /// Whether one of these keys is its own, if it has one.
    pub fn admits<'a>(&self, mut given: impl Iterator<Item = &'a str>) -> bool {
        self.key.is_none_or(|key| given.any(|given| Digest::of(given.trim()) == key))
    }
}
