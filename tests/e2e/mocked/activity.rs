//! `GET /keepwarm/v1/activity`.

use serde_json::{Value, json};

use crate::harness::{Mock, Proxy, delta, eventually, hello, read_to_end};

async fn stages(proxy: &Proxy) -> Vec<Value> {
    let listed = proxy.get("/keepwarm/v1/activity").await.ok().json;
    listed
        .as_array()
        .unwrap()
        .iter()
        .map(|work| json!([work["purpose"], work["stage"], work["conversation"]]))
        .collect()
}

#[tokio::test]
async fn a_request_is_listed_with_its_stage_until_it_ends() {
    let mock = Mock::start();
    let (proxy, mut inbox, body) = (Proxy::start(&mock.url, &[]).await, mock.take_over(), hello(true));
    assert_eq!(stages(&proxy).await, [] as [Value; 0]);

    let (response, feed) = tokio::join!(proxy.open(&body), async { inbox.next().await.stream() });
    let conversation = response.headers()["x-keepwarm-conversation"].to_str().unwrap().to_owned();
    assert_eq!(stages(&proxy).await, [json!(["client", "running", conversation])]);
    feed.send(delta("Good"));
    eventually("it is writing", async || stages(&proxy).await == [json!(["client", "writing", conversation])]).await;
    drop(feed);
    read_to_end(response).await;
    eventually("nothing is listed", async || stages(&proxy).await.is_empty()).await;
}
