//! The code that does a turn: your own, a process, or a model.

mod error;
#[cfg(feature = "model")]
mod model;
#[cfg(all(feature = "process", unix))]
mod process;
mod turn;

use async_trait::async_trait;

#[cfg(feature = "model")]
pub use self::model::{HostTool, ModelRunner};
#[cfg(all(feature = "process", unix))]
pub use self::process::ProcessRunner;
pub use self::{error::TurnError, turn::Turn};

/// What a turn gives back: its output, or why it failed.
pub type TurnResult = Result<String, TurnError>;

/// Does one turn of an agent. Any `Fn(Turn) -> impl Future<Output = TurnResult>` is one.
///
/// A runner that returns while its agent's children are at work, or with their messages or endings unread, is
/// suspended and then run again with the next of those as its input.
///
/// ```
/// use subagents::{Runner, Turn, TurnResult, async_trait};
///
/// struct Prefix(&'static str);
///
/// #[async_trait]
/// impl Runner for Prefix {
///     async fn run(&self, turn: Turn) -> TurnResult {
///         Ok(format!("{}{}", self.0, turn.input()))
///     }
/// }
/// ```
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
