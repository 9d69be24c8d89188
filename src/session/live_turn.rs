//! One start of a runner in this process: what its tree, its Manager and its own handles all share.

use std::{
    collections::BTreeSet,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::SetOnce, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{
    emitted::Unrecorded,
    handle::{TreeHandle, TreeMessage},
    parking::Parking,
    replay::Replay,
    work_clock::WorkClock,
};
use crate::{
    Limit, Status, Text, Timestamp, Workspace,
    lifecycle::{Caller, Command, Exit, LateResults, Reply, RunClock, TurnRequest, Verb},
    secrets::Secrets,
    spec::launch::Env,
    worktree::{Lock, Occasion, Worktree},
};

/// How long a runner that was stopped has to leave its folder. After that the save is left to a chore.
const LEAVING_PATIENCE: Duration = Duration::from_secs(1);
/// A save has this long even at a deadline or after a cancel, since those turns' work is saved too.
const SHORTEST_SAVE: Duration = Duration::from_secs(10);
/// Of the end of a program's stderr, in the error of a timeout.
const STDERR_BYTES: usize = 2000;

/// A run's lock on the workspace that it works in.
#[derive(Default)]
pub(crate) struct Hold(Mutex<Option<Lock>>);

impl Hold {
    pub(super) fn set(&self, lock: Lock) {
        *self.0.lock() = Some(lock);
    }

    pub fn let_go(&self) {
        *self.0.lock() = None;
    }
}

/// Each flag is set once, and never cleared.
pub(crate) struct LiveTurn {
    pub request: TurnRequest,
    /// It also fires when the runner has returned, for the tasks that that left behind.
    pub cancellation: CancellationToken,
    /// Set if the turn is ended from outside.
    stopped: SetOnce<()>,
    pub span: Span,
    pub clock: WorkClock,
    pub parking: Parking,
    pub unrecorded: Unrecorded,
    pub worktree: OnceLock<Box<Worktree>>,
    pub hold: Hold,
    pub(super) output_so_far: Mutex<Option<Box<dyn FnOnce() -> String + Send>>>,
    pub(super) stderr_so_far: Mutex<Option<Box<dyn FnOnce() -> String + Send>>>,
    secrets: OnceLock<Secrets>,
    /// The names of this run's steps, sleeps, asks and groups.
    pub names: Mutex<BTreeSet<Text>>,
    pub(super) replay: Replay,
    last_heartbeat: AtomicU64,
    has_begun: AtomicBool,
    has_exited: AtomicBool,
    is_disowned: AtomicBool,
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
            hold: Hold::default(),
            output_so_far: Mutex::default(),
            stderr_so_far: Mutex::default(),
            secrets: OnceLock::new(),
            names: Mutex::default(),
            replay: Replay::take_from(&mut request),
            last_heartbeat: AtomicU64::new(0),
            has_begun: AtomicBool::new(false),
            has_exited: AtomicBool::new(false),
            is_disowned: AtomicBool::new(false),
            request,
        }
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.request.profile.limit(&self.request.limits, limit)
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

    /// A Manager has taken it on. From now on it is lost with that Manager.
    pub fn begin(&self) {
        self.has_begun.store(true, SeqCst);
    }

    pub fn has_begun(&self) -> bool {
        self.has_begun.load(SeqCst)
    }

    /// Tells the tree how the runner went, and when, once its worktree is saved. Only the first word counts.
    pub fn exit(self: &Arc<Self>, tree: &TreeHandle, mut exit: Exit) {
        if self.has_exited.swap(true, SeqCst) {
            return;
        }
        let clock = RunClock { at: tree.common().store.now(), worked_ms: self.clock.worked_ms() };
        if let Exit::Failed { error, .. } = &mut exit {
            *error = self.secrets(tree).mask(error).into();
        }
        let Some(worktree) = self.worktree.get().cloned() else { return self.report(tree, exit, clock, None) };
        let turn = self.clone();
        let tree = tree.clone();
        tokio::spawn(async move {
            let workspace = turn.save(*worktree, &exit, &tree).await;
            turn.report(&tree, exit, clock, workspace);
        });
    }

    /// `None` if children are still at work in the folder.
    async fn save(&self, worktree: Worktree, exit: &Exit, tree: &TreeHandle) -> Option<Workspace> {
        let (occasion, patience) = match exit {
            Exit::Returned(_) if self.would_complete(tree).await => (Occasion::Done, Duration::MAX),
            Exit::Returned(_) | Exit::Parked(_) => (Occasion::Stopped, Duration::ZERO),
            _ => (Occasion::Stopped, LEAVING_PATIENCE),
        };
        let mut workspace = worktree.save(occasion, patience, self.stop_saving()).await?;
        workspace.problem = workspace.problem.map(|problem| self.secrets(tree).mask(&problem));
        Some(workspace)
    }

    /// False if the turn has been ended, or goes on until its children have.
    async fn would_complete(&self, tree: &TreeHandle) -> bool {
        let question = Command::Act(Caller::Turn(self.request.run), Verb::StatusOnReturn);
        tree.call(question).await == Ok(Reply::Status(Status::Completed))
    }

    /// Completes when a save that begins now must be given up, with the reason.
    pub(super) async fn stop_saving(&self) -> String {
        let allowed_ms =
            self.request.workspace_context.as_ref().map_or(0, |workspace_context| workspace_context.time_left_ms);
        let time_left = Duration::from_millis(allowed_ms.saturating_sub(self.clock.worked_ms()));
        let stopped = async {
            self.stopped.wait().await;
            sleep(SHORTEST_SAVE).await;
            "its turn was stopped".to_owned()
        };
        tokio::select! {
            reason = stopped => reason,
            () = sleep(time_left.max(SHORTEST_SAVE)) => "its turn's deadline had passed".into(),
        }
    }

    fn report(&self, tree: &TreeHandle, exit: Exit, clock: RunClock, workspace: Option<Workspace>) {
        let run = self.request.run;
        let output = self.output_so_far.lock().take();
        let output = output
            .filter(|_| self.cancellation.is_cancelled())
            .map(|output| output())
            .filter(|output| !output.is_empty());
        let stderr = self.end_of_stderr(tree);
        if output.is_some() || stderr.is_some() || workspace.is_some() {
            let output = output.map(Text::from);
            let workspace = workspace.map(Box::new);
            tree.cast(Command::HandIn(Box::new(LateResults {
                agent: run.agent,
                start: Some(run.start),
                output,
                stderr,
                workspace,
                put_away: false,
            })));
        }
        tree.send(TreeMessage::TurnExited { run, exit, clock });
    }

    /// `None` unless the turn was stopped. It is masked before it is cut, so that no part of a secret is left.
    fn end_of_stderr(&self, tree: &TreeHandle) -> Option<Text> {
        let read = self.stderr_so_far.lock().take()?;
        if !self.cancellation.is_cancelled() {
            return None;
        }
        let stderr = self.secrets(tree).mask(read().trim());
        let end = &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(STDERR_BYTES))..];
        (!end.is_empty()).then(|| end.into())
    }

    /// Its spec's variables and then its spawn's, with each `${NAME}` replaced from this process's.
    pub(super) fn env(&self) -> Env {
        let of_spec = self.request.profile.spec().into_iter().flat_map(|spec| &spec.env);
        let all = of_spec.chain(self.request.location.iter().flat_map(|location| &location.env));
        all.map(|(name, value)| (name.clone(), value.as_deref().map(expand))).collect()
    }

    pub fn secrets(&self, tree: &TreeHandle) -> &Secrets {
        self.secrets.get_or_init(|| {
            let inherited = std::env::vars_os()
                .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
            let own = self.env().into_iter().filter_map(|(name, value)| Some((name, value?)));
            Secrets::gather(tree.common().store.secrets(), inherited.chain(own))
        })
    }

    /// The workspace of the nearest ancestor that has one.
    pub(super) fn inherited_worktree(&self) -> Option<Worktree> {
        Worktree::of(self.request.workspace_context.as_ref()?.inherited.as_ref()?)
    }

    /// The workspace that it and its children work in.
    pub(super) fn worktree_in_use(&self) -> Option<Worktree> {
        self.worktree.get().map(|own| Worktree::clone(own)).or_else(|| self.inherited_worktree())
    }

    pub(super) fn has_children_at_work(&self) -> bool {
        self.request.workspace_context.as_ref().is_some_and(|workspace_context| workspace_context.has_children_at_work)
    }

    pub fn has_exited(&self) -> bool {
        self.has_exited.load(SeqCst)
    }

    /// Its worker is leaving or has lost its lease, so whatever it says or returns no longer counts.
    pub fn disown(&self) {
        self.is_disowned.store(true, SeqCst);
    }

    pub fn is_disowned(&self) -> bool {
        self.is_disowned.load(SeqCst)
    }
}

fn expand(value: &str) -> String {
    let mut parts = value.split("${");
    let mut expanded = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}') {
            Some((name, rest)) => expanded.extend([std::env::var(name).unwrap_or_default().as_str(), rest]),
            None => expanded.extend(["${", part]),
        }
    }
    expanded
}
