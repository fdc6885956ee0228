//! `[prefix]`: whether a client's small changes to its prompt are held back, and which lines count as volatile.

use std::collections::BTreeMap;

use regex::Regex;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Prefix {
    #[serde(deserialize_with = "super::value::choice")]
    pub mode: PrefixMode,
    pub hold: Hold,
    /// Rows of the pattern table, by name. One with a built-in row's name replaces it.
    pub volatile: BTreeMap<String, Vec<Pattern>>,
}

/// Which kinds of change a steady prefix holds back.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hold {
    pub order: bool,
    pub values: bool,
    pub moved: bool,
    pub tools: bool,
    pub dropped: bool,
    pub side_requests: bool,
    pub remarks: bool,
}

impl Default for Hold {
    fn default() -> Self {
        Self { order: true, values: true, moved: true, tools: true, dropped: true, side_requests: true, remarks: true }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelPrefix {
    #[serde(deserialize_with = "super::value::some_choice")]
    pub mode: Option<PrefixMode>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PrefixMode {
    #[default]
    Steady,
    Exact,
}

#[derive(Clone, Debug)]
pub struct Pattern(pub Regex);

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Regex::new(&String::deserialize(deserializer)?).map(Self).map_err(|error| {
            let text = error.to_string();
            let cause = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
            D::Error::custom(format!("not a regular expression: {cause}"))
        })
    }
}
