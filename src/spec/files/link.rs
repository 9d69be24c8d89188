//! Turning the names under `subagents` into rosters.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    draft::Draft,
    folder::{AgentFile, Problem, Remark},
};
use crate::{
    AgentSpec, ToolSet,
    text::{listing, quote},
};

/// A roster embeds whole specs, so shared members multiply. These two bound one agent's roster, at all its levels.
const MAX_EMBEDDED: usize = 1_000;
const MAX_LEVELS: usize = 16;

/// A spec whose roster is complete.
struct Linked {
    spec: Arc<AgentSpec>,
    /// How many specs it holds at all levels, with itself.
    size: usize,
}

/// The names of each agent's members, by the agent's name.
type Rosters = BTreeMap<String, Vec<String>>;

pub(super) fn link(drafts: Vec<Draft>, problems: &mut Vec<Problem>) -> Vec<AgentFile> {
    let mut waiting = without_duplicate_names(drafts, problems);
    add_named_types(&mut waiting, problems);
    let mut linked: BTreeMap<String, Linked> = BTreeMap::new();
    let mut agents = Vec::new();
    // Each round links one more level, from the agents that have no roster upwards.
    for _ in 0..MAX_LEVELS {
        let is_ready = |draft: &mut Draft| draft.members.iter().all(|member| linked.contains_key(member));
        let ready: Vec<Draft> = waiting.extract_if(.., is_ready).collect();
        for mut draft in ready {
            match embed_members(&mut draft, &linked) {
                Ok(size) => {
                    linked.insert(draft.name().into(), Linked { spec: Arc::new(draft.file.spec.clone()), size });
                    agents.push(draft.file);
                }
                Err(why) => problems.push(Remark::new(draft.members_line, why).into_error(&draft.file.path)),
            }
        }
    }
    for draft in &waiting {
        let missing = draft.members.iter().find(|member| !linked.contains_key(*member)).map_or("", String::as_str);
        let why = if waiting.iter().any(|other| other.name() == missing) {
            format!("its own `subagents` cannot be resolved; rosters cannot form a loop or pass {MAX_LEVELS} levels")
        } else {
            format!("no agent of that name loaded; those that did are: {}", listing(&Vec::from_iter(linked.keys())))
        };
        let message = format!("`subagents` names {}, but {why}", quote(missing));
        problems.push(Remark::new(draft.members_line, message).into_error(&draft.file.path));
    }
    agents.sort_by(|one, other| one.spec.name().cmp(other.spec.name()));
    agents
}

/// Makes members of the types in `Agent(…)`, less those that did not load or that would close a loop.
fn add_named_types(drafts: &mut [Draft], problems: &mut Vec<Problem>) {
    let mut rosters: Rosters = drafts.iter().map(|draft| (draft.name().into(), draft.members.clone())).collect();
    for draft in drafts {
        let types = BTreeSet::from_iter(std::mem::take(&mut draft.spawning.types));
        if types.is_empty() {
            continue;
        }
        for name in types {
            if let Some(why) = obstacle_to_member(&rosters, draft.name(), &name) {
                let message = format!("it cannot spawn {}: {why}", quote(&name));
                problems.push(Remark::new(draft.members_line, message).into_warning(&draft.file.path));
            } else {
                draft.members.push(name);
            }
        }
        // With no roster, the agent could spawn any type. So it loses the tools that spawn types.
        if draft.members.is_empty() {
            draft.file.spec.toolsets.retain(|&set| set == ToolSet::Envelope);
        }
        rosters.insert(draft.name().into(), draft.members.clone());
    }
}

fn obstacle_to_member(rosters: &Rosters, agent: &str, member: &str) -> Option<&'static str> {
    if !rosters.contains_key(member) {
        Some("no agent of that name loaded")
    } else if reaches(rosters, member, agent) {
        Some("rosters cannot form a loop")
    } else {
        None
    }
}

/// Whether `to` is `from`, or is in its roster at any level.
fn reaches(rosters: &Rosters, from: &str, to: &str) -> bool {
    let mut seen = BTreeSet::from([from]);
    let mut to_visit = vec![from];
    while let Some(name) = to_visit.pop() {
        let Some(members) = rosters.get(name) else { continue };
        for member in members {
            if seen.insert(member) {
                to_visit.push(member);
            }
        }
    }
    seen.contains(to)
}

/// Choosing between two files of one name would be a guess, so neither loads.
fn without_duplicate_names(drafts: Vec<Draft>, problems: &mut Vec<Problem>) -> Vec<Draft> {
    let mut by_name: BTreeMap<String, Vec<Draft>> = BTreeMap::new();
    for draft in drafts {
        by_name.entry(draft.name().into()).or_default().push(draft);
    }
    let mut unique = Vec::new();
    for (name, drafts) in by_name {
        match drafts.split_first() {
            Some((first, others)) if !others.is_empty() => {
                let paths: Vec<_> = others.iter().map(|other| other.file.path.display()).collect();
                let message =
                    format!("the name {} is also used by {}; rename all but one", quote(&name), listing(&paths));
                problems.push(Remark::new(first.name_line, message).into_error(&first.file.path));
            }
            _ => unique.extend(drafts),
        }
    }
    unique
}

/// Fills the draft's roster, and gives the number of specs that its spec then holds.
fn embed_members(draft: &mut Draft, linked: &BTreeMap<String, Linked>) -> Result<usize, String> {
    let members: Vec<&Linked> = draft.members.iter().filter_map(|member| linked.get(member)).collect();
    let size = 1 + members.iter().map(|member| member.size).sum::<usize>();
    if size > MAX_EMBEDDED {
        return Err(format!("its roster would hold {size} specs over all levels, and the limit is {MAX_EMBEDDED}"));
    }
    draft.file.spec.roster = members.iter().map(|member| member.spec.clone()).collect();
    draft.file.spec.validate().map_err(|error| error.to_string())?;
    Ok(size)
}
