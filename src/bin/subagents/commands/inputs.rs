//! Reading the list of inputs for `run --each`.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use subagents::{Limit, Limits};

const MOST_INPUTS: usize = 1_000_000;
const MOST_LINES: u64 = 4_000_000;
const MOST_BYTES: usize = 256 << 20;

/// The non-blank lines. A list or a line that is past its limit is refused without being read to its end.
pub fn read(path: &Path) -> io::Result<Vec<String>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut source = BufReader::new(source);
    let longest = Limits::new().get(Limit::MaxTextBytes);
    let mut inputs = Vec::new();
    let mut total_bytes = 0;
    let mut line = Vec::new();
    for number in 1_u64.. {
        let refuse = |why: &str| Err(io::Error::other(format!("line {number} {why}")));
        line.clear();
        if source.by_ref().take(longest + 8).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if line.trim_ascii_end().len() as u64 > longest || line.len() as u64 == longest + 8 {
            return refuse(&format!("is longer than {longest} bytes, the limit for an input"));
        }
        let Ok(text) = str::from_utf8(&line) else {
            return refuse("is not UTF-8; if it is UTF-16, save the file as UTF-8");
        };
        if line.contains(&0) {
            return refuse(
                "has a NUL byte, as UTF-16 and `find -print0` write; give UTF-8 with one input on each line",
            );
        }

        let parts = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
        inputs.extend(parts.map(str::trim_end).filter(|part| !part.is_empty()).map(String::from));
        total_bytes += line.len();
        if inputs.len() > MOST_INPUTS || number > MOST_LINES || total_bytes > MOST_BYTES {
            return refuse(&format!(
                "passes the limit for a list, of {MOST_INPUTS} inputs, {MOST_LINES} lines or {} MiB; split it",
                MOST_BYTES >> 20
            ));
        }
    }
    Ok(inputs)
}
