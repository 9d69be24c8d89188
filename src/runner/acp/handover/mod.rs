//! Handing an agent its rules and caps, so that they bind what it does without asking.
//!
//! [`unenforced`] reports what an agent cannot be handed.

mod claude;
mod codex;
mod environment;
mod gemini;
mod opencode;
mod restrictions;

use std::{io, process::Command};

use tempfile::TempDir;

use self::restrictions::{Restrictions, add_gap};
pub(super) use self::{
    claude::session_meta as claude_session_meta, codex::set as set_for_codex, environment::variable,
};
use super::preset::Product;
use crate::{Access, AgentSpec, Turn};

/// Adds to the command that starts the agent. If a folder is returned, it must outlive the program.
pub(super) fn prepare(product: Product, turn: &Turn, command: &mut Command) -> io::Result<Option<TempDir>> {
    let restrictions = Restrictions::of(turn.access());
    match product {
        Product::Claude => claude::prepare(command),
        Product::Codex => codex::prepare(&restrictions, command)?,
        Product::Gemini => return gemini::prepare(&restrictions, turn, command),
        Product::OpenCode => opencode::prepare(&restrictions, turn.access().tools(), command),
        Product::Other => {}
    }
    Ok(None)
}

/// What the agent will not be held to, as sentences that follow its name.
pub(super) fn unenforced(product: Product, spec: &AgentSpec, access: &Access) -> Vec<String> {
    let restrictions = Restrictions::of(access);
    let mut gaps = Vec::new();
    match product {
        Product::Claude => {}
        Product::Codex => codex::add_gaps(&mut gaps, &restrictions),
        Product::Gemini => gemini::add_gaps(&mut gaps, &restrictions, spec),
        Product::OpenCode => opencode::add_gaps(&mut gaps, &restrictions),
        Product::Other => add_gap(&mut gaps, "is not known to ask before it acts", &restrictions.rules),
    }
    if spec.get_max_steps().is_some() && product != Product::Claude {
        gaps.push("takes no cap on its model calls, so `max_steps` does not bind it; give it a `timeout`".into());
    }
    gaps
}
