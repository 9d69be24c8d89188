//! This Runtime's side of one gate: who waits there, and keeping the stored gate up to date.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use tokio::time::Instant;

use crate::{
    AgentId, Error, Result, Text, Timestamp, WorkerId,
    gate::{Admission, Claim, GateState, Grant, Report, Request, Restraint, UsageLimit, Verdict, Waiter, Want},
    ownership::{Input, backoff::Backoff},
    runtime::shared::Context,
    session::doubting,
    store::{Store, gates},
    time::{millis, words},
};

/// How often a gate is read while anybody here waits at it.
const POLL_PERIOD: Duration = Duration::from_millis(25);
/// How often a gate is read at least while a limit's pause lasts.
const PAUSED_POLL_PERIOD: Duration = Duration::from_millis(500);
/// A shorter pause is not worth a warning.
const NOTABLE_PAUSE: Duration = Duration::from_secs(3);
/// How often the gate's other workers are checked for life while anybody here waits at it.
const CHECK_WORKERS_PERIOD: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct LocalGate {
    /// How many of the gate's permits exist in this process.
    held: u32,
    lines: BTreeMap<LineKey, LocalLine>,
    paused_until: Timestamp,
    next_order: u64,
    /// When to go to the store next. This is `None` if the store knows all that this process has to say.
    due: Option<Instant>,
    workers_checked: Option<Instant>,
    /// This is set while the store is failing.
    backoff: Option<Backoff>,
    next_permit: u64,
    /// The permit that tries a service after its limit's pause.
    probe: Option<u64>,
    /// The end of the last pause that this process has warned of.
    warned_of: Option<Timestamp>,
    /// What the stored gate has yet to be told, oldest first.
    unsent_reports: Vec<ServiceReport>,
    restraint: Restraint,
}

enum ServiceReport {
    ProbeSucceeded,
    Limit { report: Report, by_probe: bool },
}

/// A gate's stored state, and the version under which it was read.
struct StoredState {
    state: GateState,
    version: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct LineKey {
    tree: AgentId,
    priority: i16,
}

/// The waiters of one tree and priority, oldest first.
struct LocalLine {
    waiters: VecDeque<Waiter>,
    since: Timestamp,
    order: u64,
}

impl LocalGate {
    pub fn due(&self) -> Option<Instant> {
        self.due
    }

    pub fn forget_old_restraints(&mut self, now: Timestamp) {
        self.restraint.forget_old(now);
    }

    pub fn is_in_use(&self) -> bool {
        self.due.is_some() || self.held > 0 || !self.restraint.is_empty()
    }

    pub fn receive(&mut self, request: Request, now: Timestamp) {
        match request {
            Request::Enter { tree, priority, waiter } => {
                let line = LocalLine { waiters: VecDeque::new(), since: now, order: self.next_order };
                self.lines.entry(LineKey { tree, priority }).or_insert(line).waiters.push_back(waiter);
                self.next_order += 1;
            }
            Request::Leave { permit } => {
                self.held = self.held.saturating_sub(1);
                self.probe.take_if(|probe| *probe == permit);
            }
            Request::Pause { ms } => self.paused_until = self.paused_until.max(now.plus(ms)),
            Request::Verdict { permit, verdict } => self.take_verdict(permit, verdict, now),
        }
        if self.backoff.is_none() {
            self.due = Some(Instant::now());
        }
    }

    fn take_verdict(&mut self, permit: u64, verdict: Verdict, now: Timestamp) {
        let by_probe = self.probe.take_if(|probe| *probe == permit).is_some();
        match verdict {
            Verdict::Works => {
                self.restraint.succeeded();
                if by_probe {
                    self.unsent_reports.push(ServiceReport::ProbeSucceeded);
                }
            }
            Verdict::Limited(report) => self.unsent_reports.push(ServiceReport::Limit { report, by_probe }),
            Verdict::Throttled(report) => {
                // A probe is alone, so it says nothing of how many calls the service takes.
                if !by_probe {
                    self.restraint.throttled(permit, self.next_permit, self.held, now);
                }
                self.unsent_reports.push(ServiceReport::Limit { report, by_probe });
            }
            Verdict::Refused(why) => self.restraint.refuse(why, now),
        }
    }

    /// Takes the matching waiters out of their lines, and gives each the answer.
    fn dismiss(&mut self, matches: impl Fn(&Waiter) -> bool, answer: impl Fn() -> Result<Admission>) {
        for line in self.lines.values_mut() {
            for waiter in std::mem::take(&mut line.waiters) {
                if matches(&waiter) {
                    let _ = waiter.reply.send(answer());
                } else {
                    line.waiters.push_back(waiter);
                }
            }
        }
        self.lines.retain(|_, line| !line.waiters.is_empty());
    }

    /// Updates the stored gate, admits the waiters that it lets in, and plans the next visit.
    pub async fn visit_store(&mut self, name: &Text, context: &Context) {
        for line in self.lines.values_mut() {
            line.waiters.retain(|waiter| !waiter.reply.is_closed());
        }
        self.lines.retain(|_, line| !line.waiters.is_empty());
        if let Some(why) = self.restraint.refusal() {
            let error = Error::setup(format!("it was not started, since another turn has just found this: {why}"));
            self.dismiss(|waiter| waiter.is_for_service, || Err(error.clone()));
        }
        let doubt = || context.tell_all_trees(|| Input::StoreInDoubt);
        let pause = match doubting(self.update_state(name, context), doubt).await {
            Ok(pause) => pause,
            Err(error) if error.is_outage() => {
                self.due = Some(Instant::now() + self.backoff.get_or_insert_default().next_pause());
                return;
            }
            Err(error) => {
                self.dismiss(|_| true, || Err(error.clone()));
                None
            }
        };
        self.due = pause.map(|pause| Instant::now() + pause);
        self.backoff = None;
    }

    /// If the gate has no definition, its waiters fail, except those for a service, whose gate needs none.
    async fn read_state(&mut self, name: &Text, context: &Context) -> Result<StoredState> {
        match gates::read(context.store(), name).await {
            Ok((state, version)) => Ok(StoredState { state, version }),
            Err(error @ Error::UnknownGate { .. }) => {
                self.dismiss(|waiter| !waiter.is_for_service, || Err(error.clone()));
                Ok(StoredState { state: GateState::default(), version: 0 })
            }
            Err(error) => Err(error),
        }
    }

    /// Writes what this worker holds and wants to the gate, and admits the waiters that it is granted permits for.
    ///
    /// Gives the pause before the next visit to the gate, which is zero to go on at once, or `None` if no visit is needed.
    async fn update_state(&mut self, name: &Text, context: &Context) -> Result<Option<Duration>> {
        let store = context.store();
        let worker = context.worker();
        let stored = self.read_state(name, context).await?;
        let mut state = stored.state.clone();
        self.forget_dead_workers(&mut state, worker, store).await?;

        let now = store.now();
        for unsent in &self.unsent_reports {
            match unsent {
                ServiceReport::ProbeSucceeded => state.lift_limit(worker),
                ServiceReport::Limit { report, by_probe } => {
                    state.report_limit(report.clone(), by_probe.then_some(worker), now)
                }
            }
        }
        let granted = state.enter(self.claim(worker), now);
        if state != stored.state && !gates::swap(store, name, stored.version, &state).await? {
            // Another worker has written the gate meanwhile, so it is read again at once.
            return Ok(Some(Duration::ZERO));
        }
        self.unsent_reports.clear();
        // Other workers give a dead worker's permits away, so a worker that has lost its lease must admit nobody.
        context.check_lease(worker)?;

        let has_granted = !granted.is_empty();
        for want in granted {
            if state.limit.is_some() {
                self.probe = Some(self.next_permit);
            }
            self.admit(want, name, context);
        }
        let mut pause = POLL_PERIOD;
        if let Some(limit) = &state.limit {
            warn_if_new(name, limit, &mut self.warned_of, now);
            let has_not_heard = |waiter: &Waiter| waiter.is_for_service && waiter.known_until != Some(limit.until);
            self.dismiss(has_not_heard, || Ok(Admission::Limited(limit.clone())));
            pause = limit.until.since(now).clamp(POLL_PERIOD, PAUSED_POLL_PERIOD);
        }
        if !state.expects_write_from(worker) {
            return Ok(None);
        }
        Ok(Some(if has_granted { Duration::ZERO } else { pause }))
    }

    /// Frees the permits of other workers that have died. That matters only while somebody here waits.
    async fn forget_dead_workers(&mut self, state: &mut GateState, worker: WorkerId, store: &dyn Store) -> Result<()> {
        let others = state.others(worker);
        let is_check_due = self.workers_checked.is_none_or(|checked| checked.elapsed() >= CHECK_WORKERS_PERIOD);
        if is_check_due && !self.lines.is_empty() && !others.is_empty() {
            for dead in store.dead(others).await? {
                state.forget(dead, store.now());
            }
            self.workers_checked = Some(Instant::now());
        }
        Ok(())
    }

    fn admit(&mut self, want: Want, name: &Text, context: &Context) {
        // If the waiter has gone, the grant is dropped, which gives the permit back.
        let grant =
            Grant { gate: name.clone(), number: self.next_permit, gatekeeper: context.common.gatekeeper.clone() };
        self.next_permit += 1;
        self.held += 1;
        let Some(line) = self.lines.get_mut(&LineKey { tree: want.tree, priority: want.priority }) else { return };
        line.since = want.since;
        line.order = want.order;
        self.next_order = want.order + 1;
        if let Some(waiter) = line.waiters.pop_front() {
            let _ = waiter.reply.send(Ok(Admission::Granted(grant)));
        }
    }

    fn claim(&self, worker: WorkerId) -> Claim {
        let want = |(key, line): (&LineKey, &LocalLine)| Want {
            tree: key.tree,
            priority: key.priority,
            count: line.waiters.len() as u32,
            since: line.since,
            order: line.order,
        };
        Claim {
            worker,
            held: self.held,
            wants: self.lines.iter().map(want).collect(),
            paused_until: self.paused_until,
            next_order: self.next_order,
            room: self.restraint.room(self.held),
            is_probing: self.probe.is_some(),
        }
    }
}

fn warn_if_new(gate: &str, limit: &UsageLimit, warned_of: &mut Option<Timestamp>, now: Timestamp) {
    let pause = limit.until.since(now);
    let is_new = warned_of.is_none_or(|earlier| earlier.plus(millis(NOTABLE_PAUSE)) <= limit.until);
    if is_new && pause >= NOTABLE_PAUSE {
        *warned_of = Some(limit.until);
        let pause = words(millis(pause));
        tracing::warn!("{gate} has reached a limit, and is tried again in {pause}, or on a `retry`: {:?}", &*limit.why);
    }
}
