//! Starting programs so that none outlives its turn or this process.

#[cfg_attr(not(unix), path = "ungrouped.rs")]
mod family;
#[cfg(unix)]
mod warden;

pub(crate) use self::family::{Family, is_shortage};
