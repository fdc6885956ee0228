use super::*;

const EXAMPLE: &str = include_str!("../../config/keepwarm.toml");

fn parse(name: &str, text: &str, overrides: &[String]) -> Result<Config, load::ConfigError> {
    load::parse(name, text, overrides).map(|(config, _)| config)
}

fn set(setting: &str) -> (Config, Vec<String>) {
    load::parse("", "[[backends]]\nurl = 'x'", &[setting.into()]).unwrap()
}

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
        ("[server]\nmax_queue = '12'", &[], ["line 2", "with no quotes"]),
        ("[cache]\ndisk = ' -1 GB'", &[], ["line 2", "not a size"]),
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

#[test]
fn times_and_sizes_are_taken_in_any_case_and_spacing() {
    const MONTH: u64 = 2_630_016;
    for (text, seconds) in [
        ("30 Days", 30 * 86_400),
        (" 2  HOURS ", 7200),
        ("1H30M", 5400),
        ("2000 Milliseconds", 2),
        ("3 MIN", 180),
        ("3m", 180),
        ("3M", 3 * MONTH),
        ("3 M", 3 * MONTH),
        ("3 Months", 3 * MONTH),
        ("3M 1D", 3 * MONTH + 86_400),
    ] {
        assert_eq!(text.parse(), Ok(Span::seconds(seconds)), "{text}");
    }
    for text in ["2GiB", " 2 gib ", "2\u{a0}GIB", " 2147483648 "] {
        assert_eq!(text.parse(), Ok(Size(2 << 30)), "{text}");
    }
}

#[test]
fn named_choices_are_taken_in_any_case_and_spacing() {
    let text = "prefix.mode = ' Exact'\ncompaction.strategy = 'WINDOW'\nmodels.m.prefix.mode = 'Steady'";
    let config = parse("", text, &[]).unwrap();
    assert_eq!((config.prefix.mode, config.compaction.strategy), (PrefixMode::Exact, Some(Strategy::Window)));
    assert_eq!(config.models["m"].prefix.mode, Some(PrefixMode::Steady));
    assert_eq!(set("backends.0.kind = Llama CPP").0.backends[0].kind, Some(Kind::Llama));
    assert!(!set("warming.enabled=False").0.warming.enabled);
    assert_eq!(set("warming.prompt=True").0.warming.prompt.unwrap(), "True");
}

#[test]
fn a_likely_slip_holds_and_is_said_in_words() {
    assert_eq!(set("server.retention=3m").0.server.retention, Some(Span::seconds(180)));
    for (setting, reading) in [
        ("server.retention=3m", "server.retention = \"3m\" is read as 3 minutes, which is very short"),
        ("cache.disk=64", "cache.disk = 64 is read as 64 bytes, as it has no unit"),
        ("cache.disk=68719476736", "64.0 GiB, as it has no unit"),
        ("cache.daily_writes=2 kB", "2000 bytes, which is very little"),
        ("warming.interval=5M", "5 months, which is very long"),
        ("files.wait=5ms", "5 milliseconds"),
        ("backends.0.ram_cache=8192", "backends.0.ram_cache = 8192 is read as 8192 bytes"),
        ("models.m.compaction.timeout=1M", "models.m.compaction.timeout = \"1M\" is read as 1 month,"),
    ] {
        let (_, said) = set(setting);
        assert!(said.len() == 1 && said[0].contains(reading), "{said:?}");
    }
    for setting in ["server.retention=3M", "cache.disk=0", "cache.save_after=0", "server.max_queue=1"] {
        assert_eq!(set(setting).1, [""; 0]);
    }
}

#[test]
fn every_time_and_size_has_a_usual_range_and_the_example_keeps_to_it() {
    let enabled = EXAMPLE.replace("\n#~ ", "\n");
    assert_eq!(load::parse("", &enabled, &[]).unwrap().1, [""; 0]);
    for (key, value) in enabled.lines().filter_map(|line| line.strip_suffix('"')?.split_once(" = \"")) {
        let is_measure = value.parse::<Span>().is_ok() || value.parse::<Size>().is_ok();
        assert_eq!(slips::usual(key).is_some(), is_measure, "{key}");
    }
}
