//! The handle through which a parent acts.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::Value;

use super::{
    caller::SessionCaller, diagnostics, emitted::Emitted, fill::Fill, live_turn::LiveTurn, retry::retry, scope,
    signal::SendSignal,
};
use crate::{
    AgentId, AgentSpec, Ask, AskId, Child, Error, Feed, Input, Limit, Merged, Message, OpenAsk, Outcome, Result, Spawn,
    Status, Text, TurnId, Wait,
    lifecycle::{Origin, Reading, Reply, Selection, Verb, WaitTimeout},
    observe::{Diagnostics, Observer, diagnose::DEFAULT_SILENCE},
    time::millis,
};

/// Acts as one agent, on its direct children. Host code holds a root's; a [`Turn`](crate::Turn) holds its own.
///
/// Every call returns only once what it did is durable. A call whose future is dropped happens whole or not at all.
/// If it had taken messages or endings, the next call of its kind on this Session or a clone gives them again.
/// Dropping a Session stops no child.
///
/// A host's call can fail with [`Error::Store`] or [`Error::Stopped`]. A turn's call waits for as long as the store is
/// away, locked, full or read-only, and takes effect once; it fails with [`Error::TurnEnded`] if the turn is stopped.
///
/// If the root has a runner, a host's waits and [`endings`](Self::endings) keep their own record of
/// what they have seen, and take nothing from the root's open turn.
#[derive(Clone)]
pub struct Session {
    pub(crate) caller: Arc<SessionCaller>,
    fill: Fill,
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.id()).finish_non_exhaustive()
    }
}

impl Session {
    /// The agent that this session acts as.
    pub fn id(&self) -> AgentId {
        self.caller.agent()
    }

    /// The root of its tree.
    pub fn root(&self) -> AgentId {
        self.caller.tree.root()
    }

    /// Its parent, unless it is the root.
    pub fn parent(&self) -> Option<AgentId> {
        self.turn()?.request.parent
    }

    /// The same session, whose children come without their outputs if those are longer than 256 bytes. So a list or a
    /// wait of any size reads and holds none of them, and [`Observer::with_output`] reads them one at a time.
    #[must_use]
    pub fn lean(&self) -> Self {
        Self { caller: self.caller.clone(), fill: Fill::None }
    }

    /// Creates a child, and gives its id without waiting for it. Past the cap it queues, by priority and then age.
    ///
    /// # Errors
    /// [`Error::UnknownAgentType`], [`Error::OverLimit`], [`Error::KeyConflict`], [`Error::BudgetExhausted`],
    /// [`Error::Invalid`] for a bad brief, spec or base, or [`Error::NotAllowed`] for a child that the agent may not have.
    pub async fn spawn(&self, request: Spawn) -> Result<AgentId> {
        self.spawn_all([request]).await?.pop().ok_or_else(Reply::mismatch)
    }

    /// Creates all of these children in one commit, or none. The ids are in the order of the requests.
    ///
    /// # Errors
    /// As for [`spawn`](Self::spawn).
    pub fn spawn_all(
        &self,
        requests: impl IntoIterator<Item = Spawn>,
    ) -> impl Future<Output = Result<Vec<AgentId>>> + Send + '_ {
        let mut requests: Vec<Spawn> = requests.into_iter().collect();
        async move {
            for own in requests.iter().filter_map(Spawn::own_spec) {
                own.spec.validate()?;
            }
            self.caller.add_checkouts(&mut requests).await?;
            let common = self.caller.tree.common();
            let mut named_types = BTreeMap::new();
            for request in &requests {
                if let Some((name, pinned)) = common.types.get_key_value(&request.agent) {
                    named_types.insert(name, pinned);
                }
            }
            let types = named_types.into_values().cloned().collect();
            match self.act(Verb::Spawn { requests, types }).await {
                Ok(Reply::Ids(ids)) => Ok(ids),
                Ok(_) => Err(Reply::mismatch()),
                Err(Error::UnknownAgentType { name, known }) if known.is_empty() => Err(common.unknown_type(&name)),
                Err(error) => Err(error),
            }
        }
    }

    /// Spawns a child and waits, with no time limit, for it to end. Messages do not cut this short.
    /// Dropping the future leaves the child at work.
    ///
    /// # Errors
    /// As for [`spawn`](Self::spawn). A turn may delegate [only so often](crate::Limits::max_delegations).
    pub async fn delegate(&self, mut request: Spawn) -> Result<Child> {
        if request.origin == Origin::Spawned {
            request.origin = Origin::Delegated;
        }
        let id = self.spawn(request).await?;
        let mut wait = Wait::all().ids([id]).forever();
        wait.ignores_messages = true;
        self.wait(wait).await?.pop().ok_or_else(Reply::mismatch)
    }

    /// Sends a message to a direct child or to the parent, and gives the receiver's status afterwards.
    ///
    /// A child that is at rest starts a new turn, and a busy one finds the message in its inbox. If that one's turn then
    /// fails, the message is discarded, and [`Ending::discarded`](crate::Ending::discarded) says so.
    ///
    /// # Errors
    /// [`Error::UnknownAgent`], [`Error::NotAChild`], [`Error::Ended`] if it is closed or detached,
    /// [`Error::OverLimit`] for a full inbox or too long a text, or [`Error::KeyConflict`].
    pub async fn send_input(&self, to: AgentId, input: impl Into<Input>) -> Result<Status> {
        self.act(Verb::Send { to, input: input.into() }).await?.status()
    }

    /// Sends an agent a value under a name, which the agent's lead [waits for](crate::Turn::signal). The signal is kept
    /// until a wait reads it, and starts no turn. A host may name any agent of its tree, and a turn itself or a child.
    ///
    /// # Errors
    /// [`Error::SchemaMismatch`] if the agent already waits for a value of another type. Otherwise as for
    /// [`send_input`](Self::send_input).
    pub fn signal(&self, to: AgentId, name: impl AsRef<str>, value: impl Serialize) -> SendSignal<'_> {
        SendSignal::new(to, name.as_ref(), value, Box::new(|verb| Box::pin(self.act(verb))))
    }

    /// Ends a child's queued or running work, and that of its descendants. The child can take more input later.
    /// A host that names its own [`id`](Self::id) ends all the work of its tree. Gives the agent's status afterwards. A
    /// repeat changes nothing.
    ///
    /// # Errors
    /// [`Error::UnknownAgent`] or [`Error::NotAChild`].
    pub async fn cancel(&self, id: AgentId) -> Result<Status> {
        self.act(Verb::Cancel(id)).await?.status()
    }

    /// Carries on a child that did not complete, or with this session's own [`id`](Self::id) every such child. For a root
    /// whose runner has had a turn, its own id means that turn. A host may also name any descendant.
    ///
    /// The same turn goes on, with its steps, its session and its workspace, and with fresh deadlines. So do the
    /// descendants that its ending cancelled, and those whose failure it had only just read. A detached or closed child is
    /// replaced by a new one with its task and its key. The siblings that a child comes [after](Spawn::after) go on with it.
    /// One that waits for a [limit](crate::Turn::enter_service), or is
    /// [blocked](crate::QueueReason::Blocked), tries again now.
    ///
    /// Gives the topmost agents that go on. A repeat changes nothing while they are at work.
    ///
    /// # Errors
    /// [`Error::UnknownAgent`], [`Error::NotAChild`], [`Error::BudgetExhausted`], [`Error::OverLimit`] if there is no
    /// room for a replacement, or [`Error::Ended`] if the agent's parent has ended, or is at work and must replace it itself.
    pub async fn retry(&self, id: AgentId) -> Result<Vec<AgentId>> {
        retry(&*self.caller.tree.common().store, self.root(), id, |verb| self.act(verb)).await
    }

    /// Cancels a running child, and closes any other for good. Gives its status afterwards.
    ///
    /// # Errors
    /// [`Error::UnknownAgent`] or [`Error::NotAChild`].
    pub async fn close(&self, id: AgentId) -> Result<Status> {
        self.act(Verb::Close(id)).await?.status()
    }

    /// Records that the work of a child's [workspace](crate::Workspace) is in another branch, and closes the child. Its
    /// folder and its branch are then removed, unless the branch has moved on. Gives the child's status afterwards.
    ///
    /// `turn` is the child's last turn whose work was merged. A child that has been given more work since stays open.
    ///
    /// # Errors
    /// [`Error::UnknownAgent`], [`Error::NotAChild`], or [`Error::Invalid`] if the child has no workspace.
    pub async fn close_merged(&self, id: AgentId, turn: TurnId, merged: Merged) -> Result<Status> {
        self.act(Verb::CloseMerged { id, turn, merged: Box::new(merged) }).await?.status()
    }

    /// All direct children, in spawn order. This delivers no ending.
    pub async fn list(&self) -> Result<Vec<Child>> {
        Ok(self.caller.show(Verb::List, self.fill).await?.selection()?.children)
    }

    /// One direct child. This neither wakes it nor delivers its ending.
    ///
    /// # Errors
    /// [`Error::UnknownAgent`] or [`Error::NotAChild`].
    pub async fn status(&self, id: AgentId) -> Result<Child> {
        self.caller.show(Verb::Status(id), self.fill).await?.child()
    }

    /// Waits, and gives the selected children in spawn order. A timeout is no error, and changes no child.
    ///
    /// Inside a turn, the wait lends the turn's slot, and returns early on a new message from the parent, a person
    /// or a selected child.
    ///
    /// # Errors
    /// [`Error::UnknownAgent`] or [`Error::NotAChild`].
    pub async fn wait(&self, wait: Wait) -> Result<Vec<Child>> {
        Ok(self.select(wait).await?.children)
    }

    /// Like [`wait`](Self::wait), with the children sorted into an [`Outcome`].
    ///
    /// # Errors
    /// As for `wait`.
    pub async fn wait_outcome(&self, wait: Wait) -> Result<Outcome> {
        Ok(self.select(wait).await?.into())
    }

    /// Each ending that has not been delivered, in the order in which they came. The feed ends when no child is at work.
    ///
    /// A repeated attempt of a turn first gets again the endings that the lost one took, as does a wait for any.
    pub fn endings(&self) -> Feed<Child> {
        Feed::new(futures_util::stream::try_unfold(self.clone(), async |session: Session| {
            Ok(session.next_ending().await?.map(|child| (child, session)))
        }))
    }

    /// The next message or notice in this agent's inbox, or `None` if none comes in time. It is delivered once.
    pub async fn recv(&self, timeout: Duration) -> Result<Option<Message>> {
        if let Some(turn) = self.turn() {
            turn.report_dropped_calls(&self.caller.tree);
        }
        let mut message = self.turn().and_then(|turn| turn.replay.next_message());
        if message.is_none() {
            let timeout = WaitTimeout::Millis(millis(timeout));
            message = self.caller.wait(Verb::Recv(timeout, None)).await?.messages()?.pop();
        }
        scope::note_messages(&message);
        Ok(message)
    }

    /// Sends a person's message to the root, and gives its status afterwards. A root with a runner starts a turn.
    ///
    /// # Errors
    /// [`Error::NotAllowed`] inside a turn; otherwise as for [`send_input`](Self::send_input).
    pub async fn tell(&self, input: impl Into<Input>) -> Result<Status> {
        self.act(Verb::Tell(input.into())).await?.status()
    }

    /// Waits until the root is at rest or [needs somebody](crate::QueueReason::needs_somebody), and gives the root as it
    /// then stands. A message that is still unread when a turn ends begins the next turn, so this gives the last turn's
    /// ending. [`Observer::turn_endings`] gives that of every turn.
    ///
    /// # Errors
    /// [`Error::NotAllowed`] inside a turn.
    pub async fn settled(&self, timeout: Duration) -> Result<Child> {
        self.block(Verb::Settle(WaitTimeout::Millis(millis(timeout)))).await?.child()
    }

    /// The questions of the whole tree that nobody has answered. [`Observer::asks`] also says who asks.
    pub async fn asks(&self) -> Result<Vec<(AskId, Ask)>> {
        self.act(Verb::Asks).await?.asks()
    }

    /// Each ask of the tree once, oldest first: those that are open now, and then each new one as it comes.
    ///
    /// The feed ends only after an error, such as [`Error::NotAllowed`] inside a turn.
    pub fn watch_asks(&self) -> Feed<OpenAsk> {
        struct Watcher {
            session: Session,
            last_given: u64,
        }
        let next = async |watcher: Watcher| {
            let asks = watcher.session.block(Verb::NextAsk(watcher.last_given)).await?.selection()?.asks;
            let open = asks.into_iter().next().ok_or_else(Reply::mismatch)?;
            let last_given = open.id.0;
            Ok(Some((open, Watcher { last_given, ..watcher })))
        };
        Feed::new(futures_util::stream::try_unfold(Watcher { session: self.clone(), last_given: 0 }, next))
    }

    /// Answers an open ask, which wakes its agent.
    ///
    /// # Errors
    /// [`Error::SchemaMismatch`], [`Error::Invalid`] if the ask is not open or its deadline has passed, or
    /// [`Error::NotAllowed`] inside a turn.
    pub async fn answer(&self, ask: AskId, answer: Value) -> Result<()> {
        crate::json::check_depth("the answer", &answer)?;
        self.act(Verb::Answer(ask, answer)).await?;
        Ok(())
    }

    /// Answers an ask with `false`, and gives a reason that the agent reads. A lead gets it in its [approval](crate::Approval::No).
    ///
    /// # Errors
    /// As for [`answer`](Self::answer).
    pub async fn refuse(&self, ask: AskId, why: impl AsRef<str>) -> Result<()> {
        self.act(Verb::Refuse(ask, Text::new(why))).await?;
        Ok(())
    }

    /// Answers an ask with `true`, and adds its [rules](Ask::rules) to the tree. Open and later asks that those cover are
    /// granted too, whichever agent of the tree makes them.
    ///
    /// # Errors
    /// As for [`answer`](Self::answer), or [`Error::Invalid`] if the ask has no rule.
    pub async fn grant_always(&self, ask: AskId) -> Result<()> {
        self.act(Verb::GrantAlways(ask)).await?;
        Ok(())
    }

    /// A snapshot of this agent's Manager and all below it. It does not wait for the store to catch up.
    pub async fn diagnostics(&self) -> Result<Diagnostics> {
        diagnostics::gather(&self.caller.tree, self.id(), millis(DEFAULT_SILENCE)).await
    }

    /// Each piece of [activity](crate::Turn::emit) that any turn of this tree emits in this process from now on, at
    /// once and in order. It is not durable yet. A reader that falls 16,384 pieces behind gets an error. The feed
    /// ends when the runtime stops.
    pub fn activity(&self) -> Feed<Emitted> {
        let tree = self.caller.tree.clone();
        self.caller.tree.subscribers().subscribe(async move { tree.stopped().await })
    }

    /// A reader of the store, for `tree_status`, `watch_tree`, `events` and `report`.
    pub fn observer(&self) -> Observer {
        Observer::shared(self.caller.tree.common().store.clone())
    }
}

impl Session {
    pub(crate) fn new(caller: SessionCaller) -> Self {
        Self { caller: Arc::new(caller), fill: Fill::All }
    }

    pub(crate) fn turn(&self) -> Option<&Arc<LiveTurn>> {
        self.caller.turn()
    }

    pub(crate) fn registered_types(&self) -> impl Iterator<Item = &AgentSpec> {
        self.caller.tree.common().types.values().map(|pinned| &*pinned.spec)
    }

    /// This agent's limit, as far as this process knows it.
    pub(crate) fn limit(&self, limit: Limit) -> u64 {
        self.caller.limit(limit)
    }

    pub(crate) async fn act(&self, verb: Verb) -> Result<Reply> {
        self.caller.act(verb).await
    }

    /// The same session, for a caller that can show no more than `most` children of an answer.
    pub(crate) fn showing(&self, most: usize) -> Self {
        Self { caller: self.caller.clone(), fill: Fill::Likely { most } }
    }

    async fn block(&self, verb: Verb) -> Result<Reply> {
        self.caller.wait_filling(verb, self.fill).await
    }

    /// Reads the long outputs of the next `count` endings that a repeated attempt is to be given. No ending is taken yet,
    /// so this is safe to drop. Another call may take these endings first, so the caller must still fill what it takes.
    async fn fill_replay(&self, count: usize) -> Result<()> {
        let Some(turn) = self.turn() else { return Ok(()) };
        if self.fill == Fill::None {
            return Ok(());
        }
        let places = turn.replay.places(count);
        if !places.is_empty() {
            turn.replay.fill(count, &self.caller.outputs(&places).await?);
        }
        Ok(())
    }

    async fn next_ending(&self) -> Result<Option<Child>> {
        self.fill_replay(1).await?;
        let mut selection = match self.turn().and_then(|turn| turn.replay.next_ending()) {
            Some(replayed) => Selection { children: vec![replayed], ..Selection::default() },
            None => self.block(Verb::NextEnding(Reading::INBOX)).await?.selection()?,
        };
        self.caller.fill(&mut selection, self.fill).await?;
        scope::note_endings(&selection.children);
        Ok(selection.children.pop())
    }

    /// Waits for children. In a repeated attempt, the endings that the lost attempt took count first.
    pub(crate) async fn select(&self, wait: Wait) -> Result<Selection> {
        // The core gives a wait with a key the same endings again by itself.
        if wait.ids.is_none()
            && wait.key.is_none()
            && let Some(count) = wait.count
            && let Some(turn) = self.turn()
        {
            return self.select_after_replay(turn, wait, count).await;
        }
        self.block(Verb::Wait(wait, Reading::INBOX)).await?.selection()
    }

    async fn select_after_replay(&self, turn: &LiveTurn, mut wait: Wait, count: usize) -> Result<Selection> {
        self.fill_replay(count).await?;
        wait.count = Some(count.saturating_sub(turn.replay.endings_left()));
        let mut selection = self.block(Verb::Wait(wait, Reading::INBOX)).await?.selection()?;
        turn.replay.add_endings(count, &mut selection);
        self.caller.fill(&mut selection, self.fill).await?;
        scope::note_endings(&selection.children);
        Ok(selection)
    }
}
