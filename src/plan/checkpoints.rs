//! Where llama-server leaves checkpoints as it reads, and which it drops when it has too many.

use super::Build;

/// It makes one this many tokens before the end of a prompt,
pub const LAST_CHECKPOINT: usize = 4;
/// and another one micro-batch earlier.
pub const MICRO_BATCH: usize = 512;
/// Older builds make one this often in a long read. Newer ones thin a full list to about one in this many tokens.
pub const CHECKPOINT_PERIOD: usize = 8192;
/// Older builds make none this close to the one before.
const CHECKPOINT_GAP: usize = 64;
/// Between a reply and the start of the next message.
const REPLY_ENDING: usize = 4;
pub const MOST_CHECKPOINTS: usize = 32;

/// Notes in `list` a task that went on from `cached` to a prompt's end at `total`. `opens_turn` says that what it read
/// was a user message.
pub fn note_read(list: &mut Vec<usize>, cached: usize, total: usize, opens_turn: bool, build: Build) {
    let start = Some(cached + REPLY_ENDING).filter(|at| opens_turn && at + MICRO_BATCH + LAST_CHECKPOINT < total);
    note_read_past(list, cached, total, start.as_slice(), build);
}

/// The same, where it is known at which `starts` of user messages a newer build would make one.
pub fn note_read_past(list: &mut Vec<usize>, cached: usize, total: usize, starts: &[usize], build: Build) {
    // A sliding window goes on from one token before its checkpoint.
    list.retain(|at| *at <= cached + 1);
    let last = total.saturating_sub(LAST_CHECKPOINT);
    let before_last = last.saturating_sub(MICRO_BATCH).max(cached);
    let (gap, mut places): (_, Vec<_>) = match build.thins_checkpoints {
        true => (0, starts.into()),
        false => (CHECKPOINT_GAP, (cached + CHECKPOINT_PERIOD..before_last).step_by(CHECKPOINT_PERIOD).collect()),
    };
    places.extend([before_last, last]);
    places.sort_unstable();
    for at in places.into_iter().filter(|at| *at >= cached) {
        if at > list.last().unwrap_or(&0) + gap {
            if build.thins_checkpoints {
                thin(list, cached);
            }
            list.push(at);
        }
    }
    list.drain(..list.len().saturating_sub(MOST_CHECKPOINTS));
}

/// Drops the earliest that are close to the one before, but none past `limit`.
fn thin(list: &mut Vec<usize>, limit: usize) {
    while list.len() + 1 >= MOST_CHECKPOINTS
        && let Some(pair) = list.windows(2).position(|pair| pair[1] <= limit.min(pair[0] + CHECKPOINT_PERIOD))
    {
        list.remove(pair + 1);
    }
}
