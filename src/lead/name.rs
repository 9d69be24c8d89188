//! The name of a step, a loop, a wait or a group, which a run may use once.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::mismatch;
use crate::{
    Error, Result, Text, Turn,
    lifecycle::{Saved, saved_name},
    session::{CallKind, NameUse, Scope},
};

/// How long a call that an earlier run dropped is given to lose again, if the lead has saved nothing since.
const TIME_TO_LOSE: Duration = Duration::from_secs(2);
/// How long it is given if the lead has.
const LONGEST_TIME_TO_LOSE: Duration = Duration::from_secs(5 * 60);

/// A name that is in use in this run.
///
/// If the claim is dropped before it is [kept](Self::keep), the name is free again. So a step that failed can be tried
/// again in a loop.
pub(super) struct ClaimedName<'a> {
    pub turn: &'a Turn,
    /// The name as the lead wrote it.
    pub chosen: Text,
    /// The name with its scope.
    pub stored: Text,
    pub scope: Option<Arc<Scope>>,
    /// Changes to this are kept for the name's next claim.
    pub so_far: NameUse,
    is_kept: bool,
}

impl<'a> ClaimedName<'a> {
    /// Fails if the name is not valid, or if this run is already using it in this scope.
    pub fn claim(turn: &'a Turn, chosen: &str) -> Result<Self> {
        saved_name::check(chosen, "a step, a loop, a wait or a group")?;
        let scope = turn.scope();
        let stored = match &scope {
            Some(scope) if !was_saved_without_scope(turn, scope, chosen) => format!("{}{chosen}", scope.prefix).into(),
            _ => Text::new(chosen),
        };
        Self::claim_stored(turn, chosen, stored, scope)
    }

    /// Claims a name that the library has made.
    pub fn claim_stored(turn: &'a Turn, chosen: &str, stored: Text, scope: Option<Arc<Scope>>) -> Result<Self> {
        let so_far = turn.live.calls.take(&stored).ok_or_else(|| Error::NameReused { name: chosen.into() })?;
        Ok(Self { turn, chosen: chosen.into(), stored, scope, so_far, is_kept: false })
    }

    /// Says that the call begins, so that the lead has gone on from whatever came before it.
    pub fn begin(&self, kind: CallKind) {
        begin_call(self.turn, &self.stored, kind);
    }

    /// What an earlier run of the turn saved under this name.
    pub fn saved_earlier(&self) -> Option<&'a Saved> {
        self.turn.live.past()?.saved.get(&self.stored)
    }

    pub fn is_in_a_step(&self) -> bool {
        self.scope.as_ref().is_some_and(|scope| scope.step.is_some())
    }

    pub fn was_a_group(&self) -> bool {
        self.turn.live.past().is_some_and(|past| past.groups.contains_key(&self.stored))
    }

    /// Keeps the name in use for the rest of the run.
    pub fn keep(mut self) {
        self.is_kept = true;
    }
}

impl Drop for ClaimedName<'_> {
    fn drop(&mut self) {
        if !self.is_kept {
            self.turn.live.calls.free(&self.stored, self.so_far);
        }
    }
}

pub(super) fn begin_call(turn: &Turn, stored_name: &Text, kind: CallKind) {
    turn.live.report_dropped_calls(turn.tree());
    turn.live.calls.begin(stored_name, kind, turn.live.past());
}

/// Comes before a call does what no earlier run has saved. A replay does nothing new, so there this never returns.
pub(super) async fn before_new_work(turn: &Turn, stored_name: &Text) {
    if !turn.live.calls.may_do_new_work(stored_name) {
        std::future::pending().await
    }
}

/// An earlier run dropped this call, so the other branch of its `select!` is about to win again. If that does not happen, as
/// after a retry or with new code, this returns, and the call is made anew. But a call that lost cannot win once the lead has
/// saved what followed from that.
pub(super) async fn lose_again(turn: &Turn, stored_name: &str) {
    let _hold = turn.live.parking.hold();
    let since = Instant::now();
    sleep(TIME_TO_LOSE).await;
    while turn.live.is_catching_up() {
        if since.elapsed() >= LONGEST_TIME_TO_LOSE {
            let how = "was dropped by an earlier run, and this run does not go on without it; to limit its time, use its \
                       own `timeout`";
            return mismatch::block(turn, "the call", stored_name, how).await;
        }
        sleep(TIME_TO_LOSE).await;
    }
}

/// A store of format 2 has the names inside a step without their scope, and that step may still be under way.
fn was_saved_without_scope(turn: &Turn, scope: &Scope, chosen: &str) -> bool {
    let Some(past) = turn.live.past() else { return false };
    scope.is_in_first_tries && past.unscoped.contains(chosen) && !turn.live.calls.is_taken(chosen)
}
