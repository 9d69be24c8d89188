//! The driver of one tree's ownership machine. It turns messages into inputs, and carries out the machine's actions.
//!
//! One task owns the driver, so nothing in it needs a lock, and no method here awaits.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::oneshot;

use super::{
    live_turns::{Grace, LiveTurns},
    load,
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
    runtime::shared::{Busy, Commit, Context, Post, Share, telemetry},
    session::{Diagnosis, Guard, TreeHandle, TreeMessage},
    time::millis,
};

/// How long an answer from another process may take, beyond the lease of an owner that died.
const ANSWER_MARGIN_MS: u64 = 15_000;

pub(super) struct TreeDriver {
    context: Arc<Context>,
    ownership: Ownership,
    turns: LiveTurns,
    workspace_jobs: WorkspaceJobs,
    /// Who awaits each call that the machine has.
    awaiting: HashMap<CallId, Awaiting>,
    /// The actions that wait until the committer has had a chance to run.
    deferred_actions: Vec<Action>,
    /// Those who wait until all that has been decided is durable.
    when_committed: Vec<oneshot::Sender<()>>,
    /// Between messages, the share has one slot for each working turn and each pending start.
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
    /// The caller is in another process. The guard keeps polls from bringing its call again.
    Remote {
        _in_hand: Guard,
    },
}

impl TreeDriver {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            ownership: Ownership::new(context.role),
            turns: LiveTurns::new(context.clone()),
            awaiting: HashMap::default(),
            workspace_jobs: WorkspaceJobs::default(),
            deferred_actions: Vec::new(),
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

    /// Takes one message. Here and below, `handle` is this tree's own handle.
    pub fn receive(&mut self, message: TreeMessage, handle: &TreeHandle) {
        match message {
            TreeMessage::Call { call, request, reply } => self.take_call(call, *request, reply, handle),
            TreeMessage::Input(input) => {
                if let Input::Abandon(call) = *input {
                    self.answer(call, Err(Error::TurnEnded));
                }
                self.input(*input, handle);
            }
            TreeMessage::RemoteCall { incoming, in_hand } => {
                self.awaiting.insert(incoming.call, Awaiting::Remote { _in_hand: in_hand });
                self.input(Input::RemoteCall(incoming), handle);
            }
            TreeMessage::Directive(directive) => self.follow_directive(*directive, handle),
            TreeMessage::TurnExited { run, exit, clock } => self.turn_exited(run, exit, clock, handle),
            TreeMessage::TurnKilled { agent, actor } => self.turns.note_killed(agent, actor),
            TreeMessage::ManagerGone { manager } => self.turns.manager_gone(manager, handle),
            // The advance that follows every message takes the slot.
            TreeMessage::SlotFreed => {}
            TreeMessage::Diagnose { parent, silent_ms, reply } => {
                let _ = reply.send(self.diagnose(parent, silent_ms));
            }
            TreeMessage::WhenCommitted(reply) => self.when_committed.push(reply),
            TreeMessage::Shutdown(reply) => {
                let had_running_turns = self.stop_and_ignore_turns(Grace::Usual, handle);
                let _ = reply.send(had_running_turns);
            }
        }
    }

    /// Does what is due. The task calls this when it has emptied the mailbox, and at each
    /// [`next_wake`](Self::next_wake).
    pub fn advance(&mut self, handle: &TreeHandle) {
        self.input(Input::Advance, handle);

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

    fn input(&mut self, input: Input, handle: &TreeHandle) {
        let free_slots = self.share.borrow_free(self.slots_in_use(), handle);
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
        let mut actions = self.ownership.take_actions();

        // This comes before the actions, since a caller that has its answer must already find the Runtime busy.
        if let Some(owned) = self.ownership.owned() {
            self.workspace_jobs.start(owned.state(), handle, &self.context);
        }
        if self.ownership.pending_starts() > 0 || self.wants_slot() {
            self.mark_busy();
        }

        let begins_with_next_commit = matches!(actions.first(), Some(Action::Commit { .. }));
        if ends_commit && begins_with_next_commit && actions.len() > 1 {
            self.carry_out(actions.remove(0), handle);
            self.deferred_actions = actions;
        } else {
            self.carry_out_all(actions, handle);
        }
    }

    /// Whether a commit has just been handed over, with actions behind it. The store is the bottleneck, so the
    /// committer should get to run first. [`carry_out_deferred`](Self::carry_out_deferred) must be the next call.
    pub fn has_deferred_actions(&self) -> bool {
        !self.deferred_actions.is_empty()
    }

    pub fn carry_out_deferred(&mut self, handle: &TreeHandle) {
        let actions = std::mem::take(&mut self.deferred_actions);
        self.carry_out_all(actions, handle);
    }

    fn carry_out_all(&mut self, actions: Vec<Action>, handle: &TreeHandle) {
        for action in actions {
            self.carry_out(action, handle);
        }
        // A tree that cannot take a slot now must not wait in line, or it would be offered the slot again and again.
        let can_take_slot = self.ownership.owned().is_some_and(|owned| !owned.is_fetching());
        let wants_more = can_take_slot && self.wants_slot();
        self.share.keep(self.slots_in_use(), wants_more, handle);
    }

    fn carry_out(&mut self, action: Action, handle: &TreeHandle) {
        let root = handle.root();
        match action {
            Action::Claim { cached } => self.ask_store(handle, async move |context| {
                Input::ClaimEnded(load::claim(&context, root, cached.map(|cached| *cached)).await)
            }),
            Action::Fetch { id, wanted } => self.ask_store(handle, async move |context| {
                let result = load::fetch(&context, root, &wanted).await;
                Input::FetchEnded { id, result }
            }),
            Action::Release(lease) => self.ask_store(handle, async move |context| {
                Input::ReleaseEnded(context.store().release(lease).await.map_err(Error::from))
            }),
            Action::CheckWorkers(workers) => self.ask_store(handle, async move |context| {
                // After an error, the next check tries again.
                let dead = context.store().dead(workers).await.unwrap_or_default();
                if dead.is_empty() { Input::Advance } else { Input::WorkersDied(dead) }
            }),
            Action::Commit { batch, write } => {
                let _ = self.context.commits.send(Commit { tree: handle.clone(), batch, write });
            }
            Action::Post { from, token, body } => {
                let _ = self.context.posts.send(Post { tree: handle.clone(), from, token, body });
            }
            Action::Poll => self.context.poll_now.notify_one(),
            Action::Answer(call, answer) => self.answer(call, answer),
            Action::Forget(call) => {
                self.awaiting.remove(&call);
            }
            Action::Diagnose { call, parent, silent_ms } => {
                if let Diagnosis::AsOwner(snapshot) = self.diagnose(parent, silent_ms) {
                    let answer =
                        snapshot.map(|snapshot| Reply::Json(serde_json::to_string(&snapshot).unwrap_or_default()));
                    self.input(Input::Diagnosed { call, answer }, handle);
                }
            }
            Action::StartTurn(request) => self.follow_directive(Directive::Start(request), handle),
            Action::StopTurn(run) => self.follow_directive(Directive::Stop(run), handle),
            Action::StopAndIgnoreTurns => {
                self.stop_and_ignore_turns(Grace::None, handle);
            }
            Action::ParentsEnded(parents) => {
                for parent in parents {
                    self.turns.close_span(parent);
                }
            }
            Action::OutageBegan(error) => tracing::warn!(%root, "{error}; running turns go on, and wait for it"),
            Action::OutageEnded => tracing::warn!(%root, "the store works again"),
            Action::Unusable(error) => tracing::warn!(%root, "a tree cannot be opened: {error}"),
        }
    }

    /// Runs a request to the store in a task of its own. The result comes back to this tree as an input.
    fn ask_store<F>(&self, handle: &TreeHandle, work: impl FnOnce(Arc<Context>) -> F)
    where
        F: Future<Output = Input> + Send + 'static,
    {
        let handle = handle.clone();
        let work = work(self.context.clone());
        self.context.spawn_until_stopped(async move { handle.input(work.await) });
    }

    fn take_call(
        &mut self,
        call: CallId,
        request: Request,
        reply: oneshot::Sender<Result<Reply>>,
        handle: &TreeHandle,
    ) {
        let awaiting = match &request {
            Request::Command(Command::Act(Caller::Turn(run), verb)) => {
                if self.turns.get(*run).is_none_or(|turn| turn.is_ignored()) {
                    let _ = reply.send(Err(Error::TurnEnded));
                    return;
                }
                if verb.may_block() {
                    self.turns.block(*run);
                }
                Awaiting::Turn { run: *run, may_block: verb.may_block(), reply }
            }
            _ => Awaiting::Other(reply),
        };
        self.awaiting.insert(call, awaiting);
        self.input(Input::Call { call, request }, handle);
    }

    fn answer(&mut self, call: CallId, answer: Result<Reply>) {
        match self.awaiting.remove(&call) {
            Some(Awaiting::Other(reply)) => {
                let _ = reply.send(answer);
            }
            Some(Awaiting::Turn { run, may_block, reply }) => {
                if may_block {
                    self.turns.unblock(run);
                }
                let _ = reply.send(answer);
            }
            Some(Awaiting::Exit(run)) => {
                if let Some(turn) = self.turns.get(run)
                    && let Ok(Reply::Status(status)) = answer
                {
                    telemetry::exit_recorded(turn, status);
                }
                self.turns.remove(run);
            }
            Some(Awaiting::Remote { .. }) | None => {}
        }
    }

    /// Does what the tree's owner says, whether that is this process or another.
    fn follow_directive(&mut self, directive: Directive, handle: &TreeHandle) {
        match directive {
            Directive::Answer { token, answer } => self.input(Input::RemoteAnswer { token, answer }, handle),
            Directive::Start(request) => {
                self.mark_busy();
                self.turns.start(*request, handle);
            }
            Directive::Stop(run) => self.turns.stop(run, Grace::Usual),
            Directive::CheckDeadline(run) => self.report_on_deadline(run, handle),
        }
    }

    /// Tells the owner, whose clock says that the run is overdue, how long it has really worked.
    fn report_on_deadline(&mut self, run: RunId, handle: &TreeHandle) {
        let command = match self.turns.report_on(run) {
            RunReport::Exited => return,
            RunReport::Working { worked_ms } => Command::Overdue { run, worked_ms },
            RunReport::Unknown if self.ownership.pending_starts() > 0 => Command::Overdue { run, worked_ms: 0 },
            // Letters come in order, so the run's start will not come any more.
            RunReport::Unknown => Command::Exit { run, exit: Exit::Lost, clock: None },
        };
        let request = Request::Command(command);
        self.input(Input::Call { call: self.new_call(), request }, handle);
    }

    fn turn_exited(&mut self, run: RunId, exit: Exit, clock: RunClock, handle: &TreeHandle) {
        let Some(turn) = self.turns.get(run).cloned() else { return };
        telemetry::turn_exited(&turn, &exit);
        if turn.is_ignored() {
            self.turns.remove(run);
            return;
        }
        if !turn.span.is_disabled() && self.ownership.owned().is_some_and(|owned| owned.state().awaits_children(run)) {
            self.turns.keep_span(run.agent, turn.span.clone());
        }

        let call = self.new_call();
        self.turns.mark_exited(run);
        self.awaiting.insert(call, Awaiting::Exit(run));
        let request = Request::Command(Command::Exit { run, exit, clock: Some(clock) });
        self.input(Input::Call { call, request }, handle);
    }

    /// Stops every runner that is at work, fails its open calls, and ignores whatever it still says. Says whether there
    /// was any such runner.
    fn stop_and_ignore_turns(&mut self, grace: Grace, handle: &TreeHandle) -> bool {
        let stopped = self.turns.stop_and_ignore_all(grace);
        let mut their_calls = Vec::new();
        for (&call, awaiting) in &self.awaiting {
            if let Awaiting::Turn { run, .. } = awaiting
                && stopped.contains(run)
            {
                their_calls.push(call);
            }
        }
        their_calls.sort_unstable();
        for call in their_calls {
            self.answer(call, Err(Error::TurnEnded));
            handle.input(Input::Abandon(call));
        }
        !stopped.is_empty()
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
        if let Some(owned) = owned
            && owned.state().wanted_to_show(parent).is_empty()
        {
            Diagnosis::AsOwner(diagnose(owned.state(), parent, &facts))
        } else {
            Diagnosis::NotOwned(facts)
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
