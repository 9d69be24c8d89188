//! A model in a tool-calling loop as the child.

mod calls;
mod client;
mod dialect;
mod failure;
mod files;
mod host;
#[cfg(all(feature = "mcp-client", unix))]
mod mcp;
mod request;
mod route;
mod shorten;
mod steps;
mod transcript;

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;

use self::client::{CachePrice, Price};
pub use self::host::HostTool;
#[cfg(all(feature = "mcp-client", unix))]
pub use self::mcp::McpTools;
use crate::{Error, Result, Runner, Turn, TurnResult};

/// Runs the spec's instructions on its model, with its tool sets and those of the host's tools that it holds.
///
/// Every reply and tool result is journaled, so a resumed attempt repeats no finished call, and a follow-up goes on
/// with the same conversation, shortened if it outgrows the context. The provider follows from the model's name. Its
/// key is read from the environment (`OPENAI_API_KEY`, `ANTHROPIC_API_KEY` and so on) for each request, and is never
/// stored.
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
    provider_urls: BTreeMap<String, String>,
    api_key: Option<String>,
    streams: bool,
    default_model: Option<String>,
    aliases: BTreeMap<String, String>,
    prices: BTreeMap<String, Price>,
    cache_prices: BTreeMap<String, CachePrice>,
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
        Ok(Self {
            client: genai::Client::new().map_err(|error| Error::setup(format!("no HTTP client: {error}")))?,
            base_url: None,
            provider_urls: BTreeMap::new(),
            api_key: None,
            streams: false,
            default_model: None,
            aliases: BTreeMap::new(),
            prices: BTreeMap::new(),
            cache_prices: BTreeMap::new(),
            contexts: BTreeMap::new(),
            tools: Vec::new(),
            request_timeout: Duration::from_secs(300),
            request_attempts: 5,
        })
    }

    /// Sends every request to this OpenAI-style server, such as `http://127.0.0.1:8080/v1`, whatever the model.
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
        let name = provider.to_lowercase().replace("openrouter", "open_router");
        if genai::adapter::AdapterKind::from_lower_str(&name).is_none() {
            let known = "openai, anthropic, gemini, deepseek, mistral, openrouter and ollama";
            return Err(Error::setup(format!("{provider:?} is no provider; among them are {known}")));
        }
        self.provider_urls.insert(name, url.into());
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
        let client = genai::Client::builder().with_reqwest(client).build();
        Ok(Self { client: client.map_err(|error| Error::setup(format!("no HTTP client: {error}")))?, ..self })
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
    pub fn price(mut self, model: impl Into<String>, input: f64, output: f64) -> Self {
        self.prices.insert(model.into(), Price { input, output });
        self
    }

    /// What a [priced](Self::price) model's input costs if it is read from the provider's cache, and if it is written to
    /// it. Default: the price of input, and a quarter more for Anthropic's writes.
    #[must_use]
    pub fn cache_price(mut self, model: impl Into<String>, read: f64, write: f64) -> Self {
        self.cache_prices.insert(model.into(), CachePrice { read, write });
        self
    }

    /// Offers a tool of the host's to each agent that holds it.
    #[must_use]
    pub fn tool(mut self, tool: HostTool) -> Self {
        self.tools.retain(|other| other.tool.name != tool.tool.name);
        self.tools.push(tool);
        self
    }

    /// The time that one request may take, or a stream be silent. Default: 5 minutes.
    #[must_use]
    pub fn request_timeout(self, request_timeout: Duration) -> Self {
        Self { request_timeout, ..self }
    }

    /// How often a request is sent that meets a 408, 429, 5xx, timeout or lost connection. Default: 5.
    #[must_use]
    pub fn request_attempts(self, request_attempts: u32) -> Self {
        Self { request_attempts, ..self }
    }
}

#[async_trait]
impl Runner for ModelRunner {
    async fn run(&self, turn: Turn) -> TurnResult {
        let steps = steps::run(self, &turn);
        turn.cancellation().run_until_cancelled(steps).await.unwrap_or_else(|| Err(Error::TurnEnded.into()))
    }
}
