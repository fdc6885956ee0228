//! Chooses among backends that have the same model: by what each holds of a request, against its queue.

use super::WORTHWHILE;
use crate::clock::Seconds;

/// Measured speeds differ by up to this factor from load and prompt length alone.
const SAME_SPEED: f64 = 2.0;

/// What a request would cost on one backend.
#[derive(Clone, Copy, Debug, Default)]
pub struct RouteCost {
    /// The request's tokens that it would have to read.
    pub unread: usize,
    /// The time to read a token, if that has been measured.
    pub pace: Option<Seconds>,
    /// The wait for the requests ahead.
    pub queue: Seconds,
    /// It served the conversation's last turn.
    pub is_home: bool,
    /// The tokens that it holds for others, and that the request might push out.
    pub crowd: usize,
}

impl RouteCost {
    /// What to sort each cost by, best first. Differences within the noise count for nothing, so that a conversation
    /// stays at home, and new ones spread over the caches, those of untried backends included.
    pub fn scores(costs: &[Self]) -> Vec<(Seconds, bool, usize)> {
        /// Until any backend has been measured.
        const USUAL_PACE: Seconds = 0.002;

        let least = costs.iter().map(|cost| cost.unread).min().unwrap_or(0);
        let fastest = costs.iter().filter_map(|cost| cost.pace).reduce(f64::min).unwrap_or(USUAL_PACE);
        let score = |cost: &Self| {
            let unread = if cost.unread < least + WORTHWHILE { least } else { cost.unread };
            let pace = cost.pace.filter(|pace| *pace > SAME_SPEED * fastest).unwrap_or(fastest);
            (pace * unread as f64 + cost.queue, !cost.is_home, cost.crowd)
        };
        costs.iter().map(score).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USED: RouteCost = RouteCost { unread: 1000, pace: Some(0.0003), queue: 0.0, is_home: false, crowd: 5000 };
    const UNTRIED: RouteCost = RouteCost { pace: None, crowd: 0, ..USED };

    #[track_caller]
    fn check(winner: RouteCost, loser: RouteCost) {
        let scores = RouteCost::scores(&[winner, loser]);
        assert!(scores[0] < scores[1], "{scores:?}");
    }

    #[test]
    fn the_longest_prefix_wins_unless_its_queue_is_too_long() {
        check(RouteCost { unread: 50, ..USED }, UNTRIED);
        check(RouteCost { unread: 50, queue: 0.1, ..USED }, UNTRIED);
        check(UNTRIED, RouteCost { unread: 50, queue: 10.0, ..USED });
    }

    #[test]
    fn a_new_conversation_goes_to_the_emptier_backend_unless_that_is_much_slower() {
        check(UNTRIED, RouteCost { unread: 990, ..USED });
        check(RouteCost { pace: Some(0.0005), ..UNTRIED }, USED);
        check(USED, RouteCost { pace: Some(0.003), ..UNTRIED });
    }

    #[test]
    fn a_short_conversation_stays_at_home() {
        check(RouteCost { is_home: true, unread: 990, ..USED }, UNTRIED);
    }
}
