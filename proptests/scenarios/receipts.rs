//! Tries of one consuming call that overlap, or come late.

use super::*;

fn shown(answer: &Result<Reply>) -> Vec<(AgentId, Status)> {
    answer.clone().unwrap().selection().unwrap().children.iter().map(|child| (child.id(), child.status())).collect()
}

#[test]
fn two_blocked_tries_of_one_wait_are_given_the_same_ending() {
    let (mut core, [first, _]) = Core::with(["a", "a"]);
    for _ in 0..2 {
        assert_eq!(answers(core.host(Verb::Wait(Wait::any().only_ended(), Reading::Consuming(Some(1))))), []);
    }
    let tries = &answers(core.host(Verb::Cancel(first)))[1..];
    assert_eq!(Vec::from_iter(tries.iter().map(shown)), [[(first, Status::Cancelled)]; 2]);
}

#[test]
fn two_blocked_tries_of_one_wait_take_one_ending_between_them() {
    let (mut core, [_, _]) = Core::with(["a", "a"]);
    core.claim("a");
    let dead = core.state.workers().collect();
    for _ in 0..2 {
        core.host(Verb::Wait(Wait::any(), Reading::Consuming(Some(1))));
    }
    let tries = answers(core.decide(Command::Recover { dead, crashed: true, detach_queued: false }));
    let next = answers(core.host(Verb::Wait(Wait::any(), Reading::Consuming(Some(2)))));
    assert_eq!(shown(&tries[tries.len() - 2]), shown(&tries[tries.len() - 1]));
    assert_eq!(shown(&next[0]).len(), 1, "the other ending was lost");
}

#[test]
fn a_keyed_wait_uses_up_its_receipt_only_if_that_names_what_the_key_does() {
    let (mut core, [_]) = Core::with(["a"]);
    let turn = Caller::Turn(core.claim("a")[0]);
    let mut act = |verb| answers(core.decide(Command::Act(turn, verb))).remove(0).unwrap();
    let types = vec![pin("b")];
    let Reply::Ids(ids) = act(Verb::Spawn { requests: vec![Spawn::new("b", ""); 2], types }) else { panic!() };
    ids.iter().for_each(|&id| drop(act(Verb::Cancel(id))));
    let keyed = |key: &str, receipt| {
        Verb::Wait(Wait { key: Some(key.into()), ..Wait::any() }, Reading::Consuming(Some(receipt)))
    };
    let replies = [keyed("one", 1), keyed("two", 2), keyed("one", 2), keyed("two", 2)].map(act);
    assert_eq!(replies.each_ref().map(|reply| shown(&Ok(reply.clone()))[0].0), [ids[0], ids[1], ids[0], ids[1]]);
    assert_eq!(replies.each_ref().map(Reply::used_receipt), [true, true, false, true]);
}

#[test]
fn a_host_gets_again_what_it_took_from_a_root_that_is_at_work_by_now() {
    let mut core = Core::default();
    let open = Open { pinned: Some(pin("root")), ..Open::new(AgentId::generate(), "test".into()) };
    core.decide(Command::Open(Box::new(open)));
    let spawned = answers(core.host(Verb::Spawn { requests: vec![Spawn::new("a", "")], types: vec![pin("a")] }));
    let [Ok(Reply::Ids(ids))] = &spawned[..] else { panic!("{spawned:?}") };
    core.host(Verb::Cancel(ids[0]));
    let recv = Verb::Recv(WaitTimeout::Millis(0), Some(1));
    let first = answers(core.host(recv.clone()));
    assert!(first[0].as_ref().unwrap().used_receipt());
    core.host(Verb::Tell(Input::new("work")));
    assert_eq!(answers(core.host(recv)), first);
}

#[test]
fn a_repeat_takes_a_newer_ending_of_its_child_and_records_it_under_no_key_or_receipt() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let child = core.completed(root);
    let keyed = |key: &str| Verb::Wait(Wait { key: Some(key.into()), ..Wait::any() }, Reading::Consuming(Some(1)));
    core.ok(root, keyed("one"));
    core.ok(root, send(child, "more"));
    core.ok(root, Verb::Cancel(child));
    let messages = vec![core.state.position()];
    let repeat = core.decide(Command::Act(root.into(), keyed("two")));
    assert_eq!(repeat.records[0].event, Event::Delivered { messages, group: None, key: None, receipt: None });
    assert_eq!(shown(&answers(repeat)[0]), [(child, Status::Cancelled)]);
}
