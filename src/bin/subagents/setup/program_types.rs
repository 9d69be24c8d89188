//! Telling the agent types that are a program's own code, which the command line cannot run.

use subagents::{AgentId, AgentSpec, Error, backlog::Backlog, files::Folder, observe::Observer};

use super::{agent_files, specs::RunsOn};
use crate::terminal::output;

/// The name of such a type, if the tree has one. Its spec says nothing of what to run, and no agent file has its name.
pub async fn first_in_tree(observer: &Observer, root: AgentId, folder: &Folder) -> Result<Option<String>, Error> {
    let state = observer.state(root).await?;
    warn_if_pinned_unconfined(state.specs(), folder);
    let has_file = |spec: &AgentSpec| folder.agents().iter().any(|file| file.spec().name() == spec.name());
    let of_a_program =
        state.specs().find(|spec| names_nothing_to_run(spec) && !has_file(spec) && !Backlog::is_own_type(spec.name()));
    Ok(of_a_program.map(|spec| spec.name().into()))
}

/// A user who has added `sandbox` to a file may think that it holds for the agents that the tree has already.
fn warn_if_pinned_unconfined<'a>(mut pinned: impl Iterator<Item = &'a AgentSpec>, folder: &Folder) {
    let is_confined_now =
        |name: &str| agent_files::find(folder, name).is_some_and(|file| file.spec().get_sandbox().is_some());
    if let Some(spec) = pinned.find(|spec| spec.get_sandbox().is_none() && is_confined_now(spec.name())) {
        output::note(format_args!(
            "warning: the file of {:?} has `sandbox` now, but its earlier agents go on without; `run --retry` replaces them",
            spec.name()
        ));
    }
}

fn names_nothing_to_run(spec: &AgentSpec) -> bool {
    RunsOn::of(spec) == RunsOn::Model && spec.get_model().is_none() && spec.get_instructions().is_empty()
}
