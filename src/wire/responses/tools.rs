//! Namespaces, custom tools and the API's own, as Chat's plain functions.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::built_in::BuiltIn;
use crate::wire::foreign::{Draft, Field, Untranslatable};

/// The one parameter of the function that stands for a custom tool.
const INPUT: &str = "input";

/// Each of its tools repeats a namespace's name.
const LONGEST_NAMESPACE: usize = 256;

/// A request's tools as its client knows them, by their functions' names.
#[derive(Default)]
pub struct Tools(HashMap<String, Tool>);

pub struct Tool {
    pub namespace: Option<String>,
    pub name: String,
    pub sort: Sort,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sort {
    Function,
    Custom,
    BuiltIn(BuiltIn),
}

/// A function's name, as an error if another had it already. That one stays.
type Added = Result<String, String>;

impl Tools {
    /// Adds a tool, or a namespace's tools, to the draft too.
    pub fn add(&mut self, draft: &mut Draft, tool: &Field) -> Result<Vec<Added>, Untranslatable> {
        if tool.kind()? != "namespace" {
            return self.add_one(draft, tool, None, "").map(Vec::from_iter);
        }
        let (namespace, mut about) = (tool.get("name").text()?, tool.get("description").text_or("")?);
        if namespace.len() > LONGEST_NAMESPACE {
            return Err(tool.get("name").must_be(&format!("at most {LONGEST_NAMESPACE} bytes long")));
        }
        // The first tool carries the namespace's description for all.
        let add = |member| self.add_one(draft, member, Some(namespace), std::mem::take(&mut about));
        tool.get("tools").items()?.iter().map(add).filter_map(Result::transpose).collect()
    }

    /// The tool that the model means. Prompts often name a tool without its namespace.
    pub fn called(&self, name: &str) -> Option<&Tool> {
        let mut namesakes = self.0.values().filter(|tool| tool.name == name);
        self.0.get(name).or_else(|| namesakes.next().filter(|_| namesakes.next().is_none()))
    }

    fn add_one(
        &mut self,
        draft: &mut Draft,
        tool: &Field,
        namespace: Option<&str>,
        about: &str,
    ) -> Result<Option<Added>, Untranslatable> {
        let (sort, name) = match (tool.kind()?, BuiltIn::offered_as(tool.value)) {
            ("function", _) => (Sort::Function, tool.get("name").text()?),
            ("custom", _) => (Sort::Custom, tool.get("name").text()?),
            (_, Some(known)) => (Sort::BuiltIn(known), known.name()),
            (kind, None) => {
                draft.leave_out_tool(kind);
                return Ok(None);
            }
        };
        let function = function_name(namespace, name);
        if self.0.contains_key(&function) {
            return Ok(Some(Err(function)));
        }
        let mut description = tool.get("description").text_or("")?.to_owned();
        if let Some(namespace) = namespace.filter(|_| !about.is_empty()) {
            description += &format!("\n\nAbout all the {namespace} tools: {about}");
        }
        match sort {
            Sort::Function => {
                draft.tool(&function, &description, &tool.get("parameters"), tool.value["strict"] == true)?
            }
            Sort::Custom => {
                draft.tool(&function, &description, &Field::body(&custom_parameters(&tool.get("format"))?)?, false)?;
            }
            Sort::BuiltIn(known) => {
                let (description, parameters) = known.definition(tool.value);
                draft.tool(&function, &description, &Field::body(&parameters)?, false)?;
            }
        }
        self.0.insert(function.clone(), Tool { namespace: namespace.map(Into::into), name: name.into(), sort });
        Ok(Some(Ok(function)))
    }
}

pub fn called_name(call: &Field) -> Result<String, Untranslatable> {
    Ok(function_name(call.value["namespace"].as_str(), call.get("name").text()?))
}

/// It does not depend on the other tools, so a history reads the same whichever are offered.
fn function_name(namespace: Option<&str>, name: &str) -> String {
    match namespace {
        None | Some("") => name.into(),
        Some(namespace) if namespace.ends_with("__") => format!("{namespace}{name}"),
        Some(namespace) => format!("{namespace}__{name}"),
    }
}

pub fn custom_arguments(input: &str) -> String {
    json!({INPUT: input}).to_string()
}

/// Arguments of another shape go on as they are, for the tool to complain about.
pub fn custom_input(arguments: &str) -> String {
    let parsed: Value = serde_json::from_str(arguments).unwrap_or_default();
    parsed[INPUT].as_str().unwrap_or(arguments).into()
}

fn custom_parameters(format: &Field) -> Result<Value, Untranslatable> {
    let mut description = "The tool's whole input, as plain text.".to_owned();
    if format.value["type"] == "grammar" {
        let (syntax, definition) = (format.get("syntax").text()?, format.get("definition").text()?);
        description += &format!(" It must match this {syntax} grammar:\n{definition}");
    }
    let properties = json!({INPUT: {"type": "string", "description": description}});
    Ok(json!({"type": "object", "properties": properties, "required": [INPUT]}))
}
