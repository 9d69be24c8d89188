//! Both sides of each limit on spawns and messages, and what keys and envelopes allow.

use super::*;
use crate::{Brief, Envelope, lifecycle::Origin};

fn plain() -> Spawn {
    Spawn::new("a", "task")
}

fn composed() -> Spawn {
    let purpose = "Checks the spelling of the manual for its lead";
    let task = "Read every page of the manual in the folder docs, from the first line to the last, and note each word that is misspelt";
    Spawn::composed(Brief::new(purpose, task, "A list of the misspelt words, each with its page and line"))
}

fn lead_with(envelope: Envelope) -> (Core, RunId) {
    Core::with_running_child(spec("lead").envelope(envelope), Limits::new())
}

#[test]
fn every_text_is_held_to_the_limit() {
    let mut core = Core::new(Limits::new().max_text_bytes(4));
    let run = core.run(Host, spec("a"));
    let verbs = |text: &str| {
        [
            spawn_all([Spawn::new("a", text)]),
            spawn_all([plain().name(text)]),
            spawn_all([plain().key(text)]),
            send(core.root(), text),
            Verb::Send { to: core.root(), input: Input::new("").key(text.to_uppercase()) },
            Verb::Say(text.into()),
            Verb::Progress(text.into()),
        ]
    };
    for (fits, too_long) in verbs("four").into_iter().zip(verbs("fives")) {
        core.ok(run, fits);
        assert_eq!(core.refused(run, too_long), over(Limit::MaxTextBytes, 4, 5));
    }
}

#[test]
fn a_spawn_is_held_to_the_depth_and_the_size_of_the_tree() {
    let mut core = Core::new(Limits::new().max_depth(2).max_agents(4));
    let lead = core.run(Host, spec("lead"));
    let child = core.run(lead, spec("child"));
    assert_eq!(core.refused(child, spawn_all([plain()])), over(Limit::MaxDepth, 2, 3));
    assert_eq!(core.refused(lead, spawn_all(vec![plain(); 3])), over(Limit::MaxAgents, 4, 5));
    core.ok(lead, spawn_all(vec![plain(); 2]));
}

#[test]
fn only_delegations_count_against_the_limit_on_delegations() {
    let delegated = Spawn { origin: Origin::Delegated, ..plain() };
    let (mut core, root) = Core::with_running_root(Limits::new().max_delegations(3));
    core.ok(root, spawn_all([delegated.clone(), plain(), plain()]));
    assert_eq!(core.refused(root, spawn_all(vec![delegated.clone(); 3])), over(Limit::MaxDelegations, 3, 4));
    core.ok(root, spawn_all(vec![delegated; 2]));
    core.configure(Limits::new().max_delegations(1));
    core.ok(root, spawn_all([plain()]));
}

#[test]
fn a_key_gives_its_first_child_even_when_no_new_child_would_be_admitted() {
    let mut core = Core::new(Limits::new().max_agents(2));
    let [one, two] = ["one", "two"].map(|key| plain().key(key));
    let ids = ids_in(core.ok(Host, spawn_all([one.clone(), two.clone(), two.clone(), one])));
    assert_ne!(ids[0], ids[1]);
    assert_eq!(ids[2..], [ids[1], ids[0]]);
    core.configure(Limits::new().max_agents(1));
    assert_eq!(ids_in(core.ok(Host, spawn_all([two.clone()]))), [ids[1]]);
    assert_eq!(core.refused(Host, spawn_all([two.name("other")])), Error::KeyConflict { key: "two".into() });
    let clash = [plain().key("new"), Spawn::new("a", "other").key("new")];
    assert_eq!(core.refused(Host, spawn_all(clash)), Error::KeyConflict { key: "new".into() });
}

#[test]
fn a_keyed_message_is_sent_once_in_each_direction() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let child = core.run(root, spec("a"));
    for (caller, to, key) in
        [(root.into(), child.agent, "down"), (child.into(), root.agent, "up"), (Operator, root.agent, "person")]
    {
        let keyed = |text: &str| Verb::Send { to, input: Input::new(text).key(key) };
        for events in [1, 0] {
            assert_eq!(core.ok(caller, keyed("hello")), Reply::Status(Status::Running));
            assert_eq!(core.events.len(), events);
        }
        assert_eq!(core.refused(caller, keyed("other")), Error::KeyConflict { key: key.into() });
    }
}

#[test]
fn nothing_is_given_to_a_closed_agent_or_started_below_one_that_has_ended() {
    let mut core = Core::new(Limits::new());
    let lead = core.run(Host, spec("lead"));
    let child = core.failed(lead);
    core.fails(lead);
    for verb in [send(child, "more"), retry(child)] {
        let error = core.refused(Operator, verb);
        assert!(matches!(error, Error::Ended { id, status: Status::Failed, .. } if id == lead.agent), "{error}");
    }
    core.ok(Host, Verb::Close(lead.agent));
    assert!(matches!(core.refused(Host, send(lead.agent, "more")), Error::Ended { status: Status::Closed, .. }));
    core.ok(Operator, Verb::Close(core.root()));
    assert!(core.refused(Host, spawn_all([plain()])).to_string().ends_with("use another root"));
}

#[test]
fn a_parent_with_a_roster_spawns_only_from_that() {
    let mut core = Core::new(Limits::new());
    let lead = core.run(Host, spec("lead").member(spec("b")).member(spec("c")));
    let unknown = Error::UnknownAgentType { name: "a".into(), known: vec!["b".into(), "c".into()] };
    assert_eq!(core.refused(lead, spawn_all([plain()])), unknown);
    let ids = ids_in(core.ok(lead, spawn_all(["c", "b", "c"].map(|name| Spawn::new(name, "")))));
    assert_eq!(Vec::from_iter(ids.iter().map(|&id| core.child(id).agent().to_owned())), ["c", "b", "c"]);
    assert!(matches!(core.refused(Host, spawn_all([Spawn::new("b", "")])), Error::UnknownAgentType { .. }));
}

#[test]
fn a_child_that_would_have_to_ask_needs_leave_to_escalate() {
    let asking = spec("a").permissions(crate::Permissions::default().ask(["bash"]));
    let mut core = Core::new(Limits::new());
    assert!(matches!(core.refused(Host, spawn(asking.clone())), Error::NotAllowed { .. }));
    let lead = core.run(Host, asking.clone().escalate());
    core.spawn(lead, asking);
}

#[test]
fn an_envelope_limits_how_many_composed_children_are_at_work() {
    let (mut core, lead) = lead_with(Envelope::new().max_alive(2).may_message(true));
    let too_many = over(Limit::MaxAlive, 2, 3);
    assert!(matches!(core.refused(Host, spawn_all([composed()])), Error::NotAllowed { .. }));
    assert_eq!(core.refused(lead, spawn_all(vec![composed(); 3])), too_many);
    let ended = ids_in(core.ok(lead, spawn_all([composed(), plain(), plain()])))[0];
    core.ok(lead, Verb::Cancel(ended));
    let working = ids_in(core.ok(lead, spawn_all(vec![composed(); 2])))[0];
    for verb in [spawn_all([composed()]), send(ended, "more"), retry(ended)] {
        assert_eq!(core.refused(lead, verb), too_many);
    }
    core.ok(lead, send(working, "more"));
    core.ok(lead, Verb::Cancel(working));
    core.ok(lead, retry(ended));
}

#[test]
fn an_envelope_without_messages_lets_only_an_operator_send_to_a_composed_child() {
    let (mut core, lead) = lead_with(Envelope::new().may_message(false));
    let ids = ids_in(core.ok(lead, spawn_all([composed(), plain()])));
    assert!(matches!(core.refused(lead, send(ids[0], "more")), Error::NotAllowed { .. }));
    core.ok(Operator, send(ids[0], "more"));
    core.ok(lead, send(ids[1], "more"));
}

#[test]
fn an_envelope_limits_the_depth_of_a_composed_child() {
    let (mut core, lead) = lead_with(Envelope::new().max_depth(2));
    core.ok(lead, spawn_all([composed()]));
    let (mut core, lead) = lead_with(Envelope::new().max_depth(1));
    assert_eq!(core.refused(lead, spawn_all([composed()])), over(Limit::MaxDepth, 1, 2));
}

#[test]
fn keep_ended_closes_the_oldest_endings_that_have_been_delivered() {
    let mut core = Core::new(Limits::new().keep_ended(1));
    let children = [(); 3].map(|()| core.completed(Host));
    for expected in [[false, false, false], [true, false, false], [true, true, false]] {
        core.ok(Host, wait(one_ending()));
        assert_eq!(children.map(|id| core.status(id) == Status::Closed), expected);
    }
}

#[test]
fn keep_ended_makes_just_the_room_that_a_spawn_needs() {
    let mut core = Core::new(Limits::new().keep_ended(9).max_agents(3));
    let children = [(); 3].map(|()| core.completed(Host));
    core.ok(Host, wait(Wait::count(2)));
    assert_eq!(core.refused(Host, spawn_all(vec![plain(); 3])), over(Limit::MaxAgents, 3, 4));
    core.ok(Host, spawn_all([plain()]));
    assert_eq!(children.map(|id| core.status(id)), [Status::Closed, Status::Completed, Status::Completed]);
}
