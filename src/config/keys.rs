//! `[keys.NAME]`: who may use keepwarm.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::Secret;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Key {
    pub key: Secret,
    #[serde(default)]
    pub owner: bool,
}

/// A key's name is also that of a folder, on file systems that ignore case too.
pub fn checked<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Key>, D::Error> {
    let keys = BTreeMap::<String, Key>::deserialize(deserializer)?;
    for (name, key) in &keys {
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_".contains(&byte);
        if !(1..=64).contains(&name.len()) || !name.bytes().all(is_plain) {
            return Err(D::Error::custom(format!("the name {name:?} must be made of a-z, 0-9, `-` and `_`")));
        } else if let Some((other, _)) = keys.iter().find(|(other, twin)| *other != name && twin.key == key.key) {
            return Err(D::Error::custom(format!("{name} and {other} have the same key; give each its own")));
        }
    }
    Ok(keys)
}
