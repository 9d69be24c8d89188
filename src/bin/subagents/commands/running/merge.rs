//! `merge`: the merge queue of one root, with the turns of the agents that it sends back.

use subagents::{
    AgentId, Error, Root, Runtime, Session,
    backlog::{self, Backlog, Merge, MergeOutcome, TaskStatus},
    observe::Observer,
};

use super::announce_asks;
use crate::{
    Exit, Failure,
    args::{self, Options},
    notify::{self, Finish},
    process::{detach, signals},
    setup::{
        agent_files,
        kept_flags::KeptFlags,
        open_root, program_types,
        runtime::{self, Purpose, RuntimePlan},
    },
    shared_flags::TurnFlags,
    terminal::{hints, outage, output, progress, tasks},
};

pub async fn merge(options: &Options, args: &args::Merge) -> Result<Exit, Failure> {
    let (observer, id) = options.observe(&args.root).await?;
    let root = observer.root_of(id).await?;
    let mut names = args.tasks.clone();
    if id != root.id {
        // `merge ROOT/TASK` means that task, and not all of its root.
        names.push(id.to_string());
    }
    let turn_flags = &args.turn_flags;
    let kept_flags = &KeptFlags::restore(options, &root.name, turn_flags).await?;
    kept_flags.go_to_folder(options)?;
    let folder = &agent_files::load_if_any(options)?;
    let mut purpose = Purpose::CarryOn;
    if let Some(name) = program_types::first_in_tree(&observer, root.id, folder).await? {
        output::note(format_args!("the type {name:?} is a program's own code, so that program runs what is sent back"));
        purpose = Purpose::LeaveToProgram;
    }

    if names.is_empty() && root.is_abandoned() {
        output::note("this root has unfinished work, which is carried on first");
    }

    let stop = signals::log_and_listen()?;
    let plan = RuntimePlan { options, folder, turn_flags, kept_flags, purpose };
    let to_open = kept_flags.keep_in(Root::new(&root.name).limits(turn_flags.limits(None)));
    let open = async |runtime: &Runtime| runtime.session(to_open.clone()).await;
    let opened = signals::until_stopped(&stop, open_root::start_and_open(&plan, &root.name, open)).await;
    let (runtime, session) = opened.ok_or("stopped before the root was opened")??;

    let work = async {
        let outcome = until_merged(&session, &request_of(args, names)).await?;
        runtime::finish_started_turns(&runtime).await;
        Ok::<MergeOutcome, Failure>(outcome)
    };
    let ended = signals::until_stopped(&stop, notify::during(&session, kept_flags, Finish::WithTheWork, work)).await;
    let _ = runtime.shutdown().await;
    let Some(outcome) = ended.transpose()? else {
        output::note(format_args!(
            "stopped; to carry on, run the same command, or see: {} status {}",
            hints::program(),
            root.id.short()
        ));
        return Ok(Exit::NotAllWell);
    };
    if outcome.merged.is_empty() && outcome.left_out.is_empty() && backlog::status(&observer, root.id).await?.is_empty()
    {
        return Err(tasks::no_tasks(&root.name));
    }
    tasks::print_merge(options, &outcome)?;
    if turn_flags.check.is_none()
        && !outcome.merged.is_empty()
        && !has_any_check(&observer, root.id, &outcome.merged).await?
    {
        output::note("warning: these tasks have no check, so nothing has tested them; `run` and `merge` take --check");
    }
    Ok(Exit::success_if(outcome.left_out.is_empty()))
}

async fn has_any_check(observer: &Observer, root: AgentId, tasks: &[TaskStatus]) -> Result<bool, Error> {
    let state = observer.state(root).await?;
    Ok(tasks.iter().filter_map(|task| state.spec_of(task.id)).any(|spec| spec.get_check().is_some()))
}

fn request_of(args: &args::Merge, names: Vec<String>) -> Merge {
    let mut request = if names.is_empty() { Merge::all() } else { Merge::only(names) };
    if let Some(branch) = &args.into {
        request = request.target(branch);
    }
    with_flags(request, &args.turn_flags)
}

/// The flags for the set-up and the check hold for the merged work, whatever the tasks were started with.
pub(super) fn with_flags(mut request: Merge, flags: &TurnFlags) -> Merge {
    if let Some(setup) = &flags.setup {
        request = request.setup(setup.as_str());
    }
    if let Some(check) = &flags.check {
        request = request.check(check.as_str());
    }
    if let Some(attempts) = flags.check_attempts {
        request = request.check_attempts(attempts.get());
    }
    if let Some(timeout) = flags.check_timeout {
        request = request.check_timeout(timeout);
    }
    request
}

/// Runs the queue to its end, and shows the tree's progress and its asks meanwhile.
pub(super) async fn until_merged(session: &Session, request: &Merge) -> Result<MergeOutcome, Error> {
    let children = outage::retry_forever(async || session.list().await).await?;
    let tasks = children.iter().filter(|child| !Backlog::is_own_type(child.agent()));
    let ids: Vec<AgentId> = tasks.map(|child| child.id()).collect();
    let backlog = Backlog::new(session);
    let merging = outage::retry_forever(async || backlog.merge(request).await);
    let outcome = progress::during(session, &ids, announce_asks::during(session, merging)).await?;
    if detach::is_released() {
        // Nobody sees what a background process prints at its end.
        for task in &outcome.left_out {
            output::note(format_args!("{} is not merged: {}", task.name, task.why));
        }
    }
    Ok(outcome)
}
