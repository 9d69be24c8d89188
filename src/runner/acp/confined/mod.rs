//! What each coding agent needs in a sandbox: its model's host and key, and a home for its sessions.
//!
//! An agent keeps its sessions beside its settings, hooks and scripts, which run outside the sandbox later. So a confined
//! agent gets a `home` of its own, with links to the user's settings, and writes nothing of the user's.

mod claude;
mod codex;
mod gemini;
mod home;
mod launch;
mod opencode;

use std::{io, process::Command};

use self::launch::Launch;
use super::{preset::Product, settings::Approve};
use crate::{ProgramNeeds, Turn};

/// The mode in which Codex uses no sandbox of its own, and asks nothing.
pub(super) const CODEX_FREE_MODE: &str = "agent-full-access";

/// Adds to the command that starts the agent, if the agent is confined.
pub(super) fn prepare(
    product: Product,
    turn: &Turn,
    approve: Approve,
    command: &mut Command,
) -> io::Result<ProgramNeeds> {
    if turn.sandbox().is_none() {
        return Ok(ProgramNeeds::default());
    }
    if runs_freely(product, turn, approve) {
        command.env("INITIAL_AGENT_MODE", CODEX_FREE_MODE);
    }
    let mut launch = Launch { turn, command, needs: ProgramNeeds::default() };
    match product {
        Product::Claude => claude::prepare(&mut launch)?,
        Product::Codex => codex::prepare(&mut launch)?,
        Product::Gemini => gemini::prepare(&mut launch)?,
        Product::OpenCode => opencode::prepare(&mut launch)?,
        Product::Other => {}
    }
    Ok(launch.needs)
}

/// Codex's own sandbox cannot start inside ours, and Codex has no mode without it that asks. So it keeps its sandbox only
/// if some command may be refused. It must then ask to run each command outside that sandbox.
pub(super) fn runs_freely(product: Product, turn: &Turn, approve: Approve) -> bool {
    let may_be_refused = approve == Approve::None || !turn.access().restrictions(&["Bash", "Edit", "Read"]).is_empty();
    product == Product::Codex && turn.sandbox().is_some() && !may_be_refused
}
