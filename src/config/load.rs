//! Reads the config file and `--set` overrides, and says where and how a bad one can be mended.

use std::path::PathBuf;

use toml::{Table, Value};

use super::{Config, Location, slips, user_folder};

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot read {0}: {1}")]
    Unreadable(PathBuf, std::io::Error),
    #[error("{place}: {problem}")]
    Invalid { place: String, problem: String },
}

/// With no `file`, reads the user's own if there is one. Also says how any doubtful value was read.
pub fn load(file: Option<&Location>, overrides: &[String]) -> Result<(Config, Vec<String>), ConfigError> {
    let usual =
        || user_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("keepwarm.toml")).filter(|f| f.exists());
    let Some(file) = file.map(|file| file.0.clone()).or_else(usual) else { return parse("", "", overrides) };
    let text = std::fs::read_to_string(&file).map_err(|error| ConfigError::Unreadable(file.clone(), error))?;
    parse(&file.to_string_lossy(), &text, overrides)
}

pub(super) fn parse(name: &str, text: &str, overrides: &[String]) -> Result<(Config, Vec<String>), ConfigError> {
    let in_file = |error: toml::de::Error| {
        let before = text.as_bytes().iter().take(error.span().map_or(0, |span| span.start));
        invalid(format!("{name}, line {}", 1 + before.filter(|byte| **byte == b'\n').count()), error.message())
    };
    let mut config = toml::from_str(text).map_err(in_file)?;
    let mut table = Value::Table(toml::from_str(text).map_err(in_file)?);
    for setting in overrides {
        let (key, value) = setting.split_once('=').unwrap_or((setting, ""));
        let place = || format!("--set {key}");
        let value = value.trim();
        if value.is_empty() {
            return Err(invalid(place(), "write it as KEY=VALUE, like cache.save_after=30s"));
        }
        let mut set = |value: Value| {
            let spot = key.trim().split('.').try_fold(&mut table, |at, part| match at {
                Value::Table(table) => Some(table.entry(part).or_insert(Table::new().into())),
                Value::Array(items) => items.get_mut(part.parse::<usize>().ok()?),
                _ => None,
            });
            *spot.ok_or_else(|| invalid(place(), "there is no such setting"))? = value;
            table.clone().try_into().map_err(|error: toml::de::Error| invalid(place(), error.message()))
        };
        let is_true = value.eq_ignore_ascii_case("true");
        // The shell has taken any quotes off, so what looks like a number may be meant as text.
        config = match value.parse() {
            Ok(number @ (Value::Integer(_) | Value::Float(_))) => {
                set(number).or_else(|error| set(value.into()).or(Err(error)))
            }
            Err(_) if is_true || value.eq_ignore_ascii_case("false") => {
                set(value.into()).or_else(|_| set(Value::Boolean(is_true)))
            }
            other => set(other.unwrap_or_else(|_| value.into())),
        }?;
    }
    Ok((config, slips::find("", &table)))
}

/// serde names an unknown word and then the known ones, each between backquotes.
fn invalid(place: String, message: &str) -> ConfigError {
    const ALIKE: f64 = 0.75;

    let mut problem = message.replace("unknown field", "unknown key").replace("unknown variant", "unknown value");
    // A key that is written in the wrong place must not reach the journal.
    if let Some((_, expected)) =
        message.strip_prefix("invalid type: string ").and_then(|rest| rest.rsplit_once(", expected"))
    {
        let is_bare = ["usize", "u32", "boolean"].iter().any(|kind| expected.ends_with(kind));
        problem =
            format!("found a string, expected{expected}{}", if is_bare { "; write it with no quotes" } else { "" });
    }
    let mut words = message.split('`').skip(1).step_by(2);
    if let Some(unknown) = words.next().filter(|_| message.starts_with("unknown")) {
        let scored = words.map(|known| (strsim::jaro_winkler(&unknown.to_lowercase(), known), known));
        if let Some((_, nearest)) = scored.filter(|(score, _)| *score >= ALIKE).max_by(|a, b| a.0.total_cmp(&b.0)) {
            problem += &format!("; did you mean `{nearest}`?");
        }
    }
    if message.ends_with("expected a sequence") {
        problem += "; write a list in square brackets, and describe a backend in the config file under [[backends]]";
    }
    ConfigError::Invalid { place, problem }
}
