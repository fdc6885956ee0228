//! Requests in flight on a radix-cache engine. Those in one prefill batch each compute what they share, so all but one
//! are held back until that has been read.

use std::sync::Arc;

use crate::wire::ChatRequest;

/// Fewer unread bytes in common than this are not worth holding a request back for.
const WORTHWHILE_BYTES: usize = 1024;

#[derive(Default)]
pub struct InFlight {
    members: Vec<Member>,
    joined: u64,
}

struct Member {
    id: u64,
    request: Arc<ChatRequest>,
    rank: usize,
    /// Bytes of it that are believed to be cached.
    warm: usize,
    phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Waiting,
    /// Its prompt is being read, and the end of that will be seen.
    Leading,
    Done,
}

#[derive(Debug, PartialEq)]
pub enum Precedence {
    /// Ask again when another member changes.
    Follow,
    /// Send it, after priming each [`InFlight::next_fork`]. Call [`InFlight::has_read`] when the others may go.
    Lead {
        /// Most of it is unread, so it is worth a moment's wait for siblings.
        is_cold: bool,
    },
}

impl InFlight {
    pub fn join(&mut self, request: Arc<ChatRequest>, rank: usize, warm: usize) -> u64 {
        self.joined += 1;
        self.members.push(Member { id: self.joined, request, rank, warm, phase: Phase::Waiting });
        self.joined
    }

    pub fn precedence(&mut self, id: u64) -> Precedence {
        if self.sharing_with(id).any(|other| other.phase == Phase::Leading) {
            return Precedence::Follow;
        }
        self.members.iter_mut().filter(|member| member.id == id).for_each(|member| member.phase = Phase::Leading);
        Precedence::Lead { is_cold: self.is_cold(id) }
    }

    /// The requests that wait for this one, and how many bytes all of them share with it.
    pub fn next_fork(&self, id: u64) -> Option<(Vec<Arc<ChatRequest>>, usize)> {
        let own = self.members.iter().find(|member| member.id == id)?;
        let waiting = self.sharing_with(id).filter(|other| other.phase == Phase::Waiting);
        let followers: Vec<_> = waiting.map(|other| other.request.clone()).collect();
        let size = followers.iter().map(|follower| own.request.shared_size(follower)).min()?;
        Some((followers, size))
    }

    /// The first `size` bytes of a leader are cached. Followers that share much more than that go on waiting.
    pub fn has_read_to(&mut self, id: u64, size: usize) {
        let Some(leader) = self.members.iter().find(|member| member.id == id && member.phase == Phase::Leading) else {
            return;
        };
        let (request, rank) = (leader.request.clone(), leader.rank);
        for member in self.members.iter_mut().filter(|member| member.phase != Phase::Done && member.rank == rank) {
            member.warm = member.warm.max(member.request.shared_size(&request).min(size));
        }
    }

    /// Lets the followers go, or one of them lead for what they share beyond this.
    pub fn has_read(&mut self, id: u64) {
        self.has_read_to(id, usize::MAX);
        self.members.iter_mut().filter(|member| member.id == id).for_each(|member| member.phase = Phase::Done);
    }

    /// Most of it is unread, so siblings that are yet to come would gain by waiting for it.
    pub fn is_cold(&self, id: u64) -> bool {
        let unread = |member: &Member| member.request.size().saturating_sub(member.warm);
        self.members.iter().any(|member| member.id == id && unread(member) >= WORTHWHILE_BYTES.max(member.warm))
    }

    pub fn leave(&mut self, id: u64) {
        self.members.retain(|member| member.id != id);
    }

    /// The members with which this one shares a stretch that neither has cached.
    fn sharing_with(&self, id: u64) -> impl Iterator<Item = &Member> {
        let own = self.members.iter().find(|member| member.id == id);
        self.members.iter().filter(move |other| {
            own.is_some_and(|own| {
                let warm = own.warm.max(other.warm);
                other.id != id
                    && other.rank == own.rank
                    && own.request.shared_size(&other.request) >= warm + WORTHWHILE_BYTES
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn request(shared: &str, own: &str) -> Arc<ChatRequest> {
        let body = json!({"messages": [{"role": "user", "content": shared.repeat(4000) + own}]});
        Arc::new(ChatRequest::parse(body.to_string()).unwrap())
    }

    #[test]
    fn siblings_wait_for_one_reading_and_then_go_together() {
        let mut in_flight = InFlight::default();
        let [first, second, third] = ["1", "2", "3"].map(|own| in_flight.join(request("a", own), 0, 0));
        let (stranger, elsewhere) = (in_flight.join(request("b", ""), 0, 0), in_flight.join(request("a", "4"), 1, 0));
        assert_eq!(in_flight.precedence(first), Precedence::Lead { is_cold: true });
        assert_eq!(in_flight.next_fork(first).unwrap().0.len(), 2);
        assert_eq!([second, third].map(|id| in_flight.precedence(id)), [Precedence::Follow, Precedence::Follow]);
        assert!([stranger, elsewhere].iter().all(|id| in_flight.precedence(*id) == Precedence::Lead { is_cold: true }));
        in_flight.has_read(first);
        assert!([second, third].iter().all(|id| in_flight.precedence(*id) == Precedence::Lead { is_cold: false }));
    }

    #[test]
    fn a_follower_waits_until_its_own_fork_has_been_read() {
        let mut in_flight = InFlight::default();
        let [leader, near, far] = ["b".repeat(4000) + "1", "c".into(), "b".repeat(4000) + "2"]
            .map(|own| in_flight.join(request("a", &own), 0, 0));
        in_flight.precedence(leader);
        let (_, first_fork) = in_flight.next_fork(leader).unwrap();
        in_flight.has_read_to(leader, first_fork);
        assert_eq!(
            [near, far].map(|id| in_flight.precedence(id)),
            [Precedence::Lead { is_cold: false }, Precedence::Follow]
        );
        let (followers, second_fork) = in_flight.next_fork(leader).unwrap();
        assert_eq!((followers.len(), second_fork), (1, first_fork + 4000));
        in_flight.has_read_to(leader, second_fork);
        assert!(in_flight.next_fork(leader).is_none());
        assert_eq!(in_flight.precedence(far), Precedence::Lead { is_cold: false });
    }

    #[test]
    fn a_follower_takes_over_from_a_leader_that_hangs_up() {
        let mut in_flight = InFlight::default();
        let [first, second] = ["1", "2"].map(|own| in_flight.join(request("a", own), 0, 0));
        in_flight.precedence(first);
        in_flight.leave(first);
        assert_eq!(in_flight.precedence(second), Precedence::Lead { is_cold: true });
    }
}
