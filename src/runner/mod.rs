//! The code that does a turn: your own, a process, or a model.

mod error;
#[cfg(feature = "model")]
mod model;
#[cfg(all(feature = "process", unix))]
mod process;

use async_trait::async_trait;

pub use self::error::TurnError;
#[cfg(feature = "model")]
pub use self::model::{HostTool, ModelRunner};
#[cfg(all(feature = "process", unix))]
pub use self::process::ProcessRunner;
use crate::Turn;

/// What a turn gives back: its output, or why it failed.
pub type TurnResult = Result<String, TurnError>;

/// Does one turn of an agent. Any `Fn(Turn) -> impl Future<Output = TurnResult>` is one.
///
/// One that has state is a type of your own, or a closure that clones the state into an `async move` block:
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
/// # Runners that spawn
///
/// A runner that returns while its agent's children are at work, or with their messages or endings unread, is
/// suspended. It is then **run again**, with the next of those as its input, and only its last output counts. So spawn
/// only for a task, and give keys, which also make a resumed attempt safe:
///
/// ```
/// use subagents::{Source, Spawn, Turn, TurnResult, summarize};
///
/// async fn lead(turn: Turn) -> TurnResult {
///     let session = turn.session();
///     if !matches!(turn.message().source(), Source::Child(_) | Source::Ending(_)) {
///         session.spawn_all(turn.input().lines().map(|file| Spawn::new("reviewer", file).key(file))).await?;
///     }
///     Ok(summarize(session.list().await?).tally())
/// }
/// ```
///
/// A runner can also wait for its children in place. The wait reads their endings, but a message from one of them
/// still starts another run unless [`Turn::take_messages`] has read it.
#[async_trait]
pub trait Runner: Send + Sync + 'static {
    /// Runs the turn. After [`Turn::cancelled`] it has a grace period to return, and is then dropped.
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
