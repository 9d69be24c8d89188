//! One tree in this process: it turns messages into inputs of the ownership machine, and carries out its actions.
//!
//! One task owns this value, so nothing in it needs a lock, and no method here awaits.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::oneshot;

use super::{
    capacity::Share,
    committer::Commit,
    context::{Busy, Context, Post},
    live_turns::{Grace, LiveTurns},
    load, telemetry,
    workspace_jobs::WorkspaceJobs,
};
use crate::{
    AgentId, Error, Limit, Result, Timestamp,
    id::RunId,
    lifecycle::{CallId, Caller, Command, Exit, Reply, RunClock, RunReport},
    observe::diagnose::{Facts, Owner, diagnose},
    ownership::{
        Action, Input, Ownership, ProcessInfo,
        wire::{Directive, Request},
    },
    session::{Diagnosis, Guard, TreeHandle, TreeMessage},
    time::millis,
};

/// How long an answer from another process may take, beyond the lease of an owner that died.
const ANSWER_MARGIN_MS: u64 = 15_000;

pub(super) struct Tree {
    context: Arc<Context>,
    ownership: Ownership,
    turns: LiveTurns,
    workspace_jobs: WorkspaceJobs,
    /// Who awaits each call that the machine has.
    awaiting: HashMap<CallId, Awaiting>,
    behind_commit: Vec<Action>,
    when_committed: Vec<oneshot::Sender<()>>,
    /// Between messages: one slot for each working turn and each pending start.
    share: Share,
    busy: Option<Busy>,
}

enum Awaiting {
    /// A host, an operator or the Runtime itself.
    Other(oneshot::Sender<Result<Reply>>),
    Turn {
        run: RunId,
        may_block: bool,
        reply: oneshot::Sender<Result<Reply>>,
    },
    /// The turn stays in `turns` until its exit is recorded.
    Exit(RunId),
    Remote {
        _in_hand: Guard,
    },
}

impl Tree {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            ownership: Ownership::new(context.role),
            turns: LiveTurns::new(context.clone()),
            awaiting: HashMap::default(),
            workspace_jobs: WorkspaceJobs::default(),
            behind_commit: Vec::new(),
            when_committed: Vec::new(),
            share: context.capacity.empty_share(),
            busy: None,
            context,
        }
    }

    pub fn next_wake(&self) -> Option<Timestamp> {
        self.ownership.next_wake()
    }

    /// Whether nothing would be lost if this value were dropped.
    pub fn is_finished(&self) -> bool {
        self.ownership.is_finished() && self.turns.is_empty()
    }

    /// `me` is this tree's own handle, here and below.
    pub fn receive(&mut self, message: TreeMessage, me: &TreeHandle) {
        match message {
            TreeMessage::Call { call, request, reply } => self.take_call(call, *request, reply, me),
            TreeMessage::Input(input) => {
                if let Input::Abandon(call) = *input {
                    self.answer(call, Err(Error::TurnEnded));
                }
                self.input(*input, me);
            }
            TreeMessage::RemoteCall { incoming, in_hand } => {
                self.awaiting.insert(incoming.call, Awaiting::Remote { _in_hand: in_hand });
                self.input(Input::RemoteCall(incoming), me);
            }
            TreeMessage::Directive(directive) => self.obey(*directive, me),
            TreeMessage::TurnExited { run, exit, clock } => self.turn_exited(run, exit, clock, me),
            TreeMessage::TurnKilled { agent, actor } => self.turns.note_killed(agent, actor),
            TreeMessage::ManagerGone { manager } => self.turns.manager_gone(manager, me),
            // The advance that follows every message takes the slot.
            TreeMessage::SlotFreed => {}
            TreeMessage::Diagnose { parent, silent_ms, reply } => drop(reply.send(self.diagnose(parent, silent_ms))),
            TreeMessage::WhenCommitted(reply) => self.when_committed.push(reply),
            TreeMessage::Shutdown(reply) => drop(reply.send(self.disown_turns(Grace::Usual, me))),
        }
    }

    /// Called when the mailbox has been emptied, and at each [`next_wake`](Self::next_wake).
    pub fn advance(&mut self, me: &TreeHandle) {
        self.input(Input::Advance, me);

        let awaits_slot = self.context.capacity.limit() != Some(0) && self.wants_slot();
        if self.slots_in_use() == 0 && self.turns.is_empty() && !awaits_slot {
            self.busy = None;
        }
        if self.ownership.is_committed() {
            for reply in self.when_committed.drain(..) {
                let _ = reply.send(());
            }
        }
    }

    fn input(&mut self, input: Input, me: &TreeHandle) {
        let free_slots = self.share.borrow_free(self.slots_in_use(), me);
        let context = &*self.context;
        let turns = &self.turns;
        let membership = *context.membership.lock();
        let process = ProcessInfo {
            now: context.store().now(),
            worker: membership.worker,
            has_lease: membership.is_valid,
            free_slots: if context.starts_turns() { free_slots } else { 0 },
            can_run: &|queue_name| context.runners.can_run(queue_name, membership.worker),
            report_on: &|run| turns.report_on(run),
            new_id: &AgentId::generate,
            next_number: &|| context.common.next_number(),
            answer_within_ms: context.store().lease().map_or(0, millis) + ANSWER_MARGIN_MS,
            default_wait_ms: context.common.limits.get(Limit::WaitTimeoutMs),
        };
        let ends_commit = matches!(input, Input::CommitEnded { .. });
        self.ownership.handle(input, &process);

        // A caller that has its answer must already find the Runtime busy with what it asked for.
        let mut actions = self.ownership.take_actions();
        if let Some(owned) = self.ownership.owned() {
            self.workspace_jobs.start(owned.state(), me, &self.context);
        }
        if self.ownership.pending_starts() > 0 || self.wants_slot() {
            self.mark_busy();
        }
        if ends_commit && actions.len() > 1 && matches!(actions[0], Action::Commit { .. }) {
            self.carry_out(actions.remove(0), me);
            self.behind_commit = actions;
        } else {
            self.carry_out_all(actions, me);
        }
    }

    /// Whether a commit has just been handed over, with actions behind it. The store is the bottleneck, so the
    /// committer should get to run first. [`catch_up`](Self::catch_up) must be the next thing that is called.
    pub fn is_behind(&self) -> bool {
        !self.behind_commit.is_empty()
    }

    pub fn catch_up(&mut self, me: &TreeHandle) {
        let actions = std::mem::take(&mut self.behind_commit);
        self.carry_out_all(actions, me);
    }

    fn carry_out_all(&mut self, actions: Vec<Action>, me: &TreeHandle) {
        for action in actions {
            self.carry_out(action, me);
        }
        // A tree that cannot take a slot now would be offered it again and again.
        let can_take_one = self.ownership.owned().is_some_and(|owned| !owned.is_fetching());
        self.share.keep(self.slots_in_use(), can_take_one && self.wants_slot(), me);
    }

    fn carry_out(&mut self, action: Action, me: &TreeHandle) {
        let root = me.root();
        match action {
            Action::Claim { cached } => self.ask_store(me, async move |context| {
                Input::ClaimEnded(load::claim(&context, root, cached.map(|cached| *cached)).await)
            }),
            Action::Fetch { id, wanted } => self.ask_store(me, async move |context| Input::FetchEnded {
                id,
                result: load::fetch(&context, root, &wanted).await,
            }),
            Action::Release(lease) => self.ask_store(me, async move |context| {
                Input::ReleaseEnded(context.store().release(lease).await.map_err(Error::from))
            }),
            Action::CheckWorkers(workers) => self.ask_store(me, async move |context| {
                // After an error, the next check tries again.
                let dead = context.store().dead(workers).await.unwrap_or_default();
                if dead.is_empty() { Input::Advance } else { Input::WorkersDied(dead) }
            }),
            Action::Commit { batch, write } => {
                drop(self.context.commits.send(Commit { tree: me.clone(), batch, write }))
            }
            Action::Post { from, token, body } => {
                drop(self.context.posts.send(Post { tree: me.clone(), from, token, body }))
            }
            Action::Poll => self.context.poll_now.notify_one(),
            Action::Answer(call, answer) => self.answer(call, answer),
            Action::Forget(call) => drop(self.awaiting.remove(&call)),
            Action::Diagnose { call, parent, silent_ms } => {
                if let Diagnosis::AsOwner(snapshot) = self.diagnose(parent, silent_ms) {
                    let answer =
                        snapshot.map(|snapshot| Reply::Json(serde_json::to_string(&snapshot).unwrap_or_default()));
                    self.input(Input::Diagnosed { call, answer }, me);
                }
            }
            Action::StartTurn(request) => self.obey(Directive::Start(request), me),
            Action::StopTurn(run) => self.obey(Directive::Stop(run), me),
            Action::StopAndIgnoreTurns => drop(self.disown_turns(Grace::None, me)),
            Action::ParentsEnded(parents) => parents.into_iter().for_each(|parent| self.turns.close_span(parent)),
            Action::OutageBegan(error) => tracing::warn!(%root, "{error}; running turns go on, and wait for it"),
            Action::OutageEnded => tracing::warn!(%root, "the store works again"),
            Action::Unusable(error) => tracing::warn!(%root, "a tree cannot be opened: {error}"),
        }
    }

    /// Does something with the store beside this task, and feeds the result back in.
    fn ask_store<F>(&self, me: &TreeHandle, work: impl FnOnce(Arc<Context>) -> F)
    where
        F: Future<Output = Input> + Send + 'static,
    {
        let me = me.clone();
        let work = work(self.context.clone());
        self.context.background(async move { me.input(work.await) });
    }

    fn take_call(&mut self, call: CallId, request: Request, reply: oneshot::Sender<Result<Reply>>, me: &TreeHandle) {
        let awaiting = match &request {
            Request::Command(Command::Act(Caller::Turn(run), verb)) => {
                if self.turns.get(*run).is_none_or(|turn| turn.is_disowned()) {
                    return drop(reply.send(Err(Error::TurnEnded)));
                }
                if verb.may_block() {
                    self.turns.block(*run);
                }
                Awaiting::Turn { run: *run, may_block: verb.may_block(), reply }
            }
            _ => Awaiting::Other(reply),
        };
        self.awaiting.insert(call, awaiting);
        self.input(Input::Call { call, request }, me);
    }

    fn answer(&mut self, call: CallId, answer: Result<Reply>) {
        match self.awaiting.remove(&call) {
            Some(Awaiting::Other(reply)) => drop(reply.send(answer)),
            Some(Awaiting::Turn { run, may_block, reply }) => {
                if may_block {
                    self.turns.unblock(run);
                }
                let _ = reply.send(answer);
            }
            Some(Awaiting::Exit(run)) => self.turns.remove(run),
            Some(Awaiting::Remote { .. }) | None => {}
        }
    }

    /// Does what the tree's owner says, whether that is this process or another.
    fn obey(&mut self, directive: Directive, me: &TreeHandle) {
        match directive {
            Directive::Answer { token, answer } => self.input(Input::RemoteAnswer { token, answer }, me),
            Directive::Start(request) => {
                self.mark_busy();
                self.turns.start(*request, me);
            }
            Directive::Stop(run) => self.turns.stop(run, Grace::Usual),
            Directive::CheckDeadline(run) => {
                let command = match self.turns.report_on(run) {
                    RunReport::Exited => return,
                    RunReport::Working { worked_ms } => Command::Overdue { run, worked_ms },
                    RunReport::Unknown if self.ownership.pending_starts() > 0 => Command::Overdue { run, worked_ms: 0 },
                    // Letters come in order, so its start will not come any more.
                    RunReport::Unknown => Command::Exit { run, exit: Exit::Lost, clock: None },
                };
                let request = Request::Command(command);
                self.input(Input::Call { call: self.new_call(), request }, me);
            }
        }
    }

    fn turn_exited(&mut self, run: RunId, exit: Exit, clock: RunClock, me: &TreeHandle) {
        let Some(turn) = self.turns.get(run).cloned() else { return };
        telemetry::turn_exited(&turn, &exit);
        if turn.is_disowned() {
            return self.turns.remove(run);
        }
        if !turn.span.is_disabled() && self.ownership.owned().is_some_and(|owned| owned.state().awaits_children(run)) {
            self.turns.keep_span(run.agent, turn.span.clone());
        }

        let call = self.new_call();
        self.turns.mark_exited(run);
        self.awaiting.insert(call, Awaiting::Exit(run));
        self.input(
            Input::Call { call, request: Request::Command(Command::Exit { run, exit, clock: Some(clock) }) },
            me,
        );
    }

    /// Says whether any runner was at work.
    fn disown_turns(&mut self, grace: Grace, me: &TreeHandle) -> bool {
        let disowned = self.turns.disown(grace);
        let is_theirs = |awaiting: &Awaiting| matches!(awaiting, Awaiting::Turn { run, .. } if disowned.contains(run));
        let mut calls: Vec<CallId> =
            self.awaiting.iter().filter(|(_, who)| is_theirs(who)).map(|(&call, _)| call).collect();
        calls.sort_unstable();
        for call in calls {
            self.answer(call, Err(Error::TurnEnded));
            me.input(Input::Abandon(call));
        }
        !disowned.is_empty()
    }

    fn diagnose(&self, parent: AgentId, silent_ms: u64) -> Diagnosis {
        let now = self.context.store().now();
        let owned = self.ownership.owned();
        let owner = match (self.ownership.outage(now), owned) {
            (Some(error), _) => Owner::Reloading(error.clone()),
            (None, Some(owned)) => Owner::Here {
                durable: owned.durable_position(),
                lag: owned.lag(now),
                waiters: owned.waiters_of(parent),
            },
            (None, None) => Owner::Nobody { dead: Vec::new() },
        };
        let facts = Facts {
            now,
            silent_ms,
            owner,
            worker: Some(self.context.worker()),
            runners: self.context.runners.names(),
            actors: self.turns.actors(),
            stuck: self.turns.stuck(),
        };
        match owned.filter(|owned| owned.state().wanted_to_show(parent).is_empty()) {
            Some(owned) => Diagnosis::AsOwner(diagnose(owned.state(), parent, &facts)),
            None => Diagnosis::NotOwned(facts),
        }
    }

    fn slots_in_use(&self) -> usize {
        self.turns.slots_used() + self.ownership.pending_starts()
    }

    /// Whether a turn could start here, but for the Runtime's capacity.
    fn wants_slot(&self) -> bool {
        let can_run = |queue_name: &str| self.context.runners.can_run(queue_name, self.context.worker());
        self.context.capacity.limit().is_some()
            && self.context.starts_turns()
            && self.ownership.owned().is_some_and(|owned| owned.state().can_start(can_run))
    }

    fn mark_busy(&mut self) {
        self.busy.get_or_insert_with(|| self.context.busy());
    }

    fn new_call(&self) -> CallId {
        CallId(self.context.common.next_number())
    }
}
