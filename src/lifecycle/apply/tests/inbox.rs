//! Endings, deliveries, and what is remembered of them.

use super::tree::{NewChild, ROOT, Tree, ending, id, sent};
use crate::{
    Ending, Source, Status, StopReason, TurnId,
    lifecycle::{
        events::{Event, Reads},
        state::{Index, TreeState},
        values::SpawnDetails,
    },
};

#[test]
fn the_last_64_receipts_are_remembered() {
    let mut tree = Tree::new();
    for receipt in 1..=65 {
        let message = tree.emit(ROOT, Event::Received { text: "hi".into(), from: None, key: None, trace: None });
        tree.emit(ROOT, Event::Delivered { messages: vec![message], group: None, key: None, receipt: Some(receipt) });
    }
    let given = |receipt| tree.agent(ROOT).delivered_under(receipt).map(<[_]>::len);
    assert_eq!([None, Some(1), Some(2), Some(65)].map(given), [None, None, Some(1), Some(1)]);
}

#[test]
fn a_childs_receipts_end_with_its_run_and_the_roots_stay() {
    let mut tree = Tree::with_runner();
    tree.start(ROOT);
    let child = tree.running_child(ROOT);
    for agent in [child, ROOT] {
        let message = tree.emit(agent, sent("more"));
        tree.emit(agent, Event::Took { messages: vec![message], receipt: Some(7) });
        assert_eq!(tree.agent(agent).delivered_under(Some(7)).unwrap().len(), 1);
        tree.emit(agent, Event::Interrupted { crashed: true });
    }
    assert!(tree.agent(child).delivered_under(Some(7)).is_none());
    assert!(tree.agent(ROOT).delivered_under(Some(7)).is_some());
}

#[test]
fn the_last_ten_children_are_remembered_as_delivered_and_as_troubled_each_once() {
    let mut tree = Tree::new();
    for _ in 1..=12 {
        let child = tree.spawn(ROOT);
        tree.settle(child, Status::Failed);
    }
    tree.settle(7, Status::TimedOut);
    let expected = [7, 12, 11, 10, 9, 8, 6, 5, 4, 3];
    let latest: Vec<Index> = tree.agent(ROOT).family().unwrap().deliveries.latest_children().collect();
    assert_eq!(latest, expected.map(Index));
    tree.settle(1, Status::Completed);
    assert_eq!(tree.state.troubled, expected.map(Index));
}

#[test]
fn an_unread_ending_outlasts_the_childs_next_ending() {
    let mut tree = Tree::new();
    let child = tree.spawn(ROOT);
    let first = tree.end(child, Status::Failed);
    let second = tree.end(child, Status::Completed);
    let message = tree.emit(ROOT, Event::Received { text: "hi".into(), from: Some(id(child)), key: None, trace: None });
    let shown = |id| tree.state.show_at_ending(&tree.state.unread_ending(Index::ROOT, id).unwrap());
    assert_eq!((shown(first).status(), shown(first).ending().unwrap().turn_id()), (Status::Failed, TurnId(1)));
    assert_eq!(Some(shown(second)), tree.state.agent(id(child)));
    let source = |id| Some(tree.state.as_message(&tree.state.unread_item(Index::ROOT, id)?).source());
    let sources = [Some(Source::Ending(id(child))), Some(Source::Child(id(child))), None];
    assert_eq!([first, message, message + 1].map(source), sources);
    assert_eq!(tree.agent(ROOT).oldest_unread(), Some(first));

    tree.deliver(ROOT, first);
    assert!(tree.agent(child).is_ending_unread);
    assert_eq!([first, second].map(|id| tree.agent(ROOT).has_unread_ending(id)), [false, true]);
    assert!(!tree.accepts(ROOT, Event::Delivered { messages: vec![first], group: None, key: None, receipt: None }));
    tree.deliver(ROOT, second);
    assert!(!tree.agent(child).is_ending_unread);
    assert_eq!(tree.agent(ROOT).oldest_unread(), Some(message));
}

#[test]
fn onlookers_are_listed_the_last_ending_of_each_child_of_a_root_that_has_a_runner() {
    for (mut tree, is_listed) in [(Tree::with_runner(), true), (Tree::new(), false)] {
        let child = tree.running_child(ROOT);
        let grandchild = tree.spawn(child);
        tree.settle(grandchild, Status::Completed);
        tree.end(child, Status::Completed);
        let last = tree.end(child, Status::Completed);
        let listed = if is_listed { vec![(last, Index(child))] } else { Vec::new() };
        assert_eq!(Vec::from_iter(tree.state.last_endings), listed);
    }
}

#[test]
fn a_lean_state_leaves_a_long_output_in_the_journal_and_keeps_a_result_until_it_is_read() {
    let kept = |state: TreeState, output: &str, stop_reason| {
        let mut tree = Tree::open(state, None);
        let child = tree.running_child(ROOT);
        let ending = Ending { output: Some(output.into()), stop_reason, ..ending(Status::Completed) };
        let id = tree.emit(child, Event::Ended { ending, stopping: false });
        let while_unread = tree.agent(child).ending().unwrap().output().is_some();
        tree.deliver(ROOT, id);
        let read = tree.agent(child).ending().unwrap();
        (while_unread, read.output().is_some(), read.output_at.map(u32::from))
    };
    assert_eq!(kept(TreeState::lean(), "123456", StopReason::EndTurn), (true, true, None));
    assert_eq!(kept(TreeState::lean(), "1234567", StopReason::EndTurn), (false, false, Some(3)));
    assert_eq!(kept(TreeState::lean(), "1234567", StopReason::Finished), (true, false, Some(3)));
    assert_eq!(kept(TreeState::default(), "1234567", StopReason::EndTurn), (true, true, None));
}

#[test]
fn what_a_stopped_runner_left_joins_its_ending() {
    let mut tree = Tree::new();
    let child = tree.running_child(ROOT);
    let ending = Ending { error: Some("Too late".into()), ..ending(Status::TimedOut) };
    tree.emit(child, Event::Ended { ending, stopping: true });
    let left = Event::Left { output: Some("half".into()), stderr: Some("oh".into()), workspace: None, put_away: false };
    tree.emit(child, left);
    let ending = tree.agent(child).ending().unwrap();
    assert_eq!((ending.output(), ending.is_truncated()), (Some("half"), true));
    assert_eq!(ending.error(), Some("Too late. The end of its stderr: oh"));
}

#[test]
fn a_group_has_only_the_first_ending_of_each_member() {
    let mut tree = Tree::new();
    let lead = tree.running_child(ROOT);
    let details = SpawnDetails { group: Some("g".into()), ..SpawnDetails::default() };
    let member = tree.spawn_as(lead, NewChild { details, ..NewChild::default() });
    let outsider = tree.spawn(lead);
    tree.end(outsider, Status::Completed);
    let first = tree.end(member, Status::Failed);
    tree.end(member, Status::Completed);
    let group = &tree.agent(lead).turn_details().unwrap().past.groups["g"];
    assert_eq!(Vec::from_iter(group.members.iter().map(|member| member.index)), [Index(member)]);
    assert_eq!(group.endings.iter().map(|ending| ending.id).collect::<Vec<_>>(), [first]);
}

#[test]
fn only_a_failure_that_is_read_without_a_key_is_a_setback() {
    let mut tree = Tree::new();
    let lead = tree.running_child(ROOT);
    let [completed, keyed, awaited, taken] =
        [Status::Completed, Status::Failed, Status::Failed, Status::TimedOut].map(|outcome| {
            let child = tree.spawn(lead);
            tree.end(child, outcome)
        });
    tree.emit(lead, Event::Delivered { messages: vec![keyed], group: None, key: Some("k".into()), receipt: None });
    tree.emit(lead, Event::Delivered { messages: vec![completed, awaited], group: None, key: None, receipt: Some(1) });
    tree.emit(lead, Event::Took { messages: vec![taken], receipt: None });
    let turn = tree.agent(lead).open_turn.as_ref().unwrap();
    assert_eq!(Vec::from_iter(turn.setbacks().unwrap().endings.clone()), [(awaited, Index(4)), (taken, Index(5))]);
    assert_eq!(turn.children_by_wait_key["k"], [Index(3)]);
    assert_eq!(turn.endings.iter().map(|ending| ending.id).collect::<Vec<_>>(), [completed, awaited]);
}

#[test]
fn a_later_run_is_given_the_turns_own_input_and_what_no_step_read() {
    let mut tree = Tree::new();
    let lead = tree.running_child(ROOT);
    let task = tree.agent(lead).open_turn.as_ref().unwrap().input[0].id;
    let messages = ["in the step", "outside"].map(|text| tree.emit(lead, sent(text)));
    tree.emit(lead, Event::Took { messages: messages.to_vec(), receipt: None });
    let children = [tree.spawn(lead), tree.spawn(lead)];
    let endings = children.map(|child| tree.end(child, Status::Completed));
    tree.emit(lead, Event::Delivered { messages: endings.to_vec(), group: None, key: None, receipt: Some(1) });

    let reads = Reads { messages: [task, messages[0]].into(), endings: [(id(children[0]), TurnId(1))].into() };
    tree.emit(
        lead,
        Event::Stepped { name: "plan".into(), json: "1".into(), reads: Some(Box::new(reads)), in_step: false },
    );
    let turn = tree.agent(lead).open_turn.as_ref().unwrap();
    assert_eq!(turn.input.iter().map(|message| message.id).collect::<Vec<_>>(), [task, messages[1]]);
    assert_eq!(turn.endings.iter().map(|ending| ending.id).collect::<Vec<_>>(), [endings[1]]);
    assert_eq!(tree.agent(lead).activity().map(|line| &**line), Some("step plan"));
}

#[test]
fn a_turn_expects_more_only_from_below() {
    let mut tree = Tree::new();
    let lead = tree.running_child(ROOT);
    tree.emit(lead, sent("new work"));
    assert!(!tree.agent(lead).expects_more());
    let child = tree.spawn(lead);
    assert!(tree.agent(lead).expects_more(), "a child is at work");
    let ending = tree.end(child, Status::Completed);
    assert!(tree.agent(lead).expects_more(), "an ending is unread");
    tree.deliver(lead, ending);
    assert!(!tree.agent(lead).expects_more());
    tree.emit(lead, Event::Received { text: "hi".into(), from: Some(id(child)), key: None, trace: None });
    assert!(tree.agent(lead).expects_more(), "a child's message is unread");
}
