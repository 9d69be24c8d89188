//! The limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Some programs close every possible descriptor when they start, so a higher limit would slow them down.
const WANTED_LIMIT: u64 = 65_536;

/// Raises the limit, since each running command takes a few descriptors.
pub fn raise_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(WANTED_LIMIT, |maximum| maximum.min(WANTED_LIMIT));
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}
