use super::load::parse;
use super::*;

const EXAMPLE: &str = include_str!("../../config/keepwarm.toml");

fn refusal(text: &str, overrides: &[&str]) -> String {
    let overrides: Vec<String> = overrides.iter().map(|setting| setting.to_string()).collect();
    parse("k.toml", text, &overrides).unwrap_err().to_string()
}

#[test]
fn the_example_states_the_defaults() {
    assert_eq!(parse("", EXAMPLE, &[]).unwrap(), Config::default());
}

#[test]
fn the_example_shows_every_setting() {
    let enabled = EXAMPLE.replace("\n#~ ", "\n");
    let everything = format!("{:#?}", parse("", &enabled, &[]).unwrap());
    let unset = everything.lines().filter(|line| line.ends_with(": None,") || line.ends_with(": [],"));
    assert_eq!(unset.filter(|line| !line.starts_with(&" ".repeat(16))).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn mistakes_get_a_line_and_a_suggestion() {
    for (text, overrides, parts) in [
        ("[cache]\n\nsave_afer = '1m'", &[][..], ["k.toml, line 3", "did you mean `save_after`"]),
        ("[cahce]", &[], ["line 1", "did you mean `cache`"]),
        ("[cache]\nsave_after = 5", &[], ["line 2", "like \"500ms\""]),
        ("[cache]\ndisk = 'lots'", &[], ["line 2", "not a size"]),
        ("[cache]\ndisk = 1 GB", &[], ["line 2", ""]),
        ("[[backends]]\nurl = 'ftp://x'", &[], ["line 2", "not an engine's URL"]),
        ("[[backends]]\nurl = 'x'\nkind = 'generik'", &[], ["line 3", "did you mean `generic`"]),
        ("", &["cache.dsk=1GB"], ["--set cache.dsk", "did you mean `disk`"]),
        ("", &["server.retention=0"], ["--set server.retention", "leave it out"]),
        ("", &["server.engine_timeout=0"], ["--set server.engine_timeout", "leave it out"]),
        ("", &["server.max_body=0"], ["--set server.max_body", "every request"]),
        ("[server]\nallowed_hosts = ['http://box.lan']", &[], ["line 2", "plain name"]),
        ("[server]\nallowed_origins = ['localhost:3000']", &[], ["line 2", "with its scheme"]),
        ("[keys.a]\nkey = 12e34", &[], ["line 2", "in quotes"]),
        ("", &["cache.disk"], ["--set cache.disk", "KEY=VALUE"]),
    ] {
        let message = refusal(text, overrides);
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    }
}

#[test]
fn a_key_in_the_wrong_place_is_not_repeated() {
    for message in
        [refusal("[keys]\nanna = 'canary'", &[]), refusal("", &["keys=canary"]), refusal("[keys.a]\nkey = canary", &[])]
    {
        assert!(!message.contains("canary"), "{message}");
    }
}

#[test]
fn an_override_wins_over_the_file() {
    let overrides = ["cache.save_after=5 minutes".into(), "backends.0.kind=generic".into()];
    let config =
        parse("", "\u{feff}[cache]\r\nsave_after = '1s'\r\ndisk = 7\r\n[[backends]]\r\nurl = 'x'", &overrides).unwrap();
    assert_eq!((config.cache.save_after, config.cache.disk), (Span::seconds(300), Size(7)));
    assert_eq!(config.backends[0].kind, Some(Kind::Generic));
}

#[test]
fn a_key_that_looks_like_a_number_keeps_its_spelling() {
    assert_eq!(parse("", "", &["keys.a.key=12e34".into()]).unwrap().keys["a"].key.0, "12e34");
}

#[test]
fn urls_are_taken_as_people_write_them() {
    for text in ["localhost:8080", "http://localhost:8080/", "http://localhost:8080/v1", " localhost:8080/v1/ "] {
        assert_eq!(text.parse::<BaseUrl>().unwrap().join("/props"), "http://localhost:8080/props");
    }
    assert_eq!("8080".parse::<BaseUrl>().unwrap().name(), "127.0.0.1:8080");
    assert_eq!("https://box/llm/v1".parse::<BaseUrl>().unwrap().name(), "box/llm");
}
