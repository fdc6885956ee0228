//! A prefix that is worth having warm.

use std::sync::Arc;

use serde_json::Value;

use crate::clock::Seconds;
use crate::digest::Digest;
use crate::plan::Prompt;
use crate::wire::{ChatRequest, Habits, Role, stand_in};

#[derive(Clone)]
pub struct Line {
    /// The conversation's id, or the digest of a request that is warmed for its own sake.
    pub id: Digest,
    pub request: Arc<ChatRequest>,
    pub prompt: Arc<Prompt>,
    /// When it was last used in earnest.
    pub used: Seconds,
    /// It stays warm for good.
    pub is_kept: bool,
    pub on_loss: Option<OnLoss>,
}

/// Has a conversation let go of what was held back in its line, and gives the line that it then has.
pub type OnLoss = Arc<dyn Fn() -> Option<Line> + Send + Sync>;

impl Line {
    /// What a conversation's next request will start with.
    pub fn after(id: Digest, request: Arc<ChatRequest>, reply: &Value, used: Seconds) -> Self {
        let expected = [request.echo(reply)].into_iter().chain(stand_in::after(reply)).collect();
        let prompt = Prompt::ahead(request.clone(), expected);
        prompt.set_answered(used, reply["tool_calls"].get(0).is_some());
        Self { id, request, prompt, used, is_kept: false, on_loss: None }
    }

    /// A request as it will be sent; or, if it ends with a system message or a reply, as the start of a later one.
    pub fn of(request: Arc<ChatRequest>, used: Seconds) -> Self {
        let id = Digest::of(request.rebuilt(request.messages().len(), &[], &[]));
        let (last, before) = (&request.messages()[request.messages().len() - 1], request.messages().len() - 1);
        let reply =
            (last.role == Role::Assistant).then(|| serde_json::from_slice(request.bytes_of(last)).ok()).flatten();
        if let Some((reply, Ok(asked))) =
            reply.map(|reply| (reply, ChatRequest::parse(request.rebuilt(before, &[], &[]))))
        {
            return Self::after(id, Arc::new(asked), &reply, used);
        }
        let prompt = match last.role {
            Role::System => Prompt::ahead(request.clone(), vec![stand_in::user()]),
            _ => Prompt::of(request.clone()),
        };
        prompt.set_answered(used, last.role == Role::Tool);
        Self { id, request, prompt, used, is_kept: false, on_loss: None }
    }

    /// The same line for another engine, whose tokens may differ.
    pub fn afresh(&self) -> Self {
        let request = self.request.clone();
        let prompt = self
            .prompt
            .expected
            .clone()
            .map_or_else(|| Prompt::of(request.clone()), |more| Prompt::ahead(request.clone(), more));
        prompt.set_answered(self.used, self.prompt.awaits_tool_result() == Some(true));
        Self { prompt, ..self.clone() }
    }

    /// What the next request will start with if the person steps into this line's tool loop, where the template would
    /// then rewrite the loop.
    pub fn interrupted(&self, habits: Habits) -> Option<Arc<Prompt>> {
        let is_rewritten = habits.would_rewrite(&self.request, self.request.messages().len());
        let open =
            self.prompt.expected.as_ref().filter(|_| is_rewritten && self.prompt.awaits_tool_result() == Some(true))?;
        let person = if habits.wants_alternation { stand_in::exchange(false) } else { vec![stand_in::user()] };
        Some(Prompt::otherwise(&self.request, [open.clone(), person].concat()))
    }

    /// The messages that put `question` after this line, if it is a person's turn there.
    pub fn asking(&self, question: &str) -> Option<Vec<String>> {
        let (_, before) = self.prompt.expected.as_ref()?.split_last().filter(|(last, _)| **last == stand_in::user())?;
        Some([before, &[serde_json::json!({"role": "user", "content": question}).to_string()]].concat())
    }
}
