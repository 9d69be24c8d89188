//! Giving each workspace ten ports of its own, so that two agents' servers do not meet.
//!
//! A block of ports is claimed by a file beside the workspaces, which has its owner's name.

use std::{
    io::Result,
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
};

use fs_err as fs;

use crate::worktree::{disk, interface::Worktree};

const PORTS_IN_BLOCK: u16 = 10;
/// The blocks lie above the ports of the usual services, and below those that the system deals out.
const FIRST_PORT: u16 = 12_000;
const BLOCKS: u16 = 2000;

impl Worktree {
    /// Call it only with the workspace's lock.
    pub(in crate::worktree) fn claim_ports(&self) -> Result<()> {
        let Some(place) = self.path().parent() else { return Ok(()) };
        if self.first_port().is_some() {
            return Ok(());
        }
        let all_claims = std::fs::File::open(place)?;
        all_claims.lock()?;
        let claimed = self.claim_a_free_block();
        // To close the file is not enough, since a program that is just starting may have a copy of it.
        all_claims.unlock()?;
        claimed
    }

    fn claim_a_free_block(&self) -> Result<()> {
        // The search starts at a place that follows from the name, so it is short however many blocks are taken.
        let start = (crc32fast::hash(self.name().as_bytes()) % u32::from(BLOCKS)) as u16;
        for block in (start..BLOCKS).chain(0..start) {
            let first = FIRST_PORT + block * PORTS_IN_BLOCK;
            if !self.is_claimed(first)? && !is_in_use(first) {
                fs::write(self.claim_file(first), self.name())?;
                return fs::write(self.port_file(), first.to_string());
            }
        }
        tracing::warn!("{} has no SUBAGENTS_PORT, since all ports are taken; close some agents", self.workspace.path);
        Ok(())
    }

    /// A claim ends with its owner's private folder.
    fn is_claimed(&self, first: u16) -> Result<bool> {
        let owner = disk::read_text(&self.claim_file(first))?;
        Ok(!owner.is_empty() && self.path().with_file_name(format!(".{owner}")).exists())
    }

    pub(in crate::worktree) fn release_ports(&self) -> Result<()> {
        let Some(first) = self.first_port() else { return Ok(()) };
        if disk::read_text(&self.claim_file(first))? == self.name() {
            disk::remove_file(&self.claim_file(first))?;
        }
        Ok(())
    }

    fn claim_file(&self, first: u16) -> PathBuf {
        self.path().with_file_name(format!(".port.{first}"))
    }
}

fn is_in_use(first: u16) -> bool {
    let is_taken = |port| {
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        bound.is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse)
    };
    (first..first + PORTS_IN_BLOCK).any(is_taken)
}
