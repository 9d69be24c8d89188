//! Entering a gate.

use std::time::Duration;

use tokio::sync::oneshot;

use crate::{
    Error, Permit, Result, Text, Turn,
    gate::{GateMessage, is_gate_name},
    lifecycle::command::Verb,
};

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
    /// [`Error::UnknownGate`], or an [`Error::Store`] of the kind `Unsupported` if the store has no gates.
    pub async fn enter(&self, gate: &str) -> Result<Permit> {
        if !is_gate_name(gate) {
            return Err(Error::UnknownGate { name: gate.into() });
        }
        let (caller, gate, (reply, permit)) = (&self.session().caller, Text::new(gate), oneshot::channel());
        let (_hold, _pause) = (self.live.parking.hold(), self.live.clock.pause_if_longer(Duration::ZERO));
        let enter = GateMessage::Enter {
            gate: gate.clone(),
            tree: caller.tree.root(),
            priority: self.live.order.priority,
            reply,
        };
        caller.tree.common().gatekeeper.send(enter).map_err(|_| Error::Stopped)?;

        let show_the_wait = async {
            tokio::time::sleep(BRIEF).await;
            caller.wait(Verb::WaitAtGate(gate)).await
        };
        tokio::select! {
            biased;
            () = self.cancelled() => Err(Error::TurnEnded),
            permit = permit => permit.unwrap_or(Err(Error::Stopped)),
            ended = show_the_wait => ended.and(Err(Error::TurnEnded)),
        }
    }
}
