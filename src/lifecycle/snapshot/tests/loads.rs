//! Each command and each record loads the parts that it needs, and no others.

use super::stored::{NOTHING, Snapshot, at_rest, flat, nested};
use crate::{
    Input, Limits, Spawn, Status, Usage, Wait,
    id::RunId,
    lifecycle::{
        apply::tests::tree::{NewChild, ROOT, Tree, id, sent},
        calls::{Caller, Command, LateResults, Open, Reading, Verb},
        events::Event,
        questions::SeenEndings,
        state::{Index, Part},
    },
};

fn for_command(tree: &Tree, command: &Command) -> Vec<u32> {
    Snapshot::of(tree).loads_agents(|state| state.wanted_to_decide(command))
}

fn for_host(tree: &Tree, verb: Verb) -> Vec<u32> {
    for_command(tree, &Command::Act(Caller::Host, verb))
}

fn for_event(tree: &Tree, agent: u32, event: Event) -> Vec<u32> {
    let record = tree.record(agent, event);
    Snapshot::of(tree).loads_agents(|state| state.wanted_to_apply(&record))
}

fn spawn(request: Spawn) -> Verb {
    Verb::Spawn { requests: vec![request], types: Vec::new() }
}

#[test]
fn a_named_agent_comes_with_its_ancestors() {
    let tree = nested();
    assert_eq!(for_host(&tree, Verb::Status(id(1))), NOTHING);
    assert_eq!(for_host(&tree, Verb::Status(id(6))), [3]);
    assert_eq!(for_host(&tree, Verb::Cancel(id(7))), [3]);
    assert_eq!(for_host(&tree, Verb::Status(id(9))), [1, 2, 4]);
    assert_eq!(for_host(&tree, Verb::Send { to: id(5), input: Input::new("hi") }), [1, 2]);
    assert_eq!(for_host(&tree, spawn(Spawn::new("worker", ""))), NOTHING);
    assert_eq!(for_host(&tree, spawn(Spawn::new("worker", "").replacing(id(6)))), [3]);
    assert_eq!(Snapshot::of(&tree).loads_agents(|state| state.wanted_to_show(id(4))), [1, 2]);
    let late = LateResults {
        agent: id(6),
        start: None,
        output: None,
        stderr: None,
        workspace: None,
        put_away: false,
        usage: Default::default(),
    };
    assert_eq!(for_command(&tree, &Command::HandIn(Box::new(late))), [3]);
    assert_eq!(for_event(&tree, 5, sent("hi")), [1, 2]);

    let spawned = tree.first_record(Some(6), tree.spawned(NewChild::default()));
    assert_eq!(Snapshot::of(&tree).loads_agents(|state| state.wanted_to_apply(&spawned)), [3]);
}

#[test]
fn an_unknown_id_loads_just_the_children_that_its_refusal_suggests() {
    let tree = at_rest(Tree::new(), &[ROOT; 25]);
    assert_eq!(for_host(&tree, Verb::Status(id(99))), Vec::from_iter(3..12), "agents 6 to 25");
    assert_eq!(Snapshot::of(&tree).loads_agents(|state| state.wanted_to_show(id(99))), NOTHING);
    let first_round = Snapshot::of(&tree).state.wanted_to_decide(&Command::Act(Caller::Host, Verb::Status(id(99))));
    assert_eq!(first_round.len(), 1, "nobody knows how many children an unloaded part has");
}

#[test]
fn a_list_loads_the_children_and_a_wait_those_that_it_selects() {
    let tree = nested();
    let wait = |wait| for_host(&tree, Verb::Wait(wait, Reading::INBOX));
    assert_eq!(for_host(&tree, Verb::List), [1, 3]);
    assert_eq!(Snapshot::of(&tree).loads_agents(|state| state.wanted_to_list(id(2))), [1, 2]);
    assert_eq!(wait(Wait::all()), [1, 3]);
    assert_eq!(wait(Wait::all().ids([id(7), id(1)])), [3]);
    assert_eq!(wait(Wait::any()), NOTHING);
    assert_eq!(wait(Wait { tells_novelty: true, ..Wait::any() }), [1, 3], "the last that were delivered");
}

#[test]
fn a_turn_loads_its_own_children_unless_it_has_ended() {
    let mut tree = nested();
    tree.start(2);
    let run = tree.state.run_id(Index(2)).unwrap();
    assert_eq!(for_command(&tree, &Command::Act(Caller::Turn(run), Verb::List)), [2]);
    assert_eq!(for_command(&tree, &Command::Act(Caller::Turn(run), Verb::Finish(1.into()))), [2, 4]);
    assert_eq!(for_command(&tree, &Command::Act(Caller::Turn(RunId { start: 1, ..run }), Verb::List)), NOTHING);
}

#[test]
fn a_close_loads_what_is_open_below() {
    let mut tree = nested();
    assert_eq!(for_host(&tree, Verb::Close(id(2))), [1, 2, 4]);
    tree.emit(8, Event::Closed { ending: None });
    tree.emit(9, Event::Closed { ending: None });
    assert_eq!(for_host(&tree, Verb::Close(id(2))), [1, 2]);
}

#[test]
fn a_retry_loads_the_children_of_each_unfinished_turn() {
    let mut tree = nested();
    assert_eq!(for_host(&tree, Verb::PlanRetry(id(2))), [1, 2]);
    assert_eq!(for_event(&tree, 2, Event::Retried {}), [1, 2]);
    tree.settle(4, Status::Failed);
    assert_eq!(for_host(&tree, Verb::PlanRetry(id(2))), [4], "an agent in trouble stays loaded");
}

#[test]
fn a_host_loads_an_earlier_ending_only_to_read_it() {
    let mut tree = flat();
    let earlier = [2, 6].map(|child| {
        let earlier = tree.end(child, Status::Completed);
        tree.settle(child, Status::Completed);
        earlier
    });
    assert_eq!(for_command(&tree, &Command::Tick), NOTHING);
    assert_eq!(for_host(&tree, Verb::NextEnding(Reading::INBOX)), [1]);
    assert_eq!(for_host(&tree, Verb::Take(None)), [1, 3]);
    assert_eq!(
        for_event(&tree, ROOT, Event::Delivered { messages: vec![earlier[1]], group: None, key: None, receipt: None }),
        [3]
    );
    assert_eq!(for_event(&tree, 4, Event::Withdrawn { messages: Vec::new() }), [2]);
}

#[test]
fn an_onlooker_loads_the_endings_that_it_has_not_seen() {
    let mut tree = at_rest(Tree::with_runner(), &[ROOT; 9]);
    let seen = SeenEndings::like_the_runners(&tree.state);
    tree.settle(4, Status::Completed);
    assert_eq!(for_host(&tree, Verb::NextEnding(Reading::LookingOn(seen.clone()))), [2]);
    assert_eq!(for_host(&tree, Verb::Wait(Wait::any(), Reading::LookingOn(seen))), [2]);
}

#[test]
fn a_key_loads_its_part_and_the_agent_that_it_was_used_for() {
    let mut tree = nested();
    tree.emit(6, Event::Sent { text: "hi".into(), key: Some("k".into()), timeout_ms: None, trace: None });
    let loads = |verb| {
        let command = Command::Act(Caller::Host, verb);
        Snapshot::of(&tree).loads(|state| state.wanted_to_decide(&command))
    };
    assert_eq!(loads(spawn(Spawn::new("worker", "").key("new"))), [Part::Keys(0)]);
    assert_eq!(loads(spawn(Spawn::new("worker", "").key("k"))), [Part::Agents(3), Part::Keys(0)]);
    assert_eq!(loads(Verb::Tell(Input::new("hi").key("k"))), [Part::Agents(3), Part::Keys(0)]);
}

#[test]
fn an_operators_key_is_looked_up_under_the_receivers_parent() {
    let mut tree = at_rest(Tree::new(), &[ROOT, 1, 1, 1, 1, ROOT]);
    tree.emit(4, Event::Sent { text: "hi".into(), key: Some("k".into()), timeout_ms: None, trace: None });
    let send = Command::Act(Caller::Operator, Verb::Send { to: id(2), input: Input::new("hi").key("k") });
    let loads = Snapshot::of(&tree).loads(|state| state.wanted_to_decide(&send));
    assert_eq!(loads, [Part::Agents(1), Part::Agents(2), Part::Keys(0)]);
}

fn open(limits: Limits) -> Command {
    Command::Open(Box::new(Open { limits, ..Open::new(id(ROOT), "test".into()) }))
}

#[test]
fn everything_is_loaded_when_keep_ended_is_first_set() {
    let mut tree = flat();
    let keep = Limits::new().keep_ended(20);
    assert_eq!(for_command(&tree, &open(Limits::new().max_running(2))), NOTHING);
    assert_eq!(for_command(&tree, &open(keep.clone())), [1, 2, 3]);
    assert_eq!(for_event(&tree, ROOT, Event::Configured { limits: keep.clone() }), [1, 2, 3]);

    tree.configure(keep);
    for child in [4, 5] {
        tree.emit(child, Event::Closed { ending: None });
    }
    assert_eq!(Snapshot::of(&tree).state.agents.loaded_parts(), [0, 1, 3, 4], "what may be closed stays");
    assert_eq!(for_command(&tree, &open(Limits::new().keep_ended(1))), NOTHING);
    assert_eq!(for_host(&tree, Verb::Close(id(ROOT))), NOTHING);
}

#[test]
fn everything_is_loaded_when_a_spent_budget_may_grow() {
    let mut tree = flat();
    let budget = |calls| Limits::new().budget_calls(calls);
    tree.configure(budget(1));
    assert_eq!(for_command(&tree, &open(budget(2))), NOTHING);
    tree.emit(1, Event::Used { usage: Box::new(Usage::call(1, 1)), scope: None });
    assert_eq!(for_command(&tree, &open(budget(1))), NOTHING);
    assert_eq!(for_command(&tree, &open(budget(2))), [1, 2, 3]);
}
