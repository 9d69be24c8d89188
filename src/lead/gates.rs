//! Entering a gate.

use std::time::Duration;

use tokio::sync::oneshot;

use crate::{
    Error, Permit, Result, Text, Turn,
    gate::{Admission, GateMessage, Request, Waiter, is_gate_name},
    lifecycle::{GateWait, LimitWait, Verb},
    session::Awaited,
};

/// A limit that ends sooner is not worth dropping the run for.
const WORTH_PARKING: Duration = Duration::from_secs(2);
/// A shorter wait is not worth recording, or lending the turn's slot for.
const BRIEF: Duration = Duration::from_millis(100);

impl Turn {
    /// Waits for a permit of the [gate](crate::RuntimeBuilder::gate) of this name, and holds it until it is dropped.
    ///
    /// Waiters pass by their agent's [priority](crate::Spawn::priority), and then each tree in turn. The wait lends the
    /// turn's slot, and does not count against its default deadline. Cancel safe.
    ///
    /// ```
    /// # use subagents::{Turn, TurnResult};
    /// async fn search(turn: Turn) -> TurnResult {
    ///     let _permit = turn.enter("search-api").await?;
    ///     Ok(format!("results for {}", turn.input()))
    /// }
    /// ```
    ///
    /// # Errors
    /// [`Error::UnknownGate`] if nobody has defined the gate.
    pub async fn enter(&self, gate: &str) -> Result<Permit> {
        self.pass_gate(gate, false).await
    }

    /// Like [`enter`](Self::enter), for a service that may report a rate or usage limit. Its gate needs no definition.
    ///
    /// While the service has a limit, the turn waits as `queued`, and no deadline of its own runs. Its runner is dropped,
    /// and later [run again from the top](crate::Runner#leads). One turn tries first, and the others follow once that has
    /// [succeeded](Permit::succeeded). Inside a [step](Self::step), or for two seconds or less, it waits in place.
    ///
    /// ```
    /// # use subagents::{Turn, TurnResult};
    /// # async fn translate(_: &str) -> Result<String, String> { Ok(String::new()) }
    /// async fn translator(turn: Turn) -> TurnResult {
    ///     loop {
    ///         let permit = turn.enter_service("translation").await?;
    ///         match translate(turn.input()).await {
    ///             Err(error) if error.contains("quota") => permit.limited(None, &error),
    ///             result => return Ok(result?),
    ///         }
    ///     }
    /// }
    /// ```
    ///
    /// # Errors
    /// [`Error::Setup`] if another turn has just [been refused](Permit::refuse_all), or [`Error::UnknownGate`] if no gate
    /// can have this name.
    pub async fn enter_service(&self, service: &str) -> Result<Permit> {
        self.pass_gate(service, true).await
    }

    async fn pass_gate(&self, gate: &str, is_for_service: bool) -> Result<Permit> {
        if !is_gate_name(gate) {
            return Err(Error::UnknownGate { name: gate.into() });
        }
        let gate = Text::new(gate);
        let _pause = self.live.clock.pause_if_longer(Duration::ZERO);
        let mut known_limit = None;
        loop {
            match self.stand_in_line(&gate, is_for_service, known_limit).await? {
                Admission::Granted(grant) => return Ok(Permit::new(grant, self.clone())),
                Admission::Limited(limit) => {
                    known_limit = Some(LimitWait { gate: gate.clone(), until: limit.until, why: limit.why });
                }
            }
        }
    }

    async fn stand_in_line(&self, gate: &Text, is_for_service: bool, limit: Option<LimitWait>) -> Result<Admission> {
        let caller = &self.session().caller;
        let now = caller.tree.common().store.now();
        let long_limit = limit.clone().filter(|limit| limit.until.since(now) > WORTH_PARKING);
        let _hold = long_limit.is_none().then(|| self.live.parking.hold());
        let _wish = long_limit.map(|limit| self.live.parking.wait_for(Awaited::Limit(limit)));

        let (reply, admission) = oneshot::channel();
        let waiter = Waiter { reply, is_for_service, known_until: limit.as_ref().map(|limit| limit.until) };
        let request = Request::Enter { tree: caller.tree.root(), priority: self.live.request.priority, waiter };
        let message = GateMessage { gate: gate.clone(), request };
        caller.tree.common().gatekeeper.send(message).map_err(|_| Error::Stopped)?;

        let show_the_wait = async {
            tokio::time::sleep(BRIEF).await;
            caller.wait(Verb::WaitAtGate(GateWait { gate: gate.clone(), limit: limit.map(Box::new) })).await
        };
        tokio::select! {
            biased;
            () = self.cancelled() => Err(Error::TurnEnded),
            admission = admission => admission.unwrap_or(Err(Error::Stopped)),
            ended = show_the_wait => ended.and(Err(Error::TurnEnded)),
        }
    }
}
