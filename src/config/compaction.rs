//! The `[compaction]` settings. Most defaults depend on the engine's context, and are settled in `compact::Budget`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Span;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Compaction {
    auto: Option<bool>,
    pub at: Option<Threshold>,
    pub buffer: Option<usize>,
    pub keep_tokens: Option<usize>,
    pub summary_tokens: Option<NonZeroUsize>,
    pub verbatim_tokens: Option<usize>,
    pub detail: Option<Detail>,
    #[serde(deserialize_with = "super::value::some_choice")]
    pub strategy: Option<Strategy>,
    pub prompt: Option<String>,
    timeout: Option<Span>,
    prepare_after: Option<Span>,
    pub handoff_tool: Option<String>,
    pub handoff_result: Option<String>,
    pub announce: Option<bool>,
    /// Instructions by name.
    pub prompts: BTreeMap<String, String>,
}

/// `90000` or `"80%"`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    Tokens(usize),
    Share(f64),
}

/// The size of a fold as a share of what it replaces, such as `"25%"`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detail(pub f64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    #[default]
    Summary,
    Checkpoint,
    Window,
    Truncate,
}

/// What `[models."NAME"]` may override.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Model {
    pub compaction: Compaction,
    pub prefix: super::prefix::ModelPrefix,
    pub tool_output: super::ToolOutput,
    pub image: super::Image,
}

impl Compaction {
    pub fn is_auto(&self) -> bool {
        self.auto.unwrap_or(true)
    }

    pub fn timeout(&self) -> Span {
        self.timeout.unwrap_or(Span::seconds(20 * 60))
    }

    /// By default long enough for an agent's next step to come first.
    pub fn prepare_after(&self) -> Span {
        self.prepare_after.unwrap_or(Span::seconds(1))
    }

    /// An instruction with the saved one in place of any `@NAME` that it starts with. `@src/a.rs` is no name.
    pub fn spelt_out(&self, instruction: &str) -> Result<String, String> {
        let (first, rest) = instruction.split_once(char::is_whitespace).unwrap_or((instruction, ""));
        let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        match first.strip_prefix('@').map(|name| (name, self.prompts.get(name))) {
            Some((_, Some(saved))) => Ok(format!("{saved}\n\n{rest}").trim().into()),
            Some((name, None)) if is_name(name) => {
                let known = String::from_iter(self.prompts.keys().map(|name| format!(" @{name}")));
                let known = if known.is_empty() { " none" } else { &known };
                Err(format!("no prompt is saved as {name} under [compaction.prompts] in the config, which has{known}"))
            }
            _ => Ok(instruction.into()),
        }
    }

    /// These settings, and `general`'s where these are silent.
    pub fn over(self, general: Self) -> Self {
        Self {
            auto: self.auto.or(general.auto),
            at: self.at.or(general.at),
            buffer: self.buffer.or(general.buffer),
            keep_tokens: self.keep_tokens.or(general.keep_tokens),
            summary_tokens: self.summary_tokens.or(general.summary_tokens),
            verbatim_tokens: self.verbatim_tokens.or(general.verbatim_tokens),
            detail: self.detail.or(general.detail),
            strategy: self.strategy.or(general.strategy),
            prompt: self.prompt.or(general.prompt),
            timeout: self.timeout.or(general.timeout),
            prepare_after: self.prepare_after.or(general.prepare_after),
            handoff_tool: self.handoff_tool.or(general.handoff_tool),
            handoff_result: self.handoff_result.or(general.handoff_result),
            announce: self.announce.or(general.announce),
            prompts: general.prompts.into_iter().chain(self.prompts).collect(),
        }
    }
}

impl Strategy {
    pub fn calls_model(self) -> bool {
        matches!(self, Self::Summary | Self::Checkpoint)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Summary => "summary",
            Self::Checkpoint => "checkpoint",
            Self::Window => "window",
            Self::Truncate => "truncate",
        }
    }
}

impl FromStr for Threshold {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        /// A smaller number was most likely meant as a share.
        const FEWEST_TOKENS: usize = 101;

        let threshold = match text.trim().strip_suffix('%') {
            Some(share) => share
                .trim()
                .parse()
                .ok()
                .filter(|share| (1.0..=100.0).contains(share))
                .map(|share: f64| Self::Share(share / 100.0)),
            None => text.trim().parse().ok().filter(|tokens| *tokens >= FEWEST_TOKENS).map(Self::Tokens),
        };
        threshold.ok_or_else(|| {
            format!("{text:?} is not a size of prompt; write tokens like 90000, or a share of the context like \"80%\"")
        })
    }
}

impl FromStr for Detail {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let share =
            text.trim().strip_suffix('%').or((text.trim() == "0").then_some("0")).and_then(|n| n.trim().parse().ok());
        let share = share.filter(|share: &f64| (0.0..=50.0).contains(share)).map(|share| Self(share / 100.0));
        share.ok_or_else(|| format!("{text:?} is not a share that a fold may have; write one from \"0%\" to \"50%\""))
    }
}
