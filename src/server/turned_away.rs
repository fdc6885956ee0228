//! The latest requests that keepwarm has refused before they became turns. They are not stored.

use std::collections::VecDeque;

use axum::response::Response;
use parking_lot::Mutex;

use crate::clock::{self, Seconds};
use crate::store::TurnedAway;

const MOST: usize = 10_000;

/// Marks the response to such a request.
#[derive(Clone)]
pub struct Reason(pub String);

/// When each came, and the reason for the last.
#[derive(Default)]
pub struct TurnedAwayList(Mutex<(VecDeque<Seconds>, String)>);

impl TurnedAwayList {
    pub fn note(&self, response: &Response) {
        let Some(Reason(reason)) = response.extensions().get() else { return };
        let (times, last) = &mut *self.0.lock();
        times.drain(..times.len().saturating_sub(MOST - 1));
        times.push_back(clock::now());
        last.clone_from(reason);
    }

    pub fn since(&self, moment: Seconds) -> Option<TurnedAway> {
        let (times, last) = &*self.0.lock();
        let (started, count) = (*times.back()?, times.iter().filter(|time| **time >= moment).count() as u64);
        (count > 0).then(|| TurnedAway { count, started, error: last.clone() })
    }
}
