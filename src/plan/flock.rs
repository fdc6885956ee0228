//! Requests in flight on a radix-cache engine. Those in one prefill batch each compute what they share, so all but one
//! are held back until that has been read.

use std::sync::Arc;

use crate::wire::ChatRequest;

/// Fewer unread bytes in common than this are not worth holding a request back for.
const WORTHWHILE_BYTES: usize = 1024;

#[derive(Default)]
pub struct Flock {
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
pub enum Turnout {
    /// Ask again when another member changes.
    Follow,
    /// Send it, after priming what it shares with [`Flock::followers`]. Call [`Flock::has_read`] when that is done.
    Lead {
        /// Most of it is unread, so it is worth a moment's wait for siblings.
        is_cold: bool,
    },
}

impl Flock {
    pub fn join(&mut self, request: Arc<ChatRequest>, rank: usize, warm: usize) -> u64 {
        self.joined += 1;
        self.members.push(Member { id: self.joined, request, rank, warm, phase: Phase::Waiting });
        self.joined
    }

    pub fn turnout(&mut self, id: u64) -> Turnout {
        if self.akin(id).any(|other| other.phase == Phase::Leading) {
            return Turnout::Follow;
        }
        let Some(member) = self.members.iter_mut().find(|member| member.id == id) else {
            return Turnout::Lead { is_cold: false };
        };
        member.phase = Phase::Leading;
        let unread = member.request.size().saturating_sub(member.warm);
        Turnout::Lead { is_cold: unread >= WORTHWHILE_BYTES.max(member.warm) }
    }

    pub fn followers(&self, id: u64) -> Vec<Arc<ChatRequest>> {
        self.akin(id).filter(|other| other.phase == Phase::Waiting).map(|other| other.request.clone()).collect()
    }

    /// Lets the followers go, or one of them lead for what they share beyond this.
    pub fn has_read(&mut self, id: u64) {
        let Some(index) = self.members.iter().position(|member| member.id == id && member.phase == Phase::Leading)
        else {
            return;
        };
        self.members[index].phase = Phase::Done;
        let (request, rank) = (self.members[index].request.clone(), self.members[index].rank);
        for other in self.members.iter_mut().filter(|other| other.phase == Phase::Waiting && other.rank == rank) {
            other.warm = other.warm.max(other.request.shared_size(&request));
        }
    }

    pub fn leave(&mut self, id: u64) {
        self.members.retain(|member| member.id != id);
    }

    /// The members with which this one shares a stretch that neither has cached.
    fn akin(&self, id: u64) -> impl Iterator<Item = &Member> {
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
        let mut flock = Flock::default();
        let [first, second, third] = ["1", "2", "3"].map(|own| flock.join(request("a", own), 0, 0));
        let (stranger, elsewhere) = (flock.join(request("b", ""), 0, 0), flock.join(request("a", "4"), 1, 0));
        assert_eq!(flock.turnout(first), Turnout::Lead { is_cold: true });
        assert_eq!(flock.followers(first).len(), 2);
        assert_eq!([second, third].map(|id| flock.turnout(id)), [Turnout::Follow, Turnout::Follow]);
        assert!([stranger, elsewhere].iter().all(|id| flock.turnout(*id) == Turnout::Lead { is_cold: true }));
        flock.has_read(first);
        assert!([second, third].iter().all(|id| flock.turnout(*id) == Turnout::Lead { is_cold: false }));
    }

    #[test]
    fn a_follower_takes_over_from_a_leader_that_hangs_up() {
        let mut flock = Flock::default();
        let [first, second] = ["1", "2"].map(|own| flock.join(request("a", own), 0, 0));
        flock.turnout(first);
        flock.leave(first);
        assert_eq!(flock.turnout(second), Turnout::Lead { is_cold: true });
    }
}
