//! The one process that outlives ours, to kill what our turns had started.
//!
//! It waits for the end of a pipe, which the system sees to however we die. Then it reads a table of the live programs,
//! which we keep in a file that has no name. So a program costs it nothing while we live.

use std::{
    fs::File,
    io,
    os::unix::{fs::FileExt, process::CommandExt},
    process::{Child, Command, Stdio},
};

use parking_lot::Mutex;

/// The table is its stdout. No text of a user's is in the script or the table.
const SCRIPT: &str = r#"
trap '' TERM INT HUP
read -r line
while read -r mark group; do
    [ -n "$mark" ] && marks="$marks -e $mark"
    [ -n "$group" ] && kill -s KILL -- "-$group"
done <&1
for round in 1 2 3 4 5 6 7 8 9 10; do
    found=$([ -n "$marks" ] && grep -lsaF $marks /proc/[0-9]*/environ)
    [ -n "$found" ] || break
    for file in $found; do
        file=${file%/environ}
        kill -s KILL "${file#/proc/}"
    done
done
"#;
const LINE_BYTES: usize = 64;

static WARDEN: Mutex<Option<Warden>> = Mutex::new(None);

struct Warden {
    process: Child,
    table: File,
    lines: usize,
    free_lines: Vec<usize>,
}

/// One program's line of the table. Dropping it clears the line.
pub(super) struct Entry {
    line: usize,
}

impl Entry {
    /// It is made before its program starts, so that there is no moment in which nobody would kill that.
    pub fn new(mark: &str) -> io::Result<Self> {
        let mut warden = WARDEN.lock();
        let warden = match &mut *warden {
            Some(warden) => warden,
            none => {
                let table = nameless_file()?;
                none.insert(Warden { process: start(&table)?, table, lines: 0, free_lines: Vec::new() })
            }
        };
        if warden.process.try_wait()?.is_some() {
            warden.process = start(&warden.table)?;
        }
        let line = warden.free_lines.pop().unwrap_or(warden.lines);
        warden.lines = warden.lines.max(line + 1);
        warden.write(line, mark)?;
        Ok(Self { line })
    }

    pub fn add_group(&self, mark: &str, group: u32) -> io::Result<()> {
        WARDEN.lock().as_ref().map_or(Ok(()), |warden| warden.write(self.line, &format!("{mark} {group}")))
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if let Some(warden) = &mut *WARDEN.lock() {
            let _ = warden.write(self.line, "");
            warden.free_lines.push(self.line);
        }
    }
}

impl Warden {
    fn write(&self, line: usize, text: &str) -> io::Result<()> {
        self.table.write_all_at(format!("{text:<0$}\n", LINE_BYTES - 1).as_bytes(), (line * LINE_BYTES) as u64)
    }
}

fn start(table: &File) -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT]).env_remove("marks").current_dir("/").process_group(0);
    shell.stdin(Stdio::piped()).stdout(table.try_clone()?).stderr(Stdio::null()).spawn()
}

/// In memory, so that it needs no disk with room.
#[cfg(target_os = "linux")]
fn nameless_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("subagents-warden", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn nameless_file() -> io::Result<File> {
    tempfile::tempfile()
}
