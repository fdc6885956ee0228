//! What a driver holds for one request while the engine serves it.

use reqwest::header::HeaderMap;

use crate::digest::Digest;
use crate::engine::Work;
use crate::plan::{Ending, Outlook, Unaided};
use crate::wire::{Counts, Habits};

/// Dropping it tells the driver that the request has ended.
pub trait Claim: Send + Sync {
    /// Fields to add to the request, as JSON texts.
    fn controls(&self) -> &[(&'static str, String)];

    /// More fields, which are too long or too private to be listed on the turn. The report says what they do.
    fn rewrites(&self) -> &[(&'static str, String)] {
        &[]
    }

    /// Headers to add to the request.
    fn headers(&self, _work: &Work) -> HeaderMap {
        HeaderMap::new()
    }

    /// How the reading of the prompt is expected to go.
    fn outlook(&self) -> Option<Outlook> {
        None
    }

    fn note_prompt_read(&self) {}

    /// Sets how the request counts when the claim is dropped.
    fn expect(&mut self, _ending: Ending) {}

    /// The tokens that were read for the request while it waited. What is left here at the end counts as warming.
    fn read_ahead(&mut self) -> Option<&mut usize> {
        None
    }

    /// The tokens that the engine would have read without keepwarm, where that can be worked out. Call once a turn.
    fn bare_read(&self, _turn: &Unaided<'_>) -> Option<usize> {
        None
    }

    fn report(&self, counts: Counts) -> ClaimReport;
}

/// The driver's part of a [`crate::engine::Receipt`], which explains the fields.
#[derive(Default)]
pub struct ClaimReport {
    pub epoch: Digest,
    pub held: usize,
    /// With the tokens that were read ahead.
    pub cached: Option<usize>,
    pub restored: usize,
    /// How often somebody has been seen to use the engine directly.
    pub foreign_uses: u64,
    pub is_fresh: bool,
    pub was_surprised: bool,
    pub habits: Option<Habits>,
    pub changes: Vec<String>,
}
