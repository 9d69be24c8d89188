//! Runs the Rust examples of the README and of the manual as doc tests.
//!
//! `tests/cli/manual.rs` runs the shell examples, and checks that no page with Rust in it is missing here.

#![allow(rustdoc::invalid_codeblock_attributes, reason = "`file=` in a fence is for tests/cli/manual.rs")]

#[cfg(feature = "sqlite")]
#[doc = include_str!("../README.md")]
struct Readme;

#[doc = include_str!("../docs/guides/changing-a-lead.md")]
struct ChangingALead;

#[doc = include_str!("../docs/guides/embedding.md")]
struct Embedding;

#[doc = include_str!("../docs/guides/leads.md")]
struct Leads;

#[doc = include_str!("../docs/guides/long-lived-roots.md")]
struct LongLivedRoots;

#[doc = include_str!("../docs/guides/long-loops.md")]
struct LongLoops;

#[doc = include_str!("../docs/guides/own-loop.md")]
struct OwnLoop;

#[doc = include_str!("../docs/guides/rate-limits.md")]
struct RateLimits;

#[cfg(all(feature = "acp", feature = "workspaces"))]
#[doc = include_str!("../docs/guides/sandbox.md")]
struct Sandbox;

#[doc = include_str!("../docs/guides/steps.md")]
struct Steps;

#[doc = include_str!("../docs/guides/testing.md")]
struct Testing;

#[cfg(feature = "opentelemetry")]
#[doc = include_str!("../docs/guides/traces.md")]
struct Traces;

#[doc = include_str!("../docs/guides/trees.md")]
struct Trees;

#[doc = include_str!("../docs/guides/waiting.md")]
struct Waiting;

#[doc = include_str!("../docs/internals/architecture.md")]
struct Architecture;
