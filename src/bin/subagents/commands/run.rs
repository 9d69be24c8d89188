//! `run`: one child per input, carried on from wherever an earlier run stopped.

use std::collections::{HashMap, HashSet};

use futures_util::future::try_join_all;
use sha2::{Digest, Sha256};
use subagents::{
    AgentId, AgentSpec, Child, Ending, Error, Input, Limit, Limits, Outcome, Runtime, Session, Spawn, Status,
    StopReason, Wait,
    files::{AgentFile, Folder},
    summarize,
};

use super::{asks, carry_on, inputs};
use crate::{
    Failure, Verdict,
    args::{Options, Run},
    process::{detach, signals},
    setup::{agent_files, gaps, joining::Opening, remembered::Remembered, runners, runtime},
    terminal::{outage, outcome, output, progress},
};

const NAME_BYTES: usize = 100;
const DIGEST_DIGITS: usize = 32;
const NOT_SPAWNED: &str = "stopped before the children were spawned";

pub async fn run(options: &Options, mut run: Run) -> Verdict {
    let find = |folder: &Folder| folder.agents().iter().find(|file| file.spec().name() == run.agent).cloned();
    let folder = agent_files::load(options, |folder, file| find(folder).is_some_and(|top| may_use(top.spec(), file)))?;
    let spec = run.work.spec_of(&find(&folder).ok_or_else(|| unknown(&run.agent, &folder))?);
    let root = run.root.clone().unwrap_or_else(|| runtime::new_root_name("run"));
    let flags = Remembered::of(options, &root, &run.work).await?;
    if run.budget.budget_usd.is_some() {
        runners::check_price(&flags, &spec).await?;
    }
    gaps::warn_of_budget(std::slice::from_ref(&spec), &run.budget);
    run.read_list()?;

    let stop = signals::log_and_listen()?;
    let opening =
        Opening { options, folder: &folder, work: &run.work, flags: &flags, root: &root, agent: Some(&run.agent) };
    let opened =
        signals::until_stopped(&stop, opening.start(async |runtime| open(runtime, &root, &run, &flags).await)).await;
    let (runtime, session) = opened.ok_or(NOT_SPAWNED)??;
    let mut spawned = None;
    let work = async {
        let ids = spawned.insert(outage::while_starting(async || start(&session, &spec, &run).await).await?);
        if run.detach {
            carry_on::announce(options, &root, &session)?;
            detach::until_at_rest(&runtime, &session).await?;
        }
        let wait =
            outage::however_long(async || session.wait_outcome(Wait::all().ids(ids.iter().copied()).forever()).await);
        let outcome = progress::during(&session, ids, asks::announcing(&session, wait)).await?;
        runtime::see_turns_through(&runtime).await;
        Ok::<_, Failure>(outcome)
    };
    let ended = signals::until_stopped(&stop, work).await;
    let observer = runtime.observer();
    let print = async |outcome: Outcome, session: &Session| {
        let source = outcome::Source { name: &root, journal: Some((&observer, session.id())) };
        outcome::print(options, &outcome, source, advice(&outcome, &root)).await
    };
    match ended {
        // The tree is still held, so that it is not pruned while its outputs are read.
        Some(Ok(outcome)) => {
            let verdict = print(outcome, &session).await;
            stop.run_until_cancelled(runtime::see_turns_through(&runtime)).await;
            let _ = runtime.shutdown().await;
            verdict
        }
        Some(Err(error)) => {
            let _ = runtime.shutdown().await;
            Err(error)
        }
        None => {
            runtime.shutdown().await?;
            let ids = spawned.ok_or(NOT_SPAWNED)?;
            let children = observer.lean_children(session.id()).await?.into_iter().map(|child| (child.id(), child));
            let mut children: HashMap<AgentId, Child> = children.collect();
            print(summarize(ids.iter().filter_map(|id| children.remove(id))), &session).await
        }
    }
}

impl Run {
    /// The lines of `--each`.
    pub fn listed(&self) -> Result<Vec<String>, Failure> {
        let Some(file) = &self.each else { return Ok(Vec::new()) };
        Ok(inputs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?)
    }

    /// Adds those to the inputs.
    pub fn read_list(&mut self) -> Result<(), Failure> {
        self.inputs.extend(self.listed()?);
        Ok(())
    }

    pub fn spawn_for(&self, input: &str) -> Spawn {
        let spawn = Spawn::new(&self.agent, input).name(&input[..input.floor_char_boundary(NAME_BYTES)]);
        if let Some(timeout) = self.timeout { spawn.timeout(timeout) } else { spawn }
    }
}

fn may_use(spec: &AgentSpec, file: &AgentFile) -> bool {
    spec.name() == file.spec().name() || spec.roster().any(|member| may_use(member, file))
}

fn unknown(agent: &str, folder: &Folder) -> Failure {
    let known: Vec<&str> = folder.agents().iter().map(|file| file.spec().name()).collect();
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    format!("unknown agent type {agent:?}; the known types are: {known}").into()
}

async fn open(runtime: &Runtime, name: &str, run: &Run, flags: &Remembered) -> Result<Session, Error> {
    let observer = runtime.observer();
    let earlier = observer.roots().await?.into_iter().find(|root| root.name == name && root.position > 0);
    let earlier = match earlier {
        Some(root) => match observer.overview(root.id).await {
            // It was pruned just now.
            Err(Error::UnknownAgent { .. }) => 0,
            tree => 1 + tree?.statuses.values().sum::<usize>(),
        },
        None => 0,
    };
    let room = Limits::new().get(Limit::MaxAgents) as usize + earlier + run.inputs.len();
    let mut root = runtime::root(name, run.budget.add_to(run.work.limits(run.max_running).max_agents(room)));
    root = flags.keep_in(root);
    for (key, value) in &run.label {
        root = root.label(key, value);
    }
    runtime.session(if run.detach { detach::mark(root) } else { root }).await
}

/// Gives each input its child: the one that it has, that one restarted, or a new one.
async fn start(session: &Session, spec: &AgentSpec, run: &Run) -> Result<Vec<AgentId>, Error> {
    let children = session.list().await?;
    let version = spec.version();
    let by_key: HashMap<&str, &Child> = children.iter().filter_map(|child| Some((child.key()?, child))).collect();
    let mut seen: HashMap<&str, usize> = HashMap::new();
    let mut places = Vec::new();
    let mut spawns = Vec::new();
    let mut restarts = Vec::new();
    for input in &run.inputs {
        let occurrence = *seen.entry(input).and_modify(|count| *count += 1).or_insert(1);
        let digest = Sha256::new().chain_update(spec.name()).chain_update([0]).chain_update(input).finalize();
        // A replacement takes the next key of its input's chain.
        let key = |replaced: usize| format!("{digest:.DIGEST_DIGITS$x}-{occurrence}-{replaced}");
        let chain: Vec<&Child> = (0..).map_while(|replaced| by_key.get(&*key(replaced)).copied()).collect();
        let is_unfinished =
            |child: &Child| child.ending().map(Ending::outcome).is_some_and(|end| end != Status::Completed);
        match chain.last() {
            Some(child) if !(run.retry && is_unfinished(child)) => places.push(Some(child.id())),
            // An agent file that was mended applies only to a new child.
            Some(child) if !child.status().is_final() && child.version() == Some(&version) => {
                let mut again = Input::new(input);
                if let Some(timeout) = run.timeout {
                    again = again.timeout(timeout);
                }
                restarts.push((child.id(), again));
                places.push(Some(child.id()));
            }
            last => {
                let mut spawn = run.spawn_for(input).key(key(chain.len()));
                if let Some(child) = last {
                    spawn = spawn.replacing(child.id());
                }
                spawns.push(spawn);
                places.push(None);
            }
        }
    }
    let mut new = session.spawn_all(spawns).await?.into_iter();
    try_join_all(restarts.into_iter().map(|(id, input)| session.send_input(id, input))).await?;
    Ok(places.into_iter().filter_map(|place| place.or_else(|| new.next())).collect())
}

pub fn was_stopped_by_budget(outcome: &Outcome) -> bool {
    outcome
        .failed()
        .iter()
        .any(|child| child.ending().is_some_and(|end| end.stop_reason() == StopReason::BudgetExhausted))
}

fn advice(outcome: &Outcome, root: &str) -> Option<String> {
    if was_stopped_by_budget(outcome) {
        let root = output::flag("--root", root);
        return Some(format!(
            "To carry on, run the same command with a larger --budget-usd or --budget-tokens, and: {root}"
        ));
    }
    let some_failed = outcome.completed().len() + outcome.incomplete().len() < outcome.children().len();
    let root = output::flag("--root", root);
    let retry = if some_failed { " --retry" } else { "" };
    (!outcome.is_complete()).then(|| format!("To carry on, run the same command with: {root}{retry}"))
}

/// Those that no other child has replaced.
pub fn current(mut children: Vec<Child>) -> Vec<Child> {
    let keys: HashSet<String> = children.iter().filter_map(Child::key).map(String::from).collect();
    children.retain(|child| !child.is_replaced() && !child.key().is_some_and(|key| has_successor(key, &keys)));
    children
}

/// In a tree of 0.1 or 0.2, only the keys say that `--retry` has replaced a child.
fn has_successor(key: &str, keys: &HashSet<String>) -> bool {
    let Some((chain, Ok(replaced))) = key.rsplit_once('-').map(|(chain, place)| (chain, place.parse::<u32>())) else {
        return false;
    };
    chain.find('-') == Some(DIGEST_DIGITS) && keys.contains(&*format!("{chain}-{}", u64::from(replaced) + 1))
}
