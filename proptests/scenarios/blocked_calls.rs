//! The timeouts of blocked calls, and the slots that they lend.

use super::*;

fn recv(timeout_ms: u64) -> Verb {
    Verb::Recv(WaitTimeout::Millis(timeout_ms), None)
}

fn running() -> (Core, RunId) {
    Core::with_running_child(spec("a"), Limits::new().wait_timeout(ms(700)))
}

#[test]
fn a_wait_returns_at_its_timeout_and_not_before() {
    let (mut core, run) = running();
    core.now = at(100);
    let call = core.block(Host, wait(Wait::all()));
    assert_eq!((core.next_timer_ms(), core.waiters.count_of(Index::ROOT)), (Some(800), 1));
    core.tick(799);
    core.assert_blocked(call);
    core.tick(800);
    assert_eq!(ids(&core.selection(call)), [run.agent]);
    assert_eq!((core.next_timer_ms(), core.waiters.count_of(Index::ROOT)), (Some(600_000), 0));
}

#[test]
fn time_on_the_way_counts_against_a_timeout_but_leaves_a_turn_two_seconds() {
    for (is_turn, timeout_ms, waited_ms, left_ms) in
        [(false, 5_000, 4_500, 500), (true, 5_000, 1_000, 4_000), (true, 5_000, 4_500, 2_000), (true, 300, 4_500, 300)]
    {
        let (mut core, run) = running();
        core.waited_ms = waited_ms;
        core.block(if is_turn { run.into() } else { Host }, recv(timeout_ms));
        assert_eq!(core.next_timer_ms(), Some(left_ms));
    }
}

#[test]
fn an_outage_is_added_to_a_turns_timeout_as_far_as_the_wait_overlapped_it() {
    for (from, to, expected) in [
        (1_200, 1_500, 2_300),
        (500, 1_500, 2_500),
        (1_999, 2_999, 3_000),
        (2_000, 3_000, 2_000),
        (1_500, 1_200, 2_000),
    ] {
        let (mut core, run) = running();
        core.now = at(1_000);
        let call = core.block(run, recv(1_000));
        core.waiters.stop_turns_clocks(at(from), at(to));
        assert_eq!(core.next_timer_ms(), Some(expected), "an outage from {from} to {to}");
        core.tick(expected);
        assert_eq!(core.answer(call), Ok(Reply::Messages(vec![])));
    }
}

#[test]
fn an_outage_does_not_lengthen_a_hosts_wait() {
    let (mut core, run) = running();
    core.block(Host, recv(1_000));
    core.block(run, Verb::Recv(WaitTimeout::Forever, None));
    assert!(!core.waiters.has_turns_timeout());
    core.waiters.stop_turns_clocks(at(0), at(500));
    assert_eq!(core.next_timer_ms(), Some(1_000));
    core.block(run, recv(1_000));
    assert!(core.waiters.has_turns_timeout());
    assert_eq!(core.waiters.count_of(core.index(run.agent)), 2);
}

#[test]
fn a_turn_that_only_listens_keeps_its_slot() {
    let (mut core, run) = running();
    let listening = core.block(run, Verb::AwaitArrival);
    assert_eq!(core.state.slots_taken(), 1);
    let waiting = core.block(run, recv(1_000));
    assert_eq!(core.state.slots_taken(), 0);
    core.decide(Command::Abandon(waiting.0));
    assert_eq!((core.answer(waiting), core.state.slots_taken()), (Ok(Reply::Done), 1));

    core.assert_blocked(listening);
    core.ok(Host, send(run.agent, "news"));
    assert_eq!(core.answer(listening), Ok(Reply::Done));
    assert_eq!(texts(&core.ok(run, recv(0)).messages().unwrap()), ["news"]);
}

#[test]
fn a_hosts_wait_does_not_keep_the_roots_turn_from_its_slot() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let settle = core.block(Host, Verb::Settle(WaitTimeout::Forever));
    assert_eq!(core.state.slots_taken(), 1);
    core.block(root, recv(10));
    core.tick(10);
    assert_eq!(core.state.slots_taken(), 1);
    core.assert_blocked(settle);
    core.returns(root);
    assert_eq!(core.selection(settle).children[0].status(), Status::Completed);
}

#[test]
fn a_clock_that_goes_back_does_not_take_the_history_with_it() {
    let (mut core, run) = running();
    core.now = at(500);
    core.ok(run, Verb::Progress("half".into()));
    core.now = at(100);
    let decision = core.host(send(run.agent, "news"));
    assert_eq!(decision.records[0].at(), at(500));
}

#[test]
fn a_decision_names_the_agents_whose_rows_it_changes() {
    let (mut core, run) = running();
    let index = core.index(run.agent);
    let mut changed = |verb| core.decide(Command::Act(run.into(), verb)).changed;
    assert_eq!(changed(Verb::Note("1".into())), []);
    assert_eq!(changed(Verb::Progress("half".into())), [index]);
    assert_eq!(core.host(Verb::Cancel(run.agent)).changed, [index]);
}
