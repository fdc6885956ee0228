use serde_json::{Value, json};

use super::*;
use crate::wire::ChatRequest;

fn request(messages: &[Value]) -> ChatRequest {
    ChatRequest::parse(json!({"messages": messages}).to_string()).unwrap()
}

/// Each word is a message: `u1` is the person's, `a1` a reply, `c1` a call and `t1` its result.
fn history(words: &str) -> ChatRequest {
    let message = |word: &str| match &word[..1] {
        "u" => json!({"role": "user", "content": word}),
        "a" => json!({"role": "assistant", "content": word}),
        "c" => json!({"role": "assistant", "content": word, "tool_calls": [{"id": &word[1..2]}]}),
        _ => json!({"role": "tool", "tool_call_id": &word[1..2], "content": word}),
    };
    request(&words.split(' ').map(message).collect::<Vec<_>>())
}

#[test]
fn the_old_middle_goes_in_the_summarys_place() {
    for (old, new, expected) in [
        ("u1 a1 u2 c2", "u? aS c2 t2 u3", Some("u1 a1 u2 c2 t2 u3")),
        ("u1 c1 t1 c2 t2 c3", "u1 c1 t1 uS c3 t3", Some("u1 c1 t1 c2 t2 c3 t3")),
        ("u1 c1 t1 c2 t2 a3", "uS c2 t2blanked a3 u4", Some("u1 c1 t1 c2 t2blanked a3 u4")),
        ("u1 a1 u2 a2 u3 a3", "uS u2 a2 u9", Some("u1 a1 u2 a2 u9")),
        ("u1 a1 u2 a2", "uS u2", Some("u1 a1 u2 a2 u2")),
        ("u1 a1 u2", "uS u2", Some("u1 a1 u2")),
        ("u1 a1 u2 c2", "uS u3", Some("u1 a1 u2 c2 The u3")),
        ("u1 a1", "u1 a1 uS", None),
        ("u1 a1 u2 a2", "u9 c9 t9 uS u3", None),
    ] {
        let at = new.split(' ').position(|word| word.ends_with('S')).unwrap();
        let (old, new) = (history(old), history(new));
        let joined = Seam::find(old.history(), new.history(), at).map(|seam| {
            let joined = ChatRequest::parse(grafted(&new, (&old, &seam.middle), (&new, at))).unwrap();
            let first_word = |message| joined.text_of(message).split(' ').next().unwrap().to_owned();
            joined.history().iter().map(first_word).collect::<Vec<_>>().join(" ")
        });
        assert_eq!(joined.as_deref(), expected);
    }
}

#[test]
fn a_transcript_is_known_through_labels_quoting_and_cuts() {
    let arguments = json!({"path": "src/a.rs", "text": "fn main() {\n    run(\"all of it\");\n}"}).to_string();
    let leaf = request(&[
        json!({"role": "user", "content": "Add a main function to the crate"}),
        json!({"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "write", "arguments": arguments}}]}),
        json!({"role": "tool", "tool_call_id": "1", "content": "Wrote three lines to the file without trouble"}),
        json!({"role": "assistant", "content": "Now for the tests of it"}),
    ]);
    let unseen = |transcript: &str| {
        let system = json!({"role": "system", "content": "You are a context summarization agent."});
        let asked = json!({"role": "user", "content": format!("<conversation>\n{transcript}\n</conversation>")});
        let asked = Table::new(&[]).recognise(&request(&[system, asked])).unwrap();
        Quotation::of(&asked, &leaf, &[]).map(|quotation| quotation.unseen)
    };
    let transcript = format!(
        "[User]: Add a main function to the crate\n[Call]: write({arguments})\n[Result]: Wrote three lines to the file wit"
    );
    assert_eq!(unseen(&transcript).as_deref(), Some(""));
    let longer = format!("{transcript}\n[Assistant]: Now for the tests of it\n[Result]: 2 failed");
    assert_eq!(unseen(&longer).as_deref(), Some("[Result]: 2 failed"));
    assert_eq!(unseen(&transcript.replace("Add a main function to the crate", "Hurry")), None);
    assert_eq!(unseen(&transcript.replace("src/a.rs", "lib/other/b.py")), None);
}

#[test]
fn a_request_with_tools_or_no_transcript_asks_for_no_summary() {
    let asked = json!({"role": "user", "content": "You are performing a CONTEXT CHECKPOINT COMPACTION."});
    let messages = json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}, asked]);
    let is_known = |body: Value| Table::new(&[]).recognise(&ChatRequest::parse(body.to_string()).unwrap()).is_some();
    assert!(is_known(json!({"messages": messages, "tools": []})));
    assert!(!is_known(json!({"messages": messages, "tools": [{"type": "function"}]})));
    assert!(!is_known(json!({"messages": [{"role": "user", "content": "You are a context summarization agent."}]})));
}
