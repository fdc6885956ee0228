//! A Responses request as a Chat body.

use bytes::Bytes;
use serde_json::{Value, json};

use super::tools::{Tools, custom_arguments, function_name};
use crate::wire::foreign::{Content, Draft, ENCRYPTED, Field, History, Source, Untranslatable};

/// These are about storage, billing, caching and built-in tools at the hosted service, and play no part in a reply.
const WITHOUT_EFFECT: [&str; 9] = [
    "client_metadata",
    "max_tool_calls",
    "metadata",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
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

pub fn to_chat(source: &Source, earlier: Option<Earlier>) -> Result<(Bytes, Tools), Untranslatable> {
    let (body, mut draft, mut tools) = (Field::body(&source.fields)?, Draft::default(), Tools::default());
    draft.history.system(vec![Content::Text(body.get("instructions").text_or("")?.into())]);
    if let Some(Earlier { messages, reply, instructions }) = earlier {
        draft.history.resume(messages, &reply, instructions);
    }
    let input = body.get(LIST);
    match input.value {
        Value::String(_) => draft.history.user(content(&input)?),
        _ => source.for_each_in(LIST, |entry| item(&mut draft.history, entry))?,
    }
    for tool in body.get("tools").items()? {
        tools.add(&mut draft, &tool)?;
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
            "function" | "custom" => draft.force(&called_name(field)?),
            _ => return Err(field.refuse_kind()),
        },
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
        "background" | "prompt" | "context_management" | "moderation" => {
            return Err(field.refuse("it needs the hosted service"));
        }
        _ => draft.pass(name, field)?,
    }
    Ok(())
}

fn item(history: &mut History, item: &Field) -> Result<(), Untranslatable> {
    let call = || item.get("call_id").text();
    match item.get("type").text_or("message")? {
        "message" => message(history, item)?,
        // Codex's message from one of its agents to another.
        "agent_message" => {
            let author = item.value["author"].as_str().map(|author| Content::Text(format!("<from>{author}</from>")));
            history.user(author.into_iter().chain(content(&item.get("content"))?).collect());
        }
        "reasoning" => {
            let texts = |name| item.get(name).items()?.iter().map(|part| part.get("text").text()).collect();
            let (full, summary): (Result<Vec<_>, _>, Result<Vec<_>, _>) = (texts("content"), texts("summary"));
            let sealed = if item.get("encrypted_content").text_or("")?.is_empty() { "" } else { ENCRYPTED };
            let forms = [full?.concat(), summary?.join("\n\n"), sealed.into()];
            history.reasoned(&forms.into_iter().find(|text| !text.is_empty()).unwrap_or_default());
        }
        "function_call" => history.called(call()?, &called_name(item)?, item.get("arguments").text()?),
        "custom_tool_call" => {
            history.called(call()?, &called_name(item)?, &custom_arguments(item.get("input").text()?));
        }
        "function_call_output" | "custom_tool_call_output" => history.result(call()?, content(&item.get("output"))?),
        "item_reference" => return Err(item.refuse("send the item itself, as clients do when `store` is false")),
        _ => return Err(item.refuse_kind()),
    }
    Ok(())
}

fn message(history: &mut History, message: &Field) -> Result<(), Untranslatable> {
    let (role, parts) = (message.get("role"), message.get("content"));
    match role.text()? {
        _ if parts.value.is_null() => return Err(parts.must_be("a string or an array of parts")),
        "system" | "developer" => history.system(content(&parts)?),
        "user" => history.user(content(&parts)?),
        "assistant" => {
            for part in content(&parts)? {
                let Content::Text(text) = part else { return Err(parts.refuse("a reply can hold only text")) };
                history.said(&text);
            }
        }
        _ => return Err(role.must_be("\"user\", \"assistant\", \"system\" or \"developer\"")),
    }
    Ok(())
}

fn called_name(call: &Field) -> Result<String, Untranslatable> {
    Ok(function_name(call.value["namespace"].as_str(), call.get("name").text()?))
}

fn content(parts: &Field) -> Result<Vec<Content>, Untranslatable> {
    if let Some(text) = parts.value.as_str() {
        return Ok(vec![Content::Text(text.into())]);
    }
    let content = |part: &Field| match part.kind()? {
        "input_text" | "output_text" | "text" => Ok(Content::Text(part.get("text").text()?.into())),
        "refusal" => Ok(Content::Text(part.get("refusal").text()?.into())),
        "input_image" => {
            let url = part.get("image_url").given().ok_or_else(|| part.refuse("send the image as `image_url`"))?;
            let mut image = json!({"url": url.text()?});
            // Engines take no level but these and the default.
            if let Some(detail @ ("low" | "high")) = part.value["detail"].as_str() {
                image["detail"] = detail.into();
            }
            Ok(Content::Image(image))
        }
        "input_file" => Err(part.refuse("an input_file must be sent as its text or as images")),
        _ => Err(part.refuse_kind()),
    };
    parts.items()?.iter().map(content).collect()
}
