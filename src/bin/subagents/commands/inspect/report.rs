//! `report`: what a tree has used, as a table or as a page with a timeline.

use std::{fs::File, io::Read, path::Path};

use subagents::observe::Report;

use crate::{
    Failure,
    args::Options,
    html,
    terminal::{describe, output, text},
};

const SQLITE_HEADER: &[u8; 16] = b"SQLite format 3\0";
/// SQLite and the workers keep files beside a store, whose names start with the store's and one of these.
const SIDE_FILE_SUFFIXES: [&str; 4] = ["-wal", "-shm", "-journal", "-worker-"];

pub async fn show(options: &Options, agent: &str, depth: usize, page: Option<&Path>) -> Result<(), Failure> {
    let (observer, id) = options.observe(agent).await?;
    if let Some(path) = page {
        if is_sqlite_database(path) || is_side_file_of(path, Path::new(&options.store)) {
            let path = path.display();
            return Err(
                format!("--html would overwrite {path}, which is a store or a part of one; name another file").into()
            );
        }
        let tree = observer.tree_status(id).await?;
        let timeline = observer.timeline(id).await?;
        std::fs::write(path, html::report::render(&tree, &timeline, observer.now()))
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        output::note(format_args!("wrote {}", path.display()));
    }
    let report = observer.report(id, depth).await?;
    if options.json {
        output::json(&report)?;
    } else if page.is_none() {
        output::lines(table(&report))?;
    }
    Ok(())
}

fn is_sqlite_database(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    let Ok(mut file) = File::open(path) else { return false };
    let mut header = [0; SQLITE_HEADER.len()];
    file.read_exact(&mut header).is_ok() && header == *SQLITE_HEADER
}

fn is_side_file_of(path: &Path, store: &Path) -> bool {
    let Some(path) = real_path(path) else { return false };
    let Some(store) = real_path(store) else { return false };
    SIDE_FILE_SUFFIXES.iter().any(|suffix| path.starts_with(&format!("{store}{suffix}")))
}

/// The path with its links followed. The file need not exist, as long as its folder does.
fn real_path(path: &Path) -> Option<String> {
    let real = match path.canonicalize() {
        Ok(real) => real,
        Err(_) => {
            let absolute = std::path::absolute(path).ok()?;
            absolute.parent()?.canonicalize().ok()?.join(path.file_name()?)
        }
    };
    Some(real.to_string_lossy().into_owned())
}

fn table(report: &Report) -> Vec<String> {
    let mut rows = Vec::new();
    add_rows(report, 0, &mut rows);
    let mut lines = text::table(["ID", "AGENT", "STATUS", "AGENTS", "CALLS", "IN", "OUT", "COST", "ITSELF"], rows);
    lines.push("\nEach row counts its agent and all below it. ITSELF is the agent alone.".into());
    if report.truncated {
        lines.push("Deeper agents are counted and not shown; raise --depth to see them.".into());
    }
    lines
}

fn add_rows(report: &Report, depth: usize, rows: &mut Vec<[String; 9]>) {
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
    for child in &report.children {
        add_rows(child, depth + 1, rows);
    }
}
