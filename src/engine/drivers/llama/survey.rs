//! What one llama-server is believed to hold, for people to look at.

use super::Llama;
use crate::engine::activity::ActivityList;
use crate::engine::cache::{Cache, Held};
use crate::engine::link::{Link, QUICK};
use crate::plan::{Occupancy, Reach, Reuse};
use crate::wire::ChatRequest;

const MOST_BYTES_PER_TOKEN: usize = 8;

impl Llama {
    pub(super) fn contents(&self, activities: &ActivityList) -> Cache {
        let (model, awake) = (self.model(), self.is_awake());
        let held = |place: Occupancy| Held {
            busy: place.is_busy,
            tokens: place.tokens,
            conversation: place.request.and_then(|request| activities.owner(&request)),
        };
        let list = |places: Vec<Occupancy>| places.into_iter().filter(|_| awake).map(held).collect();
        let lack = self.known.lock().advice.clone();
        let planner = self.planner.lock();
        Cache {
            lack,
            pause: planner.snapshot_files.last_obstacle(),
            model,
            awake,
            hybrid: planner.profile().reuse == Reuse::Checkpoints,
            window: planner.profile().window.map(|window| window.tokens),
            saves: planner.profile().files.is_some(),
            slots: list(planner.slots()),
            ram: list(planner.ram()),
            snapshots: planner.snapshots(),
        }
    }

    /// `None` if the engine will not render the request, or is asleep: looking must not wake it.
    pub(super) async fn reach_into(&self, link: &Link, request: &ChatRequest) -> Option<Reach> {
        if !self.is_awake() || self.is_foreign() {
            return None;
        }
        let (by_messages, longest) = {
            let planner = self.planner.lock();
            (planner.reach_into(request, &[]), planner.snapshots().iter().map(|file| file.tokens).max())
        };
        let may_render = by_messages.resident < request.size() && !self.place.is_swapped();
        let Some(longest) = longest.filter(|_| may_render) else { return Some(by_messages) };
        // The engine renders only as much as a snapshot could hold.
        let ends = request.messages().iter().scan(0, |end, message| {
            *end += request.bytes_of(message).len();
            Some(*end)
        });
        let keep = ends.take_while(|end| *end < longest * MOST_BYTES_PER_TOKEN).count() + 1;
        let start = ChatRequest::parse(request.rebuilt(keep.min(request.messages().len()), &[], &[])).ok()?;
        let (api, more) = (self.api(link, false), start.rounding_off());
        let tokens = tokio::time::timeout(QUICK, self.renderer(&api).tokens(&start, &more)).await.ok()?.ok()?;
        let by_tokens = self.planner.lock().reach_into(&start, &tokens);
        Some(Reach { resident: by_tokens.resident.max(by_messages.resident), ..by_tokens })
    }
}
