//! Spawning: every request of a batch is checked before the first is recorded.

use std::sync::Arc;

use foldhash::HashMap;

use super::Decider;
use crate::{
    AgentId, Error, Limit, Result, Spawn, Text,
    lifecycle::{Event, Origin, agent::Index, keys::spawn_print},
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
    Twin(u32),
}

/// The specs that a batch uses. Each type is hashed and checked once.
#[derive(Default)]
struct Specs {
    pinned: Vec<Pinned>,
    by_name: HashMap<Text, u32>,
}

impl Decider<'_> {
    pub(super) fn spawn(&mut self, parent: Index, mut requests: Vec<Spawn>, types: &[Pinned]) -> Result<Vec<AgentId>> {
        let mut specs = Specs::default();
        let plans = self.plan(parent, &requests, types, &mut specs)?;
        let new = || plans.iter().zip(&requests).filter(|(plan, _)| matches!(plan, Plan::New(_)));
        let of_origin = |origin: Origin| new().filter(|(_, request)| request.origin == origin).count();
        let count = new().count();
        if count > 0 {
            self.admit(parent, count, of_origin(Origin::Delegated), of_origin(Origin::Composed))?;
        }

        self.state.by_id.reserve(count);
        self.out.records.reserve(count + specs.pinned.len());
        let mut ids: Vec<AgentId> = Vec::with_capacity(plans.len());
        // Taken from the back and shrunk on the way, so that a huge batch is not held twice.
        requests.reverse();
        for plan in plans {
            let Some(request) = requests.pop() else { break };
            if requests.capacity() - requests.len() > 1 << 16 {
                requests.shrink_to_fit();
            }
            ids.push(match plan {
                Plan::New(spec) => self.create(parent, request, &specs.pinned[spec as usize])?,
                Plan::Known(child) => self.state[child].id,
                Plan::Twin(earlier) => ids[earlier as usize],
            });
        }
        Ok(ids)
    }

    fn plan(&self, parent: Index, requests: &[Spawn], types: &[Pinned], specs: &mut Specs) -> Result<Vec<Plan>> {
        let mut keys: HashMap<&str, (u64, Plan)> = HashMap::default();
        let mut plans = Vec::with_capacity(requests.len());
        for (place, request) in requests.iter().enumerate() {
            let texts = [Some(&request.input.text), request.name.as_ref(), request.input.key.as_ref()];
            texts.into_iter().flatten().try_for_each(|text| self.check_text(parent, text))?;
            if let Some(details) = &request.details {
                details.labels.validate()?;
                validate_env(&details.env)?;
                if let Some(sibling) = details.replaces {
                    self.state.child_of(parent, sibling)?;
                }
            }
            let spec = self.resolve(parent, request, types, specs)?;
            let Some(key) = &request.input.key else {
                plans.push(Plan::New(spec));
                continue;
            };
            let pinned = &specs.pinned[spec as usize];
            let print = spawn_print(pinned, request.origin, &request.input.text, request.name.as_deref());
            let stored = self.state.keyed(parent, key).map(|used| (used.print, Plan::Known(used.to)));
            plans.push(match stored.or_else(|| keys.get(&**key).copied()) {
                Some((first, plan)) if first == print => plan,
                Some(_) => return Err(Error::KeyConflict { key: key.to_string() }),
                None => {
                    keys.insert(key, (print, Plan::Twin(place as u32)));
                    Plan::New(spec)
                }
            });
        }
        Ok(plans)
    }

    fn resolve(&self, parent: Index, request: &Spawn, types: &[Pinned], specs: &mut Specs) -> Result<u32> {
        if let Some(&known) = specs.by_name.get(&request.agent).filter(|_| request.brief.is_none()) {
            return Ok(known);
        }
        let profile = self.state.profile(parent);
        let roster = profile.spec().map_or(&[][..], |spec| &spec.roster);
        let unknown = |known: Vec<String>| Error::UnknownAgentType { name: request.agent.to_string(), known };
        let pinned = if let Some(brief) = &request.brief {
            let (spec, envelope) =
                profile.spec().and_then(|spec| Some((spec, spec.envelope.as_ref()?))).ok_or_else(|| {
                    Error::not_allowed("this agent has no envelope, so it cannot compose a child; spawn a known type")
                })?;
            let held = profile.access.tools();
            let model = profile.model.as_deref();
            Pinned::new(Arc::new(envelope.compose(spec, held, model, profile.depth + 1, brief)?))
        } else if roster.is_empty() {
            // The caller, which has the registry, fills in the known names.
            types.iter().find(|pinned| pinned.spec.name == request.agent).ok_or_else(|| unknown(Vec::new()))?.clone()
        } else {
            let member = roster.iter().find(|member| member.name == request.agent);
            Pinned::new(member.ok_or_else(|| unknown(roster.iter().map(|m| m.name().into()).collect()))?.clone())
        };
        if !profile.escalates && !pinned.spec.escalates() {
            profile
                .access
                .for_child(&pinned.spec.tools, &pinned.spec.permissions)
                .check_never_asks(pinned.spec.name())?;
        }
        let entry = specs.pinned.len() as u32;
        specs.pinned.push(pinned);
        if request.brief.is_none() {
            specs.by_name.insert(request.agent.clone(), entry);
        }
        Ok(entry)
    }

    /// Whether `parent` may have this many more children.
    pub(super) fn admit(&self, parent: Index, new: usize, delegated: usize, composed: usize) -> Result<()> {
        let state = &*self.state;
        let agent = &self.state[parent];
        if agent.status.is_final() {
            return Err(Error::Ended { id: agent.id, status: agent.status, remedy: "use another root".into() });
        }
        check(Limit::MaxDepth, state.limit(parent, Limit::MaxDepth), state.profile(parent).depth + 1)?;
        check(Limit::MaxAgents, state.limits.get(Limit::MaxAgents), state.open - state.spare.len() + new)?;
        if let Some(work) = agent.work.as_ref().filter(|_| delegated > 0) {
            check(Limit::MaxDelegations, state.limit(parent, Limit::MaxDelegations), work.delegations + delegated)?;
        }
        if composed > 0 {
            self.check_alive(parent, composed)?;
        }
        if state.budget_is_spent() { Err(Error::BudgetExhausted) } else { Ok(()) }
    }

    /// Whether `more` of the parent's composed children may be at work.
    pub(super) fn check_alive(&self, parent: Index, more: usize) -> Result<()> {
        let working = self.state[parent].family.as_ref().map_or(0, |family| family.composed_working);
        let envelope = self.state.profile(parent).spec().and_then(|spec| spec.envelope.as_ref());
        envelope.map_or(Ok(()), |envelope| envelope.check_alive(working + more))
    }

    pub(super) fn create(&mut self, parent: Index, request: Spawn, pinned: &Pinned) -> Result<AgentId> {
        let version = pinned.version.clone();
        if !self.state.versions.contains_key(&version) {
            self.emit(parent, Event::Pinned { version: version.clone(), spec: pinned.spec.clone() })?;
        }
        let Spawn { name, input, origin, details, .. } = request;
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
        let child = self.record(None, id, Some(parent), event)?;
        if let Some(replaced) = replaced.filter(|&sibling| !self.state[sibling].is_working()) {
            self.emit(replaced, Event::Replaced { by: id })?;
        }
        self.give_to_caller(child).map(|()| id)
    }
}
