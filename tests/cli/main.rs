//! The built binary, as real processes.

mod carrying_on;
mod commands;
mod failing_disks;
mod gates;
mod kills;
mod leads;
mod mcp;
#[path = "../support/model_server.rs"]
mod model_server;
mod models;
mod postgres;
mod released;
mod run;
mod sandbox;
