//! A host of a root that has a runner reads endings by a cursor of its own.

use super::*;
use crate::lifecycle::SeenEndings;

/// The cursor of a host that opens the root now.
fn new_cursor(core: &mut Core) -> SeenEndings {
    match core.open(opening()) {
        Ok(Reply::Opened { seen: Some(seen), .. }) => seen,
        other => panic!("{other:?}"),
    }
}

fn look(wait: Wait, seen: &SeenEndings) -> Verb {
    Verb::Wait(wait, Reading::LookingOn(seen.clone()))
}

fn next(seen: &SeenEndings) -> Verb {
    Verb::NextEnding(Reading::LookingOn(seen.clone()))
}

fn unseen(core: &mut Core, seen: &SeenEndings) -> Vec<AgentId> {
    ids(&core.select(Host, look(Wait::count(9).only_ended().timeout(ms(0)), seen)))
}

#[test]
fn only_the_host_of_a_root_with_a_runner_is_given_a_cursor() {
    assert!(matches!(Core::default().open(opening()), Ok(Reply::Opened { seen: None, .. })));
}

#[test]
fn a_new_onlooker_has_yet_to_see_what_the_runner_has_yet_to_see() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let [_, second] = [(); 2].map(|()| core.completed(root));
    core.ok(root, wait(one_ending()));
    let seen = new_cursor(&mut core);
    assert_eq!(unseen(&mut core, &seen), [second]);
    core.ok(root, wait(one_ending()));
    let seen = new_cursor(&mut core);
    assert_eq!(unseen(&mut core, &seen), []);
}

#[test]
fn an_onlooker_sees_each_ending_once_and_takes_none_from_the_runner() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let mut seen = new_cursor(&mut core);
    let children = [(); 3].map(|()| core.spawn(root, spec("a")));
    for id in children {
        core.ok(root, Verb::Cancel(id));
    }
    for (id, more_endings) in children.into_iter().zip([2, 1, 0]) {
        let selection = core.select(Host, look(one_ending(), &seen));
        assert_eq!((ids(&selection), selection.more_endings), (vec![id], more_endings));
        core.assert_wrote_nothing();
        seen = selection.seen.unwrap();
    }
    assert_eq!(unseen(&mut core, &seen), []);
    assert_eq!(ids(&core.select(root, wait(Wait::count(3)))), children);
}

#[test]
fn an_onlookers_wait_counts_endings_that_the_runner_has_taken() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let seen = new_cursor(&mut core);
    let [first, second, _] = [(); 3].map(|()| core.spawn(root, spec("a")));
    let call = core.block(Host, look(Wait::count(2).only_ended(), &seen));
    core.ok(root, Verb::Cancel(first));
    core.ok(root, wait(one_ending()));
    core.assert_blocked(call);
    core.ok(root, Verb::Cancel(second));
    assert_eq!(ids(&core.selection(call)), [first, second]);
}

#[test]
fn an_onlookers_next_ending_comes_in_order_even_if_the_child_is_at_work_again() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let seen = new_cursor(&mut core);
    let first = core.completed(root);
    core.ok(root, wait(one_ending()));
    core.ok(root, send(first, "more"));
    assert_eq!(unseen(&mut core, &seen), [], "a wait gives only children at rest");
    let selection = core.select(Host, next(&seen));
    assert_eq!((ids(&selection), selection.children[0].status()), (vec![first], Status::Completed));

    let call = core.block(Host, next(&selection.seen.unwrap()));
    let second = core.failed(root);
    assert_eq!(ids(&core.selection(call)), [second]);
}

#[test]
fn cursors_of_calls_that_saw_endings_out_of_order_add_up() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let start = new_cursor(&mut core);
    let [first, second, third] = [(); 3].map(|()| core.completed(root));
    let [mut seen, saw_first, saw_second] =
        [third, first, second].map(|id| core.select(Host, look(Wait::all().ids([id]), &start)).seen.unwrap());
    assert_eq!(unseen(&mut core, &seen), [first, second]);
    seen.merge(saw_first);
    assert_eq!(unseen(&mut core, &seen), [second]);
    seen.merge(saw_second);
    seen.merge(start);
    assert_eq!(unseen(&mut core, &seen), []);
}

#[test]
fn a_cursor_that_has_seen_everything_is_as_small_as_a_new_one() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let start = new_cursor(&mut core);
    core.completed(root);
    core.completed(root);
    core.ok(root, wait(Wait::all()));
    assert_eq!(core.select(Host, look(Wait::all(), &start)).seen, Some(new_cursor(&mut core)));
}

#[test]
fn a_host_takes_nothing_from_the_inbox_of_a_root_at_work() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let call = core.block(Host, Verb::Recv(WaitTimeout::Millis(10), None));
    core.ok(Host, Verb::Tell("for the runner".into()));
    core.assert_blocked(call);
    core.tick(10);
    assert_eq!(core.answer(call), Ok(Reply::Messages(Vec::new())));
    assert_eq!(texts(&core.ok(root, Verb::Take(None)).messages().unwrap()), ["for the runner"]);
}

#[test]
fn an_onlooker_takes_endings_while_the_root_is_at_rest() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    core.returns(root);
    let seen = new_cursor(&mut core);
    let id = core.completed(Host);
    for events in [vec!["delivered"], vec![]] {
        assert_eq!(ids(&core.select(Host, next(&seen))), [id]);
        assert_eq!(core.events, events);
    }
}
