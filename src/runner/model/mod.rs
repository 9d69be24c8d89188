//! A model in a tool-calling loop as the child.
//!
//! `steps` is the loop, and `transcript` is all that the loop remembers. For each step, `context` makes the
//! conversation fit, `client` sends it to the server that `routing` found, in that server's `dialect`, and `tools` runs
//! the calls in the `reply`.

mod client;
mod context;
mod dialect;
mod reply;
mod routing;
mod settings;
mod steps;
mod tools;
mod transcript;

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;

pub use self::tools::HostTool;
#[cfg(all(feature = "mcp-client", unix))]
pub use self::tools::McpTools;
use self::{
    routing::{address, provider, route::Router},
    settings::ModelSettings,
};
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
    settings: ModelSettings,
}

impl std::fmt::Debug for ModelRunner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ModelRunner")
            .field("default_model", &self.settings.router.default_model)
            .finish_non_exhaustive()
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
        let settings = ModelSettings {
            genai: genai_client(&http)?,
            http,
            router: Router::default(),
            streams: false,
            prices: Prices::new(),
            contexts: BTreeMap::new(),
            tools: Vec::new(),
            request_timeout: Duration::from_secs(3600),
            request_attempts: 5,
        };
        Ok(Self { settings })
    }

    /// Sends every request to this OpenAI-style server, such as `http://127.0.0.1:8080/v1`, whatever the model.
    /// The exceptions are a provider with a [URL of its own](Self::provider_url), and a model named `provider::name`
    /// whose provider's address is in a variable.
    #[must_use]
    pub fn base_url(mut self, url: impl AsRef<str>) -> Self {
        self.settings.router.base_url = Some(url.as_ref().into());
        self
    }

    /// Sends one provider's requests to this address, in its own format, and not to the [base URL](Self::base_url).
    /// `provider` is as in a model's name: `anthropic`, `openai`, `gemini`, `deepseek`, `ollama` and so on.
    ///
    /// # Errors
    /// No provider has that name.
    pub fn provider_url(mut self, provider: &str, url: impl Into<String>) -> Result<Self> {
        let known = provider::called(provider).ok_or_else(|| Error::setup(provider::no_such_provider(provider)))?;
        self.settings.router.provider_urls.insert(known.as_lower_str().into(), url.into());
        Ok(self)
    }

    /// The variables of this process that say where a provider's server is, such as `OLLAMA_HOST`, with their values.
    pub fn address_variables_of_this_process() -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        for (name, value) in std::env::vars_os() {
            if let Some(name) = name.to_str()
                && let Some(value) = value.to_str()
                && address::is_address_variable(name)
            {
                variables.insert(name.into(), value.into());
            }
        }
        variables
    }

    /// Routes requests as if the environment had these [address variables](Self::address_variables_of_this_process).
    /// Any other variable is ignored. Use this to reach the same servers as an earlier process did.
    #[must_use]
    pub fn address_variables(mut self, mut variables: BTreeMap<String, String>) -> Self {
        variables.retain(|name, _| address::is_address_variable(name));
        self.settings.router.address_variables = variables;
        self
    }

    /// The key of all this runner's requests, in place of the environment's. It is never stored.
    #[must_use]
    pub fn api_key(mut self, key: impl Into<String>) -> Self {
        self.settings.router.api_key = Some(key.into());
        self
    }

    /// Sends its requests with your client of reqwest 0.13, for a proxy, a certificate or more headers.
    ///
    /// # Errors
    /// The client cannot be used.
    pub fn http_client(mut self, client: reqwest::Client) -> Result<Self> {
        self.settings.genai = genai_client(&client)?;
        self.settings.http = client;
        Ok(self)
    }

    /// Asks for streams, and [emits](Turn::emit) their text as it arrives.
    #[must_use]
    pub fn stream(mut self) -> Self {
        self.settings.streams = true;
        self
    }

    /// The tokens of a model's context. A conversation is then shortened before it is refused, and not after.
    #[must_use]
    pub fn context(mut self, model: impl Into<String>, tokens: u64) -> Self {
        self.settings.contexts.insert(model.into(), tokens);
        self
    }

    /// The model of an agent that names none, and of `sonnet`, `opus`, `haiku` and `fable` where they have no alias.
    #[must_use]
    pub fn default_model(mut self, model: impl Into<String>) -> Self {
        self.settings.router.default_model = Some(model.into());
        self
    }

    /// Makes `alias`, in any letter case, stand for `model` in specs.
    #[must_use]
    pub fn alias(mut self, alias: &str, model: impl Into<String>) -> Self {
        self.settings.router.aliases.insert(alias.to_lowercase(), model.into());
        self
    }

    /// What models cost. A call of any other model is unpriced. If the prices are [required](Prices::required) and the
    /// tree has a budget in dollars, the runner makes no such call.
    #[must_use]
    pub fn prices(mut self, prices: Prices) -> Self {
        self.settings.prices = prices;
        self
    }

    /// The model that an agent of this spec would call as a root's child, if those calls would have no known cost.
    pub async fn unpriced_model(&self, spec: &AgentSpec) -> Option<String> {
        let ModelSettings { router, genai, prices, .. } = &self.settings;
        let model = router.resolve_alias(spec.get_model().unwrap_or("inherit")).ok()?;
        let route = router.route(genai, model, &|name| router.variable(name)).await.ok()?;
        let is_unpriced = !route.reports_cost && !prices.has(model);
        is_unpriced.then_some(route.model)
    }

    /// Offers a tool of the host's to each agent that holds it.
    #[must_use]
    pub fn tool(mut self, tool: HostTool) -> Self {
        self.settings.tools.retain(|other| other.name() != tool.name());
        self.settings.tools.push(tool);
        self
    }

    /// The time that one request may take, or a stream be silent. Default: an hour, so that the turn's deadline
    /// comes first, and a slow reply is not paid for twice.
    #[must_use]
    pub fn request_timeout(mut self, request_timeout: Duration) -> Self {
        self.settings.request_timeout = request_timeout;
        self
    }

    /// How often a request is sent that meets a 408, 5xx, timeout or lost connection. Default: 5. A 429 is not
    /// counted: the turn waits until the limit has lifted.
    #[must_use]
    pub fn request_attempts(mut self, request_attempts: u32) -> Self {
        self.settings.request_attempts = request_attempts;
        self
    }
}

fn genai_client(http: &reqwest::Client) -> Result<genai::Client> {
    genai::Client::builder().with_reqwest(http.clone()).build().map_err(no_client)
}

fn no_client(error: impl std::fmt::Display) -> Error {
    Error::setup(format!("no HTTP client: {error}"))
}

#[async_trait]
impl Runner for ModelRunner {
    async fn run(&self, turn: Turn) -> TurnResult {
        let steps = steps::run(&self.settings, &turn);
        turn.cancellation().run_until_cancelled(steps).await.unwrap_or_else(|| Err(Error::TurnEnded.into()))
    }
}
