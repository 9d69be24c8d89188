//! `tree ROOT`: a row for each agent of a tree.

use subagents::{
    Labels, Status, Timestamp,
    observe::{AgentStatus, Totals},
};

use crate::{
    Failure,
    args::Options,
    terminal::{describe, hints, output, text, warnings},
};

const LAST_COLUMN_WIDTH: usize = 80;

pub async fn show(options: &Options, agent: &str, labels: &Labels) -> Result<(), Failure> {
    warnings::log_warnings();
    let (observer, id) = options.observe(agent).await?;
    let tree = observer.tree_status(id).await?;
    let now = observer.now();
    let shown: Vec<&AgentStatus> = tree.agents().iter().filter(|agent| agent.labels.includes(labels)).collect();
    if options.json && labels.is_empty() {
        return Ok(output::json(&tree)?);
    }
    if options.json {
        return Ok(output::json(&shown)?);
    }

    let any_is_busy = shown.iter().any(|agent| agent.waits_for.is_some() || agent.activity.is_some());
    let last_column = if any_is_busy { "DOING, OR ERROR" } else { "ERROR" };
    let rows = shown.iter().map(|agent| row(agent, tree.top(), now));
    let mut lines = text::table(["ID", "AGENT", "STATUS", "FOR", "USED", last_column], rows);
    lines.push(format!("\nBelow it: {}.", describe::counts(&Totals::of(&tree.agents()[1..]).statuses)));
    if tree.owner().is_none() && tree.agents().iter().any(|agent| agent.status == Status::Running) {
        let hint = format!("{} diagnostics {}", hints::program(), id.short());
        lines.push(format!("No process owns this tree, so nothing runs. See: {hint}"));
    }
    Ok(output::lines(lines)?)
}

fn row(agent: &AgentStatus, top: &AgentStatus, now: Timestamp) -> [String; 6] {
    let doing = describe::doing(&agent.waits_for, &agent.activity);
    [
        agent.id.short(),
        describe::agent(agent, top),
        describe::status(agent.status, agent.reason),
        describe::time(now.since(agent.since)),
        describe::usage(agent.usage),
        match &agent.error {
            Some(error) => text::gist(error, LAST_COLUMN_WIDTH),
            None => text::brief(&doing, LAST_COLUMN_WIDTH),
        },
    ]
}
