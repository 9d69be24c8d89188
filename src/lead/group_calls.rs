//! Spawning a group's calls once, and checking that a later run makes the same calls.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::{
    mismatch::{self, saved_for_another_call},
    name::{ClaimedName, before_new_work},
};
use crate::{
    AgentId, Error, Result, Spawn, StopReason, Text, TurnError, TurnId, Usage,
    lifecycle::{FailedTry, Group, Verb, call_fingerprint},
    session::CallKind,
    text::quote,
};

/// The children of a group, in the order of the calls.
pub(super) struct Members {
    pub ids: Vec<AgentId>,
    /// The key that each has within the group.
    pub keys: Vec<Text>,
    /// The group as the earlier runs left it.
    pub earlier: Option<Arc<Group>>,
}

pub(super) async fn spawn_once(name: &mut ClaimedName<'_>, mut requests: Vec<Spawn>) -> Result<Members> {
    let turn = name.turn;
    name.begin(CallKind::Other);
    let keys = give_keys_and_names(name, &mut requests)?;
    if let Some(saved) = name.saved_earlier() {
        return block(name, &saved_for_another_call(Some(saved))).await;
    }

    if let Some(position) = earlier_refusal(name) {
        return Err(give_refusal(name, position).await);
    }

    let earlier = turn.live.past().and_then(|past| past.groups.get(&name.stored)).cloned();
    match earlier.as_deref().map(|earlier| compare(earlier, &requests, &keys)) {
        Some(Comparison::Same(ids)) => return Ok(Members { ids, keys, earlier }),
        Some(Comparison::Differs(how)) => return block(name, &how).await,
        Some(Comparison::HasBriefs) => {}
        None if requests.is_empty() => return Ok(Members { ids: Vec::new(), keys, earlier }),
        None => before_new_work(turn, &name.stored).await,
    }

    for request in &mut requests {
        request.details.get_or_insert_default().group = Some(name.stored.clone());
    }
    match Box::pin(turn.session().spawn_all(requests)).await {
        Err(Error::KeyConflict { .. }) if earlier.is_some() => block(name, "has a call with another brief").await,
        Err(Error::BudgetExhausted) => {
            let position = Box::pin(save_refusal(name)).await?;
            Err(give_refusal(name, position).await)
        }
        spawned => Ok(Members { ids: spawned?, keys, earlier }),
    }
}

/// A budget can be raised, so its refusal is saved as a step's failure is. Gives the position of the record.
async fn save_refusal(name: &ClaimedName<'_>) -> Result<u64> {
    name.turn.live.calls.note_refusal(&name.stored);
    let failed = FailedTry {
        name: name.stored.clone(),
        number: name.so_far.failed_tries,
        failure: TurnError::from(Error::BudgetExhausted).to_failure(),
        messages: Vec::new(),
        usage: Usage::default(),
        ended_by: Vec::new(),
    };
    name.turn.session().act(Verb::SaveFailure(Box::new(failed))).await?.position()
}

fn earlier_refusal(name: &ClaimedName<'_>) -> Option<u64> {
    let saved = name.turn.live.past()?.failures.get(&name.stored)?.tries.get(name.so_far.failed_tries)?;
    if saved.failure.reason == StopReason::BudgetExhausted { Some(saved.position) } else { None }
}

async fn give_refusal(name: &mut ClaimedName<'_>, position: u64) -> Error {
    name.so_far.failed_tries += 1;
    name.turn.live.calls.note_refusal(&name.stored);
    name.turn.live.until_next(position).await;
    name.turn.live.calls.note_failure(&name.stored);
    Error::BudgetExhausted
}

async fn block<T>(name: &ClaimedName<'_>, how: &str) -> T {
    mismatch::block(name.turn, "the group", &name.stored, how).await
}

/// Gives the keys that the requests have within the group.
fn give_keys_and_names(group: &ClaimedName<'_>, requests: &mut [Spawn]) -> Result<Vec<Text>> {
    let rounds = group.scope.as_ref().map_or("", |scope| &scope.rounds);
    let mut keys = Vec::with_capacity(requests.len());
    let mut seen = HashSet::default();
    for (place, request) in requests.iter_mut().enumerate() {
        let key = request.input.key.take().unwrap_or_else(|| itoa::Buffer::new().format(place).into());
        if !seen.insert(key.clone()) {
            let twice = format!("two calls of the group {} have the key {}", quote(&group.chosen), quote(&key));
            return Err(Error::invalid(format!("{twice}; give each its own")));
        }
        request.input.key = Some(spawn_key(group.turn.id(), &group.stored, &key));
        for earlier in request.references.iter_mut().flat_map(|references| &mut references.after_keys) {
            *earlier = spawn_key(group.turn.id(), &group.stored, earlier);
        }
        request.name.get_or_insert_with(|| [rounds, &group.chosen, " ", &key].concat().into());
        keys.push(key);
    }
    Ok(keys)
}

/// The [key](Spawn::key) that a member is spawned with, by which a later run of the turn finds the same child. It is a
/// stored format.
fn spawn_key(turn: TurnId, group: &Text, key_in_group: &Text) -> Text {
    serde_json::to_string(&(turn, group, key_in_group)).unwrap_or_default().into()
}

/// How a group's calls stand to those of an earlier run.
enum Comparison {
    /// This has the earlier child of each call.
    Same(Vec<AgentId>),
    /// This says how.
    Differs(String),
    /// All else is the same, but only the tree can compare a brief.
    HasBriefs,
}

fn compare(earlier: &Group, requests: &[Spawn], keys: &[Text]) -> Comparison {
    if earlier.members.len() != requests.len() {
        return Comparison::Differs(format!("had {} calls, and now has {}", earlier.members.len(), requests.len()));
    }
    let by_key: HashMap<&Text, _> = earlier.members.iter().map(|member| (&member.key, member)).collect();
    let mut ids = Vec::with_capacity(requests.len());
    for (request, key) in requests.iter().zip(keys) {
        let Some(member) = request.input.key.as_ref().and_then(|key| by_key.get(key)) else {
            return Comparison::Differs(format!("had no call with the key {}", quote(key)));
        };
        let fingerprint = call_fingerprint(&request.agent, &request.input.text, request.name.as_deref());
        if request.brief.is_none() && fingerprint != member.fingerprint {
            return Comparison::Differs(format!(
                "has another call {} than its child {} was given: the call now has the type {} and the input {}",
                quote(key),
                member.id,
                quote(&request.agent),
                quote(&request.input.text)
            ));
        }
        ids.push(member.id);
    }
    if requests.iter().any(|request| request.brief.is_some()) { Comparison::HasBriefs } else { Comparison::Same(ids) }
}
