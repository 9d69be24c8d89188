//! `resume` and `retry`: they run what one tree is owed, with no inputs to retype.

use std::time::Duration;

use futures_util::future::try_join_all;
use subagents::{
    AgentId, Child, Error, Outcome, QueueReason, Root, Runtime, Session, Wait,
    backlog::{LeftOut, Merge},
    observe::Observer,
    summarize,
};

use super::{announce_asks, children, merge, retrying, shortfall};
use crate::{
    Exit, Failure,
    args::{Options, Resume},
    commands::operate,
    notify::{self, Finish},
    process::{detach, signals},
    setup::{
        agent_files,
        kept_flags::{KeptFlags, TaskMode},
        open_root, program_types,
        runtime::{self, Purpose, RuntimePlan},
    },
    terminal::{
        hints, outage,
        outcome::{Outputs, Printout},
        output, progress,
        tasks::TasksPrintout,
    },
};

const ONE_DAY: Duration = Duration::from_secs(86_400);

pub async fn resume(options: &Options, args: &Resume) -> Result<Exit, Failure> {
    let (observer, id) = options.observe(&args.root).await?;
    carry_on(options, args, &observer, id, &[]).await
}

pub async fn retry(options: &Options, args: &Resume, names: &[String]) -> Result<Exit, Failure> {
    let (observer, id) = options.observe(&args.root).await?;
    let to_retry = retrying::targets(&observer, id, names).await?;
    carry_on(options, args, &observer, id, &to_retry).await
}

async fn carry_on(
    options: &Options,
    args: &Resume,
    observer: &Observer,
    agent_in_tree: AgentId,
    to_retry: &[AgentId],
) -> Result<Exit, Failure> {
    let root = observer.root_of(agent_in_tree).await?;
    let turn_flags = &args.turn_flags;
    let kept_flags = &KeptFlags::restore(options, &root.name, turn_flags).await?;
    kept_flags.go_to_folder(options)?;
    let changes_commands =
        turn_flags.setup.is_some() || turn_flags.check.is_some() || turn_flags.check_attempts.is_some();
    if changes_commands || !turn_flags.via.is_empty() {
        output::note(
            "warning: each child keeps the coding agent, set-up and check that it started with; to change them, use `run --retry`",
        );
    }
    let folder = &agent_files::load_if_any(options)?;
    if let Some(name) = program_types::first_in_tree(observer, root.id, folder).await? {
        return leave_to_program(options, observer, &name, to_retry).await;
    }

    let stop = signals::log_and_listen()?;
    let mut to_open = kept_flags.keep_in(Root::new(&root.name).limits(args.budget.add_to(turn_flags.limits(None))));
    if args.detach {
        to_open = detach::mark(to_open);
    }
    let plan = RuntimePlan { options, folder, turn_flags, kept_flags, purpose: Purpose::CarryOn };
    let open = async |runtime: &Runtime| runtime.session(to_open.clone()).await;
    let opened = signals::until_stopped(&stop, open_root::start_and_open(&plan, &root.name, open)).await;
    let (runtime, session) = opened.ok_or("stopped before the root was opened")??;

    let work = async {
        let mut left_out = None;
        if !to_retry.is_empty() {
            outage::retry_at_start(async || retrying::start(&session, to_retry).await).await?;
        }
        if args.detach {
            detach::print_root_and_release(options, &root.name, &session)?;
        }
        if kept_flags.tasks == Some(TaskMode::Merge) {
            let request = merge::with_flags(Merge::all(), turn_flags);
            left_out = Some(merge::until_merged(&session, &request).await?.left_out);
        }
        if args.detach {
            detach::until_at_rest(&runtime, &session).await?;
        } else {
            wait_for_tree(&session).await?;
            runtime::finish_started_turns(&runtime).await;
        }
        Ok::<Option<Vec<LeftOut>>, Failure>(left_out)
    };
    let ended = signals::until_stopped(&stop, notify::during(&session, kept_flags, Finish::WithTheWork, work)).await;
    let was_stopped = ended.is_none();
    let shut_down = runtime.shutdown().await;
    let left_out = match ended {
        Some(ended) => ended?,
        // A failed shutdown matters only if it had work to interrupt.
        None => shut_down.map(|()| None)?,
    };
    if args.detach {
        return Ok(Exit::success_if(!was_stopped));
    }

    let outcome = &outcome_of_tree(observer, root.id).await?;
    if kept_flags.tasks.is_some() {
        let printout = TasksPrintout { observer, root: root.id, root_name: &root.name, outcome, left_out, was_stopped };
        return printout.print(options).await;
    }
    let outputs = Outputs::InJournal { observer, root: root.id };
    Printout { outcome, outputs, root_name: &root.name, advice: advice(outcome, root.id) }.print(options).await
}

/// Records the retries, and runs nothing. A model in place of the program's code would fail the turns, or give wrong results.
async fn leave_to_program(
    options: &Options,
    observer: &Observer,
    type_name: &str,
    to_retry: &[AgentId],
) -> Result<Exit, Failure> {
    let why = format!("the type {type_name:?} is a program's own code");
    if to_retry.is_empty() {
        return Err(format!("{why}, so only that program can resume this root; start it").into());
    }
    let operator = options.operator().await?;
    let retried = try_join_all(to_retry.iter().map(|&id| operator.retry(id))).await;
    let _ = operator.leave().await;
    let retried = retried?.concat();
    output::note(format_args!("{why}, so that program runs what is retried"));
    for id in retried {
        operate::print_status(options, id, observer.agent(id).await?.status())?;
    }
    Ok(Exit::Success)
}

/// Waits until nothing in the tree can run, and shows its progress and its asks meanwhile.
async fn wait_for_tree(session: &Session) -> Result<(), Error> {
    let children = outage::retry_forever(async || session.list().await).await?;
    let ids: Vec<AgentId> = children.into_iter().map(|child| child.id()).collect();
    let wait = outage::retry_forever(async || until_nothing_can_run(session).await);
    progress::during(session, &ids, announce_asks::during(session, wait)).await
}

async fn until_nothing_can_run(session: &Session) -> Result<(), Error> {
    loop {
        session.wait(Wait::all().forever()).await?;
        let root = session.settled(ONE_DAY).await?;
        if root.status().is_terminal() || root.reason().is_some_and(QueueReason::needs_somebody) {
            return Ok(());
        }
    }
}

/// A root that has been given a turn has a result of its own, and that is the tree's. Otherwise its children's count.
async fn outcome_of_tree(observer: &Observer, root: AgentId) -> Result<Outcome, Error> {
    let children = children::without_replaced(observer.lean_children(root).await?);
    let root: Child = observer.agent(root).await?;
    let has_runner = root.version().is_some();
    let has_had_a_turn = root.ending().is_some() || !root.status().is_terminal();
    Ok(if has_runner && has_had_a_turn { summarize([root]) } else { summarize(children) })
}

fn advice(outcome: &Outcome, root: AgentId) -> Option<String> {
    let program = hints::program();
    if outcome.incomplete().iter().any(|agent| agent.id() == root && agent.reason() == Some(QueueReason::Ask)) {
        Some(format!("It waits for a person: {program} asks {}", root.short()))
    } else if shortfall::was_stopped_by_budget(outcome) {
        Some(format!("To carry on with a larger budget: {program} resume {} --budget-usd USD", root.short()))
    } else if shortfall::needs_retry(outcome) {
        Some(format!("To carry on what did not complete: {program} retry {}", root.short()))
    } else {
        None
    }
}
