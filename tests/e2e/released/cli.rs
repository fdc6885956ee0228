//! What a script or a service file holds: commands, flags, environment variables and settings.

use std::fs;

use regex::Regex;
use serde_json::{Map, Value, json};
use toml::Table;

use super::schema::input_breaks;
use super::{assert_compatible, recorded, recording};
use crate::harness::*;

#[tokio::test]
async fn commands_take_the_same_arguments() {
    let mut home = Home::new();
    home.variables.push(("COLUMNS", "1000".into()));
    let help = home.run(&["-h"]).await.unwrap();
    let mut schema = arguments(&help);
    let listed = help.split("\n\n").find_map(|section| section.strip_prefix("Commands:\n")).unwrap();
    for name in listed.lines().filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help") {
        schema["properties"][name] = arguments(&home.run(&[name, "-h"]).await.unwrap());
    }
    assert_compatible("cli.json", &schema, input_breaks);
}

/// A command's arguments as a JSON Schema, with a field for each spelling. A switch is a boolean.
fn arguments(help: &str) -> Value {
    let found = |pattern: &str, text: &str| -> Vec<String> {
        Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].into()).collect()
    };
    let usage = help.lines().find(|line| line.starts_with("Usage:")).unwrap();
    let (mut fields, mut required, mut position) = (Map::new(), found(r" (--[\w-]+)", usage), 0);
    let sections = help.split("\n\n").filter_map(|section| section.split_once(":\n"));
    let lists = sections.filter(|(heading, _)| ["Arguments", "Options"].contains(heading));
    for line in lists.flat_map(|(_, list)| list.lines()).map(str::trim) {
        let (syntax, description) = line.split_once("  ").unwrap_or((line, ""));
        let mut names = found(r"(?:^|, )(-[\w-]+)", syntax);
        let mut kinds = match syntax {
            _ if syntax.ends_with("...") => vec!["string", "array"],
            _ if syntax.ends_with(['>', ']']) => vec!["string"],
            _ => vec!["boolean"],
        };
        kinds.extend(syntax.contains(" [<").then_some("boolean"));
        if names.is_empty() {
            position += 1;
            names.push(format!("argument {position}"));
            required.extend(syntax.starts_with('<').then(|| names[0].clone()));
        }
        let mut field = json!({"type": kinds});
        for values in found(r"\[possible values: (.*?)\]", description) {
            field["enum"] = values.split(", ").collect();
        }
        names.extend(found(r"\[env: (\w+)", description));
        fields.extend(names.into_iter().map(|name| (name, field.clone())));
    }
    json!({"properties": fields, "required": required})
}

#[tokio::test]
async fn a_file_that_sets_every_key_loads() {
    if let Some(folder) = recording() {
        let example = fs::read_to_string(in_repository("config/keepwarm.toml")).unwrap();
        fs::write(folder.join("keepwarm.toml"), with_every_key(&example).to_string()).unwrap();
    }
    let engine = Mock::start();
    for file in recorded("keepwarm.toml") {
        let mut home = Home::new();
        home.variables.push(("HOME", home.path("").display().to_string()));
        home.write("agents/opencode-head.json", json!([user("Hello")]).to_string());
        let args = ["--backend", &engine.url, "--config", file.to_str().unwrap()];
        // A key that had gone could otherwise be passed over.
        let refusal = home.refusal_to_serve(&[&args[..], &["--set", "cache.gone=1"]].concat()).await;
        assert_mentions(&refusal, &["unknown key `gone`"]);
        Proxy::start_in(home, &args).await.get("/v1/models").await.error(401);
    }
}

/// The example with its examples turned on, and with all that can be set for one model.
fn with_every_key(example: &str) -> Table {
    let mut settings: Table = example.replace("\n#~ ", "\n").parse().unwrap();
    let mut model =
        Table::from_iter(["compaction", "tool_output", "image"].map(|name| (name.into(), settings[name].clone())));
    model.insert("prefix".into(), toml::toml! { mode = "exact" }.into());
    settings["models"].as_table_mut().unwrap().insert("another".into(), model.into());
    settings
}
