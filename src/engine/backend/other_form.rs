//! Warming for a conversation that would rather go on in another form than the one that the engine has read.

use tokio_util::sync::CancellationToken;

use super::Backend;
use crate::clock;
use crate::engine::Call;
use crate::plan::WarmOutcome;
use crate::warm::{Cause, Line, Task};
use crate::wire::ChatRequest;

impl Backend {
    /// Reads a line without losing the one that its conversation has now, or any that is worth more. A client ends that.
    pub async fn read_beside(&self, line: Line, stop: &CancellationToken) -> WarmOutcome {
        let live = self.schedule.lock().task(line.id, Cause::Beside);
        let Some(mut task) = live.filter(|_| self.common.warming.enabled) else { return WarmOutcome::Unfit };
        task.spare.push(std::mem::replace(&mut task.line, line));
        self.warm(&task, stop).await.0.outcome
    }

    /// False if the engine's last request led to this one, or if what it holds is only a guess. It takes no tokenizing.
    pub async fn may_have_lost(&self, call: &Call, request: &ChatRequest) -> bool {
        let Some(driver) = self.detected().filter(|_| self.drivers_in_use().any(|one| one.slots().is_some())) else {
            return false;
        };
        let epoch = driver.epoch();
        let is_up = self.watching(driver.check(&self.link_for(call))).await.is_ok_and(|checked| checked.is_ok());
        is_up && (driver.epoch() != epoch || !self.recent().ends_before(request))
    }

    /// The task for the line's other form, if it has one and most of it would have to be read again.
    pub(super) async fn unless_lost(&self, task: Task) -> Task {
        let Some(on_loss) = task.line.on_loss.clone().filter(|_| task.cause == Cause::Loss) else { return task };
        let (request, call) = (&task.line.request, Call::own(task.line.request.clone(), None));
        // To ask a sleeping engine would wake it.
        let is_awake =
            self.detected().is_some_and(|one| one.context(Some(&self.label(request.get("model")))).is_some());
        let is_lost = is_awake
            && self.may_have_lost(&call, request).await
            && self.would_read(&call, request).await > Some(self.count(&call, request).await / 2);
        let Some(line) = is_lost.then(|| on_loss()).flatten() else { return task };
        let mut schedule = self.schedule.lock();
        schedule.put(Line { used: task.line.used, ..line }, task.cause, clock::now());
        schedule.task(task.line.id, task.cause).unwrap_or(task)
    }
}
