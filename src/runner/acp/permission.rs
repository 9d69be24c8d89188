//! Deciding a coding agent's request to use a tool.

use std::path::{Component, Path, PathBuf};

use agent_client_protocol_schema::v1::{
    PermissionOption, PermissionOptionId, PermissionOptionKind, RequestPermissionOutcome, SelectedPermissionOutcome,
};

use super::{Approve, call::Call, preset::Product};
use crate::{Ask, Error, Permission, Result, Turn, text::head};

/// The name under which the agent is given our own tools.
pub(super) const SERVER: &str = "subagents";
/// Whoever can write these can have git or an agent run anything, without asking.
const GUARDED: [&str; 11] = [
    ".git",
    ".subagents",
    ".claude",
    ".codex",
    ".gemini",
    ".opencode",
    ".cursor",
    ".agents",
    ".mcp.json",
    "opencode.json",
    "opencode.jsonc",
];

/// Whether the call may go ahead. It may take a person to say.
pub(super) async fn decide(turn: &Turn, call: &Call, product: Product, approve: Approve) -> Result<bool> {
    let by_flag = match approve {
        Approve::All => Permission::Allow,
        Approve::None => Permission::Deny,
        Approve::Ask => Permission::Ask,
    };
    match by_rules(turn, call, product).unwrap_or(by_flag) {
        Permission::Allow => Ok(true),
        Permission::Deny => Ok(false),
        Permission::Ask => {
            let Some(what) = call.description(product) else { return Ok(false) };
            let who = head(turn.name().unwrap_or(turn.spec().name()), 60);
            match turn.ask_in_place(Ask::confirm(turn.mask(&format!("Allow {who:?} to {what}")))).await {
                Err(Error::Refused { .. }) => Ok(false),
                answer => Ok(answer? == true),
            }
        }
    }
}

/// The options with which a request is answered. A lasting grant would take later calls past our rules.
pub(super) struct Answers {
    allow: Option<PermissionOptionId>,
    reject: Option<PermissionOptionId>,
}

impl Answers {
    pub fn among(options: &[PermissionOption]) -> Self {
        let of_kind = |kind| options.iter().find(|option| option.kind == kind).map(|option| option.option_id.clone());
        Self {
            allow: of_kind(PermissionOptionKind::AllowOnce),
            reject: of_kind(PermissionOptionKind::RejectOnce).or(of_kind(PermissionOptionKind::RejectAlways)),
        }
    }

    pub fn for_decision(self, is_allowed: &Result<bool>) -> RequestPermissionOutcome {
        let option = match is_allowed {
            Ok(true) => self.allow,
            Ok(false) => self.reject,
            Err(_) => None,
        };
        match option {
            Some(id) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(id)),
            None => RequestPermissionOutcome::Cancelled,
        }
    }
}

fn by_rules(turn: &Turn, call: &Call, product: Product) -> Option<Permission> {
    if let Some(name) = call.mcp_name(product) {
        // Our own server offers only what the agent's rules allow, and holds it to its limits.
        let is_ours = name.starts_with(&format!("mcp__{SERVER}__")) && turn.spec().roster().next().is_some();
        return match turn.permission_for(&[&name], None) {
            Some(Permission::Deny) | None if is_ours => Some(Permission::Allow),
            ruling => ruling,
        };
    }
    let names = call.names();
    if !call.is_edit() && !call.is_read() {
        return turn.permission_in(&call.folder, &names, call.subject());
    }

    let mut rulings = Vec::new();
    for path in call.paths() {
        let is_free = || is_free_to_use(turn, call, path).then_some(Permission::Allow);
        rulings.push(turn.permission_for(&names, path.to_str()).or_else(is_free));
    }
    if call.has_unknown_paths(product) {
        let ruling = turn.permission_for(&names, None);
        rulings.push(if call.is_edit() && ruling == Some(Permission::Allow) { None } else { ruling });
    }
    // The strictest ruling on any of its paths decides, and a path with none leaves it to the flag.
    let strictest = rulings.iter().copied().max()?;
    if strictest == Some(Permission::Allow) && rulings.contains(&None) { None } else { strictest }
}

/// Whether a file that no rule names needs no approval.
fn is_free_to_use(turn: &Turn, call: &Call, path: &Path) -> bool {
    let Some(path) = real_path(&turn.dir().join(path)) else { return false };
    let inside = |folder: &Path| Some(path.strip_prefix(folder.canonicalize().ok()?).ok()?.to_owned());
    if let Some(workspace) = turn.workspace() {
        let is_own = inside(Path::new(&workspace.path)).is_some_and(|inside| !is_guarded(&inside));
        if is_own {
            return true;
        }
    }
    // The agent would have read it without asking, had we not made it ask for the sake of a rule.
    let was_made_to_ask = turn.access().restrictions(&["Read"]).iter().any(|rule| rule.tool() == "Read");
    call.is_read() && was_made_to_ask && inside(&turn.dir()).is_some()
}

fn is_guarded(path: &Path) -> bool {
    path.iter().any(|part| GUARDED.iter().any(|guarded| part.eq_ignore_ascii_case(guarded)))
}

/// Where a write to `path` would land, with links followed. `None` if that cannot be told.
fn real_path(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(existing).ok()?;
    let is_plain = rest.components().all(|part| matches!(part, Component::Normal(_)));
    Some(existing.canonicalize().ok().filter(|_| is_plain)?.components().chain(rest.components()).collect())
}
