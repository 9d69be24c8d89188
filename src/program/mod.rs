//! Starting programs so that none outlives its turn or this process.

#[cfg(feature = "workspaces")]
mod captured;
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
mod shortage;

#[cfg(not(unix))]
pub(crate) use tempfile::tempdir as temp_folder;

pub(crate) use self::family::Family;
#[cfg(not(unix))]
pub(crate) use self::family::wait_for_kills;
#[cfg(feature = "process")]
pub(crate) use self::shortage::retry_during_shortage;
#[cfg(feature = "workspaces")]
pub(crate) use self::{
    captured::{Daemons, capture},
    family::is_shortage,
};
#[cfg(unix)]
pub(crate) use self::{cleanup::temp_folder, scanner::wait_for_kills};

#[cfg(all(feature = "workspaces", unix))]
pub(crate) use self::processes::SANDBOX_VARIABLE;
