//! What keepwarm learns of a template by having the engine render it.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs llama-server; run scripts/test"]
async fn each_habit_is_learnt_once_and_no_other_with_it() {
    let template = in_repository("scripts/templates/habits.jinja");
    let rig = Rig::start(Model::Dense, &["--chat-template-file", template.to_str().unwrap()], &[]).await;
    let cases = [
        ("none", ""),
        ("drops_reasoning", ": drops reasoning at a user message"),
        ("drops_empty_thinking", ": drops empty think blocks at a user message"),
        ("moves_tools", ": moves the tools"),
        ("alternates", ": wants roles to alternate"),
        ("refuses_late_system", ": refuses a late system message"),
        ("drops_late_system", ": displaces a late system message"),
    ];
    for (habit, _) in cases.iter().chain(&cases) {
        rig.proxy.chat(&with(Chat::new(1, 5).ask(5), "chat_template_kwargs", json!({"habit": habit}))).await;
    }
    let log = rig.proxy.log();
    let learnt: Vec<_> = log.lines().filter_map(|line| Some(line.split_once("the template's habits")?.1)).collect();
    assert_eq!(learnt, cases.map(|(_, words)| if words.is_empty() { ": none" } else { words }));
}
