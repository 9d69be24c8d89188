//! What a journal holds. The serde names here are the stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::parts::{Reads, StepFailure, WaitCases, WokenBy};
use crate::{
    AgentId, AgentSpec, Labels, Limits, Text, Timestamp, TurnId, Usage, Version, WorkerId,
    json::is_default,
    lifecycle::values::{
        Activity, Ask, AskId, Check, Checkout, Ending, LimitWait, Merged, Origin, QueueReason, SpawnDetails, Workspace,
    },
};

/// Something that happened to an agent.
///
/// A message is named by the [position](super::Record::position) of the record that brought it: a `Spawned`, `Sent`,
/// `Received`, `Answered` or `SentBack`, or a child's `Ended` or `Closed` with an ending.
///
/// A lead's wait begins with an `Asked` if it has an ask, a `TimerSet` if it has only a time, and otherwise an `Awaited`.
/// A `scope` names the step or the round that a report was made in. A `trace` is the sender's W3C `traceparent`.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum Event {
    /// The root was created, with its spec if it has a runner. It starts idle, as `completed`.
    #[non_exhaustive]
    Opened {
        name: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        version: Option<Version>,
        #[serde(default, skip_serializing_if = "is_default")]
        spec: Option<Arc<AgentSpec>>,
    },
    /// The tree's limits were set.
    #[non_exhaustive]
    Configured { limits: Limits },
    /// A Version was stored, before its first use in the tree.
    #[non_exhaustive]
    Pinned { version: Version, spec: Arc<AgentSpec> },
    /// The agent was created, `queued`, with its task in its inbox.
    #[non_exhaustive]
    Spawned {
        version: Version,
        input: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        name: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        key: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        timeout_ms: Option<u64>,
        #[serde(default, skip_serializing_if = "is_default")]
        origin: Origin,
        #[serde(default, skip_serializing_if = "is_default")]
        details: Option<Box<SpawnDetails>>,
    },
    /// Its parent sent it a message. `timeout_ms` replaces the timeout of turns that have not started.
    #[serde(rename = "agent.subagent.message.send")]
    #[strum(serialize = "agent.subagent.message.send")]
    #[non_exhaustive]
    Sent {
        text: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        key: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        timeout_ms: Option<u64>,
        #[serde(default, skip_serializing_if = "is_default")]
        trace: Option<Text>,
    },
    /// A child, or with no `from` a person, sent it a message.
    #[non_exhaustive]
    Received {
        text: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        from: Option<AgentId>,
        #[serde(default, skip_serializing_if = "is_default")]
        key: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        trace: Option<Text>,
    },
    /// Its runner returned, and its turn stays open until a message, an ending or an answer wakes it.
    #[non_exhaustive]
    Suspended { reason: QueueReason, output: Text },
    /// It joined the queue for a slot.
    #[non_exhaustive]
    Queued {},
    /// Its runner met a transient error, and it will be tried again at `until`.
    #[non_exhaustive]
    Retrying { error: Text, until: Timestamp },
    /// Its runner was lost, and it joined the queue again. Only a crash spends an attempt; a shutdown does not.
    #[non_exhaustive]
    Interrupted { crashed: bool },
    /// Its runner started on `worker`, and took this message. A repeat takes none: it has the same input again.
    #[non_exhaustive]
    Started {
        turn_id: TurnId,
        worker: WorkerId,
        #[serde(default, skip_serializing_if = "is_default")]
        took: Option<u64>,
    },
    /// Its running turn took these messages as more input. `receipt` names the call, in case its answer is lost.
    #[non_exhaustive]
    Took {
        messages: Vec<u64>,
        #[serde(default, skip_serializing_if = "is_default")]
        receipt: Option<u64>,
    },
    /// It got these messages or endings as the answer to a call. `key` names a wait that may be replayed, and `group`
    /// the group that was read.
    #[non_exhaustive]
    Delivered {
        messages: Vec<u64>,
        #[serde(default, skip_serializing_if = "is_default")]
        group: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        key: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        receipt: Option<u64>,
    },
    /// Its turn blocked in a wait, and lent its slot.
    #[non_exhaustive]
    Blocked {},
    /// Its turn's last wait returned, and it took its slot back.
    #[non_exhaustive]
    Unblocked {},
    /// It said something before the end of its turn.
    #[non_exhaustive]
    Said {
        text: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        scope: Option<Text>,
    },
    /// It reported progress.
    #[non_exhaustive]
    Progressed {
        text: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        scope: Option<Text>,
    },
    /// Its runner saved this JSON for later attempts and turns.
    #[non_exhaustive]
    Noted { json: Text },
    /// The model runner added this entry to its conversation.
    #[non_exhaustive]
    Transcribed { json: Text },
    /// It used a model.
    #[non_exhaustive]
    Used {
        usage: Box<Usage>,
        #[serde(default, skip_serializing_if = "is_default")]
        scope: Option<Text>,
    },
    /// It asked a person. The ask's id is this record's position. The answer is saved under `name`, or else is a
    /// message. An ask `in_place` ends with its run. At `until` it is refused. `or` is what else can end the wait.
    #[non_exhaustive]
    Asked {
        ask: Box<Ask>,
        #[serde(default, skip_serializing_if = "is_default")]
        name: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        in_place: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        until: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "is_default")]
        or: Option<Box<WaitCases>>,
    },
    /// A person answered, with this JSON, which is a message. It is `null` if the ask ran out of time.
    #[non_exhaustive]
    Answered {
        ask: AskId,
        json: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        why: Option<Text>,
    },
    /// Its turn ended. `stopping` says that a runner of the agent still exists, and has been asked to stop.
    #[non_exhaustive]
    Ended {
        ending: Ending,
        #[serde(default, skip_serializing_if = "is_default")]
        stopping: bool,
    },
    /// The runner of a turn that had already ended is gone. `killed` says that it outlasted its grace period.
    #[non_exhaustive]
    Stopped {
        #[serde(default, skip_serializing_if = "is_default")]
        killed: bool,
    },
    /// It was closed. If it was queued, its turn has this ending.
    #[non_exhaustive]
    Closed {
        #[serde(default, skip_serializing_if = "is_default")]
        ending: Option<Ending>,
    },
    /// The store held its runner up for this long, which does not count against its default deadline.
    #[non_exhaustive]
    Stalled { ms: u64 },
    /// A worker could not tell whether some of its calls had reached the store. Those below `token` are now void.
    #[non_exhaustive]
    Fenced { worker: WorkerId, token: u64 },
    /// The root's labels are now these.
    #[non_exhaustive]
    Labelled { labels: Labels },
    /// The root's later runs, and the children that it spawns from now on, follow this spec.
    #[non_exhaustive]
    Upgraded { version: Version, spec: Arc<AgentSpec> },
    /// Its turn saved this JSON as the step `name`. Later runs are not given again what that step read, unless it is
    /// `in_step` of another step that then fails.
    #[non_exhaustive]
    Stepped {
        name: Text,
        json: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        reads: Option<Box<Reads>>,
        #[serde(default, skip_serializing_if = "is_default")]
        in_step: bool,
    },
    /// Its turn began the sleep `name`.
    #[non_exhaustive]
    TimerSet { name: Text, until: Timestamp },
    /// Its runner was dropped, and is run again with the same input at `until` or when one of its waits ends. While it
    /// waits for a `limit` its deadline stands, and a run that `was_in_vain` does not count against that. With a
    /// `mismatch`, the runner did not fit what the turn has saved, and the agent is blocked.
    #[non_exhaustive]
    Parked {
        reason: QueueReason,
        #[serde(default, skip_serializing_if = "is_default")]
        until: Option<Timestamp>,
        #[serde(default, skip_serializing_if = "is_default")]
        limit: Option<Box<LimitWait>>,
        #[serde(default, skip_serializing_if = "is_default")]
        was_in_vain: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        mismatch: Option<Text>,
    },
    /// Its runner emitted these since the last such record. Text is merged.
    #[non_exhaustive]
    Acted { pieces: Vec<Activity> },
    /// Its runner began to wait at this gate, or with none no longer does. While it waits for a `limit` its deadline
    /// stands.
    #[non_exhaustive]
    AtGate {
        #[serde(default, skip_serializing_if = "is_default")]
        gate: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        limit: Option<Box<LimitWait>>,
    },
    /// Its later turns run on this machine, or in this worktree, which is then made.
    #[non_exhaustive]
    Placed {
        #[serde(default, skip_serializing_if = "is_default")]
        machine: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        checkout: Option<Box<Checkout>>,
        #[serde(default, skip_serializing_if = "is_default")]
        workspace: Option<Box<Workspace>>,
    },
    /// Its workspace is ready for this run, so its deadline counts from now.
    #[non_exhaustive]
    Prepared {},
    /// What its runner left: the output of a turn that had already ended, and its worktree once that was saved.
    /// `stderr` is the end of what the program of a turn that timed out had written there, and joins that turn's error.
    /// `put_away` says that the agent is closed, and nothing more is owed to the worktree.
    #[non_exhaustive]
    Left {
        #[serde(default, skip_serializing_if = "is_default")]
        output: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        stderr: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        workspace: Option<Box<Workspace>>,
        #[serde(default, skip_serializing_if = "is_default")]
        put_away: bool,
    },
    /// Its later turns run in the process of this worker, or with none in any.
    #[non_exhaustive]
    Hosted {
        #[serde(default, skip_serializing_if = "is_default")]
        worker: Option<WorkerId>,
    },
    /// An ask with a name got this answer. With none, it ran out of time. `why` is a person's reason for a no.
    #[non_exhaustive]
    Resolved {
        ask: AskId,
        #[serde(default, skip_serializing_if = "is_default")]
        json: Option<Text>,
        #[serde(default, skip_serializing_if = "is_default")]
        why: Option<Text>,
    },
    /// Its last turn, which had not completed, is open again with all that it had saved. It joined the queue for a slot.
    #[non_exhaustive]
    Retried {},
    /// These endings of its children no longer count, since those children are retried or replaced.
    #[non_exhaustive]
    Withdrawn { messages: Vec<u64> },
    /// It was queued for a slot, and after a retry has nothing to read. It is suspended again.
    #[non_exhaustive]
    Resuspended { reason: QueueReason },
    /// A new sibling has taken over its task.
    #[non_exhaustive]
    Replaced { by: AgentId },
    /// A try of the step `name` failed. The `messages` that the try had read are back in the inbox.
    #[non_exhaustive]
    StepFailed {
        name: Text,
        failure: Box<StepFailure>,
        #[serde(default, skip_serializing_if = "is_default")]
        messages: Vec<u64>,
    },
    /// What was last saved under these names is to be done again: failures that ended the run or the step around them, and
    /// groups that were cancelled with their step.
    #[non_exhaustive]
    Forgotten { names: Vec<Text> },
    /// Its turn finished this round of the loop `name`, with this JSON as the loop's state, or if `is_last` as its result.
    /// All that the round had saved is dropped.
    #[non_exhaustive]
    Repeated {
        name: Text,
        round: u64,
        json: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        is_last: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        reads: Option<Box<Reads>>,
        #[serde(default, skip_serializing_if = "is_default")]
        in_step: bool,
    },
    /// Its turn began the wait `name`, for a signal or a message.
    #[non_exhaustive]
    Awaited { name: Text, cases: Box<WaitCases> },
    /// The wait `name` ended, and not by an answer. If it had an ask, that is closed.
    #[non_exhaustive]
    Woken { name: Text, by: WokenBy },
    /// Its runner went on without the wait `name`. The wait's ask is closed, and what the wait had taken is unread again.
    #[non_exhaustive]
    Dropped { name: Text },
    /// From here on, the names that this tree's leads save inside a step begin with that step's name. Format 2 had no such
    /// scopes.
    #[non_exhaustive]
    Scoped {},
    /// A person has answered "always". From here on, an ask of this tree that these rules cover is granted at once.
    #[non_exhaustive]
    Granted { rules: Vec<String> },
    /// It was sent the signal `name`, with this JSON.
    #[non_exhaustive]
    Signalled {
        name: Text,
        json: Text,
        #[serde(default, skip_serializing_if = "is_default")]
        key: Option<Text>,
    },
    /// Its first turn starts only when these siblings have completed.
    #[non_exhaustive]
    Ordered { after: Vec<AgentId> },
    /// It was queued for a slot, and now waits for the siblings that it comes after.
    #[non_exhaustive]
    Deferred {},
    /// Its check has run, on the work of its present run.
    #[non_exhaustive]
    Checked { check: Box<Check> },
    /// Its check has failed, and it got this message about that.
    #[non_exhaustive]
    SentBack { text: Text },
    /// The work on its workspace's branch is in another branch now.
    #[non_exhaustive]
    Merged { merged: Box<Merged> },
}

impl Event {
    /// The event's name, as it is stored.
    pub fn name(&self) -> &'static str {
        self.into()
    }
}
