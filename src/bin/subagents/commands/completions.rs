//! `completions`: a shell's completion script.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Failure, args::Cli, terminal::output};

pub fn print(shell: Shell) -> Result<(), Failure> {
    // clap_complete panics if it cannot write, as to a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "subagents", &mut script);
    Ok(output::line(String::from_utf8(script)?)?)
}
