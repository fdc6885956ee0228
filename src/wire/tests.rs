use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::seeded;

fn refusal(body: &[u8]) -> String {
    ChatRequest::parse(body.to_vec()).unwrap_err().to_string()
}

#[test]
fn a_bad_body_is_refused_with_its_cause() {
    for (body, cause) in [
        (&b""[..], "not valid JSON: EOF"),
        (b"{\"messages\":\n[{\"role\":\"user\"},]}", "line 2"),
        (br#"{"messages":[{"role":"user"}]} x"#, "trailing characters"),
        (b"{\"messages\":[{\"role\":\"\xff\"}]}", "invalid utf-8"),
        (b"[]", "must be a JSON object"),
        (b"{}", "`messages` must be an array of at least one"),
        (br#"{"messages":"hi"}"#, "`messages` must be an array"),
        (br#"{"messages":[{"role":"user"},["user"]]}"#, "messages[1] must be an object"),
        (br#"{"messages":[{"content":"hi"}]}"#, "messages[0] needs a `role`"),
        (br#"{"messages":[{"role":"user","content":7}]}"#, "messages[0] has a `content`"),
        (br#"{"messages":[{"role":"user"}],"stream":"yes"}"#, "`stream` must be true or false"),
    ] {
        assert!(refusal(body).contains(cause), "{}", refusal(body));
    }
}

#[test]
fn splicing_leaves_other_bytes_alone() {
    let body = r#" { "id_slot" : -1, "x": 1.10e0, "messages": [ {"role":"user"} ] } "#;
    let spliced = ChatRequest::parse(body).unwrap().with_fields(&[("id_slot", "2"), ("y", "true")]);
    assert_eq!(spliced, r#" { "id_slot" : 2, "x": 1.10e0, "messages": [ {"role":"user"} ],"y":true } "#);
}

#[test]
fn sampling_is_not_in_the_cache_key_but_unknown_options_are() {
    let with = |field: &str| ChatRequest::parse(json!({"messages": [{"role": "user"}], field: 1}).to_string()).unwrap();
    assert!(with("temperature").extends(&with("max_tokens")));
    assert!(!with("never_heard_of").extends(&with("max_tokens")));
}

#[test]
fn a_streamed_reply_is_put_together() {
    let mut reply = Reply::default();
    let call = |more: Value| json!({"tool_calls": [{"index": 0, "id": "c1", "function": more}]});
    for delta in [
        json!({"role": "assistant", "content": null}),
        json!({"reasoning_content": "h"}),
        json!({"reasoning_content": "m", "content": "ok"}),
        call(json!({"name": "read", "arguments": "{"})),
        call(json!({"arguments": "}"})),
    ] {
        reply.absorb(json!({"choices": [{"index": 0, "delta": delta}]}).to_string().as_bytes());
    }
    assert!(!reply.is_complete(1));
    reply
        .absorb(br#"{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}],"timings":{"cache_n":7,"prompt_n":3}}"#);
    assert!(reply.is_complete(1) && !reply.is_complete(2));
    assert_eq!((reply.counts.cached, reply.counts.prompt), (Some(7), Some(10)));
    let calls = json!([{"id": "c1", "function": {"name": "read", "arguments": "{}"}}]);
    assert_eq!(
        reply.messages(),
        [json!({"role": "assistant", "content": "ok", "reasoning_content": "hm", "tool_calls": calls})]
    );
}

proptest! {
    #![proptest_config(seeded::cases(256))]

    #[test]
    fn events_survive_any_chunking(
        events in prop::collection::vec(prop::collection::vec("[^\r\n]{0,12}", 1..3), 0..6),
        newline in prop::sample::select(vec!["\n", "\r\n", "\r"]),
        sizes in prop::collection::vec(0..9usize, 1..20),
    ) {
        let mut stream = String::new();
        for lines in &events {
            stream += &format!(": ping{newline}{newline}event: x{newline}");
            stream.extend(lines.iter().map(|line| format!("data: {line}{newline}")));
            stream += newline;
        }
        stream += "data: cut off";
        let (mut reader, mut seen, mut rest) = (EventReader::default(), Vec::new(), stream.as_bytes());
        for size in sizes.iter().chain([&1]).cycle() {
            let (chunk, after) = rest.split_at(rest.len().min(*size));
            reader.feed(chunk, |data| seen.push(String::from_utf8(data.to_vec()).unwrap()));
            rest = after;
            if rest.is_empty() {
                break;
            }
        }
        prop_assert_eq!(seen, events.iter().map(|lines| lines.join("\n")).collect::<Vec<_>>());
    }

    #[test]
    fn recognising_old_bytes_changes_nothing(
        bodies in prop::collection::vec((prop::collection::vec("[a\"é]{0,1}", 1..6), "[a-z]{0,3}", any::<bool>()), 1..8),
        damage in any::<prop::sample::Index>(),
    ) {
        let recents = Recents::default();
        let found = |request: &ChatRequest| format!("{:?}", (Vec::from_iter(request.fields()), request.messages()));
        for (texts, model, pretty) in bodies {
            let messages: Vec<_> = texts.iter().map(|text| json!({"role": "user", "content": text})).collect();
            let value = json!({"model": model, "messages": messages, "n": 1});
            let whole = if pretty { format!("{value:#}") } else { value.to_string() }.into_bytes();
            let mut damaged = whole.clone();
            damaged.remove(damage.index(whole.len()));
            for body in [whole, damaged] {
                let cold = ChatRequest::parse(body.clone());
                prop_assert!(cold.is_err() || serde_json::from_slice::<Value>(&body).is_ok());
                let (warm, cold) = (recents.parse(body.into()).map(|warm| found(&warm)), cold.map(|cold| found(&cold)));
                prop_assert_eq!(format!("{warm:?}"), format!("{cold:?}"));
            }
        }
    }
}
