//! Questions to a person: who may ask, how an ask ends, and whom it wakes.

use super::*;
use crate::{AskId, Outcome, Source};

fn asker(limits: Limits) -> (Core, RunId) {
    Core::with_running_child(spec("a").escalate(), limits)
}

fn open_ids(core: &Core) -> Vec<AskId> {
    core.state.ask_ids().collect()
}

fn heeding_asks_after(known: u64) -> Verb {
    wait(Wait { heeds_asks_after: Some(known), ..Wait::all() })
}

#[test]
fn a_child_asks_only_if_it_may_escalate() {
    let mut core = Core::new(Limits::new());
    let run = core.run(Host, spec("a"));
    assert!(matches!(core.refused(run, asking(None, Ask::confirm("ok?"))), Error::NotAllowed { .. }));
}

#[test]
fn the_same_question_is_asked_once_unless_it_has_a_name() {
    let (mut core, run) = asker(Limits::new());
    let named = core.ask_named(run, "name");
    let first = core.ask(run, "ok?");
    let other = core.ask(run, "sure?");
    assert_eq!([core.ask(run, "ok?"), core.ask_named(run, "name")], [first, named]);
    let expected = [(named, "ok?"), (first, "ok?"), (other, "sure?")].map(|(id, prompt)| (id, Ask::confirm(prompt)));
    assert_eq!(core.ok(Host, Verb::Asks).asks(), Ok(expected.into()));
}

#[test]
fn an_answer_must_fit_an_open_ask() {
    let (mut core, run) = asker(Limits::new().max_text_bytes(4));
    assert_eq!(core.refused(run, asking(None, Ask::confirm("sure?"))), over(Limit::MaxTextBytes, 4, 5));
    let id = core.ask(run, "ok?");
    assert!(matches!(core.refused(Host, Verb::Answer(id, json!(1))), Error::SchemaMismatch { .. }));
    assert_eq!(core.refused(Host, Verb::Answer(id, json!(false))), over(Limit::MaxTextBytes, 4, 5));
    core.ok(Host, Verb::Answer(id, json!(true)));
    assert!(matches!(core.refused(Host, Verb::Answer(id, json!(true))), Error::Invalid { .. }));
}

#[test]
fn a_turn_that_returns_with_a_question_open_is_run_again_with_the_answer() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let settle = core.block(Host, Verb::Settle(WaitTimeout::Forever));
    let id = core.ask(root, "ok?");
    core.returns(root);
    assert_eq!(core.selection(settle).children[0].reason(), Some(QueueReason::Ask));
    core.ok(Host, Verb::Answer(id, json!(true)));
    let request = core.start("root");
    assert_eq!((request.input[0].source(), texts(&request.input)), (Source::Answer(id), vec!["true"]));
    assert_eq!((request.turn, request.earlier_runs.unwrap().task), (TurnId(1), Some("task".into())));
}

#[test]
fn a_named_ask_does_not_keep_its_turn_open() {
    let (mut core, run) = asker(Limits::new());
    core.ask_named(run, "name");
    core.returns(run);
    assert_eq!((core.status(run.agent), open_ids(&core)), (Status::Completed, vec![]));
}

#[test]
fn a_named_ask_ends_with_its_answer_or_its_withdrawal() {
    let (mut core, run) = asker(Limits::new());
    let [answered, _] = ["one", "two"].map(|name| core.ask_named(run, name));
    let [one, two] = ["one", "two"].map(|name| core.block(run, Verb::AwaitEnd(name.into())));
    core.ok(Host, Verb::Answer(answered, json!(true)));
    assert_eq!(end_of_wait(core.answer(one)), Some(WaitEnd::Answer { json: "true".into(), why: None }));
    core.assert_blocked(two);
    core.ok(run, Verb::DropWait("two".into()));
    assert_eq!(end_of_wait(core.answer(two)), Some(WaitEnd::Dropped));
    core.ok(run, Verb::DropWait("two".into()));
    core.assert_wrote_nothing();
}

#[test]
fn an_ask_that_ended_with_its_run_is_not_waited_for() {
    let mut core = Core::new(Limits::new());
    let run = core.run(Host, spec("a").escalate().on_crash(crate::OnCrash::Resume));
    let request = WaitRequest { ask: Some(Ask::confirm("ok?")), in_place: true, ..WaitRequest::default() };
    core.ok(run, begin_wait(Some("name"), request));
    core.exit(run, Exit::Lost);
    assert_eq!(open_ids(&core), []);
    let run = core.start("a").run;
    assert_eq!(core.ok(run, Verb::AwaitEnd("name".into())), Reply::Done);
}

#[test]
fn each_ask_is_refused_at_its_own_timeout() {
    let (mut core, run) = asker(Limits::new().ask_timeout(ms(100)));
    let first = core.ask(run, "ok?");
    core.now = at(1);
    let second = core.ask(run, "sure?");
    core.tick(99);
    assert_eq!(open_ids(&core), [first, second]);
    core.tick(100);
    assert_eq!(open_ids(&core), [second]);
    assert_eq!(texts(&core.ok(run, Verb::Take(None)).messages().unwrap()), ["null"]);
}

#[test]
fn only_a_roots_plain_ask_outlasts_the_timeout() {
    let (mut core, root) = Core::with_running_root(Limits::new().ask_timeout(ms(100)));
    core.ask(root, "ok?");
    core.ask_named(root, "name");
    assert_eq!(Vec::from_iter(core.state.asks().iter().map(|ask| ask.until)), [None, Some(at(100))]);

    let (mut core, run) = asker(Limits::new());
    core.ask_named(run, "name");
    assert_eq!(core.state.asks()[0].until, None);
}

#[test]
fn a_new_ask_below_cuts_short_a_wait_that_heeds_asks() {
    let (mut core, lead) = asker(Limits::new());
    let child = core.run(lead, spec("b"));
    let plain = core.block(Host, wait(Wait::all()));
    let heeding = core.block(Host, heeding_asks_after(0));
    let id = core.ask(child, "ok?");
    core.assert_blocked(plain);
    let outcome = Outcome::from(core.selection(heeding));
    assert_eq!(Vec::from_iter(outcome.asks().iter().map(|ask| (ask.id, ask.agent))), [(id, child.agent)]);
    assert!(!outcome.was_interrupted());

    core.ok(Host, heeding_asks_after(id.0 - 1));
    core.block(Host, heeding_asks_after(id.0));
}

#[test]
fn a_wait_knows_nothing_of_its_own_agents_asks_or_of_a_siblings() {
    let (mut core, lead) = asker(Limits::new());
    let sibling = core.run(Host, spec("b").escalate());
    core.spawn(lead, spec("c"));
    core.ask(lead, "ok?");
    core.ask(sibling, "ok?");
    let call = core.block(lead, heeding_asks_after(0));
    core.tick(30_000);
    assert_eq!(core.selection(call).asks, []);
}
