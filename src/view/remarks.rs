//! A client's remarks after a tool's result, such as the tokens that are left. As messages of their own they would end
//! the loop, at which many templates drop its reasoning.

use super::Standing;
use crate::wire::{ChatRequest, Habits, LateSystem, Role};

/// Follows a history, and knows what a user message would cost at each point.
pub struct OpenLoop {
    habits: Option<Habits>,
    is_at_stake: bool,
}

pub fn has_remarks(request: &ChatRequest) -> bool {
    request.history().windows(2).any(|pair| pair[1].is_remark && pair[0].role == Role::Tool)
}

/// Of those that go into results.
pub(super) fn count(request: &ChatRequest, standing: &Standing) -> usize {
    let (mut open_loop, mut at, mut count) = (OpenLoop::new(standing.habits), 0, 0);
    while standing.habits.is_some() && at < request.history().len() {
        let end = open_loop.pass(request, at);
        (at, count) = (end, count + end - at - 1);
    }
    count
}

impl OpenLoop {
    pub fn new(habits: Option<Habits>) -> Self {
        Self { habits, is_at_stake: false }
    }

    /// Goes past the message at this position and the remarks that go into it, and gives the position after them.
    pub fn pass(&mut self, request: &ChatRequest, at: usize) -> usize {
        let (Some(habits), history) = (self.habits, request.history()) else { return at + 1 };
        match history[at].role {
            Role::User => self.is_at_stake = false,
            Role::Assistant => {
                self.is_at_stake |= habits.drops_empty_thinking
                    || habits.moves_tools
                    || (habits.drops_reasoning && history[at].has_reasoning);
            }
            Role::Tool if self.is_at_stake => {
                let later = history[at + 1..].iter();
                let is_in_the_way = |role| role == Role::User || habits.late_system != LateSystem::InPlace;
                return at + 1 + later.take_while(|next| next.is_remark && is_in_the_way(next.role)).count();
            }
            _ => {}
        }
        at + 1
    }
}
