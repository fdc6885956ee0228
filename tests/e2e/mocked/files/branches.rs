//! The model learns of a restore, and a rewind can be redone, whichever branch the client goes on with.

use super::*;

const PUT_BACK: &str = "put these files back to an earlier state: a, é (deleted)";

/// At the end of its work, with its last two edits rewound.
async fn rewound() -> Agent {
    let mut agent = Agent::watched(Home::new()).await;
    agent.work().await;
    agent.proxy.cli(&["rewind", "2", "--edits", "--yes"]).await;
    agent
}

#[track_caller]
fn assert_extends(later: &str, earlier: &str) {
    assert!(later.starts_with(earlier.strip_suffix(']').unwrap()), "{later}\n{earlier}");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_branch_without_the_fold_is_told_once_and_can_redo() {
    let changes: [fn(&mut Vec<Value>); 3] = [
        |messages| _ = messages.pop(),
        |messages| *messages.last_mut().unwrap() = user("Another prompt"),
        |messages| messages.truncate(6),
    ];
    for change in changes {
        let mut agent = rewound().await;
        change(&mut agent.messages);
        let first = agent.ask().await;
        assert_mentions(&first, &[PUT_BACK]);
        let roles: Vec<Value> = serde_json::from_str(&first).unwrap();
        assert!(roles.iter().map(|one| &one["role"]).eq(agent.messages[..roles.len()].iter().map(|one| &one["role"])));
        agent.proxy.terminate().await;
        agent.proxy.restart().await;
        let second = agent.go_on().await;
        assert_extends(&second, &first);
        assert_eq!(second.matches("<keepwarm>").count(), 1);

        agent.proxy.cli(&["redo"]).await;
        assert_eq!(agent.files(), "a=3\né=new\n");
        let third = agent.go_on().await;
        assert_extends(&third, &second);
        assert_mentions(&third, &["again as they were before it: a, é"]);
        assert_mentions(&agent.proxy.try_cli(&["redo"]).await.unwrap_err(), &["nothing to redo"]);
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_branch_with_the_fold_gets_no_note_and_loses_the_fold_by_a_redo_elsewhere() {
    let mut agent = rewound().await;
    let mut main = agent.messages.clone();
    agent.messages.truncate(4);
    agent.ask().await;
    std::mem::swap(&mut agent.messages, &mut main);
    let sent = agent.go_on().await;
    assert!(sent.contains("and so were the files") && !sent.contains("<keepwarm>"), "{sent}");
    std::mem::swap(&mut agent.messages, &mut main);
    agent.go_on().await;
    agent.proxy.cli(&["redo"]).await;
    agent.messages = main;
    let sent = agent.go_on().await;
    assert!(sent.contains("result of call_number_8") && !has_own_text(&sent), "{sent}");
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_rewritten_history_still_knows_of_the_rewind() {
    let mut agent = rewound().await;
    agent.messages[1] = user("Fix the shop, please");
    let sent = agent.go_on().await;
    assert!(sent.contains("and so were the files") != sent.contains(PUT_BACK), "{sent}");
    agent.proxy.cli(&["redo"]).await;
    assert_eq!(agent.files(), "a=3\né=new\n");
}

#[tokio::test]
#[ignore = "needs git"]
async fn steps_beyond_a_rewound_node_are_told_of_too() {
    let mut agent = Agent::watched(Home::new()).await;
    agent.work().await;
    let node = agent.steps("node").await.remove(2);
    agent.proxy.cli(&["rewind", "1", "--files", "--yes", node.as_str().unwrap()]).await;
    assert_mentions(agent.go_on().await.split_once("Go on").unwrap().1, &[PUT_BACK]);
}
