//! Which parts must be loaded before a command is decided or a record applied, and which must stay loaded.
//!
//! An agent that is alive stays loaded, with its ancestors and all that it refers to. So whatever follows from a
//! decision finds its agents, and only those that a command names or lists can be missing. One part can point to
//! another, so the caller loads what is wanted and asks again, until nothing is wanted.

use std::collections::BTreeSet;

use crate::{
    AgentId, Input, Limit, Limits, Spawn, Text, Wait,
    lifecycle::{
        blocked::{Goal, Reader, Waiter, Waiters, Which},
        calls::{Caller, Command, Needs},
        events::{EventNeeds, Record},
        questions::{SUGGESTED_CHILDREN, SeenEndings},
        state::{Agent, Index, KeyHash, TreeState, Wanted, signal_key},
    },
};

impl TreeState {
    pub(crate) fn wanted_to_decide(&self, command: &Command) -> Vec<Wanted> {
        self.missing_parts(|parts| {
            let caller = match command {
                Command::Act(Caller::Turn(run), _) => self.agent_of_live_run(*run),
                _ => Some(Index::ROOT),
            };
            // A call of a turn that has ended is refused, which needs nothing.
            if let Some(caller) = caller {
                parts.add_for_call(caller, command.rules().needs);
            }
        })
    }

    pub(crate) fn wanted_to_apply(&self, record: &Record) -> Vec<Wanted> {
        self.missing_parts(|parts| parts.add_for_record(record))
    }

    /// What must be loaded to ask about this agent, and about what is alive below it.
    pub(crate) fn wanted_to_show(&self, id: AgentId) -> Vec<Wanted> {
        self.missing_parts(|parts| parts.add_ids(&[id]))
    }

    pub(crate) fn wanted_to_list(&self, parent: AgentId) -> Vec<Wanted> {
        self.missing_parts(|parts| parts.add_with_children(parent))
    }

    #[cfg(test)]
    pub(crate) fn all_wanted(&self) -> Vec<Wanted> {
        let of_agents = self.agents.unloaded_parts().filter_map(|(part, _)| self.agents.wanted(part));
        of_agents.chain(self.keys.all_wanted()).collect()
    }

    /// The parts that whoever opens the tree must load.
    pub(super) fn always_loaded_parts(&self) -> BTreeSet<u32> {
        self.parts_to_keep(|parts| {
            // The newest agent's part takes the next agent.
            parts.add_part_of(Index(self.agents.count().saturating_sub(1)));
            let killed = self.killed.iter().map(|(agent, _)| agent);
            for &agent in killed.chain(&self.troubled).chain(self.closable.values()) {
                parts.add_with_ancestors(agent);
            }
            for agent in self.indexes().filter(|&agent| is_alive(&self[agent])) {
                parts.add_with_ancestors(agent);
                parts.add_referred_to(&self[agent]);
                // Host code may never read an ending that a later one has replaced. Any other agent will.
                if agent != Index::ROOT || self.root_has_runner() {
                    parts.add_all_unread(agent);
                }
            }
        })
    }

    /// The parts that these blocked calls will be answered from.
    pub(super) fn awaited_parts(&self, waiters: &Waiters) -> BTreeSet<u32> {
        self.parts_to_keep(|parts| {
            for waiter in waiters.iter() {
                parts.add_for_waiter(waiter);
            }
        })
    }

    fn missing_parts(&self, gather: impl FnOnce(&mut NeededParts<'_>)) -> Vec<Wanted> {
        if !self.snapshot.may_have_unloaded {
            return Vec::new();
        }
        let mut parts = NeededParts { state: self, missing: BTreeSet::new(), loaded: None };
        gather(&mut parts);
        parts.missing.into_iter().collect()
    }

    fn parts_to_keep(&self, gather: impl FnOnce(&mut NeededParts<'_>)) -> BTreeSet<u32> {
        let mut parts = NeededParts { state: self, missing: BTreeSet::new(), loaded: Some(BTreeSet::new()) };
        gather(&mut parts);
        parts.loaded.unwrap_or_default()
    }
}

/// Whether anything is still to happen to the agent without a command that names it.
fn is_alive(agent: &Agent) -> bool {
    let is_root = agent.parent.is_none();
    let is_busy = agent.is_working() || agent.run.is_some();
    let has_unread_ending = agent.is_ending_unread || agent.oldest_unread_ending().is_some();
    let workspace = agent.location().and_then(|location| location.workspace.as_ref());
    let workspace_needs_care = agent.workspace_job().is_some() || workspace.is_some_and(|it| it.problem.is_some());
    is_root || is_busy || has_unread_ending || workspace_needs_care || agent.depends_on_siblings()
}

/// The parts that are needed, as they are gathered.
struct NeededParts<'a> {
    state: &'a TreeState,
    missing: BTreeSet<Wanted>,
    /// The needed parts that are loaded. They are gathered only when the question is which parts must stay.
    loaded: Option<BTreeSet<u32>>,
}

/// What each row of the tables of verbs and events stands for.
impl NeededParts<'_> {
    fn add_for_call(&mut self, caller: Index, needs: Needs<'_>) {
        let state = self.state;
        match needs {
            Needs::Nothing => {}
            Needs::Agent(id) => self.add_ids(&[id]),
            Needs::Named(id) => self.add_named(caller, &[id]),
            Needs::NamedAndOpenBelow(id) => {
                self.add_named(caller, &[id]);
                if let Some(agent) = state.lookup(id) {
                    self.add_open_below(agent);
                }
            }
            Needs::NamedAndUnfinishedBelow(id) => {
                self.add_named(caller, &[id]);
                if let Some(agent) = state.lookup(id) {
                    // A retry brings the agent's predecessors along.
                    let has_predecessors = !state[agent].predecessors().is_empty();
                    let top = if has_predecessors { state[agent].parent } else { None };
                    self.add_unfinished_below(top.unwrap_or(agent));
                }
            }
            Needs::OpenBelow => self.add_open_below(caller),
            Needs::OpenBelowGroupsInside(name) => self.add_open_below_groups(caller, name),
            Needs::Children => self.add_children(caller),
            Needs::NextUnread => {
                if let Some((_, child)) = state[caller].unread_endings().next() {
                    self.add_part_of(child);
                }
            }
            Needs::AllUnread => self.add_all_unread(caller),
            Needs::Unseen(seen) => self.add_unseen(seen),
            Needs::Selected(wait, seen) => {
                self.add_selected(caller, wait);
                if let Some(seen) = seen {
                    self.add_unseen(seen);
                }
            }
            Needs::Spawns(requests) => self.add_for_spawns(caller, requests),
            Needs::Receiver(to, input) => self.add_for_send(caller, to, input),
            Needs::Signalled { to, name, key } => {
                self.add_named(caller, &[to]);
                if let Some(receiver) = state.lookup(to) {
                    self.add_key(receiver, key.map(|key| signal_key(name, key)).as_ref());
                }
            }
            Needs::PersonsKey(input) => self.add_key(Index::ROOT, input.key.as_ref()),
            Needs::Limits { named, defaults } => {
                self.add_for_limits(&defaults.updated(named));
                // A larger budget retries what the old one stopped.
                if state.budget_is_spent() && state.limits.updated(named) != *state.limits {
                    self.add_everything();
                }
            }
        }
    }

    fn add_for_record(&mut self, record: &Record) {
        let state = self.state;
        // The record may bring the agent back to life.
        self.add_predecessors(record.agent);
        match record.event.rules().needs {
            EventNeeds::Agent => self.add_ids(&[record.agent]),
            EventNeeds::AgentAndSiblings(siblings) => {
                self.add_ids(&[record.agent]);
                self.add_ids(siblings);
            }
            EventNeeds::Parent => self.add_ids(record.parent().as_slice()),
            EventNeeds::AgentAndChildren => self.add_with_children(record.agent),
            EventNeeds::Limits(limits) => self.add_for_limits(limits),
            // Any other agent than the root keeps the children of all its unread endings loaded.
            EventNeeds::Endings(_) if state.lookup(record.agent) != Some(Index::ROOT) => self.add_ids(&[record.agent]),
            EventNeeds::Endings(ids) => {
                let Some(family) = state[Index::ROOT].family() else { return };
                for unread in ids.iter().filter_map(|id| family.unread_endings.get(id)) {
                    self.add_part_of(unread.child);
                }
            }
        }
    }

    fn add_for_waiter(&mut self, waiter: &Waiter) {
        self.add_with_ancestors(waiter.agent);
        let chosen = waiter.chosen_children().unwrap_or_default();
        let late = waiter.late_children.as_deref().unwrap_or_default();
        for &child in chosen.iter().chain(late) {
            self.add_part_of(child);
        }
        if let Goal::Children(goal) = &waiter.goal {
            if let Which::All = goal.which {
                self.add_children(waiter.agent);
            }
            if goal.tells_novelty {
                self.add_last_delivered(waiter.agent);
            }
        }
        if let Reader::Onlooker(seen) = &waiter.reader {
            for (_, child) in seen.unseen(self.state) {
                self.add_part_of(child);
            }
        }
    }

    fn add_selected(&mut self, caller: Index, wait: &Wait) {
        if let Some(ids) = &wait.ids {
            self.add_named(caller, ids);
        } else if wait.count.is_none() {
            self.add_children(caller);
        }
        if wait.tells_novelty {
            self.add_last_delivered(caller);
        }
    }

    fn add_for_spawns(&mut self, caller: Index, requests: &[Spawn]) {
        for request in requests.iter().filter(|request| request.group().is_none()) {
            self.add_key(caller, request.input.key.as_ref());
        }
        let replaced: Vec<AgentId> = requests.iter().filter_map(|request| request.details.as_ref()?.replaces).collect();
        self.add_named(caller, &replaced);
        let mut has_predecessors = false;
        for references in requests.iter().filter_map(|request| request.references.as_ref()) {
            self.add_named(caller, &references.after);
            has_predecessors |= !references.after.is_empty() || !references.after_keys.is_empty();
        }
        if has_predecessors {
            // A predecessor may have been replaced by any other sibling.
            self.add_children(caller);
        }
    }

    fn add_for_send(&mut self, caller: Index, to: AgentId, input: &Input) {
        self.add_named(caller, &[to]);
        self.add_key(caller, input.key.as_ref());
        self.add_predecessors(to);
        // An operator sends in the name of the receiver's parent.
        if let Some(receiver) = self.state.lookup(to)
            && let Some(parent) = self.state[receiver].parent
            && parent != caller
        {
            self.add_key(parent, input.key.as_ref());
        }
    }

    /// When `keep_ended` is first set, any agent may be one that it closes.
    fn add_for_limits(&mut self, limits: &Limits) {
        if limits.named(Limit::KeepEnded).is_some() && self.state.limits.named(Limit::KeepEnded).is_none() {
            self.add_everything();
        }
    }
}

/// Sets of agents.
impl NeededParts<'_> {
    fn add_part(&mut self, part: u32) {
        if let Some(wanted) = self.state.agents.wanted(part) {
            self.missing.insert(wanted);
        } else if let Some(loaded) = &mut self.loaded {
            loaded.insert(part);
        }
    }

    fn add_part_of(&mut self, agent: Index) {
        self.add_part(agent.part());
    }

    fn add_everything(&mut self) {
        for (part, _) in self.state.agents.unloaded_parts() {
            self.add_part(part);
        }
    }

    /// A change to an agent changes its ancestors' counts.
    fn add_with_ancestors(&mut self, agent: Index) {
        let mut next = Some(agent);
        while let Some(agent) = next {
            self.add_part_of(agent);
            next = self.state.agents.if_loaded(agent).and_then(Agent::parent);
        }
    }

    /// For an id that is not loaded, adds each part whose range of ids has it.
    fn add_ids(&mut self, ids: &[AgentId]) {
        let mut unknown = Vec::new();
        for &id in ids {
            match self.state.lookup(id) {
                Some(agent) => self.add_with_ancestors(agent),
                None => unknown.push(id),
            }
        }
        if unknown.is_empty() {
            return;
        }
        unknown.sort_unstable();
        for (part, summary) in self.state.agents.unloaded_parts() {
            let first_in_range = unknown.partition_point(|&id| id < summary.least_id);
            if unknown.get(first_in_range).is_some_and(|&id| id <= summary.greatest_id) {
                self.add_part(part);
            }
        }
    }

    /// Ids that the caller takes for its children's. The refusal of an unknown id suggests the newest children.
    fn add_named(&mut self, caller: Index, ids: &[AgentId]) {
        let state = self.state;
        self.add_ids(ids);
        let will_be_refused = self.missing.is_empty() && ids.iter().any(|&id| state.lookup(id).is_none());
        if !will_be_refused {
            return;
        }
        let mut children_found = 0;
        for part in state.parts_with_children(caller).rev() {
            self.add_part(part);
            children_found += state.children_in_part(part, caller).count();
            if children_found >= SUGGESTED_CHILDREN || !self.missing.is_empty() {
                return;
            }
        }
    }

    fn add_children(&mut self, parent: Index) {
        for part in self.state.parts_with_children(parent) {
            self.add_part(part);
        }
    }

    fn add_with_children(&mut self, id: AgentId) {
        self.add_ids(&[id]);
        if let Some(parent) = self.state.lookup(id) {
            self.add_children(parent);
        }
    }

    fn add_open_below(&mut self, top: Index) {
        let state = self.state;
        if state.limits.named(Limit::KeepEnded).is_some() {
            // Then every agent that can be closed is always loaded.
            return;
        }
        let mut parents = vec![top];
        while let Some(parent) = parents.pop() {
            if state[parent].has_open_descendants() {
                self.add_children(parent);
                parents.extend(state.loaded_children(parent));
            }
        }
    }

    fn add_open_below_groups(&mut self, lead: Index, outer: &str) {
        for member in self.state.members_inside(lead, outer) {
            self.add_open_below(member);
        }
    }

    fn add_unfinished_below(&mut self, top: Index) {
        let state = self.state;
        let mut parents = vec![top];
        while let Some(parent) = parents.pop() {
            self.add_children(parent);
            parents.extend(state.loaded_children(parent).filter(|&child| state[child].unfinished_turn().is_some()));
        }
    }

    fn add_all_unread(&mut self, parent: Index) {
        for (_, child) in self.state[parent].unread_endings() {
            self.add_part_of(child);
        }
    }

    fn add_last_delivered(&mut self, parent: Index) {
        let Some(family) = self.state[parent].family() else { return };
        for child in family.deliveries.latest_children() {
            self.add_part_of(child);
        }
    }

    fn add_unseen(&mut self, seen: &SeenEndings) {
        for (part, summary) in self.state.agents.unloaded_parts() {
            if summary.latest_ending.is_some_and(|id| !seen.covers(id)) {
                self.add_part(part);
            }
        }
    }

    /// Adds nothing until the agent itself is loaded.
    fn add_predecessors(&mut self, id: AgentId) {
        if let Some(agent) = self.state.lookup(id)
            && self.state[agent].may_start_from_siblings()
        {
            self.add_ids(self.state[agent].predecessors());
        }
    }

    /// The agent's predecessors, and the children that its receipts and its open turn name.
    fn add_referred_to(&mut self, agent: &Agent) {
        self.add_predecessors(agent.id);
        if let Some(family) = agent.family() {
            for child in family.deliveries.children_under_receipts() {
                self.add_part_of(child);
            }
        }
        let Some(turn) = &agent.open_turn else { return };
        for delivered in &turn.endings {
            self.add_part_of(delivered.child);
        }
        for &child in turn.children_by_wait_key.values().flatten() {
            self.add_part_of(child);
        }
        let Some(details) = &turn.details else { return };
        for member in details.past.groups.values().flat_map(|group| &group.members) {
            self.add_part_of(member.index);
        }
        if let Some(setbacks) = &details.setbacks {
            for &child in setbacks.endings.values() {
                self.add_part_of(child);
            }
        }
    }

    /// The key's own part, and the agent that the key was used for.
    fn add_key(&mut self, user: Index, key: Option<&Text>) {
        let Some(key) = key else { return };
        let key = KeyHash::new(user, key);
        self.missing.extend(self.state.keys.wanted(key));
        if let Some(used) = self.state.keys.get(key) {
            self.add_part_of(used.to);
        }
    }
}
