//! What every subcommand must have, those added later included.

use clap::CommandFactory;

use super::Command;

/// Those with nothing below them.
fn subcommands(command: &clap::Command, path: &str) -> Vec<(String, clap::Command)> {
    let path = format!("{path}{} ", command.get_name());
    let below: Vec<_> = command.get_subcommands().flat_map(|sub| subcommands(sub, &path)).collect();
    if below.is_empty() { vec![(path.trim_end().into(), command.clone())] } else { below }
}

/// An example's arguments, up to a redirection, a pipe, or the gap before its explanation.
fn arguments(example: &str) -> Vec<&str> {
    let command = ["  ", " >", " <", " |"].into_iter().fold(example, |text, end| text.split(end).next().unwrap());
    let words = |(index, part)| if index % 2 == 0 { str::split_whitespace(part).collect() } else { vec![part] };
    command.split(['\'', '"']).enumerate().flat_map(words).collect()
}

#[test]
fn every_subcommand_has_examples_that_parse() {
    let all = subcommands(&Command::command(), "");
    assert!(all.len() > 10);
    for (name, mut command) in all {
        let help = command.render_long_help().to_string();
        let (_, examples) = help.split_once("Example").unwrap_or_else(|| panic!("`{name} --help` has no example"));
        let examples: Vec<_> = examples.lines().filter_map(|line| Some(&line[line.find(&name)?..])).collect();
        assert!(!examples.is_empty(), "no example of `{name}` uses it");
        for example in examples {
            let parsed = Command::command().try_get_matches_from(arguments(example));
            parsed.unwrap_or_else(|error| panic!("the example `{example}` is wrong: {error}"));
        }
    }
}

#[test]
fn every_subcommand_takes_json_and_explains_itself() {
    Command::command().debug_assert();
    for (name, command) in subcommands(&Command::command(), "") {
        assert!(command.get_about().is_some(), "`{name}` has no description");
        assert!(command.get_arguments().any(|flag| flag.get_long() == Some("json")), "`{name}` has no --json");
        for argument in command.get_arguments() {
            assert!(argument.get_help().is_some(), "{} of `{name}` has no help", argument.get_id());
        }
    }
}
