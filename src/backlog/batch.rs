//! A merger's input and its output. Both are stored, so the serde names here are a stored format.

use serde::{Deserialize, Serialize};

use super::request::Merge;
use crate::{AgentId, AgentSpec, Merged, TurnId, Workspace};

/// Tasks that go into one branch together.
#[derive(Serialize, Deserialize)]
pub(super) struct Batch {
    /// What the batch was made for.
    pub request: Merge,
    /// The position of the history at which that request was made.
    #[serde(default)]
    pub asked_at: u64,
    pub target: String,
    /// Each comes after those that it depends on.
    pub candidates: Vec<Candidate>,
    /// A child of each of these specs must complete on a commit, before the target moves there.
    pub checkers: Vec<AgentSpec>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Candidate {
    pub id: AgentId,
    /// The agent's last turn.
    pub turn: TurnId,
    /// A task that is closed is merged only if it was named.
    pub was_closed: bool,
    pub title: String,
    pub workspace: Workspace,
    /// The commit of the workspace's branch.
    pub head: String,
    /// The candidates without which this one stays out.
    pub needs: Vec<AgentId>,
}

/// A candidate that has no verdict goes into the next batch.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Report {
    pub target: String,
    pub verdicts: Vec<Judged>,
    /// Somebody else moved the target, or closed or changed a candidate meanwhile, so nothing was decided.
    pub was_overtaken: bool,
    /// Why the whole batch could not be merged.
    pub error: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Judged {
    pub id: AgentId,
    pub turn: TurnId,
    pub verdict: Verdict,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Merged(Merged),
    /// `paths` are some of the files that the task changes.
    Conflict {
        paths: Vec<String>,
    },
    /// The check fails with the task, and passes without it.
    Red {
        output: String,
    },
    /// The user's pre-commit hook refuses the task's files.
    RefusedByHook {
        output: String,
    },
    /// Git makes no commit, for a reason that the task's agent cannot mend.
    NoCommit {
        output: String,
    },
}

/// Why a merger did not take the work of an agent's turn.
pub(super) struct Refusal {
    pub id: AgentId,
    pub turn: TurnId,
    pub why: String,
}

/// Reads a merger's input and its output. A merger that was cancelled has refused nothing.
pub(super) fn refusals(input: &str, output: &str) -> Vec<Refusal> {
    let mut found = Vec::new();
    let Ok(report) = serde_json::from_str::<Report>(output) else { return found };
    if let Some(why) = &report.error
        && let Ok(batch) = serde_json::from_str::<Batch>(input)
    {
        for Candidate { id, turn, .. } in batch.candidates {
            found.push(Refusal { id, turn, why: why.clone() });
        }
    }
    for Judged { id, turn, verdict } in report.verdicts {
        if !matches!(verdict, Verdict::Merged(_)) {
            found.push(Refusal { id, turn, why: verdict.explain(&report.target) });
        }
    }
    found
}

impl Verdict {
    /// Why the task is left out.
    pub fn explain(&self, target: &str) -> String {
        match self {
            Self::Merged(_) => format!("it is in {target}"),
            Self::Conflict { .. } => {
                format!("it conflicts with {target}; resolve that on its branch, or give its agent more check attempts")
            }
            Self::Red { output } => format!("the check fails when it is merged into {target}: {output}"),
            Self::RefusedByHook { output } => format!("the pre-commit hook refuses it: {output}"),
            Self::NoCommit { output } => format!("`git commit` failed: {output}"),
        }
    }

    /// What the task's agent is asked to do, if it can help. `bridge` is a commit that it is to merge in place of the target.
    pub fn request_to_mend(&self, target: &str, bridge: Option<&str>) -> Option<String> {
        let is_plain = target.chars().all(|letter| letter.is_alphanumeric() || "/._-".contains(letter));
        let command = match bridge {
            Some(commit) => {
                format!("`git merge {commit}` (that commit stands for {target}; do not merge {target} itself)")
            }
            None if is_plain => format!("`git merge {target}`"),
            None => format!("`git merge '{}'`", target.replace('\'', r"'\''")),
        };
        match self {
            Self::Conflict { .. } => Some(format!(
                "Your change conflicts with what is now on {target}. Run {command}, resolve each conflict so that both \
                 sides' work is kept, and commit."
            )),
            Self::Red { output } => Some(format!(
                "Your change fails the check once it is merged with what is now on {target}. Run {command}, and mend the \
                 cause. Do not weaken the check. The end of its output:\n\n{output}"
            )),
            Self::RefusedByHook { output } => Some(format!(
                "The repository's pre-commit hook refuses your change. Mend the cause, and leave the hook as it is. The end \
                 of its output:\n\n{output}"
            )),
            Self::Merged(_) | Self::NoCommit { .. } => None,
        }
    }
}
