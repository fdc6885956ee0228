//! What a chat template does to a conversation as it grows, learnt by having it render a few made-up ones.

use std::fmt;

use serde_json::{Value, json};

use super::{ChatRequest, Role, tools};

/// Some templates insist on nine letters or digits.
const CALL: &str = "call00000";
const TOOL: &str = "ZqTool";
const THOUGHT: &str = "ZqThought";
const RESULT: &str = "ZqResult";
const LATE: &str = "ZqLate";

/// Options such as `preserve_thinking` change them, so they hold for a template and a request's options together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Habits {
    /// Reasoning leaves the prompt once the person has spoken again.
    pub drops_reasoning: bool,
    /// So do the empty think blocks of replies that had none.
    pub drops_empty_thinking: bool,
    /// The tools stand before the person's latest message, and move on with the next.
    pub moves_tools: bool,
    /// It refuses a user message that does not follow a final reply.
    pub wants_alternation: bool,
    pub late_system: LateSystem,
    /// It can show other tools than those that may be called: see [`tools::apart`].
    pub parts_tools: bool,
}

/// What becomes of a system message that follows a tool's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LateSystem {
    /// It stands where it was put, and nothing before it changes.
    #[default]
    InPlace,
    /// It is moved or left out, or it changes what came before.
    Displaced,
    Refused,
}

impl Habits {
    /// For an engine that will not render: the habits that cost the most to overlook.
    pub fn assumed(request: &ChatRequest) -> Self {
        Self {
            drops_reasoning: true,
            drops_empty_thinking: request.raw("chat_template_kwargs").is_some(),
            moves_tools: false,
            wants_alternation: true,
            late_system: LateSystem::Refused,
            parts_tools: false,
        }
    }

    /// `render` gives the prompt for a body, or `None` if the template refuses it. The bodies have `request`'s options,
    /// and none of its text.
    pub async fn learn<E, Rendered: Future<Output = Result<Option<String>, E>>>(
        request: &ChatRequest,
        render: impl Fn(Vec<u8>) -> Rendered,
    ) -> Result<Self, E> {
        let function = json!({"name": "read", "description": TOOL, "parameters": {"type": "object", "properties": {}}});
        let listed = json!([{"type": "function", "function": function}]).to_string();
        let fields = [("tools", listed), ("tool_choice", json!("auto").to_string())];
        let say = |role: &str, text: &str| json!({"role": role, "content": text});
        let body = |thought: Option<&str>, more: &[Value]| {
            let call = json!({"id": CALL, "type": "function", "function": {"name": "read", "arguments": "{}"}});
            let mut step = json!({"role": "assistant", "content": "", "tool_calls": [call]});
            thought.inspect(|thought| step["reasoning_content"] = json!(thought));
            let result = json!({"role": "tool", "tool_call_id": CALL, "content": RESULT});
            let open = [say("system", "Be brief."), say("user", "Look."), step, result];
            let messages: Vec<_> = open.iter().chain(more).map(Value::to_string).collect();
            request.rebuilt(0, &messages, &fields)
        };
        let parted = ChatRequest::parse(body(None, &[])).ok().and_then(|shown| {
            let other = fields[0].1.replace(TOOL, LATE);
            let callable = ChatRequest::parse(shown.with_fields(&[("tools", other)])).ok()?;
            Some(shown.with_fields(&tools::apart(&shown, &callable)?).into())
        });
        let parted = match parted {
            Some(body) => render(body).await?,
            None => None,
        };
        let render = |thought, more: &[Value]| render(body(thought, more));

        let next_turn = [say("assistant", "Done."), say("user", LATE)];
        let (Some(open), Some(closed)) = (render(None, &[]).await?, render(None, &next_turn).await?) else {
            return Ok(Self::assumed(request));
        };
        let shows_thought = |prompt: Option<String>| prompt.is_some_and(|prompt| prompt.contains(THOUGHT));
        let moves_tools = open.find(TOOL) < open.find(RESULT) && closed.find(TOOL) > closed.find(RESULT);
        Ok(Self {
            drops_reasoning: shows_thought(render(Some(THOUGHT), &[]).await?)
                && !shows_thought(render(Some(THOUGHT), &next_turn).await?),
            drops_empty_thinking: between(&open, "Look.") != between(&closed, "Look."),
            moves_tools,
            parts_tools: open.contains(TOOL) && parted.as_ref() == Some(&open),
            wants_alternation: render(None, &[say("user", LATE)]).await?.is_none(),
            late_system: match render(None, &[say("system", LATE)]).await? {
                None => LateSystem::Refused,
                Some(late) if between(&late, "") == between(&open, "") && late.contains(LATE) => LateSystem::InPlace,
                Some(_) => LateSystem::Displaced,
            },
        })
    }

    /// Whether a user message after the first `count` messages changes how those are rendered.
    pub fn rewrites(self, request: &ChatRequest, count: usize) -> bool {
        let messages = request.messages();
        messages.iter().skip(count).any(|message| message.role == Role::User) && self.would_rewrite(request, count)
    }

    /// The same, for a user message that has yet to come.
    pub fn would_rewrite(self, request: &ChatRequest, count: usize) -> bool {
        let open = request.messages().iter().take(count).rev().take_while(|message| message.role != Role::User);
        let mut replies = open.filter(|message| message.role == Role::Assistant);
        (self.moves_tools && request.raw("tools").is_some())
            || replies.any(|reply| self.drops_empty_thinking || (self.drops_reasoning && reply.has_reasoning))
    }

    /// Whether any tool loop may be rewritten when it ends.
    pub fn rewrites_loops(self) -> bool {
        self.drops_reasoning || self.drops_empty_thinking || self.moves_tools
    }
}

impl fmt::Display for Habits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = [
            (self.drops_reasoning, "drops reasoning at a user message"),
            (self.drops_empty_thinking, "drops empty think blocks at a user message"),
            (self.moves_tools, "moves the tools"),
            (self.wants_alternation, "wants roles to alternate"),
            (self.late_system == LateSystem::Displaced, "displaces a late system message"),
            (self.late_system == LateSystem::Refused, "refuses a late system message"),
        ];
        let own: Vec<_> = all.into_iter().filter_map(|(has, words)| has.then_some(words)).collect();
        if own.is_empty() { f.write_str("none") } else { f.write_str(&own.join(", ")) }
    }
}

/// The text from `start` to the tool's result.
fn between<'a>(prompt: &'a str, start: &str) -> Option<&'a str> {
    prompt.get(prompt.find(start)?..prompt.find(RESULT)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(roles: &str, tools: bool) -> ChatRequest {
        let message = |role| match role {
            'u' => json!({"role": "user", "content": "a"}),
            'a' => json!({"role": "assistant", "content": "b"}),
            'r' => json!({"role": "assistant", "content": "b", "reasoning_content": "c"}),
            _ => json!({"role": "tool", "content": "d"}),
        };
        let mut body = json!({"messages": roles.chars().map(message).collect::<Vec<_>>()});
        tools.then(|| body["tools"] = json!([]));
        ChatRequest::parse(body.to_string()).unwrap()
    }

    #[test]
    fn a_user_message_rewrites_only_what_the_template_drops_or_moves() {
        let plain = Habits::default();
        let rewritten = |habits: Habits, tools| {
            ["urtau", "uatau", "urtrt", "uraua"].map(|roles| habits.rewrites(&request(roles, tools), 3))
        };
        assert_eq!(rewritten(plain, true), [false; 4]);
        assert_eq!(rewritten(Habits { drops_reasoning: true, ..plain }, true), [true, false, false, true]);
        assert_eq!(rewritten(Habits { drops_empty_thinking: true, ..plain }, true), [true, true, false, true]);
        assert_eq!(rewritten(Habits { moves_tools: true, ..plain }, true), [true, true, false, true]);
        assert_eq!(rewritten(Habits { moves_tools: true, ..plain }, false), [false; 4]);
    }

    #[tokio::test]
    async fn a_template_that_refuses_everything_leaves_the_assumed_habits() {
        let asked = request("u", false);
        assert_eq!(Habits::learn(&asked, async |_| Ok::<_, ()>(None)).await, Ok(Habits::assumed(&asked)));
    }
}
