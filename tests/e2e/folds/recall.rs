//! Getting at what a fold hides.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_search_finds_folded_messages_and_passes_them_on_by_appending() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, ["walrus", "b", "c", "d", "e"]).await;
    agent.command(&proxy, "::recall walrus", "nothing in this conversation is folded").await;
    agent.command(&proxy, "::compact", "Compacted").await;
    agent.say(&proxy, "Next.").await;
    let folded = scribe.messages();
    for words in ["penguin", "\"(NOT* -:"] {
        assert_mentions(&proxy.cli(&["recall", words]).await, &["Nothing was found"]);
    }
    let hit = proxy.cli_json(&["recall", "seen-walrus"]).await["passages"][0].take();
    let read = proxy.cli_json(&["recall", "--read", hit["handle"].as_str().unwrap()]).await;
    assert_eq!(read["passages"][0]["text"].as_str(), agent.chat.messages[3]["content"].as_str().map(str::trim));

    agent.command(&proxy, "::recall seen-walrus", "seen-walrus lorem").await;
    agent.say(&proxy, "Use that.").await;
    assert!(scribe.messages().starts_with(&folded));
    assert_mentions(last_text(scribe.prompts().last().unwrap()), &["seen-walrus lorem", "Use that."]);

    let mut other = Agent::new(2, 50);
    other.work(&proxy, 0..5).await;
    other.command(&proxy, "::compact", "Compacted").await;
    assert_mentions(&proxy.cli(&["recall", "walrus"]).await, &["Nothing was found"]);
}

#[tokio::test]
async fn the_handle_in_a_fold_reads_all_of_it_page_by_page() {
    let (_scribe, proxy, mut agent) = scene(&[]).await;
    let long: String = (0..6000).map(|number| format!("é{number}")).collect::<Vec<_>>().join(" ");
    agent.prepare("first");
    agent.call("read", &json!({}), &long);
    agent.finish(&proxy).await;
    proxy.cli(&["compact", "--strategy", "checkpoint"]).await;
    let text = folds(&proxy).await[0]["text"].as_str().unwrap().to_owned();
    let mut handle = text.split_once("--read ").unwrap().1.split('`').next().map(String::from);
    let (mut all, mut pages) = (String::new(), 0);
    while let Some(next) = handle {
        let page = proxy.cli_json(&["recall", "--read", &next]).await;
        all.extend(page["passages"].as_array().unwrap().iter().map(|passage| passage["text"].as_str().unwrap()));
        (handle, pages) = (page["more"].as_str().map(String::from), pages + 1);
    }
    assert!(pages >= 3 && all.contains("seen-first") && all.contains(&long), "{pages} pages");

    let node = status(&proxy).await["node"].as_str().unwrap().to_owned();
    for (bad, reason) in [("nonsense".into(), "not a handle"), (format!("{node}:0"), "numbered 1 to")] {
        assert_mentions(&proxy.try_cli(&["recall", "--read", &bad]).await.unwrap_err(), &[reason]);
    }
    for far in [format!("{node}:1-99"), format!("{node}:3-2")] {
        assert_mentions(&proxy.try_cli(&["recall", "--read", &far]).await.unwrap_err(), &["numbered 1 to"]);
    }
}

#[tokio::test]
async fn a_question_is_answered_once_from_the_unfolded_history_and_listed() {
    let (scribe, mut proxy, mut agent) = scene(&[]).await;
    agent.work(&proxy, 0..20).await;
    agent.work(&proxy, ["walrus"]).await;
    agent.work(&proxy, 20..40).await;
    agent.command(&proxy, "::compact", "Compacted").await;
    agent.say(&proxy, "Next.").await;
    let (folded, asked) = (scribe.messages(), scribe.consultations().len());
    let answer = format!("Digest {},", asked + 1);
    for _ in 0..2 {
        assert_mentions(&proxy.cli(&["recall", "--ask", "Which walrus?"]).await, &[&answer]);
    }
    assert_mentions(&texts(&scribe.consultations()[asked]), &["seen-walrus", "Which walrus?"]);
    proxy.restart().await;
    assert_mentions(&proxy.cli(&["recall", "--answers"]).await, &["Which walrus?", &answer]);
    agent.say(&proxy, "Next.").await;
    assert!(scribe.messages().starts_with(&folded) && scribe.overflows() == 0);
    assert_omits(&scribe.sees(), &["Which walrus?"]);
}

#[tokio::test]
async fn a_question_in_the_chat_is_passed_on_with_its_answer_and_asked_afresh_after_a_fold() {
    let (scribe, proxy, mut agent) = scene(&[]).await;
    agent.command(&proxy, "::recall --ask Who?", "nothing has been said").await;
    agent.work(&proxy, ["walrus", "b", "c", "d", "e"]).await;
    agent.command(&proxy, "::compact", "Compacted").await;
    agent.command(&proxy, "::recall penguin", "Nothing was found").await;
    agent.command(&proxy, "::recall --ask Which walrus?", "Digest 2,").await;
    assert_mentions(&scribe.was_asked(), &["seen-walrus", "Which walrus?"]);
    assert_omits(&scribe.was_asked(), &["::"]);
    agent.say(&proxy, "Use that.").await;
    assert_mentions(last_text(scribe.prompts().last().unwrap()), &["Digest 2,", "Use that."]);
    assert_omits(&scribe.sees(), &["penguin", "seen-walrus"]);

    agent.command(&proxy, "::compact", "Compacted").await;
    agent.command(&proxy, "::recall --ask Which walrus?", "Digest 4,").await;
    assert_mentions(&agent.command(&proxy, "::recall --answers", "Digest 2,").await, &["Digest 4,"]);
}
