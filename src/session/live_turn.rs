//! One start of a runner in this process: what its tree, its Manager and its own handles all share.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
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
    Limit, Text, Timestamp,
    lifecycle::command::{Exit, Order, RunClock},
};

/// Each flag is set once, and never cleared.
pub(crate) struct LiveTurn {
    pub order: Order,
    pub cancellation: CancellationToken,
    pub span: Span,
    pub clock: WorkClock,
    pub parking: Parking,
    pub unrecorded: Unrecorded,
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
        self.order.limits.under(&self.order.profile.limits, limit)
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

    /// Tells the tree how the runner went, and when. Only the first word counts.
    pub fn exit(&self, tree: &TreeHandle, exit: Exit) {
        if !self.has_exited.swap(true, SeqCst) {
            let clock = RunClock { at: tree.common().store.now(), worked_ms: self.clock.worked_ms() };
            tree.send(TreeMessage::TurnExited { run: self.order.run, exit, clock });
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
