//! Printing the outcome of `run` and `resume`. Long outputs are read one at a time, as they are printed.

use std::io::{self, BufWriter, Write};

use serde_json::{Value, json};
use subagents::{AgentId, Child, Error, Outcome, Status, observe::Observer};

use super::{
    describe, hints, outage, output,
    text::{self, brief, gist, safe},
};
use crate::{Exit, Failure, args::Options};

const INPUT_WIDTH: usize = 48;
const RESULT_WIDTH: usize = 80;

/// Where the children's outputs are.
#[derive(Clone, Copy)]
pub enum Outputs<'a> {
    InOutcome,
    /// The outcome is lean, so it leaves out long outputs. The journal of this root has them.
    InJournal {
        observer: &'a Observer,
        root: AgentId,
    },
}

/// An outcome, with what is printed beside it.
pub struct Printout<'a> {
    pub outcome: &'a Outcome,
    pub outputs: Outputs<'a>,
    pub root_name: &'a str,
    /// The last line under the table.
    pub advice: Option<String>,
}

/// Reads children's long outputs. A damaged output does not keep the others from being printed.
struct OutputReader<'a> {
    outputs: Outputs<'a>,
    /// The children whose outputs could not be read.
    damaged: Vec<AgentId>,
}

/// A child with its output, or why the output cannot be read.
enum ReadChild {
    Whole(Box<Child>),
    Damaged { error: String },
}

impl OutputReader<'_> {
    async fn read(&mut self, child: &Child) -> Result<ReadChild, Failure> {
        let Outputs::InJournal { observer, root } = self.outputs else {
            return Ok(ReadChild::Whole(Box::new(child.clone())));
        };
        match outage::retry_forever(async || observer.with_output(root, child.clone()).await).await {
            Ok(whole) => Ok(ReadChild::Whole(Box::new(whole))),
            Err(error @ Error::Damaged { .. }) => {
                self.damaged.push(child.id());
                Ok(ReadChild::Damaged { error: error.to_string() })
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Printout<'_> {
    /// The exit says whether every child completed, even if nobody has read the output to its end.
    pub async fn print(&self, options: &Options) -> Result<Exit, Failure> {
        self.print_with(options, &[]).await
    }

    /// Like [`print`](Self::print), with more fields in the JSON.
    pub async fn print_with(&self, options: &Options, more_fields: &[(&str, Value)]) -> Result<Exit, Failure> {
        let mut reader = OutputReader { outputs: self.outputs, damaged: Vec::new() };
        let printed = if options.json {
            self.print_json(&mut reader, more_fields).await
        } else {
            self.print_table(&mut reader).await
        };
        if let Err(error) = printed
            && !output::is_closed_pipe(&error)
        {
            return Err(error);
        }
        if !reader.damaged.is_empty() {
            let ids: Vec<String> = reader.damaged.iter().map(ToString::to_string).collect();
            return Err(format!("the store is damaged, and has lost the output of: {}", ids.join(", ")).into());
        }
        Ok(Exit::success_if(self.outcome.is_complete()))
    }

    /// Prints what [`Outcome`] serializes as, piece by piece, so that only one output is in memory at a time.
    async fn print_json(&self, reader: &mut OutputReader<'_>, more_fields: &[(&str, Value)]) -> Result<(), Failure> {
        let outcome = self.outcome;
        let buckets = [
            ("completed", outcome.completed()),
            ("failed", outcome.failed()),
            ("timed_out", outcome.timed_out()),
            ("cancelled", outcome.cancelled()),
            ("detached", outcome.detached()),
            ("incomplete", outcome.incomplete()),
        ];
        let counts: Value = buckets.iter().map(|&(name, children)| (name, children.len())).collect();

        let mut out = BufWriter::new(io::stdout());
        write!(out, r#"{{"status":"{}""#, outcome.status())?;
        write_field(&mut out, "complete", json!(outcome.is_complete()))?;
        write_field(&mut out, "partial", json!(!outcome.is_complete()))?;
        write_field(&mut out, "counts", counts)?;
        for (name, children) in buckets {
            write!(out, r#","{name}":"#)?;
            write_children(&mut out, children, reader).await?;
        }
        write_field(&mut out, "next_actions", json!(outcome.next_actions()))?;
        write_field(&mut out, "summary", json!(outcome.summary()))?;
        if !outcome.asks().is_empty() {
            write_field(&mut out, "asks", json!(outcome.asks()))?;
        }
        for (name, value) in more_fields {
            write_field(&mut out, name, value.clone())?;
        }
        writeln!(out, "}}")?;
        Ok(out.flush()?)
    }

    async fn print_table(&self, reader: &mut OutputReader<'_>) -> Result<(), Failure> {
        let mut lines = results_table(self.outcome.children(), reader).await?;
        lines.extend(branch_lines(self.outcome.children()));
        lines.push(format!("\n{}. Root: {}", self.outcome.tally(), safe(self.root_name)));
        if let Some(advice) = &self.advice {
            lines.push(advice.clone());
        }
        Ok(output::lines(lines)?)
    }
}

/// Writes a field of an object, other than its first.
fn write_field(out: &mut impl Write, name: &str, value: Value) -> io::Result<()> {
    write!(out, r#","{name}":"#)?;
    output::write_json(out, &value)
}

async fn write_children(
    out: &mut impl Write,
    children: &[Child],
    reader: &mut OutputReader<'_>,
) -> Result<(), Failure> {
    write!(out, "[")?;
    for (index, child) in children.iter().enumerate() {
        if index > 0 {
            write!(out, ",")?;
        }
        match reader.read(child).await? {
            ReadChild::Whole(child) => output::write_json(out, &child)?,
            ReadChild::Damaged { error } => {
                let mut fields = serde_json::to_value(child)?;
                fields["damaged"] = error.into();
                output::write_json(out, &fields)?;
            }
        }
    }
    Ok(write!(out, "]")?)
}

/// The rows are in the outcome's order. That has failures last, where the eye is when a long table ends.
async fn results_table(children: &[Child], reader: &mut OutputReader<'_>) -> Result<Vec<String>, Failure> {
    let mut rows = Vec::new();
    let mut footnote = None;
    for child in children {
        let read = reader.read(child).await?;
        let result = match &read {
            ReadChild::Whole(child) => child.error().or(child.output()).unwrap_or_default().trim(),
            ReadChild::Damaged { error } => error,
        };
        rows.push([
            child.id().short(),
            describe::status(child.status(), child.reason()),
            brief(child.name().unwrap_or_default(), INPUT_WIDTH),
            if child.error().is_some() { gist(result, RESULT_WIDTH) } else { brief(result, RESULT_WIDTH) },
        ]);
        let is_shortened = result.contains('\n') || result.chars().nth(RESULT_WIDTH).is_some();
        if is_shortened && children.len() == 1 {
            footnote = Some(format!("\n{}", safe(result)));
        } else if is_shortened {
            footnote = Some("Results are shortened here; --json has them whole.".into());
        }
    }

    let mut lines = text::table(["ID", "STATUS", "INPUT", "RESULT"], rows);
    if let Some(footnote) = footnote {
        lines.push(footnote);
    }
    Ok(lines)
}

/// A line for each child whose workspace has something. Only finished work is offered for merging.
fn branch_lines(children: &[Child]) -> Vec<String> {
    let mut finished = Vec::new();
    let mut unfinished = Vec::new();
    for child in children {
        let Some(workspace) = child.workspace().filter(|workspace| workspace.merged.is_none()) else { continue };
        let line = format!("{}  {}", child.id().short(), safe(&describe::workspace(workspace)));
        let has_completed = child.ending().is_some_and(|ending| ending.outcome() == Status::Completed);
        if has_completed && workspace.files_changed > 0 {
            finished.push(line);
        } else if workspace.files_changed > 0 || workspace.problem.is_some() || !workspace.kept.is_empty() {
            unfinished.push(line);
        }
    }
    if !finished.is_empty() {
        let program = hints::program();
        finished.insert(0, format!("\nRead a change with `{program} diff ID`, and take it with `git merge BRANCH`:"));
    }
    if !unfinished.is_empty() {
        unfinished.insert(0, "\nWork that is not finished:".into());
    }
    [finished, unfinished].concat()
}
