//! A model in a tool-calling loop as the child.

mod client;
mod host;
mod steps;
mod transcript;

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;

pub use self::host::HostTool;
use crate::{Error, Result, Runner, Turn, TurnError, TurnResult};

/// Names that agent files use for a class of model, and that no provider serves.
const ALIASES: [&str; 5] = ["sonnet", "opus", "haiku", "fable", "default"];

/// Runs the spec's instructions on its model, with its tool sets and those of the host's tools that it holds.
///
/// Every reply and tool result is journaled, so a resumed attempt repeats no finished call, and a follow-up goes on
/// with the same conversation. The provider follows from the model's name. Its key is read from the environment
/// (`OPENAI_API_KEY`, `ANTHROPIC_API_KEY` and so on) for each request, and is never stored.
///
/// ```
/// # use subagents::ModelRunner;
/// let runner = ModelRunner::new()?.base_url("http://127.0.0.1:8080/v1").default_model("local").alias("opus", "large");
/// # Ok::<(), subagents::Error>(())
/// ```
#[derive(Clone)]
pub struct ModelRunner {
    client: genai::Client,
    base_url: Option<String>,
    default_model: Option<String>,
    aliases: BTreeMap<String, String>,
    prices: BTreeMap<String, (f64, f64)>,
    tools: Vec<HostTool>,
    request_timeout: Duration,
    request_attempts: u32,
}

impl std::fmt::Debug for ModelRunner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ModelRunner").field("default_model", &self.default_model).finish_non_exhaustive()
    }
}

impl ModelRunner {
    /// A runner with no default model and no tools of the host's.
    ///
    /// # Errors
    /// The HTTP client cannot be built.
    pub fn new() -> Result<Self> {
        Ok(Self {
            client: genai::Client::new().map_err(|error| Error::setup(format!("no HTTP client: {error}")))?,
            base_url: None,
            default_model: None,
            aliases: BTreeMap::new(),
            prices: BTreeMap::new(),
            tools: Vec::new(),
            request_timeout: Duration::from_secs(300),
            request_attempts: 5,
        })
    }

    /// Sends every request to this OpenAI-style server, such as `http://127.0.0.1:8080/v1`, whatever the model.
    #[must_use]
    pub fn base_url(self, url: impl AsRef<str>) -> Self {
        Self { base_url: Some(format!("{}/", url.as_ref().trim().trim_end_matches('/'))), ..self }
    }

    /// The model of an agent that names none, and of `sonnet`, `opus`, `haiku` and `fable` where they have no alias.
    #[must_use]
    pub fn default_model(self, model: impl Into<String>) -> Self {
        Self { default_model: Some(model.into()), ..self }
    }

    /// Has a spec that names `alias`, in any letter case, use `model`.
    #[must_use]
    pub fn alias(mut self, alias: &str, model: impl Into<String>) -> Self {
        self.aliases.insert(alias.to_lowercase(), model.into());
        self
    }

    /// What a model costs, in US dollars per million input and output tokens. Other models' calls are unpriced.
    #[must_use]
    pub fn price(mut self, model: impl Into<String>, input: f64, output: f64) -> Self {
        self.prices.insert(model.into(), (input, output));
        self
    }

    /// Offers a tool of the host's to each agent that holds it.
    #[must_use]
    pub fn tool(mut self, tool: HostTool) -> Self {
        self.tools.retain(|other| other.tool.name != tool.tool.name);
        self.tools.push(tool);
        self
    }

    /// The time that one request may take. Default: 5 minutes.
    #[must_use]
    pub fn request_timeout(self, request_timeout: Duration) -> Self {
        Self { request_timeout, ..self }
    }

    /// How often a request is sent that meets a 408, 429, 5xx, timeout or lost connection. Default: 5.
    #[must_use]
    pub fn request_attempts(self, request_attempts: u32) -> Self {
        Self { request_attempts, ..self }
    }

    fn model<'a>(&'a self, turn: &'a Turn) -> Result<&'a str, TurnError> {
        let named = turn.model().unwrap_or("inherit");
        let alias = named.to_lowercase();
        let is_alias = alias == "inherit" || ALIASES.contains(&&*alias);
        let plain = if is_alias { self.default_model.as_deref() } else { Some(named) };
        self.aliases.get(&alias).map(String::as_str).or(plain).ok_or_else(|| {
            TurnError::new(format!(
                "no model is set for `{named}`; give a default model (`--model NAME`) or an alias (`--alias {named}=NAME`)"
            ))
        })
    }
}

#[async_trait]
impl Runner for ModelRunner {
    async fn run(&self, turn: Turn) -> TurnResult {
        let steps = steps::run(self, &turn);
        turn.cancellation().run_until_cancelled(steps).await.unwrap_or_else(|| Err(Error::TurnEnded.into()))
    }
}
