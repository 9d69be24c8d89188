//! Which child belongs to which input of `run`, so that the same command again repeats nothing.
//!
//! A child's key is `DIGEST-OCCURRENCE-GENERATION`. The digest is of its type and its input. The occurrence tells equal
//! inputs apart. The generation starts at 0, and each child that `--retry` spawns as a replacement takes the next one.

use std::collections::{HashMap, HashSet};

use futures_util::future::try_join_all;
use sha2::{Digest, Sha256};
use subagents::{AgentId, AgentSpec, Child, Error, Input, Session, Spawn, Status, backlog::Backlog};

use crate::{args::Run, terminal::text::first_bytes};

const MAX_NAME_BYTES: usize = 100;
const DIGEST_DIGITS: usize = 32;

/// The child of one input.
enum Assigned {
    Existing(AgentId),
    ToBeSpawned,
}

pub fn spawn_for(args: &Run, input: &str) -> Spawn {
    let mut spawn = Spawn::new(&args.agent, input).name(first_bytes(input, MAX_NAME_BYTES));
    if let Some(base) = &args.base {
        spawn = spawn.base(base);
    }
    if let Some(timeout) = args.timeout { spawn.timeout(timeout) } else { spawn }
}

fn restart_for(args: &Run, input: &str) -> Input {
    let restart = Input::new(input);
    if let Some(timeout) = args.timeout { restart.timeout(timeout) } else { restart }
}

/// Gives each input its child, in the inputs' order: the child that it has, that child restarted, or a new one.
pub async fn start(session: &Session, spec: &AgentSpec, args: &Run) -> Result<Vec<AgentId>, Error> {
    let children = session.list().await?;
    let version = spec.version();
    let by_key: HashMap<&str, &Child> = children.iter().filter_map(|child| Some((child.key()?, child))).collect();
    let mut occurrences: HashMap<&str, usize> = HashMap::new();
    let mut assigned = Vec::new();
    let mut spawns = Vec::new();
    let mut restarts = Vec::new();
    for input in &args.inputs {
        let occurrence = occurrences.entry(input).or_default();
        *occurrence += 1;
        let digest = Sha256::new().chain_update(spec.name()).chain_update([0]).chain_update(input).finalize();
        let key = |generation: usize| format!("{digest:.DIGEST_DIGITS$x}-{occurrence}-{generation}");
        let generations: Vec<&Child> = (0..).map_while(|generation| by_key.get(&*key(generation)).copied()).collect();

        if let Some(&child) = generations.last() {
            let is_to_be_retried = args.retry && ended_badly(child);
            if !is_to_be_retried {
                assigned.push(Assigned::Existing(child.id()));
                continue;
            }
            // An agent file that was mended applies only to a new child.
            let can_restart = !child.status().is_final() && child.version() == Some(&version);
            if can_restart {
                restarts.push((child.id(), restart_for(args, input)));
                assigned.push(Assigned::Existing(child.id()));
                continue;
            }
        }
        let mut spawn = spawn_for(args, input).key(key(generations.len()));
        if let Some(replaced) = generations.last() {
            spawn = spawn.replacing(replaced.id());
        }
        spawns.push(spawn);
        assigned.push(Assigned::ToBeSpawned);
    }

    let mut spawned = session.spawn_all(spawns).await?.into_iter();
    try_join_all(restarts.into_iter().map(|(id, input)| session.send_input(id, input))).await?;
    let ids = assigned.into_iter().filter_map(|child| match child {
        Assigned::Existing(id) => Some(id),
        Assigned::ToBeSpawned => spawned.next(),
    });
    Ok(ids.collect())
}

fn ended_badly(child: &Child) -> bool {
    child.ending().is_some_and(|ending| ending.outcome() != Status::Completed)
}

/// Leaves out each child that another has replaced, and the merge queue's own.
pub fn without_replaced(mut children: Vec<Child>) -> Vec<Child> {
    let keys: HashSet<String> = children.iter().filter_map(Child::key).map(String::from).collect();
    // In a tree of 0.1 or 0.2, only the keys say that `--retry` has replaced a child.
    let has_successor = |child: &Child| child.key().and_then(next_key).is_some_and(|next| keys.contains(&next));
    children.retain(|child| !child.is_replaced() && !has_successor(child) && !Backlog::is_own_type(child.agent()));
    children
}

/// The key of the next generation, if this key is one that `run` has made.
fn next_key(key: &str) -> Option<String> {
    let (digest_and_occurrence, generation) = key.rsplit_once('-')?;
    let generation: u32 = generation.parse().ok()?;
    if digest_and_occurrence.find('-') != Some(DIGEST_DIGITS) {
        return None;
    }
    Some(format!("{digest_and_occurrence}-{}", u64::from(generation) + 1))
}
