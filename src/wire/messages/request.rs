//! A Messages request as a Chat body.

use bytes::Bytes;
use serde_json::{Value, json};

use crate::wire::foreign::{Content, Draft, ENCRYPTED, Field, History, Source, Untranslatable};

/// These are about billing, routing and caching at the hosted service, and play no part in a reply.
const WITHOUT_EFFECT: [&str; 7] =
    ["metadata", "service_tier", "speed", "inference_geo", "cache_control", "betas", "diagnostics"];

/// The field that holds the history.
pub const LIST: &str = "messages";

pub fn to_chat(source: &Source) -> Result<Bytes, Untranslatable> {
    let (body, mut draft) = (Field::body(&source.fields)?, Draft::default());
    draft.history.system(content(&body.get("system"))?);
    if source.list(LIST).is_none_or(<[_]>::is_empty) {
        return Err(body.get(LIST).must_be("an array of at least one message"));
    }
    for (name, field) in body.fields()? {
        option(&mut draft, name, &field)?;
    }
    source.for_each_in(LIST, |message| {
        let (role, blocks) = (message.get("role"), message.get("content"));
        match role.text()? {
            "system" | "developer" => system(&mut draft, message),
            _ if blocks.value.is_null() => Err(blocks.must_be("a string or an array of blocks")),
            "user" => user(&mut draft.history, &blocks),
            "assistant" => assistant(&mut draft.history, &blocks),
            _ => Err(role.must_be("\"user\", \"assistant\" or \"system\"")),
        }
    })?;
    Ok(draft.finish())
}

fn option(draft: &mut Draft, name: &str, field: &Field) -> Result<(), Untranslatable> {
    match name {
        "system" | "messages" => {}
        _ if WITHOUT_EFFECT.contains(&name) => {}
        "max_tokens" => draft.limit(field)?,
        "stop_sequences" => draft.set("stop", field.value.clone()),
        "tools" => field.items()?.iter().try_for_each(|entry| tool(draft, entry))?,
        "tool_choice" => {
            match field.kind()? {
                kind @ ("auto" | "none") => draft.set("tool_choice", kind),
                "any" => draft.set("tool_choice", "required"),
                "tool" => draft.force(field.get("name").text()?),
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
                    _ => return Err(field.refuse("only `effort` and `format` can be")),
                }
            }
        }
        "context_management" => {
            // Which reasoning the model sees again is for its template to decide.
            for edit in field.get("edits").items()? {
                if !edit.kind()?.starts_with("clear_thinking") {
                    return Err(edit.refuse("leave it out, and keepwarm's own compaction keeps the context in bounds"));
                }
            }
        }
        "mcp_servers" if *field.value == json!([]) => {}
        "container" | "mcp_servers" | "compaction" | "thread" | "prefill" => {
            return Err(field.refuse("it needs the hosted service"));
        }
        _ => draft.pass(name, field)?,
    }
    Ok(())
}

fn tool(draft: &mut Draft, tool: &Field) -> Result<(), Untranslatable> {
    let kind = tool.get("type").text_or("custom")?;
    if kind != "custom" {
        return Err(tool.refuse(format_args!("the tool {kind} is built into the hosted service; leave it out")));
    }
    let mut description = tool.get("description").text_or("")?.to_owned();
    for example in tool.get("input_examples").items()? {
        description += &format!("\nExample input: {}", example.value);
    }
    draft.tool(tool.get("name").text()?, &description, &tool.get("input_schema"), tool.value["strict"] == true)
}

/// One among the messages, which may also change the tools and the effort.
fn system(draft: &mut Draft, message: &Field) -> Result<(), Untranslatable> {
    let blocks = message.get("content");
    let mut said = if blocks.value.is_array() { Vec::new() } else { content(&blocks)? };
    for block in blocks.items().unwrap_or_default() {
        let (named, defined) = (block.get("tool"), block.get("tool").get("definition").given());
        let name = || defined.as_ref().unwrap_or(&named).get("name").text();
        match block.kind()? {
            "tool_addition" => {
                defined.iter().try_for_each(|definition| tool(draft, definition))?;
                said.push(Content::Text(format!("You can call {}.", name()?)));
            }
            "tool_removal" => said.push(Content::Text(format!("You can no longer call {}.", name()?))),
            _ => said.extend(block_content(&block)?),
        }
    }
    // Taking it out later would cost a re-read.
    if message.value["clear_at"] == "next_user_message" {
        said.push(Content::Text("This holds only until the user's next message.".into()));
    }
    draft.history.system(said);
    message.get("output_config").given().map_or(Ok(()), |config| option(draft, "output_config", &config))
}

fn user(history: &mut History, blocks: &Field) -> Result<(), Untranslatable> {
    if !blocks.value.as_array().is_some_and(|blocks| blocks.iter().any(|block| block["type"] == "tool_result")) {
        history.user(content(blocks)?);
        return Ok(());
    }
    let mut rest = Vec::new();
    for block in blocks.items()? {
        if block.kind()? != "tool_result" {
            rest.extend(block_content(&block)?);
            continue;
        }
        let mut result = content(&block.get("content"))?;
        if block.value["is_error"] == true {
            result.insert(0, Content::Text("The call failed.".into()));
        }
        history.result(block.get("tool_use_id").text()?, result);
    }
    if !rest.is_empty() {
        history.user(rest);
    }
    Ok(())
}

fn assistant(history: &mut History, blocks: &Field) -> Result<(), Untranslatable> {
    history.said(blocks.value.as_str().unwrap_or_default());
    for block in if blocks.value.is_string() { Vec::new() } else { blocks.items()? } {
        match block.kind()? {
            "text" => history.said(block.get("text").text()?),
            "thinking" => history.reasoned(block.get("thinking").text()?),
            "redacted_thinking" => history.reasoned(ENCRYPTED),
            "tool_use" => {
                let input = block.get("input");
                if !input.value.is_object() {
                    return Err(input.must_be("an object"));
                }
                history.called(block.get("id").text()?, block.get("name").text()?, &input.value.to_string());
            }
            _ => return Err(block.refuse_kind()),
        }
    }
    Ok(())
}

/// Of a string, or of blocks that hold text and images.
fn content(blocks: &Field) -> Result<Vec<Content>, Untranslatable> {
    if let Some(text) = blocks.value.as_str() {
        return Ok(vec![Content::Text(text.into())]);
    }
    let blocks = blocks.items()?.iter().map(block_content).collect::<Result<Vec<_>, _>>()?;
    Ok(blocks.into_iter().flatten().collect())
}

fn block_content(block: &Field) -> Result<Vec<Content>, Untranslatable> {
    let source = block.get("source");
    let text = |field: Field| Ok(vec![Content::Text(field.text()?.into())]);
    let labelled = |labels: [&str; 2], content: Vec<Content>| {
        let labels = labels.into_iter().filter_map(|name| block.value[name].as_str());
        Ok(labels.map(|label| Content::Text(label.into())).chain(content).collect())
    };
    match block.kind()? {
        "text" => text(block.get("text")),
        "image" => {
            let url = match source.kind()? {
                "base64" => format!("data:{};base64,{}", source.get("media_type").text()?, source.get("data").text()?),
                "url" => source.get("url").text()?.into(),
                _ => return Err(source.refuse("send the image as base64 or by its URL")),
            };
            Ok(vec![Content::Image(Value::from_iter([("url", url)]))])
        }
        "document" => match source.kind()? {
            "text" => labelled(["title", "context"], text(source.get("data"))?),
            "content" => labelled(["title", "context"], content(&source.get("content"))?),
            _ => Err(block.refuse("a PDF or other document must be sent as its text or as images")),
        },
        "search_result" => labelled(["title", "source"], content(&block.get("content"))?),
        // Every tool is in the prompt from the start, deferred or not.
        "tool_reference" => Ok(vec![Content::Text(format!("You can call {}.", block.get("tool_name").text()?))]),
        _ => Err(block.refuse_kind()),
    }
}
