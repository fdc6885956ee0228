//! The items of a request's input, as Chat messages. No type is refused, as it would come back in every later request.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::LIST;
use super::built_in::BuiltIn;
use super::tools::{Tools, called_name, custom_arguments};
use crate::digest::Digest;
use crate::wire::foreign::{Content, Draft, ENCRYPTED, FAILED, Field, Source, Untranslatable, substance};
use crate::wire::{REASONING, read_json};

/// Stored replies as Chat messages, by their responses' ids.
pub type Replies = HashMap<Digest, Value>;

pub struct Items<'a> {
    pub draft: &'a mut Draft,
    pub tools: &'a mut Tools,
    /// What has not been referred to yet.
    pub replies: Replies,
}

/// The responses of which the input names an item in place of sending it.
pub fn references(source: &Source) -> Vec<Digest> {
    const LONGEST: usize = 200;

    let short = source.list(LIST).unwrap_or_default().iter().filter(|json| json.len() <= LONGEST);
    let items = short.filter_map(|json| read_json::<Value>(json).ok()).filter(is_reference);
    items.filter_map(|item| Some(parts_of(item["id"].as_str()?)?.1)).collect()
}

impl Items<'_> {
    pub fn add(&mut self, item: &Field) -> Result<(), Untranslatable> {
        let (kind, call) = (item.get("type").text_or("message")?, || item.get("call_id").text());
        let history = &mut self.draft.history;
        match kind {
            _ if is_reference(item.value) => self.reference(item.get("id").text()?),
            "message" => self.message(item)?,
            // Codex's message from one of its agents to another.
            "agent_message" => {
                let author = item.value["author"].as_str().map(|name| Content::Text(format!("<from>{name}</from>")));
                let said = self.content(&item.get("content"))?;
                self.draft.history.user(author.into_iter().chain(said).collect());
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
            "additional_tools" => {
                let said = self.offer(item.get("tools").items()?)?;
                self.draft.history.system(said);
            }
            // Its other settings are for hosted models.
            "configuration_update" => {
                let lists = [item.get("tools").get("replace").items()?, item.get("tools").get("add").items()?];
                let defined = lists.iter().flatten().filter_map(|entry| entry.get("definition").given());
                let mut said = self.offer(defined.collect())?;
                let removed = item.get("tools").get("remove").items()?;
                let removed = removed.iter().filter_map(|tool| called_name(tool).ok());
                said.extend(removed.map(|name| Content::Text(format!("You can no longer call {name}."))));
                self.draft.history.system(said);
            }
            "compaction" => {
                let sentence = self.draft.stand_in("an encrypted summary of the earlier messages", None);
                self.draft.history.user(vec![sentence]);
            }
            _ => self.other(kind, item)?,
        }
        Ok(())
    }

    /// Calls and results are known by their shape.
    fn other(&mut self, kind: &str, item: &Field) -> Result<(), Untranslatable> {
        let is_result = kind.ends_with("_output");
        // A local shell's result has its call's id for its own.
        let own_id = item.value["id"].as_str().filter(|_| kind == "local_shell_call_output");
        match item.value["call_id"].as_str().or(own_id) {
            id if is_result => {
                let mut result = self.result(kind, item)?;
                if item.value["status"] == "failed" {
                    result.insert(0, Content::Text(FAILED.into()));
                }
                match id {
                    Some(id) => self.draft.history.result(id, result),
                    None => self.draft.history.system(result),
                }
            }
            Some(id) => {
                let name = kind.strip_suffix("_call").unwrap_or(kind);
                let known = BuiltIn::named(name).map(|tool| tool.arguments(item.value));
                self.draft.history.called(id, name, &known.unwrap_or_else(|| substance(item.value).to_string()));
            }
            None => {
                let text = self.draft.outlined(kind, item.value);
                match kind.ends_with("_call") || kind.ends_with("_request") {
                    true => self.draft.history.noted(&text),
                    false => self.draft.history.system(vec![Content::Text(text)]),
                }
            }
        }
        Ok(())
    }

    fn result(&mut self, kind: &str, item: &Field) -> Result<Vec<Content>, Untranslatable> {
        let output = item.get("output");
        match (kind, output.value) {
            ("tool_search_output", _) => self.offer(item.get("tools").items()?),
            ("shell_call_output", _) => Ok(output.items()?.iter().map(|run| shell_output(run.value)).collect()),
            ("apply_patch_call_output", Value::Null) => Ok(Vec::new()),
            ("function_call_output" | "custom_tool_call_output", _) | (_, Value::String(_)) => self.content(&output),
            (_, screenshot) if screenshot["image_url"].is_string() => {
                Ok(vec![Content::Image(json!({"url": screenshot["image_url"]}))])
            }
            _ => Ok(vec![Content::Text(self.draft.outlined(kind, item.value))]),
        }
    }

    /// Adds tools, and says that they can be called.
    fn offer(&mut self, tools: Vec<Field>) -> Result<Vec<Content>, Untranslatable> {
        let mut said = Vec::new();
        for tool in tools {
            let names = self.tools.add(self.draft, &tool)?.into_iter();
            said.extend(names.map(|(Ok(name) | Err(name))| Content::Text(format!("You can call {name}."))));
        }
        Ok(said)
    }

    /// Gives the reply's reasoning, its text or all its calls, each once.
    fn reference(&mut self, id: &str) {
        let known = parts_of(id).and_then(|(sort, response)| Some((sort, self.replies.get_mut(&response)?)));
        let Some((sort, reply)) = known else {
            let sentence = self.draft.stand_in("an item that is stored elsewhere", None);
            return self.draft.history.system(vec![sentence]);
        };
        let (history, text) = (&mut self.draft.history, |value: &Value| value.as_str().unwrap_or_default().to_owned());
        match sort {
            "rs" => REASONING.iter().for_each(|name| history.reasoned(&text(&reply[name].take()))),
            "msg" => history.said(&text(&reply["content"].take())),
            _ => {
                for call in reply["tool_calls"].take().as_array().into_iter().flatten() {
                    let function = &call["function"];
                    history.called(&text(&call["id"]), &text(&function["name"]), &text(&function["arguments"]));
                }
            }
        }
    }

    fn message(&mut self, message: &Field) -> Result<(), Untranslatable> {
        let (role, parts) = (message.get("role"), message.get("content"));
        let (name, said) = (role.text()?, self.content(&parts)?);
        match name {
            _ if parts.value.is_null() => return Err(parts.must_be("a string or an array of parts")),
            "system" | "developer" => self.draft.history.system(said),
            "user" => self.draft.history.prompt(said),
            "assistant" => {
                for part in said {
                    let text = self.draft.in_a_reply(part);
                    self.draft.history.said(&text);
                }
            }
            _ => return Err(role.must_be("\"user\", \"assistant\", \"system\" or \"developer\"")),
        }
        Ok(())
    }

    fn content(&mut self, parts: &Field) -> Result<Vec<Content>, Untranslatable> {
        match parts.value.as_str() {
            Some(text) => Ok(vec![Content::Text(text.into())]),
            None => parts.items()?.iter().map(|part| self.part(part)).collect(),
        }
    }

    fn part(&mut self, part: &Field) -> Result<Content, Untranslatable> {
        Ok(match part.kind()? {
            "input_text" | "output_text" | "text" => Content::Text(part.get("text").text()?.into()),
            "refusal" => Content::Text(part.get("refusal").text()?.into()),
            "input_image" if part.value["image_url"].is_null() => self.draft.stand_in("an uploaded image", None),
            "input_image" => {
                let mut image = json!({"url": part.get("image_url").text()?});
                // Engines take no level but these and the default.
                if let Some(detail @ ("low" | "high")) = part.value["detail"].as_str() {
                    image["detail"] = detail.into();
                }
                Content::Image(image)
            }
            "input_file" => {
                self.draft.stand_in("a file", part.value["filename"].as_str().or(part.value["file_url"].as_str()))
            }
            "input_audio" => self.draft.stand_in("a sound clip", None),
            "input_video_reference" => self.draft.stand_in("a video", None),
            kind => Content::Text(self.draft.outlined(kind, part.value)),
        })
    }
}

fn is_reference(item: &Value) -> bool {
    item["type"] == "item_reference" || (item["type"].is_null() && item["role"].is_null() && item["id"].is_string())
}

/// The sort of item and the response, in an id that keepwarm gave.
fn parts_of(id: &str) -> Option<(&str, Digest)> {
    let (sort, digits) = id.split_once('_')?;
    Some((sort, digits.get(..Digest::default().to_string().len())?.parse().ok()?))
}

fn shell_output(run: &Value) -> Content {
    let ending = match run["outcome"]["exit_code"].as_i64() {
        Some(code) => format!("Exit code {code}."),
        None => "It timed out.".into(),
    };
    let streams =
        [&run["stdout"], &run["stderr"]].into_iter().filter_map(Value::as_str).filter(|text| !text.is_empty());
    Content::Text(streams.chain([ending.as_str()]).collect::<Vec<_>>().join("\n"))
}
