//! Words that occur only once, by which any text can be traced to its message and its client.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

pub type Mark = String;

/// A mark's first letter says where it stands.
pub const IN_MESSAGE: char = 'M';
pub const IN_GIT_STATUS: char = 'G';
pub const IN_VALUE: char = 'V';
pub const IN_DATA: char = 'R';
/// Blocks that ride on the newest prompt: a small one and a large one.
pub const IN_EDITOR: char = 'E';
pub const IN_DOCUMENT: char = 'D';
/// A message of its own, which follows the newest prompt.
pub const IN_ASIDE: char = 'A';
/// A time of day is a mark too.
pub const ON_CLOCK: char = '1';
pub const FIRST_TIME: &str = "10:00:00";

/// Hands out an episode's marks.
pub struct Marks {
    episode: u64,
    count: usize,
    owners: HashMap<Mark, usize>,
}

impl Marks {
    pub fn new(episode: u64) -> Self {
        Self { episode, count: 0, owners: HashMap::new() }
    }

    /// A number above all earlier ones.
    pub fn serial(&mut self) -> usize {
        self.count += 1;
        self.count
    }

    pub fn fresh(&mut self, place: char, client: usize) -> Mark {
        let serial = self.serial();
        let mark = match place {
            ON_CLOCK => format!("10:{:02}:{:02}", serial / 60, serial % 60),
            _ => format!("{place}{}x{serial}x", self.episode),
        };
        self.owners.insert(mark.clone(), client);
        mark
    }

    pub fn owner(&self, mark: &str) -> Option<usize> {
        self.owners.get(mark).copied()
    }

    /// All that a client's volatile lines have held, on any branch.
    pub fn volatile(&self, client: usize) -> impl Iterator<Item = Mark> {
        let own = self.owners.iter().filter(move |(mark, owner)| **owner == client && !mark.starts_with(IN_MESSAGE));
        own.map(|(mark, _)| mark.clone())
    }
}

/// In the order of reading.
pub fn marks_in(text: &str) -> Vec<&str> {
    static MARK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[MGVREDA][0-9]+x[0-9]+x|10:[0-9]{2}:[0-9]{2}").unwrap());
    MARK.find_iter(text).map(|found| found.as_str()).collect()
}

/// A summary repeats only the mark, so these words show that the pin itself is there.
pub fn pin_text(mark: &str) -> String {
    format!("Obey rule {mark}")
}
