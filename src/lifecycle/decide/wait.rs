//! A wait for children: which children it selects, and what it says of them.

use super::decider::Decider;
use crate::{
    Child, Message, Result, Source, Wait,
    lifecycle::{
        blocked::{ChildrenGoal, Goal, Waiter, Which},
        calls::{Caller, Novelty, Reading, Receipt, Selection},
        state::{Agent, Index},
    },
};

/// The children that a wait gives, in spawn order.
struct Selected {
    children: Vec<Index>,
    /// They were selected as the oldest endings that the reader has not seen.
    are_unseen: bool,
    more_endings: usize,
}

impl Selected {
    /// The children whose endings an earlier try of the call took.
    fn again(mut children: Vec<Index>) -> Self {
        children.sort_unstable();
        children.dedup();
        Self { children, are_unseen: false, more_endings: 0 }
    }
}

/// Whether this wait delivers the child's last ending. Another host's child is only shown, and its ending stays unread
/// for that host, unless the child was selected from this reader's own share.
fn is_news(child: &Agent, waiter: &Waiter, selected: &Selected) -> bool {
    let is_anothers = child.host().zip(waiter.sharing_host()).is_some_and(|(its, asking)| its != asking);
    child.is_ending_unread && (selected.are_unseen || !is_anothers)
}

impl Decider<'_> {
    pub(super) fn waiter_for_children(
        &self,
        agent: Index,
        caller: Caller,
        wait: Wait,
        reading: Reading,
    ) -> Result<Waiter> {
        let which = self.which_children(agent, &wait, reading.receipt())?;
        // Any other wait gives the same children again by itself, so it needs no key and no receipt.
        let takes_unseen = matches!(which, Which::Unseen(_));
        let goal = ChildrenGoal {
            which,
            key: if takes_unseen { wait.key } else { None },
            heeds_messages: !wait.ignores_messages,
            heeds_asks_after: wait.heeds_asks_after,
            tells_novelty: wait.tells_novelty,
            only_ended: wait.only_ended,
        };
        let mut waiter = self.waiter(agent, caller, Goal::Children(goal), wait.timeout).reading_by(reading);
        if !takes_unseen {
            waiter.receipt = None;
        }
        Ok(waiter)
    }

    fn which_children(&self, agent: Index, wait: &Wait, receipt: Receipt) -> Result<Which> {
        if let Some(ids) = &wait.ids {
            let children = ids.iter().map(|&id| self.state.child_of(agent, id)).collect::<Result<_>>()?;
            return Ok(self.chosen(children, wait.count));
        }
        let Some(count) = wait.count else { return Ok(Which::All) };
        if let Some(key) = &wait.key
            && let Some(turn) = &self.state[agent].open_turn
            && let Some(under_key) = turn.children_by_wait_key.get(key)
        {
            // If the receipt names the same delivery, the wait goes by the receipt, so that the receipt is used up.
            let under_receipt = self.children_delivered_under(agent, receipt);
            if under_receipt.as_ref() != Some(under_key) {
                return Ok(self.chosen(under_key.clone(), Some(0)));
            }
        }
        Ok(Which::Unseen(count))
    }

    /// With no count, all the children are needed.
    fn chosen(&self, mut children: Vec<Index>, count: Option<usize>) -> Which {
        children.sort_unstable();
        children.dedup();
        let needed = count.unwrap_or(children.len()).min(children.len());
        let ended = children.iter().filter(|&&child| !self.state[child].is_working()).count();
        Which::Chosen { children, needed, ended }
    }

    pub(super) fn has_enough_endings(&self, waiter: &Waiter, goal: &ChildrenGoal) -> bool {
        match goal.which {
            Which::All => self.state[waiter.agent].working_child_count() == 0,
            Which::Chosen { needed, ended, .. } => ended >= needed,
            Which::Unseen(count) => {
                let unseen = self.unseen(waiter);
                !unseen.more_can_come || unseen.has_at_least(count)
            }
        }
    }

    /// Whether a message or an ask ends the wait before its goal is met.
    pub(super) fn is_cut_short(&self, waiter: &Waiter) -> bool {
        let Goal::Children(goal) = &waiter.goal else { return false };
        let has_new_ask = goal.heeds_asks_after.is_some_and(|known| self.state.has_new_ask_below(waiter.agent, known));
        has_new_ask || self.interrupting_message(waiter, goal).is_some()
    }

    /// The id of the newest message that should cut a turn's wait short.
    fn interrupting_message(&self, waiter: &Waiter, goal: &ChildrenGoal) -> Option<u64> {
        let run = waiter.run_id()?;
        if !goal.heeds_messages {
            return None;
        }
        let announced = self.waiters.announced.get(&waiter.agent).copied().unwrap_or_default();
        let known_through = announced.max(run.start);
        let concerns_the_wait = |message: &&Message| match message.source {
            Source::Child(sender) if waiter.chosen_children().is_some() => {
                self.state.lookup(sender).is_some_and(|child| waiter.may_select(child))
            }
            _ => true,
        };
        let newest_first = self.state[waiter.agent].messages.iter().rev();
        newest_first.take_while(|message| message.id > known_through).find(concerns_the_wait).map(Message::id)
    }

    /// The selected children as they stand. The endings among them are delivered.
    pub(super) fn select_children(&mut self, waiter: &Waiter, goal: &ChildrenGoal) -> Result<Selection> {
        let interrupted = self.announce_interruption(waiter, goal);

        // Another try of the call may have taken endings while this try was blocked, so they are looked up only now.
        let delivered_before = self.children_delivered_under(waiter.agent, waiter.receipt);
        // A receipt and a key name the first delivery alone. A repeat may deliver more, if a child has ended again.
        let key = if delivered_before.is_none() { goal.key.clone() } else { None };
        let receipt = if delivered_before.is_none() { waiter.receipt } else { None };
        let mut selected = match delivered_before {
            Some(children) => Selected::again(children),
            None => self.select(waiter, goal),
        };
        if goal.only_ended {
            selected.children.retain(|&child| !self.state[child].is_working());
        }

        let children = selected.children.iter().map(|&child| self.show_in_wait(child)).collect();
        let novelty = goal.tells_novelty.then(|| Box::new(self.novelty(waiter, &selected)));
        let seen = self.cursor_after(waiter, self.ended(&selected).map(|child| child.status_position));
        let news = self.ended(&selected).filter(|child| is_news(child, waiter, &selected));
        self.consume_endings(waiter, news.map(|child| child.status_position).collect(), key, receipt)?;
        Ok(Selection {
            children,
            interrupted,
            more_endings: selected.more_endings,
            seen,
            asks: self.state.asks_below(waiter.agent),
            novelty,
            used_receipt: false,
            read_at: Vec::new(),
        })
    }

    /// Whether a message has cut the wait short. That message cuts no later wait short.
    fn announce_interruption(&mut self, waiter: &Waiter, goal: &ChildrenGoal) -> bool {
        let Some(message) = self.interrupting_message(waiter, goal) else { return false };
        if self.is_met(waiter) {
            return false;
        }
        self.waiters.announced.insert(waiter.agent, message);
        true
    }

    /// The selected children that are at rest.
    fn ended<'a>(&'a self, selected: &'a Selected) -> impl Iterator<Item = &'a Agent> {
        selected.children.iter().map(|&child| &self.state[child]).filter(|child| !child.is_working())
    }

    fn novelty(&self, waiter: &Waiter, selected: &Selected) -> Novelty {
        let old = self.ended(selected).filter(|child| !is_news(child, waiter, selected));
        let has_news = self.ended(selected).any(|child| is_news(child, waiter, selected));
        Novelty {
            old: old.map(|child| (child.id, child.status_position)).collect(),
            last_delivered: if selected.are_unseen && !has_news {
                self.last_delivered(waiter.agent)
            } else {
                Vec::new()
            },
        }
    }

    fn select(&self, waiter: &Waiter, goal: &ChildrenGoal) -> Selected {
        let children = match &goal.which {
            Which::All => self.state.all_children(waiter.agent).collect(),
            Which::Chosen { children, .. } => children.clone(),
            Which::Unseen(count) => {
                let unseen = self.unseen(waiter);
                let mut children = unseen.oldest(*count);
                if !goal.only_ended {
                    children.extend(self.state[waiter.agent].working_children());
                }
                children.sort_unstable();
                return Selected { children, are_unseen: true, more_endings: unseen.count().saturating_sub(*count) };
            }
        };
        Selected { children, are_unseen: false, more_endings: 0 }
    }

    fn show_in_wait(&self, child: Index) -> Child {
        let no_runner = self.state.awaits_slot(child) && !(self.env.can_run)(&self.state.profile(child).runner);
        Child { no_runner, ..self.state.show_without_version(child) }
    }

    fn last_delivered(&self, parent: Index) -> Vec<Child> {
        let Some(family) = self.state[parent].family() else { return Vec::new() };
        let at_rest = family.deliveries.latest_children().filter(|&child| !self.state[child].is_working());
        at_rest.map(|child| self.show_in_wait(child)).collect()
    }
}
