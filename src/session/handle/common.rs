//! What all the trees of one Runtime have in common.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::sync::mpsc;

use crate::{Error, Limits, Text, gate::GateMessage, lifecycle::WorkerInfo, spec::Pinned, store::Store};

/// The parts of a Runtime that a handle needs. Every handle on one of its trees leads to them.
pub(crate) struct Common {
    pub store: Arc<dyn Store>,
    /// The registered agent types, by name.
    pub types: BTreeMap<Text, Pinned>,
    /// The limits that the Runtime was given.
    pub limits: Limits,
    /// The hosts that all confined turns in this Runtime may reach.
    pub allowed_hosts: Vec<String>,
    /// The files and folders that say what this process runs.
    pub guarded: Vec<PathBuf>,
    /// This machine's name. It is `None` on a store without leases, all of whose processes are on one machine.
    pub machine: Option<Text>,
    /// This is set if the Runtime itself runs the turns of the agents that it spawns or sends to.
    pub host: Option<Mutex<Arc<WorkerInfo>>>,
    /// The last number that [`next_number`](Self::next_number) gave.
    pub counter: AtomicU64,
    pub gatekeeper: mpsc::UnboundedSender<GateMessage>,
}

impl Common {
    /// A number that is higher than any given before, and never zero.
    pub fn next_number(&self) -> u64 {
        self.counter.fetch_add(1, Relaxed) + 1
    }

    pub fn host(&self) -> Option<Arc<WorkerInfo>> {
        self.host.as_ref().map(|host| host.lock().clone())
    }

    /// The error for a name that no registered agent type has.
    pub fn unknown_type(&self, name: &str) -> Error {
        Error::UnknownAgentType { name: name.into(), known: self.types.keys().map(Text::to_string).collect() }
    }
}
