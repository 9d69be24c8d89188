//! Blocking calls: when they are over, and what they are given.

use super::{Decider, hosts::Supply};
use crate::{
    Child, Error, Limit, Message, QueueReason, Result, Source, Status, Wait,
    id::RunId,
    lifecycle::{
        Event,
        agent::{InboxItem, Index},
        command::{CallId, Novelty, Receipt, Reply, Selection},
        lead::Saved,
        request::WaitTimeout,
        view::View,
        waiters::{Goal, Waiter},
    },
};

/// The least that is left of a turn's timeout after an outage, so that other workers can hand in their results.
const CATCH_UP_MS: u64 = 2_000;

impl Decider<'_> {
    pub(super) fn wait(&self, me: Index, run: Option<RunId>, wait: Wait, receipt: Receipt) -> Result<Waiter> {
        let agent = &self.state[me];
        let replayed = wait.key.as_ref().and_then(|key| agent.work.as_ref()?.waits.get(key).cloned());
        // If the receipt names the same, it is replayed instead, so that it is used up.
        let replayed = replayed.filter(|by_key| Some(by_key) != self.children_given(me, receipt).as_ref());
        let goal = match (wait.ids, wait.count, replayed) {
            (Some(ids), count, _) => {
                self.chosen(ids.into_iter().map(|id| self.state.child_of(me, id)).collect::<Result<_>>()?, count)
            }
            (None, None, _) => Goal::AllChildren,
            (None, Some(_), Some(given)) => self.chosen(given, Some(0)),
            (None, Some(count), None) => Goal::Unreported(count),
        };
        let (key, receipt) = if matches!(goal, Goal::Unreported(_)) { (wait.key, receipt) } else { (None, None) };
        let heeds_messages = run.is_some() && !wait.ignores_messages;
        let Wait { heeds_asks_after, tells_novelty, only_ended, timeout, .. } = wait;
        let host = self.host.as_ref().filter(|_| run.is_none()).map(|host| host.worker);
        Ok(Waiter {
            heeds_messages,
            heeds_asks_after,
            tells_novelty,
            only_ended,
            host,
            key,
            receipt,
            ..self.waiter(me, run, goal, timeout)
        })
    }

    fn children_given(&self, agent: Index, receipt: Receipt) -> Option<Vec<Index>> {
        Some(self.state[agent].given(receipt)?.iter().filter_map(InboxItem::child).collect())
    }

    fn chosen(&self, mut children: Vec<Index>, count: Option<usize>) -> Goal {
        children.sort_unstable();
        children.dedup();
        let ended = children.iter().filter(|&&child| !self.state[child].is_working()).count();
        Goal::Chosen { needed: count.unwrap_or(usize::MAX).min(children.len()), ended, children }
    }

    pub(super) fn waiter(&self, agent: Index, run: Option<RunId>, goal: Goal, timeout: WaitTimeout) -> Waiter {
        let timeout_ms = match timeout {
            WaitTimeout::Default => Some(self.state.limit(agent, Limit::WaitTimeoutMs)),
            WaitTimeout::Millis(millis) => Some(millis),
            WaitTimeout::Forever => None,
        };
        let least_ms = if run.is_some() { CATCH_UP_MS } else { 0 };
        let until =
            timeout_ms.map(|whole| self.now.plus(whole.saturating_sub(self.env.waited_ms).max(whole.min(least_ms))));
        Waiter {
            agent,
            run,
            since: self.now,
            until,
            goal,
            heeds_messages: false,
            heeds_asks_after: None,
            tells_novelty: false,
            only_ended: false,
            host: None,
            key: None,
            receipt: None,
            view: None,
            leaving: None,
        }
    }

    /// Answers the call if it can be answered now, and parks it if not.
    pub(super) fn block(&mut self, call: CallId, mut waiter: Waiter) -> Result<()> {
        if self.is_over(&waiter) && !self.awaits_late_results(&mut waiter) {
            return self.release(call, waiter);
        }
        if waiter.lends_slot() && self.state[waiter.agent].run.as_ref().is_some_and(|run| run.working_since.is_some()) {
            self.emit(waiter.agent, Event::Blocked {})?;
        }
        self.waiters.insert(call, waiter);
        Ok(())
    }

    pub(super) fn abandon(&mut self, call: CallId) -> Result<()> {
        let Some(waiter) = self.waiters.remove(call) else { return Ok(()) };
        self.answer(call, Ok(Reply::Done));
        if waiter.host.is_some() {
            self.waiters.check(waiter.agent);
        }
        self.unblock(waiter.agent)
    }

    pub(super) fn settle(&mut self) -> Result<()> {
        while let Some(call) = self.waiters.next_to_check() {
            if self.waiters.get(call).is_some_and(|waiter| self.is_over(waiter))
                && let Some(mut waiter) = self.waiters.remove(call)
            {
                if self.awaits_late_results(&mut waiter) {
                    self.waiters.insert(call, waiter)
                } else {
                    self.release(call, waiter)?
                }
            }
        }
        Ok(())
    }

    /// Gives a live turn its slot back once none of its calls is blocked. It does not queue for it, or a wait could
    /// outlast its timeout; nothing else starts until the tree is under its cap again.
    pub(super) fn unblock(&mut self, index: Index) -> Result<()> {
        self.show_gate(index)?;
        let agent = &self.state[index];
        let has_lent =
            agent.status == Status::Running && agent.run.as_ref().is_some_and(|run| run.working_since.is_none());
        if has_lent && self.state.run_id(index).is_some_and(|run| !self.waiters.is_blocking(index, run)) {
            self.emit(index, Event::Unblocked {})?;
        }
        Ok(())
    }

    /// Brings the journal's word on the agent's gate in line with its blocked calls.
    pub(super) fn show_gate(&mut self, index: Index) -> Result<()> {
        let agent = &self.state[index];
        let wait = self.waiters.gate_of(index);
        let gate = wait.map(|wait| wait.gate.clone());
        let limit = wait.and_then(|wait| wait.limit.clone());
        let is_shown = agent.lead().map_or(wait.is_none(), |lead| lead.gate == gate && lead.limit == limit);
        if agent.status != Status::Running || is_shown {
            return Ok(());
        }
        self.emit(index, Event::AtGate { gate, limit })
    }

    fn is_over(&self, waiter: &Waiter) -> bool {
        self.is_met(waiter)
            || waiter.until.is_some_and(|until| until <= self.now)
            || self.is_orphaned(waiter)
            || self.interruption(waiter).is_some()
            || waiter.heeds_asks_after.is_some_and(|known| self.state.has_new_ask_below(waiter.agent, known))
    }

    /// Whether a wait that is over should go on a little, for what its children's runners leave. Only those that had
    /// ended when it was first over count, so that a stream of endings cannot hold it for ever.
    fn awaits_late_results(&self, waiter: &mut Waiter) -> bool {
        let gives_children = matches!(
            waiter.goal,
            Goal::AllChildren | Goal::Unreported(_) | Goal::Chosen { .. } | Goal::Ending | Goal::Group { .. }
        );
        if !gives_children || !self.is_met(waiter) || self.is_orphaned(waiter) {
            return false;
        }
        let state = &*self.state;
        let is_awaited = |child: &Index| {
            let is_chosen = if let Goal::Chosen { children, .. } = &waiter.goal {
                children.binary_search(child).is_ok()
            } else {
                true
            };
            state[*child].parent == Some(waiter.agent) && is_chosen && state.leaving_until(*child).is_some()
        };
        let leaving = waiter.leaving.get_or_insert_with(|| {
            state.runs.iter().chain(&state.workspace_jobs).copied().filter(is_awaited).collect()
        });
        let Some(bound) = leaving.iter().filter_map(|&child| state.leaving_until(child)).max() else { return false };
        let until = waiter.until.map_or(bound, |until| until.min(bound));
        waiter.until = Some(until);
        until > self.now
    }

    fn is_orphaned(&self, waiter: &Waiter) -> bool {
        waiter.run.is_some_and(|run| self.state.running(run).is_none())
    }

    fn is_met(&self, waiter: &Waiter) -> bool {
        let agent = &self.state[waiter.agent];
        match waiter.goal {
            _ if agent.given(waiter.receipt).is_some() => true,
            Goal::Unreported(count) if let Some(view) = &waiter.view => {
                agent.working_children() == 0 || self.unseen_at_rest(view).take(count).count() == count
            }
            Goal::Ending if let Some(view) = &waiter.view => {
                agent.working_children() == 0 || view.unseen(self.state).next().is_some()
            }
            Goal::Unreported(count) if let Some(supply) = self.supply_among_hosts(waiter) => {
                supply.ended.len() >= count || !supply.more_can_come
            }
            Goal::AllChildren => agent.working_children() == 0,
            Goal::Unreported(count) => agent.unreported_children() >= count || agent.working_children() == 0,
            Goal::Chosen { needed, ended, .. } => ended >= needed,
            Goal::Message => self.may_take(waiter) && agent.next_unread().is_some(),
            Goal::Ending => agent.notices().next().is_some() || agent.working_children() == 0,
            Goal::Answer(ref name) => self.open_ask_named(waiter.agent, name).is_none(),
            Goal::Gate(_) => false,
            Goal::Arrival => agent.next_unread().is_some(),
            Goal::Group { ref name, needed, .. } => self
                .group(waiter.agent, name)
                .is_none_or(|group| group.endings.len() >= needed.min(group.members.len())),
            Goal::Settled => !agent.is_working() || agent.reason == Some(QueueReason::Ask),
        }
    }

    /// While an agent's turn is open, its inbox is its runner's alone.
    fn may_take(&self, waiter: &Waiter) -> bool {
        waiter.run.is_some() || !self.state[waiter.agent].is_working()
    }

    fn unseen_at_rest<'a>(&'a self, view: &'a View) -> impl Iterator<Item = Index> + 'a {
        view.unseen(self.state).map(|(_, child)| child).filter(|&child| !self.state[child].is_working())
    }

    /// The newest message that should cut this wait short.
    fn interruption(&self, waiter: &Waiter) -> Option<u64> {
        let start = waiter.run.filter(|_| waiter.heeds_messages)?.start;
        let seen = self.waiters.announced.get(&waiter.agent).map_or(start, |&announced| announced.max(start));
        let concerns = |message: &&Message| match (message.source, &waiter.goal) {
            (Source::Child(id), Goal::Chosen { children, .. }) => {
                self.state.lookup(id).is_some_and(|child| children.binary_search(&child).is_ok())
            }
            _ => true,
        };
        self.state[waiter.agent]
            .inbox
            .iter()
            .rev()
            .take_while(|message| message.id > seen)
            .find(concerns)
            .map(Message::id)
    }

    fn release(&mut self, call: CallId, waiter: Waiter) -> Result<()> {
        if self.is_orphaned(&waiter) {
            self.answer(call, Err(Error::TurnEnded));
            return Ok(());
        }
        let me = waiter.agent;
        let receipt = waiter.receipt;
        let mut reply = match waiter.goal {
            // Another try of the call may have taken something while this one was blocked, so it is looked up only now.
            Goal::Unreported(_) if let Some(given) = self.children_given(me, receipt) => {
                let again = Waiter { goal: self.chosen(given, Some(0)), key: None, receipt: None, ..waiter };
                Reply::Children(self.report(again)?)
            }
            Goal::Message if !self.may_take(&waiter) && self.state[me].given(receipt).is_none() => {
                Reply::Messages(Vec::new())
            }
            Goal::Ending if let Some(view) = &waiter.view => Reply::Children(self.next_ending_in_view(&waiter, view)?),
            Goal::Message => Reply::Messages(self.take(me, waiter.run, 1, receipt)?),
            Goal::Answer(ref name) => Reply::Saved(self.saved(me, name).cloned().unwrap_or(Saved::Answer(None))),
            Goal::Arrival => Reply::Done,
            Goal::Group { ref name, from, .. } => Reply::Children(self.read_group(me, name, from)?),
            Goal::Settled => vec![self.state.detail(me)].into(),
            Goal::Ending => self.next_ending(me, receipt)?.into(),
            _ => Reply::Children(self.report(waiter)?),
        };
        // Whatever is recorded under the receipt by now was just taken or given again, so it is in the reply.
        if let Reply::Children(selection) = &mut reply {
            selection.used_receipt = self.state[me].given(receipt).is_some();
        }
        self.answer(call, Ok(reply));
        self.unblock(me)
    }

    fn next_ending(&mut self, me: Index, receipt: Receipt) -> Result<Vec<Child>> {
        let agent = &self.state[me];
        if let Some(given) = agent.given(receipt) {
            return Ok(given.iter().filter_map(|item| self.state.ended(item)).collect());
        }
        let Some((id, _)) = agent.notices().next() else { return Ok(Vec::new()) };
        let child = self.state.unread(me, id).and_then(|item| self.state.ended(&item));
        self.emit(me, Event::Delivered { messages: vec![id], key: None, receipt })?;
        Ok(child.into_iter().collect())
    }

    fn next_ending_in_view(&mut self, waiter: &Waiter, view: &View) -> Result<Selection> {
        let Some((position, child)) = view.unseen(self.state).next() else { return Ok(Selection::default()) };
        let ending = self.state[child].last.clone().map(|ending| InboxItem::Ending(position, child, ending));
        let children = Vec::from_iter(ending.and_then(|ending| self.state.ended(&ending)));
        if self.may_take(waiter) && self.state[child].unreported {
            self.emit(waiter.agent, Event::Delivered { messages: vec![position], key: None, receipt: None })?;
        }
        Ok(Selection { children, view: Some(view.clone().with([position], self.state)), ..Selection::default() })
    }

    /// The selected children as they stand. The endings among them are delivered.
    fn report(&mut self, waiter: Waiter) -> Result<Selection> {
        let interruption = self.interruption(&waiter).filter(|_| !self.is_met(&waiter));
        if let Some(message) = interruption {
            self.waiters.announced.insert(waiter.agent, message);
        }
        let may_take = self.may_take(&waiter);
        let is_for_any = matches!(waiter.goal, Goal::Unreported(_));
        let supply = if is_for_any { self.supply_among_hosts(&waiter) } else { None };
        let state = &*self.state;
        let agent = &state[waiter.agent];
        let is_unreported = |child: Index| state[child].unreported && !state[child].is_working();
        let (mut selected, more_endings) = match waiter.goal {
            Goal::Chosen { children, .. } => (children, 0),
            Goal::Unreported(count) => {
                let latest = state.unreported_of(waiter.agent);
                let (mut selected, ended): (Vec<Index>, usize) = match &waiter.view {
                    Some(view) => (self.unseen_at_rest(view).take(count).collect(), self.unseen_at_rest(view).count()),
                    None if let Some(Supply { ended, .. }) = supply => {
                        (ended.iter().copied().take(count).collect(), ended.len())
                    }
                    None => (latest.take(count).collect(), agent.unreported_children()),
                };
                if !waiter.only_ended {
                    selected.extend(agent.working_ones());
                }
                selected.sort_unstable();
                (selected, ended.saturating_sub(count))
            }
            _ => (state.all_children(waiter.agent).collect(), 0),
        };
        if waiter.only_ended {
            selected.retain(|&child| !state[child].is_working());
        }
        let show = |&child: &Index| {
            let no_runner = state.awaits_slot(child) && !(self.env.can_run)(&state.profile(child).runner);
            Child { no_runner, ..state.view(child) }
        };
        // Another host's child is shown, and stays news for that one.
        let is_news = |child: Index| is_unreported(child) && (is_for_any || !state[child].is_foreign_to(waiter.host));
        let messages: Vec<u64> = selected.iter().filter(|&&c| is_news(c)).map(|&c| state[c].mark).collect();
        let novelty = waiter.tells_novelty.then(|| {
            let old = selected.iter().filter(|&&child| !state[child].is_working() && !is_news(child));
            let latest = agent
                .family
                .iter()
                .filter(|_| is_for_any && messages.is_empty())
                .flat_map(|family| &family.last_delivered);
            Box::new(Novelty {
                old: old.map(|&child| (state[child].id, state[child].mark)).collect(),
                last_delivered: latest.filter(|&&child| !state[child].is_working()).map(show).collect(),
            })
        });
        let children = selected.iter().map(show).collect();
        let shown = selected.iter().filter(|&&child| !state[child].is_working()).map(|&child| state[child].mark);
        let view = waiter.view.map(|view| view.with(shown, state));
        if may_take && !messages.is_empty() {
            self.emit(waiter.agent, Event::Delivered { messages, key: waiter.key, receipt: waiter.receipt })?;
        }
        let asks = self.state.asks_below(waiter.agent);
        let interrupted = interruption.is_some();
        Ok(Selection { children, interrupted, more_endings, view, asks, novelty, ..Selection::default() })
    }
}
