//! How a Session's verbs reach its tree, as a host or as a turn, and what each does about a failing store.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    fill::Fill,
    handle::{Guard, TreeHandle},
    live_turn::LiveTurn,
    receipts::Receipts,
};
use crate::{
    AgentId, Error, Limit, Result,
    lifecycle::{Blocking, Caller, Command, Record, Reply, SLOW_MS, SeenEndings, Selection, Verb, WaitTimeout},
    ownership::{Input, backoff::Backoff},
    store::{
        outputs::{Outputs, Place},
        read,
    },
    time::millis,
    trace,
};

const SLOW: Duration = Duration::from_millis(SLOW_MS);

/// Awaits a call of the store, and calls `doubt` whenever the store is slow or has an outage.
pub(crate) async fn doubting<T>(call: impl Future<Output = Result<T>>, doubt: impl Fn()) -> Result<T> {
    let mut call = std::pin::pin!(call);
    let result = loop {
        match tokio::time::timeout(SLOW, &mut call).await {
            Ok(result) => break result,
            Err(_) => doubt(),
        }
    };
    if result.as_ref().is_err_and(Error::is_outage) {
        doubt();
    }
    result
}

/// Gives a verb that can begin a turn the trace of its caller, if there is one.
pub(crate) fn in_current_trace(verb: Verb) -> Verb {
    if matches!(verb, Verb::Spawn { .. } | Verb::Send { .. } | Verb::Tell(_))
        && let Some(trace) = trace::current()
    {
        return Verb::Traced(trace, Box::new(verb));
    }
    verb
}

/// What a Session and its clones share.
pub(crate) struct SessionCaller {
    pub tree: TreeHandle,
    identity: Identity,
    receipts: Receipts,
}

enum Identity {
    Host {
        /// The cursor of a host that only looks on. It is set if the root has a runner, whose inbox is not the host's.
        seen: Option<Mutex<SeenEndings>>,
        _keeps_tree_open: Guard,
    },
    Turn(Arc<LiveTurn>),
}

impl SessionCaller {
    pub fn host(tree: TreeHandle, seen: Option<SeenEndings>, keeps_tree_open: Guard) -> Self {
        let identity = Identity::Host { seen: seen.map(Mutex::new), _keeps_tree_open: keeps_tree_open };
        Self { tree, identity, receipts: Receipts::default() }
    }

    pub fn in_turn(tree: TreeHandle, turn: Arc<LiveTurn>) -> Self {
        Self { tree, identity: Identity::Turn(turn), receipts: Receipts::default() }
    }

    pub fn turn(&self) -> Option<&Arc<LiveTurn>> {
        match &self.identity {
            Identity::Host { .. } => None,
            Identity::Turn(turn) => Some(turn),
        }
    }

    fn own_cursor(&self) -> Option<&Mutex<SeenEndings>> {
        match &self.identity {
            Identity::Host { seen, .. } => seen.as_ref(),
            Identity::Turn(_) => None,
        }
    }

    pub fn agent(&self) -> AgentId {
        self.turn().map_or(self.tree.root(), |turn| turn.request.run.agent)
    }

    pub fn limit(&self, limit: Limit) -> u64 {
        self.turn().map_or_else(|| self.tree.limits().get(limit), |turn| turn.limit(limit))
    }

    /// Makes one call. The tree keeps a turn's call until the store takes it, and the turn's clock stands meanwhile.
    pub async fn act(&self, verb: Verb) -> Result<Reply> {
        let mut verb = in_current_trace(verb);
        if verb.names_its_host()
            && let Some(host) = self.tree.common().host()
        {
            verb = Verb::FromHost(host, Box::new(verb));
        }
        let Some(turn) = self.turn() else { return self.tree.call(Command::Act(Caller::Host, verb)).await };
        if turn.is_ignored() {
            return Err(Error::TurnEnded);
        }
        let blocking = verb.rules().blocking;
        let _no_parking = if blocking.allows_parking() { None } else { Some(turn.parking.hold()) };
        let _paused_clock = if blocking == Blocking::Listens {
            None
        } else if blocking.lends_slot() {
            Some(turn.clock.pause_if_longer(Duration::ZERO))
        } else {
            Some(turn.clock.pause_if_longer(SLOW))
        };
        let caller = Caller::Turn(turn.request.run);
        // What the run has emitted goes first, so that the journal has things in the order in which they happened.
        if verb.is_part_of_activity()
            && let Some(pieces) = turn.unrecorded.take_batch(|| turn.secrets(&self.tree))
        {
            self.tree.cast(Command::Act(caller, Verb::Emit(pieces)));
        }
        self.tree.call(Command::Act(caller, verb)).await
    }

    /// Like [`act`](Self::act), for a verb whose answer may have children.
    pub async fn show(&self, verb: Verb, fill: Fill) -> Result<Reply> {
        let mut reply = self.act(verb).await?;
        if let Reply::Children(selection) = &mut reply {
            self.fill(selection, fill).await?;
        }
        Ok(reply)
    }

    /// Reads the long outputs that the selection leaves out, and puts them in.
    pub async fn fill(&self, selection: &mut Selection, fill: Fill) -> Result<()> {
        let places = fill.places(selection);
        if places.is_empty() {
            return Ok(());
        }
        let outputs = self.outputs(&places).await?;
        for child in &mut selection.children {
            outputs.fill(child);
        }
        if let Some(novelty) = &mut selection.novelty {
            for child in &mut novelty.last_delivered {
                outputs.fill(child);
            }
        }
        Ok(())
    }

    pub async fn outputs(&self, places: &[Place]) -> Result<Outputs> {
        // Boxed, since few calls come here and every turn would carry its size.
        Box::pin(self.read(|| Outputs::read(&*self.tree.common().store, self.tree.root(), places))).await
    }

    /// A call that may block, or consume messages or endings. It is safe to drop.
    pub async fn wait(&self, verb: Verb) -> Result<Reply> {
        self.wait_filling(verb, Fill::All).await
    }

    /// The outputs are read under the call's receipt, so that a failure there loses no ending.
    pub async fn wait_filling(&self, mut verb: Verb, fill: Fill) -> Result<Reply> {
        if let Some(cursor) = self.own_cursor() {
            verb.look_on(cursor.lock().clone());
        }
        let receipt = self.receipts.issue(&mut verb);
        let reply = match self.turn() {
            Some(turn) => {
                turn.cancellation.run_until_cancelled(self.show(verb, fill)).await.ok_or(Error::TurnEnded)??
            }
            None => self.wait_as_host(verb, fill).await?,
        };

        receipt.answered(&reply);
        if let Some(cursor) = self.own_cursor()
            && let Reply::Children(Selection { seen: Some(seen), .. }) = &reply
        {
            cursor.lock().merge(seen.clone());
        }
        Ok(reply)
    }

    /// Rides out a store that is away, for as long as the call's own timeout allows.
    async fn wait_as_host(&self, mut verb: Verb, fill: Fill) -> Result<Reply> {
        let timeout_ms = match verb.rules().blocking.timeout() {
            Some(WaitTimeout::Millis(millis)) => Some(millis),
            Some(WaitTimeout::Default) | None => Some(self.limit(Limit::WaitTimeoutMs)),
            Some(WaitTimeout::Forever) => None,
        };
        let started = Instant::now();
        let mut backoff = Backoff::default();
        loop {
            let error = match self.show(verb.clone(), fill).await {
                Err(error) if error.is_transient() => error,
                answer => return answer,
            };
            let pause = backoff.next_pause();
            if let Some(timeout_ms) = timeout_ms {
                let left_ms = timeout_ms.saturating_sub(millis(started.elapsed() + pause));
                if left_ms == 0 {
                    return Err(error);
                }
                verb.set_timeout(left_ms);
            }
            sleep(pause).await;
        }
    }

    pub async fn journal(&self) -> Result<Vec<Record>> {
        self.read(|| read::journal(&*self.tree.common().store, self.tree.root(), self.agent(), 0)).await
    }

    /// The records with these numbers in the agent's journal.
    pub async fn records_in(&self, stretches: &[std::ops::Range<u64>]) -> Result<Vec<Record>> {
        self.read(|| read::journal_stretches(&*self.tree.common().store, self.tree.root(), self.agent(), stretches))
            .await
    }

    /// A turn reads until the store answers, or the turn is stopped.
    async fn read<T, F: Future<Output = Result<T>>>(&self, read: impl Fn() -> F) -> Result<T> {
        let Some(turn) = self.turn() else { return read().await };
        let _hold = turn.parking.hold();
        let _pause = turn.clock.pause_if_longer(SLOW);
        let mut backoff = Backoff::default();
        loop {
            match doubting(read(), || self.tree.input(Input::StoreInDoubt)).await {
                Err(error) if error.is_outage() => {
                    turn.cancellation.run_until_cancelled(sleep(backoff.next_pause())).await.ok_or(Error::TurnEnded)?;
                }
                answer => return answer,
            }
        }
    }
}

/// Tries of a call that reach the tree after their caller has given them up, as one in the mail can.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        AgentSpec, MemoryStore, Root, Runtime, Session, Source, Spawn, Status, Turn, Wait, lifecycle::Reading,
    };

    const SECOND: Duration = Duration::from_secs(1);

    /// A host with one child, which ends after a second.
    async fn host() -> (Runtime, Session, AgentId) {
        let runner = async |_: Turn| {
            sleep(SECOND).await;
            Ok("done".to_owned())
        };
        let builder = Runtime::builder().store(MemoryStore::new()).default_runner(runner);
        let runtime = builder.declare(AgentSpec::new("worker", "Takes a second over any task")).start().await.unwrap();
        let session = runtime.session(Root::new("test")).await.unwrap();
        let child = session.spawn(Spawn::new("worker", "task")).await.unwrap();
        (runtime, session, child)
    }

    fn given_up(session: &Session, mut verb: Verb) -> Verb {
        drop(session.caller.receipts.issue(&mut verb));
        verb
    }

    async fn any(session: &Session) -> Vec<Status> {
        session.wait(Wait::any().timeout(SECOND / 10)).await.unwrap().iter().map(|child| child.status()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn an_ending_that_a_late_try_takes_after_its_repeat_timed_out_goes_to_the_next_wait() {
        let (_runtime, session, _) = host().await;
        let late = given_up(&session, Verb::Wait(Wait::any(), Reading::INBOX));
        assert_eq!(any(&session).await, [Status::Running]);
        session.act(late).await.unwrap();
        assert_eq!(any(&session).await, [Status::Completed]);
        assert_eq!(any(&session).await, []);
    }

    #[tokio::test(start_paused = true)]
    async fn what_a_dropped_call_took_comes_next_though_other_calls_came_back_empty() {
        let (_runtime, session, child) = host().await;
        let (first, second) = tokio::join!(session.recv(SECOND / 10), session.recv(SECOND / 10));
        assert_eq!((first, second), (Ok(None), Ok(None)));
        session.act(given_up(&session, Verb::Recv(WaitTimeout::Forever, None))).await.unwrap();
        let message = session.recv(SECOND).await.unwrap();
        assert_eq!(message.map(|message| message.source()), Some(Source::Ending(child)));
    }
}
