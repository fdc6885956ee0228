//! The `[agent_compaction]` settings: what is done when an agent compacts its history itself.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentCompaction {
    pub convert: Option<bool>,
    pub link: Option<bool>,
    /// Tried before the built-in ones.
    pub patterns: Vec<Pattern>,
}

/// How one agent asks for a summary.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pattern {
    pub name: Words,
    /// The first or the last message starts with this.
    pub opening: Words,
    /// What the flattened history stands between. With none, the history comes as messages and the last one asks.
    pub transcript: Option<[Words; 2]>,
    /// What starts a line of the person's in the transcript.
    pub person: Option<Words>,
    /// In the instruction of the second of two requests whose summaries the agent joins.
    pub pair: Option<Words>,
    /// It asks at the end of its history, with its tools. That is cached, so it is only linked.
    #[serde(default)]
    pub with_tools: bool,
    /// What the message that then holds the summary starts with.
    pub resumption: Option<Words>,
}

/// Not blank, as that would be found in every request.
#[derive(Clone, Debug, PartialEq)]
pub struct Words(pub String);

impl<'de> Deserialize<'de> for Words {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Some(String::deserialize(deserializer)?).filter(|text| !text.trim().is_empty());
        text.map(Self).ok_or_else(|| D::Error::custom("a pattern's text cannot be blank"))
    }
}
