//! The state of one run, and the flags that say how far the run has got.

use std::sync::{
    OnceLock,
    atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
};

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{
    named_calls::NamedCalls, parking::Parking, result_line::SharedLine, unrecorded::Unrecorded, work_clock::WorkClock,
    workspace_lock::WorkspaceLock,
};
use crate::{
    Limit, Text, Timestamp,
    lifecycle::{Past, TurnRequest},
    sandbox::{Launcher, Readable},
    secrets::Secrets,
    session::replay::Replay,
    worktree::Worktree,
};

/// Reads what a runner has written so far. It is called after the runner has gone.
type ReadText = Box<dyn FnOnce() -> String + Send>;

/// One start of a runner in this process. Each of its flags is set once, and never cleared.
pub(crate) struct LiveTurn {
    pub request: TurnRequest,
    /// Fires when the runner is to stop. It also fires when the runner has returned, for the tasks that it left behind.
    pub cancellation: CancellationToken,
    /// Unlike `cancellation`, this is set only if the turn is ended from outside.
    pub(super) stopped: SetOnce<()>,
    pub span: Span,
    pub clock: WorkClock,
    pub parking: Parking,
    pub unrecorded: Unrecorded,
    /// The agent's own workspace, once the run has found or planned it.
    pub worktree: OnceLock<Box<Worktree>>,
    pub workspace_lock: WorkspaceLock,
    /// This is set when a confined run starts its first program.
    pub launcher: OnceLock<Box<Launcher>>,
    /// This is set when a confined run first reads a file itself. It is `None` if nothing may be read.
    pub readable: OnceLock<Option<Box<Readable>>>,
    pub output_so_far: Mutex<Option<ReadText>>,
    pub stderr_so_far: Mutex<Option<ReadText>>,
    /// How the code of the runner has held up other agents.
    pub stall: Mutex<Option<Text>>,
    pub(super) secrets: OnceLock<Secrets>,
    /// The task that polls the runner.
    pub task: OnceLock<tokio::task::Id>,
    pub calls: NamedCalls,
    pub(super) results: SharedLine,
    pub replay: Replay,
    last_heartbeat: AtomicU64,
    has_begun: AtomicBool,
    has_exited: AtomicBool,
    is_ignored: AtomicBool,
}

impl LiveTurn {
    pub fn new(mut request: TurnRequest, span: Span) -> Self {
        Self {
            cancellation: CancellationToken::new(),
            stopped: SetOnce::new(),
            span,
            clock: WorkClock::start(),
            parking: Parking::default(),
            unrecorded: Unrecorded::default(),
            worktree: OnceLock::new(),
            workspace_lock: WorkspaceLock::default(),
            launcher: OnceLock::new(),
            readable: OnceLock::new(),
            output_so_far: Mutex::default(),
            stderr_so_far: Mutex::default(),
            stall: Mutex::default(),
            secrets: OnceLock::new(),
            task: OnceLock::new(),
            calls: NamedCalls::new(request.earlier_runs.as_ref().map(|earlier| &earlier.past)),
            results: SharedLine::default(),
            replay: Replay::take_from(&mut request),
            last_heartbeat: AtomicU64::new(0),
            has_begun: AtomicBool::new(false),
            has_exited: AtomicBool::new(false),
            is_ignored: AtomicBool::new(false),
            request,
        }
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.request.profile.limit(&self.request.limits, limit)
    }

    /// What the turn's earlier runs have saved, if they have saved anything under a name.
    pub fn past(&self) -> Option<&Past> {
        let past = &self.request.earlier_runs.as_ref()?.past;
        if past.is_of_a_lead() { Some(past) } else { None }
    }

    /// Whether the run is still repeating code that an earlier run has been through.
    pub fn is_catching_up(&self) -> bool {
        self.has_the_first_input() && self.past().is_some() && !self.calls.has_caught_up()
    }

    /// A runner that has returned once is run with another input, and need not take the path of its earlier runs.
    pub fn has_the_first_input(&self) -> bool {
        self.request.earlier_runs.as_ref().is_none_or(|earlier| earlier.task.is_none())
    }

    pub fn is_in_another_task(&self) -> bool {
        self.task.get().copied() != tokio::task::try_id()
    }

    pub fn heartbeat(&self, now: Timestamp) {
        self.last_heartbeat.fetch_max(now.as_millis(), SeqCst);
    }

    pub fn last_heartbeat(&self) -> Timestamp {
        Timestamp::from_millis(self.last_heartbeat.load(SeqCst))
    }

    /// Asks the runner to stop, and cuts its save short.
    pub fn stop(&self) {
        let _ = self.stopped.set(());
        self.cancellation.cancel();
    }

    /// Notes that a Manager has taken the run on. From now on, the run is lost if that Manager dies.
    pub fn begin(&self) {
        self.has_begun.store(true, SeqCst);
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun.load(SeqCst)
    }

    /// Notes that the runner has gone, and gives whether that had been noted before.
    pub(super) fn mark_exited(&self) -> bool {
        self.has_exited.swap(true, SeqCst)
    }

    pub fn has_exited(&self) -> bool {
        self.has_exited.load(SeqCst)
    }

    /// Notes that the run's worker is leaving or has lost its lease. Whatever the runner says or returns no longer counts.
    pub fn mark_ignored(&self) {
        self.is_ignored.store(true, SeqCst);
    }

    pub fn is_ignored(&self) -> bool {
        self.is_ignored.load(SeqCst)
    }
}
