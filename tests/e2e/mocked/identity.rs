//! Sessions that look alike stay apart.

use serde_json::{Value, json};

use crate::folds::assert_omits;
use crate::harness::*;

const SHOT: &str = "Name the file, then give the old lines and the new lines in a fenced block. Never give a whole file, \
                    and never more than one block at a time.";

fn on_branch(name: &str) -> Chat {
    let mut chat = Chat::new(1, 0);
    chat.messages[0]["content"] = format!("Current branch: {name}\n{}", "Keep each module small.\n".repeat(100)).into();
    chat
}

/// Gives the conversation, and what the engine got.
async fn say(proxy: &Proxy, engine: &Mock, chat: &mut Chat, text: &str) -> (String, String) {
    chat.messages.push(user(text));
    let answer = proxy.chat(&with_tools(chat.body())).await;
    chat.hear(&answer);
    (
        answer.header("x-keepwarm-conversation").into(),
        engine.chats().last().map(|seen| seen.json()).unwrap_or_default().to_string(),
    )
}

#[tokio::test]
async fn a_canned_exchange_or_an_equal_reply_joins_nothing_even_across_a_restart() {
    for canned in [vec![user("Show me the format."), assistant(SHOT)], Vec::new()] {
        let engine = Mock::start();
        let (mut proxy, mut seen) = (Proxy::start(&engine.url, &[]).await, Vec::new());
        let mut chats = ["secret-merger", "main"].map(on_branch);
        for chat in &mut chats {
            chat.messages.extend(canned.clone());
            engine.reply_next(&assistant(SHOT));
            seen.push(say(&proxy, &engine, chat, "Fix it.").await);
            proxy.get("/keepwarm/v1/stats").await.ok();
            proxy.restart().await;
        }
        for chat in &mut chats {
            seen.push(say(&proxy, &engine, chat, "Go on.").await);
        }
        assert!(seen[0].0 != seen[1].0 && seen[0].0 == seen[2].0 && seen[1].0 == seen[3].0);
        assert_omits(&(seen[1].1.clone() + &seen[3].1), &["secret-merger"]);
    }
}

#[tokio::test]
async fn sessions_that_open_with_one_command_keep_their_own_pins() {
    let engine = Mock::start();
    let (proxy, mut chats) = (Proxy::start(&engine.url, &[]).await, ["main", "main"].map(on_branch));
    let (first, _) = say(&proxy, &engine, &mut chats[0], "::pin Use tabs").await;
    proxy.post("/keepwarm/v1/conversations/latest/pin", &json!({"text": "Only for the first"})).await.ok();
    let (second, _) = say(&proxy, &engine, &mut chats[1], "::pin Use tabs").await;
    for (chat, (own, has_more)) in chats.iter_mut().zip([(first, true), (second, false)]) {
        let (conversation, sent) = say(&proxy, &engine, chat, "Go.").await;
        assert_eq!((conversation, sent.contains("Use tabs"), sent.contains("Only for")), (own, true, has_more));
    }
}

#[tokio::test]
async fn a_pasted_summary_brings_nothing_of_its_session() {
    let engine = Mock::start();
    let (proxy, mut chat) = (Proxy::start(&engine.url, &[]).await, on_branch("main"));
    for text in ["You must never edit vendor/zlib.", "::pin Deploy only on Tuesdays", "Go on with the work."] {
        say(&proxy, &engine, &mut chat, text).await;
    }
    let (own, _) = say(&proxy, &engine, &mut chat, "The last task.").await;
    let summary = proxy.chat(&Compactor::Codex.request(&chat.messages, 0)).await.content();
    let paste = async |earlier: &[Value]| {
        let mut other = on_branch("main");
        other.messages.extend_from_slice(earlier);
        for text in [&format!("Notes from yesterday:\n{summary}"), "And now?"] {
            let (conversation, sent) = say(&proxy, &engine, &mut other, text).await;
            assert!(
                conversation != own && sent.contains(&json!(other.messages[..other.messages.len() - 1]).to_string())
            );
        }
    };
    paste(&[]).await;
    chat.messages = Compactor::Codex.after(&chat.messages, 0, &summary);
    assert_eq!(say(&proxy, &engine, &mut chat, "Go on.").await.0, own);
    paste(&chat.messages[1..2]).await;
}
