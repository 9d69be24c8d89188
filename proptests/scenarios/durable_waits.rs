//! The races of the durable wait: what is recorded first wins, and nothing that loses is lost.

use super::*;
use crate::lifecycle::SignalCase;

fn lead() -> (Core, RunId) {
    Core::with_running_child(spec("a").escalate(), Limits::new())
}

/// A wait for an answer, a number under the name `paid`, a message, or 100 ms.
fn for_anything(name: &str) -> Verb {
    let request = WaitRequest {
        ask: Some(Ask::confirm("ok?")),
        in_place: false,
        time: Some(WaitTime::AfterMs(100)),
        signals: vec![SignalCase { name: "paid".into(), schema: json!({"type": "integer"}) }],
        message: true,
    };
    begin_wait(Some(name), request)
}

fn paid(to: RunId, value: serde_json::Value) -> Verb {
    Verb::Signal { to: to.agent, name: "paid".into(), value, key: None }
}

/// How the wait has ended, in a word.
fn winner(core: &mut Core, run: RunId, name: &str) -> String {
    match end_of_wait(core.call(run, for_anything(name))) {
        None => "open".into(),
        Some(WaitEnd::Time) => "time".into(),
        Some(WaitEnd::Dropped) => "dropped".into(),
        Some(WaitEnd::Answer { json, .. }) => format!("answer {json}"),
        Some(WaitEnd::Signal(signal)) => format!("signal {}", signal.json),
        Some(WaitEnd::WrongSignal { signal, .. }) => format!("wrong {}", signal.json),
        Some(WaitEnd::Message(message)) => format!("message {}", message.text()),
    }
}

#[test]
fn the_first_case_to_be_recorded_wins_and_the_others_stay_for_the_next_waits() {
    let (mut core, run) = lead();
    assert_eq!(winner(&mut core, run, "one"), "open");
    let ask = core.state.ask_ids().next().unwrap();
    core.ok(Host, paid(run, json!(1)));
    core.ok(Host, send(run.agent, "hello"));
    core.ok(Host, paid(run, json!(2)));
    assert!(matches!(core.refused(Host, Verb::Answer(ask, json!(true))), Error::Invalid { .. }));
    let winners = ["one", "two", "three", "four"].map(|name| winner(&mut core, run, name));
    assert_eq!(winners, ["signal 1", "message hello", "signal 2", "open"]);
}

#[test]
fn what_comes_after_the_deadline_loses_though_no_timer_has_fired() {
    let (mut core, run) = lead();
    winner(&mut core, run, "one");
    let ask = core.state.ask_ids().next().unwrap();
    core.now = at(100);
    let before_the_timer = core.refused(Operator, Verb::Answer(ask, json!(true)));
    assert!(before_the_timer.to_string().contains("its deadline passed"), "{before_the_timer}");
    core.ok(Operator, paid(run, json!(1)));
    assert_eq!(core.refused(Operator, Verb::Answer(ask, json!(true))), before_the_timer);
    assert_eq!(["one", "two"].map(|name| winner(&mut core, run, name)), ["time", "signal 1"]);
}

#[test]
fn a_dropped_wait_gives_back_what_it_took_in_its_old_place() {
    let (mut core, run) = lead();
    core.ok(Host, send(run.agent, "first"));
    core.ok(Host, paid(run, json!(1)));
    core.ok(Host, send(run.agent, "second"));
    for name in ["one", "two"] {
        winner(&mut core, run, name);
    }
    for name in ["two", "one", "never begun"] {
        core.ok(run, Verb::DropWait(name.into()));
        assert_eq!(winner(&mut core, run, name), "dropped");
    }
    let winners = ["a", "b", "c"].map(|name| winner(&mut core, run, name));
    assert_eq!(winners, ["message first", "signal 1", "message second"]);
}

#[test]
fn a_wait_that_is_open_when_its_runner_returns_takes_nothing_that_is_to_wake_the_turn() {
    let (mut core, run) = lead();
    let ask = core.ask(run, "which?");
    winner(&mut core, run, "left open");
    core.returns(run);
    assert_eq!(Vec::from_iter(core.state.ask_ids()), [ask]);

    core.ok(Host, Verb::Answer(ask, json!(true)));
    assert_eq!(core.reason(run.agent), Some(QueueReason::Slot));
    let next = core.start("a").run;
    assert_eq!(winner(&mut core, next, "left open"), "dropped");
    core.returns(next);
    assert_eq!(core.status(run.agent), Status::Completed);
}

#[test]
fn a_wrong_signal_is_refused_to_its_sender_or_else_told_to_the_lead_once() {
    let (mut core, run) = lead();
    core.ok(Host, paid(run, json!("early")));
    assert_eq!(["one", "two"].map(|name| winner(&mut core, run, name)), [r#"wrong "early""#, "open"]);
    assert!(matches!(core.refused(Host, paid(run, json!("late"))), Error::SchemaMismatch { .. }));

    let signals = vec![SignalCase { name: "paid".into(), schema: json!({"type": "string"}) }];
    let for_text = begin_wait(Some("text"), WaitRequest { signals, ..WaitRequest::default() });
    assert!(
        matches!(end_of_wait(core.call(run, for_text)), Some(WaitEnd::Signal(signal)) if signal.json == r#""early""#)
    );
}

#[test]
fn a_signal_wakes_a_parked_turn_whether_it_comes_before_the_exit_or_after() {
    for is_sent_first in [true, false] {
        let (mut core, run) = lead();
        winner(&mut core, run, "one");
        if is_sent_first {
            core.ok(Host, paid(run, json!(1)));
        }
        core.exit(run, parked_for(["one"]));
        if !is_sent_first {
            assert_eq!(core.reason(run.agent), Some(QueueReason::Ask));
            core.ok(Host, paid(run, json!(1)));
        }
        assert_eq!(core.reason(run.agent), Some(QueueReason::Slot));
    }
}

#[test]
fn unread_signals_have_a_limit_that_the_awaited_one_passes() {
    let (mut core, run) = Core::with_running_child(spec("a").escalate(), Limits::new().max_unread(1));
    let other = || Verb::Signal { to: run.agent, name: "other".into(), value: json!(1), key: None };
    core.ok(Host, other());
    assert_eq!(core.refused(Host, other()), over(Limit::MaxUnread, 1, 2));
    winner(&mut core, run, "one");
    core.ok(Host, paid(run, json!(1)));
    assert_eq!(winner(&mut core, run, "one"), "signal 1");
}

#[test]
fn a_blocked_turn_keeps_its_time_and_wakes_only_for_another_worker_that_has_its_runner() {
    let (mut core, run) = Core::with_running_child(spec("a").escalate().timeout(ms(1_000)), Limits::new());
    let blocked_on = core.state[core.index(run.agent)].runner().unwrap().worker;
    let child = core.run(run, spec("b"));
    winner(&mut core, run, "one");
    core.exit(run, Exit::Blocked("it differs".into()));
    core.tick(5_000);
    let other = WorkerId::generate();
    for worker in [worker_info(blocked_on, None), worker_info(other, Some("b"))] {
        core.decide(Command::TryOtherCode(worker.into()));
        assert_eq!((core.reason(run.agent), core.status(child.agent)), (Some(QueueReason::Blocked), Status::Running));
    }
    core.decide(Command::TryOtherCode(worker_info(other, Some("a")).into()));
    core.start("a");
    assert_eq!(core.deadline_ms(run.agent), Some(6_000));
}
