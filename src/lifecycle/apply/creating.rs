//! Creating agents, and the profiles that they share.

use std::{collections::VecDeque, sync::Arc};

use super::Applied;
use crate::{
    AgentSpec, Message, Source, Text, Version,
    lifecycle::{
        events::{Event, Record},
        state::{Agent, Extras, Index, KeyHash, KeyUse, Member, Profile, ProfileKey, TreeState, spawn_fingerprint},
        values::Origin,
    },
    spec::Pinned,
};

const NEVER_CREATED: &str = "the agent, or its parent, was never created";

impl TreeState {
    /// Adds the agent of an `Opened` or a `Spawned`.
    pub(super) fn create(&mut self, record: &Record) -> Applied<Index> {
        let index = Index(self.agents.count());
        if index.0 == u32::MAX {
            return Err("too many agents".into());
        }
        let agent = match record.parent().and_then(|parent| self.lookup(parent)) {
            Some(parent) => self.new_child(parent, index, record)?,
            None => self.new_root(record)?,
        };
        self.agents.push(agent);
        self.by_id.insert(record.agent, index);
        Ok(index)
    }

    fn new_root(&mut self, record: &Record) -> Applied<Agent> {
        let Event::Opened { name, version, spec } = &record.event else { return Err(NEVER_CREATED.into()) };
        if !self.agents.is_empty() {
            return Err(NEVER_CREATED.into());
        }
        let pinned = version.clone().zip(spec.clone()).map(|(version, spec)| Pinned { version, spec });
        let profile = self.add_profile(Profile::root(pinned));
        let mut root = Agent::new(record.agent, None, profile);
        root.extras_mut().name = Some(name.clone());
        Ok(root)
    }

    fn new_child(&mut self, parent_index: Index, index: Index, record: &Record) -> Applied<Agent> {
        let Event::Spawned { version, input, name, key, timeout_ms, origin, details } = &record.event else {
            return Err(NEVER_CREATED.into());
        };
        let profile = self.profile_of_child(parent_index, version, *origin)?;
        let details = details.as_deref().cloned().unwrap_or_default();
        let pinned = self.profiles[profile as usize].pinned.as_ref().ok_or("a child has no spec")?;
        let fingerprint = || spawn_fingerprint(pinned, *origin, input, name.as_deref());
        if let Some(group) = &details.group {
            let key = key.clone().unwrap_or_default();
            let member = Member { index, id: record.agent, key, fingerprint: fingerprint() };
            self.add_member(parent_index, group, member)?;
        } else if let Some(key) = key {
            self.keys.insert(KeyHash::new(parent_index, key), KeyUse { fingerprint: fingerprint(), to: index });
        }
        self.unread_bytes += input.len() as u64;

        let parent = self.agent_mut(parent_index);
        parent.add_child(index);
        if *origin == Origin::Delegated
            && let Some(turn) = &mut parent.open_turn
        {
            turn.delegations += 1;
        }

        let extras = Extras {
            name: name.clone(),
            key: key.clone(),
            timeout_ms: *timeout_ms,
            priority: details.priority.unwrap_or(parent.priority()),
            location: parent.location_of_child(&details),
            labels: details.labels,
            group: details.group,
            needs_no_budget: details.needs_no_budget,
            ..Extras::default()
        };
        let mut child = Agent::new(record.agent, Some(parent_index), profile);
        if extras != Extras::default() {
            child.extras = Some(Box::new(extras));
        }
        child.messages = VecDeque::from([Message { id: record.position, source: Source::Task, text: input.clone() }]);
        child.keep_trace(record.position, details.trace.as_ref());
        Ok(child)
    }

    fn add_member(&mut self, lead: Index, group: &Text, member: Member) -> Applied {
        let past = &mut self.agent_mut(lead).turn_details_mut().ok_or("only a turn has groups")?.past;
        let is_new_group = !past.groups.contains_key(group);
        Arc::make_mut(past.groups.entry(group.clone()).or_default()).members.push(member);
        if is_new_group { self.note_saved(lead, group) } else { Ok(()) }
    }

    /// The place in `profiles` of the profile that such a child has. The first such child adds it.
    fn profile_of_child(&mut self, parent: Index, version: &Version, origin: Origin) -> Applied<u32> {
        let key = ProfileKey { parents_profile: self[parent].profile, version: version.clone(), origin };
        if let Some(&place) = self.profile_places.get(&key) {
            return Ok(place);
        }
        let spec = self.versions.get(version).ok_or("unknown Version")?.clone();
        let profile = self.profile(parent).child(Pinned { version: version.clone(), spec }, origin);
        let place = self.add_profile(profile);
        self.profile_places.insert(key, place);
        Ok(place)
    }

    fn add_profile(&mut self, profile: Profile) -> u32 {
        let place = self.profiles.len() as u32;
        self.profiles.push(Arc::new(profile));
        place
    }

    pub(super) fn upgrade(&mut self, index: Index, version: &Version, spec: &Arc<AgentSpec>) -> Applied {
        let is_same_type = self.spec(index).is_some_and(|old| old.name == spec.name);
        if index != Index::ROOT || !is_same_type {
            return Err("only a root can be upgraded, and only within its type".into());
        }
        let pinned = Pinned { version: version.clone(), spec: spec.clone() };
        self.agent_mut(index).profile = self.add_profile(Profile::root(Some(pinned)));
        self.update_ready_children(index);
        Ok(())
    }
}

impl Agent {
    fn add_child(&mut self, child: Index) {
        if !self.has_children() {
            self.family_mut().entry_stretches = self.entry_stretches();
        }
        let part = child.part();
        let parts = &mut self.family_mut().parts;
        match parts.last_mut() {
            Some(last) if part <= last.end => last.end = part + 1,
            _ => parts.push(part..part + 1),
        }
    }
}
