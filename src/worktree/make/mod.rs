//! Naming a workspace, making its folder, and bringing that up to date for a turn.

mod adopt;
pub(super) mod checkout;
mod clone;
mod folder;
mod included;
mod ports;
mod refresh;
mod settings;
mod start;
mod submodules;
