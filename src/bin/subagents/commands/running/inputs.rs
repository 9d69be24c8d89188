//! Reading the list of inputs for `run --each`.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use serde::de::IgnoredAny;
use subagents::{Limit, Limits};

use crate::{Failure, args::Run};

const MAX_INPUTS: usize = 1_000_000;
const MAX_LINES: u64 = 4_000_000;
const MAX_BYTES: usize = 256 << 20;
/// How far past the limit for an input a line is read, so that there is room for its line end.
const LINE_END_BYTES: u64 = 8;
const BYTE_ORDER_MARK: char = '\u{feff}';

impl Run {
    /// The inputs that `--each` lists.
    pub fn listed_inputs(&self) -> Result<Vec<String>, Failure> {
        let Some(file) = &self.each else { return Ok(Vec::new()) };
        let pointer = "; for a list of tasks, use --tasks in place of --each";
        if file.is_dir() {
            return Err(format!("{} is a folder{pointer}", file.display()).into());
        }
        let lines = read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        if is_json_list(&lines) {
            return Err(format!("{} is a JSON list, and not one input on each line{pointer}", file.display()).into());
        }
        Ok(lines)
    }
}

/// Whether the lines are together one list of objects. Lines that are each a value of their own are good inputs.
fn is_json_list(lines: &[String]) -> bool {
    let starts_as_a_list = lines.first().is_some_and(|line| line.trim_start().starts_with('['));
    starts_as_a_list
        && serde_json::from_str::<Vec<BTreeMap<String, IgnoredAny>>>(&lines.concat()).is_ok_and(|list| !list.is_empty())
}

/// Gives the non-blank lines. A list or a line that is past its limit is refused without being read to its end.
fn read(path: &Path) -> io::Result<Vec<String>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut source = BufReader::new(source);
    let max_input_bytes = Limits::new().get(Limit::MaxTextBytes);
    let mut inputs = Vec::new();
    let mut total_bytes = 0;
    let mut line = Vec::new();
    for number in 1_u64.. {
        let refuse = |why: &str| Err(io::Error::other(format!("line {number} {why}")));
        line.clear();
        if source.by_ref().take(max_input_bytes + LINE_END_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        let is_cut_off = line.len() as u64 == max_input_bytes + LINE_END_BYTES;
        if is_cut_off || line.trim_ascii_end().len() as u64 > max_input_bytes {
            return refuse(&format!("is longer than {max_input_bytes} bytes, the limit for an input"));
        }
        let Ok(text) = str::from_utf8(&line) else {
            return refuse("is not UTF-8; if it is UTF-16, save the file as UTF-8");
        };
        if line.contains(&0) {
            return refuse(
                "has a NUL byte, as UTF-16 and `find -print0` write; give UTF-8 with one input on each line",
            );
        }

        let parts = text.trim_start_matches(BYTE_ORDER_MARK).split(['\r', '\n']);
        inputs.extend(parts.map(str::trim_end).filter(|part| !part.is_empty()).map(String::from));
        total_bytes += line.len();
        if inputs.len() > MAX_INPUTS || number > MAX_LINES || total_bytes > MAX_BYTES {
            return refuse(&format!(
                "passes the limit for a list, of {MAX_INPUTS} inputs, {MAX_LINES} lines or {} MiB; split it",
                MAX_BYTES >> 20
            ));
        }
    }
    Ok(inputs)
}
