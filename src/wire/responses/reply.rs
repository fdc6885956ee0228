//! Replies and their events in the Responses API's shapes.

use serde_json::{Value, json};

use super::tools::{Sort, Tools, custom_input};
use crate::digest::Digest;
use crate::wire::foreign::{Ending, Events, Kind, Part, Step, Teller};
use crate::wire::mend::as_object;
use crate::wire::{Overflow, explanation};

pub struct Telling {
    id: Digest,
    /// The response as it stands before any output.
    outline: Value,
    tools: Tools,
}

impl Telling {
    pub fn new(id: Digest, request: &Value, tools: Tools, now: f64) -> Self {
        let mut outline = json!({
            "id": format!("resp_{id}"), "object": "response", "created_at": now as u64, "status": "in_progress",
            "output": [], "usage": null, "error": null, "incomplete_details": null,
        });
        let echoed = json!({
            "model": "", "instructions": null, "previous_response_id": null, "tools": [], "tool_choice": "auto",
            "parallel_tool_calls": true, "max_output_tokens": null, "temperature": null, "top_p": null,
            "reasoning": null, "text": {"format": {"type": "text"}}, "truncation": "disabled", "store": true,
            "metadata": {},
        });
        for (name, default) in echoed.as_object().into_iter().flatten() {
            outline[name] = if request[name].is_null() { default } else { &request[name] }.clone();
        }
        Self { id, outline, tools }
    }

    /// The id that a response's name holds.
    pub fn id_in(name: &str) -> Option<Digest> {
        name.strip_prefix("resp_")?.parse().ok()
    }

    /// With no status, the item as it opens.
    fn item(&self, position: usize, part: &Part, status: Option<&str>) -> Value {
        let content: Vec<_> = status.map(|_| content_part(&part.kind, &part.text)).into_iter().collect();
        let mut item = match &part.kind {
            Kind::Reasoning => json!({"type": "reasoning", "summary": [], "content": content}),
            Kind::Text => json!({"type": "message", "role": "assistant", "content": content}),
            Kind::Call { id, name, .. } => {
                let tool = self.tools.called(name);
                let mut call = match self.sort(part) {
                    Sort::Function => {
                        json!({"type": "function_call", "arguments": status.map_or("", |_| part.arguments())})
                    }
                    Sort::Custom => {
                        let input = status.map_or(String::new(), |_| custom_input(&part.text));
                        json!({"type": "custom_tool_call", "input": input})
                    }
                    Sort::BuiltIn(known) => known.call(as_object(status.map_or("", |_| &part.text))),
                };
                call["call_id"] = id.as_str().into();
                if !matches!(self.sort(part), Sort::BuiltIn(_)) {
                    call["name"] = tool.map_or(name, |tool| &tool.name).as_str().into();
                }
                if let Some(namespace) = tool.and_then(|tool| tool.namespace.as_deref()) {
                    call["namespace"] = namespace.into();
                }
                call
            }
        };
        item["id"] = self.item_id(position, part).into();
        item["status"] = status.unwrap_or("in_progress").into();
        item
    }

    fn item_id(&self, position: usize, part: &Part) -> String {
        let prefix = match part.kind {
            Kind::Reasoning => "rs",
            Kind::Text => "msg",
            Kind::Call { .. } if self.sort(part) == Sort::Custom => "ctc",
            Kind::Call { .. } => "fc",
        };
        format!("{prefix}_{}{position:02x}", self.id)
    }

    fn sort(&self, part: &Part) -> Sort {
        let Kind::Call { name, .. } = &part.kind else { return Sort::Function };
        self.tools.called(name).map_or(Sort::Function, |tool| tool.sort)
    }
}

impl Teller for Telling {
    fn begin(&self, events: &mut Events) {
        push(events, "response.created", json!({"response": self.outline}));
        self.beat(events);
    }

    fn beat(&self, events: &mut Events) {
        push(events, "response.in_progress", json!({"response": self.outline}));
    }

    fn step(&self, events: &mut Events, position: usize, part: &Part, step: Step) {
        let (is_call, is_custom) = (matches!(part.kind, Kind::Call { .. }), self.sort(part) == Sort::Custom);
        let (stem, field) = match part.kind {
            Kind::Reasoning => ("reasoning_text", "text"),
            Kind::Text => ("output_text", "text"),
            Kind::Call { .. } if is_custom => ("custom_tool_call_input", "input"),
            Kind::Call { .. } => ("function_call_arguments", "arguments"),
        };
        let mut tell = |subject: &str, verb: &str, mut fields: Value| {
            // A built-in tool's call comes whole, in its item.
            if subject != "output_item" && matches!(self.sort(part), Sort::BuiltIn(_)) {
                return;
            }
            fields["output_index"] = position.into();
            if subject != "output_item" {
                fields["item_id"] = self.item_id(position, part).into();
            }
            if subject != "output_item" && !is_call {
                fields["content_index"] = 0.into();
            }
            if subject == "output_text" {
                fields["logprobs"] = json!([]);
            }
            push(events, &format!("response.{subject}.{verb}"), fields);
        };
        match step {
            Step::Open => {
                tell("output_item", "added", json!({"item": self.item(position, part, None)}));
                if !is_call {
                    tell("content_part", "added", json!({"part": content_part(&part.kind, "")}));
                }
            }
            // A custom tool's input is known only when the JSON around it is whole.
            Step::Grow(more) => tell(stem, "delta", json!({"delta": if is_custom { "" } else { more }})),
            Step::Close { is_whole } => {
                let item = self.item(position, part, Some(status(is_whole)));
                if is_custom {
                    tell(stem, "delta", json!({"delta": item[field]}));
                }
                if is_call {
                    tell(stem, "done", json!({field: item[field], "name": item["name"]}));
                } else {
                    tell(stem, "done", json!({field: part.text}));
                    tell("content_part", "done", json!({"part": item["content"][0]}));
                }
                tell("output_item", "done", json!({"item": item}));
            }
        }
    }

    fn end(&self, events: &mut Events, parts: &[Part], ending: &Ending) -> Value {
        let shortfall = match ending.reason.as_str() {
            "length" => Some("max_output_tokens"),
            "content_filter" => Some("content_filter"),
            _ => None,
        };
        let item = |(at, part)| self.item(at, part, Some(status(ending.spares(part, at + 1 == parts.len()))));
        let status = status(shortfall.is_none());
        let [input, cached, output] =
            [ending.counts.prompt, ending.counts.cached, ending.counts.generated].map(|count| count.unwrap_or(0));
        let mut response = self.outline.clone();
        response["status"] = status.into();
        response["incomplete_details"] = json!(shortfall.map(|reason| json!({"reason": reason})));
        response["output"] = parts.iter().enumerate().map(item).collect();
        response["usage"] = json!({
            "input_tokens": input, "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
            "output_tokens": output, "output_tokens_details": {"reasoning_tokens": ending.reasoning_tokens},
            "total_tokens": input + output,
        });
        push(events, &format!("response.{status}"), json!({"response": response}));
        response
    }

    fn fail(&self, events: &mut Events, body: &Value) {
        // Clients retry on a code that they do not know, which would not mend a request that the engine refused.
        let code = match Overflow::of(body) {
            Some(_) => Overflow::CODE,
            None if body["error"]["status"] == 400 => "invalid_prompt",
            None => "server_error",
        };
        let mut response = self.outline.clone();
        response["status"] = "failed".into();
        response["error"] = json!({"code": code, "message": explanation(body)});
        push(events, "error", json!({"code": code, "message": explanation(body), "param": null}));
        push(events, "response.failed", json!({"response": response}));
    }
}

fn status(is_whole: bool) -> &'static str {
    if is_whole { "completed" } else { "incomplete" }
}

fn content_part(kind: &Kind, text: &str) -> Value {
    match kind {
        Kind::Reasoning => json!({"type": "reasoning_text", "text": text}),
        _ => json!({"type": "output_text", "text": text, "annotations": []}),
    }
}

fn push(events: &mut Events, name: &str, mut fields: Value) {
    fields["sequence_number"] = events.count.into();
    events.push(name, fields);
}
