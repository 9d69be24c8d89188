//! Agents that take and give serde types. A `String` is stored as it is, and any other type as JSON.

use std::{
    any::{TypeId, type_name},
    fmt,
    marker::PhantomData,
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{AgentId, AgentSpec, Child, Ending, Error, Result, Runner, Spawn, StopReason, Text, Turn, TurnError, json};

/// The name of an agent type, with what it takes and gives. A `String` is passed as it is, and any other type as JSON.
///
/// ```
/// # use subagents::*;
/// const SUM: AgentType<Vec<i64>, i64> = AgentType::new("sum");
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<()> {
/// let sum = SUM.runner(async |_turn, numbers| Ok(numbers.iter().sum()));
/// let builder = Runtime::builder().agent(SUM.spec("Adds up a list of numbers"), sum);
/// let session = builder.store(MemoryStore::new()).start().await?.session("demo").await?;
/// let child = session.delegate(SUM.call(&vec![1, 2, 3]).into_spawn()?).await?;
/// assert_eq!(SUM.output(&child)?, 6);
/// # Ok(()) }
/// ```
pub struct AgentType<I, O> {
    name: &'static str,
    types: PhantomData<fn(I) -> O>,
}

impl<I, O> AgentType<I, O> {
    /// The agent type of this name.
    pub const fn new(name: &'static str) -> Self {
        Self { name, types: PhantomData }
    }

    /// The agent type's name.
    pub const fn name(&self) -> &'static str {
        self.name
    }
}

impl<I: 'static, O: 'static> AgentType<I, O> {
    /// A spec whose [result schema](AgentSpec::result_schema) is that of `O`, which a model is then held to.
    #[cfg(feature = "schemas")]
    pub fn spec(&self, description: impl Into<String>) -> AgentSpec
    where
        O: schemars::JsonSchema,
    {
        let spec = AgentSpec::new(self.name, description);
        if is_text::<O>() { spec } else { spec.result_schema(json::schema_of::<O>()) }
    }

    /// A runner that reads the turn's [task](Turn::task) as an `I`. If the task is no `I`, the turn fails, or if an
    /// earlier run has saved something, it is [blocked](crate::QueueReason::Blocked).
    pub fn runner<R, F>(&self, run: R) -> impl Runner + Clone + use<I, O, R, F>
    where
        I: DeserializeOwned,
        O: Serialize,
        R: Fn(Turn, I) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Result<O, TurnError>> + Send + 'static,
    {
        move |turn: Turn| {
            let input = decode(turn.task(), || "the input".into());
            let running = match input {
                Ok(input) => Ok(run(turn, input)),
                Err(error) => Err(Box::pin(async move { turn.refuse_input(error.to_string()).await })),
            };
            async move {
                let output = match running {
                    Ok(running) => running.await?,
                    Err(refusing) => return Err(refusing.await),
                };
                Ok(encode("the output", &output)?)
            }
        }
    }

    /// A request for one child of this type.
    pub fn call(&self, input: &I) -> Call<O>
    where
        I: Serialize,
    {
        let spawn = encode("the input", input).map(|text| Spawn::new(self.name, text));
        Call { spawn, output: PhantomData }
    }

    /// What a child of this type gave.
    ///
    /// # Errors
    /// [`Error::ChildFailed`] unless it completed, [`Error::TypeMismatch`] if its output is no `O`, and
    /// [`Error::Invalid`] if a [lean](crate::Session::lean) session left that out.
    pub fn output(&self, child: &Child) -> Result<O>
    where
        O: DeserializeOwned,
    {
        output_of(child)
    }
}

impl<I, O> Clone for AgentType<I, O> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<I, O> Copy for AgentType<I, O> {}

impl<I, O> fmt::Debug for AgentType<I, O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AgentType").field(&self.name).finish()
    }
}

/// A [`Spawn`] whose child gives an `O`. A plain `Spawn` converts into a `Call<String>`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Call<O> {
    /// An input that could not be written as JSON is reported when the call is made.
    spawn: Result<Spawn>,
    output: PhantomData<fn() -> O>,
}

impl<O> Call<O> {
    /// See [`Spawn::key`]. In a group, a key need only differ from the other keys of that group. The default is the
    /// call's index in the group, from 0.
    pub fn key(self, key: impl AsRef<str>) -> Self {
        self.with(|spawn| spawn.key(key))
    }

    /// See [`Spawn::timeout`].
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|spawn| spawn.timeout(timeout))
    }

    /// Sets anything else, as in `.with(|spawn| spawn.priority(1))`.
    pub fn with(self, change: impl FnOnce(Spawn) -> Spawn) -> Self {
        Self { spawn: self.spawn.map(change), ..self }
    }

    /// The plain request, for a [`Session`](crate::Session).
    ///
    /// # Errors
    /// [`Error::Invalid`] if its input could not be written as JSON.
    pub fn into_spawn(self) -> Result<Spawn> {
        self.spawn
    }
}

impl From<Spawn> for Call<String> {
    fn from(spawn: Spawn) -> Self {
        Self { spawn: Ok(spawn), output: PhantomData }
    }
}

fn is_text<T: 'static>() -> bool {
    TypeId::of::<T>() == TypeId::of::<String>()
}

fn encode<T: Serialize + 'static>(what: &str, value: &T) -> Result<String> {
    let value = serde_json::to_value(value).map_err(|error| Error::invalid(format!("{what} is not JSON: {error}")))?;
    match value {
        Value::String(text) if is_text::<T>() => Ok(text),
        value => {
            json::check_depth(what, &value)?;
            // The fields are sorted, so that a map gives the same input in every run, and its key finds the same child.
            Ok(json::canonical(value))
        }
    }
}

fn decode<T: DeserializeOwned + 'static>(text: &str, what: impl FnOnce() -> String) -> Result<T> {
    let read = if is_text::<T>() { serde_json::from_value(text.into()) } else { serde_json::from_str(text) };
    read.map_err(|error| Error::TypeMismatch {
        what: what(),
        reason: format!("{error}; it must be the JSON of a `{}`, so mend whoever wrote it", type_name::<T>()),
    })
}

pub(super) fn output_of<O: DeserializeOwned + 'static>(child: &Child) -> Result<O> {
    child.check_completed()?;
    match child.ending() {
        Some(ending) => read_output(child.id(), ending),
        None => Err(Error::invalid(format!("the agent {} has had no turn, so it has no output", child.id()))),
    }
}

/// The output of an ending that completed.
pub(super) fn read_output<O: DeserializeOwned + 'static>(child: AgentId, ending: &Ending) -> Result<O> {
    if ending.is_output_left_out() {
        let reason = "a lean session left this child's long output out; read it with `Observer::with_output`";
        return Err(Error::invalid(reason));
    }
    let output = ending.output().unwrap_or_default();
    let what = || format!("the output of the child {child}");
    // The result of `finish` is JSON, so a string comes in quotes.
    if is_text::<O>()
        && ending.stop_reason() == StopReason::Finished
        && let Ok(unquoted) = serde_json::from_str::<Text>(output)
    {
        return decode(&unquoted, what);
    }
    decode(output, what)
}
