//! The cleanup process, which outlives ours to kill what our turns had started and to remove our temporary folders.
//!
//! It waits for a pipe from us to close, which happens however we die. Then it reads a table of the live programs,
//! which we keep in a file that has no name. So a program costs the cleanup process nothing while we live.
//!
//! It is a shell script, since a library cannot start its host's program a second time.

use std::{
    fs::{File, Permissions},
    io,
    os::unix::{
        fs::{FileExt, PermissionsExt},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use parking_lot::Mutex;
use rustix::process::Pid;
use tempfile::TempDir;

use super::mark::{HOST, Mark};

const SCRIPT: &str = include_str!("cleanup.sh");
/// The script's function that finds processes. Many Linux containers have no `ps`.
const FINDER: &str = if cfg!(target_os = "linux") { "find_in_proc" } else { "find_with_ps" };
const LINE_BYTES: usize = 128;
/// What follows the prefix in a temporary folder's name. The script's pattern has as many question marks.
const RANDOM_CHARACTERS: usize = 6;

static CLEANUP: Mutex<Option<CleanupProcess>> = Mutex::new(None);

struct CleanupProcess {
    process: Child,
    table: File,
    lines: usize,
    free_lines: Vec<usize>,
    /// The system's folder for temporary files.
    temporary: PathBuf,
}

/// One program's line of the table. Dropping it clears the line.
pub(super) struct Entry {
    mark: Mark,
    line: usize,
}

impl Entry {
    /// Call this before the program starts, so that there is no moment in which nobody would kill the program.
    pub fn new(mark: Mark) -> io::Result<Self> {
        with_cleanup_process(|cleanup| {
            let line = cleanup.free_lines.pop().unwrap_or(cleanup.lines);
            cleanup.lines = cleanup.lines.max(line + 1);
            cleanup.write(line, &describe(mark, None))?;
            Ok(Self { mark, line })
        })
    }

    pub fn add_group(&self, group: Pid) -> io::Result<()> {
        match &*CLEANUP.lock() {
            Some(cleanup) => cleanup.write(self.line, &describe(self.mark, Some(group))),
            None => Ok(()),
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if let Some(cleanup) = &mut *CLEANUP.lock() {
            let _ = cleanup.write(self.line, "");
            cleanup.free_lines.push(self.line);
        }
    }
}

/// A temporary folder that only this user can enter. It is removed when it is dropped, or however this process dies.
pub(crate) fn temp_folder() -> io::Result<TempDir> {
    let temporary = with_cleanup_process(|cleanup| Ok(cleanup.temporary.clone()))?;
    tempfile::Builder::new()
        .prefix(&folder_prefix())
        .rand_bytes(RANDOM_CHARACTERS)
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(temporary)
}

fn folder_prefix() -> String {
    format!("subagents-{:08x}", *HOST)
}

fn describe(mark: Mark, group: Option<Pid>) -> String {
    let group = group.map(|group| group.as_raw_pid().to_string()).unwrap_or_default();
    format!("{} {} {group}", mark.as_variable(), mark.as_limit())
}

/// Starts the cleanup process first if there is none yet, or if somebody has killed it.
fn with_cleanup_process<T>(job: impl FnOnce(&mut CleanupProcess) -> io::Result<T>) -> io::Result<T> {
    let mut slot = CLEANUP.lock();
    let cleanup = match &mut *slot {
        Some(cleanup) => cleanup,
        None => slot.insert(CleanupProcess::new()?),
    };
    if cleanup.process.try_wait()?.is_some() {
        cleanup.process = start(&cleanup.table, FINDER, cleanup.temporary.join(folder_prefix()))?;
    }
    job(cleanup)
}

impl CleanupProcess {
    fn new() -> io::Result<Self> {
        let table = nameless_file()?;
        // Joining the dot makes an empty TMPDIR mean this folder, as it does elsewhere.
        let temporary = std::path::absolute(std::env::temp_dir().join("."))?;
        let process = start(&table, FINDER, temporary.join(folder_prefix()))?;
        Ok(Self { process, table, lines: 0, free_lines: Vec::new(), temporary })
    }

    fn write(&self, line: usize, text: &str) -> io::Result<()> {
        let padded = format!("{text:<width$}\n", width = LINE_BYTES - 1);
        let offset = line * LINE_BYTES;
        self.table.write_all_at(padded.as_bytes(), offset as u64)
    }
}

fn start(table: &File, finder: &str, start_of_folders: PathBuf) -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT, "subagents-warden", finder]).arg(start_of_folders);
    shell.current_dir("/").process_group(0);
    shell.stdin(Stdio::piped()).stdout(table.try_clone()?).stderr(Stdio::null()).spawn()
}

/// The file is in memory, so that a full disk does not matter.
#[cfg(target_os = "linux")]
fn nameless_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("subagents-warden", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

#[cfg(not(target_os = "linux"))]
fn nameless_file() -> io::Result<File> {
    tempfile::tempfile()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::{BufRead, BufReader, Read};

    use super::*;

    /// Systems without `/proc` take this way, with their own `ps`.
    #[test]
    fn with_ps_it_finds_a_group_a_marked_orphan_and_a_descendant_with_no_mark() {
        let helper = "sh -c 'echo up; sleep 60; echo survived'";
        let outside = format!("(setsid {helper} &); setsid env -i {helper} &");
        let script = format!("for n in $(seq 8); do {outside} done; env -i {helper}; echo survived");
        let mark = Mark::next();
        let mut command = Command::new("sh");
        command.args(["-c", &script]).process_group(0).stdout(Stdio::piped());
        mark.set_variable(&mut command);
        let mut program = command.spawn().unwrap();
        let mut output = BufReader::new(program.stdout.take().unwrap());
        assert_eq!(output.by_ref().lines().take(17).count(), 17);

        let table = nameless_file().unwrap();
        table.write_all_at(format!("{}\n", describe(mark, Some(Pid::from_child(&program)))).as_bytes(), 0).unwrap();
        let folder = tempfile::tempdir().unwrap();
        // Waiting closes its stdin.
        start(&table, "find_with_ps", folder.path().join("none")).unwrap().wait().unwrap();

        assert_eq!(io::read_to_string(output).unwrap(), "");
        assert!(!program.wait().unwrap().success());
    }
}
