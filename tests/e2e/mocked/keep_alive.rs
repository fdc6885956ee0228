//! A stream that waits hears from keepwarm.

use serde_json::json;

use super::overflow::{too_long, words_for};
use crate::harness::*;

const OFTEN: &[&str] = &["--set", "server.keep_alive=10ms", "--set", "compaction.auto=false"];

fn beat(api: Api) -> &'static str {
    match api {
        Api::Chat => r#""choices":[{"index":0,"delta":{},"finish_reason":null}]"#,
        Api::Messages => "event: ping",
        Api::Responses => "event: response.in_progress",
    }
}

async fn waiting(api: Api, proxy: &Proxy) -> Listener {
    let mut listener = Listener::to(api.posting(proxy, &[user("Hello")], true)).await;
    listener.hear(beat(api), 3).await;
    listener
}

#[tokio::test]
async fn beats_come_before_the_engines_headers_and_after_them_but_never_inside_an_event() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, OFTEN).await, engine.take_over());
    for api in Api::ALL {
        let mut listener = waiting(api, &proxy).await;
        let headers = listener.response.headers();
        assert_eq!(headers["content-type"], "text/event-stream");
        assert!(headers.contains_key("x-keepwarm-node") && headers.contains_key("x-keepwarm-conversation"));

        let feed = inbox.next().await.stream();
        feed.send(delta("First"));
        listener.hear("First", 1).await;
        listener.hear(beat(api), 2).await;
        let second = delta("Second");
        feed.send(&second[..20]);
        // Several beats would fit into the time that another request takes to get its own.
        let other = waiting(api, &proxy).await;
        let exchange = inbox.next().await;
        drop(other);
        exchange.wait_for_hang_up().await;
        feed.send([&second[20..], "data: [DONE]\n\n"].concat());
        drop(feed);

        let heard = listener.finish().await;
        assert_mentions(&heard, &["Second", api.last_word()]);
        for data in heard.lines().filter_map(|line| line.strip_prefix("data: ")).filter(|data| *data != "[DONE]") {
            serde_json::from_str::<serde_json::Value>(data).unwrap();
        }
    }
}

#[tokio::test]
async fn what_comes_late_arrives_in_the_stream() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, OFTEN).await, engine.take_over());
    for api in Api::ALL {
        let busy = if api == Api::Messages { "overloaded_error" } else { "No room" };
        for (status, body, words) in [
            (400, too_long(), words_for(api)),
            (503, json!({"error": "No room"}), &[busy]),
            (200, completion(&[assistant("Not streamed")]), &["Not streamed"]),
        ] {
            let listener = waiting(api, &proxy).await;
            inbox.next().await.answer(status, &body);
            let heard = listener.finish().await;
            assert_mentions(&heard, words);
            assert_eq!(heard.contains(api.last_word()), status == 200, "{heard}");
        }
    }
}

#[tokio::test]
async fn a_request_that_is_not_streamed_keeps_its_status_however_long_it_waits() {
    let engine = Mock::start();
    let (proxy, mut inbox) = (Proxy::start(&engine.url, OFTEN).await, engine.take_over());
    let (client, exchange) = (proxy.begin(&hello(false)), inbox.next().await);
    waiting(Api::Chat, &proxy).await;
    exchange.answer(400, &too_long());
    assert_mentions(client.await.unwrap().error(400), &["maximum context length"]);
}
