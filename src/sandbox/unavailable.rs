//! Stands in for `mod.rs` where no sandbox can run. A confined agent's programs then fail to start.

#![allow(dead_code, reason = "nothing here reads what a sandbox would need")]

mod interface;

use std::{io, path::Path, process::Command};

pub use self::interface::ProgramNeeds;
pub(crate) use self::interface::{Bounds, WorkspaceBounds};

pub(crate) enum Launcher {}

impl Launcher {
    pub fn new() -> io::Result<Self> {
        Err(io::Error::other("the sandbox needs Linux or macOS, and the feature `workspaces` of `subagents`"))
    }

    pub fn confine(&self, _: &Command, _: &Bounds, _: &ProgramNeeds) -> io::Result<Command> {
        match *self {}
    }

    pub fn blocked(&self) -> Vec<String> {
        match *self {}
    }
}

pub(crate) struct Readable;

impl Readable {
    pub fn within(_: &Bounds) -> Self {
        Self
    }

    pub fn has(&self, _: &Path) -> bool {
        false
    }
}
