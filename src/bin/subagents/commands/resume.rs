//! `resume` and `retry`: they run what one tree is owed, with no inputs to retype.

use std::time::Duration;

use subagents::{AgentId, Child, Error, Outcome, QueueReason, Root, Session, Wait, summarize};

use super::{asks, carry_on, retry, run};
use crate::{
    Failure, Verdict,
    args::{Options, Resume},
    process::{detach, signals},
    setup::{joining::Opening, remembered::Remembered, runtime},
    terminal::{hints, outage, outcome, progress},
};

/// `to_retry` has the agents that `retry` names, and is `None` for `resume`.
pub async fn resume(options: &Options, resume: &Resume, to_retry: Option<&[String]>) -> Verdict {
    let (observer, id) = options.observe(&resume.root).await?;
    let root = observer.root_of(id).await?;
    let targets = match to_retry {
        Some(names) => retry::targets(&observer, id, names).await?,
        None => Vec::new(),
    };
    let flags = Remembered::of(options, &root.name, &resume.work).await?;
    // A turn goes on in the folder in which it began.
    if let Some(started_in) = flags.folder.as_ref().filter(|folder| folder.is_dir())
        && options.finds_store_from_elsewhere
        && !options.names_agents
    {
        std::env::set_current_dir(started_in)?;
    }
    let folder = carry_on::folder(options)?;

    let stop = signals::log_and_listen()?;
    let mut to_open = Root::new(&root.name).limits(resume.budget.add_to(resume.work.limits(None)));
    to_open = flags.keep_in(to_open);
    if resume.detach {
        to_open = detach::mark(to_open);
    }
    let opening =
        Opening { options, folder: &folder, work: &resume.work, flags: &flags, root: &root.name, agent: None };
    let opened = signals::until_stopped(&stop, opening.start(async |runtime| runtime.session(to_open.clone()).await));
    let (runtime, session) = opened.await.ok_or("stopped before the root was opened")??;
    let work = async {
        if !targets.is_empty() {
            outage::while_starting(async || retry::start(&session, &targets).await).await?;
        }
        if resume.detach {
            carry_on::announce(options, &root.name, &session)?;
            return Ok(detach::until_at_rest(&runtime, &session).await?);
        }
        let ids: Vec<AgentId> =
            outage::however_long(async || session.list().await).await?.iter().map(Child::id).collect();
        let wait = outage::however_long(async || until_nothing_can_run(&session).await);
        progress::during(&session, &ids, asks::announcing(&session, wait)).await?;
        runtime::see_turns_through(&runtime).await;
        Ok::<_, Failure>(())
    };
    let ended = signals::until_stopped(&stop, work).await.transpose();
    let stopped = runtime.shutdown().await;
    let has_ended = ended?.is_some();
    if !has_ended {
        stopped?;
    }
    if resume.detach {
        return Ok(has_ended);
    }

    let children = run::current(observer.lean_children(root.id).await?);
    // A root with a runner has a result of its own, and that is the tree's.
    let own = Some(observer.agent(root.id).await?)
        .filter(|own| own.version().is_some() && (own.ending().is_some() || !own.status().is_terminal()));
    let outcome = own.map_or_else(|| summarize(children), |own| summarize([own]));
    let source = outcome::Source { name: &root.name, journal: Some((&observer, root.id)) };
    outcome::print(options, &outcome, source, advice(&outcome, root.id)).await
}

fn advice(outcome: &Outcome, root: AgentId) -> Option<String> {
    let program = hints::program();
    let some_failed = outcome.completed().len() + outcome.incomplete().len() < outcome.children().len();
    if outcome.incomplete().iter().any(|agent| agent.id() == root && agent.reason() == Some(QueueReason::Ask)) {
        Some(format!("It waits for a person: {program} asks {}", root.short()))
    } else if run::was_stopped_by_budget(outcome) {
        Some(format!("To carry on with a larger budget: {program} resume {} --budget-usd USD", root.short()))
    } else if some_failed {
        Some(format!("To carry on what did not complete: {program} retry {}", root.short()))
    } else {
        None
    }
}

async fn until_nothing_can_run(session: &Session) -> Result<(), Error> {
    loop {
        session.wait(Wait::all().forever()).await?;
        let root = session.settled(Duration::from_secs(86_400)).await?;
        if root.status().is_terminal() || root.reason() == Some(QueueReason::Ask) {
            return Ok(());
        }
    }
}
