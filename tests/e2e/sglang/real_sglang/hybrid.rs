//! A hybrid model, which goes on only from a point where the server has kept its state.

use serde_json::json;

use super::{Server, usage};
use crate::harness::*;
use crate::sglang::{WARMING, keep, proxy_of};

const HEAD: usize = 1000;

pub async fn the_bare_server_reads_a_prefix_for_each_branch_and_each_touch(server: &Server) {
    let mut head = Chat::new(40, HEAD);
    let body = head.fork(0).ask(10);
    for body in [body.clone(), body, head.ask(10)] {
        assert!(usage(&server.chat(&with(body, "max_tokens", 0)).await).1 < 10);
    }
}

pub async fn a_kept_head_is_read_once_and_outlasts_the_conversations_under_it(server: &Server) {
    let proxy = proxy_of(&server.url, &[&WARMING[..], &["--set", "warming.interval=1s"]].concat()).await;
    let (mut head, before) = (Chat::new(41, HEAD), server.computed().await);
    keep(&proxy, &head).await;
    let mut chat = head.fork(0);
    for _ in 0..4 {
        let answer = proxy.chat(&chat.ask(20)).await;
        assert!(usage(&answer).1 >= HEAD);
        chat.hear(&answer);
    }
    assert!(usage(&server.chat(&head.fork(0).ask(20)).await).1 >= HEAD);
    proxy.wait_for_timer(6).await;
    let computed = server.computed().await - before;
    println!("a kept head of {HEAD} words, five turns of 20 and six touches: computed {computed}");
    assert!(computed < HEAD * 3 / 2);

    server.flush().await;
    proxy.wait_for_timer(4).await;
    assert!(usage(&server.chat(&head.ask(20)).await).1 >= HEAD);
}

pub async fn a_cold_request_is_read_once(server: &Server) {
    let (proxy, before) = (proxy_of(&server.url, &[]).await, server.computed().await);
    let (prompt, _) = usage(&proxy.chat(&Chat::new(42, HEAD).ask(10)).await);
    assert_eq!(server.computed().await - before, prompt);
}

pub async fn a_branch_point_is_read_once_however_often_it_is_used(server: &Server) {
    let proxy = proxy_of(&server.url, &[]).await;
    let conversation = proxy.chat(&Chat::new(43, HEAD).ask(10)).await.header("x-keepwarm-conversation").to_owned();
    server.flush().await;
    let before = server.computed().await;
    for asks in [["One", "Two"], ["Three", "Four"], ["Five", "Six"]] {
        proxy.post(&format!("/keepwarm/v1/nodes/{conversation}/branch"), &json!({"ask": asks})).await.ok();
    }
    let computed = server.computed().await - before;
    println!("three pairs of branches after {HEAD} words: computed {computed}");
    assert!((HEAD..HEAD * 12 / 10).contains(&computed));
}
