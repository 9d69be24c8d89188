//! Deciding a coding agent's request to use a tool.

use std::path::{Component, Path, PathBuf};

use agent_client_protocol_schema::v1::{
    PermissionOption, PermissionOptionId, PermissionOptionKind, RequestPermissionOutcome, SelectedPermissionOutcome,
};

use super::super::{preset::Product, reading::call::AgentCall, settings::Approve};
use crate::{Approval, Ask, Permission, Result, Turn, text::head};

/// The name under which the agent is given our own tools.
pub(crate) const OUR_SERVER: &str = "subagents";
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

/// Decides whether the call may go ahead. This may wait for a person's answer.
pub(super) async fn decide(turn: &Turn, call: &AgentCall, product: Product, approve: Approve) -> Result<Approval> {
    let by_default = match approve {
        Approve::All => Permission::Allow,
        Approve::None => Permission::Deny,
        Approve::Ask if turn.sandbox().is_some() => Permission::Allow,
        Approve::Ask => Permission::Ask,
    };
    match by_rules(turn, call, product).unwrap_or(by_default) {
        Permission::Allow => Ok(Approval::Yes),
        Permission::Deny => Ok(Approval::No(None)),
        Permission::Ask => {
            let Some(mut what) = call.description(product) else { return Ok(Approval::No(None)) };
            if let Some(folder) = other_folder(turn, call) {
                what = format!("go to {folder:?} and {what}");
            }
            let who = head(turn.name().unwrap_or(turn.spec().name()), 60);
            let mut rules = rules_for_like(turn, call, product).unwrap_or_default();
            // A masked rule would stand for a call with any secret.
            if rules.iter().any(|rule| turn.mask(rule) != *rule) {
                rules.clear();
            }
            turn.approve_in_place(Ask::confirm(turn.mask(&format!("Allow {who:?} to {what}"))).always(rules)).await
        }
    }
}

/// The folder in which the call's command starts, unless that is the agent's own.
fn other_folder(turn: &Turn, call: &AgentCall) -> Option<PathBuf> {
    let folder = turn.dir().join(&call.folder);
    let real_folder = folder.canonicalize().unwrap_or(folder);
    let is_own = call.folder.as_os_str().is_empty() || turn.dir().canonicalize().is_ok_and(|own| own == real_folder);
    if is_own { None } else { Some(real_folder) }
}

/// What a person's "always" would grant. Gives `None` for a call that must be read each time.
fn rules_for_like(turn: &Turn, call: &AgentCall, product: Product) -> Option<Vec<String>> {
    if let Some(name) = call.mcp_name(product) {
        return Some(vec![name]);
    }
    let names = call.names();
    if let Some(subject) = call.subject() {
        // The same words do something else in another folder.
        return other_folder(turn, call).is_none().then(|| turn.rules_for_like(&names, subject));
    }
    if !call.is_edit() && !call.is_read() {
        return (names == ["WebSearch"]).then(|| vec!["WebSearch".into()]);
    }
    if call.has_unknown_paths(product) {
        return None;
    }
    let tool = if call.is_edit() { "Edit" } else { "Read" };
    let mut rules = Vec::new();
    for path in call.paths() {
        let is_asked_by_rule = turn.permission_for(&names, path.to_str()) == Some(Permission::Ask);
        let path = real_path(&turn.dir().join(path))?;
        // A name that ends in `*` would pass for a rule for its like.
        if turn.is_guarded(&path) || path.to_str()?.ends_with('*') {
            return None;
        }
        let rule = match path_inside(&turn.dir(), &path) {
            Some(inside) if is_guarded(inside) => return None,
            Some(inside) if is_asked_by_rule => format!("{tool}(./{})", inside.to_str()?),
            Some(_) => format!("{tool}(./**)"),
            None if is_guarded(&path) => return None,
            None => format!("{tool}(/{})", path.to_str()?),
        };
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }
    Some(rules)
}

/// The options with which a request is answered. A lasting grant is never chosen, since later calls would skip our
/// rules.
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

    pub fn for_decision(self, decision: &Result<Approval>) -> RequestPermissionOutcome {
        let option = match decision {
            Ok(Approval::Yes) => self.allow,
            Ok(_) => self.reject,
            Err(_) => None,
        };
        match option {
            Some(id) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(id)),
            None => RequestPermissionOutcome::Cancelled,
        }
    }
}

/// What the agent's rules say of the call. Returns `None` if they leave it open.
fn by_rules(turn: &Turn, call: &AgentCall, product: Product) -> Option<Permission> {
    if let Some(name) = call.mcp_name(product) {
        // Our own server offers only what the agent's rules allow, and holds it to its limits.
        let is_ours = name.starts_with(&format!("mcp__{OUR_SERVER}__")) && turn.spec().roster().next().is_some();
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
        match turn.permission_for(&names, path.to_str()) {
            None if is_free_to_use(turn, call, path) => rulings.push(Some(Permission::Allow)),
            ruling => rulings.push(ruling),
        }
    }
    if call.has_unknown_paths(product) {
        match turn.permission_for(&names, None) {
            // No rule can allow an edit of files that are not known.
            Some(Permission::Allow) if call.is_edit() => rulings.push(None),
            ruling => rulings.push(ruling),
        }
    }
    // The strictest ruling on any path decides. But the call is allowed only if every path has a ruling.
    let strictest = rulings.iter().copied().max()?;
    if strictest == Some(Permission::Allow) && rulings.contains(&None) { None } else { strictest }
}

/// Whether a file that no rule names needs no approval.
fn is_free_to_use(turn: &Turn, call: &AgentCall, path: &Path) -> bool {
    let Some(path) = real_path(&turn.dir().join(path)) else { return false };
    if let Some(workspace) = turn.workspace()
        && let Some(inside) = path_inside(Path::new(&workspace.path), &path)
        && !is_guarded(inside)
    {
        return true;
    }
    // The agent would have read the file without asking, had we not made it ask for the sake of a rule.
    let was_made_to_ask = turn.access().restrictions(&["Read"]).iter().any(|rule| rule.tool() == "Read");
    call.is_read() && was_made_to_ask && path_inside(&turn.dir(), &path).is_some()
}

/// The way from `folder` to `real_path`, if that is inside the folder.
fn path_inside<'a>(folder: &Path, real_path: &'a Path) -> Option<&'a Path> {
    real_path.strip_prefix(folder.canonicalize().ok()?).ok()
}

fn is_guarded(path: &Path) -> bool {
    path.iter().any(|part| GUARDED.iter().any(|guarded| part.eq_ignore_ascii_case(guarded)))
}

/// Where a write to `path` would land, with links followed. `None` if that cannot be told.
fn real_path(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(existing).ok()?;
    let is_plain = rest.components().all(|part| matches!(part, Component::Normal(_)));
    if !is_plain {
        return None;
    }
    let real_start = existing.canonicalize().ok()?;
    Some(real_start.components().chain(rest.components()).collect())
}
