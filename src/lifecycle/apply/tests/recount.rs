//! Counts everything anew from the agents, to check what the state keeps up record by record.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    iter::successors,
};

use crate::{
    Limit, QueueReason, Status, Usage,
    lifecycle::{
        state::{Agent, Index, StatusCounts, TreeState},
        values::Origin,
    },
};

fn assert_counts(kept: StatusCounts, statuses: &[Status]) {
    assert_eq!(kept.counts().count(), Status::ALL.len());
    for (status, count) in kept.counts() {
        assert_eq!(count, statuses.iter().filter(|&&other| other == status).count(), "{status}");
        assert_eq!(kept.has(status), count > 0, "{status}");
    }
}

fn works(agent: &Agent) -> bool {
    matches!(agent.status, Status::Queued | Status::Running)
}

fn rests_unread(agent: &Agent) -> bool {
    !works(agent) && agent.is_ending_unread
}

fn is_in_queue(agent: &Agent) -> bool {
    agent.reason == Some(QueueReason::Slot) && agent.run.is_none()
}

impl TreeState {
    /// Every part must be loaded.
    pub(crate) fn assert_totals_match_agents(&self) {
        let all: Vec<Index> = (0..self.agents.count()).map(Index).collect();
        assert_eq!(self.indexes().collect::<Vec<_>>(), all);
        self.assert_counters(&all);
        self.assert_indexes(&all);
        self.assert_next_to_start(&all);
        for &parent in &all {
            if self[parent].family.is_some() {
                self.assert_family(parent, &all);
            }
        }
    }

    fn those(&self, agents: &[Index], test: impl Fn(&Agent) -> bool) -> BTreeSet<Index> {
        agents.iter().copied().filter(|&agent| test(&self[agent])).collect()
    }

    fn assert_counters(&self, all: &[Index]) {
        let count = |test: fn(&Agent) -> bool| self.those(all, test).len();
        assert_eq!(self.working_agents, count(works));
        assert_eq!(self.is_at_rest(), count(works) == 0);
        assert_eq!(
            self.startable_agents,
            count(|it| matches!(it.reason, Some(QueueReason::Slot | QueueReason::Retry | QueueReason::After))
                && !it.wakes_for_free())
        );
        assert_eq!(self.open_agents, count(|it| it.parent.is_some() && !it.status.is_final()));
        assert_eq!(self.slots_taken, count(|it| it.runner().is_some_and(|run| run.working_since.is_some())));
        assert_eq!(self.agents_with_unread_ending, count(rests_unread));
        let messages = all.iter().flat_map(|&agent| &self[agent].messages);
        assert_eq!(self.unread_bytes, messages.map(|message| message.text.len() as u64).sum::<u64>());
        assert_eq!(self.usage(), all.iter().fold(Usage::default(), |sum, &agent| sum + self[agent].usage()));

        let tasks = self.those(all, |it| it.parent == Some(Index::ROOT) && !works(it) && !it.is_replaced());
        let endings = tasks.iter().filter_map(|&child| self[child].last_ending.as_ref());
        assert_counts(self.root_outcomes, &endings.map(|ending| ending.outcome).collect::<Vec<_>>());
    }

    fn assert_indexes(&self, all: &[Index]) {
        assert_eq!(self.runs, self.those(all, |it| it.run.is_some()));
        let dependents = self.those(all, Agent::depends_on_siblings).into_iter();
        let pairs = dependents.flat_map(|it| self[it].predecessors().iter().map(move |&earlier| (earlier, it)));
        assert_eq!(self.dependents, pairs.collect());
        assert_eq!(self.blocked, self.those(all, |it| it.reason == Some(QueueReason::Blocked)));
        assert_eq!(self.workspace_jobs, self.those(all, |it| it.workspace_job().is_some()));
        let mut hosts = BTreeMap::new();
        let mut timers = BTreeSet::new();
        let mut closable = BTreeMap::new();
        let mut asks = BTreeSet::new();
        for &index in all {
            let agent = &self[index];
            let is_awaited = works(agent) || agent.is_ending_unread;
            if is_awaited && let Some(host) = agent.host() {
                *hosts.entry(host).or_insert(0) += 1;
            }
            let of_waits = agent.waits().iter().filter_map(|wait| wait.until);
            if let Some(due) = of_waits.chain(self.deadline(index)).chain(agent.wake_at()).min() {
                timers.insert((due, index));
            }
            let is_needed = is_awaited || self.runs.contains(&index) || self.workspace_jobs.contains(&index);
            let is_open = index != Index::ROOT && !agent.status.is_final();
            if is_open && !is_needed && self.limits.named(Limit::KeepEnded).is_some() {
                closable.insert(agent.status_position, index);
            }
            asks.extend(agent.waits().iter().filter_map(|wait| wait.ask_id()));
        }
        assert_eq!(self.hosts, hosts);
        assert_eq!(self.timers, timers);
        assert_eq!(self.closable, closable);
        assert_eq!(self.ask_ids().collect::<BTreeSet<_>>(), asks);
    }

    fn assert_next_to_start(&self, all: &[Index]) {
        let mut could_start = self.those(all, is_in_queue);
        could_start.retain(|&agent| {
            let parent = self[agent].parent;
            let running_siblings = self.runs.iter().filter(|&&other| self[other].parent == parent).count();
            (running_siblings as u64) < self.max_running(parent)
        });
        let first = could_start.iter().min_by_key(|&&it| (Reverse(self[it].priority()), self[it].status_position));
        assert_eq!(self.ready.next(|_| true), first.copied());
        assert_eq!(self.ready.next(|_| false), None);
        let names: BTreeSet<_> = could_start.iter().map(|&agent| self.queue_name(agent)).collect();
        assert_eq!(self.ready.queue_names().cloned().collect::<BTreeSet<_>>(), names);
    }

    fn assert_family(&self, parent: Index, all: &[Index]) {
        let family = self[parent].family().unwrap();
        let children = Vec::from_iter(self.those(all, |it| it.parent == Some(parent)));
        let below = self.those(all, |it| successors(it.parent, |&up| self[up].parent).any(|up| up == parent));
        assert_counts(family.children, &children.iter().map(|&it| self[it].status).collect::<Vec<_>>());
        assert_counts(family.descendants, &below.iter().map(|&it| self[it].status).collect::<Vec<_>>());
        assert_eq!(family.usage, below.iter().fold(Usage::default(), |sum, &agent| sum + self[agent].usage()));
        assert_eq!(self[parent].child_count(), children.len());
        assert_eq!(self[parent].has_children(), !children.is_empty());
        assert_eq!(self[parent].has_open_descendants(), below.iter().any(|&it| !self[it].status.is_final()));

        let working = self.those(&children, works);
        assert_eq!(self[parent].working_children().collect::<BTreeSet<_>>(), working);
        let composed = working.iter().filter(|&&child| self.profile(child).origin == Origin::Composed);
        assert_eq!(family.composed_working, composed.count());
        assert_eq!(family.queue.slots_lent, self.those(&children, |it| it.waits_for_person()).len());
        assert_eq!(family.queue.slots_taken, self.those(&children, |it| it.run.is_some()).len());
        assert_eq!(family.queue.waiting(), self.those(&children, is_in_queue).len());

        let mut unread = Vec::from_iter(self.those(&children, rests_unread));
        unread.sort_by_key(|&child| self[child].status_position);
        assert_eq!(family.children_with_unread_ending, unread.len());
        assert_eq!(self.children_with_unread_ending(parent).collect::<Vec<_>>(), unread);

        let mut parts: Vec<u32> = children.iter().map(|child| child.part()).collect();
        parts.dedup();
        assert_eq!(self.parts_with_children(parent).collect::<Vec<_>>(), parts);
        assert!(family.parts.is_sorted_by(|one, next| one.end < next.start), "neighbouring parts share a range");
    }
}
