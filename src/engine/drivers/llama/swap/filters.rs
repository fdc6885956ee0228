//! llama-swap's filters can change a chat request, and with it the prompt, but they do not apply where keepwarm has
//! that rendered. What it then reads or restores for the request is of no use, and displaces what is.

use crate::engine::drivers::llama::Llama;
use crate::plan::{Prompt, WORTHWHILE};
use crate::wire::{ChatRequest, Counts};

/// One miss can be the work of another client.
const MOST_MISSES: u8 = 2;

impl Llama {
    /// Whether requests with these options are left to the engine.
    pub(in crate::engine::drivers::llama) fn is_filtered(&self, request: &ChatRequest) -> bool {
        self.place.is_swapped() && self.misses.lock().get(&request.options()) >= Some(&MOST_MISSES)
    }

    pub(in crate::engine::drivers::llama) fn note_reuse(&self, prompt: &Prompt, has_missed: bool, counts: Counts) {
        let is_telling = self.place.is_swapped() && (has_missed || counts.cached >= Some(WORTHWHILE));
        let Some(request) = prompt.request.as_ref().filter(|_| is_telling) else { return };
        let mut all = self.misses.lock();
        let misses = all.get_or_insert_mut(request.options(), || 0);
        *misses = if has_missed { misses.saturating_add(1) } else { 0 };
        if *misses == MOST_MISSES {
            // Saving it would read keepwarm's rendering over what the slot really holds.
            prompt.supersede();
            tracing::warn!(
                "backend {}: {} keeps missing what keepwarm has put in its cache, so such requests now go as they \
                 came. If a filter of llama-swap's changes their prompt, give that as a flag of llama-server instead",
                self.common.name,
                self.model()
            );
        }
    }
}
