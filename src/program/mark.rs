//! What a program is marked with, so that all that it starts can be told from other processes.
//!
//! One mark is a variable. A process that clears its variables still inherits its limits, so on Linux the other mark is
//! the soft limit on file locks, which Linux has not enforced since 2.4.25.

use std::{
    ffi::OsString,
    process::Command,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use rustix::process::Pid;

/// A random number that tells this process from other hosts.
pub(super) static HOST: LazyLock<u32> = LazyLock::new(|| uuid::Uuid::now_v7().as_u128() as u32);
/// The name is this process's alone, so a program that runs children of its own hands our mark on beside theirs.
static VARIABLE: LazyLock<String> = LazyLock::new(|| format!("SUBAGENTS_MARK_{:08x}", *HOST));
static STARTED: AtomicU32 = AtomicU32::new(0);

/// The number of a program among those that this process has started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Mark(u32);

impl Mark {
    pub fn next() -> Self {
        Self(STARTED.fetch_add(1, Relaxed))
    }

    /// `NAME=value`, as it stands among a process's variables. The dot keeps one from being the start of another.
    pub fn as_variable(self) -> String {
        format!("{}={}.", *VARIABLE, self.0)
    }

    /// A number of 19 digits, which has the host's number above the program's.
    pub fn as_limit(self) -> u64 {
        (1 << 62) | (u64::from(*HOST >> 2) << 32) | u64::from(self.0)
    }

    pub fn set_variable(self, command: &mut Command) {
        command.env(&*VARIABLE, format!("{}.", self.0));
    }

    /// This has no effect if the process has gone or has a lower hard limit. The variable is then its only mark.
    #[cfg(target_os = "linux")]
    pub fn set_limit(self, process: Pid) {
        use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

        static HARD_LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| getrlimit(Resource::Locks).maximum);
        let limit = Rlimit { current: Some(self.as_limit()), maximum: *HARD_LIMIT };
        let _ = prlimit(Some(process), Resource::Locks, limit);
    }

    #[cfg(not(target_os = "linux"))]
    pub fn set_limit(self, _process: Pid) {}

    /// The mark of one of this process's programs, if the process with these variables has one.
    pub fn of(process: Pid, variables: &[OsString]) -> Option<Self> {
        variables.iter().find_map(Self::from_variable).or_else(|| Self::from_limit(process))
    }

    fn from_variable(variable: &OsString) -> Option<Self> {
        let value = variable.as_encoded_bytes().strip_prefix(VARIABLE.as_bytes())?;
        let number = value.strip_prefix(b"=")?.strip_suffix(b".")?;
        let number = str::from_utf8(number).ok()?;
        number.parse().ok().map(Self)
    }

    fn from_limit(process: Pid) -> Option<Self> {
        if !cfg!(target_os = "linux") {
            return None;
        }
        let limits = std::fs::read_to_string(format!("/proc/{}/limits", process.as_raw_pid())).ok()?;
        let (_, values) = limits.split_once("Max file locks")?;
        let limit: u64 = values.split_whitespace().next()?.parse().ok()?;
        let mark = Self(limit as u32);
        (mark.as_limit() == limit).then_some(mark)
    }
}
