//! Rules with a scope, such as `Bash(git diff:*)` and `Edit(docs/**)`, in Claude Code's grammar.
//!
//! A call is taken apart into [`Part`]s, and each rule is asked two questions of each part. A rule that grants must
//! *surely* cover the part. A rule that restricts applies if it *may* cover the part. So doubt never grants.

mod command_pattern;
mod files;
#[cfg_attr(not(feature = "scoped-rules"), path = "without_gitignore.rs")]
mod gitignore;
mod likeness;
mod part;
mod path_pattern;
mod scoped;
mod shell;
mod tool_kinds;
mod touched;
mod wildcard;

pub(crate) use self::{files::Folders, likeness::is_within};
pub(super) use self::{
    likeness::rule_for_like,
    part::{Part, parts_of},
    path_pattern::Grammar,
    scoped::Scoped,
};
