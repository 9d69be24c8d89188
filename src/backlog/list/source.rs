//! Reading a list's bytes as text, within the limits of a list.

use std::{fs::File, io::Read, path::Path};

const MAX_TASKS: usize = 10_000;
const MAX_BYTES: u64 = 64 << 20;

pub(super) fn check_count(tasks: usize) -> Result<(), String> {
    if tasks > MAX_TASKS {
        return Err(format!("there are more than {MAX_TASKS} tasks, the limit for a list; split it"));
    }
    Ok(())
}

/// How much of a list may still be read.
pub(super) struct Allowance {
    bytes_left: u64,
}

impl Allowance {
    pub fn new() -> Self {
        Self { bytes_left: MAX_BYTES }
    }

    pub fn read_file(&mut self, path: &Path) -> Result<String, String> {
        self.read(File::open(path).map_err(|error| error.to_string())?)
    }

    /// Gives the text without a byte order mark, and with `\n` for each line end.
    pub fn read(&mut self, source: impl Read) -> Result<String, String> {
        let mut bytes = Vec::new();
        source.take(self.bytes_left + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
        let too_long = || format!("the list passes its limit of {} MiB; split it", MAX_BYTES >> 20);
        self.bytes_left = self.bytes_left.checked_sub(bytes.len() as u64).ok_or_else(too_long)?;
        match String::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => Ok(with_plain_line_ends(text.trim_start_matches('\u{feff}'))),
            _ => Err("it is not UTF-8 text; if it is UTF-16 or Latin-1, save it as UTF-8".into()),
        }
    }
}

pub(super) fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
