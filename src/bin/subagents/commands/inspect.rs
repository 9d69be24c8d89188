//! The commands that only read: `tree`, `events`, `diff` and `report`.

use std::{
    collections::HashSet,
    fs::File,
    io::{IsTerminal, Read, Write},
    path::{Path, PathBuf},
};

use futures_util::TryStreamExt;
use serde_json::json;
use subagents::{
    AgentId, Cursor, Labels, Status,
    lifecycle::Record,
    observe::{AgentStatus, Observer, Report, Totals},
    store::RootEntry,
};

use crate::{
    Failure,
    args::Options,
    html,
    setup::store::Mode,
    terminal::{
        describe, hints,
        output::{self, brief},
        warnings,
    },
};

pub async fn roots(options: &Options, labels: &Labels) -> Result<(), Failure> {
    let observer = Observer::shared(options.open(Mode::ReadOnly).await?);
    let mut rows = Vec::new();
    let mut values = Vec::new();
    let labelled = if labels.is_empty() { Vec::new() } else { observer.roots_labelled(labels).await? };
    let labelled: HashSet<AgentId> = labelled.iter().map(|root| root.id).collect();
    for tree in observer.overviews().await? {
        let Ok(tree) = tree.inspect_err(|error| output::note(format_args!("error: {error}"))) else { continue };
        let root = &tree.root;
        let usage = tree.usage;
        if !labels.is_empty() && !labelled.contains(&root.id) {
            continue;
        }
        values.push(json!({
            "id": root.id, "name": root.name, "status": tree.status, "owner": root.owner, "updated": root.updated,
            "descendants": tree.statuses, "usage": usage, "labels": tree.labels,
        }));
        rows.push([
            root.id.short(),
            brief(&root.name, 200),
            describe::status(tree.status, tree.reason) + if is_orphan(root) { ", no owner" } else { "" },
            describe::time(observer.now().since(root.updated)),
            describe::counts(&tree.statuses),
            describe::usage(usage),
        ]);
    }
    let heading = ["ID", "ROOT", "STATUS", "IDLE", "AGENTS", "USED"];
    Ok(if options.json { output::json(&values) } else { output::lines(output::table(heading, rows)) }?)
}

fn is_orphan(root: &RootEntry) -> bool {
    root.owner.is_none() && !root.at_rest
}

pub async fn tree(options: &Options, agent: &str, labels: &Labels) -> Result<(), Failure> {
    warnings::log_warnings();
    let (observer, id) = options.observe(agent).await?;
    let tree = observer.tree_status(id).await?;
    let now = observer.now();
    let shown: Vec<&AgentStatus> = tree.agents().iter().filter(|agent| agent.labels.includes(labels)).collect();
    if options.json {
        return Ok(if labels.is_empty() { output::json(&tree) } else { output::json(&shown) }?);
    }
    let row = |agent: &AgentStatus| {
        [
            agent.id.short(),
            describe::agent(agent, tree.top()),
            describe::status(agent.status, agent.reason),
            describe::time(now.since(agent.since)),
            describe::usage(agent.usage),
            brief(
                &agent
                    .error
                    .as_deref()
                    .map_or_else(|| describe::doing(&agent.waits_for, &agent.activity), String::from),
                80,
            ),
        ]
    };
    let is_busy = |agent: &&AgentStatus| agent.waits_for.is_some() || agent.activity.is_some();
    let last_column = if shown.iter().any(is_busy) { "DOING, OR ERROR" } else { "ERROR" };
    let mut lines = output::table(["ID", "AGENT", "STATUS", "FOR", "USED", last_column], shown.into_iter().map(row));
    lines.push(format!("\nBelow it: {}.", describe::counts(&Totals::of(&tree.agents()[1..]).statuses)));
    if tree.owner().is_none() && tree.agents().iter().any(|agent| agent.status == Status::Running) {
        let hint = format!("{} diagnostics {}", hints::program(), id.short());
        lines.push(format!("No process owns this tree, so nothing runs. See: {hint}"));
    }
    Ok(output::lines(lines)?)
}

pub async fn events(options: &Options, agent: &str, after: u64, follow: bool) -> Result<(), Failure> {
    let (observer, id) = options.observe(agent).await?;
    if !follow {
        return observer
            .journal(id, after.into())
            .await?
            .iter()
            .try_for_each(|record| print_event(options, record, Some(id)));
    }
    let mut records = observer.events(id, after.into());
    while let Some(record) = records.try_next().await? {
        print_event(options, &record, Some(id))?;
    }
    Ok(())
}

pub async fn tree_events(options: &Options, agent: &str, mut after: u64, follow: bool) -> Result<(), Failure> {
    let (observer, id) = options.observe(agent).await?;
    let last = observer.root_of(id).await?.position;
    let mut records = observer.tree_events(id, after);
    while (follow || after < last)
        && let Some(record) = records.try_next().await?
    {
        print_event(options, &record, None)?;
        after = record.position();
    }
    Ok(())
}

/// A line of the journal of `owner`, or with none of the whole tree's history.
fn print_event(options: &Options, record: &Record, owner: Option<AgentId>) -> Result<(), Failure> {
    let number = owner.and_then(|owner| record.number_in(owner)).map_or(record.position(), Cursor::get);
    let name = record.event().name();
    if options.json {
        let data = serde_json::to_value(record.event())?[name].take();
        output::json(
            &json!({"number": number, "at": record.at(), "agent": record.agent(), "event": name, "data": data}),
        )?;
    } else {
        output::lines([format!("{number:>4}  {}  {}", record.at(), describe::event(record, owner, 120))])?;
    }
    Ok(())
}

/// A pipe gets the exact bytes, for `git apply`. A terminal gets text that cannot act on it.
pub async fn diff(options: &Options, agent: &str) -> Result<(), Failure> {
    let (observer, id) = options.observe(agent).await?;
    let patch = observer.diff(id).await?;
    if options.json {
        let workspace = observer.tree_status(id).await?.top().workspace.clone();
        output::json(&json!({"id": id, "workspace": workspace, "diff": String::from_utf8_lossy(&patch)}))?;
    } else if std::io::stdout().is_terminal() {
        output::lines(output::safe(&String::from_utf8_lossy(&patch)).lines())?;
    } else {
        std::io::stdout().write_all(&patch).and_then(|()| std::io::stdout().flush())?;
    }
    Ok(())
}

pub async fn report(options: &Options, agent: &str, depth: usize, page: Option<PathBuf>) -> Result<(), Failure> {
    let (observer, id) = options.observe(agent).await?;
    if let Some(path) = &page {
        check_not_a_store(options, path)?;
        let tree = observer.tree_status(id).await?;
        let timeline = observer.timeline(id).await?;
        std::fs::write(path, html::report(&tree, &timeline, observer.now()))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        output::note(format_args!("wrote {}", path.display()));
    }
    let report = observer.report(id, depth).await?;
    if options.json {
        output::json(&report)?;
    } else if page.is_none() {
        let mut rows = Vec::new();
        report_rows(&report, 0, &mut rows);
        let mut lines =
            output::table(["ID", "AGENT", "STATUS", "AGENTS", "CALLS", "IN", "OUT", "COST", "ITSELF"], rows);
        lines.push("\nEach row counts its agent and all below it. ITSELF is the agent alone.".into());
        lines.extend(
            report.truncated.then(|| "Deeper agents are counted and not shown; raise --depth to see them.".into()),
        );
        output::lines(lines)?;
    }
    Ok(())
}

/// Refuses any SQLite database, by whatever name, and the files that SQLite and the workers keep beside this store.
fn check_not_a_store(options: &Options, page: &Path) -> Result<(), Failure> {
    let mut header = [0; 16];
    let is_database = page.is_file()
        && File::open(page).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header == *b"SQLite format 3\0";

    let real_path = |path: &Path| -> Option<String> {
        let in_real_folder =
            || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
        Some(path.canonicalize().ok().or_else(in_real_folder)?.to_string_lossy().into_owned())
    };
    let is_beside_store = match (real_path(page), real_path(Path::new(&options.store))) {
        (Some(page), Some(store)) => {
            ["-wal", "-shm", "-journal", "-worker-"].iter().any(|end| page.starts_with(&format!("{store}{end}")))
        }
        _ => false,
    };
    if is_database || is_beside_store {
        return Err(format!(
            "--html would overwrite {}, which is a store or a part of one; name another file",
            page.display()
        )
        .into());
    }
    Ok(())
}

fn report_rows(report: &Report, depth: usize, rows: &mut Vec<[String; 9]>) {
    let used = report.subtree.usage;
    rows.push([
        report.id.short(),
        describe::label(report.agent.as_deref(), report.name.as_deref(), depth),
        describe::status(report.status, None),
        report.subtree.agents.to_string(),
        used.calls().to_string(),
        describe::tokens(used.input_tokens(), used),
        describe::tokens(used.output_tokens(), used),
        describe::cost(used),
        describe::usage(report.totals.usage),
    ]);
    report.children.iter().for_each(|child| report_rows(child, depth + 1, rows));
}
