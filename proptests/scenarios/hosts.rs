//! Several hosts on one root: whose child each agent is, and who is given its ending.

use super::*;
use crate::lifecycle::{WorkerInfo, host_queue_name, machine_queue_name};

fn host(number: u8) -> WorkerInfo {
    worker_info(WorkerId::from_bytes([10 + number; 16]), None)
}

fn from(host: WorkerInfo, verb: Verb) -> Verb {
    Verb::FromHost(host.into(), Box::new(verb))
}

fn spawned_by(core: &mut Core, host: WorkerInfo) -> AgentId {
    ids_in(core.ok(Host, from(host, spawn(spec("a")))))[0]
}

fn host_of(core: &Core, id: AgentId) -> Option<WorkerId> {
    core.state[core.index(id)].host()
}

#[test]
fn a_hosts_child_starts_only_in_that_host() {
    let mut core = Core::new(Limits::new());
    let id = spawned_by(&mut core, host(1));
    assert_eq!(core.state.startable_queues(), [host_queue_name("a", host(1).worker)]);
    assert!(core.state.needs_owner(), "somebody must notice if the host dies");
    assert_eq!(core.offer(host(2), 1), []);
    assert_eq!(core.offer(host(1), 1)[0].run.agent, id);
}

#[test]
fn a_child_that_its_host_cannot_run_is_anybodys() {
    let mut core = Core::new(Limits::new());
    let id = spawned_by(&mut core, worker_info(host(1).worker, Some("other")));
    assert_eq!(host_of(&core, id), None);
    assert!(!core.state.needs_owner());
    assert_eq!(core.start("a").run.agent, id);
    assert!(core.state.needs_owner());
}

#[test]
fn a_child_goes_to_the_host_that_last_gave_it_work() {
    let mut core = Core::new(Limits::new());
    let id = spawned_by(&mut core, host(1));
    core.ok(Host, from(host(1), send(id, "more")));
    assert!(!core.events.contains(&"hosted"));
    core.ok(Host, from(host(2), send(id, "more")));
    assert_eq!(host_of(&core, id), Some(host(2).worker));
    core.ok(Operator, send(id, "more"));
    assert_eq!(host_of(&core, id), Some(host(2).worker));
    core.ok(Host, Verb::Cancel(id));
    core.ok(Host, from(host(1), retry(id)));
    assert_eq!(host_of(&core, id), Some(host(1).worker));
    core.ok(Host, send(id, "more"));
    assert_eq!(host_of(&core, id), None);
}

#[test]
fn a_child_that_is_tied_to_a_machine_keeps_only_the_host_that_runs_it() {
    for (last_sender, expected) in [(host(1), Some(host(1).worker)), (host(2), None)] {
        let mut core = Core::new(Limits::new());
        let id = spawned_by(&mut core, host(1));
        let run = core.offer(host(1), 1)[0].run;
        core.ok(Host, from(last_sender, send(id, "more")));
        core.ok(run, Verb::Place { machine: Some("here".into()), checkout: None, workspace: None });
        assert_eq!(host_of(&core, id), expected);
    }
}

#[test]
fn a_child_that_is_tied_to_a_machine_starts_only_there() {
    let on = |machine: &str| WorkerInfo { machine: Some(machine.into()), ..host(1) };
    let mut core = Core::new(Limits::new());
    let run = core.run(Host, spec("a"));
    core.ok(run, Verb::Place { machine: Some("here".into()), checkout: None, workspace: None });
    core.returns(run);
    core.ok(Host, from(on("there"), send(run.agent, "more")));
    assert_eq!(core.state.startable_queues(), [machine_queue_name("a", "here")]);
    assert!(!core.state.needs_owner());
    assert_eq!(core.offer(on("there"), 1), []);
    assert_eq!(core.offer(WorkerInfo { runners: Some(vec!["b".into()]), ..on("here") }, 1), []);
    assert_eq!(core.offer(WorkerInfo { runners: Some(vec!["a".into()]), ..on("here") }, 1).len(), 1);
}

#[test]
fn a_dead_hosts_children_become_anybodys_unless_they_are_done_with() {
    let mut core = Core::new(Limits::new());
    let [read, unread, queued] = [(); 3].map(|()| spawned_by(&mut core, host(1)));
    let anothers = spawned_by(&mut core, host(2));
    core.ok(Host, Verb::Cancel(read));
    core.ok(Host, wait(one_ending()));
    core.ok(Host, Verb::Cancel(unread));
    core.crash(remote());
    core.assert_wrote_nothing();
    core.crash(host(1).worker);
    let hosts = [read, unread, queued, anothers].map(|id| host_of(&core, id));
    assert_eq!(hosts, [Some(host(1).worker), None, None, Some(host(2).worker)]);
}

#[test]
fn a_host_with_a_child_at_work_waits_for_that_child() {
    let mut core = Core::new(Limits::new());
    let own = spawned_by(&mut core, host(1));
    let anothers = spawned_by(&mut core, host(2));
    let call = core.block(Host, from(host(1), wait(one_ending())));
    core.ok(Host, Verb::Cancel(anothers));
    core.assert_blocked(call);
    core.ok(Host, Verb::Cancel(own));
    assert_eq!(ids(&core.selection(call)), [own]);
    assert_eq!(ids(&core.select(Host, from(host(2), wait(one_ending())))), [anothers]);
}

#[test]
fn a_host_gets_its_own_and_nobodys_endings_first_and_then_those_of_an_absent_host() {
    let mut core = Core::new(Limits::new());
    let anothers = spawned_by(&mut core, host(2));
    let own = spawned_by(&mut core, host(1));
    let nobodys = core.spawn(Host, spec("a"));
    core.ok(Operator, Verb::Cancel(core.root()));
    for (expected, more_endings) in [(vec![own], 1), (vec![nobodys], 0), (vec![anothers], 0), (vec![], 0)] {
        let selection = core.select(Host, from(host(1), wait(one_ending())));
        assert_eq!((ids(&selection), selection.more_endings), (expected, more_endings));
    }
}

#[test]
fn a_host_whose_own_children_have_all_ended_does_not_wait_for_anothers() {
    let mut core = Core::new(Limits::new());
    let own = spawned_by(&mut core, host(1));
    spawned_by(&mut core, host(2));
    core.ok(Host, Verb::Cancel(own));
    assert_eq!(ids(&core.select(Host, from(host(1), wait(Wait::count(2).only_ended())))), [own]);
}

#[test]
fn an_ending_is_kept_for_its_host_only_while_that_host_waits() {
    let mut core = Core::new(Limits::new());
    let [first, _] = [(); 2].map(|()| spawned_by(&mut core, host(2)));
    let its_hosts = core.block(Host, from(host(2), wait(Wait::count(2))));
    let anothers = core.block(Host, from(host(1), wait(one_ending())));
    core.ok(Host, Verb::Cancel(first));
    core.assert_blocked(anothers);
    core.decide(Command::Abandon(its_hosts.0));
    assert_eq!(core.answer(its_hosts), Ok(Reply::Done));
    assert_eq!(ids(&core.selection(anothers)), [first]);
}

#[test]
fn a_wait_for_all_shows_another_hosts_ending_and_leaves_it_unread() {
    let mut core = Core::new(Limits::new());
    let own = spawned_by(&mut core, host(1));
    let anothers = spawned_by(&mut core, host(2));
    core.ok(Operator, Verb::Cancel(core.root()));
    let selection = core.select(Host, from(host(1), wait(Wait { tells_novelty: true, ..Wait::all() })));
    assert_eq!(ids(&selection), [own, anothers]);
    assert_eq!(selection.novelty.unwrap().old, [(anothers, core.state.position() - 1)]);
    assert_eq!(ids(&core.select(Host, wait(Wait::count(2)))), [anothers]);
}
