//! `keepwarm show`

use reqwest::Method;
use serde_json::Value;
use serde_json::value::RawValue;

use super::screen::{Screen, Tone};
use super::target::Target;
use super::text;
use crate::conversation::files::{FileHistory, FileStep};
use crate::store::Transcript;
use crate::wire::{read_json, text_of};

/// Print the messages from a conversation's start to a node
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm show 3fa9 --head")]
pub struct Show {
    /// Also print the system prompt and the tools
    #[arg(long)]
    head: bool,
    /// Print what each step changed in the watched folder instead, with diffs
    #[arg(long, conflicts_with = "head")]
    files: bool,
    #[command(flatten)]
    target: Target,
}

impl Show {
    pub async fn run(self) -> anyhow::Result<()> {
        if self.files {
            let request = self.target.remote.request(Method::GET, &["conversations", &self.target.name(), "files"])?;
            return self.target.remote.print(request.query(&[("diffs", true)]), files_text).await;
        }
        self.target
            .remote
            .print(self.target.remote.request(Method::GET, &["nodes", &self.target.name()])?, |shown| {
                render(&shown, self.head)
            })
            .await
    }
}

fn render(shown: &Transcript, with_head: bool) -> Screen {
    let (mut screen, conversation) = (Screen::default(), shown.conversation.0.short());
    screen.put(Tone::Strong, format!("conversation {conversation}, up to node {}\n", shown.node.0.short()));
    if with_head {
        if let Some(tools) = &shown.tools {
            screen.put(Tone::Id, "\n── tools\n").put(Tone::Plain, format!("{}\n", tools.get()));
        }
        shown.head.iter().for_each(|message| put_message(&mut screen, "head", message));
    } else if !shown.head.is_empty() || shown.tools.is_some() {
        screen.put(Tone::Faint, "(--head shows the system prompt and the tools)\n");
    }
    for entry in &shown.messages {
        put_message(&mut screen, &entry.id.0.short(), &entry.message);
        let ends_here = |turn: &&crate::store::TurnRow| {
            turn.replies.contains(&entry.id) || (turn.replies.is_empty() && turn.node == entry.id)
        };
        for turn in shown.turns.iter().filter(ends_here) {
            let parts = [
                if turn.model == "none" { String::new() } else { format!("{} in {:.2}s", turn.model, turn.seconds) },
                text::turn(turn),
            ];
            let parts: Vec<_> = parts.into_iter().chain(turn.changes.clone()).filter(|part| !part.is_empty()).collect();
            screen.put(Tone::Faint, format!("[{}]\n", parts.join(", ")));
            for message in turn.unfinished.iter().filter_map(Value::as_array).flatten() {
                screen.put(Tone::Plain, format!("(unfinished) {}\n", text_of(message)));
            }
        }
    }
    screen
}

fn put_message(screen: &mut Screen, label: &str, raw: &RawValue) {
    let Ok(message) = read_json::<Value>(raw.get()) else {
        screen.put(Tone::Id, format!("\n── {label}\n")).put(Tone::Plain, format!("{}\n", raw.get()));
        return;
    };
    let items = |name: &str| message[name].as_array().into_iter().flatten();
    let words = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let reasoning = message["reasoning_content"]
        .as_str()
        .filter(|text| !text.is_empty())
        .map(|text| format!("(reasoning) {}", text.trim()));
    let media = items("content")
        .filter(|part| part.is_object() && part["text"].is_null())
        .map(|part| format!("({})", words(&part["type"])));
    let calls = items("tool_calls")
        .map(|call| format!("→ {}({})", words(&call["function"]["name"]), words(&call["function"]["arguments"])));
    let lines =
        reasoning.into_iter().chain([text_of(&message)]).chain(media).chain(calls).filter(|line| !line.is_empty());
    screen.put(Tone::Id, format!("\n── {label} {}\n", words(&message["role"])));
    screen.put(Tone::Plain, lines.map(|line| line + "\n").collect::<String>());
}

fn files_text(FileHistory { conversation, folder, mut steps }: FileHistory) -> Screen {
    let id = conversation.0.short();
    let Some(folder) = folder else {
        return format!("Conversation {id} has no watched folder. To give it one: keepwarm watch DIR --link {id}")
            .into();
    };
    let mut screen = Screen::default();
    screen.put(Tone::Strong, format!("conversation {id}, in {folder}\n"));
    steps.retain(|step| step.not_covered.is_some() || !step.changes.is_empty());
    if steps.is_empty() {
        screen.put(Tone::Plain, "No step has changed a file.");
    }
    steps.iter().for_each(|step| put_step(&mut screen, step, &folder));
    screen
}

fn put_step(screen: &mut Screen, step: &FileStep, folder: &str) {
    let back = step.back.map_or("taken back".into(), |back| format!("{back} back"));
    screen
        .put(Tone::Id, format!("\n── {} ({back})", step.node.0.short()))
        .put(Tone::Plain, format!(" {}\n", step.preview));
    step.folder
        .iter()
        .filter(|own| *own != folder)
        .for_each(|own| _ = screen.put(Tone::Doubtful, format!("[in {own}]\n")));
    step.not_covered.iter().for_each(|why| _ = screen.put(Tone::Doubtful, format!("[not covered: {why}]\n")));
    if let Some(snapshot) = &step.snapshot {
        let until = if step.until_now { " until now" } else { "" };
        let whose = if step.by_hand { ", not by the model" } else { "" };
        screen.put(Tone::Faint, format!("[from snapshot {}{until}{whose}]\n", snapshot.short()));
    }
    for change in &step.changes {
        screen.put(Tone::Strong, format!("{change}\n"));
        for line in change.diff.iter().flat_map(|diff| diff.split_inclusive('\n')) {
            let tone = match line.as_bytes().first() {
                Some(b'+') => Tone::Good,
                Some(b'-') => Tone::Bad,
                _ => Tone::Plain,
            };
            screen.put(tone, line);
        }
    }
}
