//! Telling the agent types that are a program's own code, which the command line cannot run.

use subagents::{AgentId, AgentSpec, Error, backlog::Backlog, files::Folder, observe::Observer};

use super::specs::RunsOn;

/// The name of such a type, if the tree has one. Its spec says nothing of what to run, and no agent file has its name.
pub async fn first_in_tree(observer: &Observer, root: AgentId, folder: &Folder) -> Result<Option<String>, Error> {
    let state = observer.state(root).await?;
    let has_file = |spec: &AgentSpec| folder.agents().iter().any(|file| file.spec().name() == spec.name());
    let of_a_program =
        state.specs().find(|spec| names_nothing_to_run(spec) && !has_file(spec) && !Backlog::is_own_type(spec.name()));
    Ok(of_a_program.map(|spec| spec.name().into()))
}

fn names_nothing_to_run(spec: &AgentSpec) -> bool {
    RunsOn::of(spec) == RunsOn::Model && spec.get_model().is_none() && spec.get_instructions().is_empty()
}
