//! What one llama-server is believed to hold, for people to look at.

use serde::Serialize;

use super::{Llama, OpenJob, render};
use crate::digest::Digest;
use crate::engine::activity::ActivityList;
use crate::engine::link::{Link, QUICK};
use crate::plan::{Filed, Occupancy, Outlook, Reach, Reuse};
use crate::wire::ChatRequest;

const MOST_BYTES_PER_TOKEN: usize = 8;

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

impl OpenJob {
    pub fn outlook(&self) -> Option<Outlook> {
        self.llama.planner.lock().outlook(&self.job)
    }
}

impl Llama {
    pub fn cache(&self, activities: &ActivityList) -> Cache {
        let (model, awake) = (self.model(), self.is_awake());
        let held = |place: Occupancy| Held {
            busy: place.is_busy,
            tokens: place.tokens,
            conversation: place.request.and_then(|request| activities.owner(&request)),
        };
        let list = |places: Vec<Occupancy>| places.into_iter().filter(|_| awake).map(held).collect();
        let planner = self.planner.lock();
        Cache {
            model,
            awake,
            hybrid: planner.profile().reuse == Reuse::Checkpoints,
            saves: planner.profile().files.is_some(),
            slots: list(planner.slots()),
            ram: list(planner.ram()),
            snapshots: planner.snapshots(),
        }
    }

    /// `None` if the engine will not render the request, or is asleep: looking must not wake it.
    pub async fn reach(&self, link: &Link, request: &ChatRequest) -> Option<Reach> {
        if !self.is_awake() {
            return None;
        }
        let (by_messages, longest) = {
            let planner = self.planner.lock();
            (planner.reach_into(request, &[]), planner.snapshots().iter().map(|file| file.tokens).max())
        };
        let Some(longest) = longest.filter(|_| by_messages.resident < request.size()) else { return Some(by_messages) };
        // The engine renders only as much as a snapshot could hold.
        let ends = request.messages().iter().scan(0, |end, message| {
            *end += request.bytes_of(message).len();
            Some(*end)
        });
        let keep = ends.take_while(|end| *end < longest * MOST_BYTES_PER_TOKEN).count() + 1;
        let start = ChatRequest::parse(request.rebuilt(keep.min(request.messages().len()), &[], &[])).ok()?;
        let (api, more) = (self.api(link, false), start.rounding_off());
        let tokens = tokio::time::timeout(QUICK, render::tokens(&api, &start, &more)).await.ok()?.ok()?;
        let by_tokens = self.planner.lock().reach_into(&start, &tokens);
        Some(Reach { resident: by_tokens.resident.max(by_messages.resident), ..by_tokens })
    }
}
