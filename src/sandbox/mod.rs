//! Confining a program with `srt`, the npm package `@anthropic-ai/sandbox-runtime`.
//!
//! A confined command is `node launch.mjs WORDS`. That script sets the sandbox up as a `plan` says, and runs `enter.sh`
//! inside it, which becomes the program.
//!
//! Where no sandbox can run, the file `unavailable.rs` takes this one's place.

mod caches;
mod credentials;
mod hidden;
mod installation;
mod interface;
mod launcher;
mod plan;
mod trial;

pub use self::interface::ProgramNeeds;
pub(crate) use self::{
    hidden::Readable,
    interface::{Bounds, WorkspaceBounds},
    launcher::Launcher,
};
