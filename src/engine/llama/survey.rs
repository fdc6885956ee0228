//! What one llama-server is believed to hold, for people to look at.

use serde::Serialize;

use super::{Errand, Llama, render};
use crate::digest::Digest;
use crate::engine::activity::Board;
use crate::engine::link::Link;
use crate::plan::{Filed, Occupancy, Outlook, Reach};
use crate::wire::ChatRequest;

#[derive(Serialize, utoipa::ToSchema)]
pub struct Cache {
    model: String,
    /// A sleeping or unloaded model holds nothing but its snapshots.
    awake: bool,
    hybrid: bool,
    /// Whether it can save snapshots that are of use.
    saves: bool,
    slots: Vec<Held>,
    ram: Vec<Held>,
    snapshots: Vec<Filed>,
}

#[derive(Serialize, utoipa::ToSchema)]
struct Held {
    busy: bool,
    /// `None` for what somebody else put there.
    tokens: Option<usize>,
    conversation: Option<Digest>,
}

impl Cache {
    pub fn conversations(&mut self) -> impl Iterator<Item = &mut Option<Digest>> {
        self.slots.iter_mut().chain(&mut self.ram).map(|held| &mut held.conversation)
    }
}

impl Errand {
    pub fn outlook(&self) -> Option<Outlook> {
        self.llama.planner.lock().outlook(&self.job)
    }
}

impl Llama {
    pub fn cache(&self, board: &Board) -> Cache {
        let (model, awake) = (self.model(), self.is_awake());
        let held = |place: Occupancy| Held {
            busy: place.is_busy,
            tokens: place.tokens,
            conversation: place.request.and_then(|request| board.owner(&request)),
        };
        let list = |places: Vec<Occupancy>| places.into_iter().filter(|_| awake).map(held).collect();
        let planner = self.planner.lock();
        Cache {
            model,
            awake,
            hybrid: !planner.traits().rewinds,
            saves: planner.traits().files.is_some(),
            slots: list(planner.slots()),
            ram: list(planner.ram()),
            snapshots: planner.snapshots(),
        }
    }

    /// `None` if the engine is asleep: looking must not wake it.
    pub async fn reach(&self, link: &Link, request: &ChatRequest) -> Option<Reach> {
        if !self.is_awake() {
            return None;
        }
        let (by_messages, has_files) = {
            let planner = self.planner.lock();
            (planner.reach_into(request, &[]), !planner.snapshots().is_empty())
        };
        if by_messages.resident >= request.size() || !has_files {
            return Some(by_messages);
        }
        let tokens = render::tokens(&self.api(link, false), request, &request.rounding_off()).await;
        Some(self.planner.lock().reach_into(request, &tokens.unwrap_or_default()))
    }
}
