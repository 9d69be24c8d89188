//! The ownership machine, driven by hand: each test is an order of inputs, and the actions that must follow.

mod claiming;
mod committing;
mod fences;
mod fetching;
mod forwarding;
mod log;
mod outages;
mod recovering;
mod releasing;
mod reloading;
mod requests;
mod rig;
mod serving;
mod snapshots;
