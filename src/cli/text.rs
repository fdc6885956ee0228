//! Words and tables for a terminal.

use comfy_table::{Table, presets};

use crate::clock::Seconds;
use crate::store::TurnRow;

/// Messages come from models and tools, and must not be able to steer a terminal.
pub fn harmless(text: &str) -> String {
    text.replace("\r\n", "\n").replace(is_steering, "\u{fffd}")
}

pub fn is_steering(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t')) || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A hit rate, which is unknown where the engine has reported no counts.
pub fn share(cached: u64, prompt: u64) -> String {
    if prompt == 0 { "unknown".into() } else { format!("{:.1}%", 100.0 * cached as f64 / prompt as f64) }
}

pub fn tokens(count: u64) -> String {
    match count {
        ..10_000 => count.to_string(),
        10_000..999_950 => format!("{:.1}k", count as f64 / 1e3),
        _ => format!("{:.2}M", count as f64 / 1e6),
    }
}

pub fn time(seconds: Seconds) -> String {
    match seconds {
        ..1.0 => format!("{seconds:.2}s"),
        ..100.0 => format!("{seconds:.1}s"),
        ..6000.0 => format!("{:.0}m", seconds / 60.0),
        _ => format!("{:.1}h", seconds / 3600.0),
    }
}

pub fn turn(turn: &TurnRow) -> String {
    let counts =
        turn.cached_tokens.zip(turn.prompt_tokens).map(|(cached, prompt)| format!("{cached} of {prompt} cached"));
    let outcome = (turn.outcome != "complete")
        .then(|| turn.outcome.clone())
        .or((turn.purpose == "compact").then(|| "summary request".into()));
    let miss = turn.miss.as_ref().map(|miss| format!("miss: {}", miss.replace('_', " ")));
    [outcome, counts, miss].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
