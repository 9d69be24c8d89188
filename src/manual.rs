//! Runs the Rust examples of the README and of the manual as doc tests.

#[cfg(feature = "sqlite")]
#[doc = include_str!("../README.md")]
struct Readme;

#[doc = include_str!("../docs/getting-started.md")]
struct GettingStarted;

#[doc = include_str!("../docs/leads.md")]
struct Leads;

#[doc = include_str!("../docs/long-life.md")]
struct LongLife;
