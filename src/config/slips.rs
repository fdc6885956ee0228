//! Lengths of time and sizes that are valid but probably not what was meant. They hold, and the person is told.

use std::ops::RangeInclusive;

use bytesize::ByteSize;
use toml::Value;

use super::{Size, Span};

const SECOND: f64 = 1.0;
const MINUTE: f64 = 60.0 * SECOND;
const HOUR: f64 = 60.0 * MINUTE;
const DAY: f64 = 24.0 * HOUR;
/// As `humantime` counts them.
const MONTH: f64 = 30.44 * DAY;
const YEAR: f64 = 365.25 * DAY;

const KB: u64 = 1000;
const MB: u64 = 1000 * KB;
const GB: u64 = 1000 * MB;
const TB: u64 = 1000 * GB;

/// The values that people mean, and an example of one.
pub(super) enum Usual {
    Time(RangeInclusive<f64>, &'static str),
    Size(RangeInclusive<u64>, &'static str),
}

/// By the last part of a setting's name, which is enough to tell them apart.
pub(super) fn usual(key: &str) -> Option<Usual> {
    Some(match key {
        "retention" => Usual::Time(DAY..=f64::MAX, "3 months"),
        "engine_wait" => Usual::Time(0.1..=DAY, "10 seconds"),
        "frozen_after" => Usual::Time(5.0..=DAY, "2 minutes"),
        "engine_timeout" => Usual::Time(10.0..=7.0 * DAY, "2 hours"),
        "keep_alive" => Usual::Time(SECOND..=HOUR, "15 seconds"),
        "client_timeout" => Usual::Time(SECOND..=DAY, "60 seconds"),
        "save_after" => Usual::Time(SECOND..=DAY, "2 minutes"),
        "interval" => Usual::Time(SECOND..=DAY, "5 minutes"),
        "duration" => Usual::Time(MINUTE..=30.0 * DAY, "1 hour"),
        "wait" => Usual::Time(0.1..=HOUR, "5 seconds"),
        "timeout" => Usual::Time(10.0..=DAY, "20 minutes"),
        "prepare_after" => Usual::Time(0.1..=DAY, "1 second"),
        "max_body" => Usual::Size(MB..=16 * GB, "64 MiB"),
        "ram_cache" => Usual::Size(100 * MB..=16 * TB, "8 GiB"),
        "disk" => Usual::Size(100 * MB..=1000 * TB, "64 GiB"),
        "daily_writes" => Usual::Size(GB..=1000 * TB, "256 GiB"),
        "max_bytes" => Usual::Size(KB..=64 * MB, "32 KiB"),
        "max_decoded" => Usual::Size(MB..=64 * GB, "256 MiB"),
        _ => return None,
    })
}

/// A sentence for each doubtful value in these valid settings, whose name is `path`.
pub(super) fn find(path: &str, settings: &Value) -> Vec<String> {
    let inner = |name: &str, value| find(format!("{path}.{name}").trim_start_matches('.'), value);
    match settings {
        Value::Table(table) => table.iter().flat_map(|(name, value)| inner(name, value)).collect(),
        Value::Array(items) => items.iter().zip(0..).flat_map(|(item, at)| inner(&at.to_string(), item)).collect(),
        value => Vec::from_iter(doubt(path, value)),
    }
}

/// Zero is zero in any unit, so it is never a slip.
fn doubt(path: &str, value: &Value) -> Option<String> {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    let (reading, reason, example) = match usual(path.rsplit('.').next()?)? {
        Usual::Time(range, example) => {
            let seconds = text.parse::<Span>().ok()?.as_seconds();
            let reason = if seconds < *range.start() { "which is very short" } else { "which is very long" };
            (seconds > 0.0 && !range.contains(&seconds)).then(|| (time_in_words(seconds), reason, example))?
        }
        Usual::Size(range, example) => {
            let Size(bytes) = text.parse().ok()?;
            let reason = match text.contains(char::is_alphabetic) {
                false => "as it has no unit",
                true if range.contains(&bytes) => return None,
                true if bytes < *range.start() => "which is very little",
                true => "which is very much",
            };
            let reading = if bytes < MB { counted(bytes as f64, "byte") } else { ByteSize(bytes).to_string() };
            (bytes > 0).then_some((reading, reason, example))?
        }
    };
    Some(format!("{path} = {value} is read as {reading}, {reason}. If that is a slip, write it like \"{example}\""))
}

fn time_in_words(seconds: f64) -> String {
    let units =
        [(YEAR, "year"), (MONTH, "month"), (DAY, "day"), (HOUR, "hour"), (MINUTE, "minute"), (SECOND, "second")];
    let (length, unit) =
        units.into_iter().find(|(length, _)| seconds + 1e-6 >= *length).unwrap_or((1e-3, "millisecond"));
    counted((seconds / length * 1e3).round() / 1e3, unit)
}

fn counted(number: f64, unit: &str) -> String {
    format!("{number} {unit}{}", if number == 1.0 { "" } else { "s" })
}
