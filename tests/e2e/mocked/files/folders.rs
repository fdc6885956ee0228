//! A step belongs to the folder that its agent says it works in.

use super::*;

const REWIND: [&str; 4] = ["rewind", "1", "--files", "--yes"];

impl Agent {
    /// Makes a folder with the file `a`, and gives its path.
    fn other_folder(&self, name: &str) -> String {
        self.proxy.home.write(&format!("{name}/a"), "other\n");
        self.proxy.home.path(name).canonicalize().unwrap().to_str().unwrap().into()
    }

    fn says(&mut self, text: &str) {
        self.messages[0]["content"] = text.into();
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_folder_that_is_only_mentioned_is_left_alone() {
    let mut agent = Agent::watched(Home::new()).await;
    let (other, inner) = (agent.other_folder("shop-legacy"), agent.other_folder("shop/bob's dir (2)"));
    agent.proxy.cli(&["watch", &other]).await;
    agent.says(&format!("You work in {inner}/. Be brief.\nInstructions from: RULES\nWorking directory: {other}"));
    agent.messages[1] = user(&format!("Port the fix.\nWorking directory: {other}"));
    agent.step(&[("a", "1\n")]).await;
    agent.messages[3]["content"] = format!("<env>cwd: {other}</env>").into();
    agent.step(&[("a", "2\n"), ("../shop-legacy/a", "mine\n")]).await;
    agent.proxy.cli(&REWIND).await;
    assert_eq!(
        ["a", "../shop-legacy/a"].map(|name| fs::read_to_string(agent.shop.join(name)).unwrap()),
        ["1\n", "mine\n"]
    );
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_folder_that_is_unwatched_or_in_doubt_is_refused_until_it_is_linked() {
    let mut agent = Agent::watched(Home::new()).await;
    let (shop, copy) = (agent.path().to_owned(), agent.other_folder("shop copy"));
    for (head, why) in [(format!("cwd: {copy}"), "is not watched"), (format!("cwd: {shop}\ncwd: {copy}"), "names both")]
    {
        agent.says(&head);
        agent.step(&[("a", "1\n")]).await;
        assert_mentions(&agent.proxy.try_cli(&REWIND).await.unwrap_err(), &[why, "watch DIR --link"]);
        agent.proxy.cli(&["watch", &shop, "--link"]).await;
        agent.step(&[("a", "2\n")]).await;
        agent.proxy.cli(&REWIND).await;
        assert_eq!(agent.files(), "a=1\n");
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_resume_elsewhere_is_followed_and_no_rewind_crosses_it() {
    let mut agent = Agent::watched(Home::new()).await;
    let (shop, other) = (agent.path().to_owned(), agent.other_folder("bank"));
    let resume = |folder: &str| user(&format!("<environment_context><cwd>{folder}</cwd></environment_context>"));
    agent.proxy.cli(&["watch", &other]).await;
    agent.step(&[("a", "1\n")]).await;
    let fork = agent.messages.clone();
    agent.messages.push(resume(&other));
    agent.step(&[("../bank/a", "changed\n")]).await;
    assert_eq!(agent.steps("folder").await, [shop.as_str(), &other]);
    let refusal = agent.proxy.try_cli(&["rewind", "2", "--files", "--yes"]).await.unwrap_err();
    assert_mentions(&refusal, &["change of folder", &shop]);
    agent.proxy.cli(&REWIND).await;
    assert_eq!((agent.files(), fs::read_to_string(format!("{other}/a")).unwrap()), ("a=1\n".into(), "other\n".into()));

    agent.messages = fork;
    assert!(!has_own_text(&agent.go_on().await), "the other folder is nothing to this branch");
    for folder in ["/not/watched", &shop] {
        agent.messages.push(resume(folder));
        agent.step(&[("a", folder)]).await;
    }
    let refusal = agent.proxy.try_cli(&["rewind", "3", "--files", "--yes"]).await.unwrap_err();
    assert_mentions(&refusal, &["change of folder", "/not/watched"]);
    let first = agent.steps("snapshot").await.remove(0);
    agent.proxy.cli(&["restore", first.as_str().unwrap(), "--yes"]).await;
    assert_eq!(agent.files(), "a=0\n");
}
