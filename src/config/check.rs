//! The ranges of single settings, for `deserialize_with`.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::{Size, Span};

/// Makes a function that reads a `$read` and refuses it, with `$advice`, unless it passes `$test`.
macro_rules! checks {
    ($($(#[$doc:meta])* $name:ident: $read:ty => $kept:ty, $test:expr, $advice:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<$kept, D::Error> {
            let test: fn(&$read) -> bool = $test;
            Some(<$read>::deserialize(deserializer)?).filter(test).map(Into::into).ok_or_else(|| D::Error::custom($advice))
        }
    )*};
}

checks! {
    /// serde_json gives up at 128, and keepwarm puts a few levels around what it stores.
    depth: usize => usize, |depth| (8..=120).contains(depth), "the depth must be from 8 to 120";
    body: Size => Size, |size| size.0 > 0, "that would refuse every request; write a size, like \"64 MiB\"";
    client_timeout: Span => Span, |span| span.0.as_millis() >= 100, "a client must be given at least \"100ms\"";
    engine_timeout: Span => Option<Span>, |span| !span.0.is_zero(),
        "that would fail every request; for no limit, leave it out";
    /// People write 0 for "no limit", which here would delete everything.
    retention: Span => Option<Span>, |span| span.0.as_secs() >= 1,
        "it must be at least \"1s\"; to keep everything, leave it out";
    keep_alive: Span => Span, |span| span.0.as_millis() >= 10, "keep-alives must be at least \"10ms\" apart";
    frozen_after: Span => Span, |span| span.0.as_secs() >= 1, "an engine needs at least \"1s\" to show that it is alive";
    interval: Span => Span, |span| span.0.as_millis() >= 100,
        "the interval must be at least \"100ms\"; to turn warming off, set `enabled = false`";
    hosts: Vec<String> => Vec<String>, |hosts| hosts.iter().all(|host| is_host(host)),
        "write each host as a plain name, like \"workstation.lan\"";
    origins: Vec<String> => Vec<String>, |origins| origins.iter().all(|origin| is_origin(origin)),
        "write each origin with its scheme and no path, like \"http://localhost:3000\"";
}

fn is_host(text: &str) -> bool {
    !text.is_empty() && !text.contains(['/', '*', ' '])
}

fn is_origin(text: &str) -> bool {
    text == "null" || text.trim_end_matches('/').split_once("://").is_some_and(|(_, host)| is_host(host))
}
