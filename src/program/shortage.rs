//! Waiting while the system is short of descriptors or processes.

use std::{io, time::Duration};

use super::family::is_shortage;

const PAUSE: Duration = Duration::from_millis(100);

pub(crate) async fn retry_during_shortage<T>(mut start: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match start() {
            Err(error) if is_shortage(&error) => tokio::time::sleep(PAUSE).await,
            started => return started,
        }
    }
}
