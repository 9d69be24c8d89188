//! What a save does. These functions are pure: they see only what has been found out about the two repositories.

/// What git has begun in the agent's repository, and not ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    None,
    /// A merge, or the pick or revert of one commit. The next commit ends it.
    NeedsCommit,
    /// A rebase, or anything else that has steps to come. The text is the git command's name.
    HasSteps(&'static str),
}

/// Where the agent's HEAD is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Head {
    /// On its branch, or on commits of its own that carry that on.
    OnWork,
    /// On an older commit, or somebody else's.
    Elsewhere,
}

/// What the agent has checked out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum CheckedOut {
    /// Its own branch's commit, or the branch that an earlier save took as its work.
    Work,
    /// Another branch, on which it has worked.
    OwnBranch,
    /// A commit that it made on no branch.
    OwnCommit,
    /// Somebody else's commit, an older one of its own, or a step of a rebase.
    Other,
}

/// How the commit that is checked out stands to the agent's own branch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lineage {
    /// It has the branch's commit in its history.
    CarriesOn,
    /// It starts from elsewhere, such as the remote's branch, and the agent's own branch has no work yet.
    FirstWork,
    Apart,
}

#[rustfmt::skip]
pub(super) fn for_head(checked_out: CheckedOut, lineage: Lineage) -> Head {
    match (checked_out, lineage) {
        (CheckedOut::Work,      _)                                       => Head::OnWork,
        (CheckedOut::OwnBranch, Lineage::CarriesOn | Lineage::FirstWork) => Head::OnWork,
        (CheckedOut::OwnCommit, Lineage::CarriesOn)                      => Head::OnWork,
        (_,                     _)                                       => Head::Elsewhere,
    }
}

/// How the files compare with HEAD.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Changes {
    None,
    Some,
    /// A file is unmerged, or has new conflict markers.
    Conflicts,
    /// The turn was cut short, and it looks as if git was writing the files just then.
    HalfWritten,
}

/// What becomes of the files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FilePlan {
    /// All the work is committed already.
    Nothing,
    Commit,
    /// The repository stays as it is, the files are kept under a ref, and the turn does not complete.
    SetAside(Unfinished),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unfinished {
    Operation(&'static str),
    Conflicts,
    HalfWritten,
    Elsewhere,
}

#[rustfmt::skip]
pub(super) fn for_files(operation: Operation, head: Head, changes: Changes) -> FilePlan {
    use FilePlan::{Commit, Nothing, SetAside};
    match (operation, head, changes) {
        (Operation::HasSteps(name), _,               _)                    => SetAside(Unfinished::Operation(name)),
        (_,                         _,               Changes::Conflicts)   => SetAside(Unfinished::Conflicts),
        (_,                         _,               Changes::HalfWritten) => SetAside(Unfinished::HalfWritten),
        (Operation::None,           _,               Changes::None)        => Nothing,
        (_,                         Head::Elsewhere, _)                    => SetAside(Unfinished::Elsewhere),
        (_,                         Head::OnWork,    _)                    => Commit,
    }
}

/// What one side has done to the branch since the two last agreed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Side {
    Unmoved,
    /// It has only added commits.
    Advanced,
    /// It has only taken commits back.
    Rewound,
    /// It has taken some back and added others, as an amend or a rebase does.
    Rewritten,
}

/// Whether one side's commit has the other's in its history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ahead {
    Same,
    Agent,
    User,
    Neither,
}

/// What becomes of the branch in the user's repository.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum BranchPlan {
    Leave,
    /// It moves on to the agent's commit.
    Advance,
    /// It is set to the agent's commit, and its old one is kept under a ref.
    Replace,
    /// It gets a merge of the two.
    Merge,
    /// It gets a merge that is counted from where the two last agreed, so what either side took back stays out.
    MergeChanges,
}

#[rustfmt::skip]
pub(super) fn for_branch(agent: Side, user: Side, ahead: Ahead) -> BranchPlan {
    use {BranchPlan::*, Side::*};
    match (agent, user, ahead) {
        (Unmoved,  _,        _)              => Leave,
        (_,        _,        Ahead::Same)    => Leave,
        (Advanced, Unmoved,  _)              => Advance,
        (_,        Unmoved,  _)              => Replace,
        // One side is ahead only because it still has what the other took back.
        (Advanced, Rewound,  _)              => MergeChanges,
        (Rewound,  Advanced, _)              => MergeChanges,
        // One side has taken in what the other did.
        (_,        _,        Ahead::Agent)   => Advance,
        (_,        _,        Ahead::User)    => Leave,
        (Advanced, Advanced, Ahead::Neither) => Merge,
        (_,        _,        Ahead::Neither) => MergeChanges,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIDES: [Side; 4] = [Side::Unmoved, Side::Advanced, Side::Rewound, Side::Rewritten];

    #[test]
    fn only_finished_files_on_the_agents_own_work_are_committed_and_no_change_is_passed_over() {
        for operation in [Operation::None, Operation::NeedsCommit, Operation::HasSteps("rebase")] {
            for head in [Head::OnWork, Head::Elsewhere] {
                for changes in [Changes::None, Changes::Some, Changes::Conflicts, Changes::HalfWritten] {
                    let is_at_rest = operation == Operation::None && changes == Changes::None;
                    let is_finished = !matches!(operation, Operation::HasSteps(_))
                        && head == Head::OnWork
                        && matches!(changes, Changes::None | Changes::Some);
                    let plan = for_files(operation, head, changes);
                    assert_eq!(plan == FilePlan::Nothing, is_at_rest, "{operation:?} {head:?} {changes:?}");
                    assert_eq!(
                        plan == FilePlan::Commit,
                        is_finished && !is_at_rest,
                        "{operation:?} {head:?} {changes:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn what_the_user_did_is_never_replaced_and_what_the_agent_did_is_never_left_out() {
        for agent in SIDES {
            for user in SIDES {
                for ahead in [Ahead::Same, Ahead::Agent, Ahead::User, Ahead::Neither] {
                    let is_sound = match for_branch(agent, user, ahead) {
                        BranchPlan::Leave => agent == Side::Unmoved || matches!(ahead, Ahead::Same | Ahead::User),
                        BranchPlan::Advance => user == Side::Unmoved || ahead == Ahead::Agent,
                        BranchPlan::Replace => user == Side::Unmoved,
                        BranchPlan::Merge | BranchPlan::MergeChanges => agent != Side::Unmoved && user != Side::Unmoved,
                    };
                    assert!(is_sound, "{agent:?} {user:?} {ahead:?}");
                }
            }
        }
    }
}
