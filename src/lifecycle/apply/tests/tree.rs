//! A tree whose history a test writes event by event. Agents are named by their number in spawn order, and the root is 0.

use std::{num::NonZeroU64, sync::Arc};

use crate::{
    AgentId, AgentSpec, Ask, AskId, Ending, Limits, Status, StopReason, Text, Timestamp, TurnId, WorkerId,
    lifecycle::{
        events::{Event, Record},
        state::{Agent, Index, TreeState},
        values::{Origin, SpawnDetails},
    },
    spec::Pinned,
};

pub const ROOT: u32 = 0;

/// The ids grow with the agents' numbers.
pub fn id(agent: u32) -> AgentId {
    AgentId::from_bytes((u128::from(agent) + 1).to_be_bytes())
}

pub fn worker(number: u8) -> WorkerId {
    WorkerId::from_bytes([number; 16])
}

pub fn pinned(name: &str) -> Pinned {
    Pinned::new(Arc::new(AgentSpec::new(name, "Does whatever the test says")))
}

pub fn ending(outcome: Status) -> Ending {
    Ending {
        turn_id: TurnId(1),
        outcome,
        stop_reason: if outcome == Status::Completed { StopReason::EndTurn } else { StopReason::Error },
        output: None,
        output_at: None,
        error: None,
        truncated: false,
        discarded: 0,
        usage: None,
    }
}

pub fn sent(text: &str) -> Event {
    Event::Sent { text: text.into(), key: None, timeout_ms: None, trace: None }
}

/// What a test may set of a spawn.
#[derive(Default)]
pub struct NewChild {
    pub key: Option<Text>,
    pub origin: Origin,
    pub details: SpawnDetails,
}

#[derive(Clone)]
pub struct Tree {
    pub state: TreeState,
    pub now: Timestamp,
    version: crate::Version,
}

impl Tree {
    /// Host code drives the root.
    pub fn new() -> Self {
        Self::open(TreeState::lean(), None)
    }

    pub fn with_runner() -> Self {
        Self::open(TreeState::lean(), Some(pinned("lead")))
    }

    pub fn open(state: TreeState, root: Option<Pinned>) -> Self {
        let Pinned { version, spec } = pinned("worker");
        let mut tree = Self { state, now: Timestamp::default(), version: version.clone() };
        let (root_version, root_spec) = root.map(|root| (root.version, root.spec)).unzip();
        let opened = Event::Opened { name: "test".into(), version: root_version, spec: root_spec };
        tree.apply(&tree.first_record(None, opened));
        tree.emit(ROOT, Event::Pinned { version, spec });
        tree
    }

    pub fn agent(&self, agent: u32) -> &Agent {
        &self.state[Index(agent)]
    }

    fn next_in_journal(&self, agent: Index) -> (AgentId, NonZeroU64) {
        (id(agent.0), NonZeroU64::new(self.state[agent].journal_length + 1).unwrap())
    }

    /// The record that creates the next agent.
    pub fn first_record(&self, parent: Option<u32>, event: Event) -> Record {
        let parent = parent.map(|parent| self.next_in_journal(Index(parent)));
        let agent = id(self.state.agents.count());
        Record { position: self.state.position + 1, at: self.now, agent, number: 1, parent, event }
    }

    pub fn record(&self, agent: u32, event: Event) -> Record {
        let parent = if event.concerns_parent() { self.agent(agent).parent } else { None };
        let parent = parent.map(|parent| self.next_in_journal(parent));
        let number = self.agent(agent).journal_length + 1;
        Record { position: self.state.position + 1, at: self.now, agent: id(agent), number, parent, event }
    }

    fn apply(&mut self, record: &Record) {
        self.state.apply(record).unwrap();
        self.state.assert_totals_match_agents();
    }

    /// Gives the record's position, which is the id of the message, the ending or the ask that it brings.
    pub fn emit(&mut self, agent: u32, event: Event) -> u64 {
        self.apply(&self.record(agent, event));
        self.state.position
    }

    pub fn accepts(&self, agent: u32, event: Event) -> bool {
        self.state.clone().apply(&self.record(agent, event)).is_ok()
    }

    pub fn configure(&mut self, limits: Limits) {
        self.emit(ROOT, Event::Configured { limits });
    }

    pub fn spawned(&self, NewChild { key, origin, details }: NewChild) -> Event {
        let version = self.version.clone();
        let details = Some(Box::new(details));
        Event::Spawned { version, input: "task".into(), name: None, key, timeout_ms: None, origin, details }
    }

    pub fn spawn_as(&mut self, parent: u32, child: NewChild) -> u32 {
        self.apply(&self.first_record(Some(parent), self.spawned(child)));
        self.state.agents.count() - 1
    }

    pub fn spawn(&mut self, parent: u32) -> u32 {
        self.spawn_as(parent, NewChild::default())
    }

    /// Starts a run on worker 1, which takes the oldest message.
    pub fn start(&mut self, agent: u32) {
        let took = self.agent(agent).messages.front().map(|message| message.id);
        self.emit(agent, Event::Started { turn_id: self.agent(agent).turn_id, worker: worker(1), took });
    }

    pub fn running_child(&mut self, parent: u32) -> u32 {
        let child = self.spawn(parent);
        self.start(child);
        child
    }

    /// Runs a turn to its end, and gives the ending's id.
    pub fn end(&mut self, agent: u32, outcome: Status) -> u64 {
        if self.agent(agent).status != Status::Running {
            self.start(agent);
        }
        let ending = Ending { turn_id: self.agent(agent).turn_id, ..ending(outcome) };
        self.emit(agent, Event::Ended { ending, stopping: false })
    }

    pub fn deliver(&mut self, reader: u32, item: u64) {
        self.emit(reader, Event::Delivered { messages: vec![item], group: None, key: None, receipt: None });
    }

    /// Runs a turn to its end, and has the parent read the ending.
    pub fn settle(&mut self, agent: u32, outcome: Status) {
        let ending = self.end(agent, outcome);
        self.deliver(self.agent(agent).parent.unwrap().0, ending);
    }

    pub fn ask(&mut self, agent: u32, name: Option<&str>, in_place: bool) -> AskId {
        let ask = Box::new(Ask::confirm("Go on?"));
        AskId(self.emit(agent, Event::Asked { ask, name: name.map(Text::new), in_place, until: None, or: None }))
    }
}
