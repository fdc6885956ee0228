//! SIGTERM lets the requests in flight finish.

use rustix::process::Signal;

use super::*;

#[tokio::test]
async fn sigterm_lets_a_stream_and_a_compaction_finish_and_takes_nothing_new() {
    let engine = Mock::start();
    let (mut proxy, mut inbox) = (Proxy::start(&engine.url, SHORT_TAIL).await, engine.take_over());
    let streaming = proxy.begin(&hello(true));
    let feed = inbox.next().await.stream();
    feed.send(delta("Before, "));
    let mut chat = long_conversation(1);
    chat.messages.push(user("::compact"));
    let compacting = proxy.begin(&chat.body());
    let summary = inbox.next().await;

    proxy.signal(Signal::TERM);
    let address = proxy.url.trim_start_matches("http://").to_owned();
    eventually("connections are refused", async || tokio::net::TcpStream::connect(&address).await.is_err()).await;
    feed.send(delta("and after") + "data: [DONE]\n\n");
    drop(feed);
    assert_eq!(streaming.await.unwrap().ok().content(), "Before, and after");
    summary.answer(200, &completion(&[assistant("A migration failed, and was mended.")]));
    chat.hear(&compacting.await.unwrap().ok());
    assert!(proxy.exit().await.success());

    proxy.restart().await;
    assert_mentions(&say(&proxy, &mut chat, "::status").await, &["Folded: compaction"]);
    assert_eq!(proxy.cli_json(&["stats"]).await["outcomes"]["cancelled"], serde_json::Value::Null);
}

#[tokio::test]
async fn a_second_signal_does_not_wait() {
    let engine = Mock::start();
    let (mut proxy, mut inbox) = (Proxy::start(&engine.url, &[]).await, engine.take_over());
    let client = tokio::spawn(proxy.posting(CHAT, hello(false).to_string()).send());
    let _unanswered = inbox.next().await;
    proxy.signal(Signal::TERM);
    proxy.wait_for_log("signal again").await;
    proxy.terminate().await;
    assert!(client.await.unwrap().is_err());
}
