//! Seeded property tests. They are a module of the library, since they drive its private core.
//!
//! `SUBAGENTS_SEED` sets the first seed. For the simulation, `SUBAGENTS_SEEDS` or `SUBAGENTS_SECONDS` sets how many.

mod access;
mod against_the_model;
mod eviction;
mod leads;
mod model;
mod ownership;
mod pure_system;
#[cfg(unix)]
mod rules;
mod running_system;
mod scenarios;
mod simulation;
mod snapshots;

use proptest::test_runner::{Config, RngSeed, TestRunner};

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

fn first_seed() -> u64 {
    setting("SUBAGENTS_SEED").unwrap_or(0)
}

fn cases(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(first_seed()),
        failure_persistence: None,
        ..Config::default()
    })
}

/// Runs `test` on one thread, with a paused clock.
fn paused<T>(test: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(test)
}
