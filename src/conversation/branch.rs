//! Requests that go on from a stored message, and the one that exports it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::json;
use serde_json::value::RawValue;

use super::History;
use crate::steady::SteadyRequest;
use crate::view::Standing;
use crate::wire::{ChatRequest, Role, json_array};

/// Each question follows the node, or comes `instead` of it. With nothing to ask, the node is answered again, or made
/// again if it is itself a reply.
pub fn alternatives(
    base: &ChatRequest,
    asks: &[String],
    instead: bool,
    fields: &BTreeMap<String, Box<RawValue>>,
) -> Vec<Bytes> {
    let is_reply = base.messages().last().is_some_and(|last| last.role == Role::Assistant);
    let is_redone = instead || (asks.is_empty() && is_reply);
    let kept = &base.messages()[..base.messages().len() - usize::from(is_redone)];
    let results = if is_redone { Vec::new() } else { base.missing_results() };
    let questions = asks.iter().map(|ask| Some(json!({"role": "user", "content": ask}).to_string()));
    let build = |question: Option<String>| {
        let added = results.iter().chain(&question).map(String::as_bytes);
        let messages = json_array(kept.iter().map(|message| base.bytes_of(message)).chain(added));
        let mut changes: Vec<_> = fields.iter().map(|(name, raw)| (name.as_str(), raw.get().to_owned())).collect();
        changes.push(("messages", String::from_utf8_lossy(&messages).into_owned()));
        // The engines prefer this one, so the original's would win over the caller's `max_tokens`.
        let limit = fields
            .get("max_tokens")
            .filter(|_| base.raw("max_completion_tokens").is_some() && !fields.contains_key("max_completion_tokens"));
        changes.extend(limit.map(|limit| ("max_completion_tokens", limit.get().to_owned())));
        base.with_fields(&changes)
    };
    questions.chain(asks.is_empty().then_some(None)).map(build).collect()
}

/// The history as a request for any other client: nothing folded, no commands, and every tool call answered.
pub fn export(history: History) -> Vec<u8> {
    let mut standing = Standing::default();
    standing.commands = history.standing().commands;
    let request =
        History { steady: Arc::new(SteadyRequest::as_it_came(history.request.clone())), ..history }.shown(&standing);
    request.rebuilt(request.messages().len(), &request.missing_results(), &[])
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn branches(base: Value, asks: &[&str], fields: Value) -> Vec<Value> {
        let (base, asks) =
            (ChatRequest::parse(base.to_string()).unwrap(), Vec::from_iter(asks.iter().map(ToString::to_string)));
        let bodies = alternatives(&base, &asks, false, &serde_json::from_str(&fields.to_string()).unwrap());
        bodies.iter().map(|body| serde_json::from_slice(body).unwrap()).collect()
    }

    #[test]
    fn a_question_follows_a_result_for_each_open_call_and_no_question_makes_the_reply_again() {
        let base =
            json!({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "tool_calls": [{"id": "c"}]}]});
        let roles =
            |body: &Value| Vec::from_iter(body["messages"].as_array().unwrap().iter().map(|one| one["role"].clone()));
        let asked = branches(base.clone(), &["b", "c"], json!({}));
        assert_eq!(roles(&asked[0]), ["user", "assistant", "tool", "user"]);
        assert_eq!([&asked[0]["messages"][3]["content"], &asked[1]["messages"][3]["content"]], ["b", "c"]);
        assert_eq!(Vec::from_iter(branches(base, &[], json!({})).iter().map(roles)), [["user"]]);
    }

    #[test]
    fn the_callers_limit_wins_over_the_originals_under_either_name() {
        let base = json!({"max_completion_tokens": 900, "messages": [{"role": "user", "content": "a"}]});
        assert_eq!(branches(base, &[], json!({"max_tokens": 5}))[0]["max_completion_tokens"], 5);
    }
}
