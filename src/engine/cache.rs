//! What an engine is believed to hold for one model, as the API shows it.

use serde::Serialize;

use crate::digest::Digest;
use crate::plan::Filed;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Cache {
    pub model: String,
    /// A sleeping or unloaded model holds nothing but its snapshots.
    pub awake: bool,
    pub hybrid: bool,
    /// The tokens in the model's sliding window, if it has one.
    pub window: Option<usize>,
    /// Whether it can save snapshots that are of use.
    pub saves: bool,
    /// If not, why.
    pub lack: Option<String>,
    /// Why the last snapshot that was wanted could not be written.
    #[serde(skip)]
    pub pause: Option<&'static str>,
    pub slots: Vec<Held>,
    pub ram: Vec<Held>,
    pub snapshots: Vec<Filed>,
}

#[derive(Serialize, utoipa::ToSchema)]
pub struct Held {
    pub busy: bool,
    /// `None` for what somebody else put there.
    pub tokens: Option<usize>,
    pub conversation: Option<Digest>,
}

impl Cache {
    pub fn conversations(&mut self) -> impl Iterator<Item = &mut Option<Digest>> {
        self.slots.iter_mut().chain(&mut self.ram).map(|held| &mut held.conversation)
    }
}
