//! Starting programs so that none outlives its turn or this process.

#[cfg(unix)]
mod cleanup;
#[cfg_attr(not(unix), path = "ungrouped.rs")]
mod family;
#[cfg(unix)]
mod mark;
#[cfg(unix)]
mod processes;
#[cfg(unix)]
mod scanner;

#[cfg(not(unix))]
pub(crate) use tempfile::tempdir as temp_folder;

#[cfg(not(unix))]
pub(crate) use self::family::wait_for_kills;
pub(crate) use self::family::{Family, is_shortage};
#[cfg(unix)]
pub(crate) use self::{cleanup::temp_folder, scanner::wait_for_kills};
