//! What warming a line came to, on any kind of engine.

use std::ops::Range;

use super::link::EngineError;
use crate::plan::WarmOutcome;

pub struct WarmResult {
    pub outcome: WarmOutcome,
    /// The line's length.
    pub tokens: usize,
    pub read: usize,
    pub restored: usize,
    /// The stretch of the line that was not resident before.
    pub placed: Range<usize>,
    pub failure: Option<EngineError>,
}

impl WarmResult {
    pub fn of(outcome: WarmOutcome) -> Self {
        Self { outcome, tokens: 0, read: 0, restored: 0, placed: 0..0, failure: None }
    }
}
