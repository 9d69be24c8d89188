//! `--notify`: running a person's command for each thing that they should hear of.
//!
//! The journal is the list of what is to be told. A file on this machine says how far that has got, and is written only after
//! the commands have run. So a crash can repeat a notice, and cannot lose one.

mod command;
mod follower;
mod memory;
mod notice;

use subagents::Session;
use tokio_util::sync::CancellationToken;

pub use self::follower::Finish;
use self::follower::Follower;
use crate::{Failure, setup::kept_flags::KeptFlags};

/// Runs `work`, and tells the person what happens in the tree meanwhile. It ends when all of that has been told.
pub fn during<T>(
    session: &Session,
    flags: &KeptFlags,
    finish: Finish,
    work: impl Future<Output = Result<T, Failure>>,
) -> impl Future<Output = Result<T, Failure>> {
    // A command's work is large, and an unoptimised build would copy it on the stack at each level.
    let work = Box::pin(work);
    let follower = Follower::start(session, flags, finish);
    async move {
        match follower {
            Some(follower) => Box::pin(with_follower(follower, work)).await,
            None => work.await,
        }
    }
}

async fn with_follower<T>(
    mut follower: Follower,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let work_has_ended = CancellationToken::new();
    let work = async {
        let ended = work.await;
        work_has_ended.cancel();
        ended
    };
    // The follower is not dropped in the middle of a command, which would then have to be run again.
    let (ended, ()) = tokio::join!(work, follower.follow_until(&work_has_ended));
    follower.tell_the_rest(ended.is_ok()).await;
    ended
}
