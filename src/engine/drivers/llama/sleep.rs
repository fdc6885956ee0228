//! Learns how long the engine stays awake with nothing to do. It drops its whole cache when it falls asleep.

use crate::clock::Seconds;

/// Checks are two seconds apart, so a shorter timer cannot be measured.
const SHORTEST: Seconds = 1.0;
/// A timer is forgotten once the engine has stayed awake for twice as long, and this much more.
const GRACE: Seconds = 10.0;

/// Any call starts llama-swap's time to live anew, so our own work keeps to this share of it, and to this long.
const SHARE_OF_TTL: f64 = 0.1;
const LONGEST_EXTENSION: Seconds = 60.0;

#[derive(Default)]
pub struct SleepTimer {
    /// llama-swap ends the engine after this long without a call.
    pub ttl: Option<Seconds>,
    /// When it was last used for a client.
    pub served: Seconds,
    /// From `--sleep-idle-seconds`, where the engine's flags can be seen.
    pub by_flags: Option<Seconds>,
    /// The shortest time for which it has been seen to stay awake before a nap.
    pub learnt: Option<Seconds>,
    /// The end of our last work there, and how long after that it was last seen awake.
    idle: Option<(Seconds, Seconds)>,
}

impl SleepTimer {
    pub fn get(&self) -> Option<Seconds> {
        self.by_flags.or(self.learnt).into_iter().chain(self.extension()).reduce(f64::min)
    }

    /// Whether work that no client has asked for may be done at this moment.
    pub fn allows_work_at(&self, moment: Seconds) -> bool {
        self.extension().is_none_or(|extension| moment <= self.served + extension)
    }

    fn extension(&self) -> Option<Seconds> {
        self.ttl.map(|ttl| LONGEST_EXTENSION.min(ttl * SHARE_OF_TTL))
    }

    pub fn note_work(&mut self, now: Seconds) {
        self.idle = Some((now, 0.0));
    }

    /// Only with no request of ours in the engine.
    pub fn note_awake(&mut self, now: Seconds) {
        if let Some((since, lasted)) = &mut self.idle {
            *lasted = now - *since;
            self.learnt.take_if(|timer| *lasted > 2.0 * *timer + GRACE);
        }
    }

    pub fn note_asleep(&mut self) {
        let lasted = self.idle.take().map(|(_, lasted)| lasted.max(SHORTEST));
        self.learnt = self.learnt.into_iter().chain(lasted).reduce(f64::min);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn idle_for(timer: &mut SleepTimer, seconds: Seconds) {
        timer.note_work(1000.0);
        timer.note_awake(1000.0 + seconds);
    }

    #[test]
    fn the_shortest_wait_before_a_nap_is_the_timer_until_the_engine_stays_awake_far_longer() {
        let mut timer = SleepTimer::default();
        let learnt = [40.0, 30.0, 50.0].map(|seconds| {
            idle_for(&mut timer, seconds);
            timer.note_asleep();
            timer.get()
        });
        assert_eq!(learnt, [Some(40.0), Some(30.0), Some(30.0)]);
        idle_for(&mut timer, 71.0);
        assert_eq!(timer.get(), None);
    }
}
