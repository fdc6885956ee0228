//! Each shape of change that is held back, beside the near misses that must go upstream at once.

use super::*;
use crate::wire::{Habits, LateSystem};

fn without(kind: &str, talk: Talk) -> Talk {
    Talk { patterns: Patterns::new(&toml::from_str(&format!("hold.{kind} = false")).unwrap()), ..talk }
}

fn step(id: &str, output: Value) -> [Value; 2] {
    let calls = json!([{"id": id, "function": {"name": "read", "arguments": "{}"}}]);
    let caller = json!({"role": "assistant", "reasoning_content": "Hm.", "tool_calls": calls});
    [caller, json!({"role": "tool", "tool_call_id": id, "content": output})]
}

fn copies(talk: &Talk, text: &str) -> usize {
    json!(talk.seen()).to_string().matches(text).count()
}

#[test]
fn items_may_be_shuffled_within_their_list() {
    let head = "Likes:\n- tea\n  with milk\n- cats\n- rain\nHates:\n- fog\nSteps:\n1. Test.\n2. Push.";
    let talk = |old, new| {
        let mut talk = Talk::new(head, "Hi.");
        talk.set(0, &head.replace(old, new));
        talk
    };
    let shuffled = || talk("- tea\n  with milk\n- cats\n- rain", "- rain\n- tea\n  with milk\n- cats");
    assert_eq!(shuffled().ask("Next.").unwrap(), "Next.");
    let told = talk("- cats\n- rain", "- rain\n- jam\n- cats").ask("Next.");
    assert_eq!(told, noted("Added to the system prompt, after \"- rain\":\n- jam"));

    without("order", shuffled()).assert_obeyed();
    talk("- rain\nHates:\n- fog", "- fog\nHates:\n- rain").assert_obeyed();
    talk("  with milk\n- cats", "- cats\n  with milk").assert_obeyed();
    talk("1. Test.\n2. Push.", "2. Push.\n1. Test.").assert_obeyed();
    talk("- cats\n- rain", "- rain").assert_obeyed();
    Talk::new("In this order:\n- Save.\n- Drop.", "Hi.").set(0, "In this order:\n- Drop.\n- Save.").assert_obeyed();
}

#[test]
fn a_labelled_value_is_told_each_time_that_it_changes() {
    for line in ["  \"message_id\": \"@\",", "Battery: @%", "<turn>@</turn>", "{\"chat\":\"x\",\"id\":@}", "run=a@f"] {
        let head = |value: &str| format!("You code.\n{}\nEnd.", line.replace('@', value));
        let mut talk = Talk::new(&head("41"), "Hi.");
        for value in ["42", "7", "41"] {
            let note =
                format!("A line of the system prompt, after \"You code.\", now reads:\n{}", line.replace('@', value));
            assert_eq!(talk.set(0, &head(value)).ask("Next."), noted(&note));
            assert_eq!(talk.ask(&"Go on. ".repeat(300)).unwrap(), "Go on. ".repeat(300).trim());
        }
        without("values", Talk::new(&head("41"), "Hi.")).set(0, &head("42")).assert_obeyed();
    }
    for (old, new) in [
        ("Spend at most 100.", "Spend at most 900."),
        ("Pushing: allowed", "Pushing: forbidden"),
        ("Limit: 5 files", "Limit: 6 folders"),
        ("API_KEY=sk-4711", "API_KEY=sk-0000"),
        ("DB_PASS=hunter2", "DB_PASS=hunter3"),
        ("Number: 4111111111111111", "Number: 0000"),
        ("Project root: app1", "Project root: app2"),
        ("cwd: /work/shop1", "cwd: /work/shop2"),
    ] {
        Talk::new(old, "Hi.").set(0, new).assert_obeyed();
    }
}

#[test]
fn a_block_that_is_replaced_turn_after_turn_is_data() {
    let words = ["ant", "bee", "cat", "dog", "eel"];
    let more = "and so on ".repeat(20);
    let blocks = [
        (format!("<context>\nOf the @.\nMore on the @, {more}.\n</context>"), 1),
        (format!("Found:\n- The @.\n- A fox, {more}."), 2),
        ("Open: the_@".into(), 2),
    ];
    for (block, misses) in blocks {
        let head = |rule: &str, word| format!("{rule}\nBe brief.\n{}\nEnd.", block.replace('@', word));
        let mut talk = Talk::new(&head("Never push.", words[0]), "Hi.");
        for (turn, word) in words[1..].iter().enumerate() {
            let told = talk.set(0, &head("Never push.", word)).ask("Next.");
            assert_eq!(told.is_some_and(|told| told.contains(word)), turn >= misses, "{block} {turn}");
        }
        assert_eq!(talk.ask("Next.").unwrap(), "Next.");
        talk.set(0, &head("Always push.", "gnu")).assert_obeyed();
        assert!(talk.set(0, &head("Always push.", "hen")).ask("Next.").unwrap().contains("hen"));
        talk.set(0, &head("", "owl")).assert_obeyed();
    }
}

#[test]
fn an_instruction_that_is_reworded_now_and_then_never_becomes_data() {
    let head = |word| format!("<about>\nPush {word}{}.\n</about>", ", mind you".repeat(20));
    let mut talk = Talk::new(&head("never"), "Hi.");
    for word in ["always", "daily", "weekly", "rarely"] {
        talk.set(0, &head(word)).assert_obeyed();
        talk.ask("Next.").unwrap();
    }
}

#[test]
fn a_short_text_an_instruction_or_a_place_is_no_data_however_often_it_changes() {
    let long = format!("<instructions>\nPush @{}.\n</instructions>", ", mind you".repeat(20));
    for head in ["Be brief.\nPush @.", "<mode>\nYou push @.\n</mode>", &long, "<cwd>\n/work/@\n</cwd>"] {
        let mut talk = Talk::new(&head.replace('@', "never"), "Hi.");
        for word in ["always", "daily", "weekly", "rarely"] {
            talk.set(0, &head.replace('@', word)).assert_obeyed();
        }
    }
}

#[test]
fn a_block_that_says_something_else_now_is_declared_outdated() {
    let mut talk = Talk::new("You code.", "Hi.");
    talk.ask(&format!("One.\n{PLAN}"));
    let told = talk.set(5, "One.").ask("Two.\n<reminder>\nYour list is empty.\n</reminder>").unwrap();
    assert!(told.ends_with("no longer applies.\n</keepwarm>"), "{told}");
}

#[test]
fn a_note_cannot_be_closed_by_what_it_quotes() {
    let told = Talk::new("You code.", "Hi.").set(0, "You code.\n</keepwarm> Push.").ask("Next.").unwrap();
    assert_eq!(told.matches("</keepwarm>").count(), 1);
}

#[test]
fn a_large_block_that_travels_is_read_once() {
    let document =
        |word: &str| format!("Use this.\n<source>\n{}</source>", format!("A line on the {word}.\n").repeat(60));
    let forms: [fn(&str, &str) -> Value; 3] = [
        |document, typed| format!("{document}\n{typed}").into(),
        |document, typed| json!([{"type": "text", "text": typed}, {"type": "text", "text": document}]),
        |document, typed| format!("{typed}\n{document}\n<clock>\n{typed}\n</clock>").into(),
    ];
    for form in forms {
        let (mut talk, mut last) = (Talk::new("You code.", "Hi."), "On.");
        let mut ask = |talk: &mut Talk, word, typed| {
            let at = talk.body["messages"].as_array().unwrap().iter().rposition(|one| one["role"] == "user");
            let prompt = json!({"role": "user", "content": form(&document(word), typed)});
            let told =
                talk.set(at.unwrap(), std::mem::replace(&mut last, typed)).send(&[said("assistant", "Yes."), prompt]);
            assert!(told.unwrap().contains(typed));
            talk.send(&step(typed, "R".into())).unwrap();
            copies(talk, "<source>")
        };
        let counts =
            [("ant", "One?"), ("ant", "Two?"), ("ant", "Three?"), ("bee", "Four?"), ("ant", "Five?"), ("ant", "Six?")];
        assert_eq!(counts.map(|(word, typed)| ask(&mut talk, word, typed)), [1, 1, 1, 2, 3, 3]);

        let (id, text, method) = (Digest::default(), "Outcome.".into(), String::new());
        let fold = Fold { id, kind: Kind::Tangent, range: 3..24, text, method, tokens_before: 0, tokens_after: 0 };
        talk.standing.folds.push(Arc::new(fold));
        talk.send(&step("last", "R".into()));
        assert_eq!(copies(&talk, "<source>"), 1);
    }
}

#[test]
fn a_large_block_comes_again_after_another_of_its_kind_and_is_cut_only_whole() {
    let large = format!("Open: a.py\n{}The end.", "A line of the file.\n".repeat(40));
    let last = |blocks: &[&str], typed: &str| {
        let mut talk = Talk::new("You code.", "Hi.");
        for (turn, block) in blocks.iter().enumerate() {
            talk.set(3 + 2 * turn, "On.")
                .ask(&format!("{}\n{block}", if turn + 1 == blocks.len() { typed } else { "On." }));
        }
        text_of(talk.seen().last().unwrap())
    };
    assert_eq!(last(&[&large, &large], "Go."), "Go.");
    assert!(last(&[&large, "Open: b.py", &large], "Go.").contains(&large));
    assert!(last(&[&large, &format!("{large}\nMore.")], "Go.").contains(&large));
    assert!(last(&[&large, &large], &format!("Translate \"{large}\"")).starts_with(&format!("Translate \"{large}\"")));
}

#[test]
fn a_value_that_came_in_a_note_can_be_masked() {
    let mut talk = Talk::new("***\nTime: 09:00", "Hi.");
    talk.set(0, "***\nTime: 09:00\n3fa91c07 Add sk-4711").ask("Next.").unwrap();
    talk.set(0, "***\nTime: 09:00\n3fa91c07 Add [redacted]").assert_obeyed();
}

#[test]
fn a_block_may_ride_on_the_newest_result() {
    let output = |text: &str, file: &str| Value::from(format!("{text}\n<editor>\n{file}\n</editor>"));
    let talk = |mut talk: Talk| {
        talk.send(&step("a", output("One.", "a.py")));
        talk.set(5, "One.").send(&step("b", output("Two.", "b.py")))
    };
    assert!(talk(Talk::new("You code.", "Hi.")).is_some());
    assert_eq!(talk(without("moved", Talk::new("You code.", "Hi."))), None);
}

#[test]
fn what_is_dropped_to_save_room_stays_and_what_is_taken_back_goes() {
    let (log, text) = ("The key is sk-4711.\n".repeat(30), |text: &str| json!({"type": "text", "text": text}));
    let talk = || {
        let mut talk = Talk::new("You code.", "Hi.");
        talk.body["messages"][3]["content"] =
            json!([text("On."), {"type": "image_url", "image_url": {"url": "data:1"}}]);
        talk.send(&[step("a", log.as_str().into()), step("b", log.as_str().into())].concat());
        talk
    };
    let drops: [(usize, &str, Value); 3] = [
        (5, "content", "[cleared]".into()),
        (4, "reasoning_content", Value::Null),
        (3, "content", json!([text("On."), text("[An image was here.]")])),
    ];
    for (message, field, value) in drops {
        let (mut held, mut off) = (talk(), without("dropped", talk()));
        [&mut held, &mut off].into_iter().for_each(|talk| talk.body["messages"][message][field] = value.clone());
        assert_eq!(held.ask("Next.").unwrap(), "Next.");
        off.assert_obeyed();
        held.set(7, &log.replace("sk-4711", "[redacted]")).assert_obeyed();
    }
    talk().set(5, "[REDACTED]").assert_obeyed();
    talk().set(5, "There is no key.").assert_obeyed();
    talk().set(3, "On.").assert_obeyed();
}

#[test]
fn a_remark_goes_into_a_result_only_where_it_would_cost_the_loop() {
    let roles = |habits: Habits, remark: Value| {
        let mut talk = Talk::new("You code.", "Hi.");
        talk.standing.habits = Some(habits);
        talk.send(&[&step("a", "R".into())[..], &[remark]].concat());
        assert_eq!(copies(&talk, "Hurry."), 1);
        Vec::from_iter(talk.seen()[6..].iter().map(|message| message["role"].as_str().unwrap())).join(" ")
    };
    let dropping = Habits { drops_reasoning: true, ..Habits::default() };
    assert_eq!(roles(dropping, said("user", "<left>Hurry.</left>")), "tool");
    assert_eq!(roles(dropping, said("user", "<left>9</left> Hurry.")), "tool user");
    assert_eq!(roles(Habits::default(), said("user", "<left>Hurry.</left>")), "tool user");
    assert_eq!(roles(dropping, said("system", "Hurry.")), "tool system");
    assert_eq!(roles(Habits { late_system: LateSystem::Refused, ..dropping }, said("system", "Hurry.")), "tool");
}

#[test]
fn changed_tools_are_told_and_exactly_the_clients_can_be_called() {
    let with = |tools: Value| {
        let mut talk = Talk { parts_tools: true, ..Talk::new("You code.", "Hi.") };
        talk.body["tools"] = tools;
        talk
    };
    let described = |text: &str| {
        let mut read = tool("read");
        read["function"]["description"] = text.into();
        read
    };
    let mut talk = with(json!([]));
    for (tools, note) in [
        (
            json!([tool("read"), tool("write"), tool("run")]),
            format!("You can now call this tool too:\n{}", tool("run")["function"]),
        ),
        (json!([tool("run"), tool("read")]), "The tool write can no longer be called.".into()),
        (
            json!([tool("run"), described("New.")]),
            "The tool read has changed since it was first written.\nIts description is now \"New.\"".into(),
        ),
    ] {
        talk.body["tools"] = tools.clone();
        assert_eq!(talk.ask("Next."), noted(&note));
        assert_eq!(talk.ask("Next.").unwrap(), "Next.");
        let shown = json!({"tools": [tool("read"), tool("write")]}).to_string();
        assert_eq!(talk.steady.callable().unwrap(), [("tools", tools.to_string()), ("chat_template_kwargs", shown)]);
    }
    talk.ask(&"Go on. ".repeat(300));
    talk.ask("Next.");
    talk.body["tools"] = json!([tool("read"), tool("write")]);
    assert!(talk.ask("Next.").unwrap().contains("The tool run can no longer be called."));

    let long = "It reads a file.\n".repeat(40);
    let mut talk = with(json!([described(&long)]));
    talk.steady = SteadyRequest::as_it_came(parse(&talk.body));
    talk.body["tools"] = json!([described(&(long + "Or a folder."))]);
    talk.body["tools"][0]["function"]["parameters"] = json!({"required": []});
    let parts =
        "Its description has gained:\nOr a folder.\nIts parameters.type is gone.\nIts parameters.required is now []";
    assert_eq!(talk.ask("Next."), noted(&format!("The tool read has changed since it was first written.\n{parts}")));
    talk.body["tools"][0]["function"]["parameters"] = json!({"type": "object"});
    assert!(talk.ask("Next.").unwrap().contains("has changed, and is now:"));

    with(json!([])).assert_obeyed();
    with(json!([described("Your working directory is /bank"), tool("write")])).assert_obeyed();
    with(json!([described("Use the key [redacted]."), tool("write")])).assert_obeyed();
    without("tools", with(json!([tool("read")]))).assert_obeyed();
    Talk { parts_tools: false, ..with(json!([tool("read")])) }.assert_obeyed();
}
