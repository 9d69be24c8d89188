//! Spawning: every request of a batch is checked before the first is recorded.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::decider::Decider;
use crate::{
    AgentId, Brief, Error, Limit, Result, Spawn, Text,
    lifecycle::{
        events::Event,
        state::{Index, KeyUse, spawn_fingerprint},
        values::Origin,
    },
    spec::{Pinned, launch::validate_env, limits::check},
};

/// What one request comes to.
#[derive(Clone, Copy)]
enum Plan {
    /// A new child, of this entry of the batch's specs.
    New(u32),
    /// The child that the key already names.
    Known(Index),
    /// The child of this earlier request of the batch.
    SameAs(u32),
}

/// How many children a call would add, by what limits them.
#[derive(Default)]
pub(super) struct NewChildren {
    pub all: usize,
    pub delegated: usize,
    pub composed: usize,
    pub needing_budget: usize,
}

/// A batch that has been taken from is shrunk whenever it has room for this many more requests.
const SHRINK_STEP: usize = 1 << 16;

/// The specs that a batch uses. Each type is hashed and checked once.
#[derive(Default)]
struct Specs {
    pinned: Vec<Pinned>,
    by_name: HashMap<Text, u32>,
}

fn refers_to_a_key(request: &Spawn) -> bool {
    request.references.as_ref().is_some_and(|references| !references.after_keys.is_empty())
}

impl Decider<'_> {
    pub(super) fn spawn(&mut self, parent: Index, mut requests: Vec<Spawn>, types: &[Pinned]) -> Result<Vec<AgentId>> {
        let mut specs = Specs::default();
        let plans = self.plan(parent, &requests, types, &mut specs)?;
        let mut new = NewChildren::default();
        for (plan, request) in plans.iter().zip(&requests) {
            if let Plan::New(_) = plan {
                new.all += 1;
                new.delegated += usize::from(request.origin == Origin::Delegated);
                new.composed += usize::from(request.origin == Origin::Composed);
                let needs_no_budget = request.details.as_ref().is_some_and(|details| details.needs_no_budget);
                new.needing_budget += usize::from(!needs_no_budget);
            }
        }
        if new.all > 0 {
            self.admit(parent, &new)?;
            if requests.first().and_then(Spawn::group).is_some() {
                self.begin_scopes()?;
            }
        }

        self.state.by_id.reserve(new.all);
        self.out.records.reserve(new.all + specs.pinned.len());
        let mut ids: Vec<AgentId> = Vec::with_capacity(plans.len());
        let mut ids_by_key: HashMap<Text, AgentId> = HashMap::default();
        let refers_to_keys = requests.iter().any(refers_to_a_key);
        // Taken from the back and shrunk on the way, so that a huge batch is not held twice.
        requests.reverse();
        for plan in plans {
            let Some(mut request) = requests.pop() else { break };
            if requests.capacity() - requests.len() > SHRINK_STEP {
                requests.shrink_to_fit();
            }
            if let Some(references) = &mut request.references {
                references.after.extend(references.after_keys.iter().filter_map(|key| ids_by_key.get(key)));
            }
            let key = if refers_to_keys { request.input.key.clone() } else { None };
            let id = match plan {
                Plan::New(spec) => self.create(parent, request, &specs.pinned[spec as usize])?,
                Plan::Known(child) => self.state[child].id,
                Plan::SameAs(earlier) => ids[earlier as usize],
            };
            if let Some(key) = key {
                ids_by_key.insert(key, id);
            }
            ids.push(id);
        }
        Ok(ids)
    }

    fn plan(&self, parent: Index, requests: &[Spawn], types: &[Pinned], specs: &mut Specs) -> Result<Vec<Plan>> {
        // Each key that is new in this batch, with the fingerprint and the place of its first request.
        let mut new_keys: HashMap<&str, (u64, u32)> = HashMap::default();
        let members = self.members_by_key(parent, requests);
        let mut known_keys: HashSet<&str> = HashSet::default();
        let mut plans = Vec::with_capacity(requests.len());
        for (place, request) in requests.iter().enumerate() {
            self.check_request(parent, request)?;
            if let Some(references) = &request.references {
                let is_earlier_key = |key: &str| new_keys.contains_key(key) || known_keys.contains(key);
                self.check_predecessors(parent, references, is_earlier_key)?;
            }
            let spec = self.resolve_spec(parent, request, types, specs)?;
            let Some(key) = &request.input.key else {
                plans.push(Plan::New(spec));
                continue;
            };
            let pinned = &specs.pinned[spec as usize];
            let fingerprint = spawn_fingerprint(pinned, request.origin, &request.input.text, request.name.as_deref());
            let used = match request.group() {
                Some(_) => members.get(key.as_str()).copied(),
                None => self.state.use_of_key(parent, key),
            };
            let (first_fingerprint, plan) = if let Some(used) = used {
                known_keys.insert(key);
                (used.fingerprint, Plan::Known(used.to))
            } else if let Some(&(first_fingerprint, first_place)) = new_keys.get(&**key) {
                (first_fingerprint, Plan::SameAs(first_place))
            } else {
                new_keys.insert(key, (fingerprint, place as u32));
                (fingerprint, Plan::New(spec))
            };
            if fingerprint != first_fingerprint {
                return Err(Error::KeyConflict { key: key.to_string() });
            }
            plans.push(plan);
        }
        Ok(plans)
    }

    /// The members that the batch's group already has. A batch has at most one group.
    fn members_by_key(&self, parent: Index, requests: &[Spawn]) -> HashMap<&str, KeyUse> {
        let group = requests.first().and_then(Spawn::group).and_then(|name| self.state.group(parent, name));
        let mut members = HashMap::default();
        for member in group.iter().flat_map(|group| &group.members) {
            members.insert(member.key.as_str(), KeyUse { fingerprint: member.fingerprint, to: member.index });
        }
        members
    }

    fn check_request(&self, parent: Index, request: &Spawn) -> Result<()> {
        self.check_text(parent, &request.input.text)?;
        if let Some(name) = &request.name {
            self.check_text(parent, name)?;
        }
        if let Some(key) = &request.input.key {
            self.check_text(parent, key)?;
        }
        if let Some(details) = &request.details {
            details.labels.validate()?;
            validate_env(&details.env)?;
            // Such an agent's program can send any request through its socket.
            if details.needs_no_budget && self.has_roster(parent) {
                return Err(Error::not_allowed("an agent with a roster cannot lift the tree's budget for a child"));
            }
            // A folder could be another repository, and a variable could stand for a secret of this process.
            let could_widen = details.cwd.is_some() || details.env.values().any(Option::is_some);
            if could_widen && self.has_roster(parent) && self.state.profile(parent).sandbox.is_some() {
                return Err(Error::not_allowed(
                    "a confined agent with a roster cannot give a child a folder or variables",
                ));
            }
            if let Some(sibling) = details.replaces {
                self.state.child_of(parent, sibling)?;
            }
        }
        Ok(())
    }

    /// The place in `specs` of the spec that the request's child gets.
    fn resolve_spec(&self, parent: Index, request: &Spawn, types: &[Pinned], specs: &mut Specs) -> Result<u32> {
        let place = specs.pinned.len() as u32;
        let pinned = if let Some(brief) = &request.brief {
            self.compose_spec(parent, brief)?
        } else if let Some(pinned) = request.own_spec() {
            if self.has_roster(parent) {
                return Err(Error::not_allowed(
                    "an agent with a roster spawns only the types in it; name one of those",
                ));
            }
            pinned.clone()
        } else if let Some(&known) = specs.by_name.get(&request.agent) {
            return Ok(known);
        } else {
            specs.by_name.insert(request.agent.clone(), place);
            self.find_type(parent, &request.agent, types)?
        };
        let profile = self.state.profile(parent);
        if !profile.escalates && !pinned.spec.escalates() {
            let access = profile.access.for_child(&pinned.spec.tools, &pinned.spec.permissions);
            access.check_never_asks(pinned.spec.name())?;
        }
        specs.pinned.push(pinned);
        Ok(place)
    }

    fn has_roster(&self, agent: Index) -> bool {
        self.state.spec(agent).is_some_and(|spec| !spec.roster.is_empty())
    }

    fn compose_spec(&self, parent: Index, brief: &Brief) -> Result<Pinned> {
        let profile = self.state.profile(parent);
        if let Some(spec) = profile.spec()
            && let Some(envelope) = &spec.envelope
        {
            let depth = profile.depth + 1;
            let composed = envelope.compose(spec, profile.access.tools(), profile.model.as_deref(), depth, brief)?;
            return Ok(Pinned::new(Arc::new(composed)));
        }
        Err(Error::not_allowed("this agent has no envelope, so it cannot compose a child; spawn a known type"))
    }

    /// A parent with a roster spawns from that. Any other parent spawns from the caller's registered `types`.
    fn find_type(&self, parent: Index, name: &Text, types: &[Pinned]) -> Result<Pinned> {
        let roster = self.state.spec(parent).map(|spec| spec.roster.as_slice()).unwrap_or_default();
        if roster.is_empty() {
            if let Some(pinned) = types.iter().find(|pinned| pinned.spec.name == *name) {
                return Ok(pinned.clone());
            }
        } else if let Some(member) = roster.iter().find(|member| member.name == *name) {
            return Ok(Pinned::new(member.clone()));
        }
        // With no roster this list is empty. The caller, which has the registry, then fills it in.
        let known = roster.iter().map(|member| member.name().into()).collect();
        Err(Error::UnknownAgentType { name: name.to_string(), known })
    }

    /// Refuses the new children if the parent may not have them.
    pub(super) fn admit(&self, parent: Index, new: &NewChildren) -> Result<()> {
        let state = &*self.state;
        let agent = &state[parent];
        if agent.status.is_final() {
            return Err(Error::Ended { id: agent.id, status: agent.status, remedy: "use another root".into() });
        }
        check(Limit::MaxDepth, state.limit(parent, Limit::MaxDepth), state.profile(parent).depth + 1)?;
        // The agents that `keep_ended` may close make room at the end of the decision.
        let must_stay_open = state.open_agents - state.closable.len();
        if new.needing_budget > 0 {
            check(Limit::MaxAgents, state.limits.get(Limit::MaxAgents), must_stay_open + new.needing_budget)?;
        }
        if new.delegated > 0
            && let Some(turn) = &agent.open_turn
        {
            check(Limit::MaxDelegations, state.limit(parent, Limit::MaxDelegations), turn.delegations + new.delegated)?;
        }
        if new.composed > 0 {
            self.check_alive(parent, new.composed)?;
        }
        if new.needing_budget > 0 && state.budget_is_spent() {
            return Err(Error::BudgetExhausted);
        }
        Ok(())
    }

    /// Refuses if the parent's envelope does not let `more` of its composed children be at work.
    pub(super) fn check_alive(&self, parent: Index, more: usize) -> Result<()> {
        let Some(envelope) = self.state.spec(parent).and_then(|spec| spec.envelope.as_ref()) else { return Ok(()) };
        let working = self.state[parent].family().map_or(0, |family| family.composed_working);
        envelope.check_alive(working + more)
    }

    pub(super) fn create(&mut self, parent: Index, request: Spawn, pinned: &Pinned) -> Result<AgentId> {
        let version = pinned.version.clone();
        if !self.state.versions.contains_key(&version) {
            self.emit(parent, Event::Pinned { version: version.clone(), spec: pinned.spec.clone() })?;
        }
        let Spawn { name, input, origin, mut details, references, .. } = request;
        if self.trace.is_some() {
            details.get_or_insert_default().trace.clone_from(&self.trace);
        }
        let replaced = details.as_ref().and_then(|details| self.state.lookup(details.replaces?));
        let event = Event::Spawned {
            version,
            input: input.text,
            name,
            key: input.key,
            timeout_ms: input.timeout_ms,
            origin,
            details,
        };
        let id = (self.env.new_id)();
        let child = self.emit_first(id, Some(parent), event)?;
        if let Some(references) = references {
            self.put_after(child, &references.after)?;
        }
        if let Some(replaced) = replaced {
            self.cancel(replaced)?;
            self.emit(replaced, Event::Replaced { by: id })?;
            self.hand_dependents_over(replaced, child)?;
        }
        self.give_to_caller(child)?;
        Ok(id)
    }
}
