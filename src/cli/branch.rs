//! `keepwarm branch`

use anyhow::ensure;
use reqwest::Method;
use serde_json::{Value, json};

use super::exit::Cause;
use super::screen::Screen;
use super::target::{Target, looks_like_id};
use crate::tree::Address;
use crate::wire::EventReader;

/// Continue from any message, with a branch for each question
#[derive(clap::Args)]
#[command(after_help = "Example: keepwarm branch 3fa9 --ask 'Try a mutex' --ask 'Try a channel'")]
pub struct Branch {
    /// What to ask; several make several branches. With none, the message is answered again
    #[arg(long, value_name = "TEXT", num_args = 1..)]
    ask: Vec<String>,
    /// The most tokens in each answer [default: as in the original request]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// Print each answer only when it is whole
    #[arg(long)]
    no_stream: bool,
    #[command(flatten)]
    target: Target,
}

/// Prints the answers in order. Later ones arrive meanwhile, and are held until their turn.
struct Printer {
    held: Vec<(String, bool)>,
    current: usize,
    failures: usize,
    /// The start of the id of the conversation that the branches are in.
    conversation: Option<String>,
}

impl Branch {
    pub async fn run(self) -> anyhow::Result<()> {
        // `--ask` takes every word after it, and a branch from the wrong node would go unnoticed.
        let is_id = |ask: &&String| ask.len() >= 4 && looks_like_id(ask);
        if let Some(id) =
            self.ask.iter().skip(1).last().filter(is_id).filter(|_| Address::split(&self.target.name()).1 == "latest")
        {
            return Err(Cause::BadInput.error(format!("{id} looks like a node; put it before --ask")));
        }
        let streams = !self.no_stream && !self.target.remote.json;
        let mut body = json!({"ask": self.ask, "stream": streams});
        self.max_tokens.inspect(|limit| body["max_tokens"] = json!(limit));
        let request = self.target.remote.request(Method::POST, &["nodes", &self.target.name(), "branch"])?.json(&body);
        let headings = self.ask.iter().map(|ask| format!("── {ask}\n")).chain(self.ask.is_empty().then(String::new));
        let held = headings.map(|heading| (heading, false)).collect();
        let mut printer = Printer { held, current: 0, failures: 0, conversation: None };
        if streams {
            let (mut response, mut events) = (self.target.remote.send(request).await?, EventReader::default());
            let named = response.headers().get("x-keepwarm-conversation").and_then(|id| id.to_str().ok());
            printer.conversation = named.map(|id| format!("{id:.8}"));
            let mut next = self.target.remote.waiting(response.chunk()).await?;
            while let Some(chunk) = next {
                let mut text = String::new();
                events.feed(&chunk, |data| text += &printer.absorb(&serde_json::from_slice(data).unwrap_or_default()));
                Screen::from(text).flush()?;
                next = response.chunk().await?;
            }
        } else {
            self.target.remote.print(request, |whole: Value| printer.absorb(&whole)).await?;
        }
        ensure!(printer.failures == 0, "{} of {} branches failed", printer.failures, printer.held.len());
        Ok(())
    }
}

impl Printer {
    /// Takes in a chunk or a whole answer, and gives what can be printed now.
    fn absorb(&mut self, page: &Value) -> String {
        page["conversation"].as_str().inspect(|id| self.conversation = Some(format!("{id:.8}")));
        for choice in page["choices"].as_array().into_iter().flatten() {
            let Some((text, has_ended)) = choice["index"].as_u64().and_then(|index| self.held.get_mut(index as usize))
            else {
                continue;
            };
            let said = choice.get("delta").unwrap_or(&choice["message"]);
            text.extend(said["content"].as_str());
            for function in said["tool_calls"].as_array().into_iter().flatten().map(|call| &call["function"]) {
                text.extend(
                    function["name"].as_str().filter(|name| !name.is_empty()).map(|name| format!("\n→ {name} ")),
                );
                text.extend(function["arguments"].as_str());
            }
            if let Some(node) = choice["node"].as_str() {
                let address = Address::qualify(self.conversation.as_deref(), &format!("{node:.8}"));
                *text += &format!("\n[node {address}]\n\n");
            } else if let Some(error) = choice.get("error") {
                *text += &format!("\n[failed: {}]\n\n", error["message"].as_str().unwrap_or("no reason given"));
                self.failures += 1;
            }
            *has_ended = choice.get("node").or(choice.get("error")).is_some();
        }
        let mut out = String::new();
        while let Some((text, has_ended)) = self.held.get_mut(self.current) {
            out += &std::mem::take(text);
            if !*has_ended {
                break;
            }
            self.current += 1;
        }
        out
    }
}
