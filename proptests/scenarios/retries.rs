//! Which agents a retry carries on, replaces or leaves alone.

use super::*;

fn detached(core: &mut Core, parent: impl Into<Caller>, request: Spawn) -> AgentId {
    core.ok(parent, spawn_all([request]));
    let run = core.start("a").run;
    core.exit(run, Exit::Lost);
    run.agent
}

fn replace(id: AgentId) -> Verb {
    Verb::Retry { id, tasks: [(id, "task".into())].into() }
}

#[test]
fn a_retry_of_the_caller_is_one_of_its_children_that_did_not_complete() {
    let (mut core, lead) = Core::with_running_lead();
    for (caller, id) in [(lead.into(), lead.agent), (Host, core.root())] {
        core.completed(caller);
        let failed = core.failed(caller);
        let cancelled = core.spawn(caller, spec("a"));
        core.ok(caller, Verb::Cancel(cancelled));
        assert_eq!(ids_in(core.ok(caller, retry(id))), [failed, cancelled]);
        core.ok(caller, Verb::Close(failed));
    }
}

#[test]
fn a_turn_retries_only_its_own_children_and_a_host_any_agent() {
    let (mut core, lead) = Core::with_running_lead();
    let sibling = core.failed(Host);
    let child = core.failed(lead);
    for verb in [retry(sibling), Verb::PlanRetry(sibling)] {
        assert_eq!(core.refused(lead, verb), Error::NotAChild { id: sibling, caller: lead.agent });
    }
    assert_eq!(ids_in(core.ok(Host, retry(lead.agent))), [], "it is at work");
    assert_eq!(ids_in(core.ok(Host, retry(child))), [child]);
}

#[test]
fn a_retry_of_a_root_with_a_runner_is_one_of_its_own_turn() {
    let (mut core, root) = Core::with_running_root(Limits::new());
    let child = core.spawn(root, spec("a"));
    core.fails(root);
    assert_eq!(ids_in(core.ok(Host, retry(root.agent))), [root.agent]);
    assert_eq!([root.agent, child].map(|id| core.reason(id)), [Some(QueueReason::Slot); 2]);
}

#[test]
fn a_lead_is_retried_with_the_children_on_whose_failure_it_has_built_nothing() {
    let (mut core, lead) = Core::with_running_lead();
    let built_on = core.failed(lead);
    core.ok(lead, wait(one_ending()));
    core.ok(lead, Verb::Note("1".into()));
    let [called_off, closed] = [(); 2].map(|()| core.spawn(lead, spec("a")));
    let at_work = core.spawn(lead, spec("a"));
    let [just_read, unread] = [(); 2].map(|()| core.failed(lead));
    let completed = core.completed(lead);
    core.ok(lead, wait(one_ending()));
    core.ok(lead, Verb::Cancel(called_off));
    core.ok(lead, Verb::Close(closed));
    core.fails(lead);

    assert_eq!(core.ok(Host, Verb::PlanRetry(lead.agent)), Reply::RetryPlan { to_replace: vec![], gates: vec![] });
    assert_eq!(ids_in(core.ok(Host, retry(lead.agent))), [lead.agent]);
    assert_eq!([at_work, just_read, unread].map(|id| core.status(id)), [Status::Queued; 3]);
    assert_eq!(core.status(built_on), Status::Failed);
    let lead = core.start("lead").run;
    let still_unread = core.select(lead, wait(Wait::count(9).only_ended().timeout(ms(0))));
    assert_eq!(ids(&still_unread), [called_off, closed, completed]);
}

#[test]
fn a_child_that_has_moved_on_since_its_failure_is_left_alone() {
    let (mut core, lead) = Core::with_running_lead();
    let child = core.failed(lead);
    core.ok(lead, wait(one_ending()));
    core.ok(lead, send(child, "other work"));
    core.ok(lead, Verb::Cancel(child));
    core.fails(lead);
    core.ok(Host, retry(lead.agent));
    assert_eq!(core.status(child), Status::Cancelled);
}

#[test]
fn a_retry_withdraws_an_ending_only_if_the_parent_has_not_read_it() {
    let mut core = Core::new(Limits::new());
    let [read, unread] = [(); 2].map(|()| core.failed(Host));
    core.ok(Host, wait(one_ending()));
    core.ok(Host, retry(read));
    assert_eq!(core.events, ["retried"]);
    core.ok(Host, retry(unread));
    assert_eq!(core.events, ["withdrawn", "retried"]);
    core.block(Host, Verb::NextEnding(Reading::INBOX));
}

#[test]
fn a_detached_child_is_replaced_by_one_like_it_if_its_task_is_given() {
    let mut core = Core::new(Limits::new());
    let request = Spawn::new("a", "task").name("Ann").key("key").priority(3).label("team", "red");
    let request = request.cwd("/folder").env("NAME", "value").timeout(ms(700));
    let old = detached(&mut core, Host, request.clone());
    assert_eq!(core.ok(Host, Verb::PlanRetry(old)), Reply::RetryPlan { to_replace: vec![old], gates: vec![] });
    assert_eq!(ids_in(core.ok(Host, retry(old))), []);
    core.assert_wrote_nothing();

    let new = ids_in(core.ok(Host, replace(old)))[0];
    assert_eq!([old, new].map(|id| core.child(id).is_replaced()), [true, false]);
    assert_eq!(ids_in(core.ok(Host, spawn_all([request]))), [new]);
    assert_eq!(ids_in(core.ok(Host, replace(old))), [], "it is replaced once");
    let turn = core.start("a");
    assert_eq!((turn.name.as_deref(), turn.priority, texts(&turn.input)), (Some("Ann"), 3, vec!["task"]));
    assert_eq!(turn.location.as_deref(), core.state[core.index(old)].location());
    assert_eq!(core.state[core.index(new)].labels().unwrap().get("team"), Some("red"));
    assert_eq!(core.deadline_ms(new), Some(700));
}

#[test]
fn only_a_working_parent_itself_replaces_its_child() {
    let (mut core, lead) = Core::with_running_lead();
    let old = detached(&mut core, lead, Spawn::new("a", "task"));
    assert!(core.refused(Operator, replace(old)).to_string().ends_with("only that can replace it"));
    assert_eq!(ids_in(core.ok(lead, replace(old))).len(), 1);
}

#[test]
fn only_a_replacement_needs_room_in_the_tree() {
    let mut core = Core::new(Limits::new().max_agents(1));
    let old = detached(&mut core, Host, Spawn::new("a", "task"));
    let failed = core.failed(Host);
    assert_eq!(core.refused(Host, replace(old)), over(Limit::MaxAgents, 1, 2));
    assert_eq!(ids_in(core.ok(Host, replace(failed))), [failed], "it can go on itself");
}

#[test]
fn a_spawn_replaces_only_a_sibling_and_cancels_one_that_is_at_work() {
    let (mut core, lead) = Core::with_running_lead();
    let failed = core.failed(Host);
    let replacing = |id| spawn_all([Spawn::new("a", "").replacing(id)]);
    assert_eq!(core.refused(lead, replacing(failed)), Error::NotAChild { id: failed, caller: lead.agent });
    core.ok(Host, replacing(failed));
    core.ok(Host, replacing(lead.agent));
    assert_eq!([failed, lead.agent].map(|id| core.child(id).is_replaced()), [true, true]);
    assert_eq!(core.status(lead.agent), Status::Cancelled);
    assert_eq!(ids_in(core.ok(Host, retry(failed))), []);
}

#[test]
fn a_group_waits_anew_for_members_that_are_retried_or_replaced() {
    let (mut core, lead) = Core::with_running_lead();
    let mut member = Spawn::new("a", "task");
    member.details.get_or_insert_default().group = Some("group".into());
    core.ok(lead, spawn_all([member.clone(), member.clone()]));
    let [completes, fails] = [(); 2].map(|()| core.start("a").run);
    let old = detached(&mut core, lead, member);
    core.returns(completes);
    core.fails(fails);
    let going_on = ids_in(core.ok(lead, Verb::Retry { id: lead.agent, tasks: [(old, "task".into())].into() }));

    let call = core.block(lead, Verb::ReadGroup { name: "group".into(), from: 0, needed: 9 });
    core.ok(lead, Verb::CancelGroup("group".into()));
    assert_eq!(ids(&core.selection(call)), [completes.agent, fails.agent, going_on[1]]);
}

#[test]
fn retrying_one_child_does_not_make_a_lead_forget_the_failure_of_another() {
    let (mut core, lead) = Core::with_running_lead();
    let [read, unread] = [(); 2].map(|()| core.failed(lead));
    core.ok(lead, wait(one_ending()));
    core.ok(Host, retry(unread));
    core.fails(lead);
    core.ok(Host, retry(lead.agent));
    assert_eq!([read, unread].map(|id| core.status(id)), [Status::Queued; 2]);
}
