//! The tries of one step: those that earlier runs have made, and the new ones.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use tracing::{Instrument, Span, field::Empty};

use super::{
    mismatch::{self, saved_for_another_call},
    name::{ClaimedName, before_new_work, lose_again},
    one_try::OneTry,
    wait_call::WaitCall,
};
use crate::{
    Error, Limit, Retry, StopReason, Text, Turn, TurnError, Usage,
    lifecycle::{FailedTry, Failures, Save, Saved, SavedFailure, StepFailure, Verb, WaitTime, cut_error, saved_name},
    session::CallKind,
    text::{head, quote},
    time::{millis, words},
    trace,
};

pub(super) struct StepRequest<'a, W> {
    pub turn: &'a Turn,
    pub name: Text,
    pub work: W,
    pub retry: Option<RetryPlan<W>>,
    pub timeout: Option<Duration>,
}

pub(super) struct RetryPlan<W> {
    pub policy: Retry,
    pub clone_work: fn(&W) -> W,
}

pub(super) async fn run_step<T, W, F>(request: StepRequest<'_, W>) -> Result<T, TurnError>
where
    T: Serialize + DeserializeOwned,
    W: FnOnce() -> F,
    F: Future<Output = Result<T, TurnError>>,
{
    let StepRequest { turn, name, work, retry, timeout } = request;
    let name = ClaimedName::claim(turn, &name)?;
    name.begin(CallKind::Step);
    let mut tries = Tries { name, policy: retry.as_ref().map(|retry| retry.policy), counted: 0, needs_pause: false };

    while let Some(saved) = tries.go_through_earlier_failures() {
        if !saved.failure.dropped {
            return Err(tries.hand_failure_to_lead(saved).await);
        }
        Box::pin(lose_again(turn, &tries.name.stored)).await;
    }
    if let Some(saved) = tries.name.saved_earlier() {
        return Ok(tries.read(saved).await);
    }
    if tries.name.was_a_group() {
        return mismatch::block(turn, "the step", &tries.name.stored, &saved_for_another_call(None)).await;
    }

    // The futures below are boxed, so that a step which is only read back stays small.
    let outcome = match retry {
        None => Box::pin(tries.try_once(work, timeout)).await?,
        Some(RetryPlan { clone_work, .. }) => loop {
            match Box::pin(tries.try_once(clone_work(&work), timeout)).await? {
                Tried::Failed(saved) if saved.failure.will_retry => {}
                last => break last,
            }
        },
    };
    match outcome {
        Tried::Saved(saved) => Ok(tries.read(&saved).await),
        Tried::Failed(saved) => Err(tries.hand_failure_to_lead(saved).await),
    }
}

/// The tries of one call of `step`.
struct Tries<'a> {
    name: ClaimedName<'a>,
    policy: Option<Retry>,
    /// How many of the policy's attempts have failed.
    counted: u32,
    /// The last try failed, and its pause comes before the next.
    needs_pause: bool,
}

enum Tried {
    Saved(Saved),
    Failed(SavedFailure),
}

impl Tries<'_> {
    /// Skips the failures that the policy has dealt with. Gives the next failure, if this call ended with one or was
    /// dropped.
    fn go_through_earlier_failures(&mut self) -> Option<SavedFailure> {
        let Failures { tries, forgiven } = &**self.name.turn.live.past()?.failures.get(&self.name.stored)?;
        while let Some(saved) = tries.get(self.name.so_far.failed_tries) {
            self.name.so_far.failed_tries += 1;
            if !saved.failure.will_retry {
                self.needs_pause = false;
                return Some(saved.clone());
            }
            self.needs_pause = self.name.so_far.failed_tries > *forgiven;
            self.counted += u32::from(self.needs_pause);
        }
        None
    }

    /// If the lead fails before its next named call, the failure is forgotten.
    async fn hand_failure_to_lead(self, saved: SavedFailure) -> TurnError {
        let live = &self.name.turn.live;
        live.calls.note_unseen_failure(&self.name.stored);
        live.until_next(saved.position).await;
        live.calls.note_failure(&self.name.stored);
        TurnError::of_step(&self.name.stored, saved.failure)
    }

    /// The first run reads the saved form too, so that every run goes on with the same value.
    async fn read<T: DeserializeOwned>(self, saved: &Saved) -> T {
        let how = if let Saved::Step { json, position } = saved {
            self.name.turn.live.until_next(*position).await;
            match serde_json::from_str(json) {
                Ok(value) => {
                    self.name.keep();
                    return value;
                }
                Err(error) => format!("saved a value that is no `{}`: {error}", std::any::type_name::<T>()),
            }
        } else {
            saved_for_another_call(Some(saved))
        };
        mismatch::block(self.name.turn, "the step", &self.name.stored, &how).await
    }

    async fn try_once<T, F>(&mut self, work: impl FnOnce() -> F, timeout: Option<Duration>) -> Result<Tried, Error>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, TurnError>>,
    {
        let turn = self.name.turn;
        self.pause_if_needed().await?;
        before_new_work(turn, &self.name.stored).await;
        self.stop_a_free_wake_that_pays().await?;

        let _hold = turn.live.parking.hold();
        let mut this_try = OneTry::begin(&self.name);
        self.name.so_far.failed_tries += 1;
        let span = self.span(this_try.number);
        let working = this_try.scope.clone().run(work).instrument(span.clone());
        let json = self.within(timeout, working).await.and_then(|value| self.to_json(&value));
        this_try.is_over = true;

        if json.is_ok() {
            turn.live.calls.drop_unreached_waits(Some(&self.name.stored));
        }
        turn.live.report_dropped_calls(turn.tree());
        trace::record_usage(&span, this_try.used());
        let usage = turn.live.calls.take_usage(&self.name.stored);
        let tried = match json {
            Ok(json) => self.save_value(&this_try, json, usage).await,
            Err(error) => {
                let failure = self.judge(&error);
                trace::record_error(&span, failure.reason);
                self.save_failure(&this_try, failure, error.failed_step(), usage).await
            }
        };
        if tried.is_err() {
            // The run's exit still hands it in.
            turn.live.calls.put_usage_back(&self.name.stored, usage);
        }
        tried
    }

    /// A lead wakes under a spent budget since it may have nothing left to pay for. One that does pay gets no further step.
    async fn stop_a_free_wake_that_pays(&self) -> Result<(), Error> {
        let live = &self.name.turn.live;
        let is_a_free_wake = live.request.earlier_runs.as_ref().is_some_and(|earlier| earlier.is_over_budget);
        if is_a_free_wake && live.calls.has_paid() { self.name.turn.check_budget().await } else { Ok(()) }
    }

    async fn pause_if_needed(&mut self) -> Result<(), Error> {
        if !std::mem::take(&mut self.needs_pause) {
            return Ok(());
        }
        let Some(policy) = self.policy else { return Ok(()) };
        let turn = self.name.turn;
        let pause_ms = policy.pause_ms(self.counted.saturating_sub(1), turn.tree().common().next_number());
        let stored = saved_name::pause(&self.name.stored, self.name.so_far.failed_tries.saturating_sub(1));
        let name = ClaimedName::claim_stored(turn, &self.name.chosen, stored, self.name.scope.clone());
        WaitCall::new(turn, name).time(WaitTime::AfterMs(pause_ms)).await?;
        Ok(())
    }

    fn span(&self, number: usize) -> Span {
        tracing::info_span!(
            "step",
            otel.name = %format_args!("step {}", self.name.chosen),
            subagents.step = %saved_name::shown(&self.name.stored),
            subagents.attempt = number + 1,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            subagents.cost_usd = Empty,
            "error.type" = Empty,
            otel.status_code = Empty,
        )
    }

    async fn within<T>(
        &self,
        timeout: Option<Duration>,
        working: impl Future<Output = Result<T, TurnError>>,
    ) -> Result<T, TurnError> {
        let Some(timeout) = timeout else { return working.await };
        let _pause = self.name.turn.pause_deadline();
        tokio::time::timeout(timeout, working).await.unwrap_or_else(|_| {
            let name = quote(&self.name.chosen);
            Err(TurnError::transient(format!("the step {name} took longer than {}", words(millis(timeout)))))
        })
    }

    fn to_json<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Text, TurnError> {
        let what = format!("the value of the step {}", quote(&self.name.chosen));
        self.name.turn.to_readable_json(&what, value).map_err(TurnError::permanent)
    }

    async fn save_value(&mut self, this_try: &OneTry<'_>, json: Text, usage: Usage) -> Result<Tried, Error> {
        let turn = self.name.turn;
        self.name.so_far.failed_tries = this_try.number;
        let reads = this_try.scope.take_reads().ids();
        let what = Save::Step { json, reads, usage, in_step: self.name.is_in_a_step() };
        turn.live.clock.renew();
        let saved = turn.session().act(Verb::Save { name: self.name.stored.clone(), what }).await?.saved()?;
        turn.live.calls.leave(&self.name.stored);
        Ok(Tried::Saved(saved))
    }

    /// `cause` is the step that gave the try its error, if one did.
    async fn save_failure(
        &mut self,
        this_try: &OneTry<'_>,
        failure: StepFailure,
        cause: Option<&Text>,
        usage: Usage,
    ) -> Result<Tried, Error> {
        let turn = self.name.turn;
        let name = &self.name.stored;
        let causes = Vec::from_iter(cause.filter(|step| saved_name::is_inside(step, name)).cloned());
        let ended_by = turn.live.calls.take_fresh_failures(Some(name), causes, Some(failure.reason));
        if !failure.will_retry {
            turn.live.calls.note_unseen_failure(name);
        }
        self.needs_pause = failure.will_retry;
        let failed = FailedTry { usage, ended_by, ..this_try.give_up(failure.clone()) };
        let position = turn.session().act(Verb::SaveFailure(Box::new(failed))).await?.position()?;
        Ok(Tried::Failed(SavedFailure { failure, position }))
    }

    /// Counts the failed try, and gives its failure as that is saved.
    fn judge(&mut self, error: &TurnError) -> StepFailure {
        let turn = self.name.turn;
        let mut failure = error.to_failure();
        failure.error = cut_error(&turn.mask(&failure.error));
        let most_bytes = usize::try_from(turn.limit(Limit::MaxTextBytes)).unwrap_or(usize::MAX);
        failure.partial = failure.partial.map(|partial| head(&turn.mask(&partial), most_bytes).into());

        self.counted = self.counted.saturating_add(1);
        if let Some(policy) = self.policy {
            let may_pass = !failure.permanent && failure.reason == StopReason::Error;
            failure.will_retry = may_pass && self.counted < policy.attempts;
            failure.transient = false;
        }
        failure
    }
}
