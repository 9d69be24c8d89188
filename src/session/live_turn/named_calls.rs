//! How far one run has come through the calls that its turn saves under names.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::{
    StopReason, Text, Usage,
    lifecycle::{Past, Verb, saved_name},
};

pub(crate) struct NamedCalls(Mutex<CallsOfRun>);

#[derive(Default)]
struct CallsOfRun {
    names: BTreeMap<Text, NameUse>,
    /// The run has got as far as the runs before it.
    has_caught_up: bool,
    /// The failures that the lead has been given, and has not gone on from with another named call.
    fresh_failures: Vec<Text>,
    /// The last result that the lead was given, if that was a failure.
    last_failure: Option<Text>,
    /// The failures that the lead has answered with another named call, such as a refund. They stand for good.
    acted_on: BTreeSet<Text>,
    /// The groups that a spent budget has refused. Their error does not name them, as a step's does.
    refused: BTreeSet<Text>,
    /// The failures that have not reached the lead. A step beside them may end the run first.
    unseen_failures: BTreeSet<Text>,
    /// The calls that record the waits and the steps which the lead has dropped, until it is known to go on without them.
    dropped: Vec<Verb>,
    /// The waits of earlier runs that this run has not come to, and that may keep a message or a signal from the lead.
    unreached_waits: BTreeSet<Text>,
    /// How many tries of steps are under way.
    tries_under_way: usize,
    /// The run has recorded some usage.
    has_paid: bool,
    /// How many of each report of the earlier runs this run has made again.
    repeated_reports: HashMap<Text, u32>,
    /// What each step has used, until that is committed. The inner key is the scope in which it was recorded.
    usage: BTreeMap<Text, BTreeMap<String, Usage>>,
    /// Only a replay keeps this.
    reached: Option<Box<Reached>>,
}

/// The default is a name that is free, and has never been used.
#[derive(Clone, Copy, Default)]
pub(crate) struct NameUse {
    is_taken: bool,
    pub failed_tries: usize,
    /// How many waits of this name were dropped, or have had their signal.
    pub earlier_waits: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CallKind {
    Step,
    Other,
}

/// The named calls that a replay has come to.
#[derive(Clone, Default)]
pub(crate) struct Reached {
    pub all: BTreeSet<Text>,
    pub steps: Vec<Text>,
    /// The calls for which the history has nothing. They never return.
    pub new: Vec<Text>,
}

impl NamedCalls {
    pub fn new(past: Option<&Past>) -> Self {
        let unreached_waits = past.map(Past::waits_that_may_keep_input).unwrap_or_default();
        Self(Mutex::new(CallsOfRun { unreached_waits, ..CallsOfRun::default() }))
    }
}

/// Names.
impl NamedCalls {
    /// Takes the name, and gives how it has been used. Gives `None` if the name is taken.
    pub fn take(&self, name: &Text) -> Option<NameUse> {
        let mut calls = self.0.lock();
        let name_use = calls.names.entry(name.clone()).or_default();
        let was_taken = std::mem::replace(&mut name_use.is_taken, true);
        if was_taken { None } else { Some(*name_use) }
    }

    pub fn free(&self, name: &Text, name_use: NameUse) {
        self.0.lock().names.insert(name.clone(), NameUse { is_taken: false, ..name_use });
    }

    pub fn is_taken(&self, name: &str) -> bool {
        self.0.lock().names.get(name).is_some_and(|name_use| name_use.is_taken)
    }

    /// About how many calls the next run would have to repeat.
    pub fn count(&self) -> usize {
        self.0.lock().names.len()
    }

    /// Forgets all that was inside a step or a round which now has its value.
    pub fn leave(&self, outer: &str) {
        let mut calls = self.0.lock();
        saved_name::remove_inside(&mut calls.names, outer);
        calls.fresh_failures.retain(|name| !saved_name::is_inside(name, outer));
        calls.unseen_failures.retain(|name| !saved_name::is_inside(name, outer));
        calls.refused.retain(|name| !saved_name::is_inside(name, outer));
        calls.acted_on.retain(|name| !saved_name::is_inside(name, outer));
    }
}

/// Where the run is in its turn's past.
impl NamedCalls {
    /// Notes that a call has begun, so that the lead has gone on from the failures before it.
    pub fn begin(&self, name: &Text, kind: CallKind, past: Option<&Past>) {
        let mut calls = self.0.lock();
        calls.fresh_failures.clear();
        // A call inside another step or round runs beside the failure, and knows nothing of it.
        if let Some(failure) = calls.last_failure.take_if(|failure| saved_name::has_in_its_scope(name, failure)) {
            calls.acted_on.insert(failure);
        }
        calls.unseen_failures.remove(name);
        calls.refused.remove(name);
        drop(calls);
        self.come_to(name, kind, past);
    }

    /// Notes that the run has got as far as this call, even if it drops the call unpolled.
    pub fn come_to(&self, name: &Text, kind: CallKind, past: Option<&Past>) {
        let mut calls = self.0.lock();
        if past.is_some_and(|past| past.last_saved.as_ref() == Some(name)) {
            calls.has_caught_up = true;
        }
        calls.unreached_waits.remove(name);
        if let Some(reached) = &mut calls.reached {
            reached.all.insert(name.clone());
            if kind == CallKind::Step {
                reached.steps.push(name.clone());
            }
        }
    }

    /// Notes that the call is about to do what no earlier run has saved. False if it must not, since this is a replay.
    pub fn may_do_new_work(&self, name: &Text) -> bool {
        let mut calls = self.0.lock();
        calls.has_caught_up = true;
        let Some(reached) = &mut calls.reached else { return true };
        reached.new.push(name.clone());
        false
    }

    pub fn catch_up(&self) {
        self.0.lock().has_caught_up = true;
    }

    pub fn has_caught_up(&self) -> bool {
        self.0.lock().has_caught_up
    }

    /// Whether an earlier run made the report of this name, for a time that this run has not yet matched.
    pub fn is_repeat(&self, report: Text, past: &Past) -> bool {
        let Some(&made_before) = past.reports.get(&report) else { return false };
        let mut calls = self.0.lock();
        let repeated = calls.repeated_reports.entry(report).or_default();
        *repeated = repeated.saturating_add(1);
        *repeated <= made_before
    }

    pub fn make_a_replay(&self) {
        self.0.lock().reached = Some(Box::default());
    }

    pub fn reached(&self) -> Reached {
        self.0.lock().reached.as_deref().cloned().unwrap_or_default()
    }
}

/// What the journal has yet to be told.
impl NamedCalls {
    pub fn note_unseen_failure(&self, step: &Text) {
        self.0.lock().unseen_failures.insert(step.clone());
    }

    pub fn note_refusal(&self, group: &Text) {
        let mut calls = self.0.lock();
        calls.acted_on.remove(group);
        calls.refused.insert(group.clone());
        calls.unseen_failures.insert(group.clone());
    }

    /// Notes that the lead is given this failure.
    pub fn note_failure(&self, name: &Text) {
        let mut calls = self.0.lock();
        calls.unseen_failures.remove(name);
        calls.acted_on.remove(name);
        calls.fresh_failures.push(name.clone());
        calls.last_failure = Some(name.clone());
    }

    /// Notes that the lead is given a result. Whatever call begins next follows from that, and not from an earlier failure.
    pub fn note_result(&self) {
        self.0.lock().last_failure = None;
    }

    /// Gives the failures that the lead has built nothing on, each once, for a run or a try that is over.
    ///
    /// `inside` is the step whose try it is. `causes` are the steps whose errors it failed with, and `reason` is why it failed.
    pub fn take_fresh_failures(
        &self,
        inside: Option<&str>,
        mut causes: Vec<Text>,
        reason: Option<StopReason>,
    ) -> Vec<Text> {
        let is_meant = |name: &Text| inside.is_none_or(|outer| saved_name::is_inside(name, outer));
        let mut calls = self.0.lock();
        if reason == Some(StopReason::BudgetExhausted) {
            causes.extend(calls.refused.extract_if(.., is_meant));
        }
        let mut names = causes;
        names.retain(|name| !calls.acted_on.contains(name));
        names.extend(calls.fresh_failures.extract_if(.., |name| is_meant(name)));
        names.extend(calls.unseen_failures.extract_if(.., is_meant));
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn note_dropped(&self, verb: Verb) {
        self.0.lock().dropped.push(verb);
    }

    /// Gives the waits that the lead has gone on without, each once, as after a deploy that removes or renames one.
    ///
    /// `inside` is the step or the loop whose try or round is over. `None` means the whole run.
    pub fn take_unreached_waits(&self, inside: Option<&str>) -> Vec<Text> {
        let is_meant = |name: &Text| inside.is_none_or(|outer| saved_name::is_inside(name, outer));
        self.0.lock().unreached_waits.extract_if(.., is_meant).collect()
    }

    /// Counts the unreached waits as dropped, so that what they took is unread again.
    pub fn drop_unreached_waits(&self, inside: Option<&str>) {
        for name in self.take_unreached_waits(inside) {
            self.note_dropped(Verb::DropWait(name));
        }
    }

    pub fn take_dropped(&self) -> Vec<Verb> {
        let mut calls = self.0.lock();
        let dropped = std::mem::take(&mut calls.dropped);
        for verb in &dropped {
            if let Verb::DropWait(name) = verb {
                calls.unseen_failures.remove(name);
            }
        }
        dropped
    }

    pub fn begin_try(&self) {
        self.0.lock().tries_under_way += 1;
    }

    pub fn end_try(&self) {
        self.0.lock().tries_under_way -= 1;
    }

    pub fn has_a_try_under_way(&self) -> bool {
        self.0.lock().tries_under_way > 0
    }

    /// Whoever pays for something new is not repeating an earlier run.
    pub fn note_payment(&self) {
        let mut calls = self.0.lock();
        calls.has_paid = true;
        calls.has_caught_up = true;
    }

    pub fn has_paid(&self) -> bool {
        self.0.lock().has_paid
    }

    /// `scope` is that of the step's try, or of a round inside the try.
    pub fn add_usage(&self, step: &Text, scope: &str, usage: Usage) {
        *self.0.lock().usage.entry(step.clone()).or_default().entry(scope.into()).or_default() += usage;
    }

    /// Keeps usage whose commit has failed. It now belongs to the step as a whole, and to no round.
    pub fn put_usage_back(&self, step: &Text, usage: Usage) {
        self.add_usage(step, "", usage);
    }

    pub fn take_usage(&self, step: &str) -> Usage {
        let by_scope = self.0.lock().usage.remove(step).unwrap_or_default();
        total(by_scope.into_values())
    }

    /// The part of a step's usage that was recorded in the round with this scope.
    pub fn take_usage_of_round(&self, step: &str, round: &str) -> Usage {
        let mut calls = self.0.lock();
        let Some(by_scope) = calls.usage.get_mut(step) else { return Usage::default() };
        total(by_scope.extract_if(.., |scope, _| scope.starts_with(round)).map(|(_, usage)| usage))
    }

    /// What the steps had used that never got their value.
    pub fn take_all_usage(&self) -> Usage {
        let by_step = std::mem::take(&mut self.0.lock().usage);
        total(by_step.into_values().flat_map(BTreeMap::into_values))
    }
}

fn total(parts: impl Iterator<Item = Usage>) -> Usage {
    parts.fold(Usage::default(), |sum, usage| sum + usage)
}
