//! A runner that does as it is told.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Activity, Ask, Error, Runner, Spawn, Turn, TurnError, TurnResult, Usage, Wait};

#[derive(Clone, Debug)]
enum Action {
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
    Step(String, Script),
    SleepDurably(String, Duration),
    Approve(String),
    AskInPlace(Ask),
    Group { name: String, requests: Vec<Spawn>, needed: usize },
    Enter(String),
    Emit(Activity),
}

/// What one run does. Unless one of them ends it, the run returns its input.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Script(Vec<Action>);

impl Script {
    /// A script that does nothing.
    pub fn new() -> Self {
        Self::default()
    }

    fn then(mut self, action: Action) -> Self {
        self.0.push(action);
        self
    }

    /// Sleeps on tokio's clock, and returns early if the turn is cancelled.
    pub fn sleep(self, time: Duration) -> Self {
        self.then(Action::Sleep(time))
    }

    /// Says something.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.then(Action::Say(text.into()))
    }

    /// Checks the budget and records usage, as a model call would.
    pub fn usage(self, usage: Usage) -> Self {
        self.then(Action::Use(usage))
    }

    /// Spawns a child.
    pub fn spawn(self, request: Spawn) -> Self {
        self.then(Action::Spawn(request))
    }

    /// Waits for children.
    pub fn wait(self, wait: Wait) -> Self {
        self.then(Action::Wait(wait))
    }

    /// Sends a message to the parent.
    pub fn report(self, text: impl Into<String>) -> Self {
        self.then(Action::Report(text.into()))
    }

    /// Does `work` as a saved [step](Turn::step), and logs `name` in [`ScriptedRunner::steps`] when it begins.
    pub fn step(self, name: impl Into<String>, work: Script) -> Self {
        self.then(Action::Step(name.into(), work))
    }

    /// [Sleeps](Turn::sleep) with no actor. The script is then run again from the top.
    pub fn sleep_durably(self, name: impl Into<String>, time: Duration) -> Self {
        self.then(Action::SleepDurably(name.into(), time))
    }

    /// Has a person [approve](Turn::approve) its input. The script is then run again from the top.
    pub fn approve(self, name: impl Into<String>) -> Self {
        self.then(Action::Approve(name.into()))
    }

    /// [Asks in place](Turn::ask_in_place).
    pub fn ask_in_place(self, ask: Ask) -> Self {
        self.then(Action::AskInPlace(ask))
    }

    /// Spawns a [group](Turn::spawn_group), and waits until `needed` of it have succeeded.
    pub fn group(self, name: impl Into<String>, requests: impl IntoIterator<Item = Spawn>, needed: usize) -> Self {
        self.then(Action::Group { name: name.into(), requests: requests.into_iter().collect(), needed })
    }

    /// [Enters](Turn::enter) a gate, and keeps the permit to the end of this script.
    pub fn enter(self, gate: impl Into<String>) -> Self {
        self.then(Action::Enter(gate.into()))
    }

    /// [Emits](Turn::emit) a piece of activity.
    pub fn emit(self, activity: impl Into<Activity>) -> Self {
        self.then(Action::Emit(activity.into()))
    }

    /// Calls `finish`.
    pub fn finish(self, result: Value) -> Self {
        self.then(Action::Finish(result))
    }

    /// Returns this output.
    pub fn reply(self, output: impl Into<String>) -> Self {
        self.then(Action::Return(Ok(output.into())))
    }

    /// Returns an error with this text.
    pub fn fail(self, error: &str) -> Self {
        self.fail_with(TurnError::new(error))
    }

    /// Returns this error.
    pub fn fail_with(self, error: TurnError) -> Self {
        self.then(Action::Return(Err(error)))
    }

    /// Panics, without the panic hook's noise.
    pub fn panic(self, message: impl Into<String>) -> Self {
        self.then(Action::Panic(message.into()))
    }

    /// Never returns, and ignores its cancellation token.
    pub fn hang(self) -> Self {
        self.then(Action::Hang)
    }
}

/// A [`Runner`] that picks a [`Script`] by its input. Clones share the log of their runs.
#[derive(Clone, Debug, Default)]
pub struct ScriptedRunner {
    scripts: BTreeMap<String, Vec<Script>>,
    otherwise: Script,
    runs: Arc<Mutex<Vec<String>>>,
    steps: Arc<Mutex<Vec<String>>>,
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

    /// The name of each [step](Script::step) whose work has begun so far, in order.
    pub fn steps(&self) -> Vec<String> {
        self.steps.lock().clone()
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
        self.follow(self.begin(turn.input()).clone(), &turn).await
    }
}

impl ScriptedRunner {
    async fn follow(&self, script: Script, turn: &Turn) -> TurnResult {
        let session = turn.session();
        let mut permits = Vec::new();
        for action in script.0 {
            match action {
                Action::Sleep(time) => {
                    turn.cancellation().run_until_cancelled(tokio::time::sleep(time)).await.ok_or(Error::TurnEnded)?;
                }
                Action::Say(text) => turn.say(text).await?,
                Action::Use(usage) => {
                    turn.check_budget().await?;
                    turn.record_usage(usage).await?;
                }
                Action::Spawn(request) => session.spawn(request).await.map(drop)?,
                Action::Wait(wait) => session.wait(wait).await.map(drop)?,
                Action::Report(text) => {
                    let parent = session.parent().ok_or_else(|| TurnError::new("a root has no parent to report to"))?;
                    session.send_input(parent, text).await?;
                }
                Action::Finish(result) => turn.finish(result).await?,
                Action::Return(result) => return result,
                Action::Panic(message) => std::panic::resume_unwind(Box::new(message)),
                Action::Hang => std::future::pending().await,
                Action::Step(name, work) => {
                    let work = || {
                        self.steps.lock().push(name.clone());
                        self.follow_inside(work, turn)
                    };
                    turn.step(&name, work).await?;
                }
                Action::SleepDurably(name, time) => turn.sleep(name, time).await?,
                Action::Approve(name) => turn.approve(&name, turn.input()).await?,
                Action::AskInPlace(ask) => turn.ask_in_place(ask).await.map(drop)?,
                Action::Group { name, requests, needed } => {
                    turn.spawn_group(&name, requests).await?.first_ok(needed).await.map(drop)?
                }
                Action::Enter(gate) => permits.push(turn.enter(&gate).await?),
                Action::Emit(activity) => turn.emit(activity)?,
            }
        }
        Ok(turn.input().into())
    }

    fn follow_inside<'a>(&'a self, script: Script, turn: &'a Turn) -> BoxFuture<'a, TurnResult> {
        Box::pin(self.follow(script, turn))
    }
}
