//! Chooses among backends that have the same model: by what each holds of a request, against its queue.

use super::WORTHWHILE;
use crate::clock::Seconds;

/// Measured speeds differ by up to this factor from load and prompt length alone.
const SAME_SPEED: f64 = 2.0;

/// What one backend offers for a request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bid {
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

impl Bid {
    /// What to sort each bid by, best first. Differences within the noise count for nothing, so that a conversation
    /// stays at home, and new ones spread over the caches, those of untried backends included.
    pub fn scores(bids: &[Self]) -> Vec<(Seconds, bool, usize)> {
        /// Until any backend has been measured.
        const USUAL_PACE: Seconds = 0.002;

        let least = bids.iter().map(|bid| bid.unread).min().unwrap_or(0);
        let fastest = bids.iter().filter_map(|bid| bid.pace).reduce(f64::min).unwrap_or(USUAL_PACE);
        let score = |bid: &Self| {
            let unread = if bid.unread < least + WORTHWHILE { least } else { bid.unread };
            let pace = bid.pace.filter(|pace| *pace > SAME_SPEED * fastest).unwrap_or(fastest);
            (pace * unread as f64 + bid.queue, !bid.is_home, bid.crowd)
        };
        bids.iter().map(score).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USED: Bid = Bid { unread: 1000, pace: Some(0.0003), queue: 0.0, is_home: false, crowd: 5000 };
    const UNTRIED: Bid = Bid { pace: None, crowd: 0, ..USED };

    #[track_caller]
    fn check(winner: Bid, loser: Bid) {
        let scores = Bid::scores(&[winner, loser]);
        assert!(scores[0] < scores[1], "{scores:?}");
    }

    #[test]
    fn the_longest_prefix_wins_unless_its_queue_is_too_long() {
        check(Bid { unread: 50, ..USED }, UNTRIED);
        check(Bid { unread: 50, queue: 0.1, ..USED }, UNTRIED);
        check(UNTRIED, Bid { unread: 50, queue: 10.0, ..USED });
    }

    #[test]
    fn a_new_conversation_goes_to_the_emptier_backend_unless_that_is_much_slower() {
        check(UNTRIED, Bid { unread: 990, ..USED });
        check(Bid { pace: Some(0.0005), ..UNTRIED }, USED);
        check(USED, Bid { pace: Some(0.003), ..UNTRIED });
    }

    #[test]
    fn a_short_conversation_stays_at_home() {
        check(Bid { is_home: true, unread: 990, ..USED }, UNTRIED);
    }
}
