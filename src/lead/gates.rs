//! Entering a gate.

use std::time::Duration;

use tokio::sync::oneshot;

use super::permit::Permit;
use crate::{
    Error, LimitWait, Result, Text, Turn,
    gate::{Admission, GateMessage, Request, Waiter, is_gate_name},
    lifecycle::{GateWait, Verb},
    session::Awaited,
};

/// A limit that ends within this time is not worth parking the run for.
const WORTH_PARKING: Duration = Duration::from_secs(2);
/// A shorter wait is not worth recording, or lending the turn's slot for.
const WORTH_RECORDING: Duration = Duration::from_millis(100);

/// How a turn enters a gate.
#[derive(Clone, Copy, PartialEq)]
enum GateKind {
    /// Somebody must have defined the gate.
    Defined,
    /// The gate needs no definition, and the turn is told when its service has a limit.
    Service,
}

/// # Gates
///
/// These methods keep a turn within a limit that it shares with all other turns of the store.
impl Turn {
    /// Waits for a permit of the [gate](crate::RuntimeBuilder::gate) of this name. The turn holds the permit until it
    /// drops it.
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
        self.pass_gate(gate, GateKind::Defined).await
    }

    /// Like [`enter`](Self::enter), for a service that may report a rate or usage limit. Its gate needs no definition.
    ///
    /// While the service has a limit, the turn waits as `queued`, and no deadline of its own runs. Its runner is dropped,
    /// and later [run again from the top](crate::Runner#leads). One turn tries first, and the others follow once that turn
    /// has [succeeded](Permit::succeeded). Inside a [step](Self::step), or if the limit ends within two seconds, the runner
    /// is kept and waits in place.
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
        self.pass_gate(service, GateKind::Service).await
    }

    async fn pass_gate(&self, gate: &str, kind: GateKind) -> Result<Permit> {
        if !is_gate_name(gate) {
            return Err(Error::UnknownGate { name: gate.into() });
        }
        let gate = Text::new(gate);
        let _pause = self.pause_deadline();
        let mut known_limit = None;
        loop {
            match self.wait_in_line(&gate, kind, known_limit).await? {
                Admission::Granted(grant) => return Ok(Permit::new(grant, self.clone())),
                Admission::Limited(limit) => {
                    known_limit = Some(LimitWait { gate: gate.clone(), until: limit.until, why: limit.why });
                }
            }
        }
    }

    /// Waits until the gatekeeper gives a permit, or tells of a limit other than `known_limit`.
    async fn wait_in_line(&self, gate: &Text, kind: GateKind, known_limit: Option<LimitWait>) -> Result<Admission> {
        // One of these two guards is set: the wait for a long limit lets the run be parked, and any other forbids it.
        let _hold;
        let _wait;
        let now = self.tree().common().store.now();
        match &known_limit {
            Some(limit) if limit.until.since(now) > WORTH_PARKING => {
                _wait = self.live.parking.wait_for(Awaited::Limit(limit.clone()));
            }
            _ => _hold = self.live.parking.hold(),
        }

        let (reply, admission) = oneshot::channel();
        let known_until = known_limit.as_ref().map(|limit| limit.until);
        let waiter = Waiter { reply, is_for_service: kind == GateKind::Service, known_until };
        let request = Request::Enter { tree: self.tree().root(), priority: self.live.request.priority, waiter };
        let message = GateMessage { gate: gate.clone(), request };
        self.tree().common().gatekeeper.send(message).map_err(|_| Error::Stopped)?;

        // This call shows the wait to whoever watches, and lends the turn's slot. It returns only if the turn ends.
        let record_the_wait = async {
            tokio::time::sleep(WORTH_RECORDING).await;
            let wait = GateWait { gate: gate.clone(), limit: known_limit.map(Box::new) };
            self.session().caller.wait(Verb::WaitAtGate(wait)).await
        };
        tokio::select! {
            biased;
            () = self.cancelled() => Err(Error::TurnEnded),
            admission = admission => admission.unwrap_or(Err(Error::Stopped)),
            ended = record_the_wait => match ended {
                Ok(_) => Err(Error::TurnEnded),
                Err(error) => Err(error),
            },
        }
    }
}
