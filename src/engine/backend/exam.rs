//! Examines a backend that is in use.

use super::{Backend, Origin};
use crate::clock;
use crate::engine::drivers;
use crate::engine::exam::{Exam, Examiner};

impl Backend {
    /// Run it to its end: until then it counts as a client, which holds background work off.
    /// With `is_optional`, a port that was only guessed at and has no engine gives no report.
    pub async fn examine(&self, force: bool, is_optional: bool) -> Vec<Exam> {
        self.check().await;
        if self.origin == Origin::Guessed && !self.has_models() && is_optional {
            return Vec::new();
        }
        self.client_arrives();
        let turn = self.background.lock().await;
        let examiner = Examiner {
            name: &self.name,
            link: self.link(),
            settings: &self.common.settings,
            disk: self.common.limits.disk,
            force,
            is_busy: &|| self.clients.lock().0 > 1,
        };
        let exams = drivers::examine(&examiner, Some(&self.drivers)).await;
        drop(turn);
        // What the experiment has moved aside is brought back.
        self.schedule.lock().alarm(None, clock::now());
        self.client_leaves();
        exams
    }
}
