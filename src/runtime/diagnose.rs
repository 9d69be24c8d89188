//! Gathers what only a live runtime knows, for a [`Diagnostics`] snapshot.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use ractor::ActorStatus;

use super::{
    courier::{self, Request},
    tree::{Owned, Tree},
};
use crate::{
    AgentId, Error, Result, Timestamp,
    lifecycle::{TreeState, command::Reply},
    observe::{
        Diagnostics,
        diagnose::{Actor, Facts, Owner, diagnose},
    },
    store::read,
};

/// A result that the store refuses is offered again more often than this.
const SETBACK_MEMORY: Duration = Duration::from_secs(3);

impl Tree {
    pub fn diagnose_owned(&self, owned: &Owned, parent: AgentId, silent_ms: u64) -> Result<Diagnostics> {
        if let Some((error, _)) = owned.setback.as_ref().filter(|(_, since)| since.elapsed() < SETBACK_MEMORY) {
            return self.diagnose_state(&owned.state, parent, silent_ms, Owner::Reloading(error.clone()));
        }
        let now = self.shared.store.now();
        let lag =
            owned.in_flight.front().copied().or(owned.open.since).map(|since| now.since(since)).unwrap_or_default();
        let waiters = owned.waiters.count_of(owned.state.find(parent)?);
        self.diagnose_state(&owned.state, parent, silent_ms, Owner::Here { durable: owned.durable, lag, waiters })
    }

    fn diagnose_state(&self, state: &TreeState, parent: AgentId, silent_ms: u64, owner: Owner) -> Result<Diagnostics> {
        let crew = self.crew.lock();
        let actors = crew.turns.iter().map(|(&run, (turn, _))| {
            (
                run,
                Actor {
                    seen: Timestamp::from_millis(turn.seen.load(SeqCst)),
                    has_exited: turn.has_exited.load(SeqCst),
                },
            )
        });
        let stuck = crew.abandoned.iter().filter(|(_, actor)| actor.get_status() != ActorStatus::Stopped);
        let facts = Facts {
            now: self.shared.store.now(),
            silent_ms,
            owner,
            worker: Some(self.shared.worker()),
            runners: self.shared.registry.runner_names(),
            actors: actors.collect(),
            abandoned: stuck.map(|&(agent, _)| agent).collect(),
        };
        diagnose(state, parent, &facts)
    }

    /// Never waits for a commit, since a store that lags is one of the things that it has to show.
    pub async fn diagnose(self: &Arc<Self>, parent: AgentId, silent_ms: u64) -> Result<Diagnostics> {
        let trouble = {
            let inner = self.inner.lock();
            match &inner.owned {
                Some(owned) => return self.diagnose_owned(owned, parent, silent_ms),
                None => inner.trouble.clone(),
            }
        };
        self.shared.check_running()?;
        let store = &*self.shared.store;
        let owner = store.roots(Some(self.root)).await?.first().and_then(|entry| entry.owner);
        if trouble.is_none() && owner.is_some_and(|owner| owner != self.shared.worker()) {
            return self.ask_owner(parent, silent_ms).await;
        }
        let state = read::catch_up(store, self.root, TreeState::default()).await?;
        self.diagnose_state(
            &state,
            parent,
            silent_ms,
            trouble.map_or(Owner::Nobody { dead: Vec::new() }, Owner::Reloading),
        )
    }

    pub async fn ask_owner(self: &Arc<Self>, parent: AgentId, silent_ms: u64) -> Result<Diagnostics> {
        let unreadable = |why: String| Error::setup(format!("the owner's diagnostics cannot be read: {why}"));
        match courier::forward(self, Request::Diagnose { parent, silent_ms }, None).await? {
            Reply::Json(json) => serde_json::from_str(&json).map_err(|error| unreadable(error.to_string())),
            _ => Err(unreadable("it gave another answer".into())),
        }
    }
}
