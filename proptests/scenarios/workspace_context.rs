//! What a run is told of its folder, and of the workspace above it.

use super::*;
use crate::{
    Isolation, Workspace,
    lifecycle::{Checkout, LateResults},
};

fn isolated(name: &str) -> AgentSpec {
    spec(name).isolation(Isolation::Worktree).timeout(ms(1_000))
}

fn workspace(path: &str) -> Option<Box<Workspace>> {
    Some(Box::new(Workspace { path: path.into(), branch: "work".into(), ..Workspace::default() }))
}

fn place(path: &str, prefix: &str) -> Verb {
    let checkout = json!({"top": "/user", "repository": "/user/.git", "base": "abc", "prefix": prefix});
    let checkout: Checkout = serde_json::from_value(checkout).unwrap();
    Verb::Place { machine: Some("here".into()), checkout: Some(checkout.into()), workspace: workspace(path) }
}

fn save(run: RunId) -> Command {
    Command::HandIn(Box::new(LateResults { workspace: workspace("/lead"), ..nothing_left_by(run) }))
}

#[test]
fn a_plain_child_is_told_only_what_its_spawn_named() {
    let mut core = Core::new(Limits::new());
    let plain = Spawn::new("a", "");
    core.ok(Host, spawn_all([plain.clone(), plain.clone().cwd("/folder"), plain.env("NAME", "value")]));
    let [plain, with_cwd, with_env] = [(); 3].map(|()| core.start("a"));
    assert_eq!((plain.location, plain.workspace_context), (None, None));
    assert_eq!(with_cwd.location.unwrap().cwd.as_deref(), Some("/folder"));
    assert_eq!(with_env.location.unwrap().env.get("NAME"), Some(&Some("value".into())));

    core.spawn(with_cwd.run, spec("b"));
    let below = core.start("b");
    assert_eq!((below.location, below.workspace_context), (None, None));
}

#[test]
fn a_child_is_told_the_checkout_that_its_spawn_named() {
    let Verb::Place { checkout, .. } = place("", "") else { unreachable!() };
    let mut request = Spawn::new("a", "");
    request.details.get_or_insert_default().checkout = checkout.as_deref().cloned();
    let mut core = Core::new(Limits::new());
    core.ok(Host, spawn_all([request]));
    assert_eq!(core.start("a").location.unwrap().checkout.as_ref(), checkout.as_deref());
}

#[test]
fn an_isolated_run_is_told_its_time_and_whether_its_children_are_at_work() {
    let mut core = Core::new(Limits::new());
    core.spawn(Host, isolated("lead"));
    let first = core.start("lead");
    let context = first.workspace_context.unwrap();
    assert_eq!((context.inherited, context.has_children_at_work, context.time_left_ms), (None, false, 1_000));

    core.spawn(first.run, spec("a"));
    core.returns(first.run);
    core.now = at(400);
    core.ok(Host, send(first.run.agent, "more"));
    let context = core.start("lead").workspace_context.unwrap();
    assert_eq!((context.has_children_at_work, context.time_left_ms), (true, 600));
}

#[test]
fn descendants_work_where_the_nearest_ancestor_with_a_workspace_does() {
    for (prefix, dir) in [("", "/lead"), ("crates/core", "/lead/crates/core")] {
        let mut core = Core::new(Limits::new());
        let top = core.run(Host, isolated("top"));
        core.ok(top, place("/top", ""));
        let lead = core.run(top, isolated("lead"));
        core.ok(lead, place("/lead", prefix));
        core.configure(Limits::new().max_depth(4));
        let child = core.run(lead, spec("child"));
        core.spawn(child, spec("grandchild"));
        let request = core.start("grandchild");
        assert_eq!(request.location.unwrap().dir().as_deref(), Some(dir));
        let inherited = request.workspace_context.unwrap().inherited.unwrap();
        assert_eq!(inherited.workspace.unwrap().path, "/lead");
    }
}

#[test]
fn the_default_deadline_counts_from_when_the_workspace_is_ready() {
    let mut core = Core::new(Limits::new().turn_timeout(ms(1_000)));
    let run = core.run(Host, spec("a").isolation(Isolation::Worktree));
    core.tick(5_000);
    assert_eq!(core.effects, []);
    core.ok(run, Verb::Prepared);
    assert_eq!(core.deadline_ms(run.agent), Some(6_000));
}

#[test]
fn a_workspace_is_in_use_from_when_it_is_ready_until_it_is_saved() {
    let mut core = Core::new(Limits::new());
    let run = core.run(Host, isolated("lead"));
    let is_in_use = |core: &Core| core.state[core.index(run.agent)].location().unwrap().is_in_use;
    core.ok(run, place("/lead", ""));
    assert!(!is_in_use(&core));
    core.ok(run, Verb::Prepared);
    assert!(is_in_use(&core));
    core.decide(save(run));
    assert!(!is_in_use(&core));
}

#[test]
fn each_turn_must_save_the_workspace_anew_and_a_retry_is_told_why_it_failed() {
    let mut core = Core::new(Limits::new());
    let run = core.run(Host, isolated("lead").on_crash(crate::OnCrash::Resume));
    core.ok(run, place("/lead", ""));
    core.decide(save(run));
    core.returns(run);
    core.ok(Host, send(run.agent, "more"));
    let run = core.start("lead").run;
    core.returns(run);
    let why = "its work is not all on the branch work: its folder could not be saved";
    assert_eq!(core.child(run.agent).error(), Some(why));

    core.ok(Host, retry(run.agent));
    let request = core.start("lead");
    let unsaved = request.earlier_runs.unwrap().unsaved.unwrap();
    assert_eq!((&*unsaved.why, unsaved.output.as_deref()), (why, Some("done")));
    core.exit(request.run, Exit::Lost);
    assert_eq!(core.start("lead").earlier_runs.unwrap().unsaved.unwrap().output, None);
}

#[test]
fn a_runner_elsewhere_does_not_hold_up_the_saving_of_a_workspace() {
    let mut core = Core::new(Limits::new());
    core.run(Host, spec("other"));
    let run = core.run(Host, isolated("lead"));
    core.ok(run, place("/lead", ""));
    core.fails(run);
    assert_eq!(Vec::from_iter(core.state.workspace_jobs().map(|(agent, _)| agent.id())), [run.agent]);
}
