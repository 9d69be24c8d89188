//! `diagnostics`: what is stuck in a tree and what helps, and then what is running.

use std::time::Duration;

use console::style;
use serde::Serialize;
use subagents::{
    Operator,
    observe::{Diagnostics, Finding, TurnInfo},
};

use crate::{
    Failure,
    args::Options,
    process::log,
    setup::store::Mode,
    terminal::{
        describe, hints, output,
        text::{self, brief, safe},
    },
};

const TURNS_SHOWN: usize = 20;
/// A store in trouble must not keep the diagnosis of that trouble from being shown.
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);

pub async fn show(options: &Options, agent: &str, silence: Duration) -> Result<(), Failure> {
    let diagnostics = snapshot(options, agent, silence).await?;
    let (observer, id) = options.observe(agent).await?;
    let log = log::path_of(observer.root_of(id).await?.id).ok().filter(|log| log.exists());
    let log = log.map(|log| log.display().to_string());
    if options.json {
        return Ok(output::json(&WithLog { diagnostics, log })?);
    }
    Ok(output::lines(lines(diagnostics, log))?)
}

#[derive(Serialize)]
struct WithLog {
    #[serde(flatten)]
    diagnostics: Diagnostics,
    /// The log of the root's background processes on this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<String>,
}

pub async fn snapshot(options: &Options, agent: &str, silence: Duration) -> Result<Diagnostics, Failure> {
    let mut store = options.open(Mode::ReadOnly).await?;
    let observer = Operator::shared(store.clone()).observer();
    let id = observer.resolve(agent).await?;
    // Asking a live owner takes mail through the store. If we may not write the store, its journal still tells much.
    if observer.root_of(id).await?.owner.is_some() {
        store = options.open(Mode::Existing).await.unwrap_or(store);
    }
    let operator = Operator::shared(store).silent_after(silence);
    let mut diagnostics = operator.diagnostics(id).await?;
    let remedies = diagnostics.findings.iter_mut().map(|finding| &mut finding.remedy);
    for remedy in remedies.chain(&mut diagnostics.next_actions) {
        *remedy = hints::add_store_to(remedy);
    }
    let _ = tokio::time::timeout(TIME_TO_LEAVE, operator.leave()).await;
    Ok(diagnostics)
}

fn millis(millis: u64) -> String {
    describe::time(Duration::from_millis(millis))
}

fn lines(mut diagnostics: Diagnostics, log: Option<String>) -> Vec<String> {
    let mut lines: Vec<String> = diagnostics.findings.iter().map(finding_lines).collect();
    if lines.is_empty() {
        lines.push("Nothing is stuck.".into());
    }
    let slots = &diagnostics.slots;
    let queue = &diagnostics.queue;
    let owner = match (diagnostics.owner, diagnostics.live) {
        (Some(owner), true) => format!("{owner}, with a commit lag of {}", millis(diagnostics.commit_lag_ms)),
        (Some(owner), false) => format!("{owner}, which did not answer; this is from the journal"),
        (None, _) => "no owner; this is from the journal".into(),
    };
    let oldest =
        if queue.waiting > 0 { format!(" (the first for {})", millis(queue.oldest_ms)) } else { String::new() };
    lines.extend([
        format!("\nOwner    {owner}"),
        format!("Agents   {}", describe::counts(&diagnostics.descendants)),
        format!(
            "Slots    {} of {} under this parent, {} of {} in the tree",
            slots.running, slots.max_running, slots.tree_running, slots.max_tree_running
        ),
        format!(
            "Queue    {} for a slot{oldest}, {} suspended, {} to retry",
            queue.waiting, queue.suspended, queue.retrying
        ),
        format!("Waiters  {}", diagnostics.waiters),
    ]);
    if let Some(log) = log {
        lines.push(format!("Log      {}", safe(&log)));
    }
    if let Some(wake_time) = queue.next_wake {
        lines.push(format!("Timers   the first ends at {wake_time}"));
    }
    if diagnostics.usage.calls() > 0 {
        lines.push(format!("Used     {} calls, {}", diagnostics.usage.calls(), describe::usage(diagnostics.usage)));
    }
    if !diagnostics.turns.is_empty() {
        // Whole seconds, so that turns which are about equally silent keep their order.
        diagnostics.turns.sort_by_key(|turn| std::cmp::Reverse(turn.silent_ms / 1000));
        let rows = diagnostics.turns.iter().take(TURNS_SHOWN).map(turn_row);
        lines.push(String::new());
        lines.extend(text::table(["ID", "TURN", "STATE", "AGE", "SILENT", "DEADLINE IN", "DOING"], rows));
        let more = diagnostics.turns.len().saturating_sub(TURNS_SHOWN);
        if more > 0 {
            lines.push(format!("and {more} more; --json has them all"));
        }
    }
    lines
}

fn finding_lines(finding: &Finding) -> String {
    let agent = finding.agent.map(|agent| format!(" {}", agent.short())).unwrap_or_default();
    format!("{}{agent}: {}\n  {}", style(finding.kind).red().bold(), safe(&finding.detail), safe(&finding.remedy))
}

fn turn_row(turn: &TurnInfo) -> [String; 7] {
    [
        turn.id.short(),
        describe::label(Some(&turn.agent), turn.name.as_deref(), 0),
        turn.state.to_string(),
        millis(turn.age_ms),
        millis(turn.silent_ms),
        turn.deadline_in_ms.map(millis).unwrap_or_default(),
        brief(&describe::doing(&turn.waits_for, &turn.activity), 80),
    ]
}
