//! Which children a wait gives, what cuts it short, and what it says is new.

use super::*;
use crate::Outcome;

fn telling_novelty(request: Wait) -> Verb {
    wait(Wait { tells_novelty: true, ..request })
}

fn group_of<const N: usize>(core: &mut Core, lead: RunId) -> [AgentId; N] {
    let mut request = Spawn::new("a", "task");
    request.details.get_or_insert_default().group = Some("group".into());
    ids_in(core.ok(lead, spawn_all(vec![request; N]))).try_into().unwrap()
}

fn read_group(from: usize, needed: usize) -> Verb {
    Verb::ReadGroup { name: "group".into(), from, needed }
}

#[test]
fn a_wait_for_named_children_counts_those_at_rest_now() {
    let (mut core, [first, second, third, other]) = Core::with(["a"; 4]);
    core.ok(Host, Verb::Cancel(first));
    let call = core.block(Host, wait(Wait::count(2).ids([third, first, second, first])));
    core.ok(Host, send(first, "more"));
    core.ok(Host, Verb::Cancel(other));
    core.ok(Host, Verb::Cancel(second));
    core.assert_blocked(call);
    core.ok(Host, Verb::Cancel(third));
    assert_eq!(ids(&core.selection(call)), [first, second, third]);
    assert_eq!(ids(&core.select(Host, wait(Wait::count(9).ids([third])))), [third]);
}

#[test]
fn a_wait_for_any_lists_the_children_at_work_unless_told_not_to() {
    let (mut core, [working, first, second]) = Core::with(["a"; 3]);
    core.ok(Host, Verb::Cancel(first));
    core.ok(Host, Verb::Cancel(second));
    assert_eq!(ids(&core.select(Host, wait(Wait::any()))), [working, first]);
    assert_eq!(ids(&core.select(Host, wait(one_ending()))), [second]);
    assert_eq!(ids(&core.select(Host, wait(Wait::all().only_ended().timeout(ms(0))))), [first, second]);
}

#[test]
fn a_wait_marks_the_queued_children_that_have_no_runner_here() {
    let (mut core, [_, _, _]) = Core::with(["missing", "missing", "a"]);
    core.start("missing");
    core.missing_runner = Some("missing");
    let selection = core.select(Host, wait(Wait::all().timeout(ms(0))));
    assert_eq!(Vec::from_iter(selection.children.iter().map(|child| child.no_runner)), [false, true, false]);
}

#[test]
fn a_message_cuts_short_one_wait_that_heeds_messages() {
    let (mut core, lead) = Core::with_running_lead();
    core.spawn(lead, spec("a"));
    let deaf = core.block(lead, wait(Wait { ignores_messages: true, ..Wait::all() }));
    let call = core.block(lead, wait(Wait::all()));
    core.ok(Host, send(lead.agent, "news"));
    assert!(Outcome::from(core.selection(call)).was_interrupted());
    core.assert_blocked(deaf);

    let again = core.block(lead, wait(Wait::all()));
    core.ok(Host, send(lead.agent, "more news"));
    assert!(core.selection(again).interrupted);
}

#[test]
fn a_message_from_before_the_run_cuts_no_wait_short() {
    let (mut core, [id]) = Core::with(["lead"]);
    core.ok(Host, send(id, "for the next turn"));
    let lead = core.start("lead").run;
    core.spawn(lead, spec("a"));
    core.block(lead, wait(Wait::all()));
}

#[test]
fn a_wait_that_is_met_is_not_called_interrupted() {
    let (mut core, lead) = Core::with_running_lead();
    core.completed(lead);
    core.ok(Host, send(lead.agent, "news"));
    assert!(!core.select(lead, wait(Wait::all())).interrupted);
}

#[test]
fn a_childs_message_cuts_short_only_a_wait_that_can_select_that_child() {
    let (mut core, lead) = Core::with_running_lead();
    let [awaited, other] = ["a", "b"].map(|name| core.run(lead, spec(name)));
    let named = core.block(lead, wait(Wait::all().ids([awaited.agent])));
    let for_all = core.block(lead, wait(Wait::all()));
    core.ok(other, send(lead.agent, "news"));
    core.assert_blocked(named);
    assert!(core.selection(for_all).interrupted);
    core.ok(awaited, send(lead.agent, "news"));
    assert!(core.selection(named).interrupted);
}

#[test]
fn a_wait_says_which_endings_were_delivered_before() {
    let mut core = Core::new(Limits::new());
    let old = core.completed(Host);
    let ending = core.state.position();
    assert_eq!(core.select(Host, wait(Wait::all())).novelty, None);
    core.completed(Host);
    let novelty = core.select(Host, telling_novelty(Wait::all())).novelty.unwrap();
    assert_eq!((novelty.old, novelty.last_delivered), (vec![(old, ending)], vec![]));
}

#[test]
fn a_wait_for_any_with_nothing_new_shows_what_was_delivered_last() {
    let mut core = Core::new(Limits::new());
    let [first, second, third] = [(); 3].map(|()| core.completed(Host));
    let last_delivered = |core: &mut Core, request: Wait| {
        let novelty = core.select(Host, telling_novelty(request.timeout(ms(0)))).novelty.unwrap();
        Vec::from_iter(novelty.last_delivered.iter().map(|child| child.id()))
    };
    for _ in 0..3 {
        assert_eq!(last_delivered(&mut core, Wait::any()), []);
    }
    core.ok(Host, send(second, "more"));
    assert_eq!(last_delivered(&mut core, Wait::any()), [third, first]);
    assert_eq!(last_delivered(&mut core, Wait::all()), []);
}

#[test]
fn the_next_ending_comes_once_for_each_receipt_until_no_child_is_at_work() {
    let (mut core, [first, second]) = Core::with(["a"; 2]);
    let next = |receipt| Verb::NextEnding(Reading::Consuming(Some(receipt)));
    let call = core.block(Host, next(1));
    core.ok(Host, Verb::Cancel(second));
    assert_eq!(ids(&core.selection(call)), [second]);
    assert_eq!(ids(&core.select(Host, next(1))), [second]);
    core.ok(Host, Verb::Cancel(first));
    assert_eq!(ids(&core.select(Host, next(2))), [first]);
    let last = core.select(Host, next(3));
    assert_eq!((ids(&last), last.used_receipt), (vec![], false));
}

#[test]
fn a_wait_for_all_does_not_go_by_a_receipt() {
    let mut core = Core::new(Limits::new());
    let children = [(); 2].map(|()| core.completed(Host));
    core.ok(Host, Verb::Wait(Wait::any(), Reading::Consuming(Some(1))));
    let all = core.select(Host, Verb::Wait(Wait::all(), Reading::Consuming(Some(1))));
    assert_eq!((ids(&all), all.used_receipt), (children.into(), false));
}

#[test]
fn a_take_gives_messages_and_endings_in_order_and_again_under_its_receipt() {
    let (mut core, lead) = Core::with_running_lead();
    let child = core.completed(lead);
    core.ok(Host, send(lead.agent, "news"));
    let taken = core.ok(lead, Verb::Take(Some(1))).messages().unwrap();
    let sources = Vec::from_iter(taken.iter().map(|message| message.source()));
    assert_eq!(sources, [crate::Source::Ending(child), crate::Source::Parent]);
    assert_eq!(core.ok(lead, Verb::Take(Some(1))).messages(), Ok(taken));
    assert_eq!(core.ok(lead, Verb::Take(Some(2))).messages(), Ok(vec![]));
    core.assert_wrote_nothing();
}

#[test]
fn dismissing_the_childrens_messages_leaves_the_parents() {
    let (mut core, lead) = Core::with_running_lead();
    let child = core.run(lead, spec("a"));
    core.ok(Host, send(lead.agent, "from above"));
    core.ok(lead, Verb::DismissChildMessages);
    core.assert_wrote_nothing();
    core.ok(child, send(lead.agent, "from below"));
    core.ok(lead, Verb::DismissChildMessages);
    assert_eq!(texts(&core.ok(lead, Verb::Take(None)).messages().unwrap()), ["from above"]);
}

#[test]
fn a_group_gives_its_endings_in_the_order_in_which_they_came() {
    let (mut core, lead) = Core::with_running_lead();
    assert_eq!(ids(&core.select(lead, read_group(0, 1))), []);
    let [first, second, third] = group_of(&mut core, lead);
    let call = core.block(lead, read_group(0, 2));
    core.ok(lead, Verb::Cancel(third));
    core.assert_blocked(call);
    core.ok(lead, Verb::Cancel(first));
    assert_eq!(ids(&core.selection(call)), [third, first]);
    assert_eq!(ids(&core.select(lead, read_group(1, 2))), [first]);
    core.assert_wrote_nothing();

    core.ok(lead, Verb::Cancel(second));
    assert_eq!(core.ok(lead, Verb::StatusOnReturn), Reply::Status(Status::Queued));
    assert_eq!(ids(&core.select(lead, read_group(2, 9))), [second]);
    assert_eq!(core.ok(lead, Verb::StatusOnReturn), Reply::Status(Status::Completed));
}

#[test]
fn cancelling_a_group_spares_a_member_that_has_gone_on_to_other_work() {
    let (mut core, lead) = Core::with_running_lead();
    let [moved_on, queued] = group_of(&mut core, lead);
    core.ok(lead, Verb::Cancel(moved_on));
    core.ok(lead, send(moved_on, "other work"));
    core.ok(lead, Verb::CancelGroup("group".into()));
    assert_eq!([moved_on, queued].map(|id| core.status(id)), [Status::Queued, Status::Cancelled]);
    assert_eq!(core.ok(lead, Verb::Take(None)), Reply::Messages(vec![]));
}
