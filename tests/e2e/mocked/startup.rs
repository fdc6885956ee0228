//! What `serve` checks before it listens.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::harness::*;

#[tokio::test]
async fn a_mistake_in_the_settings_file_gets_its_line_and_a_suggestion() {
    let (home, engine) = (Home::new(), Port::reserve());
    let text = "[cache]\n\nsave_afer = '1m'";
    let file = home.write("named.toml", text);
    let refusal = home.refusal_to_serve(&["--backend", &engine.url(), "--config", &file]).await;
    assert_mentions(&refusal, &["named.toml, line 3", "did you mean `save_after`"]);
    home.configure(text);
    assert_mentions(&home.refusal_to_serve(&["--backend", &engine.url()]).await, &["keepwarm.toml, line 3"]);
    assert!(!home.data_dir().exists());
}

#[tokio::test]
async fn a_bad_flag_is_refused_with_its_cause() {
    let (home, engine) = (Home::new(), Port::reserve());
    let (url, missing) = (engine.url(), home.path("missing.toml"));
    for (args, parts) in [
        (["--set", "cache.dsk=1GB"], ["--set cache.dsk", "did you mean `disk`"]),
        (["--set", "cache.disk=lots"], ["--set cache.disk", "not a size"]),
        (["--set", "cache.disk"], ["--set cache.disk", "KEY=VALUE"]),
        (["--config", missing.to_str().unwrap()], ["cannot read", "missing.toml"]),
        (["--backend", "ftp://127.0.0.1"], ["ftp://127.0.0.1", "not an engine's URL"]),
        (["--backend", &url], [&engine.address().to_string(), "named twice"]),
        (["--", "--jinja"], ["llama-server", "need --model"]),
    ] {
        assert_mentions(&home.refusal_to_serve(&[&["--backend", &url][..], &args].concat()).await, &parts);
    }
}

#[tokio::test]
async fn a_model_that_cannot_be_run_is_refused_with_its_cause() {
    let home = Home::new();
    let (text, model) = (home.write("notes.txt", "Some notes"), home.write("model.gguf", "GGUF"));
    let (missing, program) = (format!("{model}.missing"), format!("engine.program={}", home.path("gone").display()));
    for (args, parts) in [
        (&["--model", &missing][..], ["cannot read the model", &missing]),
        (&["--model", &text], ["not a GGUF file", &text]),
        (&["--model", &model, "--", "--api-prefix", "/llm"], ["--api-prefix", "--backend"]),
        (&["--model", &model, "--set", &program], ["cannot run", "Install llama.cpp"]),
    ] {
        assert_mentions(&home.refusal_to_serve(args).await, &parts);
    }
}

#[tokio::test]
async fn the_example_settings_file_is_accepted() {
    let engine = Mock::start();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/config/keepwarm.toml");
    Proxy::start(&engine.url, &["--config", example]).await.chat(&hello(false)).await;
}

#[tokio::test]
async fn a_second_keepwarm_cannot_take_the_data_directory_or_the_port() {
    let engine = Mock::start();
    let proxy = Proxy::start(&engine.url, &[]).await;
    assert_mentions(&proxy.home.refusal_to_serve(&["--backend", &engine.url]).await, &["another keepwarm"]);

    let (home, taken) = (Home::new(), proxy.url.trim_start_matches("http://"));
    let refusal = home.run(&["serve", "--backend", &engine.url, "--listen", taken]).await.unwrap_err();
    assert_mentions(&refusal, &[taken, "--listen"]);
    proxy.chat(&hello(false)).await;
}

#[tokio::test]
async fn the_data_directory_is_made_private() {
    let (engine, home) = (Mock::start(), Home::new());
    let folder = home.data_dir();
    fs::create_dir(&folder).unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    let proxy = Proxy::start_in(home, &["--backend", &engine.url]).await;
    proxy.chat(&hello(false)).await;
    proxy.cli(&["ls"]).await;
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    for path in files.chain([folder]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[tokio::test]
async fn a_likely_slip_in_the_settings_is_told_by_serve_and_by_doctor() {
    let (engine, home) = (Mock::start(), Home::new());
    home.configure("server.retention = '3m'\ncache.disk = 64\nprefix.mode = 'Exact'\nwarming.duration = '2 Hours'");
    let readings = ["is read as 3 minutes", "cache.disk = 64 is read as 64 bytes"];
    assert_mentions(&home.ending(&["doctor", "--backend", &engine.url]).await.err, &readings);
    let log = Proxy::start_in(home, &["--backend", &engine.url]).await.log();
    assert_mentions(&log, &readings);
    assert_eq!(log.matches("is read as").count(), 2);
}
