//! Tool exchanges: a reply's calls and their results.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{ChatRequest, Role};

const NOT_RUN: &str = "This call was not run: the conversation took another turn here.";

impl ChatRequest {
    /// The least that must follow for this to be a request. Engines take a final reply for one to be continued.
    pub fn rounding_off(&self) -> Vec<String> {
        let mut more = self.missing_results();
        let is_answered = more.is_empty()
            && self.messages().last().is_some_and(|last| matches!(last.role, Role::Assistant | Role::System));
        more.extend(is_answered.then(|| json!({"role": "user", "content": "?"}).to_string()));
        more
    }

    /// A result for each call that the last reply made and that has none, as JSON texts. Templates and other clients
    /// refuse a call with no result.
    pub fn missing_results(&self) -> Vec<String> {
        let open = self.open_calls(self.messages().len()).into_iter();
        open.map(|call| json!({"role": "tool", "tool_call_id": call, "content": NOT_RUN}).to_string()).collect()
    }

    /// The ids of the calls that have no result where the first `count` messages end.
    pub fn open_calls(&self, count: usize) -> Vec<Value> {
        let read = |message| self.value_of(message);
        let mut backwards = self.messages()[..count].iter().rev().peekable();
        let results = std::iter::from_fn(|| backwards.next_if(|message| message.role == Role::Tool));
        let answered: HashSet<_> = results.map(|result| read(result)["tool_call_id"].to_string()).collect();
        let reply = backwards.next().filter(|message| message.role == Role::Assistant).map(read).unwrap_or_default();
        let calls = reply["tool_calls"].as_array().into_iter().flatten().map(|call| call["id"].clone());
        calls.filter(|call| !answered.contains(&call.to_string())).collect()
    }
}
