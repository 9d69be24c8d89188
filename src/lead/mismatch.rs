//! Blocking a lead whose code no longer fits what its turn has saved.

use crate::{
    Turn,
    lifecycle::{Saved, saved_name},
    text::{head, quote},
};

/// How much of two texts is shown before the first place at which they differ, and how much in all.
const BYTES_BEFORE: usize = 30;
const BYTES_SHOWN: usize = 100;

/// Has the run be dropped, so this never returns. `what` is such as "the step", and `how` says what does not fit.
pub(super) async fn block<T>(turn: &Turn, what: &str, stored_name: &str, how: &str) -> T {
    block_because(turn, format!("{what} {} {how}", quote(&saved_name::shown(stored_name)))).await
}

pub(super) async fn block_because<T>(turn: &Turn, why: String) -> T {
    turn.live.parking.block(why.into());
    std::future::pending().await
}

/// How it is said that a name was saved for another kind of call. `None` stands for a group.
pub(super) fn saved_for_another_call(saved: Option<&Saved>) -> String {
    let earlier = match saved {
        Some(Saved::Step { .. }) => "a step",
        Some(Saved::Wait(_)) => "a wait",
        Some(Saved::Loop(_)) => "a loop",
        None => "a group",
    };
    format!("has a name that an earlier run gave to {earlier}")
}

/// Shows two texts from just before the first place at which they differ. Their secrets are masked before they are cut.
pub(super) fn difference(turn: &Turn, earlier: &str, now: &str) -> String {
    let earlier = turn.mask(earlier);
    let now = turn.mask(now);
    let same_bytes = earlier.bytes().zip(now.bytes()).take_while(|(one, other)| one == other).count();
    let start = earlier.floor_char_boundary(same_bytes.saturating_sub(BYTES_BEFORE));
    let excerpt = |text: &str| {
        let rest = text.get(start..).unwrap_or_default();
        let shown = head(rest, BYTES_SHOWN);
        let before = if start > 0 { "…" } else { "" };
        let after = if shown.len() < rest.len() { "…" } else { "" };
        format!("{before}{shown}{after}")
    };
    format!("it was {}, and is now {}", excerpt(&earlier), excerpt(&now))
}
