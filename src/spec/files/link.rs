//! Turning the names under `subagents` into rosters.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{AgentFile, Problem, keys::Draft, problem};
use crate::{
    AgentSpec, ToolSet,
    text::{listing, quote},
};

/// A roster embeds whole specs, so shared members multiply. These bound one agent's, at all levels together.
const MAX_EMBEDDED: usize = 1_000;
const MAX_LEVELS: usize = 16;

/// A finished spec, and how many specs it holds.
type Linked = (Arc<AgentSpec>, usize);

pub(super) fn link(drafts: Vec<Draft>, problems: &mut Vec<Problem>) -> Vec<AgentFile> {
    let mut waiting = without_twins(drafts, problems);
    add_named_types(&mut waiting, problems);
    let mut linked: BTreeMap<String, Linked> = BTreeMap::new();
    let mut agents = Vec::new();
    for _ in 0..MAX_LEVELS {
        let is_ready = |draft: &mut Draft| draft.members.iter().all(|member| linked.contains_key(member));
        for mut draft in waiting.extract_if(.., is_ready).collect::<Vec<Draft>>() {
            match embed(&mut draft, &linked) {
                Ok(size) => {
                    linked.insert(draft.file.spec.name().into(), (Arc::new(draft.file.spec.clone()), size));
                    agents.push(draft.file);
                }
                Err(why) => problems.push(problem(&draft.file.path, true, (draft.members_line, why))),
            }
        }
    }
    for draft in &waiting {
        let missing = draft.members.iter().find(|member| !linked.contains_key(*member)).map_or("", String::as_str);
        let why = if waiting.iter().any(|other| other.file.spec.name() == missing) {
            format!("its own `subagents` cannot be resolved; rosters cannot form a loop or pass {MAX_LEVELS} levels")
        } else {
            format!("no agent of that name loaded; those that did are: {}", listing(&Vec::from_iter(linked.keys())))
        };
        let message = format!("`subagents` names {}, but {why}", quote(missing));
        problems.push(problem(&draft.file.path, true, (draft.members_line, message)));
    }
    agents.sort_by(|a, b| a.spec.name().cmp(b.spec.name()));
    agents
}

/// Makes members of the types in `Agent(…)`, less those that are not here or that would close a loop.
fn add_named_types(drafts: &mut [Draft], problems: &mut Vec<Problem>) {
    let mut rosters: BTreeMap<String, Vec<String>> =
        drafts.iter().map(|draft| (draft.file.spec.name().into(), draft.members.clone())).collect();
    for draft in drafts.iter_mut().filter(|draft| !draft.spawning.types.is_empty()) {
        let own = draft.file.spec.name().to_owned();
        for name in std::mem::take(&mut draft.spawning.types).into_iter().collect::<BTreeSet<String>>() {
            if rosters.contains_key(&name) && !reaches(&rosters, &name, &own) {
                draft.members.push(name);
            } else {
                let why = if rosters.contains_key(&name) {
                    "rosters cannot form a loop"
                } else {
                    "no agent of that name loaded"
                };
                problems.push(problem(
                    &draft.file.path,
                    false,
                    (draft.members_line, format!("it cannot spawn {}: {why}", quote(&name))),
                ));
            }
        }
        // With no roster, it could spawn any type.
        if draft.members.is_empty() {
            draft.file.spec.toolsets.retain(|&set| set == ToolSet::Envelope);
        }
        rosters.insert(own, draft.members.clone());
    }
}

fn reaches(rosters: &BTreeMap<String, Vec<String>>, from: &str, to: &str) -> bool {
    let mut seen = BTreeSet::from([from]);
    let mut next = vec![from];
    while let Some(name) = next.pop() {
        next.extend(rosters.get(name).into_iter().flatten().map(String::as_str).filter(|member| seen.insert(member)));
    }
    seen.contains(to)
}

/// Choosing between two files of one name would be a guess, so neither loads.
fn without_twins(drafts: Vec<Draft>, problems: &mut Vec<Problem>) -> Vec<Draft> {
    let mut by_name: BTreeMap<String, Vec<Draft>> = BTreeMap::new();
    for draft in drafts {
        by_name.entry(draft.file.spec.name().into()).or_default().push(draft);
    }
    for (name, twins) in by_name.extract_if(.., |_, drafts| drafts.len() > 1) {
        let others: Vec<std::path::Display<'_>> = twins[1..].iter().map(|twin| twin.file.path.display()).collect();
        let message = format!("the name {} is also used by {}; rename all but one", quote(&name), listing(&others));
        problems.push(problem(&twins[0].file.path, true, (twins[0].name_line, message)));
    }
    by_name.into_values().flatten().collect()
}

fn embed(draft: &mut Draft, linked: &BTreeMap<String, Linked>) -> Result<usize, String> {
    let members: Vec<&Linked> = draft.members.iter().filter_map(|member| linked.get(member)).collect();
    let size = 1 + members.iter().map(|(_, size)| size).sum::<usize>();
    if size > MAX_EMBEDDED {
        return Err(format!("its roster would hold {size} specs over all levels, and the limit is {MAX_EMBEDDED}"));
    }
    draft.file.spec.roster = members.into_iter().map(|(spec, _)| spec.clone()).collect();
    draft.file.spec.validate().map(|()| size).map_err(|error| error.to_string())
}
