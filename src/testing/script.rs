//! A runner that does as it is told.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Activity, Ask, Error, Runner, Spawn, Turn, TurnError, TurnResult, Usage, Wait};

#[derive(Clone, Debug)]
enum Instruction {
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

/// What one run does. Unless an instruction ends the run, the run returns its input.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Script(Vec<Instruction>);

impl Script {
    /// A script that does nothing.
    pub fn new() -> Self {
        Self::default()
    }

    fn then(mut self, instruction: Instruction) -> Self {
        self.0.push(instruction);
        self
    }

    /// Sleeps on tokio's clock, and returns early if the turn is cancelled.
    pub fn sleep(self, time: Duration) -> Self {
        self.then(Instruction::Sleep(time))
    }

    /// Says something.
    pub fn say(self, text: impl Into<String>) -> Self {
        self.then(Instruction::Say(text.into()))
    }

    /// Checks the budget and records usage, as a model call would.
    pub fn usage(self, usage: Usage) -> Self {
        self.then(Instruction::Use(usage))
    }

    /// Spawns a child.
    pub fn spawn(self, request: Spawn) -> Self {
        self.then(Instruction::Spawn(request))
    }

    /// Waits for children.
    pub fn wait(self, wait: Wait) -> Self {
        self.then(Instruction::Wait(wait))
    }

    /// Sends a message to the parent.
    pub fn report(self, text: impl Into<String>) -> Self {
        self.then(Instruction::Report(text.into()))
    }

    /// Does `work` as a saved [step](Turn::step), and logs `name` in [`ScriptedRunner::steps`] when it begins.
    pub fn step(self, name: impl Into<String>, work: Script) -> Self {
        self.then(Instruction::Step(name.into(), work))
    }

    /// [Sleeps](Turn::sleep) with no actor. The script is then run again from the top.
    pub fn sleep_durably(self, name: impl Into<String>, time: Duration) -> Self {
        self.then(Instruction::SleepDurably(name.into(), time))
    }

    /// Has a person [approve](Turn::approve) its input. The script is then run again from the top.
    pub fn approve(self, name: impl Into<String>) -> Self {
        self.then(Instruction::Approve(name.into()))
    }

    /// [Asks in place](Turn::ask_in_place).
    pub fn ask_in_place(self, ask: Ask) -> Self {
        self.then(Instruction::AskInPlace(ask))
    }

    /// Spawns a [group](Turn::spawn_group), and waits until `needed` of it have succeeded.
    pub fn group(self, name: impl Into<String>, requests: impl IntoIterator<Item = Spawn>, needed: usize) -> Self {
        self.then(Instruction::Group { name: name.into(), requests: requests.into_iter().collect(), needed })
    }

    /// [Enters](Turn::enter) a gate, and keeps the permit to the end of this script.
    pub fn enter(self, gate: impl Into<String>) -> Self {
        self.then(Instruction::Enter(gate.into()))
    }

    /// [Emits](Turn::emit) a piece of activity.
    pub fn emit(self, activity: impl Into<Activity>) -> Self {
        self.then(Instruction::Emit(activity.into()))
    }

    /// Calls `finish`.
    pub fn finish(self, result: Value) -> Self {
        self.then(Instruction::Finish(result))
    }

    /// Returns this output.
    pub fn reply(self, output: impl Into<String>) -> Self {
        self.then(Instruction::Return(Ok(output.into())))
    }

    /// Returns an error with this text.
    pub fn fail(self, error: &str) -> Self {
        self.fail_with(TurnError::new(error))
    }

    /// Returns this error.
    pub fn fail_with(self, error: TurnError) -> Self {
        self.then(Instruction::Return(Err(error)))
    }

    /// Panics, without the panic hook's noise.
    pub fn panic(self, message: impl Into<String>) -> Self {
        self.then(Instruction::Panic(message.into()))
    }

    /// Never returns, and ignores its cancellation token.
    pub fn hang(self) -> Self {
        self.then(Instruction::Hang)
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

    /// The script for exactly this input. A second script for the same input is for the second run on that input, and
    /// so on. The last script repeats.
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

    /// Logs a run on this input, and chooses its script.
    fn begin_run(&self, input: &str) -> &Script {
        let mut runs = self.runs.lock();
        let script = match self.scripts.get(input) {
            Some(scripts) => {
                let earlier_runs = runs.iter().filter(|earlier| *earlier == input).count();
                scripts.get(earlier_runs).or(scripts.last())
            }
            None => None,
        };
        runs.push(input.into());
        script.unwrap_or(&self.otherwise)
    }
}

#[async_trait]
impl Runner for ScriptedRunner {
    async fn run(&self, turn: Turn) -> TurnResult {
        let script = self.begin_run(turn.input()).clone();
        self.follow(script, &turn).await
    }
}

impl ScriptedRunner {
    async fn follow(&self, script: Script, turn: &Turn) -> TurnResult {
        let session = turn.session();
        let mut permits = Vec::new();
        for instruction in script.0 {
            match instruction {
                Instruction::Sleep(time) => {
                    let slept = turn.cancellation().run_until_cancelled(tokio::time::sleep(time)).await;
                    if slept.is_none() {
                        return Err(Error::TurnEnded.into());
                    }
                }
                Instruction::Say(text) => turn.say(text).await?,
                Instruction::Use(usage) => {
                    turn.check_budget().await?;
                    turn.record_usage(usage).await?;
                }
                Instruction::Spawn(request) => {
                    session.spawn(request).await?;
                }
                Instruction::Wait(wait) => {
                    session.wait(wait).await?;
                }
                Instruction::Report(text) => {
                    let parent = session.parent().ok_or_else(|| TurnError::new("a root has no parent to report to"))?;
                    session.send_input(parent, text).await?;
                }
                Instruction::Finish(result) => turn.finish(result).await?,
                Instruction::Return(result) => return result,
                Instruction::Panic(message) => std::panic::resume_unwind(Box::new(message)),
                Instruction::Hang => std::future::pending().await,
                Instruction::Step(name, work) => {
                    let work = || {
                        self.steps.lock().push(name.clone());
                        self.follow_boxed(work, turn)
                    };
                    turn.step(&name, work).await?;
                }
                Instruction::SleepDurably(name, time) => turn.sleep(name, time).await?,
                Instruction::Approve(name) => turn.approve(&name, turn.input()).await?,
                Instruction::AskInPlace(ask) => {
                    turn.ask_in_place(ask).await?;
                }
                Instruction::Group { name, requests, needed } => {
                    let group = turn.spawn_group(&name, requests).await?;
                    group.first_ok(needed).await?;
                }
                Instruction::Enter(gate) => permits.push(turn.enter(&gate).await?),
                Instruction::Emit(activity) => turn.emit(activity)?,
            }
        }
        Ok(turn.input().into())
    }

    /// A step follows a script inside a script, and an async function can call itself only through a box.
    fn follow_boxed<'a>(&'a self, script: Script, turn: &'a Turn) -> BoxFuture<'a, TurnResult> {
        Box::pin(self.follow(script, turn))
    }
}
