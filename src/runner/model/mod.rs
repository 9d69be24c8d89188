//! A model in a tool-calling loop as the child.

mod address;
mod calls;
mod client;
mod cut_input;
mod dialect;
mod failure;
mod files;
mod host;
#[cfg(all(feature = "mcp-client", unix))]
pub(crate) mod mcp;
mod provider;
mod request;
mod route;
mod shorten;
mod steps;
mod transcript;

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;

pub use self::host::HostTool;
#[cfg(all(feature = "mcp-client", unix))]
pub use self::mcp::McpTools;
use crate::{AgentSpec, Error, Prices, Result, Runner, Turn, TurnResult};

/// Runs the spec's instructions on its model, with its tool sets and those of the host's tools that it holds.
///
/// Every reply and tool result is journaled, so a resumed attempt repeats no finished call, and a follow-up goes on
/// with the same conversation, shortened if it outgrows the context. The provider follows from the model's name, and
/// a name that could be a local model's goes to Ollama. A provider's address and key are read from its usual variables
/// (`OLLAMA_HOST`, `ANTHROPIC_BASE_URL`, `OPENAI_API_KEY` and so on), and are never stored.
///
/// ```
/// # use subagents::ModelRunner;
/// let runner = ModelRunner::new()?.base_url("http://127.0.0.1:8080/v1").default_model("local").alias("opus", "large");
/// # Ok::<(), subagents::Error>(())
/// ```
#[derive(Clone)]
pub struct ModelRunner {
    client: genai::Client,
    /// The one inside `client`.
    http: reqwest::Client,
    base_url: Option<String>,
    provider_urls: BTreeMap<String, String>,
    api_key: Option<String>,
    streams: bool,
    default_model: Option<String>,
    aliases: BTreeMap<String, String>,
    prices: Prices,
    contexts: BTreeMap<String, u64>,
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
        let http = genai::WebConfig::default().apply_to_builder(reqwest::Client::builder());
        let http = http.build().map_err(no_client)?;
        Ok(Self {
            client: genai::Client::builder().with_reqwest(http.clone()).build().map_err(no_client)?,
            http,
            base_url: None,
            provider_urls: BTreeMap::new(),
            api_key: None,
            streams: false,
            default_model: None,
            aliases: BTreeMap::new(),
            prices: Prices::new(),
            contexts: BTreeMap::new(),
            tools: Vec::new(),
            request_timeout: Duration::from_secs(3600),
            request_attempts: 5,
        })
    }

    /// Sends every request to this OpenAI-style server, such as `http://127.0.0.1:8080/v1`, whatever the model.
    /// The exceptions are a provider with a [URL of its own](Self::provider_url), and a model named `provider::name`
    /// whose provider's address is in a variable.
    #[must_use]
    pub fn base_url(self, url: impl AsRef<str>) -> Self {
        Self { base_url: Some(url.as_ref().into()), ..self }
    }

    /// Sends one provider's requests to this address, in its own format, and not to the [base URL](Self::base_url).
    /// `provider` is as in a model's name: `anthropic`, `openai`, `gemini`, `deepseek`, `ollama` and so on.
    ///
    /// # Errors
    /// No provider has that name.
    pub fn provider_url(mut self, provider: &str, url: impl Into<String>) -> Result<Self> {
        let known = provider::called(provider).ok_or_else(|| Error::setup(route::no_such_provider(provider)))?;
        self.provider_urls.insert(known.as_lower_str().into(), url.into());
        Ok(self)
    }

    /// The key of all this runner's requests, in place of the environment's. It is never stored.
    #[must_use]
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Sends its requests with your client of reqwest 0.13, for a proxy, a certificate or more headers.
    ///
    /// # Errors
    /// The client cannot be used.
    pub fn http_client(self, client: reqwest::Client) -> Result<Self> {
        let http = client.clone();
        Ok(Self { client: genai::Client::builder().with_reqwest(client).build().map_err(no_client)?, http, ..self })
    }

    /// Asks for streams, and [emits](Turn::emit) their text as it arrives.
    #[must_use]
    pub fn stream(self) -> Self {
        Self { streams: true, ..self }
    }

    /// The tokens of a model's context. A conversation is then shortened before it is refused, and not after.
    #[must_use]
    pub fn context(mut self, model: impl Into<String>, tokens: u64) -> Self {
        self.contexts.insert(model.into(), tokens);
        self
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
    pub fn price(self, model: impl Into<String>, input: f64, output: f64) -> Self {
        Self { prices: self.prices.price(&model.into(), input, output), ..self }
    }

    /// What a [priced](Self::price) model's input costs if it is read from the provider's cache, and if it is written to
    /// it. Default: the price of input, and a quarter more for Claude's writes.
    #[must_use]
    pub fn cache_price(self, model: impl Into<String>, read: f64, write: f64) -> Self {
        Self { prices: self.prices.cache_price(&model.into(), read, Some(write)), ..self }
    }

    /// Replaces all its prices. If they are [required](Prices::required), it makes no call that it cannot price under a
    /// budget in dollars.
    #[must_use]
    pub fn prices(self, prices: Prices) -> Self {
        Self { prices, ..self }
    }

    /// The model that an agent of this spec would call as a root's child, if those calls would have no known cost.
    pub async fn unpriced_model(&self, spec: &AgentSpec) -> Option<String> {
        let model = self.model(spec.get_model().unwrap_or("inherit")).ok()?;
        let route = self.route(model, &address::of_this_process).await.ok()?;
        (!route.reports_cost && !self.prices.has(model)).then_some(route.model)
    }

    /// Offers a tool of the host's to each agent that holds it.
    #[must_use]
    pub fn tool(mut self, tool: HostTool) -> Self {
        self.tools.retain(|other| other.tool.name != tool.tool.name);
        self.tools.push(tool);
        self
    }

    /// The time that one request may take, or a stream be silent. Default: an hour, so that the turn's deadline
    /// comes first, and a slow reply is not paid for twice.
    #[must_use]
    pub fn request_timeout(self, request_timeout: Duration) -> Self {
        Self { request_timeout, ..self }
    }

    /// How often a request is sent that meets a 408, 5xx, timeout or lost connection. Default: 5. A 429 is not
    /// counted: the turn waits until the limit has lifted.
    #[must_use]
    pub fn request_attempts(self, request_attempts: u32) -> Self {
        Self { request_attempts, ..self }
    }
}

fn no_client(error: impl std::fmt::Display) -> Error {
    Error::setup(format!("no HTTP client: {error}"))
}

#[async_trait]
impl Runner for ModelRunner {
    async fn run(&self, turn: Turn) -> TurnResult {
        let steps = steps::run(self, &turn);
        turn.cancellation().run_until_cancelled(steps).await.unwrap_or_else(|| Err(Error::TurnEnded.into()))
    }
}
