//! `resume`: runs what one tree is owed, with no inputs to retype.

use std::{collections::HashSet, time::Duration};

use subagents::{AgentId, Child, Error, QueueReason, Root, Session, Status, Wait, summarize};

use crate::{
    Verdict,
    args::{Budget, Options, Work},
    asks, carry_on, outage, outcome, output, progress, run,
    setup::{self, Scope},
};

pub async fn resume(options: &Options, work: &Work, budget: &Budget, root: &str) -> Verdict {
    let (observer, id) = options.observe(root).await?;
    let root = observer.root_of(id).await?;
    let folder = carry_on::folder(options)?;

    let stop = setup::log_and_listen()?;
    let runtime = options.start(&folder, work, Scope::Resume, None).await?;
    let work = async {
        let session = outage::while_starting(async || {
            runtime.session(Root::new(&root.name).limits(budget.add_to(work.limits(None)))).await
        })
        .await?
        .lean();
        let ids: Vec<AgentId> =
            outage::however_long(async || session.list().await).await?.iter().map(Child::id).collect();
        let wait = outage::however_long(async || until_nothing_can_run(&session).await);
        progress::during(&session, &ids, asks::announcing(&session, wait)).await?;
        setup::see_turns_through(&runtime).await;
        Ok::<_, Error>(())
    };
    let ended = setup::until_stopped(&stop, work).await.transpose();
    let stopped = runtime.shutdown().await;
    if ended?.is_none() {
        stopped?;
    }

    let children = observer.lean_children(root.id).await?;
    let keys: HashSet<&str> = children.iter().filter_map(Child::key).collect();
    let current = children.iter().filter(|child| !child.key().is_some_and(|key| run::is_replaced(key, &keys)));
    // A root with a runner has a result of its own, and that is the tree's.
    let own = Some(observer.agent(root.id).await?)
        .filter(|own| own.version().is_some() && (own.ending().is_some() || !own.status().is_terminal()));
    let advice = match own.as_ref().and_then(Child::reason) {
        Some(QueueReason::Ask) => Some(format!("It waits for a person: subagents asks {}", root.id.short())),
        _ => None,
    };
    let outcome = own.map_or_else(|| summarize(current.cloned()), |own| summarize([own]));
    if !options.json && outcome.children().iter().any(|child| child.status() == Status::Detached) {
        output::note("a detached child is not run again by itself; `run` with --retry replaces it");
    }
    let source = outcome::Source { name: &root.name, journal: Some((&observer, root.id)) };
    outcome::print(options, &outcome, source, advice).await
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
