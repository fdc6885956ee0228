//! `[tool_output]` and `[image]`: caps on what enters the context. All are off unless set.

use std::num::{NonZeroU32, NonZeroUsize};

use serde::Deserialize;

use super::Size;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolOutput {
    pub max_lines: Option<NonZeroUsize>,
    pub max_bytes: Option<Size>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Image {
    pub max_width: Option<NonZeroU32>,
    pub max_decoded: Option<Size>,
}

impl ToolOutput {
    pub fn over(self, general: Self) -> Self {
        Self { max_lines: self.max_lines.or(general.max_lines), max_bytes: self.max_bytes.or(general.max_bytes) }
    }
}

impl Image {
    pub fn over(self, general: Self) -> Self {
        Self { max_width: self.max_width.or(general.max_width), max_decoded: self.max_decoded.or(general.max_decoded) }
    }

    /// By default, enough for 60 million pixels.
    pub fn max_decoded(self) -> u64 {
        self.max_decoded.map_or(256 << 20, |size| size.0)
    }
}
