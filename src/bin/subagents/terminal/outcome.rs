//! Printing the outcome of `run` and `resume`. Long outputs are read one at a time, as they are printed.

use std::io::{self, BufWriter, Write};

use serde_json::json;
use subagents::{AgentId, Child, Error, Outcome, observe::Observer};

use super::{
    describe, hints, outage,
    output::{self, brief},
};
use crate::{Failure, Verdict, args::Options};

const RESULT_WIDTH: usize = 80;

/// The tree that an outcome is of.
pub struct Source<'a> {
    pub name: &'a str,
    /// Has the outputs that the outcome leaves out, under this root. `None` if it leaves out none.
    pub journal: Option<(&'a Observer, AgentId)>,
}

/// Reads children's long outputs. One that is damaged spares the others.
struct Reader<'a> {
    source: Source<'a>,
    /// The children whose outputs could not be read.
    damaged: Vec<AgentId>,
}

/// A child with its output, or why that cannot be had.
enum Read {
    Whole(Box<Child>),
    Damaged { error: String },
}

impl Reader<'_> {
    async fn read(&mut self, child: &Child) -> Result<Read, Failure> {
        let Some((observer, root)) = self.source.journal else { return Ok(Read::Whole(Box::new(child.clone()))) };
        match outage::however_long(async || observer.with_output(root, child.clone()).await).await {
            Err(error @ Error::Damaged { .. }) => {
                self.damaged.push(child.id());
                Ok(Read::Damaged { error: error.to_string() })
            }
            whole => Ok(Read::Whole(Box::new(whole?))),
        }
    }
}

/// `advice` comes last. The verdict is whether every child completed.
pub async fn print(options: &Options, outcome: &Outcome, source: Source<'_>, advice: Option<String>) -> Verdict {
    let mut reader = Reader { source, damaged: Vec::new() };
    let printed = if options.json {
        print_json(outcome, &mut reader).await
    } else {
        output::lines(table(outcome, &mut reader).await?.into_iter().chain(advice)).map_err(Failure::from)
    };
    match printed {
        Err(error) if !error.downcast_ref().is_some_and(output::is_closed_pipe) => Err(error),
        _ if reader.damaged.is_empty() => Ok(outcome.is_complete()),
        _ => {
            let ids: Vec<String> = reader.damaged.iter().map(ToString::to_string).collect();
            Err(format!("the store is damaged, and has lost the output of: {}", ids.join(", ")).into())
        }
    }
}

/// What [`Outcome`] serializes as.
async fn print_json(outcome: &Outcome, reader: &mut Reader<'_>) -> Result<(), Failure> {
    let buckets = [
        ("completed", outcome.completed()),
        ("failed", outcome.failed()),
        ("timed_out", outcome.timed_out()),
        ("cancelled", outcome.cancelled()),
        ("detached", outcome.detached()),
        ("incomplete", outcome.incomplete()),
    ];
    let counts = buckets.map(|(name, children)| format!(r#""{name}":{}"#, children.len())).join(",");
    let mut out = BufWriter::new(io::stdout());
    let status = outcome.status();
    let complete = outcome.is_complete();
    write!(out, r#"{{"status":"{status}","complete":{complete},"partial":{},"counts":{{{counts}}}"#, !complete)?;
    for (name, children) in buckets {
        write!(out, r#","{name}":["#)?;
        for (place, child) in children.iter().enumerate() {
            write!(out, "{}", if place == 0 { "" } else { "," })?;
            match reader.read(child).await? {
                Read::Whole(child) => output::write_json(&mut out, &child)?,
                Read::Damaged { error } => {
                    let mut fields = serde_json::to_value(child)?;
                    fields["damaged"] = error.into();
                    output::write_json(&mut out, &fields)?;
                }
            }
        }
        write!(out, "]")?;
    }
    let asks = Some(("asks", json!(outcome.asks()))).filter(|_| !outcome.asks().is_empty());
    let advice = [("next_actions", json!(outcome.next_actions())), ("summary", json!(outcome.summary()))];
    for (name, value) in advice.into_iter().chain(asks) {
        write!(out, r#","{name}":"#)?;
        output::write_json(&mut out, &value)?;
    }
    writeln!(out, "}}")?;
    Ok(out.flush()?)
}

/// Failures come last, where the eye is when a long table ends.
async fn table(outcome: &Outcome, reader: &mut Reader<'_>) -> Result<Vec<String>, Failure> {
    let mut rows = Vec::new();
    let mut footnote = Vec::new();
    for child in outcome.children() {
        let read = reader.read(child).await?;
        let result = match &read {
            Read::Whole(child) => child.error().or(child.output()).unwrap_or_default().trim(),
            Read::Damaged { error } => error,
        };
        let status = describe::status(child.status(), child.reason());
        let name = child.name().unwrap_or_default();
        rows.push([child.id().short(), status, brief(name, 48), brief(result, RESULT_WIDTH)]);
        if result.contains('\n') || result.chars().nth(RESULT_WIDTH).is_some() {
            footnote = match outcome.children() {
                [_] => vec![String::new(), output::safe(result)],
                _ => vec!["Results are shortened here; --json has them whole.".into()],
            };
        }
    }
    let mut lines = output::table(["ID", "STATUS", "INPUT", "RESULT"], rows);
    lines.extend(footnote);
    let branches = outcome.children().iter().filter_map(|child| Some((child.id().short(), child.workspace()?)));
    let branches: Vec<String> =
        branches.map(|(id, workspace)| format!("{id}  {}", output::safe(&describe::workspace(workspace)))).collect();
    if !branches.is_empty() {
        let program = hints::program();
        lines.push(format!("\nRead a change with `{program} diff ID`, and take it with `git merge BRANCH`:"));
        lines.extend(branches);
    }
    lines.extend([String::new(), format!("{}. Root: {}", outcome.tally(), output::safe(reader.source.name))]);
    Ok(lines)
}
