//! A runner that does as it is told.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Error, Runner, Spawn, Turn, TurnError, TurnResult, Usage, Wait};

#[derive(Clone, Debug)]
enum Step {
    Sleep(Duration),
    Say(String),
    Use(Usage),
    Spawn(Spawn),
    Wait(Wait),
    Report(String),
    Finish(Value),
    Return(TurnResult),
    Panic(String),
    Hang,
}

/// The steps of one run. Unless one of them ends it, the run returns its input.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Script(Vec<Step>);

impl Script {
    /// No steps.
    pub fn new() -> Self {
        Self::default()
    }

    fn then(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }

    /// Sleeps on tokio's clock, and returns early if the turn is cancelled.
    pub fn sleep(self, time: Duration) -> Self {
        self.then(Step::Sleep(time))
    }

    /// Says something.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.then(Step::Say(text.into()))
    }

    /// Checks the budget and records usage, as a model call would.
    pub fn usage(self, usage: Usage) -> Self {
        self.then(Step::Use(usage))
    }

    /// Spawns a child.
    pub fn spawn(self, request: Spawn) -> Self {
        self.then(Step::Spawn(request))
    }

    /// Waits for children.
    pub fn wait(self, wait: Wait) -> Self {
        self.then(Step::Wait(wait))
    }

    /// Sends a message to the parent.
    pub fn report(self, text: impl Into<String>) -> Self {
        self.then(Step::Report(text.into()))
    }

    /// Calls `finish`.
    pub fn finish(self, result: Value) -> Self {
        self.then(Step::Finish(result))
    }

    /// Returns this output.
    pub fn reply(self, output: impl Into<String>) -> Self {
        self.then(Step::Return(Ok(output.into())))
    }

    /// Returns an error with this text.
    pub fn fail(self, error: &str) -> Self {
        self.fail_with(TurnError::new(error))
    }

    /// Returns this error.
    pub fn fail_with(self, error: TurnError) -> Self {
        self.then(Step::Return(Err(error)))
    }

    /// Panics, without the panic hook's noise.
    pub fn panic(self, message: impl Into<String>) -> Self {
        self.then(Step::Panic(message.into()))
    }

    /// Never returns, and ignores its cancellation token.
    pub fn hang(self) -> Self {
        self.then(Step::Hang)
    }
}

/// A [`Runner`] that picks a [`Script`] by its input. Clones share the log of their runs.
#[derive(Clone, Debug, Default)]
pub struct ScriptedRunner {
    scripts: BTreeMap<String, Vec<Script>>,
    otherwise: Script,
    runs: Arc<Mutex<Vec<String>>>,
}

impl ScriptedRunner {
    /// A runner that returns every input unchanged.
    pub fn new() -> Self {
        Self::default()
    }

    /// The script for exactly this input. Given again, it is for the next run on that input; the last one repeats.
    #[must_use]
    pub fn on(mut self, input: impl Into<String>, script: Script) -> Self {
        self.scripts.entry(input.into()).or_default().push(script);
        self
    }

    /// The script for every other input, notices included.
    #[must_use]
    pub fn otherwise(self, otherwise: Script) -> Self {
        Self { otherwise, ..self }
    }

    /// The input of each run so far, in the order in which they began.
    pub fn runs(&self) -> Vec<String> {
        self.runs.lock().clone()
    }

    fn begin(&self, input: &str) -> &Script {
        let mut runs = self.runs.lock();
        let script = self.scripts.get(input).and_then(|scripts| {
            scripts.get(runs.iter().filter(|earlier| *earlier == input).count()).or(scripts.last())
        });
        runs.push(input.into());
        script.unwrap_or(&self.otherwise)
    }
}

#[async_trait]
impl Runner for ScriptedRunner {
    async fn run(&self, turn: Turn) -> TurnResult {
        let session = turn.session();
        for step in self.begin(turn.input()).0.clone() {
            match step {
                Step::Sleep(time) => {
                    turn.cancellation().run_until_cancelled(tokio::time::sleep(time)).await.ok_or(Error::TurnEnded)?;
                }
                Step::Say(text) => turn.say(text).await?,
                Step::Use(usage) => {
                    turn.check_budget().await?;
                    turn.record_usage(usage).await?;
                }
                Step::Spawn(request) => session.spawn(request).await.map(drop)?,
                Step::Wait(wait) => session.wait(wait).await.map(drop)?,
                Step::Report(text) => {
                    let parent = session.parent().ok_or_else(|| TurnError::new("a root has no parent to report to"))?;
                    session.send_input(parent, text).await?;
                }
                Step::Finish(result) => turn.finish(result).await?,
                Step::Return(result) => return result,
                Step::Panic(message) => std::panic::resume_unwind(Box::new(message)),
                Step::Hang => std::future::pending().await,
            }
        }
        Ok(turn.input().into())
    }
}
