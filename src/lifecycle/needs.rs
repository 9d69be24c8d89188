//! Which shelves must be here before a command is decided or a record applied, and which must stay.
//!
//! What is alive stays, with its ancestors and all that it refers to. So whatever follows from a decision finds its agents
//! here, and only those that a command names or lists can be away. One shelf can point to another, so the caller brings
//! back what is wanted and asks again, until nothing is.

use std::collections::BTreeSet;

use super::{
    Event, Record, TreeState, Wait,
    agent::{Agent, InboxItem, Index},
    command::{Caller, Command, Verb},
    keys::KeyHash,
    part::Wanted,
    state::CANDIDATES,
    view::View,
    waiters::{Goal, Waiters},
};
use crate::{AgentId, Limit, Limits, Text};

struct Needs<'a> {
    state: &'a TreeState,
    wanted: BTreeSet<Wanted>,
    /// The needed shelves of agents that are here. They are collected only when it is asked which must stay.
    here: Option<BTreeSet<u32>>,
}

impl TreeState {
    fn wants(&self, gather: impl FnOnce(&mut Needs<'_>)) -> Vec<Wanted> {
        if !self.upkeep.has_put_away {
            return Vec::new();
        }
        let mut needs = Needs { state: self, wanted: BTreeSet::new(), here: None };
        gather(&mut needs);
        needs.wanted.into_iter().collect()
    }

    pub(crate) fn wanted_to_decide(&self, command: &Command) -> Vec<Wanted> {
        self.wants(|needs| match command {
            Command::Open(open) => {
                needs.limits(&open.default_limits.updated(&open.limits));
                // A larger budget retries what the old one stopped.
                if self.budget_is_spent() && self.limits.updated(&open.limits) != *self.limits {
                    needs.everything();
                }
            }
            Command::HandIn(late_results) => needs.ids(&[late_results.agent]),
            Command::Act(Caller::Turn(run), verb) if let Some(me) = self.running(*run) => needs.verb(me, verb),
            Command::Act(Caller::Host | Caller::Operator, verb) => needs.verb(Index::ROOT, verb),
            _ => {}
        })
    }

    pub(crate) fn wanted_to_apply(&self, record: &Record) -> Vec<Wanted> {
        self.wants(|needs| match &record.event {
            Event::Configured { limits } => needs.limits(limits),
            Event::Spawned { .. } => needs.ids(record.parent().as_slice()),
            Event::Delivered { messages, .. } | Event::Withdrawn { messages }
                if self.lookup(record.agent) == Some(Index::ROOT) =>
            {
                let notices = self[Index::ROOT].family().map(|family| &family.notices);
                let given = messages.iter().filter_map(|id| notices?.get(id));
                given.for_each(|(child, _)| needs.shelf(child.shelf()));
            }
            Event::Retried {} => {
                needs.ids(&[record.agent]);
                self.lookup(record.agent).into_iter().for_each(|parent| needs.children(parent));
            }
            _ => needs.ids(&[record.agent]),
        })
    }

    /// To ask about this agent, and about what is alive below it.
    pub(crate) fn wanted_to_show(&self, id: AgentId) -> Vec<Wanted> {
        self.wants(|needs| needs.ids(&[id]))
    }

    pub(crate) fn wanted_to_list(&self, parent: AgentId) -> Vec<Wanted> {
        self.wants(|needs| {
            needs.ids(&[parent]);
            self.lookup(parent).into_iter().for_each(|parent| needs.children(parent));
        })
    }

    #[cfg(test)]
    pub(crate) fn all_wanted(&self) -> Vec<Wanted> {
        self.agents.away().filter_map(|(shelf, _)| self.agents.wanted(shelf)).chain(self.keys.all_wanted()).collect()
    }

    fn keeps(&self, gather: impl FnOnce(&mut Needs<'_>)) -> BTreeSet<u32> {
        let mut needs = Needs { state: self, wanted: BTreeSet::new(), here: Some(BTreeSet::new()) };
        gather(&mut needs);
        needs.here.unwrap_or_default()
    }

    /// The shelves that whoever opens the tree must have.
    pub(super) fn pinned_shelves(&self) -> BTreeSet<u32> {
        self.keeps(|needs| {
            // The newest agent's shelf takes the next.
            needs.shelf(Index(self.agents.count().saturating_sub(1)).shelf());
            let remembered = self.killed.iter().map(|&(agent, _)| agent).chain(self.troubled.iter().copied());
            remembered.chain(self.spare.values().copied()).for_each(|agent| needs.agent(agent));
            for index in self.indexes().filter(|&index| self[index].is_alive()) {
                needs.agent(index);
                self[index].refers_to().for_each(|child| needs.shelf(child.shelf()));
                // Host code may never read an ending that a later one has replaced. Any other agent will.
                if index != Index::ROOT || self.root_has_runner() {
                    needs.notices(index, usize::MAX);
                }
            }
        })
    }

    /// The shelves that these blocked calls will be answered from.
    pub(super) fn awaited_shelves(&self, waiters: &Waiters) -> BTreeSet<u32> {
        self.keeps(|needs| {
            for waiter in waiters.iter() {
                needs.agent(waiter.agent);
                let chosen = if let Goal::Chosen { children, .. } = &waiter.goal { &children[..] } else { &[] };
                chosen.iter().chain(waiter.leaving.iter().flatten()).for_each(|child| needs.shelf(child.shelf()));
                if matches!(waiter.goal, Goal::AllChildren) {
                    needs.children(waiter.agent);
                }
                if waiter.tells_novelty {
                    needs.last_delivered(waiter.agent);
                }
                if let Some(view) = &waiter.view {
                    view.unseen(self).for_each(|(_, child)| needs.shelf(child.shelf()));
                }
            }
        })
    }
}

impl Agent {
    fn is_alive(&self) -> bool {
        let has_problem =
            self.location().and_then(|location| location.workspace.as_ref()).is_some_and(|work| work.problem.is_some());
        let is_owed =
            self.unreported || self.notices().next().is_some() || self.workspace_job().is_some() || has_problem;
        self.parent.is_none() || self.is_working() || self.run.is_some() || is_owed
    }

    /// The children that its receipts and its open turn name.
    fn refers_to(&self) -> impl Iterator<Item = Index> {
        let receipts = self.family.iter().flat_map(|family| &family.receipts).flat_map(|(_, given)| given);
        let taken = self.work.iter().flat_map(|work| &work.endings).chain(receipts).filter_map(InboxItem::child);
        let waits = self.work.iter().flat_map(|work| work.waits.values().flatten());
        let members = self.lead().into_iter().flat_map(|lead| lead.groups.values()).flat_map(|group| &group.members);
        let setbacks = self.lead().and_then(|lead| lead.setbacks.as_ref());
        let failed = setbacks.into_iter().flat_map(|setbacks| setbacks.endings.values());
        taken.chain(waits.chain(members).chain(failed).copied())
    }
}

impl Needs<'_> {
    fn shelf(&mut self, shelf: u32) {
        match (self.state.agents.wanted(shelf), &mut self.here) {
            (Some(wanted), _) => drop(self.wanted.insert(wanted)),
            (None, Some(here)) => drop(here.insert(shelf)),
            (None, None) => {}
        }
    }

    /// With its ancestors, whose books it is in.
    fn agent(&mut self, index: Index) {
        let mut next = Some(index);
        while let Some(index) = next {
            self.shelf(index.shelf());
            next = self.state.agents.if_here(index).and_then(Agent::parent);
        }
    }

    /// Says nothing of an id that no shelf can have.
    fn ids(&mut self, ids: &[AgentId]) {
        let state = self.state;
        let mut unknown = Vec::new();
        for &id in ids {
            match state.lookup(id) {
                Some(index) => self.agent(index),
                None => unknown.push(id),
            }
        }
        if unknown.is_empty() {
            return;
        }
        unknown.sort_unstable();
        for (shelf, label) in state.agents.away() {
            if unknown.get(unknown.partition_point(|&id| id < label.least)).is_some_and(|&id| id <= label.greatest) {
                self.shelf(shelf);
            }
        }
    }

    /// Ids that `me` takes for its children's. The refusal of an unknown one names the newest of those.
    fn named_by(&mut self, me: Index, ids: &[AgentId]) {
        let state = self.state;
        self.ids(ids);
        if self.wanted.is_empty() && ids.iter().any(|&id| state.lookup(id).is_none()) {
            let mut found = 0;
            for shelf in state.shelves_of_children(me).rev() {
                self.shelf(shelf);
                found += state.children_on(shelf, me).count();
                if found >= CANDIDATES || !self.wanted.is_empty() {
                    return;
                }
            }
        }
    }

    fn children(&mut self, parent: Index) {
        self.state.shelves_of_children(parent).for_each(|shelf| self.shelf(shelf));
    }

    /// All that closing the agent would close. Under `keep_ended` those are pinned.
    fn open_descendants(&mut self, top: Index) {
        let state = self.state;
        let mut parents = Vec::from_iter(Some(top).filter(|_| state.limits.named(Limit::KeepEnded).is_none()));
        while let Some(parent) = parents.pop() {
            if state[parent].has_open_descendants() {
                self.children(parent);
                parents.extend(state.children_here(parent));
            }
        }
    }

    /// The children of the oldest unread endings.
    fn notices(&mut self, me: Index, most: usize) {
        self.state[me].notices().take(most).for_each(|(_, child)| self.shelf(child.shelf()));
    }

    fn last_delivered(&mut self, me: Index) {
        let latest = self.state[me].family.iter().flat_map(|family| &family.last_delivered);
        latest.for_each(|child| self.shelf(child.shelf()));
    }

    fn unseen(&mut self, view: &View) {
        let has_news = self.state.agents.away().filter(|(_, label)| label.ended_at.is_some_and(|at| view.may_lack(at)));
        has_news.for_each(|(shelf, _)| self.shelf(shelf));
    }

    /// When `keep_ended` is first set, any agent may be one that it closes.
    fn limits(&mut self, limits: &Limits) {
        if limits.named(Limit::KeepEnded).is_some() && self.state.limits.named(Limit::KeepEnded).is_none() {
            self.everything();
        }
    }

    fn everything(&mut self) {
        self.state.agents.away().for_each(|(shelf, _)| self.shelf(shelf));
    }

    /// All that a retry of the agent may look at.
    fn unfinished_below(&mut self, top: Index) {
        let state = self.state;
        let mut parents = vec![top];
        while let Some(parent) = parents.pop() {
            self.children(parent);
            parents.extend(state.children_here(parent).filter(|&child| state[child].unfinished().is_some()));
        }
    }

    fn key(&mut self, user: Index, key: Option<&Text>) {
        let Some(key) = key.map(|key| KeyHash::new(user, key)) else { return };
        self.wanted.extend(self.state.keys.wanted(key));
        if let Some(used) = self.state.keys.get(key) {
            self.shelf(used.to.shelf());
        }
    }

    fn wait(&mut self, me: Index, wait: &Wait) {
        match (&wait.ids, wait.count) {
            (Some(ids), _) => self.named_by(me, ids),
            (None, None) => self.children(me),
            (None, Some(_)) => {}
        }
        if wait.tells_novelty {
            self.last_delivered(me);
        }
    }

    fn verb(&mut self, me: Index, verb: &Verb) {
        let state = self.state;
        match verb {
            Verb::FromHost(_, verb) => self.verb(me, verb),
            Verb::Spawn { requests, .. } => {
                requests.iter().for_each(|spawn| self.key(me, spawn.input.key.as_ref()));
                let replaced = requests.iter().filter_map(|spawn| spawn.details.as_ref()?.replaces);
                self.named_by(me, &Vec::from_iter(replaced));
            }
            Verb::PlanRetry(id) | Verb::Retry { id, .. } => {
                self.named_by(me, &[*id]);
                state.lookup(*id).into_iter().for_each(|agent| self.unfinished_below(agent));
            }
            Verb::Tell(input) => self.key(Index::ROOT, input.key.as_ref()),
            Verb::Send { to, input } => {
                self.named_by(me, &[*to]);
                self.key(me, input.key.as_ref());
                // An operator sends in the name of the receiver's parent.
                if let Some(parent) = state.lookup(*to).and_then(|to| state[to].parent).filter(|&parent| parent != me) {
                    self.key(parent, input.key.as_ref());
                }
            }
            Verb::Cancel(id) | Verb::Status(id) => self.named_by(me, &[*id]),
            Verb::Close(id) => {
                self.named_by(me, &[*id]);
                state.lookup(*id).into_iter().for_each(|agent| self.open_descendants(agent));
            }
            Verb::Finish(_) => self.open_descendants(me),
            Verb::Recv(..) | Verb::NextEnding(_) => self.notices(me, 1),
            Verb::Take(_) => self.notices(me, usize::MAX),
            Verb::List => self.children(me),
            Verb::Wait(wait, _) => self.wait(me, wait),
            Verb::WaitInView(wait, view) => {
                self.wait(me, wait);
                self.unseen(view);
            }
            Verb::NextEndingInView(view) => self.unseen(view),
            _ => {}
        }
    }
}
