//! `[files]`: the folders whose files are recorded at each step.

use serde::Deserialize;

use super::{Location, Span};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Files {
    pub watch: Vec<Location>,
    /// The longest that a reply's tool calls wait for a snapshot.
    pub wait: Span,
}

impl Default for Files {
    fn default() -> Self {
        Self { watch: Vec::new(), wait: Span::seconds(5) }
    }
}
