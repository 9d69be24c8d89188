//! Writing to stdout and stderr.

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
};

use serde::Serialize;

use super::text::{is_unsafe, safe};
use crate::Failure;

/// Whether the error only says that our reader has left, as `head` does when it has enough.
pub fn is_closed_pipe(error: &Failure) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Prints a line that is safe already.
pub fn line(line: impl Display) -> io::Result<()> {
    lines([line])
}

/// Prints lines that are safe already.
pub fn lines(lines: impl IntoIterator<Item: Display>) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for line in lines {
        writeln!(out, "{line}")?;
    }
    out.flush()
}

/// Prints one line of JSON.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    write_json(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// Writes JSON, and also escapes the unsafe characters that serde_json leaves as they are.
pub fn write_json(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_string(value)?;
    let mut rest = json.as_str();
    while let Some((index, unsafe_char)) = rest.char_indices().find(|&(_, c)| is_unsafe(c)) {
        write!(out, "{}\\u{:04x}", &rest[..index], u32::from(unsafe_char))?;
        rest = &rest[index + unsafe_char.len_utf8()..];
    }
    out.write_all(rest.as_bytes())
}

/// Makes the text safe, and prints it on stderr for the person.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", safe(&text.to_string()));
}
