//! How long things take on this engine, as measured so far.

use crate::clock::Seconds;

/// Copies between a slot and the RAM cache are not timed by the engine. This is a modest PCIe link.
const RAM_BYTES_PER_SECOND: f64 = 8e9;
/// The time of a smaller batch is mostly fixed cost, and says little about a long read.
const SMALLEST_TIMED_READ: usize = 32;

pub struct Costs {
    pub read: Rate,
    pub save: Rate,
    pub restore: Rate,
    write: Rate,
    reply: Rate,
}

/// Seconds for a unit of work: a fading sum of measurements, on top of a guess that real work soon outweighs.
pub struct Rate {
    guess: (f64, Seconds),
    measured: (f64, Seconds),
}

impl Default for Costs {
    fn default() -> Self {
        let disk = || Rate::guess(64e6, 0.064);
        Self {
            read: Rate::guess(16.0, 0.032),
            save: disk(),
            restore: disk(),
            write: Rate::guess(1.0, 0.03),
            reply: Rate::guess(0.1, 1.0),
        }
    }
}

impl Costs {
    pub fn reading(&self, tokens: usize) -> Seconds {
        self.read.of(tokens as f64)
    }

    pub fn copying(&self, bytes: u64) -> Seconds {
        bytes as f64 / RAM_BYTES_PER_SECOND
    }

    /// How long a reply is likely to keep its slot busy.
    pub fn replying(&self, max_tokens: Option<usize>) -> Seconds {
        self.reply.of(1.0).min(max_tokens.map_or(f64::INFINITY, |tokens| self.write.of(tokens as f64)))
    }

    pub fn note_read(&mut self, tokens: usize, seconds: Seconds) {
        if tokens >= SMALLEST_TIMED_READ {
            self.read.note(tokens as f64, seconds);
        }
    }

    pub fn note_reply(&mut self, tokens: usize, seconds: Seconds) {
        self.write.note(tokens as f64, seconds);
        self.reply.note(1.0, seconds);
    }
}

impl Rate {
    const FADE: f64 = 0.8;

    pub fn guess(units: f64, seconds: Seconds) -> Self {
        Self { guess: (units, seconds), measured: (0.0, 0.0) }
    }

    /// `None` while there is only the guess.
    pub fn measured(&self) -> Option<Seconds> {
        (self.measured.0 > 0.0).then(|| self.of(1.0))
    }

    pub fn of(&self, units: f64) -> Seconds {
        units * (self.guess.1 + self.measured.1) / (self.guess.0 + self.measured.0)
    }

    pub fn note(&mut self, units: f64, seconds: Seconds) {
        self.measured = (self.measured.0 * Self::FADE + units, self.measured.1 * Self::FADE + seconds.max(0.0));
    }
}
