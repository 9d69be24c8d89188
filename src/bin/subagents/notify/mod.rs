//! `--notify`: running a person's command for each thing that they should hear of.
//!
//! The journal is the list of what is to be told. A file on this machine says how far that has got, and is written only after
//! the commands have run. So a crash can repeat a notice, and cannot lose one.

mod command;
mod follower;
mod memory;
mod notice;

use subagents::{Session, backlog::LeftOut};
use tokio_util::sync::CancellationToken;

pub use self::follower::Finish;
use self::follower::{Follower, Work};
use crate::{Failure, setup::kept_flags::KeptFlags};

/// What a command's work gives when it is done.
pub trait Done {
    /// The tasks that it was to merge, and has not.
    fn left_out(&self) -> &[LeftOut] {
        &[]
    }
}

impl Done for () {}
impl Done for crate::Exit {}
impl Done for subagents::Outcome {}

impl Done for Option<Vec<LeftOut>> {
    fn left_out(&self) -> &[LeftOut] {
        self.as_deref().unwrap_or_default()
    }
}

impl Done for subagents::backlog::MergeOutcome {
    fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }
}

/// Runs `work`, and tells the person what happens in the tree meanwhile. It ends when all of that has been told.
pub fn during<T: Done>(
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

async fn with_follower<T: Done>(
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
    let work = match &ended {
        Ok(done) => Work::Done { left_out: done.left_out() },
        Err(error) => Work::Failed(error),
    };
    follower.tell_the_rest(work).await;
    ended
}
