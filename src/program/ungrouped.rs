//! Systems other than Unix have no process groups, so there a program always runs to its end.

use std::{io, process::Command};

pub(crate) struct Family;

impl Family {
    pub fn prepare(_: &mut Command) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn started(&mut self, _process_id: u32) -> io::Result<()> {
        Ok(())
    }

    pub fn release(self) {}
}

pub(crate) fn is_shortage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::WouldBlock
}

/// Nothing is killed here, so there is nothing to wait for.
pub(crate) fn wait_for_kills() {}
