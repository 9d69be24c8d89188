//! The trait for the code that runs a turn.

use async_trait::async_trait;

use super::{turn::Turn, turn_error::TurnError};

/// What a turn gives back: its output, or why it failed.
pub type TurnResult = Result<String, TurnError>;

/// Does one turn of an agent. Any `Fn(Turn) -> impl Future<Output = TurnResult>` is a runner.
///
/// A runner that has state is a type of your own, or a closure that clones the state into an `async move` block:
///
/// ```
/// use subagents::{Runner, Runtime, Turn, TurnResult, async_trait};
///
/// struct Prefix(&'static str);
///
/// #[async_trait]
/// impl Runner for Prefix {
///     async fn run(&self, turn: Turn) -> TurnResult {
///         Ok(format!("{}{}", self.0, turn.input()))
///     }
/// }
///
/// let prefix = std::sync::Arc::new(String::from("> "));
/// let closure = move |turn: Turn| {
///     let prefix = prefix.clone();
///     async move { Ok(format!("{prefix}{}", turn.input())) }
/// };
/// let builder = Runtime::builder().runner("quoter", Prefix("> ")).runner("other", closure);
/// ```
///
/// # Leads
///
/// Write a runner that has children as straight-line code, with all that must not happen twice under a name. After a
/// crash, a retry or a [wait](Turn#waiting), such a lead is run again from the top, and each named call gives what it gave
/// before. Code outside a [step](Turn::step) must therefore take the same path in every run.
///
/// ```
/// use subagents::{Spawn, Turn, TurnResult};
///
/// async fn lead(turn: Turn) -> TurnResult {
///     let list = turn.step("list", || async { Ok(std::fs::read_to_string(turn.task())?) }).await?;
///     let reviews = turn.spawn_group("review", list.lines().map(|file| Spawn::new("reviewer", file))).await?;
///     let tally = reviews.settled().await?.tally();
///     turn.approve("merge", &tally).await?;
///     Ok(tally)
/// }
/// ```
///
/// Give its spec [`OnCrash::Resume`](crate::OnCrash::Resume), and [`escalate`](crate::AgentSpec::escalate) if it asks.
///
/// | To | Use |
/// |---|---|
/// | try work again when it fails | [`Step::retry`](crate::Step::retry), with [`Turn::key`] |
/// | wait for a time, a person, a signal or a message | [`Turn::sleep`], [`Turn::approve`], [`Turn::wait_for`] |
/// | loop for many rounds | [`Turn::repeat`] |
/// | check new code against a lead that is open | [`testing::replay`](crate::testing::replay) |
///
/// A lead whose code does not fit what it has saved is [blocked](crate::QueueReason::Blocked) until other code runs it.
///
/// # Runners that spawn
///
/// A runner can also use the verbs of [`Turn::session`], with [keys](crate::Spawn::key) of its own. If it returns while
/// its children are at work, or with their messages or endings unread, it is suspended. It is then **run again**, with
/// the next of those as its [input](Turn::input), and only its last output counts. A wait reads endings, and
/// [`Turn::take_messages`] reads messages too.
#[async_trait]
pub trait Runner: Send + Sync + 'static {
    /// Runs the turn. After [`Turn::cancelled`], the runner has a grace period to return, and is then dropped.
    async fn run(&self, turn: Turn) -> TurnResult;
}

#[async_trait]
impl<F, Fut> Runner for F
where
    F: Fn(Turn) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = TurnResult> + Send,
{
    async fn run(&self, turn: Turn) -> TurnResult {
        self(turn).await
    }
}
