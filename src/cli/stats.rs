//! `keepwarm stats`

use std::collections::BTreeMap;

use bytesize::ByteSize;
use reqwest::Method;

use super::remote::Remote;
use super::screen::{Screen, Tone};
use super::text::{share, table, time, tokens};
use crate::config::Span;
use crate::store::{self, Cost, Spared, Usage};

/// Rows of each table when all are shown.
const GLANCE: usize = 7;

/// Print hit rates and costs by day, model and conversation
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keepwarm stats
  keepwarm stats --by conversation --since 7d
  keepwarm stats latest --json")]
pub struct Stats {
    /// Only this conversation, by the start of its id
    id: Option<String>,
    /// Print only this table, with all its rows
    #[arg(long, ignore_case = true)]
    by: Option<Grouping>,
    /// Only the last stretch of time, such as 90m or 7d
    #[arg(long, value_name = "TIME")]
    since: Option<Span>,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Grouping {
    Day,
    Model,
    Conversation,
}

impl Stats {
    pub async fn run(self) -> anyhow::Result<()> {
        let filters = [("id", self.id), ("seconds", self.since.map(|since| since.as_seconds().to_string()))];
        let filters: Vec<_> = filters.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let request = self.remote.request(Method::GET, &["stats"])?.query(&filters);
        self.remote.print(request, |stats| render(&stats, self.by)).await
    }
}

fn render(stats: &store::Stats, by: Option<Grouping>) -> Screen {
    let mut screen = Screen::default();
    if by.is_none() || stats.models.is_empty() {
        summarise(stats, &mut screen);
    }
    let tables = [
        (Grouping::Day, ["DAY", ""], &stats.days),
        (Grouping::Model, ["MODEL", "BACKEND"], &stats.models),
        (Grouping::Conversation, ["ID", "TITLE"], &stats.per_conversation),
    ];
    for (grouping, [key, remark], rows) in tables {
        if by.is_some_and(|by| by != grouping) || rows.is_empty() {
            continue;
        }
        let shown = rows.iter().take(if by.is_some() || grouping == Grouping::Model { usize::MAX } else { GLANCE });
        let (left_out, header) =
            (rows.len() - shown.len(), [key, "TURNS", "CACHED", "READ", "WAIT", "WARMING", "COMPACTION", remark]);
        screen.table(&table(header, shown.map(row)));
        if left_out > 0 {
            let name = if grouping == Grouping::Day { "day" } else { "conversation" };
            screen.put(Tone::Faint, format!("and {left_out} more: keepwarm stats --by {name}\n"));
        }
        screen.put(Tone::Plain, "\n");
    }
    if !stats.models.is_empty() {
        screen.put(Tone::Faint, "READ, WARMING, COMPACTION: tokens read. WAIT: mean time to the first token.");
    }
    screen
}

fn summarise(stats: &store::Stats, screen: &mut Screen) {
    let store::Stats { conversations, nodes, total, .. } = stats;
    let size = ByteSize(stats.store_bytes);
    screen.put(Tone::Plain, format!("Conversations: {conversations}. Messages: {nodes}. Store: {size}.\n"));
    if stats.models.is_empty() && stats.outcomes.is_empty() {
        screen.put(Tone::Plain, "There are no turns to count.");
        return;
    }
    let rate = share(total.cached_tokens, total.prompt_tokens);
    let (cached, prompt) = (tokens(total.cached_tokens), tokens(total.prompt_tokens));
    let spent = |cost: &Cost| match cost.runs {
        0 => "none".into(),
        runs => {
            let written =
                (cost.generated_tokens > 0).then(|| format!(" and {} written", tokens(cost.generated_tokens)));
            let (read, time) = (tokens(cost.read_tokens), time(cost.seconds));
            let runs = if runs == 1 { "once".into() } else { format!("{runs} times") };
            format!("{runs}, {read} tokens read{} in {time}", written.unwrap_or_default())
        }
    };
    let lines = [
        ("Spared", spared(&stats.spared)),
        (
            "Hit rate",
            if total.prompt_tokens == 0 { rate } else { format!("{rate}, {cached} of {prompt} prompt tokens") },
        ),
        ("Turns", tally(&stats.outcomes)),
        ("Misses", tally(&stats.misses)),
        ("Warming", spent(&total.warming)),
        ("Compaction", spent(&total.compaction)),
    ];
    for (name, line) in lines {
        screen.put(Tone::Strong, format!("{name:<12}")).put(Tone::Plain, line + "\n");
    }
    screen.put(Tone::Plain, "\n");
}

/// Against the bare engine.
fn spared(Spared { tokens: net, seconds, added_tokens, causes }: &Spared) -> String {
    let (sign, seconds) = (if *net < 0 { "-" } else { "" }, seconds.map(|seconds| time(seconds.abs())));
    let parts = causes.iter().map(|part| format!("{} {}", tokens(part.tokens), part.cause.replace('_', " ")));
    let parts =
        Vec::from_iter(parts.chain((*added_tokens > 0).then(|| format!("less {} added", tokens(*added_tokens)))));
    match parts.is_empty() {
        true => "nothing that the engine would not have reused by itself".into(),
        false => {
            let wait = seconds.map(|seconds| format!(" and {sign}{seconds}")).unwrap_or_default();
            format!("{sign}{} tokens{wait} of waiting: {}", tokens(net.unsigned_abs()), parts.join(", "))
        }
    }
}

fn row(usage: &Usage) -> [String; 8] {
    let cost = |cost: &Cost| match cost.runs {
        0 => "-".into(),
        _ => format!("{} in {}", tokens(cost.read_tokens), time(cost.seconds)),
    };
    let key = usage.day.clone().or(usage.model.clone()).or(usage.conversation.map(|id| id.0.short()));
    [
        key.unwrap_or_default(),
        usage.turns.to_string(),
        if usage.turns == 0 { "-".into() } else { share(usage.cached_tokens, usage.prompt_tokens) },
        tokens(usage.prompt_tokens.saturating_sub(usage.cached_tokens)),
        usage.mean_first_token_seconds.map_or("-".into(), time),
        cost(&usage.warming),
        cost(&usage.compaction),
        usage.backend.clone().or(usage.title.clone()).unwrap_or_default(),
    ]
}

fn tally(counts: &BTreeMap<String, u64>) -> String {
    let parts: Vec<_> = counts.iter().map(|(name, count)| format!("{count} {}", name.replace('_', " "))).collect();
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}
