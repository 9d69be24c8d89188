//! The library, through its public API. Tests that involve time run on a paused clock.

mod access;
mod activity;
mod asking;
mod diagram;
mod durable_waits;
mod embedding;
mod endings;
#[cfg(feature = "model")]
mod file_tools;
mod files;
#[cfg(feature = "sqlite")]
mod fixture;
mod foreign_files;
mod gates;
mod groups;
mod layout;
mod leads;
#[cfg(feature = "sqlite")]
mod leads_of_0_2;
mod limits;
mod long_life;
mod machines;
mod managing;
mod messages;
#[cfg(feature = "model")]
mod model;
#[cfg(feature = "model")]
mod model_replies;
#[cfg(feature = "model")]
#[path = "../support/model_server.rs"]
mod model_server;
#[cfg(all(feature = "model", feature = "sqlite"))]
mod new_fixture;
mod observing;
mod order;
mod outages;
mod own_store;
mod past;
#[cfg(all(feature = "process", unix))]
mod process;
mod recovery;
mod removed_waits;
mod reopening;
mod result_order;
mod retrying;
mod rig;
mod rounds;
#[cfg(feature = "sqlite")]
mod snapshots;
mod spawning;
#[cfg(feature = "sqlite")]
mod sqlite;
mod stuck;
mod telemetry;
mod tools;
mod traces;
mod trees;
mod versions;
mod waiting;
