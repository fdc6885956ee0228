//! `keepwarm show`

use reqwest::Method;
use serde_json::Value;
use serde_json::value::RawValue;

use super::remote::Remote;
use super::text;
use crate::store::Transcript;
use crate::wire::text_of;

/// Print the messages from a conversation's start to a node
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm show 3fa9 --head")]
pub struct Show {
    /// A node, or a conversation for its latest node, by the start of its id
    #[arg(default_value = "latest")]
    id: String,
    /// Also print the system prompt and the tools
    #[arg(long)]
    head: bool,
    #[command(flatten)]
    remote: Remote,
}

impl Show {
    pub async fn run(self) -> anyhow::Result<()> {
        self.remote
            .print(self.remote.request(Method::GET, &["nodes", &self.id])?, |shown| render(&shown, self.head))
            .await
    }
}

fn render(shown: &Transcript, with_head: bool) -> String {
    let mut out = format!("conversation {}, up to node {}\n", shown.conversation.0.short(), shown.node.0.short());
    if with_head {
        out.extend(shown.tools.iter().map(|tools| format!("\n── tools\n{}\n", tools.get())));
        out.extend(shown.head.iter().map(|message| message_text("head", message)));
    } else if !shown.head.is_empty() || shown.tools.is_some() {
        out += "(--head shows the system prompt and the tools)\n";
    }
    for entry in &shown.messages {
        out += &message_text(&entry.id.0.short(), &entry.message);
        let ends_here = |turn: &&crate::store::TurnRow| {
            turn.replies.contains(&entry.id) || (turn.replies.is_empty() && turn.node == entry.id)
        };
        for turn in shown.turns.iter().filter(ends_here) {
            let parts = [
                if turn.model == "none" { String::new() } else { format!("{} in {:.2}s", turn.model, turn.seconds) },
                text::turn(turn),
            ]
            .into_iter()
            .chain(turn.changes.clone());
            out += &format!("[{}]\n", parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", "));
            let unfinished = turn.unfinished.iter().filter_map(Value::as_array).flatten();
            out.extend(unfinished.map(|message| format!("(unfinished) {}\n", text_of(message))));
        }
    }
    out
}

fn message_text(label: &str, raw: &RawValue) -> String {
    let Ok(message) = serde_json::from_str::<Value>(raw.get()) else {
        return format!("\n── {label}\n{}\n", raw.get());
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
    lines.fold(format!("\n── {label} {}\n", words(&message["role"])), |out, line| out + &line + "\n")
}
