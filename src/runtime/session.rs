//! The handle through which a parent acts.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use serde_json::Value;
use tokio::time::Instant;

use super::{
    LiveTurn,
    ownership::backoff,
    receipts::Receipts,
    registry::Registry,
    shared::KeepAlive,
    tree::{Hold, Tree},
};
use crate::{
    AgentId, Ask, AskId, Child, Error, Feed, Input, Limit, Limits, Message, Outcome, Result, Spawn, Status, Timestamp,
    Wait,
    lifecycle::{
        Origin, Record,
        command::{Caller, Command, Reply, Selection, Verb},
        request::Patience,
        view::View,
    },
    observe::{Diagnostics, Observer, diagnose::DEFAULT_SILENCE},
    store::read,
    summarize,
    time::millis,
};

/// Acts as one agent, on its direct children. Host code holds a root's; a [`Turn`](crate::Turn) holds its own.
///
/// Every call returns only once what it did is durable. A call whose future is dropped happens whole or not at all.
/// If it had taken messages or endings, the next call of its kind on this Session or a clone gives them again.
/// Dropping a Session stops no child.
///
/// Any call can fail with [`Error::Store`] or [`Error::Stopped`], and one from a turn that has ended fails with
/// [`Error::TurnEnded`].
#[derive(Clone)]
pub struct Session {
    tree: Arc<Tree>,
    identity: Identity,
    receipts: Arc<Receipts>,
    view: Option<Arc<parking_lot::Mutex<View>>>,
}

#[derive(Clone)]
enum Identity {
    Host(#[allow(dead_code, reason = "held for its drop")] Arc<(Hold, Arc<KeepAlive>)>),
    Turn(Arc<LiveTurn>),
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("id", &self.id()).finish_non_exhaustive()
    }
}

impl Session {
    /// The agent that this session acts as.
    pub fn id(&self) -> AgentId {
        self.turn().map_or(self.tree.root, |turn| turn.order.run.agent)
    }

    /// The root of its tree.
    pub fn root(&self) -> AgentId {
        self.tree.root
    }

    /// Its parent, unless it is the root.
    pub fn parent(&self) -> Option<AgentId> {
        self.turn()?.order.parent
    }

    /// Creates a child, and gives its id without waiting for it. Past the cap it queues, first in, first out.
    ///
    /// # Errors
    /// [`Error::UnknownAgentType`], [`Error::OverLimit`], [`Error::KeyConflict`], [`Error::BudgetExhausted`], or
    /// for a composed child [`Error::Invalid`] and [`Error::NotAllowed`].
    pub async fn spawn(&self, request: Spawn) -> Result<AgentId> {
        self.spawn_all([request]).await?.pop().ok_or_else(mismatch)
    }

    /// Creates all of these children in one commit, or none. The ids are in the order of the requests.
    ///
    /// # Errors
    /// As for [`spawn`](Self::spawn).
    pub fn spawn_all(
        &self,
        requests: impl IntoIterator<Item = Spawn>,
    ) -> impl Future<Output = Result<Vec<AgentId>>> + Send + '_ {
        let requests: Vec<Spawn> = requests.into_iter().collect();
        async move {
            let registry = self.registry();
            let named = requests.iter().filter_map(|request| registry.types.get_key_value(&request.agent));
            let mut types = BTreeMap::new();
            types.extend(named);
            let types = types.into_values().cloned().collect();
            match self.act(Verb::Spawn { requests, types }).await {
                Ok(Reply::Ids(ids)) => Ok(ids),
                Ok(_) => Err(mismatch()),
                Err(Error::UnknownAgentType { name, known }) if known.is_empty() => Err(registry.unknown(&name)),
                Err(error) => Err(error),
            }
        }
    }

    /// Spawns a child and waits, with no time limit, for it to end. Messages do not cut this short.
    /// Dropping the future leaves the child at work.
    ///
    /// # Errors
    /// As for [`spawn`](Self::spawn). A turn may delegate [only so often](Limits::max_delegations).
    pub async fn delegate(&self, mut request: Spawn) -> Result<Child> {
        if request.origin == Origin::Spawned {
            request.origin = Origin::Delegated;
        }
        let id = self.spawn(request).await?;
        self.wait(Wait { ignores_messages: true, ..Wait::all().ids([id]).forever() }).await?.pop().ok_or_else(mismatch)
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

    /// Ends a child's queued or running work, and that of its descendants. The child can take more input later.
    /// Gives its status afterwards. A repeat changes nothing.
    ///
    /// # Errors
    /// [`Error::UnknownAgent`] or [`Error::NotAChild`].
    pub async fn cancel(&self, id: AgentId) -> Result<Status> {
        self.act(Verb::Cancel(id)).await?.status()
    }

    /// Cancels a running child, and closes any other for good. Gives its status afterwards.
    ///
    /// # Errors
    /// [`Error::UnknownAgent`] or [`Error::NotAChild`].
    pub async fn close(&self, id: AgentId) -> Result<Status> {
        self.act(Verb::Close(id)).await?.status()
    }

    /// All direct children, in spawn order. This delivers no ending.
    pub async fn list(&self) -> Result<Vec<Child>> {
        Ok(self.act(Verb::List).await?.selection()?.children)
    }

    /// One direct child. This neither wakes it nor delivers its ending.
    ///
    /// # Errors
    /// [`Error::UnknownAgent`] or [`Error::NotAChild`].
    pub async fn status(&self, id: AgentId) -> Result<Child> {
        self.act(Verb::Status(id)).await?.child()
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
        let Selection { children, interrupted, more_endings, .. } = self.select(wait).await?;
        let mut outcome = summarize(children);
        (outcome.interrupted, outcome.more_endings) = (interrupted, more_endings);
        Ok(outcome)
    }

    /// Each ending that has not been delivered, in the order in which they came. The feed ends when no child is at work.
    ///
    /// A repeated attempt of a turn first gets again the endings that the lost one took, as does a wait for any.
    pub fn endings(&self) -> Feed<Child> {
        Feed::new(futures_util::stream::try_unfold(self.clone(), async |session: Session| {
            let ended = match session.turn().and_then(|turn| turn.replay_endings.lock().pop_front()) {
                None => session.block(Verb::NextEnding(None)).await?.selection()?.children.pop(),
                replayed => replayed,
            };
            Ok(ended.map(|child| (child, session)))
        }))
    }

    /// The next message or notice in this agent's inbox, or `None` if none comes in time. It is delivered once.
    pub async fn recv(&self, timeout: Duration) -> Result<Option<Message>> {
        let replayed = self.turn().and_then(|turn| {
            let mut replay = turn.replay.lock();
            (!replay.is_empty()).then(|| replay.remove(0))
        });
        match replayed {
            Some(message) => Ok(Some(message)),
            None => Ok(self.block(Verb::Recv(Patience::Millis(millis(timeout)), None)).await?.messages()?.pop()),
        }
    }

    /// Sends a person's message to the root, and gives its status afterwards. A root with a runner starts a turn.
    ///
    /// # Errors
    /// [`Error::NotAllowed`] inside a turn; otherwise as for [`send_input`](Self::send_input).
    pub async fn tell(&self, input: impl Into<Input>) -> Result<Status> {
        self.act(Verb::Tell(input.into())).await?.status()
    }

    /// Waits until the root's own turn has ended or waits for an answer, and gives the root as it then stands.
    ///
    /// # Errors
    /// [`Error::NotAllowed`] inside a turn.
    pub async fn settled(&self, timeout: Duration) -> Result<Child> {
        self.block(Verb::Settle(Patience::Millis(millis(timeout)))).await?.child()
    }

    /// The questions that the root has asked and nobody has answered.
    pub async fn asks(&self) -> Result<Vec<(AskId, Ask)>> {
        self.act(Verb::Asks).await?.asks()
    }

    /// Answers an open ask, which wakes the root.
    ///
    /// # Errors
    /// [`Error::SchemaMismatch`], [`Error::Invalid`] if the ask is not open, or [`Error::NotAllowed`] inside a turn.
    pub async fn answer(&self, ask: AskId, answer: Value) -> Result<()> {
        self.act(Verb::Answer(ask, answer)).await.map(drop)
    }

    /// A snapshot of this agent's Manager and all below it. It does not wait for the store to catch up.
    pub async fn diagnostics(&self) -> Result<Diagnostics> {
        self.tree.diagnose(self.id(), millis(DEFAULT_SILENCE)).await
    }

    /// A reader of the store, for `tree_status`, `watch_tree`, `events` and `report`.
    pub fn observer(&self) -> Observer {
        Observer::shared(self.tree.shared.store.clone())
    }
}

impl Session {
    pub(super) fn host(hold: Hold, view: Option<View>, keep_alive: Arc<KeepAlive>) -> Self {
        Self {
            tree: hold.clone(),
            identity: Identity::Host(Arc::new((hold, keep_alive))),
            view: view.map(|view| Arc::new(view.into())),
            receipts: Arc::default(),
        }
    }

    pub(super) fn in_turn(tree: Arc<Tree>, turn: Arc<LiveTurn>) -> Self {
        Self { tree, identity: Identity::Turn(turn), view: None, receipts: Arc::default() }
    }

    pub(crate) fn turn(&self) -> Option<&Arc<LiveTurn>> {
        match &self.identity {
            Identity::Host(_) => None,
            Identity::Turn(turn) => Some(turn),
        }
    }

    pub(crate) fn registry(&self) -> &Registry {
        &self.tree.shared.registry
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.tree.shared.store.now()
    }

    /// This agent's limit, as far as this process knows it.
    pub(crate) fn limit(&self, limit: Limit) -> u64 {
        if let Some(turn) = self.turn() {
            return turn.limit(limit);
        }
        let inner = self.tree.inner.lock();
        let state = inner.owned.as_ref().map(|owned| &owned.state).or(inner.parked.as_ref());
        state.map_or_else(|| self.tree.shared.default_limit(limit), |state| Limits::get(&state.limits, limit))
    }

    pub(crate) async fn journal(&self) -> Result<Vec<Record>> {
        read::journal(&*self.tree.shared.store, self.tree.root, self.id(), 0).await
    }

    pub(crate) async fn act(&self, verb: Verb) -> Result<Reply> {
        let caller = match self.turn() {
            Some(turn) if turn.is_disowned.load(SeqCst) => return Err(Error::TurnEnded),
            Some(turn) => Caller::Turn(turn.order.run),
            None => Caller::Host,
        };
        self.tree.call(Command::Act(caller, verb)).await
    }

    /// A wait, in which the endings that a lost attempt took count first.
    async fn select(&self, mut wait: Wait) -> Result<Selection> {
        let consumes = wait.ids.is_none() && wait.key.is_none();
        let (Some(turn), Some(count)) = (self.turn(), wait.count.filter(|_| consumes)) else {
            return self.block(Verb::Wait(wait, None)).await?.selection();
        };
        wait.count = Some(count.saturating_sub(turn.replay_endings.lock().len()));
        let mut selection = self.block(Verb::Wait(wait, None)).await?.selection()?;
        let mut replay = turn.replay_endings.lock();
        let again: Vec<Child> = (0..count).map_while(|_| replay.pop_front()).collect();
        selection.more_endings += replay.len();
        if !again.is_empty() {
            selection.children.splice(..0, again);
            // Ids grow in spawn order.
            selection.children.sort_by_key(Child::id);
        }
        Ok(selection)
    }

    /// A call that may block or consume. It rides out a store that is away, for as long as its own timeout allows.
    pub(crate) async fn block(&self, mut verb: Verb) -> Result<Reply> {
        let started = Instant::now();
        if let Some(view) = &self.view {
            verb = match verb {
                Verb::Wait(wait, _) => Verb::WaitInView(wait, view.lock().clone()),
                Verb::NextEnding(_) => Verb::NextEndingInView(view.lock().clone()),
                other => other,
            };
        }
        let total = match verb.patience() {
            Some(Patience::Millis(millis)) => Some(millis),
            Some(Patience::Default) | None => Some(self.limit(Limit::WaitTimeoutMs)),
            Some(Patience::Forever) => None,
        };
        let may_block = verb.patience().is_some() && total != Some(0);
        let _lent = self.turn().filter(|_| may_block).map(|turn| turn.lend(&self.tree));
        let receipt = self.receipts.stamp(&mut verb);
        let mut pauses = backoff();
        loop {
            let answer = match self.turn() {
                Some(turn) => {
                    turn.token.run_until_cancelled(self.act(verb.clone())).await.unwrap_or(Err(Error::TurnEnded))
                }
                None => self.act(verb.clone()).await,
            };
            if answer.is_ok() {
                receipt.confirm();
                if let (Some(view), Ok(Reply::Children(Selection { view: Some(shown), .. }))) = (&self.view, &answer) {
                    view.lock().merge(shown.clone());
                }
                return answer;
            }
            let pause = pauses.next().unwrap_or_default();
            let left = total.map(|total| total.saturating_sub(millis(started.elapsed() + pause)));
            if left == Some(0) || !answer.as_ref().is_err_and(Error::is_transient) {
                return answer;
            }
            tokio::time::sleep(pause).await;
            if let (
                Some(left),
                Verb::Wait(Wait { patience, .. }, _) | Verb::Recv(patience, _) | Verb::Settle(patience),
            ) = (left, &mut verb)
            {
                *patience = Patience::Millis(left);
            }
        }
    }
}

fn mismatch() -> Error {
    Error::setup("the tree's owner gave an answer that does not fit the call; do all workers run the same release?")
}

impl Reply {
    pub(crate) fn status(self) -> Result<Status> {
        if let Self::Status(status) = self { Ok(status) } else { Err(mismatch()) }
    }

    pub(crate) fn messages(self) -> Result<Vec<Message>> {
        if let Self::Messages(messages) = self { Ok(messages) } else { Err(mismatch()) }
    }

    pub(crate) fn ask(self) -> Result<AskId> {
        self.asks()?.pop().map(|(id, _)| id).ok_or_else(mismatch)
    }

    fn asks(self) -> Result<Vec<(AskId, Ask)>> {
        if let Self::Asks(asks) = self { Ok(asks) } else { Err(mismatch()) }
    }

    fn selection(self) -> Result<Selection> {
        if let Self::Children(selection) = self { Ok(selection) } else { Err(mismatch()) }
    }

    fn child(self) -> Result<Child> {
        self.selection()?.children.pop().ok_or_else(mismatch)
    }
}
