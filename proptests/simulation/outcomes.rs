//! Deterministic runners that use `?` on every call, run twice: once in peace, and once disturbed in ways that must
//! change no outcome.

use std::{
    cell::Cell,
    collections::BTreeMap,
    ops::ControlFlow::{Break, Continue},
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt};
use tokio::time::sleep;

use super::{
    World,
    link::{LEASE, Link, OUTAGES},
};
use crate::{
    AgentId, AgentSpec, Gate, Input, Limits, MemoryStore, Operator, Result, Retry, Root, Runtime, RuntimeBuilder,
    Session, Source, Spawn, Turn, TurnError, TurnResult, Usage, Wait, lifecycle::Event, observe::Observer, summarize,
    testing::check_history,
};

#[derive(Clone, Copy, Debug, Default)]
pub struct Disturbances {
    /// Outages have any length on a store without leases, and last up to half a lease on a store with leases.
    pub outages: bool,
    /// The host waits on the root, in every way.
    pub looking: bool,
    /// Other processes join, do a job of their own, and leave.
    pub short_jobs: bool,
}

/// What became of each agent, by its task.
pub type Fates = BTreeMap<String, Vec<String>>;

/// A task is a number that decides all that its agent does, and then its path in the tree.
async fn job(turn: Turn) -> TurnResult {
    let session = turn.session();
    if !matches!(turn.message().source(), Source::Task | Source::Person) {
        return Ok(summarize(session.list().await?).tally());
    }
    let (number, path) = turn.input().split_once(' ').unwrap();
    let mut plan = fastrand::Rng::with_seed(number.parse()?);
    // These run the job again from the top, so they come before all that is not saved.
    for step in 0..plan.u32(..3) {
        let name = step.to_string();
        let time = Duration::from_millis(plan.u64(..400));
        match plan.u32(..7) {
            0 => turn.step(name, || async { Ok(turn.progress("a step").await?) }).await?,
            1 => turn.sleep(name, time * 5).await?,
            // A person cannot answer during an outage, so a wait with a timeout above the ask would rightly run out.
            2 if !path.contains('!') => turn.approve(&name, path).await?,
            3 => fail_twice(&turn, &name, time).await?,
            4 => signal_itself(&turn, &name, time).await?,
            5 => take_rounds(&turn, &name, time).await?,
            _ => turn.step(name, || hold_permit(&turn, time)).await?,
        }
    }
    for step in 0..plan.u32(..4) {
        match plan.u32(..6) {
            0 => turn.note(&step).await?,
            1 => turn.check_budget().await.and(turn.record_usage(Usage::call(1, 1)).await)?,
            2 => turn.say(format!("it has {} notes", turn.notes::<u32>().await?.len())).await?,
            3 if turn.depth() > 0 => {
                session.send_input(session.parent().unwrap(), path).await?;
            }
            _ => sleep(Duration::from_millis(plan.u64(..400))).await,
        }
    }
    if turn.depth() == 0 || (turn.depth() == 1 && plan.bool()) {
        return lead(&turn, path, plan).await;
    }
    match plan.u32(..8) {
        0 => return Err(TurnError::new("it broke")),
        1 => sleep(Duration::from_secs(5)).await,
        2 => turn.finish(path.into()).await?,
        _ => {}
    }
    Ok(path.into())
}

/// The step's notes count its tries, so a try that was made twice would show.
async fn fail_twice(turn: &Turn, name: &str, pause: Duration) -> Result<(), TurnError> {
    let work = || async {
        let tries = turn.notes::<String>().await?.iter().filter(|note| *note == name).count();
        turn.note(name).await?;
        turn.record_usage(Usage::call(2, 2)).await?;
        if tries < 2 { Err(TurnError::new("not yet")) } else { Ok(()) }
    };
    turn.step(name, work).retry(Retry::attempts(3).backoff(pause, pause)).await
}

/// The first wait gets the signal, and the second runs out of time.
async fn signal_itself(turn: &Turn, name: &str, time: Duration) -> Result<(), TurnError> {
    turn.session().signal(turn.agent_id(), name, 1).key(turn.key(name)).await?;
    for _ in 0..2 {
        let value: Option<u32> = turn.signal(name).timeout(time).await?;
        turn.progress(format!("the signal is {value:?}")).await?;
    }
    Ok(())
}

async fn take_rounds(turn: &Turn, name: &str, pause: Duration) -> Result<(), TurnError> {
    turn.repeat(name, 0, async |round, sum: u64| {
        let sum = sum + round.step("add", || async { Ok(round.number()) }).await?;
        round.progress(format!("the sum is {sum}")).await?;
        round.sleep("pause", pause).await?;
        Ok(if round.number() < 2 { Continue(sum) } else { Break(()) })
    })
    .await
}

const GATE_WIDTH: u32 = 2;

thread_local! {
    /// A seed has its thread to itself.
    static PERMITS_HELD: Cell<u32> = const { Cell::new(0) };
    static GATE_WAS_PASSED: Cell<bool> = const { Cell::new(false) };
}

async fn hold_permit(turn: &Turn, time: Duration) -> Result<(), TurnError> {
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            PERMITS_HELD.set(PERMITS_HELD.get() - 1);
        }
    }
    let _permit = turn.enter("gate").await?;
    PERMITS_HELD.set(PERMITS_HELD.get() + 1);
    let _counted = Counted;
    // A panic would only fail the turn, in both runs alike.
    if PERMITS_HELD.get() > GATE_WIDTH {
        GATE_WAS_PASSED.set(true);
    }
    sleep(time).await;
    Ok(())
}

async fn lead(turn: &Turn, path: &str, mut plan: fastrand::Rng) -> TurnResult {
    if plan.u32(..4) == 0 {
        let requests = (0..3).map(|child| Spawn::new("job", format!("{} {path}.{child}", plan.u32(..))));
        return Ok(turn.spawn_group("parts", requests.collect::<Vec<_>>()).await?.settled().await?.tally());
    }
    let session = turn.session();
    let mut ids = Vec::new();
    let way = plan.u32(..4);
    let path = if way == 2 { format!("{path}!") } else { path.into() };
    for child in 0..plan.u32(1..5) {
        ids.push(session.spawn(Spawn::new("job", format!("{} {path}.{child}", plan.u32(..)))).await?);
    }
    let mut endings = 0;
    match way {
        0 => return Ok("suspended".into()),
        1 => endings = session.endings().try_collect::<Vec<_>>().await?.len(),
        // Only a child's message cuts a wait short. Its timeout is longer than all the work below it.
        2 => {
            while !session
                .wait_outcome(Wait::all().timeout(Duration::from_secs(55)))
                .await
                .map(|outcome| outcome.incomplete().is_empty() || !outcome.was_interrupted())?
            {}
        }
        _ => {
            while endings < ids.len() {
                endings +=
                    session.wait(Wait::any().forever()).await?.iter().filter(|child| child.ending().is_some()).count();
            }
        }
    }
    let tally = summarize(session.list().await?).tally();
    turn.progress(format!("{endings} endings: {tally}")).await?;
    Ok(tally)
}

struct Cluster {
    world: World,
    store: MemoryStore,
    links: Vec<Link>,
}

impl Cluster {
    fn builder(&self, link: Link) -> RuntimeBuilder {
        let limits = Limits::new().max_running(3).turn_timeout(Duration::from_secs(3)).grace(Duration::from_millis(10));
        Runtime::builder()
            .store(link)
            .limits(limits)
            .agent(AgentSpec::new("job", "Does what its task says").escalate(), job)
    }

    async fn join(&mut self, capacity: usize) -> Runtime {
        let link = self.links.push_mut(Link::new(&self.store, &self.world)).clone();
        self.builder(link).capacity(capacity).gate("gate", Gate::new().at_once(GATE_WIDTH)).start().await.unwrap()
    }

    async fn break_links(&self, has_leases: bool) {
        for _ in 0..4 {
            sleep(self.world.time()).await;
            let longest = if has_leases { LEASE / 2 } else { Duration::from_secs(100) };
            let length = longest / [1, 1, 2, 7, 40, 500][self.world.below(6)];
            let outage = self.world.pick(OUTAGES).unwrap();
            let hits_all = self.world.below(2) == 0;
            for link in &self.links {
                if hits_all || self.world.below(2) == 0 {
                    link.break_for(outage, length);
                }
            }
            // Outages that follow each other closely are one long outage to a lease.
            sleep(length + if has_leases { length.min(LEASE / 4) + LEASE / 8 } else { Duration::ZERO }).await;
        }
    }

    async fn run_short_jobs(&self) {
        for number in 0..3 {
            sleep(self.world.time()).await;
            let builder = self.builder(Link::new(&self.store, &self.world)).only_own_roots();
            let runtime = builder.start().await.unwrap();
            let session = until_ok(async || runtime.session(format!("short {number}")).await).await;
            until_ok(async || session.delegate(Spawn::new("job", "1 short").key("k")).await).await;
            let _ = runtime.shutdown_within(Duration::ZERO).await;
        }
    }

    async fn look(&self, session: &Session) {
        for _ in 0..12 {
            sleep(self.world.time() / 8).await;
            let timeout = self.world.time();
            match self.world.below(4) {
                0 => {
                    let _ = tokio::time::timeout(timeout, session.endings().count()).await;
                }
                1 => {
                    let _ = session.wait(Wait::any().timeout(timeout)).await;
                }
                2 => {
                    let _ = session.wait(Wait::all().timeout(timeout)).await;
                }
                _ => {
                    let _ = session.list().await;
                }
            }
        }
    }
}

/// Repeats a host's call, which fails during an outage, until it succeeds.
async fn until_ok<T>(call: impl AsyncFn() -> Result<T>) -> T {
    loop {
        match call().await {
            Ok(answer) => return answer,
            Err(error) => assert!(matches!(error, crate::Error::Store(_)), "{error}"),
        }
        sleep(Duration::from_millis(50)).await;
    }
}

pub async fn run(world: World, disturbances: Disturbances) -> Fates {
    let has_leases = world.below(3) > 0;
    let has_runner = world.below(3) > 0;
    let task = format!("{} root", world.below(1 << 30));
    let store = if has_leases { MemoryStore::with_lease(LEASE) } else { MemoryStore::new() };
    let mut cluster = Cluster { world: world.clone(), store: store.clone(), links: Vec::new() };
    let hosts_capacity = if has_leases { world.below(3) } else { 2 + world.below(9) };
    let mut runtimes = vec![cluster.join(hosts_capacity).await];
    if has_leases {
        for _ in 0..=world.below(3) {
            runtimes.push(cluster.join(1 + world.below(3)).await);
        }
    }
    let root = if has_runner { Root::new("main").agent("job") } else { Root::new("main") };
    let session = runtimes[0].session(root).await.unwrap();

    let observer = Observer::new(store);
    let work = async {
        if has_runner {
            until_ok(async || session.tell(Input::new(&task).key("k")).await).await;
        } else {
            let requests = (0..4).map(|n| Spawn::new("job", format!("{n}{task}.{n}")).key(n.to_string()));
            until_ok(async || session.spawn_all(requests.clone()).await).await;
        }
        if disturbances.looking {
            cluster.look(&session).await;
        }
        while !observer.root_of(session.id()).await.unwrap().at_rest {
            sleep(Duration::from_millis(500)).await;
        }
    };
    // A person, whose own way to the store never fails.
    let person = async {
        let operator = Operator::new(cluster.store.clone());
        loop {
            for root in observer.roots().await.unwrap() {
                for ask in observer.asks(root.id).await.unwrap() {
                    let _ = operator.answer(root.id, ask.id, true.into()).await;
                }
            }
            sleep(Duration::from_secs(1)).await;
        }
    };
    let outages = async {
        if disturbances.outages {
            cluster.break_links(has_leases).await;
        }
    };
    let short_jobs = async {
        if disturbances.short_jobs && has_leases {
            cluster.run_short_jobs().await;
        }
    };
    let disturbed = async {
        tokio::join!(biased; outages, short_jobs);
        std::future::pending().await
    };
    tokio::select! { biased; () = work => {}, () = disturbed => {}, () = person => {} }
    assert!(!GATE_WAS_PASSED.get(), "too many held a permit");
    fates(&observer, session.id()).await
}

/// Each agent's ending, and what its runner recorded. A call that took effect twice, or never, shows here.
async fn fates(observer: &Observer, root: AgentId) -> Fates {
    let history = observer.history(root).await.unwrap();
    check_history(&history).unwrap();
    let mut tasks = BTreeMap::from([(root, "root".to_owned())]);
    let mut fates = Fates::new();
    for record in &history {
        if let Event::Spawned { input, .. } = record.event() {
            tasks.insert(record.agent(), input.to_string());
        }
        let entry = match record.event() {
            Event::Spawned { .. }
            | Event::Used { .. }
            | Event::Stepped { .. }
            | Event::StepFailed { .. }
            | Event::Repeated { .. }
            | Event::Signalled { .. }
            | Event::Woken { .. }
            | Event::Resolved { .. }
            | Event::Interrupted { .. } => record.event().name().into(),
            Event::Noted { json: text }
            | Event::Said { text, .. }
            | Event::Progressed { text, .. }
            | Event::Received { text, .. } => text.to_string(),
            Event::Ended { ending, .. } => {
                let whole_output = if ending.is_truncated() { None } else { ending.output() };
                format!("{} {whole_output:?}", ending.outcome())
            }
            _ => continue,
        };
        fates.entry(tasks[&record.agent()].clone()).or_default().push(entry);
    }
    for entries in fates.values_mut() {
        entries.sort();
    }
    fates
}
