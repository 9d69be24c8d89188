//! One call of the durable wait. Every way in which a lead sleeps, asks or awaits a signal is a form of it.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{
    mismatch::{self, difference, saved_for_another_call},
    name::{ClaimedName, before_new_work, begin_call, lose_again},
};
use crate::{
    Ask, Error, OnCrash, Result, Text, Turn, json,
    lifecycle::{DurableWait, Saved, SavedWait, Verb, WaitEnd, WaitRequest, WaitTime, saved_name},
    session::{Awaited, CallKind},
    text::quote,
};

/// A lead with fewer named calls than this is run again so fast that every wait parks it.
const LONG_PAST: usize = 50;
/// For each named call that a longer past has, a sleep must last this long to be worth another run from the top.
const WORTH_PARKING_PER_CALL: Duration = Duration::from_millis(10);

/// Says why JSON is not of the type that the lead wants.
pub(super) type TypeCheck = fn(&str) -> Result<(), String>;

/// Gives how the wait ended, which is never [`WaitEnd::Dropped`] or [`WaitEnd::WrongSignal`].
pub(super) struct WaitCall<'a> {
    unstarted: Option<Result<Wait<'a>>>,
    running: Option<BoxFuture<'a, Result<WaitEnd>>>,
}

struct Wait<'a> {
    turn: &'a Turn,
    /// `None` once the wait has given its result. A wait that is dropped before that has lost a `select!`.
    name: Option<ClaimedName<'a>>,
    chosen_name: Text,
    request: WaitRequest,
    type_check: Option<TypeCheck>,
    /// The name may be used again, for the next wait of its kind.
    is_one_of_many: bool,
}

/// Setting the wait up. All of this is ignored once the wait has been polled.
impl<'a> WaitCall<'a> {
    pub fn new(turn: &'a Turn, name: Result<ClaimedName<'a>>) -> Self {
        let wait = name.map(|name| Wait {
            turn,
            chosen_name: name.chosen.clone(),
            name: Some(name),
            request: WaitRequest::default(),
            type_check: None,
            is_one_of_many: false,
        });
        Self { unstarted: Some(wait), running: None }
    }

    pub fn named(turn: &'a Turn, name: &str) -> Self {
        Self::new(turn, ClaimedName::claim(turn, name))
    }

    pub fn time(self, time: WaitTime) -> Self {
        self.change(|wait| wait.request.time = Some(time))
    }

    pub fn message(self) -> Self {
        self.change(|wait| wait.request.message = true)
    }

    pub fn ask(self, ask: Result<Ask>) -> Self {
        match ask.and_then(with_checked_depth) {
            Ok(mut ask) => self.change(|wait| {
                ask.name = Some(wait.chosen_name.clone());
                wait.request.ask = Some(ask);
            }),
            Err(error) => self.fail(error),
        }
    }

    #[cfg(feature = "schemas")]
    pub fn signal(self, name: &str, schema: Value) -> Self {
        if let Err(error) = json::check_depth("the JSON Schema", &schema) {
            return self.fail(error);
        }
        self.change(|wait| wait.request.signals.push(crate::lifecycle::SignalCase { name: name.into(), schema }))
    }

    pub fn of_type(self, type_check: TypeCheck) -> Self {
        self.change(|wait| wait.type_check = Some(type_check))
    }

    pub fn one_of_many(self) -> Self {
        self.change(|wait| wait.is_one_of_many = true)
    }

    fn change(mut self, change: impl FnOnce(&mut Wait<'a>)) -> Self {
        if let Some(Ok(wait)) = &mut self.unstarted {
            change(wait);
        }
        self
    }

    fn fail(mut self, error: Error) -> Self {
        if let Some(Ok(wait)) = &mut self.unstarted {
            wait.name = None;
            self.unstarted = Some(Err(error));
        }
        self
    }
}

pub(super) fn with_checked_depth(ask: Ask) -> Result<Ask> {
    json::check_depth("the JSON Schema", ask.schema())?;
    Ok(ask)
}

impl Future for WaitCall<'_> {
    type Output = Result<WaitEnd>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(wait) = self.unstarted.take() {
            let wait = wait?;
            self.running = Some(Box::pin(wait.run()));
        }
        match &mut self.running {
            Some(running) => running.as_mut().poll(context),
            None => Poll::Pending,
        }
    }
}

impl Wait<'_> {
    async fn run(mut self) -> Result<WaitEnd> {
        let result = self.until_ended().await;
        let Some(mut name) = self.name.take() else { return result };
        match &result {
            Ok(_) if !self.is_one_of_many => name.keep(),
            Ok(_) | Err(Error::TypeMismatch { .. }) => name.so_far.earlier_waits += 1,
            Err(_) => {}
        }
        result
    }

    async fn until_ended(&mut self) -> Result<WaitEnd> {
        let turn = self.turn;
        loop {
            let name = self.stored_name();
            begin_call(turn, &name, CallKind::Other);
            let mut saved = match turn.live.past().and_then(|past| past.saved.get(&name)) {
                Some(saved) => self.as_wait(&name, saved.clone()).await,
                None => Box::pin(self.begin(&name)).await?,
            };
            if let Some(wait) = saved.wait.clone() {
                if let Some(how) = self.difference_from(&wait) {
                    return self.block(&name, &how).await;
                }
                if saved.end.is_none() {
                    saved = Box::pin(self.await_end(&name, &wait)).await?;
                }
            }
            if saved.end == Some(WaitEnd::Time) && saved.wait.as_ref().is_some_and(|wait| !wait.is_only_a_timer()) {
                turn.live.calls.note_unseen_failure(&name);
            }
            if let Some(position) = saved.position {
                turn.live.until_next(position).await;
            }
            match &saved.end {
                Some(WaitEnd::Dropped) | None => {
                    Box::pin(lose_again(turn, &name)).await;
                    if let Some(name) = &mut self.name {
                        name.so_far.earlier_waits += 1;
                    }
                }
                Some(end) => return self.accept(&name, end, saved.wait.as_deref()).await,
            }
        }
    }

    fn stored_name(&self) -> Text {
        let name = self.name.as_ref();
        name.map(|name| saved_name::numbered(&name.stored, name.so_far.earlier_waits)).unwrap_or_default()
    }

    async fn begin(&self, name: &Text) -> Result<Arc<SavedWait>> {
        let turn = self.turn;
        if turn.live.past().is_some_and(|past| past.groups.contains_key(name)) {
            return self.block(name, &saved_for_another_call(None)).await;
        }
        before_new_work(turn, name).await;
        turn.live.clock.renew();
        let verb = Verb::BeginWait { name: Some(name.clone()), request: Box::new(self.request.clone()) };
        let saved = turn.session().act(verb).await?.saved()?;
        Ok(self.as_wait(name, saved).await)
    }

    async fn as_wait(&self, name: &str, saved: Saved) -> Arc<SavedWait> {
        match saved {
            Saved::Wait(saved) => saved,
            other => self.block(name, &saved_for_another_call(Some(&other))).await,
        }
    }

    async fn await_end(&self, name: &Text, wait: &DurableWait) -> Result<Arc<SavedWait>> {
        let parking = &self.turn.live.parking;
        // One of these two guards is set.
        let _hold;
        let _parkable;
        if self.is_worth_parking(wait) {
            _parkable = parking.wait_for(Awaited::End(name.clone()));
            // Most runs are parked at this point. A run that has more under way goes on, and waits in place.
            tokio::task::yield_now().await;
        } else {
            _hold = parking.hold();
        }
        let saved = self.turn.session().caller.wait(Verb::AwaitEnd(name.clone())).await?.saved()?;
        Ok(self.as_wait(name, saved).await)
    }

    /// A lead with a long past takes a short sleep in place, unless a crash would then end the lead.
    fn is_worth_parking(&self, wait: &DurableWait) -> bool {
        let turn = self.turn;
        let calls = turn.live.calls.count();
        let outlasts_a_crash = turn.depth() == 0 || turn.spec().on_crash == OnCrash::Resume;
        if calls < LONG_PAST || !outlasts_a_crash || !wait.is_only_a_timer() {
            return true;
        }
        let shortest = WORTH_PARKING_PER_CALL.saturating_mul(u32::try_from(calls).unwrap_or(u32::MAX));
        wait.until.is_none_or(|until| until.since(turn.now()) >= shortest)
    }

    /// How this call differs from the saved wait, in a way that would give it another's answer.
    fn difference_from(&self, saved: &DurableWait) -> Option<String> {
        match (saved.ask.as_deref(), &self.request.ask) {
            (Some(earlier), Some(now)) => {
                if let Some(how) = self.difference_of_asks(earlier, now) {
                    return Some(how);
                }
            }
            (Some(_), None) => return Some("asked a person, and now does not".into()),
            (None, Some(_)) => return Some("did not ask a person, and now does".into()),
            (None, None) => {}
        }
        let earlier = Vec::from_iter(saved.cases.signals.iter().map(|signal| &*signal.name));
        let now = Vec::from_iter(self.request.signals.iter().map(|signal| &*signal.name));
        let is_same = earlier.iter().all(|name| now.contains(name)) && now.iter().all(|name| earlier.contains(name));
        if is_same { None } else { Some(format!("was for the signals {earlier:?}, and is now for {now:?}")) }
    }

    fn difference_of_asks(&self, earlier: &Ask, now: &Ask) -> Option<String> {
        // A map can be written in another order in each run, so subjects are compared as values.
        if let Some(subject) = now.subject()
            && let Some(earlier_subject) = subject_in_prompt(&self.chosen_name, earlier)
        {
            if earlier_subject == *subject {
                return None;
            }
            let earlier_json = json::canonical(earlier_subject);
            let json = json::canonical(subject.clone());
            let hint = if has_same_characters(&earlier_json, &json) { ". If it has a set, sort that" } else { "" };
            let difference = difference(self.turn, &earlier_json, &json);
            return Some(format!("has another subject than the person was shown: {difference}{hint}"));
        }
        if earlier.prompt() == now.prompt() {
            return None;
        }
        let difference = difference(self.turn, earlier.prompt(), now.prompt());
        Some(format!("has another question than the person was asked: {difference}"))
    }

    /// Checks that this call can take what has ended the wait.
    async fn accept(&self, name: &Text, end: &WaitEnd, saved: Option<&DurableWait>) -> Result<WaitEnd> {
        let request = &self.request;
        let (what, json, why) = match end {
            WaitEnd::Time if request.time.is_none() && request.ask.is_none() => {
                return self.block(name, "ran out of time, and now has no time limit").await;
            }
            WaitEnd::Message(_) if !request.message => {
                return self.block(name, "took a message, and now takes none").await;
            }
            WaitEnd::WrongSignal { signal, why } => {
                (format!("the signal {}", quote(&signal.name)), &signal.json, why.to_string())
            }
            WaitEnd::Signal(signal)
                if let Err(why) = self.check_value(&signal.json, self.schema_of(&signal.name), saved) =>
            {
                (format!("the signal {}", quote(&signal.name)), &signal.json, why)
            }
            WaitEnd::Answer { json, .. }
                if let Err(why) = self.check_value(json, request.ask.as_ref().map(Ask::schema), saved) =>
            {
                (format!("the answer to {}", quote(&self.chosen_name)), json, why)
            }
            WaitEnd::Time if saved.is_some_and(|saved| !saved.is_only_a_timer()) => {
                // If the lead fails for want of an answer, a retry waits for that answer again.
                self.turn.live.calls.note_failure(name);
                return Ok(WaitEnd::Time);
            }
            _ => return Ok(end.clone()),
        };

        // A value that fitted the wait's schema was right when it came. If the schema has changed since, the code is at fault.
        let was_right = !matches!(end, WaitEnd::WrongSignal { .. });
        if was_right && saved.is_some_and(|saved| self.has_other_schemas_than(saved)) {
            return self.block(name, &format!("got a value of another type: {why}")).await;
        }
        self.turn.live.calls.note_failure(name);
        Err(Error::TypeMismatch { what, reason: format!("{why}; its value is {}", quote(json)) })
    }

    fn schema_of(&self, signal: &str) -> Option<&Value> {
        self.request.signals.iter().find(|case| *case.name == *signal).map(|case| &case.schema)
    }

    /// The value fitted the saved wait's schema when it came, so only a schema that has changed since is checked.
    fn check_value(&self, json: &str, schema: Option<&Value>, saved: Option<&DurableWait>) -> Result<(), String> {
        if let Some(check_type) = self.type_check {
            check_type(json)?;
        }
        if let Some(schema) = schema
            && saved.is_some_and(|saved| self.has_other_schemas_than(saved))
        {
            let value = serde_json::from_str(json).unwrap_or_default();
            json::check_schema(schema, &value).map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    fn has_other_schemas_than(&self, saved: &DurableWait) -> bool {
        let has_other_ask = saved.ask.as_deref().map(Ask::schema) != self.request.ask.as_ref().map(Ask::schema);
        has_other_ask || saved.cases.signals != self.request.signals
    }

    async fn block<T>(&self, name: &str, how: &str) -> T {
        let what = if self.request.ask.is_some() { "the ask" } else { "the wait" };
        mismatch::block(self.turn, what, name, how).await
    }
}

/// A wait that is dropped unfinished has lost a `select!`. That is recorded, so that it loses in every later run too.
impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let stored_name = self.stored_name();
        let Some(name) = &mut self.name else { return };
        name.so_far.earlier_waits += 1;
        let live = &self.turn.live;
        live.calls.come_to(&stored_name, CallKind::Other, live.past());
        if let Some(saved) = live.past().and_then(|past| past.wait(&stored_name)) {
            if saved.end == Some(WaitEnd::Dropped) {
                return;
            }
            if let Some(position) = saved.position {
                live.give_up_place(position);
            }
        }
        live.calls.note_dropped(Verb::DropWait(stored_name));
    }
}

/// That is so if two lists differ only in their order.
fn has_same_characters(one: &str, other: &str) -> bool {
    let sorted = |text: &str| {
        let mut bytes = text.as_bytes().to_vec();
        bytes.sort_unstable();
        bytes
    };
    sorted(one) == sorted(other)
}

pub(super) fn approval_prompt(name: &str, subject_json: &str) -> String {
    format!("Approve {name}? {subject_json}")
}

/// The prompt is what the person read. In a store of format 2, it is also the only place that has the subject.
fn subject_in_prompt(name: &str, ask: &Ask) -> Option<Value> {
    serde_json::from_str(ask.prompt().strip_prefix(&approval_prompt(name, ""))?).ok()
}
