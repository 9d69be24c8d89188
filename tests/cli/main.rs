//! The built binary, as real processes.

mod carrying_on;
mod coding_agents;
mod coding_limits;
mod coding_replies;
mod commands;
mod default_store;
mod detaching;
mod failing_disks;
mod gates;
mod hosts;
mod kills;
mod leads;
mod manual;
mod mcp;
#[path = "../support/model_server.rs"]
mod model_server;
mod model_tools;
mod models;
mod naming;
mod postgres;
mod programs;
mod providers;
mod real_agents;
mod real_replies;
mod real_rules;
mod reference;
mod released;
mod retrying;
mod routing;
mod rules;
mod run;
mod sandbox;
mod stores;
mod ui;
mod upgrading;
mod workspaces;
