//! Who may call which verb, and what the runtime is told of each verb and reply.

use super::*;
use crate::{
    AskId, Outcome,
    lifecycle::{GateWait, SeenEndings},
};

fn gate() -> Verb {
    Verb::WaitAtGate(GateWait { gate: "gate".into(), limit: None })
}

#[test]
fn only_a_live_turn_saves_reports_and_takes() {
    let mut core = Core::new(Limits::new());
    let stopping = core.run(Host, spec("a").command(["true"]));
    core.ok(Host, Verb::Cancel(stopping.agent));
    for verb in [
        Verb::Take(None),
        Verb::DismissChildMessages,
        Verb::AwaitArrival,
        Verb::ReadGroup { name: "group".into(), from: 0, needed: 1 },
        Verb::CancelGroup("group".into()),
        asking(None, Ask::confirm("ok?")),
        Verb::AwaitEnd("ask".into()),
        Verb::DropWait("ask".into()),
        nap(1),
        Verb::Save {
            name: "a".into(),
            what: Save::Round {
                round: 0,
                json: "1".into(),
                is_last: true,
                reads: Default::default(),
                usage: Default::default(),
                in_step: false,
            },
        },
        Verb::Note("1".into()),
        Verb::Transcribe("1".into()),
        Verb::WhereSaved,
        Verb::Say("hello".into()),
        Verb::Progress("half".into()),
        Verb::Emit(Vec::new()),
        Verb::CheckBudget,
        Verb::StatusOnReturn,
        Verb::Place { machine: None, checkout: None, workspace: None },
        Verb::Prepared,
        gate(),
    ] {
        for caller in [Host, Operator] {
            assert_eq!(core.refused(caller, verb.clone()), Error::not_allowed("only a turn can do this"), "{verb:?}");
        }
        assert_eq!(core.refused(stopping, verb), Error::TurnEnded);
    }
}

#[test]
fn a_turn_cannot_act_for_a_person() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    for verb in [Verb::Tell("hello".into()), Verb::Settle(WaitTimeout::Forever), Verb::Answer(AskId(1), json!(true))] {
        assert!(matches!(core.refused(root, verb), Error::NotAllowed { .. }));
    }
}

#[test]
fn a_program_that_is_being_stopped_still_reports_what_it_used() {
    let mut core = Core::new(Limits::new());
    let program = core.run(Host, spec("program").command(["true"]));
    let plain = core.run(Host, spec("plain"));
    core.ok(Operator, Verb::Cancel(core.root()));
    let usage = Usage::call(1, 2);
    core.ok(program, Verb::Use(usage));
    assert_eq!(core.refused(plain, Verb::Use(usage)), Error::TurnEnded);
    assert!(matches!(core.refused(Host, Verb::Use(usage)), Error::NotAllowed { .. }));
    core.exit(program, Exit::Killed);
    assert_eq!(core.refused(program, Verb::Use(usage)), Error::TurnEnded);
    assert_eq!(core.state.usage(), usage);
}

#[test]
fn only_an_operator_reaches_past_its_own_children() {
    let mut core = Core::new(Limits::new());
    let lead = core.run(Host, spec("lead"));
    let id = core.spawn(lead, spec("a"));
    for verb in [Verb::Status(id), send(id, "more"), Verb::Cancel(id), Verb::Close(id)] {
        assert_eq!(core.refused(Host, verb.clone()), Error::NotAChild { id, caller: core.root() });
        core.ok(Operator, verb);
    }
    assert_eq!(core.status(id), Status::Closed);
}

#[test]
fn the_table_says_how_each_verb_blocks() {
    let forever = Some(WaitTimeout::Forever);
    for (verb, timeout, lends_slot, allows_parking) in [
        (Verb::List, None, false, false),
        (Verb::Finish(json!(1)), None, false, false),
        (wait(Wait::all()), Some(WaitTimeout::Default), true, false),
        (wait(Wait::all().timeout(ms(0))), Some(WaitTimeout::Millis(0)), false, false),
        (Verb::Recv(WaitTimeout::Millis(1), None), Some(WaitTimeout::Millis(1)), true, false),
        (Verb::NextEnding(Reading::INBOX), forever, true, false),
        (Verb::AwaitEnd("ask".into()), forever, true, true),
        (gate(), forever, true, true),
        (Verb::AwaitArrival, forever, false, true),
    ] {
        let blocking = verb.rules().blocking;
        let found = (blocking.timeout(), verb.may_block(), blocking.allows_parking());
        assert_eq!(found, (timeout, lends_slot, allows_parking), "{verb:?}");
    }
}

#[test]
fn a_sharing_host_names_itself_when_it_gives_work_or_waits_for_it() {
    let id = AgentId::generate();
    for verb in [spawn(spec("a")), send(id, "more"), retry(id), wait(Wait::any())] {
        assert!(verb.names_its_host(), "{verb:?}");
    }
    for verb in [Verb::Cancel(id), Verb::List, Verb::Tell("hello".into())] {
        assert!(!verb.names_its_host(), "{verb:?}");
    }
}

#[test]
fn a_call_gets_a_receipt_only_if_a_repeat_would_be_given_something_else() {
    let recv = Verb::Recv(WaitTimeout::Forever, None);
    for mut verb in [wait(Wait::any()), Verb::NextEnding(Reading::INBOX), recv, Verb::Take(None)] {
        *verb.receipt_mut().unwrap() = Some(7);
        assert_eq!(verb.receipt_mut(), Some(&mut Some(7)));
    }
    for mut verb in [wait(Wait::all()), wait(Wait::any().ids([AgentId::generate()])), Verb::List] {
        assert!(verb.receipt_mut().is_none(), "{verb:?}");
    }
    for mut verb in [wait(Wait::any()), Verb::NextEnding(Reading::INBOX)] {
        verb.look_on(SeenEndings::default());
        assert_eq!(verb.receipt_mut(), None, "an onlooker takes nothing");
    }
}

#[test]
fn a_later_try_of_a_wait_can_be_given_a_shorter_timeout() {
    for mut verb in [wait(Wait::all()), Verb::Recv(WaitTimeout::Forever, None), Verb::Settle(WaitTimeout::Default)] {
        verb.set_timeout(5);
        assert_eq!(verb.rules().blocking.timeout(), Some(WaitTimeout::Millis(5)));
    }
}

#[test]
fn a_reply_is_read_only_as_what_it_is() {
    let mut core = Core::new(Limits::new());
    let run = core.run(Host, spec("a"));
    assert_eq!(core.ok(Host, Verb::Status(run.agent)).child(), Ok(core.child(run.agent)));
    assert_eq!(core.ok(Host, send(run.agent, "more")).status(), Ok(Status::Running));
    let stretches = core.ok(run, Verb::WhereSaved).stretches().unwrap();
    assert_eq!(Vec::from_iter(stretches.into_iter().flatten()), [1, 2, 3]);
    let taken = core.ok(run, Verb::Take(Some(1)));
    assert!(taken.used_receipt());
    assert_eq!(texts(&taken.messages().unwrap()), ["more"]);
    assert!(!core.ok(run, Verb::Take(Some(2))).used_receipt());

    assert!(!Reply::Done.used_receipt());
    assert_eq!(Reply::Done.status(), Err(Reply::mismatch()));
    assert_eq!(Reply::Done.messages(), Err(Reply::mismatch()));
    assert_eq!(Reply::Done.asks(), Err(Reply::mismatch()));
    assert_eq!(Reply::Done.stretches(), Err(Reply::mismatch()));
    assert_eq!(Reply::of_children(Vec::new()).child(), Err(Reply::mismatch()));
}

#[test]
fn an_outcome_says_how_many_more_endings_there_are() {
    let mut core = Core::new(Limits::new());
    let [first, _, _] = [(); 3].map(|()| core.completed(Host));
    let outcome = Outcome::from(core.select(Host, wait(Wait::any())));
    assert_eq!(outcome.children()[0].id(), first);
    assert_eq!(outcome.next_actions(), ["Wait again to get 2 more that ended."]);
}
