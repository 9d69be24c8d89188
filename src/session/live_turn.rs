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
    Limit, Text, Timestamp, Workspace,
    lifecycle::{
        command::{Command, Exit, Leftovers, Order, RunClock},
        site::Site,
    },
    secrets::Secrets,
    spec::launch::Env,
    worktree::{Worktree, off_thread},
};

/// How long a killed runner has to drop its processes, before its worktree is saved all the same.
const DROP_PATIENCE: Duration = Duration::from_secs(1);

/// Each flag is set once, and never cleared.
pub(crate) struct LiveTurn {
    pub order: Order,
    pub cancellation: CancellationToken,
    pub span: Span,
    pub clock: WorkClock,
    pub parking: Parking,
    pub unrecorded: Unrecorded,
    pub worktree: OnceLock<Box<Worktree>>,
    /// Locked for as long as the runner's future exists, if it has a worktree.
    pub runner_is_alive: tokio::sync::Mutex<()>,
    pub(super) output_so_far: Mutex<Option<Box<dyn FnOnce() -> String + Send>>>,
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
    pub fn new(mut order: Order, span: Span) -> Self {
        Self {
            cancellation: CancellationToken::new(),
            span,
            clock: WorkClock::start(),
            parking: Parking::default(),
            unrecorded: Unrecorded::default(),
            worktree: OnceLock::new(),
            runner_is_alive: tokio::sync::Mutex::default(),
            output_so_far: Mutex::default(),
            secrets: OnceLock::new(),
            names: Mutex::default(),
            replay: Replay::take_from(&mut order),
            last_heartbeat: AtomicU64::new(0),
            has_begun: AtomicBool::new(false),
            has_exited: AtomicBool::new(false),
            is_disowned: AtomicBool::new(false),
            order,
        }
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.order.profile.limit(&self.order.limits, limit)
    }

    pub fn heartbeat(&self, now: Timestamp) {
        self.last_heartbeat.fetch_max(now.as_millis(), SeqCst);
    }

    pub fn last_heartbeat(&self) -> Timestamp {
        Timestamp::from_millis(self.last_heartbeat.load(SeqCst))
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
        let (turn, tree) = (self.clone(), tree.clone());
        tokio::spawn(async move {
            drop(tokio::time::timeout(DROP_PATIENCE, turn.runner_is_alive.lock()).await);
            turn.report(&tree, exit, clock, off_thread(move || worktree.save()).await.ok());
        });
    }

    fn report(&self, tree: &TreeHandle, exit: Exit, clock: RunClock, workspace: Option<Workspace>) {
        let (run, output) = (self.order.run, self.output_so_far.lock().take());
        let output = output
            .filter(|_| self.cancellation.is_cancelled())
            .map(|output| output())
            .filter(|output| !output.is_empty());
        if output.is_some() || workspace.is_some() {
            let (output, workspace) = (output.map(Text::from), workspace.map(Box::new));
            tree.cast(Command::Left(Box::new(Leftovers {
                agent: run.agent,
                start: Some(run.start),
                output,
                workspace,
                put_away: false,
            })));
        }
        tree.send(TreeMessage::TurnExited { run, exit, clock });
    }

    /// Its spec's variables and then its spawn's, with each `${NAME}` replaced from this process's.
    pub(super) fn env(&self) -> Env {
        let of_spec = self.order.profile.spec().into_iter().flat_map(|spec| &spec.env);
        let all = of_spec.chain(self.order.site.iter().flat_map(|site| &site.env));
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

    /// Where its children work, if that is in a worktree.
    pub(super) fn worktree_dir(&self) -> Option<String> {
        match self.worktree.get() {
            Some(worktree) => Some(format!("{}/{}", worktree.workspace.path, worktree.checkout.prefix)),
            None => self.order.site.as_deref().and_then(Site::dir),
        }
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
