//! The engine once it is initialized: its Runtime, and the calls that the client makes as a host.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::Value;
use subagents::{AgentSpec, Limits, MemoryStore, Operator, Root, Runtime, files::Folder, store::Store};
use tokio::time::Instant;

use super::{
    clock::{HostCall, SkippingClock},
    handles::{Handles, Held},
    job::ClientRunner,
    operator_calls,
    protocol::{
        calls::{Control, Initialize, Open, SessionCall},
        errors::{Fault, Kind},
        reading::Method,
        replies::Reply,
        values::{Handle, Id, Millis},
    },
    session_calls,
};
use crate::{
    Failure,
    args::{Options, Serve},
    setup::{
        agent_files,
        kept_flags::KeptFlags,
        runtime::{Purpose, RuntimePlan, Trees},
        store::{Mode, refuse_agent_of},
    },
};

/// The engine of a client that has just been killed may hold a root for a moment longer.
const WAIT_FOR_OWNER: Duration = Duration::from_secs(2);
/// A longer time would overflow the clock.
const LONGEST_ADVANCE: Duration = Duration::from_secs(100 * 365 * 86_400);

pub struct Host {
    pub runtime: Runtime,
    pub handles: Handles,
    /// Only an engine with `--in-memory` has one.
    pub clock: Option<SkippingClock>,
    pub runner: ClientRunner,
    operator: Operator,
    limits: Limits,
}

impl Host {
    pub async fn start(
        options: &Options,
        args: &Serve,
        request: Initialize,
        runner: ClientRunner,
    ) -> Result<Self, Failure> {
        let Initialize { agents, file_outputs, gates, limits, recover, .. } = request;
        let turn_flags = &args.turn_flags;
        if turn_flags.notify.is_some() {
            return Err("`serve` follows no root, so it takes no --notify; read the asks and events as feeds".into());
        }
        let folder = &load_agent_files(options, &file_outputs)?;
        let kept_flags = &KeptFlags::given(turn_flags);
        let plan = RuntimePlan { options, folder, turn_flags, kept_flags, purpose: Purpose::ServeProgram };
        plan.check().await?;

        let store: Arc<dyn Store> =
            if args.in_memory { Arc::new(MemoryStore::new()) } else { options.open(Mode::Create).await? };
        let operator = Operator::shared(store.clone());
        refuse_agent_of(&operator.observer()).await?;

        let with_output = |spec: AgentSpec| match file_outputs.get(spec.name()) {
            Some(Some(schema)) => spec.result_schema(schema.clone()),
            _ => spec,
        };
        let mut builder = plan.builder(Trees::All, store, with_output).await?;
        for agent in agents {
            builder = builder.agent(agent.into_spec(), runner.clone());
        }
        for (name, limits) in gates {
            builder = builder.gate(name, limits.into());
        }
        builder = if recover { builder.recover_all() } else { builder.only_own_roots() };
        let limits = limits.over(turn_flags.limits(None));
        let runtime = builder.limits(limits.clone()).start().await?;

        let clock = args.in_memory.then(SkippingClock::default);
        Ok(Self { runtime, handles: Handles::new(runner.client.clone()), clock, runner, operator, limits })
    }

    pub async fn perform(&self, on: Option<Handle>, method: Method) -> Result<Reply, Fault> {
        match (method, on) {
            (Method::Control(Control::Open(open)), _) => self.open(*open).await,
            (Method::Control(Control::Next { feed }), _) => self.handles.next(feed).await,
            (Method::Control(Control::AdvanceClock { ms }), _) => self.advance_clock(ms).await,
            (Method::Session(call), Some(session)) => {
                session_calls::perform(&self.handles.session(session)?, &self.handles, call).await
            }
            (Method::Operator(call), _) => {
                operator_calls::perform(&self.operator, &self.handles, &self.runner, call).await
            }
            (Method::Turn(_), Some(_)) => Err(Fault::new(Kind::Cancelled, "the call's job has ended")),
            (Method::Session(_) | Method::Turn(_), None) => {
                Err(Fault::new(Kind::InvalidParams, "the call lacks `on`, which names its session or its job"))
            }
            (Method::Control(_) | Method::Report(_), _) => {
                Err(Fault::new(Kind::InvalidRequest, "this method is a notification; send it without an id"))
            }
        }
    }

    async fn open(&self, open: Open) -> Result<Reply, Fault> {
        let limits = open.limits.over(self.limits.clone());
        let mut root = Root::new(open.root).limits(limits).wait_for_owner(WAIT_FOR_OWNER);
        if let Some(agent) = open.agent {
            root = root.agent(agent);
        }
        for (key, value) in open.labels {
            root = root.label(key, value);
        }
        let session = self.runtime.session(root).await?;
        if let Some(clock) = &self.clock {
            clock.follow(&session);
        }
        let id = Id(session.id());
        Ok(Reply::Opened { handle: self.handles.keep(Held::Session(session)), id })
    }

    async fn advance_clock(&self, time: Millis) -> Result<Reply, Fault> {
        if self.clock.is_none() {
            return Err(Fault::new(Kind::NotAllowed, "only the clock of an engine with --in-memory can be moved"));
        }
        tokio::time::sleep_until(after(time)).await;
        Ok(Reply::Nothing)
    }
}

pub fn meaning_for_clock(method: &Method) -> HostCall {
    match method {
        Method::Control(Control::AdvanceClock { ms }) => HostCall::Advances(after(*ms)),
        Method::Control(Control::Next { .. }) | Method::Session(SessionCall::Delegate { .. }) => HostCall::Waits(None),
        Method::Session(SessionCall::Wait { timeout_ms, .. } | SessionCall::Settled { timeout_ms }) => {
            HostCall::Waits(timeout_ms.map(after))
        }
        _ => HostCall::Works,
    }
}

fn after(time: Millis) -> Instant {
    Instant::now() + LONGEST_ADVANCE.min(time.into())
}

/// A program has agent files only if it names their folder.
fn load_agent_files(options: &Options, needed: &BTreeMap<String, Option<Value>>) -> Result<Folder, Failure> {
    let folder =
        if options.is_agents_folder_given { agent_files::load_at_least_one(options)? } else { Folder::default() };
    match needed.keys().find(|name| agent_files::find(&folder, name).is_none()) {
        Some(name) if options.is_agents_folder_given => {
            Err(format!("no agent file in {} has the name {name:?}", options.agents.display()).into())
        }
        Some(name) => Err(format!("the agent {name:?} is to come from a file; name the folder of agent files").into()),
        None => Ok(folder),
    }
}
