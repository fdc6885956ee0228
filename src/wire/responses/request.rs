//! A Responses request as a Chat body.

use serde_json::{Value, json};

use super::built_in::BuiltIn;
use super::items::{Items, Replies};
use super::tools::{Tools, called_name};
use crate::wire::foreign::{Content, Draft, Field, Source, Translation, Untranslatable};

/// These are about storage, billing, caching and built-in tools at the hosted service, and play no part in a reply.
const WITHOUT_EFFECT: [&str; 13] = [
    "access_programs",
    "background_options",
    "client_metadata",
    "image",
    "max_tool_calls",
    "metadata",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "storage_routing",
    "store",
    "truncation",
];

/// The field that holds the history.
pub const LIST: &str = "input";

/// The exchange that `previous_response_id` names.
pub struct Earlier {
    /// Those of its Chat request, as JSON texts.
    pub messages: Vec<String>,
    pub reply: Value,
    /// How many bytes of its system message were `instructions`, which hold for one request only.
    pub instructions: usize,
}

pub fn to_chat(
    source: &Source,
    earlier: Option<Earlier>,
    replies: Replies,
) -> Result<(Translation, Tools), Untranslatable> {
    let (body, mut draft, mut tools) = (Field::body(&source.fields)?, Draft::default(), Tools::default());
    draft.history.system(vec![Content::Text(body.get("instructions").text_or("")?.into())]);
    if let Some(Earlier { messages, reply, instructions }) = earlier {
        draft.history.resume(messages, &reply, instructions);
    }
    for tool in body.get("tools").items()? {
        if let Some(name) = tools.add(&mut draft, &tool)?.into_iter().find_map(Result::err) {
            return Err(tool.refuse(format_args!("another tool has the name {name}")));
        }
    }
    let (input, mut items) = (body.get(LIST), Items { draft: &mut draft, tools: &mut tools, replies });
    match input.value {
        Value::String(text) => draft.history.user(vec![Content::Text(text.clone())]),
        _ => source.for_each_in(LIST, |item| items.add(item))?,
    }
    for (name, field) in body.fields()? {
        option(&mut draft, name, &field)?;
    }
    if draft.history.is_empty() {
        return Err(input.must_be("a string or an array of at least one item"));
    }
    Ok((draft.finish(), tools))
}

fn option(draft: &mut Draft, name: &str, field: &Field) -> Result<(), Untranslatable> {
    let is_off = [json!(false), json!(0), json!([])].contains(field.value);
    match name {
        "instructions" | "input" | "tools" => {}
        "previous_response_id" => _ = field.text()?,
        _ if WITHOUT_EFFECT.contains(&name) => {}
        "max_output_tokens" => draft.limit(field)?,
        "tool_choice" if field.value.is_object() => match field.kind()? {
            "function" | "custom" => draft.force(field, Some(&called_name(field)?))?,
            kind if BuiltIn::named(kind).is_some() => draft.force(field, Some(kind))?,
            "allowed_tools" => return Err(field.refuse_kind()),
            _ => return Err(field.refuse("it forces a tool that is built into the hosted service")),
        },
        "tool_choice" if field.value == "required" => draft.force(field, None)?,
        "reasoning" => field.get("effort").given().map_or(Ok(()), |effort| draft.effort(&effort))?,
        "text" => {
            for (name, field) in field.fields()? {
                if name == "format" { draft.format(&field)? } else { draft.pass(name, &field)? }
            }
        }
        "include" => {
            if let Some(wish) = field.items()?.iter().find(|wish| wish.value == "message.output_text.logprobs") {
                return Err(wish.refuse("ask /v1/chat/completions for log probabilities"));
            }
        }
        "background" | "top_logprobs" | "context_management" if is_off => {}
        "top_logprobs" => return Err(field.refuse("ask /v1/chat/completions for log probabilities")),
        "conversation" => return Err(field.refuse("use `previous_response_id`, or send the whole history")),
        "context_management" => draft.leave_out(name),
        "background" | "prompt" | "moderation" => return Err(field.refuse("it needs the hosted service")),
        _ => draft.pass(name, field)?,
    }
    Ok(())
}
