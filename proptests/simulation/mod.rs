//! The real Runtime on a paused clock, with random trees, verbs and faults. A seed decides all of them.

mod audit;
mod host;
mod link;
mod outcomes;
mod runner;
mod scenarios;
mod workers;

use std::{
    collections::{BTreeMap, BTreeSet},
    panic::catch_unwind,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use self::outcomes::Disturbances;
use super::{first_seed, paused, setting};
use crate::{AgentId, lifecycle::Record, testing::Fault};

#[derive(Clone, Copy, Debug)]
enum Weather {
    /// Commits fail, Managers die and the process restarts, all at random.
    Stormy,
    /// Several workers with leases share the tree, and each can pause, die, leave or join.
    StormyCluster,
    /// Nothing goes wrong, apart from one crash if that is given.
    Calm(Option<Crash>),
}

#[derive(Clone, Copy, Debug)]
struct Crash {
    commit: u64,
    fault: Fault,
}

/// What the host and the runners have been told, for the audit to hold against the journal.
#[derive(Default)]
struct Observations {
    /// The steps that runners may still take. This bound makes every run end.
    steps_left: u32,
    /// How many texts have been made, so that each is different.
    texts: u32,
    spawned: BTreeSet<AgentId>,
    sent: Vec<String>,
    /// The ids of the messages that the host got from `recv`.
    received: Vec<u64>,
    /// The children in each answer that gave the host an ending from a wait for any.
    waited: Vec<Vec<AgentId>>,
    ran: BTreeMap<AgentId, AgentThatRan>,
    /// How many runners are at work.
    runners: usize,
    /// The history, as the audit found it.
    history: Vec<Record>,
}

struct AgentThatRan {
    parent: Option<AgentId>,
    tools: BTreeSet<&'static str>,
}

struct RunSummary {
    commits: u64,
    /// One line for each record of the history, without its ids.
    history_lines: Vec<String>,
}

#[derive(Clone)]
struct World {
    seed: u64,
    random: Arc<Mutex<fastrand::Rng>>,
    observed: Arc<Mutex<Observations>>,
}

impl World {
    fn below(&self, bound: usize) -> usize {
        self.random.lock().usize(..bound)
    }

    fn pick<T>(&self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.random.lock().choice(Vec::from_iter(items))
    }

    /// Picks from few values, so that timers often fall together.
    fn time(&self) -> Duration {
        Duration::from_millis([0, 1, 10, 10, 100, 100, 500, 2000][self.below(8)])
    }

    fn text(&self) -> String {
        let mut observed = self.observed.lock();
        observed.texts += 1;
        format!("text {}", observed.texts)
    }
}

fn simulate<T, F: Future<Output = T>>(seed: u64, what: impl std::fmt::Debug, scenario: impl FnOnce(World) -> F) -> T {
    let random = Arc::new(Mutex::new(fastrand::Rng::with_seed(seed)));
    let observed = Arc::new(Mutex::new(Observations { steps_left: 100, ..Observations::default() }));
    let world = World { seed, random, observed };
    let run = async { tokio::time::timeout(Duration::from_secs(3600), scenario(world)).await.expect("it hung") };
    let run = std::panic::AssertUnwindSafe(|| paused(run));
    catch_unwind(run).unwrap_or_else(|_| panic!("replay {what:?} with SUBAGENTS_SEED={seed}"))
}

fn run(seed: u64, weather: Weather) -> RunSummary {
    simulate(seed, weather, |world| host::live(world, weather))
}

pub fn stormy_history(seed: u64) -> Vec<Record> {
    simulate(seed, Weather::Stormy, async |world| {
        host::live(world.clone(), Weather::Stormy).await;
        std::mem::take(&mut world.observed.lock().history)
    })
}

/// Gives `usual` seeds, unless the environment asks for a number or a time.
fn seeds(usual: u64) -> impl Iterator<Item = u64> {
    let started = Instant::now();
    let seconds = setting("SUBAGENTS_SECONDS");
    let most = setting("SUBAGENTS_SEEDS").unwrap_or(if seconds.is_some() { u64::MAX } else { usual });
    (first_seed()..)
        .take(most as usize)
        .take_while(move |_| seconds.is_none_or(|seconds| started.elapsed().as_secs() < seconds))
}

fn storm(weather: Weather, usual: u64) {
    let mut runs = 0;
    let mut records = 0;
    for seed in seeds(usual) {
        runs += 1;
        records += run(seed, weather).history_lines.len();
    }
    println!("{weather:?}: {runs} seeds, {records} records");
    assert!(records > runs * 20, "the runs did next to nothing");
}

fn changes_no_outcome(disturbances: Disturbances, seeds: impl Iterator<Item = u64>) {
    let mut runs = 0;
    let mut agents = 0;
    for seed in seeds {
        let [peaceful, disturbed] = [Disturbances::default(), disturbances]
            .map(|what| simulate(seed, what, |world| outcomes::run(world, what)));
        assert_eq!(peaceful, disturbed, "replay {disturbances:?} with SUBAGENTS_SEED={seed}");
        runs += 1;
        agents += peaceful.len();
    }
    println!("{disturbances:?}: {runs} seeds, {agents} agents");
    assert!(agents > runs * 2, "the runs did next to nothing");
}

#[test]
fn every_promise_holds_in_a_storm() {
    storm(Weather::Stormy, 200);
}

#[test]
fn every_promise_holds_among_workers_in_a_storm() {
    storm(Weather::StormyCluster, 60);
}

#[test]
fn no_outcome_changes_in_a_storm_of_outages_onlookers_and_short_jobs() {
    changes_no_outcome(Disturbances { outages: true, looking: true, short_jobs: true }, seeds(100));
}

#[test]
fn outages_alone_change_no_outcome() {
    changes_no_outcome(Disturbances { outages: true, ..Disturbances::default() }, (first_seed()..).take(20));
}

#[test]
fn looking_alone_changes_no_outcome() {
    changes_no_outcome(Disturbances { looking: true, ..Disturbances::default() }, (first_seed()..).take(20));
}

#[test]
fn short_jobs_alone_change_no_outcome() {
    changes_no_outcome(Disturbances { short_jobs: true, ..Disturbances::default() }, (first_seed()..).take(20));
}

#[test]
fn every_promise_holds_after_a_crash_at_any_commit() {
    for seed in (first_seed()..).take(4) {
        for commit in 0..run(seed, Weather::Calm(None)).commits {
            for fault in [Fault::Stall, Fault::StallAnswer] {
                run(seed, Weather::Calm(Some(Crash { commit, fault })));
            }
        }
    }
}

#[test]
fn a_seed_replays_its_run() {
    for seed in (first_seed()..).take(40) {
        let weather = if seed % 4 == 0 { Weather::StormyCluster } else { Weather::Stormy };
        let first = run(seed, weather).history_lines;
        let second = run(seed, weather).history_lines;
        let same = first.iter().zip(&second).take_while(|(first, second)| first == second).count();
        assert_eq!(first[same..], second[same..], "seed {seed}, after {:?}", &first[same.saturating_sub(5)..same]);
    }
}
