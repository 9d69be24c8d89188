//! What a wait returns: children, sorted into buckets, with what to do next.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize, ser::SerializeStruct};

use super::{Ending, OpenAsk, QueueReason, Status, StopReason, Workspace, command::Selection};
use crate::{AgentId, Error, Text, Usage, Version, json::is_default, text::listing};

/// One agent as its parent sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Child {
    pub(crate) id: AgentId,
    pub(crate) agent: Text,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) name: Option<Text>,
    pub(crate) status: Status,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) reason: Option<QueueReason>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) no_runner: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) replaced: bool,
    #[serde(flatten, deserialize_with = "whole_or_absent")]
    pub(crate) ending: Option<Ending>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) key: Option<Text>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) version: Option<Version>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) workspace: Option<Box<Workspace>>,
}

/// By itself, a flattened `Option` reads an ending that it cannot parse as no ending.
fn whole_or_absent<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Option<Ending>, D::Error> {
    let fields = serde_json::Map::deserialize(input)?;
    let ending = fields.contains_key("outcome").then(|| serde_json::from_value(fields.into()));
    ending.transpose().map_err(serde::de::Error::custom)
}

impl Child {
    /// Its id.
    pub fn id(&self) -> AgentId {
        self.id
    }

    /// The name of its type.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// Its display name.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The key that it was spawned with.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The Version that it is pinned to. A wait leaves it out.
    pub fn version(&self) -> Option<&Version> {
        self.version.as_ref()
    }

    /// Its worktree, once it has one.
    pub fn workspace(&self) -> Option<&Workspace> {
        self.workspace.as_deref()
    }

    /// Whether a sibling has taken over its task, as after a [retry](crate::Session::retry) of a detached child.
    pub fn is_replaced(&self) -> bool {
        self.replaced
    }

    /// Where it stands.
    pub fn status(&self) -> Status {
        self.status
    }

    /// What it waits for, if it is queued.
    pub fn reason(&self) -> Option<QueueReason> {
        self.reason
    }

    /// How its last turn ended. `None` while it is queued or running.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    /// The output of its ending. A [lean](crate::Session::lean) session gives none in place of a long one.
    pub fn output(&self) -> Option<&str> {
        self.ending()?.output()
    }

    /// The error of its ending.
    pub fn error(&self) -> Option<&str> {
        self.ending()?.error()
    }

    /// The stop reason of its ending.
    pub fn stop_reason(&self) -> Option<StopReason> {
        self.ending().map(Ending::stop_reason)
    }

    /// What its ended turn used.
    pub fn usage(&self) -> Usage {
        self.ending().map(Ending::usage).unwrap_or_default()
    }

    pub(crate) fn check_completed(&self) -> Result<(), Error> {
        let status = self.ending().map_or(self.status, Ending::outcome);
        if status == Status::Completed {
            return Ok(());
        }
        let cause = match self.ending() {
            Some(ending) => ending.error().map_or_else(|| ending.stop_reason.to_string(), String::from),
            None => "wait for it to end".into(),
        };
        Err(Error::ChildFailed { id: self.id, name: self.name().unwrap_or(self.agent()).into(), status, cause })
    }

    /// A closed child counts by its last outcome.
    fn bucket(&self) -> usize {
        match self.ending().map_or(self.status, Ending::outcome) {
            Status::Completed => 0,
            Status::Failed => 1,
            Status::TimedOut => 2,
            Status::Cancelled | Status::Closed => 3,
            Status::Detached => 4,
            Status::Queued | Status::Running => 5,
        }
    }
}

const BUCKETS: [&str; 6] = ["completed", "failed", "timed_out", "cancelled", "detached", "incomplete"];

/// The verdict on a whole selection of children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum OutcomeStatus {
    /// Every one completed.
    Completed,
    /// All have ended, and some did not complete.
    Partial,
    /// Some are still queued or running.
    Incomplete,
}

/// A selection of children, partitioned by what became of them. Each bucket is in spawn order.
///
/// It serializes as `{status, complete, partial, counts, completed, failed, timed_out, cancelled, detached,
/// incomplete, next_actions, summary}`, with `asks` if there are any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// Sorted by bucket.
    children: Vec<Child>,
    counts: [usize; 6],
    pub(crate) interrupted: bool,
    pub(crate) more_endings: usize,
    pub(crate) asks: Vec<OpenAsk>,
}

/// Partitions any list of children, as a wait does.
pub fn summarize(children: impl IntoIterator<Item = Child>) -> Outcome {
    let mut children: Vec<Child> = children.into_iter().collect();
    if !children.is_sorted_by_key(Child::bucket) {
        children.sort_by_key(Child::bucket);
    }
    let mut counts = [0; 6];
    children.iter().for_each(|child| counts[child.bucket()] += 1);
    Outcome { children, counts, interrupted: false, more_endings: 0, asks: Vec::new() }
}

impl From<Selection> for Outcome {
    fn from(Selection { children, interrupted, more_endings, asks, .. }: Selection) -> Self {
        Self { interrupted, more_endings, asks, ..summarize(children) }
    }
}

impl Outcome {
    pub(crate) const ASK_ADVICE: &str = "An agent below waits for a person to answer; see `asks`.";

    /// The verdict.
    pub fn status(&self) -> OutcomeStatus {
        if !self.incomplete().is_empty() {
            OutcomeStatus::Incomplete
        } else if self.completed().len() < self.children.len() {
            OutcomeStatus::Partial
        } else {
            OutcomeStatus::Completed
        }
    }

    /// Whether every selected child completed.
    pub fn is_complete(&self) -> bool {
        self.status() == OutcomeStatus::Completed
    }

    /// Whether a turn's wait returned early because a message arrived for it.
    pub fn was_interrupted(&self) -> bool {
        self.interrupted
    }

    /// The asks that wait for a person anywhere below the agent that waited.
    pub fn asks(&self) -> &[OpenAsk] {
        &self.asks
    }

    /// The children, if every one completed.
    ///
    /// # Errors
    /// [`Error::ChildFailed`] for one that did not, or is still at work.
    pub fn into_result(self) -> Result<Vec<Child>, Error> {
        self.children.iter().try_for_each(Child::check_completed)?;
        Ok(self.children)
    }

    /// All the selected children, bucket by bucket.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    /// Those that succeeded.
    pub fn completed(&self) -> &[Child] {
        self.bucket(0)
    }

    /// Those that returned an error or panicked.
    pub fn failed(&self) -> &[Child] {
        self.bucket(1)
    }

    /// Those that passed their deadline.
    pub fn timed_out(&self) -> &[Child] {
        self.bucket(2)
    }

    /// Those that were cancelled, or closed with work owed.
    pub fn cancelled(&self) -> &[Child] {
        self.bucket(3)
    }

    /// Those that were lost in a crash.
    pub fn detached(&self) -> &[Child] {
        self.bucket(4)
    }

    /// Those still queued or running.
    pub fn incomplete(&self) -> &[Child] {
        self.bucket(5)
    }

    /// Each bucket with its JSON name.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (&'static str, &[Child])> {
        BUCKETS.into_iter().enumerate().map(|(index, name)| (name, self.bucket(index)))
    }

    fn bucket(&self, index: usize) -> &[Child] {
        &self.children[self.counts[..index].iter().sum()..][..self.counts[index]]
    }

    /// The counts in words, such as `38 completed, 1 failed, 1 timed out`.
    pub fn tally(&self) -> String {
        let parts: Vec<String> = self
            .buckets()
            .filter(|(_, children)| !children.is_empty())
            .map(|(name, children)| format!("{} {}", children.len(), name.replace('_', " ")))
            .collect();
        if parts.is_empty() { "No children to report".into() } else { parts.join(", ") }
    }

    /// The counts and what to do next, for a person or a model.
    pub fn summary(&self) -> String {
        std::iter::once(self.tally() + ".").chain(self.next_actions()).collect::<Vec<String>>().join(" ")
    }

    /// What the parent can do about each kind of child that did not complete.
    pub fn next_actions(&self) -> Vec<String> {
        let open = |bucket: &[Child]| bucket.iter().filter(|child| !child.status.is_final()).count();
        let stranded: BTreeSet<&str> = self.incomplete().iter().filter(|c| c.no_runner).map(Child::agent).collect();
        let discarded: usize = self.children.iter().filter_map(Child::ending).map(Ending::discarded).sum();
        let advice = [
            (usize::from(self.interrupted), "A message arrived, so the wait returned early: read it.".into()),
            (
                stranded.len(),
                format!(
                    "No runner is registered here for {}, so those children stay queued: register one, or close them.",
                    listing(&Vec::from_iter(&stranded))
                ),
            ),
            (self.incomplete().len(), format!("Wait again for the {} still at work.", self.incomplete().len())),
            (self.asks.len(), Self::ASK_ADVICE.into()),
            (self.more_endings, format!("Wait again to get {} more that ended.", self.more_endings)),
            (open(self.failed()), "Read each failed child's error, then send it more input or close it.".into()),
            (open(self.timed_out()), "Give each timed-out child a smaller task or a longer timeout.".into()),
            (open(self.cancelled()), "Send a cancelled child more input if its work is still wanted.".into()),
            (self.detached().len(), "A detached child was cut off: check what it did, then spawn a new one.".into()),
            (discarded, format!("Unread input was discarded ({discarded} in all): send again what still matters.")),
        ];
        advice.into_iter().filter(|&(count, _)| count > 0).map(|(_, text)| text).collect()
    }
}

struct Counts<'a>(&'a Outcome);

impl Serialize for Counts<'_> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(BUCKETS.into_iter().zip(self.0.counts))
    }
}

impl Serialize for Outcome {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut fields = out.serialize_struct("Outcome", 12)?;
        fields.serialize_field("status", &self.status())?;
        fields.serialize_field("complete", &self.is_complete())?;
        fields.serialize_field("partial", &!self.is_complete())?;
        fields.serialize_field("counts", &Counts(self))?;
        for (name, children) in self.buckets() {
            fields.serialize_field(name, children)?;
        }
        fields.serialize_field("next_actions", &self.next_actions())?;
        fields.serialize_field("summary", &self.summary())?;
        if !self.asks.is_empty() {
            fields.serialize_field("asks", &self.asks)?;
        }
        fields.end()
    }
}
