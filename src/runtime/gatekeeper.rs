//! The task that gets permits for this Runtime's turns. One write to a gate serves all who wait there.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::context::Context;
use crate::{
    AgentId, Error, Result, Text, Timestamp, WorkerId,
    gate::{
        Admission, Claim, GateMessage, Grant, Ledger, Report, Request, Restraint, UsageLimit, Verdict, Waiter, Want,
    },
    ownership::{Input, backoff::Backoff},
    session::doubting,
    store::gates,
    time::{millis, words},
};

/// How often a gate is read while anybody here waits at it.
const POLL: Duration = Duration::from_millis(25);
/// The same, while a limit's pause lasts.
const PAUSED_POLL: Duration = Duration::from_millis(500);
/// A shorter pause is not worth a warning.
const NOTABLE_PAUSE: Duration = Duration::from_secs(3);
/// How often, meanwhile, the other workers that it names are checked for life.
const CHECK_WORKERS: Duration = Duration::from_millis(500);

/// This Runtime's side of one gate.
#[derive(Default)]
struct Side {
    /// The `Permit`s that exist.
    held: u32,
    lines: BTreeMap<(AgentId, i16), Line>,
    paused_until: Timestamp,
    next_order: u64,
    /// When to go to the store next. `None` if it has all that we have to say.
    due: Option<Instant>,
    workers_checked: Option<Instant>,
    backoff: Option<Backoff>,
    next_permit: u64,
    /// The permit that tries a service after its limit's pause.
    probe: Option<u64>,
    /// The end of the last pause that this process has warned of.
    warned_of: Option<Timestamp>,
    /// What the ledger has yet to be told, oldest first.
    news: Vec<News>,
    restraint: Restraint,
}

enum News {
    ProbeSucceeded,
    Limit { report: Report, by_probe: bool },
}

/// A ledger as it was read.
struct Stored {
    ledger: Ledger,
    version: u64,
}

/// The waiters of one tree and priority, oldest first.
struct Line {
    waiters: VecDeque<Waiter>,
    since: Timestamp,
    order: u64,
}

pub(super) async fn run(context: Arc<Context>, mut inbox: mpsc::UnboundedReceiver<GateMessage>) {
    let (mut sides, mut messages) = (BTreeMap::<Text, Side>::new(), Vec::new());
    loop {
        let due = sides.values().filter_map(|side| side.due).min();
        tokio::select! {
            biased;
            _ = inbox.recv_many(&mut messages, usize::MAX) => {}
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
        }
        let now = context.store().now();
        sides.values_mut().for_each(|side| side.restraint.forget_old(now));
        for GateMessage { gate, request } in messages.drain(..) {
            sides.entry(gate).or_default().receive(request, now);
        }
        for (name, side) in sides.iter_mut().filter(|(_, side)| side.due.is_some_and(|due| due <= Instant::now())) {
            side.visit_store(name, &context).await;
        }
        sides.retain(|_, side| side.is_in_use());
    }
}

impl Side {
    fn is_in_use(&self) -> bool {
        self.due.is_some() || self.held > 0 || !self.restraint.is_empty()
    }

    fn receive(&mut self, request: Request, now: Timestamp) {
        match request {
            Request::Enter { tree, priority, waiter } => {
                let line = Line { waiters: VecDeque::new(), since: now, order: self.next_order };
                self.lines.entry((tree, priority)).or_insert(line).waiters.push_back(waiter);
                self.next_order += 1;
            }
            Request::Leave { permit } => {
                self.held = self.held.saturating_sub(1);
                self.probe.take_if(|probe| *probe == permit);
            }
            Request::Pause { ms } => self.paused_until = self.paused_until.max(now.plus(ms)),
            Request::Verdict { permit, verdict } => self.hear(permit, verdict, now),
        }
        if self.backoff.is_none() {
            self.due = Some(Instant::now());
        }
    }

    fn hear(&mut self, permit: u64, verdict: Verdict, now: Timestamp) {
        let by_probe = self.probe.take_if(|probe| *probe == permit).is_some();
        match verdict {
            Verdict::Works => {
                self.restraint.succeeded();
                if by_probe {
                    self.news.push(News::ProbeSucceeded);
                }
            }
            Verdict::Limited(report) => self.news.push(News::Limit { report, by_probe }),
            Verdict::Throttled(report) => {
                // A probe is alone, so it says nothing of how many calls the service takes.
                if !by_probe {
                    self.restraint.throttled(permit, self.next_permit, self.held, now);
                }
                self.news.push(News::Limit { report, by_probe });
            }
            Verdict::Refused(why) => self.restraint.refuse(why, now),
        }
    }

    /// Takes these waiters out of their lines, and gives each the answer.
    fn dismiss(&mut self, is_meant: impl Fn(&Waiter) -> bool, answer: impl Fn() -> Result<Admission>) {
        for line in self.lines.values_mut() {
            for waiter in std::mem::take(&mut line.waiters) {
                if is_meant(&waiter) {
                    let _ = waiter.reply.send(answer());
                } else {
                    line.waiters.push_back(waiter);
                }
            }
        }
        self.lines.retain(|_, line| !line.waiters.is_empty());
    }

    async fn visit_store(&mut self, name: &Text, context: &Context) {
        self.lines.values_mut().for_each(|line| line.waiters.retain(|waiter| !waiter.reply.is_closed()));
        self.lines.retain(|_, line| !line.waiters.is_empty());
        if let Some(why) = self.restraint.refusal() {
            let error = Error::setup(format!("it was not started, since another turn has just found this: {why}"));
            self.dismiss(|waiter| waiter.is_for_service, || Err(error.clone()));
        }
        let doubt = || context.living_trees().iter().for_each(|tree| tree.input(Input::StoreInDoubt));
        let pause = match doubting(self.update_ledger(name, context), doubt).await {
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
        (self.due, self.backoff) = (pause.map(|pause| Instant::now() + pause), None);
    }

    /// A service's gate needs no definition.
    async fn read_ledger(&mut self, name: &Text, context: &Context) -> Result<Stored> {
        match gates::read(context.store(), name).await {
            Ok((ledger, version)) => Ok(Stored { ledger, version }),
            Err(error @ Error::UnknownGate { .. }) => {
                self.dismiss(|waiter| !waiter.is_for_service, || Err(error.clone()));
                Ok(Stored { ledger: Ledger::default(), version: 0 })
            }
            Err(error) => Err(error),
        }
    }

    /// Gives the pause before the next visit, if one is needed.
    async fn update_ledger(&mut self, name: &Text, context: &Context) -> Result<Option<Duration>> {
        let store = context.store();
        let worker = context.worker();
        let stored = self.read_ledger(name, context).await?;
        let mut ledger = stored.ledger.clone();
        let others = ledger.others(worker);
        let is_check_due = self.workers_checked.is_none_or(|at| at.elapsed() >= CHECK_WORKERS);
        if is_check_due && !self.lines.is_empty() && !others.is_empty() {
            for dead in store.dead(others).await? {
                ledger.forget(dead, store.now());
            }
            self.workers_checked = Some(Instant::now());
        }

        let now = store.now();
        for news in &self.news {
            match news {
                News::ProbeSucceeded => ledger.lift_limit(worker),
                News::Limit { report, by_probe } => {
                    ledger.report_limit(report.clone(), by_probe.then_some(worker), now)
                }
            }
        }
        let granted = ledger.enter(self.claim(worker), now);
        if ledger != stored.ledger && !gates::swap(store, name, stored.version, &ledger).await? {
            return Ok(Some(Duration::ZERO));
        }
        self.news.clear();
        // Others give a dead worker's permits away.
        context.check_lease(worker)?;

        let has_granted = !granted.is_empty();
        for want in granted {
            if ledger.limit.is_some() {
                self.probe = Some(self.next_permit);
            }
            self.admit(want, name, context);
        }
        let mut poll = POLL;
        if let Some(limit) = &ledger.limit {
            warn_if_new(name, limit, &mut self.warned_of, now);
            let is_news = |waiter: &Waiter| waiter.is_for_service && waiter.known_until != Some(limit.until);
            self.dismiss(is_news, || Ok(Admission::Limited(limit.clone())));
            poll = limit.until.since(now).clamp(POLL, PAUSED_POLL);
        }
        Ok(ledger.expects_word_from(worker).then_some(if has_granted { Duration::ZERO } else { poll }))
    }

    fn admit(&mut self, want: Want, name: &Text, context: &Context) {
        // If the waiter has gone, so does the permit, and it says so.
        let grant =
            Grant { gate: name.clone(), number: self.next_permit, gatekeeper: context.common.gatekeeper.clone() };
        self.next_permit += 1;
        self.held += 1;
        let Some(line) = self.lines.get_mut(&(want.tree, want.priority)) else { return };
        line.since = want.since;
        line.order = want.order;
        self.next_order = want.order + 1;
        if let Some(waiter) = line.waiters.pop_front() {
            let _ = waiter.reply.send(Ok(Admission::Granted(grant)));
        }
    }

    fn claim(&self, worker: WorkerId) -> Claim {
        let want = |(&(tree, priority), line): (&(AgentId, i16), &Line)| Want {
            tree,
            priority,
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
