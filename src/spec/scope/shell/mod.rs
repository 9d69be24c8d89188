//! Taking a shell's command line apart into the programs that it runs and the files that it redirects.

pub(super) mod programs;
#[cfg_attr(not(feature = "scoped-rules"), path = "without_parser.rs")]
mod read_line;
#[cfg(feature = "scoped-rules")]
mod read_word;
mod script;
#[cfg(feature = "scoped-rules")]
mod tokens;
mod word;

pub(super) use self::{
    read_line::parse_line,
    script::{Direction, Invocation, Script},
    word::{Value, Word},
};
