//! Has the engine read a prefix, so that a request that goes on from there finds it cached.
//!
//! A hybrid model goes on only from a state. SGLang leaves one where a request ends, but matches a prompt only up to
//! its last token but one, so reading the same prefix again cannot use it. It also drops a state once a conversation
//! has gone past, unless paths part there. A prompt of one more token uses the state, and makes such a parting.

use serde_json::Value;

use super::server::{Known, Primer};
use crate::digest::Digest;
use crate::engine::link::{EngineError, Link, fetch};
use crate::plan::Token;
use crate::wire::{ChatRequest, Counts};

/// On a GPU, states lie on multiples of this many tokens.
const GRID: usize = 64;

/// Where a primer goes.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub link: &'a Link,
    pub request: &'a ChatRequest,
    pub rank: usize,
    pub session: Option<&'a str>,
}

#[derive(Default)]
pub struct Primed {
    /// The prefix's tokens.
    pub length: usize,
    /// `None` if the engine does not say.
    pub computed: Option<usize>,
}

impl Known {
    /// With `lasts`, the prefix is to stay cached after a conversation has gone on from it.
    pub async fn prime(&self, target: Target<'_>, primer: Primer<'_>, lasts: bool) -> Result<Primed, EngineError> {
        let tokens = match primer {
            Primer::Exactly(tokens) if self.facts.keeps_states_at_ends && self.facts.reports_cache => tokens,
            _ => return self.read(target, primer).await,
        };
        let state = Digest::of_parts(tokens.iter().chain([&(target.rank as Token)]).map(|token| token.to_le_bytes()));
        let beyond = [tokens, &tokens[..1]].concat();
        let (is_believed, mut computed) = (self.states.lock().contains(&state), 0);
        let mut read = async |tokens| {
            computed += self.read(target, Primer::Exactly(tokens)).await?.computed.unwrap_or(0);
            Ok::<_, EngineError>(computed)
        };
        if !is_believed || read(&beyond).await? > GRID.max(self.facts.block) {
            read(tokens).await?;
            if lasts {
                read(&beyond).await?;
            }
        }
        self.states.lock().put(state, ());
        Ok(Primed { length: tokens.len(), computed: Some(computed) })
    }

    async fn read(&self, target: Target<'_>, primer: Primer<'_>) -> Result<Primed, EngineError> {
        let Target { link, request, rank, session } = target;
        let ((route, body), mut counts) = (self.server.primer(request, primer, session), Counts::default());
        counts.absorb(&fetch::<Value>(link.post(route, body).headers(self.facts.headers(rank))).await?);
        let length = counts.prompt.unwrap_or(0);
        Ok(Primed { length, computed: self.cached(counts).map(|cached| length.saturating_sub(cached)) })
    }
}
