//! What git says of a task's work: which change is its own, and how that stands to the branch that it is to go into.

use std::io::Result;

use crate::{
    AgentId, Merged, Workspace,
    worktree::git::{Git, as_text, commits, is_object_id, split_list},
};

/// The last line of a merged task's commit is this, the id of the task's agent, and the commit of its branch. So the target
/// itself says what it has, whatever a crash has kept from the journal.
const TRAILER: &str = "Subagents-Task:";

/// The work of a task that is not in the target yet.
pub(super) struct Change {
    /// A commit with all of `head` that is not the task's own, or that is merged already.
    pub from: String,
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

        let common = git.ask(&[&["merge-base", "--all", head, target], &not_its_own[..]].concat())?.unwrap_or_default();
        // There are several if the agent has merged the target, and the target lacks the commits that the agent started from.
        // No change of any of them is the task's own, whether the target has squashed it, undone it or never had it.
        let mut common: Vec<&str> = common.lines().collect();
        common.sort_by_key(|commit| not_its_own.contains(commit));
        let mut from = common.first().map_or_else(|| workspace.base.clone(), ToString::to_string);
        for other in common.iter().skip(1) {
            from = commits::merged_in_our_favour(git, &from, other)?;
        }
        let was_merged_by_hand = from == head && workspace.files_changed > 0 && git.is_ancestor(head, target)?;
        if was_merged_by_hand {
            return Ok(Self::Merged(Merged::new(head, head)));
        }
        Ok(Self::Unmerged(Change { from, head: head.into() }))
    }
}

/// Gives `None` if `target` does not have the work of this earlier merge. A rebase may have given the work another commit.
pub(super) fn find_in(git: &Git, agent: AgentId, workspace: &Workspace, target: &str) -> Result<Option<Merged>> {
    let Some(merged) = &workspace.merged else { return Ok(None) };
    let exists = git.commit_of(&merged.commit)?.is_some();
    if exists && git.is_ancestor(&merged.commit, target)? {
        return Ok(Some(merged.clone()));
    }
    if let Some(rewritten) = last_merge(git, agent, workspace, target)?.filter(|found| found.head == merged.head) {
        return Ok(Some(rewritten));
    }
    let is_squashed = exists && commits::has_changes_of(git, target, &merged.commit)?;
    Ok(is_squashed.then(|| Merged::new(&merged.head, target)))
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

    /// Whether the change goes into `target` without a conflict, either with the work that it started from or alone.
    pub fn merges_cleanly(&self, git: &Git, target: &str) -> Result<bool> {
        if self.from == target || commits::merged_tree(git, target, &self.head).is_ok_and(|tree| tree.is_some()) {
            return Ok(true);
        }
        Ok(self.applied_to(git, target)?.is_some())
    }
}
