//! Which parts stay loaded through a snapshot. The root's part and the newest part always do.

use super::stored::{Snapshot, at_rest, flat, nested};
use crate::{
    Ending, Status, Workspace,
    lifecycle::{
        apply::tests::tree::{NewChild, ROOT, Tree, ending},
        events::Event,
        values::SpawnDetails,
    },
};

fn loaded(tree: &Tree) -> Vec<u32> {
    Snapshot::of(tree).state.agents.loaded_parts()
}

#[test]
fn an_agent_stays_with_its_ancestors_until_its_ending_is_read() {
    let mut tree = nested();
    assert_eq!(loaded(&tree), [0, 5]);
    tree.emit(4, Event::Queued {});
    assert_eq!(loaded(&tree), [0, 1, 2, 5]);
    let ending = tree.end(4, Status::Completed);
    assert_eq!(loaded(&tree), [0, 1, 2, 5]);
    tree.deliver(2, ending);
    assert_eq!(loaded(&tree), [0, 5]);
}

#[test]
fn an_agent_stays_while_its_runner_stops_and_after_it_was_killed() {
    for (killed, afterwards) in [(false, vec![0, 4]), (true, vec![0, 2, 4])] {
        let mut tree = flat();
        tree.start(4);
        let ending = Ending { turn_id: tree.agent(4).turn_id, ..ending(Status::Completed) };
        let id = tree.emit(4, Event::Ended { ending, stopping: true });
        tree.deliver(ROOT, id);
        assert_eq!(loaded(&tree), [0, 2, 4]);
        tree.emit(4, Event::Stopped { killed });
        assert_eq!(loaded(&tree), afterwards);
    }
}

#[test]
fn an_agent_stays_while_its_workspace_has_a_job_or_a_problem() {
    let mut tree = flat();
    let left = |problem: Option<&str>| {
        let workspace = Workspace { problem: problem.map(String::from), ..Workspace::default() };
        Event::Left { output: None, stderr: None, workspace: Some(workspace.into()), put_away: false }
    };
    tree.emit(4, Event::Placed { machine: None, checkout: None, workspace: Some(Box::default()) });
    tree.emit(4, left(Some("a lock")));
    assert_eq!(loaded(&tree), [0, 2, 4]);
    tree.emit(4, left(None));
    assert_eq!(loaded(&tree), [0, 4]);
    tree.emit(4, Event::Closed { ending: None });
    assert_eq!(loaded(&tree), [0, 2, 4]);
}

#[test]
fn the_child_of_an_earlier_ending_stays_for_any_reader_but_host_code() {
    let with_earlier_ending_of_4 = |tree, parents: &[u32]| {
        let mut tree = at_rest(tree, parents);
        tree.end(4, Status::Completed);
        tree.settle(4, Status::Completed);
        loaded(&tree)
    };
    assert_eq!(with_earlier_ending_of_4(Tree::new(), &[ROOT; 6]), [0, 3]);
    assert_eq!(with_earlier_ending_of_4(Tree::with_runner(), &[ROOT; 6]), [0, 2, 3]);
    assert_eq!(with_earlier_ending_of_4(Tree::new(), &[ROOT, ROOT, ROOT, 2, ROOT, ROOT]), [0, 1, 2, 3]);
}

#[test]
fn a_child_stays_while_its_ending_may_be_given_again() {
    let after_delivery = |reader, key: Option<&str>, receipt| {
        let mut tree = at_rest(Tree::new(), &[ROOT, ROOT, ROOT, reader, ROOT, ROOT]);
        tree.start(1);
        let ending = tree.end(4, Status::Completed);
        tree.emit(reader, Event::Delivered { messages: vec![ending], group: None, key: key.map(Into::into), receipt });
        loaded(&tree)
    };
    assert_eq!(after_delivery(1, None, None), [0, 3]);
    assert_eq!(after_delivery(1, Some("key"), None), [0, 2, 3]);
    assert_eq!(after_delivery(ROOT, None, Some(7)), [0, 2, 3]);
}

#[test]
fn the_members_of_a_group_stay_until_its_turn_ends() {
    let mut tree = Tree::new();
    let lead = tree.running_child(ROOT);
    let details = SpawnDetails { group: Some("g".into()), ..SpawnDetails::default() };
    let member = tree.spawn_as(lead, NewChild { details, ..NewChild::default() });
    tree.settle(member, Status::Completed);
    let mut tree = at_rest(tree, &[ROOT; 2]);
    assert_eq!(loaded(&tree), [0, 1, 2]);
    tree.settle(lead, Status::Completed);
    assert_eq!(loaded(&tree), [0, 2]);
}
