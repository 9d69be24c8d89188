//! What git says of a task's work: which change is its own, and how that stands to the branch that it is to go into.

use std::io::Result;

use crate::{
    AgentId, Merged, Workspace,
    worktree::git::{Git, as_text, commits, is_object_id, split_list},
};

/// The last line of a merged task's commit is this, the id of the task's agent, and the commit of its branch. So the target
/// itself says what it has, whatever a crash has kept from the journal.
const TRAILER: &str = "Subagents-Task:";

/// The title of a commit that [`Change::bridge_to`] has made.
const BRIDGE_TITLE: &str = "Take the target as it is (made by subagents)";

/// The work of a task that is not in the target yet.
pub(super) struct Change {
    /// A commit with all of `head` that is not the task's own, or that is merged already.
    from: String,
    /// The commits in the history of `head` that `from` is made of.
    bases: Vec<String>,
    pub head: String,
}

pub(super) enum Work {
    Merged(Merged),
    Unmerged(Change),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub files: usize,
    pub added: u64,
    pub removed: u64,
}

pub(super) fn trailer(agent: AgentId, head: &str) -> String {
    format!("{TRAILER} {agent} {head}")
}

impl Work {
    /// `head` is the commit of the workspace's branch, and `target` that of the branch which it is to go into.
    pub fn read(git: &Git, agent: AgentId, workspace: &Workspace, head: &str, target: &str) -> Result<Self> {
        let earlier = last_merge(git, agent, workspace, target)?.or_else(|| workspace.merged.clone());
        let mut not_its_own = vec![workspace.base.as_str()];
        if let Some(earlier) = &earlier {
            if earlier.head == head {
                return Ok(Self::Merged(earlier.clone()));
            }
            not_its_own.push(&earlier.head);
        }

        let mut common = merge_bases(git, head, target, &not_its_own)?;
        let bridge = if common.lines().count() > 1 { last_bridge(git, workspace, head)? } else { None };
        if let Some(bridge) = &bridge {
            not_its_own.push(bridge);
            common = merge_bases(git, head, target, &not_its_own)?;
        }
        // There are several if the agent has merged the target, and the target lacks the commits that the agent started from.
        // No change of any of them is the task's own, whether the target has squashed it, undone it or never had it.
        let mut common: Vec<&str> = common.lines().collect();
        common.sort_by_key(|commit| not_its_own.contains(commit));
        let bases = common.iter().map(ToString::to_string).collect();
        let mut from = common.first().map_or_else(|| workspace.base.clone(), ToString::to_string);
        for other in common.iter().skip(1) {
            from = commits::merged_in_our_favour(git, &from, other)?;
        }
        let was_merged_by_hand = from == head && workspace.files_changed > 0 && git.is_ancestor(head, target)?;
        if was_merged_by_hand {
            return Ok(Self::Merged(Merged::new(head, head)));
        }
        Ok(Self::Unmerged(Change { from, bases, head: head.into() }))
    }
}

/// Gives `None` if `target` does not have the work of this earlier merge. A rebase may have given the work another commit.
pub(super) fn find_merged_work(
    git: &Git,
    agent: AgentId,
    workspace: &Workspace,
    target: &str,
) -> Result<Option<Merged>> {
    let Some(merged) = &workspace.merged else { return Ok(None) };
    let exists = git.commit_of(&merged.commit)?.is_some();
    if exists && git.is_ancestor(&merged.commit, target)? {
        return Ok(Some(merged.clone()));
    }
    if let Some(rewritten) = last_merge(git, agent, workspace, target)?.filter(|found| found.head == merged.head) {
        return Ok(Some(rewritten));
    }
    let Some(before) = git.commit_of(&format!("{}^", merged.commit))? else { return Ok(None) };
    let is_squashed = commits::merged_tree_from(git, &before, target, &merged.commit)? == Some(git.tree_of(target)?);
    Ok(is_squashed.then(|| Merged::new(&merged.head, target)))
}

/// The newest commits of `head` that `target` or any of the `others` has too, one on each line.
fn merge_bases(git: &Git, head: &str, target: &str, others: &[&str]) -> Result<String> {
    Ok(git.ask(&[&["merge-base", "--all", head, target], others].concat())?.unwrap_or_default())
}

fn last_bridge(git: &Git, workspace: &Workspace, head: &str) -> Result<Option<String>> {
    let grep = format!("--grep={BRIDGE_TITLE}");
    let not_before = format!("^{}", workspace.base);
    let found =
        git.text(&["rev-list", "-n1", "--ignore-missing", "--merges", "--fixed-strings", &grep, head, &not_before])?;
    Ok(Some(found).filter(|commit| !commit.is_empty()))
}

fn last_merge(git: &Git, agent: AgentId, workspace: &Workspace, target: &str) -> Result<Option<Merged>> {
    if target == workspace.base {
        return Ok(None);
    }
    let start = trailer(agent, "");
    let grep = format!("--grep={start}");
    let not_before = format!("^{}", workspace.base);
    let words = ["rev-list", "-n1", "--ignore-missing", "--fixed-strings", &grep, "--format=%B", target, &not_before];
    let found = git.text(&words)?;
    let commit = found.lines().next().and_then(|line| line.strip_prefix("commit "));
    let head = found.lines().rev().find_map(|line| line.strip_prefix(&start)).filter(|head| is_object_id(head));
    Ok(head.zip(commit).map(|(head, commit)| Merged::new(head, commit)))
}

impl Change {
    pub fn between(from: &str, head: &str) -> Self {
        Self { from: from.into(), bases: vec![from.into()], head: head.into() }
    }

    /// A commit with the files of `target`, for the task's agent to merge in its place. Gives `None` if `target` itself will do.
    ///
    /// The target may lack the commits that the task started from, as when it has them squashed. A plain merge would then take
    /// their changes for the task's own, and would bring back in silence what the task or the target has undone of them.
    pub fn bridge_to(&self, git: &Git, target: &str) -> Result<Option<String>> {
        let mut parents = vec![target.to_owned()];
        for base in &self.bases {
            if !git.is_ancestor(base, target)? {
                parents.push(base.clone());
            }
        }
        if parents.len() == 1 {
            return Ok(None);
        }
        commits::commit(git, &git.tree_of(target)?, &parents, BRIDGE_TITLE).map(Some)
    }

    pub fn size(&self, git: &Git) -> Result<Size> {
        let mut size = Size::default();
        // Without `-z`, each file has one line. A binary file has dashes for its counts.
        for line in git.text(&["diff-tree", "-r", "--numstat", "--find-renames", &self.from, &self.head])?.lines() {
            let mut counts = line.split('\t').map(|count| count.parse().unwrap_or(0));
            size.files += 1;
            size.added += counts.next().unwrap_or(0);
            size.removed += counts.next().unwrap_or(0);
        }
        Ok(size)
    }

    pub fn paths(&self, git: &Git) -> Result<Vec<String>> {
        let listed = git.bytes(&["diff-tree", "-r", "-z", "--name-only", &self.from, &self.head])?;
        Ok(split_list(&listed).map(as_text).collect())
    }

    /// The tree of `commit` with this change, or `None` if the two conflict.
    pub fn applied_to(&self, git: &Git, commit: &str) -> Result<Option<String>> {
        commits::merged_tree_from(git, &self.from, commit, &self.head)
    }

    /// Whether the change goes into `target` without a conflict, either alone or with the work of its predecessors.
    pub fn merges_cleanly(&self, git: &Git, target: &str, has_predecessors: bool) -> Result<bool> {
        if self.from == target {
            return Ok(true);
        }
        let plain_merge_tells = has_predecessors || git.is_ancestor(&self.from, target)?;
        if plain_merge_tells && commits::merged_tree(git, target, &self.head).is_ok_and(|tree| tree.is_some()) {
            return Ok(true);
        }
        Ok(self.applied_to(git, target)?.is_some())
    }
}
