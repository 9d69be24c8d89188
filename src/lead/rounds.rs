//! A loop that saves its state after each round, and forgets the rest of that round.

use std::ops::{ControlFlow, Deref};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    mismatch::{self, saved_for_another_call},
    name::ClaimedName,
};
use crate::{
    Error, Text, Turn, TurnError,
    lifecycle::{Save, Saved, SavedLoop, Verb},
    session::{CallKind, Scope},
    text::quote,
};

/// One round of a [`repeat`](Turn::repeat). It has all the methods of a [`Turn`].
#[derive(Clone, Debug)]
pub struct Round {
    turn: Turn,
    number: u64,
}

impl Round {
    /// How many rounds came before this one.
    pub fn number(&self) -> u64 {
        self.number
    }
}

impl Deref for Round {
    type Target = Turn;

    fn deref(&self) -> &Turn {
        &self.turn
    }
}

/// # Rounds
///
/// A lead that is run again goes through all that it has saved. A loop of rounds keeps that short.
impl Turn {
    /// Calls `round` with a state, and again with each state that it [continues](ControlFlow::Continue) with, until it
    /// [breaks](ControlFlow::Break) with the loop's result.
    ///
    /// The state is saved after each round, and a later run starts at the round that was under way. So the 10,000th round
    /// costs what the 10th does. Keep all that one round hands to the next in the state.
    ///
    /// Names belong to their round, so each round can use the same ones. When a round is over, the children that it has
    /// [called](Self::call) or [grouped](Self::spawn_group) and read are closed. If the saved state is no `S`, the lead is
    /// [blocked](crate::QueueReason::Blocked).
    ///
    /// ```
    /// # use std::{ops::ControlFlow::{Break, Continue}, time::Duration};
    /// # use subagents::{Turn, TurnError, TurnResult};
    /// # async fn read_feed() -> Result<String, TurnError> { Ok(String::new()) }
    /// async fn watch(turn: Turn) -> TurnResult {
    ///     let news = turn.repeat("watch", String::new(), async |round, mut news| {
    ///         news += &round.step("read", read_feed).await?;
    ///         if round.number() == 23 {
    ///             return Ok(Break(news));
    ///         }
    ///         round.sleep("pause", Duration::from_secs(3600)).await?;
    ///         Ok(Continue(news))
    ///     });
    ///     news.await
    /// }
    /// ```
    ///
    /// # Errors
    /// That of a round, or [`Error::NameReused`]. The state has the limits of a [note](Self::note).
    pub async fn repeat<S, B, F>(
        &self,
        name: impl AsRef<str>,
        first_state: S,
        mut round: impl FnMut(Round, S) -> F,
    ) -> Result<B, TurnError>
    where
        S: Serialize + DeserializeOwned,
        B: Serialize + DeserializeOwned,
        F: Future<Output = Result<ControlFlow<B, S>, TurnError>>,
    {
        let name = ClaimedName::claim(self, name.as_ref())?;
        name.begin(CallKind::Other);
        let this_loop =
            Loop { turn: self, chosen: name.chosen.clone(), stored: name.stored.clone(), in_step: name.is_in_a_step() };
        let outer = name.scope.clone();
        let mut next = match name.saved_earlier() {
            Some(saved) => this_loop.read(saved).await,
            None if name.was_a_group() => this_loop.block(&saved_for_another_call(None)).await,
            None => Next::Round { number: 0, state: first_state },
        };
        // Even a loop that fails has left its rounds under this name.
        name.keep();

        loop {
            let (number, state) = match next {
                Next::Round { number, state } => (number, state),
                Next::Result(result) => return Ok(result),
            };
            let scope = Scope::of_round(outer.as_deref(), &this_loop.stored, &this_loop.chosen, number);
            let _unless_saved = PassReadsOutward { round: &scope, outer: outer.as_deref() };
            let mut turn = self.clone();
            turn.round = Some(scope.clone());
            let saving = match scope.clone().run(|| round(Round { turn, number }, state)).await? {
                ControlFlow::Continue(state) => this_loop.save(&scope, number, this_loop.to_json(&state)?, false),
                ControlFlow::Break(result) => this_loop.save(&scope, number, this_loop.to_json(&result)?, true),
            };
            let saved = saving.await?;
            next = this_loop.read(&saved).await;
        }
    }
}

struct Loop<'a> {
    turn: &'a Turn,
    chosen: Text,
    stored: Text,
    in_step: bool,
}

/// If a round does not get to its end, what it has read counts as read by the step or the round around it.
struct PassReadsOutward<'a> {
    round: &'a Scope,
    outer: Option<&'a Scope>,
}

impl Drop for PassReadsOutward<'_> {
    fn drop(&mut self) {
        if let Some(outer) = self.outer {
            outer.add_reads(self.round.take_reads());
        }
    }
}

enum Next<S, B> {
    Round { number: u64, state: S },
    Result(B),
}

impl Loop<'_> {
    fn to_json<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Text, Error> {
        self.turn.to_readable_json(&format!("the state of the loop {}", quote(&self.chosen)), value)
    }

    async fn save(&self, scope: &Scope, round: u64, json: Text, is_last: bool) -> Result<Saved, Error> {
        let turn = self.turn;
        let calls = &turn.live.calls;
        // After a crash, the step around the loop skips the saved rounds, so their usage is saved with them.
        let step = scope.step.as_ref().map(|step| &step.stored_name);
        let usage = step.map(|step| calls.take_usage_of_round(step, &scope.prefix)).unwrap_or_default();
        let what = Save::Round { round, json, is_last, reads: scope.take_reads().ids(), usage, in_step: self.in_step };

        calls.drop_unreached_waits(Some(&self.stored));
        turn.live.report_dropped_calls(turn.tree());
        calls.catch_up();
        turn.live.clock.renew();
        let reply = turn.session().act(Verb::Save { name: self.stored.clone(), what }).await;
        if reply.is_err()
            && let Some(step) = step
        {
            // The step or the run's exit still hands it in.
            calls.put_usage_back(step, usage);
        }
        let saved = reply?.saved()?;
        calls.leave(&self.stored);
        Ok(saved)
    }

    /// The first run reads the saved form too, so that every run goes on with the same state.
    async fn read<S: DeserializeOwned, B: DeserializeOwned>(&self, saved: &Saved) -> Next<S, B> {
        let Saved::Loop(saved) = saved else { return self.block(&saved_for_another_call(Some(saved))).await };
        self.turn.live.until_next(saved.position).await;
        let how = match next_after(saved) {
            Ok(next) => return next,
            Err(error) => format!("saved a state of another type after round {}: {error}", saved.round),
        };
        self.block(&how).await
    }

    async fn block<T>(&self, how: &str) -> T {
        mismatch::block(self.turn, "the loop", &self.stored, how).await
    }
}

fn next_after<S: DeserializeOwned, B: DeserializeOwned>(saved: &SavedLoop) -> serde_json::Result<Next<S, B>> {
    if saved.is_last {
        return Ok(Next::Result(serde_json::from_str(&saved.json)?));
    }
    Ok(Next::Round { number: saved.round.saturating_add(1), state: serde_json::from_str(&saved.json)? })
}
