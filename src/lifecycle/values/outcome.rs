//! What a wait returns: children, sorted into buckets, with what to do next.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize, ser::SerializeStruct};
use strum::{EnumCount, VariantArray};

use super::{Child, Ending, OpenAsk, QueueReason, Status};
use crate::{Error, text::listing};

/// The buckets of an [`Outcome`], in the order in which it lists them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, EnumCount, VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Bucket {
    Completed,
    Failed,
    TimedOut,
    Cancelled,
    Detached,
    Incomplete,
}

impl Bucket {
    fn of(child: &Child) -> Self {
        match child.counts_as() {
            Status::Completed => Self::Completed,
            Status::Failed => Self::Failed,
            Status::TimedOut => Self::TimedOut,
            Status::Cancelled | Status::Closed => Self::Cancelled,
            Status::Detached => Self::Detached,
            Status::Queued | Status::Running => Self::Incomplete,
        }
    }
}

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
    counts: [usize; Bucket::COUNT],
    pub(crate) interrupted: bool,
    pub(crate) more_endings: usize,
    pub(crate) asks: Vec<OpenAsk>,
}

/// Partitions any list of children, as a wait does.
pub fn summarize(children: impl IntoIterator<Item = Child>) -> Outcome {
    let mut children: Vec<Child> = children.into_iter().collect();
    if !children.is_sorted_by_key(Bucket::of) {
        children.sort_by_key(Bucket::of);
    }
    let mut counts = [0; Bucket::COUNT];
    for child in &children {
        counts[Bucket::of(child) as usize] += 1;
    }
    Outcome { children, counts, interrupted: false, more_endings: 0, asks: Vec::new() }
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
        for child in &self.children {
            child.check_completed()?;
        }
        Ok(self.children)
    }

    /// All the selected children, bucket by bucket.
    pub fn children(&self) -> &[Child] {
        &self.children
    }

    /// Those that succeeded.
    pub fn completed(&self) -> &[Child] {
        self.bucket(Bucket::Completed)
    }

    /// Those that returned an error or panicked.
    pub fn failed(&self) -> &[Child] {
        self.bucket(Bucket::Failed)
    }

    /// Those that passed their deadline.
    pub fn timed_out(&self) -> &[Child] {
        self.bucket(Bucket::TimedOut)
    }

    /// Those that were cancelled, or closed with work owed.
    pub fn cancelled(&self) -> &[Child] {
        self.bucket(Bucket::Cancelled)
    }

    /// Those that were lost in a crash.
    pub fn detached(&self) -> &[Child] {
        self.bucket(Bucket::Detached)
    }

    /// Those still queued or running.
    pub fn incomplete(&self) -> &[Child] {
        self.bucket(Bucket::Incomplete)
    }

    /// Each bucket with its JSON name.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (&'static str, &[Child])> {
        Bucket::VARIANTS.iter().map(|&bucket| (bucket.into(), self.bucket(bucket)))
    }

    fn bucket(&self, bucket: Bucket) -> &[Child] {
        let start: usize = self.counts[..bucket as usize].iter().sum();
        let end = start + self.counts[bucket as usize];
        &self.children[start..end]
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
        let mut sentences = vec![self.tally() + "."];
        sentences.extend(self.next_actions());
        sentences.join(" ")
    }

    /// What the parent can do about each kind of child that did not complete.
    pub fn next_actions(&self) -> Vec<String> {
        let mut actions = Vec::new();
        if self.interrupted {
            actions.push("A message arrived, so the wait returned early: read it.".into());
        }
        let without_runner = self.incomplete().iter().filter(|child| child.no_runner);
        let missing_runners: BTreeSet<&str> = without_runner.map(Child::agent).collect();
        if !missing_runners.is_empty() {
            actions.push(format!(
                "No runner is registered here for {}, so those children stay queued: register one, or close them.",
                listing(&Vec::from_iter(&missing_runners))
            ));
        }
        let blocked = self.incomplete().iter().filter(|child| child.reason() == Some(QueueReason::Blocked)).count();
        if blocked > 0 {
            actions.push(format!(
                "Do not wait for the blocked leads ({blocked}): their code no longer fits what they saved. The diagnostics say what differs."
            ));
        }
        let at_work = self.incomplete().len() - blocked;
        if at_work > 0 {
            actions.push(format!("Wait again for the {at_work} still at work."));
        }
        if !self.asks.is_empty() {
            actions.push(Self::ASK_ADVICE.into());
        }
        if self.more_endings > 0 {
            actions.push(format!("Wait again to get {} more that ended.", self.more_endings));
        }
        if any_takes_input(self.failed()) {
            actions.push("Read each failed child's error, then send it more input or close it.".into());
        }
        if any_takes_input(self.timed_out()) {
            actions.push("Give each timed-out child a smaller task or a longer timeout.".into());
        }
        if any_takes_input(self.cancelled()) {
            actions.push("Send a cancelled child more input if its work is still wanted.".into());
        }
        if !self.detached().is_empty() {
            actions.push("A detached child was cut off: check what it did, then spawn a new one.".into());
        }
        let discarded: usize = self.children.iter().filter_map(Child::ending).map(Ending::discarded).sum();
        if discarded > 0 {
            actions.push(format!("Unread input was discarded ({discarded} in all): send again what still matters."));
        }
        actions
    }
}

fn any_takes_input(children: &[Child]) -> bool {
    children.iter().any(|child| !child.status.is_final())
}

struct Counts<'a>(&'a Outcome);

impl Serialize for Counts<'_> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.buckets().map(|(name, children)| (name, children.len())))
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
