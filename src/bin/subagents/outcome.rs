//! Printing the outcome of `run` and `resume`.

use subagents::{Child, Outcome};

use crate::{
    Verdict,
    args::Options,
    describe,
    output::{self, brief},
};

const RESULT_WIDTH: usize = 80;

/// `advice` comes last. The verdict is whether every child completed.
pub fn print(options: &Options, outcome: &Outcome, root: &str, advice: Option<String>) -> Verdict {
    let printed = if options.json {
        output::json(outcome)
    } else {
        output::lines(table(outcome, root).into_iter().chain(advice))
    };
    match printed {
        Err(error) if !output::is_closed_pipe(&error) => Err(error.into()),
        _ => Ok(outcome.is_complete()),
    }
}

/// Failures come last, where the eye is when a long table ends.
fn table(outcome: &Outcome, root: &str) -> Vec<String> {
    fn result(child: &Child) -> &str {
        child.error().or(child.output()).unwrap_or_default().trim()
    }
    let is_long = |child: &Child| result(child).contains('\n') || result(child).chars().count() > RESULT_WIDTH;
    let row = |child: &Child| {
        let (status, name) = (describe::status(child.status(), child.reason()), child.name().unwrap_or_default());
        [child.id().short(), status, brief(name, 48), brief(result(child), RESULT_WIDTH)]
    };
    let mut lines = output::table(["ID", "STATUS", "INPUT", "RESULT"], outcome.children().iter().map(row));
    match outcome.children() {
        [only] if is_long(only) => lines.extend([String::new(), output::safe(result(only))]),
        all if all.iter().any(is_long) => lines.push("Results are shortened here; --json has them whole.".into()),
        _ => {}
    }
    let branches = outcome.children().iter().filter_map(|child| Some((child.id().short(), child.workspace()?)));
    let branches: Vec<String> =
        branches.map(|(id, workspace)| format!("{id}  {}", output::safe(&describe::workspace(workspace)))).collect();
    if !branches.is_empty() {
        lines.push("\nRead a change with `subagents diff ID`, and take it with `git merge BRANCH`:".into());
        lines.extend(branches);
    }
    lines.extend([String::new(), format!("{}. Root: {}", outcome.tally(), output::safe(root))]);
    lines
}
