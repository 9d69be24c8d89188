//! What a turn has saved under names, so that a later run of it takes the same path.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    ChildEnding, Index,
    keys::report_fingerprint,
    waits::{SavedWait, Signal, WaitEnd},
};
use crate::{
    AgentId, Message, Text, Usage,
    json::is_default,
    lifecycle::{events::StepFailure, values::saved_name},
};

/// Each run is given a copy, so whatever is larger than a text is shared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Past {
    #[serde(skip_serializing_if = "is_default")]
    pub saved: BTreeMap<Text, Saved>,
    #[serde(skip_serializing_if = "is_default")]
    pub failures: BTreeMap<Text, Arc<Failures>>,
    #[serde(skip_serializing_if = "is_default")]
    pub groups: BTreeMap<Text, Arc<Group>>,
    /// How often the turn has made each report, by the report's [name](Report::name_in).
    #[serde(skip_serializing_if = "is_default")]
    pub reports: BTreeMap<Text, u32>,
    /// What the steps and the loops inside a step have taken, by their names. It is unread again if that step fails.
    #[serde(skip_serializing_if = "is_default")]
    pub borrowed: BTreeMap<Text, Borrowed>,
    /// The names that were saved in format 2. Such a name has no scope, even if it is inside a step.
    #[serde(skip_serializing_if = "is_default")]
    pub unscoped: BTreeSet<Text>,
    /// The name that something was last saved under. A later run that gets there has caught up. Only a lead has one.
    #[serde(skip_serializing_if = "is_default")]
    pub last_saved: Option<Text>,
    /// The position at which a run last returned, or was parked other than for a limit or a mismatch.
    #[serde(skip_serializing_if = "is_default")]
    pub last_left_at: u64,
}

/// What a turn has saved under a name. The first value that is saved under a name stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Saved {
    Step { json: Text, position: u64 },
    Wait(Arc<SavedWait>),
    Loop(Arc<SavedLoop>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Borrowed {
    pub messages: Vec<Message>,
    pub signals: Vec<Signal>,
}

impl Borrowed {
    /// Adds the signal or the message that ended this wait, and says whether there was one.
    pub fn add_what_a_wait_took(&mut self, saved: Option<&Saved>) -> bool {
        let Some(Saved::Wait(wait)) = saved else { return false };
        match &wait.end {
            Some(WaitEnd::Signal(signal)) => self.signals.push(signal.clone()),
            Some(WaitEnd::Message(message)) => self.messages.push(message.clone()),
            _ => return false,
        }
        true
    }
}

/// The tries of one step that have failed, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failures {
    pub tries: Vec<SavedFailure>,
    /// This many tries came before a retry of the turn, and no longer count against the step's policy.
    pub forgiven: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedFailure {
    pub failure: StepFailure,
    pub position: u64,
}

/// A `repeat`, after the last round that it finished.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedLoop {
    pub round: u64,
    /// The loop's state, or after its last round its result.
    pub json: Text,
    pub is_last: bool,
    pub position: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Group {
    pub members: Vec<Member>,
    /// Each member's first ending, in the order in which they came. So a repeated run reads what the first run did.
    pub endings: Vec<ChildEnding>,
    /// The positions of the records that read the group. Each has read all the endings before it.
    pub reads: Vec<u64>,
}

impl Group {
    /// The position of the record that read this ending, if one has.
    pub fn read_of(&self, ending: &ChildEnding) -> Option<u64> {
        self.reads.get(self.reads.partition_point(|&read| read < ending.id)).copied()
    }

    pub fn has_unread_ending(&self) -> bool {
        self.endings.last().is_some_and(|last| self.read_of(last).is_none())
    }

    pub fn id_of(&self, child: Index) -> Option<AgentId> {
        // Members are in spawn order, unless a retry has replaced one.
        let place = self.members.binary_search_by_key(&child, |member| member.index).ok();
        let place = place.or_else(|| self.members.iter().position(|member| member.index == child))?;
        Some(self.members.get(place)?.id)
    }
}

/// A member's key ends with its group, so it is kept here, and not among the tree's keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Member {
    pub index: Index,
    pub id: AgentId,
    pub key: Text,
    /// Tells the same call from another call with the same key.
    pub fingerprint: u64,
}

/// Something that a turn tells others. A lead tells it once, however often the lead is run.
#[derive(Clone, Copy)]
pub(crate) enum Report<'a> {
    Said(&'a str),
    Progress(&'a str),
    Used(Usage),
}

impl Report<'_> {
    /// The same report in the same scope has the same name.
    pub fn name_in(self, scope: &str) -> Text {
        let fingerprint = match self {
            Self::Said(text) => report_fingerprint("said", text),
            Self::Progress(text) => report_fingerprint("progress", text),
            Self::Used(usage) => {
                let counts = [usage.input_tokens(), usage.output_tokens(), usage.calls(), usage.nanodollars()];
                report_fingerprint("used", &format!("{counts:?}"))
            }
        };
        format!("{scope}{fingerprint:x}").into()
    }
}

impl Past {
    pub fn is_of_a_lead(&self) -> bool {
        self.last_saved.is_some()
    }

    /// The positions of the results that a later run is given, if it takes the same path.
    pub fn positions_of_results(&self) -> Vec<u64> {
        // Format 2 did not record when a sleep ended or a group was read.
        if !self.unscoped.is_empty() {
            return Vec::new();
        }
        let mut positions = Vec::new();
        for (_, saved) in self.saved.iter().filter(|(name, _)| self.can_be_reached(name)) {
            positions.extend(match saved {
                Saved::Step { position, .. } => Some(*position),
                Saved::Loop(saved) => Some(saved.position),
                Saved::Wait(saved) if saved.wait.as_ref().is_some_and(|wait| wait.in_place) => None,
                Saved::Wait(saved) => saved.position,
            });
        }
        for (_, failures) in self.failures.iter().filter(|(name, _)| self.can_be_reached(name)) {
            let given = failures.tries.iter().filter(|saved| !saved.failure.will_retry && !saved.failure.dropped);
            positions.extend(given.map(|saved| saved.position));
        }
        for (_, group) in self.groups.iter().filter(|(name, _)| self.can_be_reached(name)) {
            positions.extend(group.endings.iter().filter_map(|ending| group.read_of(ending)));
        }
        positions
    }

    /// The open waits for a message or a signal, and the waits that have taken one which does not yet count as read.
    pub fn waits_that_may_keep_input(&self) -> BTreeSet<Text> {
        let read_until = self.input_is_read_until();
        let mut names = BTreeSet::new();
        for (name, saved) in &self.saved {
            let Saved::Wait(saved) = saved else { continue };
            let may_keep_input = if saved.end.is_none() {
                saved.wait.as_ref().is_some_and(|wait| wait.takes_signals_or_messages())
            } else {
                saved.has_taken_input() && saved.position > Some(read_until)
            };
            if may_keep_input {
                names.insert(name.clone());
            }
        }
        names
    }

    /// What a wait took counts as read once the lead has returned, has parked, or has saved a step or a round.
    fn input_is_read_until(&self) -> u64 {
        let saved_at = self.saved.values().filter_map(|saved| match saved {
            Saved::Step { position, .. } => Some(*position),
            Saved::Loop(saved) => Some(saved.position),
            Saved::Wait(_) => None,
        });
        saved_at.fold(self.last_left_at, u64::max)
    }

    /// No run looks inside a step that has its value, or inside a try that has failed.
    fn can_be_reached(&self, name: &str) -> bool {
        saved_name::outer_names(name).all(|outer| {
            if let Some(Saved::Step { .. }) = self.saved.get(outer) {
                return false;
            }
            let Some(failures) = self.failures.get(outer) else { return true };
            name.starts_with(&saved_name::scope(outer, failures.tries.len() as u64))
        })
    }

    pub fn wait(&self, name: &str) -> Option<&Arc<SavedWait>> {
        if let Saved::Wait(wait) = self.saved.get(name)? { Some(wait) } else { None }
    }
}
