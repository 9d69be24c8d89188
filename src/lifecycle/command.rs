//! What goes into the core, and what comes out. All of it can be serialized, since a call may cross processes.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Activity, Ask, AskId, Checkout, Child, Input, Message, OpenAsk, Record, Spawn, Status, StopReason, Wait, Workspace,
    agent::Index,
    hosts::WorkerInfo,
    lead::{Carried, GateWait, LimitWait, Save, Saved},
    profile::Profile,
    request::WaitTimeout,
    site::{Location, WorkspaceContext},
    view::View,
};
use crate::{AgentId, Labels, Limits, Result, Text, Timestamp, TurnId, Usage, WorkerId, id::RunId, spec::Pinned};

/// Pairs a command with its answer, which may come from a later decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CallId(pub u64);

impl CallId {
    /// For a command whose answer nobody awaits.
    pub const NOBODY: Self = Self(0);
}

/// A commit or a call that takes longer than this is taken to be held up by the store.
pub(crate) const SLOW_MS: u64 = 250;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Creates the root if it is new, and sets the tree's limits.
    Open(Box<Open>),
    /// Deals with the turns of workers that are gone.
    Recover {
        dead: Vec<WorkerId>,
        crashed: bool,
        detach_queued: bool,
    },
    /// Fires the timers that are due.
    Tick,
    /// Only starts what can start, as every command does.
    Schedule,
    /// Another worker offers to run turns.
    Offer {
        worker_info: Arc<WorkerInfo>,
        count: usize,
    },
    /// A runner is gone.
    Exit {
        run: RunId,
        exit: Exit,
        clock: Option<RunClock>,
    },
    /// What a runner left, just ahead of its exit. With no `start`, what came of a chore.
    HandIn(Box<LateResults>),
    /// The answer to an [`Effect::CheckDeadline`]: the runner is still there, and has worked this long.
    Overdue {
        run: RunId,
        worked_ms: u64,
    },
    /// Voids this worker's forwarded calls with a lower token.
    Fence {
        worker: WorkerId,
        token: u64,
    },
    /// Nobody awaits this blocked call any more.
    Abandon(u64),
    Act(Caller, Verb),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LateResults {
    pub agent: AgentId,
    pub start: Option<u64>,
    pub output: Option<Text>,
    /// The end of its program's stderr.
    pub stderr: Option<Text>,
    pub workspace: Option<Box<Workspace>>,
    pub put_away: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Open {
    pub root: AgentId,
    pub name: Text,
    pub pinned: Option<Pinned>,
    /// Those that the opener names. The others stay as they are stored.
    pub limits: Limits,
    /// For those that are neither stored nor named.
    pub default_limits: Limits,
    pub detach_queued: bool,
    /// Likewise those that the opener names.
    pub labels: Labels,
    /// Whether a stored root takes `pinned` as its new spec.
    pub upgrade: bool,
}

#[cfg(test)]
impl Open {
    pub fn new(root: AgentId, name: Text) -> Self {
        Self {
            root,
            name,
            pinned: None,
            limits: Limits::new(),
            default_limits: Limits::new(),
            detach_queued: false,
            labels: Labels::new(),
            upgrade: false,
        }
    }
}

/// Names a call that consumes messages or endings. A call with the same one is given the same again.
pub(crate) type Receipt = Option<u64>;

/// On whose behalf a verb is carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Caller {
    /// Host code, as the root.
    Host,
    /// A turn, as its agent.
    Turn(RunId),
    /// An operator, who may name any agent of the tree.
    Operator,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Verb {
    /// `types` has those of the caller's registered types that the requests name.
    Spawn {
        requests: Vec<Spawn>,
        types: Vec<Pinned>,
    },
    Send {
        to: AgentId,
        input: Input,
    },
    Cancel(AgentId),
    Close(AgentId),
    /// What the shell must do ahead of a `Retry` of this agent.
    PlanRetry(AgentId),
    /// `tasks` has the first input of each agent that is to be replaced.
    Retry {
        id: AgentId,
        tasks: BTreeMap<AgentId, Text>,
    },
    List,
    Status(AgentId),
    Wait(Wait, Receipt),
    Recv(WaitTimeout, Receipt),
    NextEnding(Receipt),
    /// A host's wait on a root that has a runner.
    WaitInView(Wait, View),
    /// A host's next ending of a root that has a runner.
    NextEndingInView(View),
    /// Until the root is at rest or waits for an answer.
    Settle(WaitTimeout),
    Take(Receipt),
    DismissChildMessages,
    /// The status that a return would leave the turn in.
    StatusOnReturn,
    Finish(Value),
    Say(Text),
    Progress(Text),
    Note(Text),
    Transcribe(Text),
    Use(Usage),
    CheckBudget,
    /// Which parts of the journal have the notes and the conversation.
    WhereSaved,
    Tell(Input),
    Ask(Ask),
    Asks,
    Answer(AskId, Value),
    /// Gives what the name stands for, which is `what` unless it was saved before.
    Save {
        name: Text,
        what: Save,
    },
    /// Until the ask of this name has ended.
    AwaitAnswer(Text),
    WithdrawAsk(Text),
    /// Until the inbox has something. The turn counts as working meanwhile.
    AwaitArrival,
    /// The group's endings from the one at `from` on, once it has had `needed` in all, or can have no more.
    ReadGroup {
        name: Text,
        from: usize,
        needed: usize,
    },
    /// Cancels the members that have not ended, and takes all its endings from the inbox.
    CancelGroup(Text),
    Emit(Vec<Activity>),
    Place {
        machine: Option<Text>,
        checkout: Option<Box<Checkout>>,
        workspace: Option<Box<Workspace>>,
    },
    /// Its workspace is ready.
    Prepared,
    /// Blocks until it is abandoned, which its caller does once it has a permit of this gate.
    WaitAtGate(GateWait),
    /// The verb, from a process that runs the turns of whom it spawns or sends to.
    FromHost(Arc<WorkerInfo>, Box<Verb>),
}

impl Verb {
    /// How long the verb may block, if it blocks at all.
    pub fn timeout(&self) -> Option<WaitTimeout> {
        match self {
            Self::Wait(wait, _) | Self::WaitInView(wait, _) => Some(wait.timeout),
            Self::Recv(timeout, _) | Self::Settle(timeout) => Some(*timeout),
            Self::FromHost(_, verb) => verb.timeout(),
            Self::NextEnding(_)
            | Self::NextEndingInView(_)
            | Self::AwaitAnswer(_)
            | Self::WaitAtGate(_)
            | Self::AwaitArrival
            | Self::ReadGroup { .. } => Some(WaitTimeout::Forever),
            _ => None,
        }
    }

    /// Whether a turn lends its slot for this call.
    pub fn may_block(&self) -> bool {
        !matches!(self, Self::AwaitArrival) && self.timeout().is_some_and(|timeout| timeout != WaitTimeout::Millis(0))
    }

    /// Does nothing to a verb that has no timeout.
    pub fn set_timeout(&mut self, millis: u64) {
        match self {
            Self::Wait(wait, _) | Self::WaitInView(wait, _) => wait.timeout = WaitTimeout::Millis(millis),
            Self::Recv(timeout, _) | Self::Settle(timeout) => *timeout = WaitTimeout::Millis(millis),
            _ => {}
        }
    }

    /// The same verb for a host that only looks on.
    pub fn in_view(self, view: View) -> Self {
        match self {
            Self::Wait(wait, _) => Self::WaitInView(wait, view),
            Self::NextEnding(_) => Self::NextEndingInView(view),
            other => other,
        }
    }

    /// Where its receipt goes, if a repeat of the verb would not give the same again by itself.
    pub fn receipt_mut(&mut self) -> Option<&mut Receipt> {
        match self {
            Self::Wait(wait, receipt) if wait.ids.is_none() && wait.count.is_some() => Some(receipt),
            Self::Recv(_, receipt) | Self::NextEnding(receipt) | Self::Take(receipt) => Some(receipt),
            _ => None,
        }
    }
}

/// When a runner went, by the clocks of its own process. Its deadline is judged by these, however late the news is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunClock {
    pub at: Timestamp,
    /// Without the time in which it waited, or the store held it up.
    pub worked_ms: u64,
}

/// What a process knows of a run that the journal puts there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RunReport {
    Working {
        worked_ms: u64,
    },
    /// Its exit is on the way, and says when that was.
    Exited,
    /// Its start is still on the way, or was lost.
    Unknown,
}

/// How a runner went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Exit {
    Returned(Text),
    Failed {
        error: Text,
        reason: StopReason,
        transient: bool,
        partial: Option<Text>,
    },
    /// It was dropped, to be run again.
    Parked(Box<Park>),
    /// It outlasted its grace period.
    Killed,
    /// Its actor or its Manager died.
    Lost,
}

/// All that a run waited for when it was dropped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Park {
    pub until: Option<Timestamp>,
    /// The answer to any of these wakes it.
    pub asks: Vec<Text>,
    pub limit: Option<Box<LimitWait>>,
    /// The run met that limit before any service had worked for it.
    pub was_in_vain: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    /// With the view that a host starts from, if the root has a runner.
    Opened {
        limits: Arc<Limits>,
        view: Option<View>,
    },
    Ids(Vec<AgentId>),
    Status(Status),
    Children(Selection),
    Messages(Vec<Message>),
    Asks(Vec<(AskId, Ask)>),
    Started(usize),
    /// Of the budget, if it has a limit in dollars.
    NanodollarsLeft(Option<u64>),
    Saved(Saved),
    Stretches(Vec<Range<u64>>),
    RetryPlan {
        /// Their tasks are only in their journals.
        to_replace: Vec<AgentId>,
        /// The gates whose limits it would wait for.
        gates: Vec<Text>,
    },
    /// JSON that the shell made, and the core only carries.
    Json(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Selection {
    pub children: Vec<Child>,
    pub interrupted: bool,
    pub more_endings: usize,
    /// The caller's view, with the endings among `children` added.
    pub view: Option<View>,
    /// The open asks below the caller.
    pub asks: Vec<OpenAsk>,
    /// Only for a wait that asks for it.
    pub novelty: Option<Box<Novelty>>,
    /// Whether `children` has what is recorded under the call's receipt.
    pub used_receipt: bool,
}

/// What is news in a wait's answer, for a caller that has room for only a part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Novelty {
    /// The selected children whose endings were given before, or are another host's, each with its ending's position.
    pub old: Vec<(AgentId, u64)>,
    /// If a wait for any has nothing new, the endings that were given last, newest first.
    pub last_delivered: Vec<Child>,
}

impl From<Vec<Child>> for Reply {
    fn from(children: Vec<Child>) -> Self {
        Self::Children(Selection { children, ..Selection::default() })
    }
}

/// All that a worker needs to run a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TurnRequest {
    pub run: RunId,
    pub parent: Option<AgentId>,
    pub name: Option<Text>,
    pub turn: TurnId,
    pub attempt: u32,
    /// When its start was decided.
    pub at: Timestamp,
    pub queued_ms: u64,
    pub profile: Arc<Profile>,
    pub limits: Arc<Limits>,
    pub input: Vec<Message>,
    /// The endings that earlier attempts took.
    pub endings: Vec<crate::Child>,
    pub carried: Option<Box<Carried>>,
    pub priority: i16,
    pub location: Option<Box<Location>>,
    pub workspace_context: Option<Box<WorkspaceContext>>,
}

/// What to do once the records decided with it are durable.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    Answer(CallId, Result<Reply>),
    Start(WorkerId, Box<TurnRequest>),
    Stop(WorkerId, RunId),
    /// Asks a worker whether this turn, which looks overdue, really is. It goes by mail, behind the turn's start.
    CheckDeadline(WorkerId, RunId),
}

/// What one or more commands came to.
#[derive(Debug, Default)]
pub(crate) struct Decision {
    pub records: Vec<Record>,
    /// The agents whose status or usage changed, with repeats.
    pub changed: Vec<Index>,
    pub effects: Vec<Effect>,
}

/// What the core is told of the world.
pub(crate) struct Env<'a> {
    pub now: Timestamp,
    /// The worker that decides, and which turns it can start itself.
    pub worker: WorkerId,
    pub free_slots: usize,
    pub can_run: &'a dyn Fn(&str) -> bool,
    /// How much of the call's timeout was used up before it got here.
    pub waited_ms: u64,
    pub report_on: &'a dyn Fn(RunId) -> RunReport,
    pub new_id: &'a dyn Fn() -> AgentId,
}

impl<'a> Env<'a> {
    /// A worker that has every runner and no free slot.
    pub fn at(now: Timestamp, worker: WorkerId, new_id: &'a dyn Fn() -> AgentId) -> Self {
        Self {
            now,
            worker,
            free_slots: 0,
            can_run: &|_| true,
            waited_ms: 0,
            report_on: &|_| RunReport::Working { worked_ms: u64::MAX },
            new_id,
        }
    }
}
