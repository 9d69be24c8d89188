//! `run`: one child per input, carried on from wherever an earlier run stopped.

use std::{collections::HashMap, slice};

use subagents::{
    AgentId, AgentSpec, Child, Enclosing, Error, Limit, Limits, Outcome, Runtime, Session, Wait,
    files::{AgentFile, Folder},
    observe::Observer,
    summarize,
};

use super::{announce_asks, children, shortfall};
use crate::{
    Exit, Failure,
    args::{Options, Run},
    notify::{self, Finish},
    process::{detach, signals},
    setup::{
        agent_files::{self, WarnOf},
        kept_flags::KeptFlags,
        open_root, programs, roots, runners,
        runtime::{self, Purpose, RuntimePlan},
        spec_warnings,
    },
    terminal::{
        outage,
        outcome::{Outputs, Printout},
        progress,
        text::shell_flag,
    },
};

pub(super) const NOT_SPAWNED: &str = "stopped before the children were spawned";

pub async fn run(options: &Options, mut args: Run) -> Result<Exit, Failure> {
    let root_name = &args.root.clone().unwrap_or_else(|| roots::new_name("run"));
    let kept_flags = &KeptFlags::restore(options, root_name, &args.turn_flags).await?;
    args.turn_flags.sandbox = kept_flags.sandbox;
    let folder = &agent_files::load(options, WarnOf::FilesUsedBy(&args.agent))?;
    let spec = args.turn_flags.spec_of(file_of(folder, &args.agent)?);
    check_specs(slice::from_ref(&spec), &args, kept_flags).await?;
    programs::check_commands_of(&spec, &args.turn_flags)?;
    args.inputs.extend(args.listed_inputs()?);

    let stop = signals::log_and_listen()?;
    let purpose = Purpose::RunType(&args.agent);
    let plan = RuntimePlan { options, folder, turn_flags: &args.turn_flags, kept_flags, purpose };
    let open = async |runtime: &Runtime| open_session(runtime, root_name, &args, args.inputs.len(), kept_flags).await;
    let opened = signals::until_stopped(&stop, open_root::start_and_open(&plan, root_name, open)).await;
    let (runtime, session) = opened.ok_or(NOT_SPAWNED)??;

    let mut spawned = None;
    let work = async {
        let ids = outage::retry_at_start(async || children::start(&session, &spec, &args).await).await?;
        spawned = Some(ids.clone());
        if args.detach {
            detach::print_root_and_release(options, root_name, &session)?;
            detach::until_at_rest(&runtime, &session).await?;
        }
        let outcome = wait_for(&session, &ids).await?;
        runtime::finish_started_turns(&runtime).await;
        Ok::<Outcome, Failure>(outcome)
    };
    let ended = signals::until_stopped(&stop, notify::during(&session, kept_flags, Finish::WithTheWork, work)).await;

    let observer = runtime.observer();
    let outputs = Outputs::InJournal { observer: &observer, root: session.id() };
    let print = async |outcome: &Outcome| {
        Printout { outcome, outputs, root_name, advice: advice(outcome, root_name) }.print(options).await
    };
    match ended {
        Some(Ok(outcome)) => {
            // The outcome is printed before the shutdown, so that the tree is not pruned while its outputs are read.
            let exit = print(&outcome).await;
            stop.run_until_cancelled(runtime::finish_started_turns(&runtime)).await;
            let _ = runtime.shutdown().await;
            exit
        }
        Some(Err(error)) => {
            let _ = runtime.shutdown().await;
            delete_if_unused(options, &observer, session.id()).await;
            Err(error)
        }
        None => {
            runtime.shutdown().await?;
            let ids = spawned.ok_or(NOT_SPAWNED)?;
            print(&outcome_so_far(&observer, session.id(), &ids).await?).await
        }
    }
}

/// `run` inside an agent's program, where it spawns children of that agent.
pub async fn run_inside_agent(options: &Options, agent: &Enclosing, mut args: Run) -> Result<Exit, Failure> {
    if args.turn_flags.changes_specs()
        || args.turn_flags.sets_policy()
        || args.has_tasks()
        || args.retry
        || args.detach
        || args.max_running.is_some()
    {
        return Err(
            "inside an agent, its roster and limits hold; leave out --via, --worktree, --setup, --check, --sandbox, \
            --allow-host, --approve, --notify, --tasks, --merge, --best-of, --retry, --detach and --max-running"
                .into(),
        );
    }
    args.inputs.extend(args.listed_inputs()?);
    let outcome = &agent.run(args.inputs.iter().map(|input| children::spawn_for(&args, input))).await?;
    Printout { outcome, outputs: Outputs::InOutcome, root_name: "this agent's", advice: None }.print(options).await
}

pub(super) fn file_of<'a>(folder: &'a Folder, agent_type: &str) -> Result<&'a AgentFile, Failure> {
    agent_files::find(folder, agent_type).ok_or_else(|| {
        let known: Vec<&str> = folder.agents().iter().map(|file| file.spec().name()).collect();
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        format!("unknown agent type {agent_type:?}; the known types are: {known}").into()
    })
}

/// Checks the specs that are to be run against the budget.
pub(super) async fn check_specs(specs: &[AgentSpec], args: &Run, kept_flags: &KeptFlags) -> Result<(), Failure> {
    if args.budget.budget_usd.is_some() {
        for spec in specs {
            runners::check_price(kept_flags, spec).await?;
        }
    }
    spec_warnings::warn_of_budget(specs, &args.budget);
    Ok(())
}

/// A run that is refused leaves no root behind.
pub(super) async fn delete_if_unused(options: &Options, observer: &Observer, root: AgentId) {
    let is_unused = observer.overview(root).await.is_ok_and(|tree| tree.statuses.values().all(|&count| count == 0));
    let has_no_runner = observer.agent(root).await.is_ok_and(|root| root.version().is_none());
    if is_unused
        && has_no_runner
        && let Ok(operator) = options.operator().await
    {
        let _ = operator.delete(root).await;
    }
}

/// `new_agents` is how many children the run may spawn.
pub(super) async fn open_session(
    runtime: &Runtime,
    name: &str,
    args: &Run,
    new_agents: usize,
    kept_flags: &KeptFlags,
) -> Result<Session, Error> {
    // The tree is read afresh, since it may have grown while the list of inputs was read.
    let earlier_agents = match roots::stored_tree(&runtime.observer(), name).await? {
        Some(tree) => 1 + tree.statuses.values().sum::<usize>(),
        None => 0,
    };
    // Unless `--max-agents` is given, the default limit is left for what the children spawn in turn.
    let max_agents = Limits::new().get(Limit::MaxAgents) as usize + earlier_agents + new_agents;
    let limits = args.budget.add_to(args.turn_flags.limits(args.max_running).max_agents(max_agents));

    let mut root = kept_flags.keep_in(roots::with_limits(name, limits));
    for (key, value) in &args.label {
        root = root.label(key, value);
    }
    if args.detach {
        root = detach::mark(root);
    }
    runtime.session(root).await
}

/// Waits until these children have ended, and shows their progress and their asks meanwhile.
pub(super) async fn wait_for(session: &Session, ids: &[AgentId]) -> Result<Outcome, Error> {
    let wait =
        outage::retry_forever(async || session.wait_outcome(Wait::all().ids(ids.iter().copied()).forever()).await);
    progress::during(session, ids, announce_asks::during(session, wait)).await
}

pub(super) async fn outcome_so_far(observer: &Observer, root: AgentId, ids: &[AgentId]) -> Result<Outcome, Error> {
    let children = observer.lean_children(root).await?;
    let mut by_id: HashMap<AgentId, Child> = children.into_iter().map(|child| (child.id(), child)).collect();
    Ok(summarize(ids.iter().filter_map(|id| by_id.remove(id))))
}

fn advice(outcome: &Outcome, root_name: &str) -> Option<String> {
    let root = shell_flag("--root", root_name);
    if outcome.is_complete() {
        None
    } else if shortfall::was_stopped_by_budget(outcome) {
        Some(format!("To carry on, run the same command with a larger --budget-usd or --budget-tokens, and: {root}"))
    } else if shortfall::needs_retry(outcome) {
        Some(format!("To carry on, run the same command with: {root} --retry"))
    } else {
        Some(format!("To carry on, run the same command with: {root}"))
    }
}
