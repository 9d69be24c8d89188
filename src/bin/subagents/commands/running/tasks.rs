//! `run` with `--tasks`, `--merge` or `--best-of`: one child with a workspace for each task, or several.

use std::{collections::BTreeSet, num::NonZeroUsize};

use subagents::{
    AgentId, AgentSpec, Runtime, Session,
    backlog::{Backlog, LeftOut, Merge, Plan, TaskList},
    files::Folder,
};

use super::{merge, run};
use crate::{
    Exit, Failure,
    args::{Options, Run},
    notify::{self, Finish},
    process::{
        detach::{self, BackgroundInput},
        signals,
    },
    setup::{
        agent_files::{self, WarnOf},
        kept_flags::{KeptFlags, TaskMode},
        open_root, programs, roots, runners,
        runtime::{self, Purpose, RuntimePlan},
    },
    terminal::{outage, output, tasks::TasksPrintout},
};

pub async fn run_tasks(options: &Options, mut args: Run) -> Result<Exit, Failure> {
    let list = &read_list(options, &args)?;
    if args.detach && !options.is_in_background() {
        let lines = vec![serde_json::to_string(list.tasks())?];
        return detach::run_in_background(BackgroundInput::Lines(lines)).await;
    }

    let root_name = &args.root.clone().unwrap_or_else(|| roots::new_name("run"));
    let mut kept_flags = KeptFlags::restore(options, root_name, &args.turn_flags).await?;
    kept_flags.tasks = Some(if args.merge { TaskMode::Merge } else { TaskMode::Review });
    let kept_flags = &kept_flags;
    args.turn_flags.sandbox = kept_flags.sandbox;
    let folder = &agent_files::load(options, WarnOf::FilesUsedBy(&args.agent))?;
    let specs = &specs_for(list, folder, &args)?;
    run::check_specs(specs, &args, kept_flags).await?;
    for spec in specs {
        runners::check_has_model(kept_flags, spec)?;
        programs::check_runner_of(spec, &args.turn_flags)?;
        programs::check_commands_of(spec, &args.turn_flags)?;
    }

    let stop = signals::log_and_listen()?;
    let purpose = Purpose::RunTasks(specs);
    let plan = RuntimePlan { options, folder, turn_flags: &args.turn_flags, kept_flags, purpose };
    let new_agents = list.tasks().len().saturating_mul(args.best_of.map_or(1, NonZeroUsize::get));
    let open = async |runtime: &Runtime| run::open_session(runtime, root_name, &args, new_agents, kept_flags).await;
    let opened = signals::until_stopped(&stop, open_root::start_and_open(&plan, root_name, open)).await;
    let (runtime, session) = opened.ok_or(run::NOT_SPAWNED)??;

    let mut spawned = None;
    let work = async {
        let ids = add(&session, list, specs, &args).await?;
        spawned = Some(ids.clone());
        if args.detach {
            detach::print_root_and_release(options, root_name, &session)?;
        }
        let mut left_out = None;
        if args.merge {
            let request = merge::with_flags(Merge::all(), &args.turn_flags);
            left_out = Some(merge::until_merged(&session, &request).await?.left_out);
        }
        if args.detach {
            detach::until_at_rest(&runtime, &session).await?;
        }
        run::wait_for(&session, &ids).await?;
        runtime::finish_started_turns(&runtime).await;
        Ok::<Option<Vec<LeftOut>>, Failure>(left_out)
    };
    let ended = signals::until_stopped(&stop, notify::during(&session, kept_flags, Finish::WithTheWork, work)).await;

    let observer = &runtime.observer();
    let root = session.id();
    let shut_down = runtime.shutdown().await;
    let was_stopped = ended.is_none();
    let left_out = match ended {
        Some(Ok(left_out)) => left_out,
        Some(Err(error)) => {
            run::delete_if_unused(options, observer, root).await;
            return Err(error);
        }
        None => shut_down.map(|()| None)?,
    };
    let outcome = &run::outcome_so_far(observer, root, &spawned.ok_or(run::NOT_SPAWNED)?).await?;
    TasksPrintout { observer, root, root_name, outcome, left_out, was_stopped }.print(options).await
}

fn read_list(options: &Options, args: &Run) -> Result<TaskList, Failure> {
    // The foreground process of `--detach` has read the list, and passes it on as stdin.
    if options.is_in_background() || args.tasks.as_ref().is_some_and(|path| path.as_os_str() == "-") {
        return Ok(TaskList::from_reader(std::io::stdin())?);
    }
    match &args.tasks {
        Some(path) => Ok(TaskList::read(path)?),
        None => Ok(TaskList::of_texts(args.inputs.iter().cloned().chain(args.listed_inputs()?))?),
    }
}

/// The specs of the run's own type come first, and then those of the types that tasks name.
fn specs_for(list: &TaskList, folder: &Folder, args: &Run) -> Result<Vec<AgentSpec>, Failure> {
    let mut specs = args.turn_flags.specs_of(run::file_of(folder, &args.agent)?);
    let mut seen = BTreeSet::from([args.agent.to_lowercase()]);
    for task in list.tasks() {
        let Some(agent) = &task.agent else { continue };
        if seen.insert(agent.to_lowercase()) {
            let in_any_case = folder.agents().iter().find(|file| file.spec().name().eq_ignore_ascii_case(agent));
            let file = in_any_case.map_or_else(|| run::file_of(folder, agent), Ok);
            specs.extend(args.turn_flags.specs_of(file.map_err(|error| format!("the task {:?}: {error}", task.name))?));
        }
    }
    Ok(specs)
}

async fn add(session: &Session, list: &TaskList, specs: &[AgentSpec], args: &Run) -> Result<Vec<AgentId>, Failure> {
    let (first, others) = specs.split_first().ok_or("there is no agent to run")?;
    let mut plan = others.iter().cloned().fold(Plan::new(first.clone()), Plan::agent);
    if let Some(attempts) = args.best_of {
        plan = plan.best_of(attempts);
    }
    if let Some(base) = &args.base {
        plan = plan.base(base);
    }
    if let Some(timeout) = args.timeout {
        plan = plan.timeout(timeout);
    }
    if args.retry {
        plan = plan.retry();
    }
    let added = outage::retry_at_start(async || Backlog::new(session).add(list, &plan).await).await?;
    for name in &added.changed_too_late {
        output::note(format_args!(
            "warning: the task {name:?} has changed since it completed, and is not run again; `send` it a follow-up, or \
             rename it"
        ));
    }
    if let Some(first) = added.with_older_spec.first() {
        output::note(format_args!(
            "warning: {} of the tasks, such as {first:?}, keep the agent file, coding agent, set-up and check that they started \
             with; --retry starts those afresh that are not ready, and `merge --check` checks those that are",
            added.with_older_spec.len()
        ));
    }
    Ok(added.ids)
}
