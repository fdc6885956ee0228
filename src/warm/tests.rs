use std::sync::Arc;

use serde_json::{Value, json};

use super::*;

const TIMING: Timing = Timing { enabled: true, interval: 300.0, duration: 3600.0 };

fn request(messages: Value) -> Arc<ChatRequest> {
    Arc::new(ChatRequest::parse(json!({"messages": messages}).to_string()).unwrap())
}

fn talk(name: &str, used: Seconds) -> Line {
    let asked = request(json!([{"role": "user", "content": name.repeat(200)}]));
    Line::after(Digest::of(name), asked, &json!({"role": "assistant", "content": "done"}), used)
}

fn kept(name: &str) -> Line {
    let head = request(json!([{"role": "system", "content": name.repeat(200)}]));
    Line { id: Digest::of(name), is_kept: true, ..Line::of(head, 0.0) }
}

/// Runs the schedule up to `end`, and gives the times at which it warmed something.
fn run(schedule: &mut Schedule, end: Seconds, outcome: WarmOutcome) -> Vec<Seconds> {
    let mut times = Vec::new();
    while let Some(now) = schedule.next_due().filter(|due| *due <= end) {
        let task = schedule.take(now).unwrap();
        schedule.finish(&task, outcome, 0..0, now);
        times.push(now);
    }
    times
}

#[test]
fn a_conversation_is_read_ahead_then_refreshed_until_its_duration_ends() {
    let mut schedule = Schedule::new(TIMING);
    schedule.put(talk("a", 0.0), Cause::Ahead, 0.0);
    let times = run(&mut schedule, 86_400.0, WarmOutcome::Warm);
    assert_eq!((times[0], times[1], times.len()), (0.4, 300.4, 12));
    assert_eq!(schedule.next_due(), None);
}

#[test]
fn a_line_that_keeps_crashing_the_engine_is_left_to_the_timer() {
    let mut schedule = Schedule::new(TIMING);
    schedule.put(kept("head"), Cause::Timer, 0.0);
    let attempts = [1.0, 2.0, 3.0].map(|restart| {
        schedule.start_afresh(restart);
        run(&mut schedule, restart, WarmOutcome::Failed).len()
    });
    assert_eq!((attempts, schedule.next_due()), ([1, 1, 0], Some(302.0)));
    run(&mut schedule, 302.0, WarmOutcome::Warm);
    schedule.start_afresh(310.0);
    assert_eq!(schedule.next_due(), Some(310.0));
}

#[test]
fn a_loss_does_not_cut_short_the_quiet_time_after_a_client() {
    let mut schedule = Schedule::new(TIMING);
    schedule.put(kept("head"), Cause::Timer, 0.0);
    schedule.hold_off(10.0);
    schedule.start_afresh(10.1);
    assert!(schedule.take(10.1).is_none());
    assert_eq!(schedule.next_due(), Some(10.4));
}

#[test]
fn a_tool_call_is_read_ahead_only_once_it_has_gone_unanswered() {
    let mut schedule = Schedule::new(TIMING);
    let call = json!({"role": "assistant", "tool_calls": [{"id": "c"}]});
    schedule.put(Line::after(Digest::of("a"), talk("a", 0.0).request, &call, 0.0), Cause::Ahead, 0.0);
    assert_eq!(schedule.next_due(), Some(5.0));
}

#[test]
fn a_loss_warms_everything_at_once_in_order_of_value() {
    let mut schedule = Schedule::new(TIMING);
    for line in [talk("old", 1.0), kept("head"), talk("new", 3.0), talk("middle", 2.0)] {
        schedule.put(line, Cause::Timer, 3.0);
    }
    schedule.start_afresh(10.0);
    for (rank, name) in ["new", "head", "middle", "old"].into_iter().enumerate() {
        let task = schedule.take(10.0).unwrap();
        assert_eq!((task.line.id, task.spare.len(), task.cause), (Digest::of(name), rank, Cause::Loss));
        schedule.finish(&task, WarmOutcome::Warm, 0..0, 10.0);
    }
    assert!(schedule.take(10.0).is_none());
}

#[test]
fn a_line_that_does_not_fit_waits_an_interval_and_an_interrupted_one_a_moment() {
    let attempts = |outcome| {
        let mut schedule = Schedule::new(TIMING);
        schedule.put(kept("head"), Cause::Asked, 0.0);
        run(&mut schedule, 1.0, outcome).len()
    };
    assert_eq!((attempts(WarmOutcome::NoRoom), attempts(WarmOutcome::Interrupted)), (1, 2));
}

#[test]
fn after_a_suspend_kept_lines_are_warmed_once_and_expired_ones_not_at_all() {
    let mut schedule = Schedule::new(TIMING);
    schedule.put(talk("a", 0.0), Cause::Timer, 0.0);
    schedule.put(kept("head"), Cause::Timer, 0.0);
    let task = schedule.take(50_000.0).unwrap();
    assert_eq!((task.line.id, task.spare.len()), (Digest::of("head"), 0));
    schedule.finish(&task, WarmOutcome::Warm, 0..0, 50_000.0);
    assert_eq!(schedule.next_due(), Some(50_300.0));
}

#[test]
fn nothing_is_due_when_warming_is_off() {
    let mut schedule = Schedule::new(Timing { enabled: false, ..TIMING });
    schedule.put(talk("a", 0.0), Cause::Loss, 0.0);
    assert!(schedule.next_due().is_none() && schedule.take(1.0).is_none());
}

#[test]
fn many_conversations_do_not_push_out_a_kept_line() {
    let mut schedule = Schedule::new(TIMING);
    schedule.put(kept("head"), Cause::Timer, 0.0);
    (1..100).for_each(|n| schedule.put(talk(&n.to_string(), f64::from(n)), Cause::Timer, 0.0));
    assert_eq!(schedule.entries.len(), MOST_CONVERSATIONS + 1);
    assert_eq!(schedule.task(Digest::of("head"), Cause::Asked).unwrap().spare[0].id, Digest::of("99"));
}

#[test]
fn warmed_tokens_count_as_used_once_and_only_by_their_own_line() {
    let mut schedule = Schedule::new(TIMING);
    schedule.put(talk("a", 0.0), Cause::Loss, 0.0);
    let task = schedule.take(0.0).unwrap();
    schedule.finish(&task, WarmOutcome::Warm, 100..1000, 0.0);
    let mut claim = |name: &str, cached| schedule.claim(Digest::of(name), &talk(name, 0.0).request, cached);
    assert_eq!([claim("b", 900), claim("a", 900), claim("a", 900)], [0, 800, 0]);
}

#[test]
fn a_reply_is_expected_back_as_the_client_echoed_the_last() {
    let reply = json!({"role": "assistant", "content": null, "reasoning_content": "hm"});
    let expected = |echoed: Value| {
        let line =
            Line::after(Digest::of(""), request(json!([{"role": "user"}, echoed, {"role": "user"}])), &reply, 0.0);
        line.prompt.expected.clone().unwrap().remove(0)
    };
    assert!(expected(reply.clone()).contains("hm"));
    assert_eq!(expected(json!({"role": "assistant", "content": "x"})), r#"{"role":"assistant","content":""}"#);
}
