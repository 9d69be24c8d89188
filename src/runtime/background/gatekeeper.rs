//! The task that gets permits for this Runtime's turns. One write to a gate serves all who wait there.

use std::{collections::BTreeMap, sync::Arc};

use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::local_gate::LocalGate;
use crate::{
    Text,
    gate::GateMessage,
    runtime::shared::{ALL_WAITING, Context},
};

pub(super) async fn run(context: Arc<Context>, mut inbox: mpsc::UnboundedReceiver<GateMessage>) {
    let mut gates: BTreeMap<Text, LocalGate> = BTreeMap::new();
    let mut messages = Vec::new();
    loop {
        let next_due = gates.values().filter_map(LocalGate::due).min();
        tokio::select! {
            biased;
            _ = inbox.recv_many(&mut messages, ALL_WAITING) => {}
            () = sleep_until(next_due.unwrap_or_else(Instant::now)), if next_due.is_some() => {}
        }
        let now = context.store().now();
        for gate in gates.values_mut() {
            gate.forget_old_restraints(now);
        }
        for GateMessage { gate: name, request } in messages.drain(..) {
            gates.entry(name).or_default().receive(request, now);
        }
        for (name, gate) in &mut gates {
            if gate.due().is_some_and(|due| due <= Instant::now()) {
                gate.visit_store(name, &context).await;
            }
        }
        gates.retain(|_, gate| gate.is_in_use());
    }
}
