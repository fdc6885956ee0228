//! A Messages request as a Chat body.

use serde_json::{Value, json};

use super::tools;
use crate::wire::Command;
use crate::wire::foreign::{Content, Draft, ENCRYPTED, FAILED, Field, Source, Translation, Untranslatable};

/// These are about billing, routing, caching and checks at the hosted service, and play no part in a reply.
const WITHOUT_EFFECT: [&str; 15] = [
    "betas",
    "billing_policy",
    "cache_control",
    "diagnostics",
    "fallback_credit_token",
    "fallbacks",
    "inference_geo",
    "metadata",
    "resumption",
    "safeguards",
    "server_timeout_minutes",
    "service_tier",
    "speed",
    "user_profile_id",
    "workspace_id",
];

/// The field that holds the history.
pub const LIST: &str = "messages";

pub fn to_chat(source: &Source) -> Result<Translation, Untranslatable> {
    let (body, mut draft) = (Field::body(&source.fields)?, Draft::default());
    let head = content(&mut draft, &body.get("system"))?;
    draft.history.system(head);
    if source.list(LIST).is_none_or(<[_]>::is_empty) {
        return Err(body.get(LIST).must_be("an array of at least one message"));
    }
    body.get("tools").items()?.iter().try_for_each(|tool| tools::add(&mut draft, tool))?;
    for (name, field) in body.fields()? {
        option(&mut draft, name, &field)?;
    }
    source.for_each_in(LIST, |message| {
        let (role, blocks) = (message.get("role"), message.get("content"));
        match role.text()? {
            "system" | "developer" => system(&mut draft, message),
            _ if blocks.value.is_null() => Err(blocks.must_be("a string or an array of blocks")),
            "user" => user(&mut draft, &blocks),
            "assistant" => assistant(&mut draft, &blocks),
            _ => Err(role.must_be("\"user\", \"assistant\" or \"system\"")),
        }
    })?;
    Ok(draft.finish())
}

fn option(draft: &mut Draft, name: &str, field: &Field) -> Result<(), Untranslatable> {
    match name {
        "system" | "messages" | "tools" => {}
        _ if WITHOUT_EFFECT.contains(&name) => {}
        "max_tokens" => draft.limit(field)?,
        "stop_sequences" => draft.set("stop", field.value.clone()),
        "tool_choice" => {
            match field.kind()? {
                kind @ ("auto" | "none") => draft.set("tool_choice", kind),
                "any" => draft.force(field, None)?,
                "tool" => draft.force(field, Some(field.get("name").text()?))?,
                _ => return Err(field.refuse_kind()),
            }
            if let Some(is_serial) = field.value["disable_parallel_tool_use"].as_bool() {
                draft.set("parallel_tool_calls", !is_serial);
            }
        }
        "thinking" => match field.kind()? {
            "adaptive" | "between_tools" => {}
            "disabled" => draft.think(false),
            "enabled" => {
                draft.think(true);
                field.value["budget_tokens"].as_u64().inspect(|tokens| draft.set("thinking_budget_tokens", *tokens));
            }
            _ => return Err(field.refuse_kind()),
        },
        "output_format" => draft.format(field)?,
        "output_config" => {
            for (name, field) in field.fields()? {
                match name {
                    "effort" => draft.effort(&field)?,
                    "format" => draft.format(&field)?,
                    "task_budget" => {}
                    _ => draft.leave_out(&format!("output_config.{name}")),
                }
            }
        }
        "context_management" => {
            // Which reasoning the model sees again is for its template to decide.
            for edit in field.get("edits").items()? {
                if !edit.kind()?.starts_with("clear_thinking") {
                    draft.leave_out(&format!("the context edit {}", edit.kind()?));
                }
            }
        }
        "mcp_servers" if *field.value == json!([]) => {}
        "container" | "mcp_servers" => draft.leave_out(&format!("the hosted service's {name}")),
        "compaction" | "thread" | "prefill" => return Err(field.refuse("it needs the hosted service")),
        _ => draft.pass(name, field)?,
    }
    Ok(())
}

/// One among the messages, which may also change the tools and the effort.
fn system(draft: &mut Draft, message: &Field) -> Result<(), Untranslatable> {
    let mut said = content(draft, &message.get("content"))?;
    // Taking it out later would cost a re-read.
    if message.value["clear_at"] == "next_user_message" {
        said.push(Content::Text("This holds only until the user's next message.".into()));
    }
    draft.history.system(said);
    message.get("output_config").given().map_or(Ok(()), |config| option(draft, "output_config", &config))
}

fn user(draft: &mut Draft, blocks: &Field) -> Result<(), Untranslatable> {
    if !blocks.value.as_array().is_some_and(|blocks| blocks.iter().any(|block| block["type"] == "tool_result")) {
        let said = content(draft, blocks)?;
        draft.history.prompt(said);
        return Ok(());
    }
    let mut rest = Vec::new();
    for block in blocks.items()? {
        if block.kind()? != "tool_result" {
            rest.extend(block_content(draft, &block)?);
            continue;
        }
        let mut result = content(draft, &block.get("content"))?;
        if block.value["is_error"] == true || block.value["status"] == "failed" {
            result.insert(0, Content::Text(FAILED.into()));
        } else if block.value["status"] == "running" {
            result.insert(0, Content::Text("The call is still running.".into()));
        }
        draft.history.result(block.get("tool_use_id").text()?, result);
    }
    if !rest.is_empty() {
        draft.history.prompt(rest);
    }
    Ok(())
}

fn assistant(draft: &mut Draft, blocks: &Field) -> Result<(), Untranslatable> {
    draft.history.said(blocks.value.as_str().unwrap_or_default());
    for block in if blocks.value.is_string() { Vec::new() } else { blocks.items()? } {
        match block.kind()? {
            "text" => draft.history.said(block.get("text").text()?),
            "thinking" => draft.history.reasoned(block.get("thinking").text()?),
            "redacted_thinking" => draft.history.reasoned(ENCRYPTED),
            "tool_use" => {
                let input = block.get("input");
                if !input.value.is_object() {
                    return Err(input.must_be("an object"));
                }
                draft.history.called(block.get("id").text()?, block.get("name").text()?, &input.value.to_string());
            }
            _ => {
                for part in block_content(draft, &block)? {
                    let text = draft.in_a_reply(part);
                    draft.history.noted(&text);
                }
            }
        }
    }
    Ok(())
}

/// Of a string, or of blocks that hold text and images.
fn content(draft: &mut Draft, blocks: &Field) -> Result<Vec<Content>, Untranslatable> {
    if let Some(text) = blocks.value.as_str() {
        return Ok(vec![Content::Text(text.into())]);
    }
    let blocks = blocks.items()?.iter().map(|block| block_content(draft, block)).collect::<Result<Vec<_>, _>>()?;
    Ok(blocks.into_iter().flatten().collect())
}

/// No type is refused, as the block would come back in every later request.
fn block_content(draft: &mut Draft, block: &Field) -> Result<Vec<Content>, Untranslatable> {
    let source = block.get("source");
    let text = |field: Field| Ok(vec![Content::Text(field.text()?.into())]);
    let image = |url: String| Content::Image(Value::from_iter([("url", url)]));
    let labelled = |labels: [&str; 2], content: Vec<Content>| {
        let labels = labels.into_iter().filter_map(|name| block.value[name].as_str());
        let as_attached = |part| match part {
            Content::Text(text) if Command::in_text(&text).is_some() => Content::Text(format!("Attached:\n{text}")),
            part => part,
        };
        Ok(labels.map(|label| Content::Text(label.into())).chain(content).map(as_attached).collect())
    };
    let (tool, title) = (block.get("tool"), block.value["title"].as_str());
    let name = tool.value["name"].as_str().or(tool.value["definition"]["name"].as_str());
    let one = match (block.kind()?, name) {
        ("text", _) => return text(block.get("text")),
        ("image", _) => match source.kind()? {
            "base64" => {
                image(format!("data:{};base64,{}", source.get("media_type").text()?, source.get("data").text()?))
            }
            "url" => image(source.get("url").text()?.into()),
            _ => draft.stand_in("an uploaded image", None),
        },
        ("document", _) => match source.kind()? {
            "text" => return labelled(["title", "context"], text(source.get("data"))?),
            "content" => return labelled(["title", "context"], content(draft, &source.get("content"))?),
            "file" => draft.stand_in("an uploaded file", title),
            _ => draft.stand_in("a PDF", title.or(source.value["url"].as_str())),
        },
        ("search_result", _) => return labelled(["title", "source"], content(draft, &block.get("content"))?),
        // Every tool is in the prompt from the start, deferred or not.
        ("tool_reference", _) => Content::Text(format!("You can call {}.", block.get("tool_name").text()?)),
        ("tool_addition", Some(name)) => {
            tool.get("definition").given().map_or(Ok(()), |definition| tools::add(draft, &definition))?;
            Content::Text(format!("You can call {name}."))
        }
        ("tool_removal", Some(name)) => Content::Text(format!("You can no longer call {name}.")),
        (kind, _) => Content::Text(draft.outlined(kind, block.value)),
    };
    Ok(vec![one])
}
