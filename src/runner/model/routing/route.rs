//! Choosing where a model's requests go, from its name, the runner's settings and the environment.

use std::collections::BTreeMap;

use genai::{
    ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::ReasoningEffort,
    resolver::{AuthData, Endpoint},
};
use reqwest::Url;

use super::{
    super::dialect::Dialect,
    address::{self, OLLAMA_PORT, Variables},
    provider::{self, Certainty, ModelName, no_such_provider},
};
use crate::{TurnError, text::head};

/// Names that agent files use for a class of model, and that no provider serves.
const MODEL_CLASSES: [&str; 7] = ["sonnet", "opus", "haiku", "fable", "opusplan", "default", "inherit"];

/// The settings that decide where requests go. The methods of `ModelRunner` say what each of them means.
#[derive(Clone, Default)]
pub(crate) struct Router {
    pub base_url: Option<String>,
    pub provider_urls: BTreeMap<String, String>,
    pub address_variables: BTreeMap<String, String>,
    pub api_key: Option<String>,
    pub default_model: Option<String>,
    /// The keys are in lower case.
    pub aliases: BTreeMap<String, String>,
}

/// Where one model's requests go, and in what form.
pub(crate) struct ModelRoute {
    /// The model's name as the user wrote it. Prices, contexts and gates go by this name.
    pub model: String,
    /// The name that is sent to the server, without its provider.
    pub name: String,
    /// The model together with its server. A rate or usage limit holds for that pair alone.
    pub service: String,
    pub provider: AdapterKind,
    pub dialect: Dialect,
    /// Whether requests go to the base URL, where any kind of server may be.
    pub is_any_server: bool,
    /// Whether requests go to Ollama only because the name does not say whose model it is.
    pub is_guess: bool,
    /// Whether the server's replies say what they cost.
    pub reports_cost: bool,
    /// Where the server lists its loaded models, if the server is an Ollama.
    pub ollama_status: Option<Url>,
    /// A gateway's token, for a provider that has its key in another header.
    pub bearer: Option<String>,
    pub target: ServiceTarget,
}

/// Where the user sent a model's requests.
enum Destination {
    /// The provider's usual address.
    Usual,
    /// Another address, that speaks the provider's format.
    Moved(Url),
    /// An OpenAI-style server that takes every name.
    AnyServer(Url),
}

impl Router {
    /// The model that a spec's name for one stands for: an alias's, the default for a class, or else the name itself.
    pub fn resolve_alias<'a>(&'a self, named: &'a str) -> Result<&'a str, TurnError> {
        // The suffix is Claude Code's way to ask for a long context, which is the provider's default by now.
        let plain = named.strip_suffix("[1m]").or(named.strip_suffix("[1M]")).unwrap_or(named);
        let alias = self.aliases.get(&named.to_lowercase()).or(self.aliases.get(&plain.to_lowercase()));
        let is_class = MODEL_CLASSES.contains(&&*plain.to_lowercase()) || is_copilot_title(plain);
        let unaliased = if is_class { self.default_model.as_deref() } else { Some(plain) };
        alias.map(String::as_str).or(unaliased).ok_or_else(|| {
            TurnError::new(format!(
                "no model is set for `{named}`; give a default model (`--model NAME`) or an alias (`--alias {named}=NAME`)"
            ))
        })
    }

    /// The value of a variable, from this runner's settings or else from the environment. A blank one counts as not set.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = self.address_variables.get(name).cloned().or_else(|| std::env::var(name).ok())?;
        let value = value.trim();
        (!value.is_empty()).then(|| value.into())
    }

    pub async fn route(
        &self,
        genai: &genai::Client,
        model: &str,
        variables: Variables<'_>,
    ) -> Result<ModelRoute, TurnError> {
        let named = provider::read(model, |provider| self.provider_urls.contains_key(provider.as_lower_str()));
        let destination = self.destination(&named, variables)?;
        let is_any_server = matches!(destination, Destination::AnyServer(_));
        let is_guess = named.certainty == Certainty::Unknown && !is_any_server;
        let namespace = provider::split_namespace(model).map(|(namespace, _)| namespace);
        if is_guess && let Some(namespace) = namespace {
            return Err(TurnError::new(no_such_provider(namespace)));
        }
        let provider = if is_any_server { AdapterKind::OpenAI } else { named.provider };
        // A gateway's own names have the form `maker/name`.
        let name = if is_any_server && namespace.is_none() { model } else { named.name };
        let url = match destination {
            Destination::Moved(url) | Destination::AnyServer(url) => Some(url),
            Destination::Usual if provider == AdapterKind::Ollama => Some(address::parse(provider, "localhost")?),
            Destination::Usual => None,
        };

        let dialect = Dialect::of(provider);
        let adapter = if url.is_some() { adapter_that_can_be_moved(provider, namespace) } else { provider };
        // genai tells some providers' plans apart by the namespace.
        let has_plans = url.is_none() && matches!(provider, AdapterKind::Zai | AdapterKind::Baidu);
        let plan = if has_plans { namespace } else { None };
        let shown = name_for_genai(name, dialect, plan);
        let mut target = genai.resolve_service_target(ModelIden::new(adapter, shown)).await?;

        let takes_bearer = provider == AdapterKind::Anthropic && self.api_key.is_none();
        let bearer = if takes_bearer { variables("ANTHROPIC_AUTH_TOKEN") } else { None };
        let key = self.api_key.clone().or_else(|| address::key(provider::account_of(provider), variables));
        if let Some(key) = key.or(bearer.clone()) {
            target.auth = AuthData::from_single(key);
        } else if url.is_some() {
            // A local server needs no key.
            target.auth = AuthData::from_single("none");
        }
        if let Some(url) = &url {
            target.endpoint = Endpoint::from_owned(url.as_str());
        }

        let ollama_status = match &url {
            Some(url) if provider == AdapterKind::Ollama || url.port() == Some(OLLAMA_PORT) => {
                url.join("../api/ps").ok()
            }
            _ => None,
        };
        let is_openrouter = match &url {
            Some(url) => url.host_str() == Some("openrouter.ai"),
            None => provider == AdapterKind::OpenRouter,
        };
        let server = match &url {
            Some(url) => format!("{}{}", url.origin().ascii_serialization(), url.path()),
            None => provider.as_lower_str().into(),
        };
        Ok(ModelRoute {
            model: model.into(),
            service: format!("{} at {}", head(name, 90), head(&server, 100)),
            name: name.into(),
            provider,
            dialect,
            is_any_server,
            is_guess,
            reports_cost: is_openrouter,
            ollama_status,
            bearer,
            target,
        })
    }

    /// The runner's settings come before the variables, and an address for one provider comes before one for all.
    fn destination(&self, named: &ModelName<'_>, variables: Variables<'_>) -> Result<Destination, TurnError> {
        let account = provider::account_of(named.provider);
        let own_url = self.provider_urls.get(named.provider.as_lower_str());
        if let Some(url) = own_url.or(self.provider_urls.get(account.as_lower_str())) {
            return Ok(Destination::Moved(address::parse(account, url)?));
        }
        // OpenAI's variable is also how people name a server of any kind.
        let is_openai = account == AdapterKind::OpenAI;
        let own_variable = || if is_openai { Ok(None) } else { address::in_variables(account, variables) };
        if named.certainty == Certainty::Stated
            && let Some(url) = own_variable()?
        {
            return Ok(Destination::Moved(url));
        }
        if let Some(url) = &self.base_url {
            return Ok(Destination::AnyServer(address::parse(AdapterKind::OpenAI, url)?));
        }
        // `name:tag` is how Ollama names a model. A gateway's names have their maker in front.
        let is_ollamas = named.name.contains(':') && !named.name.contains('/');
        if (named.certainty == Certainty::Implied || is_ollamas)
            && let Some(url) = own_variable()?
        {
            return Ok(Destination::Moved(url));
        }
        if (is_openai || named.certainty != Certainty::Stated)
            && let Some(url) = address::in_variables(AdapterKind::OpenAI, variables)?
        {
            let wants_responses = named.certainty == Certainty::Stated && named.provider == AdapterKind::OpenAIResp;
            return Ok(if wants_responses { Destination::Moved(url) } else { Destination::AnyServer(url) });
        }
        match own_variable()? {
            Some(url) => Ok(Destination::Moved(url)),
            None => Ok(Destination::Usual),
        }
    }
}

/// genai's adapters for Z.ai and Baidu ignore the address that they are given. Ollama's own format has no place for a
/// call's id, the model's reasoning or a schema.
fn adapter_that_can_be_moved(provider: AdapterKind, namespace: Option<&str>) -> AdapterKind {
    match provider {
        AdapterKind::Baidu if namespace == Some("baidu-coding-anthropic") => AdapterKind::Anthropic,
        AdapterKind::Baidu | AdapterKind::Zai | AdapterKind::Ollama => AdapterKind::OpenAI,
        other => other,
    }
}

/// genai takes a last word such as `-max` for an effort, and cuts it off. A dot at the end prevents that, and is added
/// only where the request's body carries the true name.
fn name_for_genai(name: &str, dialect: Dialect, namespace: Option<&str>) -> String {
    let has_suffix = ReasoningEffort::from_model_name(name).0.is_some();
    let is_in_body = !matches!(dialect, Dialect::Gemini | Dialect::Other);
    let end = if has_suffix && is_in_body { "." } else { "" };
    match namespace {
        Some(namespace) => format!("{namespace}::{name}{end}"),
        None => format!("{name}{end}"),
    }
}

/// Whether a name is that of an entry in Copilot's menu, such as `Claude Sonnet 4.5` or `GPT-5 (copilot)`.
fn is_copilot_title(name: &str) -> bool {
    let starts_like_a_title = ["Claude ", "Gemini ", "Grok ", "GPT-"].iter().any(|start| name.starts_with(start));
    name.ends_with("(copilot)") || (starts_like_a_title && name.contains(' '))
}

/// These only work routes out. They send nothing.
#[cfg(test)]
mod tests {
    use crate::runner::ModelRunner;

    const OLLAMA: &str = "http://localhost:11434/v1/";

    /// The address and the name that goes out, or the error.
    async fn sent(runner: &ModelRunner, model: &str, variables: &[(&str, &str)]) -> String {
        let variable = |name: &str| variables.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string());
        match runner.settings.router.route(&runner.settings.genai, model, &variable).await {
            Ok(route) => format!("{} {}", route.target.endpoint.base_url(), route.name),
            Err(error) => error.to_string(),
        }
    }

    #[tokio::test]
    async fn a_name_that_could_be_a_local_models_stays_on_this_machine() {
        let runner = ModelRunner::new().unwrap();
        let keys = [("DEEPSEEK_API_KEY", "key"), ("ZAI_BASE_URL", "http://zai"), ("OPENAI_API_KEY", "key")];
        let names = "deepseek-r1:8b deepseek-r1 deepseek-coder deepseek-v4-pro glm4 glm-4.6 command-r kimi-k2 minimax-m2 \
            gpt-oss gpt-oss:20b gpt2 gpt-j gpt4all gpt-4o:latest claude-x:7b o1lama grok-1 my-fireworks codex \
            openai/gpt-oss-20b google/gemma-3 deepseek/r1:8b hf.co/unsloth/glm-4 mistral mistral-small";
        for name in names.split_whitespace() {
            assert_eq!(sent(&runner, name, &keys).await, format!("{OLLAMA} {name}"));
        }
        assert!(sent(&runner, "olama::x", &keys).await.contains("is no provider"));
    }

    #[tokio::test]
    async fn a_name_that_says_whose_it_is_goes_there() {
        let runner = ModelRunner::new().unwrap();
        for (model, expected) in [
            ("gpt-5", "https://api.openai.com/v1/ gpt-5"),
            ("o3", "https://api.openai.com/v1/ o3"),
            ("ft:gpt-4o:org::1", "https://api.openai.com/v1/ ft:gpt-4o:org::1"),
            ("openai/gpt-4o", "https://api.openai.com/v1/ gpt-4o"),
            ("claude-sonnet-4-5", "https://api.anthropic.com/v1/ claude-sonnet-4-5"),
            ("google/gemini-3-pro", "https://generativelanguage.googleapis.com/v1beta/ gemini-3-pro"),
            ("deepseek-chat", "https://api.deepseek.com/v1/ deepseek-chat"),
            ("deepseek::deepseek-r1:8b", "https://api.deepseek.com/v1/ deepseek-r1:8b"),
            ("openrouter::qwen/qwen3:free", "https://openrouter.ai/api/v1/ qwen/qwen3:free"),
        ] {
            assert_eq!(sent(&runner, model, &[]).await, expected);
        }
    }

    #[tokio::test]
    async fn each_providers_variable_is_honoured() {
        let runner = ModelRunner::new().unwrap();
        for (model, variable, value, expected) in [
            ("claude-x", "ANTHROPIC_BASE_URL", "http://gate/a", "http://gate/a/v1/"),
            ("claude-x", "ANTHROPIC_BASE_URL", "http://gate/v1", "http://gate/v1/"),
            ("gemini-x", "GOOGLE_GEMINI_BASE_URL", "http://gate", "http://gate/v1beta/"),
            ("groq::x", "GROQ_BASE_URL", "http://gate", "http://gate/openai/v1/"),
            ("gpt-5", "OPENAI_API_BASE", "http://gate/v1", "http://gate/v1/"),
            ("deepseek-chat", "DEEPSEEK_BASE_URL", "http://gate", "http://gate/"),
            ("openrouter/a/b", "OPENROUTER_BASE_URL", "http://gate/v1", "http://gate/v1/"),
            ("x", "OLLAMA_HOST", "box", "http://box:11434/v1/"),
            ("x", "OLLAMA_HOST", "box:81", "http://box:81/v1/"),
            ("x", "OLLAMA_HOST", ":81", "http://127.0.0.1:81/v1/"),
            ("x", "OLLAMA_HOST", "0.0.0.0", "http://127.0.0.1:11434/v1/"),
            ("x", "OLLAMA_HOST", "\"http://0.0.0.0:81/\"", "http://127.0.0.1:81/v1/"),
            ("x", "OLLAMA_HOST", "::1", "http://[::1]:11434/v1/"),
            ("x", "OLLAMA_HOST", "[::]:81", "http://[::1]:81/v1/"),
            ("x", "OLLAMA_HOST", "https://box/llm/v1", "https://box/llm/v1/"),
            ("x", "OLLAMA_HOST", "box:port", "OLLAMA_HOST:"),
            ("claude-x", "ANTHROPIC_BASE_URL", "gate", "ANTHROPIC_BASE_URL:"),
        ] {
            let sent = sent(&runner, model, &[(variable, value)]).await;
            assert_eq!(sent.split(' ').next(), Some(expected), "{variable}={value}");
        }
    }

    #[tokio::test]
    async fn the_closest_word_on_an_address_wins() {
        let plain = ModelRunner::new().unwrap();
        let based = plain.clone().base_url("http://base");
        let moved = based.clone().provider_url("zai", "http://zai").unwrap();
        let both = moved.clone().provider_url("ollama", "box").unwrap();
        let variables = [("OPENAI_BASE_URL", "http://any"), ("ANTHROPIC_BASE_URL", "http://gate")];
        for (runner, model, expected) in [
            (&plain, "ollama::x", "http://localhost:11434/v1/ x"),
            (&plain, "ollama/x", "http://localhost:11434/v1/ x"),
            (&plain, "x", "http://any/ x"),
            (&plain, "openai::x", "http://any/ x"),
            (&plain, "google/gemini-x", "http://any/ google/gemini-x"),
            (&plain, "claude-x", "http://gate/v1/ claude-x"),
            (&based, "claude-x", "http://base/ claude-x"),
            (&based, "anthropic::claude-x", "http://gate/v1/ claude-x"),
            (&based, "gemini::x", "http://base/ x"),
            (&moved, "glm-4.6", "http://zai/ glm-4.6"),
            (&both, "glm-4.6", "http://box:11434/v1/ glm-4.6"),
        ] {
            assert_eq!(sent(runner, model, &variables).await, expected, "{model}");
        }
    }
}
