use std::process::Command;

use serde_json::json;

use super::*;

fn target(model: &str, overlay: &str) -> Target {
    let (url, variables) = ("http://127.0.0.1:8090".into(), BTreeMap::from([("HOME".into(), "/home/me".into())]));
    Target { url, key: NO_KEY.into(), model: model.into(), context: 131072, overlay: overlay.into(), variables }
}

/// `KEEPWARM_BLESS=1` writes them.
#[test]
#[cfg(target_os = "linux")]
fn the_docs_have_each_agents_settings() {
    const START: &str = "<!-- From src/launch/agents.rs -->\n";

    let snippets = AGENTS.map(|Agent { name, setup, .. }| {
        let target = target("local-model", &format!("/home/me/keepwarm-{name}"));
        let script = setup(&target).script(name, &target, &[]);
        format!("\n<details><summary><code>{name}</code></summary>\n\n```sh\n{script}```\n\n</details>\n")
    });
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/agents.md");
    let page = std::fs::read_to_string(file).unwrap();
    let (before, rest) = page.split_once(START).unwrap();
    let expected = [before, START, &snippets.concat(), &rest[rest.find("\n## ").unwrap()..]].concat();
    if std::env::var_os("KEEPWARM_BLESS").is_some() {
        std::fs::write(file, &expected).unwrap();
    }
    assert!(std::fs::read_to_string(file).unwrap() == expected, "run this test with KEEPWARM_BLESS=1");
}

#[test]
fn a_models_name_stays_text_in_every_script() {
    let (folder, name) = (tempfile::tempdir().unwrap(), "a 'b' \"c\" $(exit 3) `exit 4` \\ \nEND\n");
    let target = target(name, &format!("{}/a b", folder.path().display()));
    for agent in AGENTS {
        let setup = (agent.setup)(&target);
        let script = setup.script("show", &target, &[]);
        let show = "show() { printf '%s\\0' \"$@\"; env -0; }";
        let output = Command::new("sh").args(["-ec", &format!("{show}\n{script}")]).output().unwrap();
        let shown = String::from_utf8(output.stdout).unwrap();
        let expected =
            setup.args.iter().cloned().chain(setup.env.iter().map(|(name, value)| format!("{name}={value}")));
        expected.for_each(|word| assert!(shown.split('\0').any(|seen| seen == word), "{}: {word}", agent.name));
        for file in &setup.files {
            assert_eq!(std::fs::read_to_string(target.path(file.name)).unwrap(), file.text(Value::Null));
        }
    }
}

#[test]
fn the_users_own_settings_stay_under_keepwarms() {
    let mut target = target("m", "/o");
    target.variables.insert("OPENCODE_CONFIG_CONTENT".into(), json!({"model": "x", "mcp": {"own": 1}}).to_string());
    let config: Value = serde_json::from_str(&(AGENTS[2].setup)(&target).env[0].1).unwrap();
    assert_eq!((&config["model"], &config["mcp"]["own"]), (&json!("keepwarm/m"), &json!(1)));
    assert!(config["mcp"]["keepwarm"].is_object());
}

#[test]
fn the_users_own_settings_flag_goes_under_the_overlay_and_their_lists_stay() {
    for words in [&["-p", "--settings", "mine.json"][..], &["--settings=mine.json", "-p"]] {
        let file = File::new("settings.json", serde_json::json!({"deny": ["WebSearch"]}));
        let mut setup = Setup { files: vec![file], sole_flag: Some("--settings"), ..Setup::default() };
        assert_eq!(setup.take_in(&Vec::from_iter(words.iter().map(Into::into))), ["-p"]);
        assert_eq!(setup.files[0].over.as_deref(), Some("mine.json"));
        assert_eq!(setup.files[0].text(serde_json::json!({"deny": ["Bash"]})), "{\"deny\":[\"Bash\",\"WebSearch\"]}\n");
    }
}
