//! From a model's name to its provider, its address and its wire format.

use genai::{
    ModelIden, ServiceTarget,
    adapter::AdapterKind,
    chat::ReasoningEffort,
    resolver::{AuthData, Endpoint},
};
use reqwest::Url;

use super::{ModelRunner, dialect::Dialect};
use crate::{TurnError, text::quote};

/// Names that agent files use for a class of model, and that no provider serves.
const CLASSES: [&str; 7] = ["sonnet", "opus", "haiku", "fable", "opusplan", "default", "inherit"];

pub(super) struct Route {
    /// As the user wrote it. Prices, contexts and gates go by this.
    pub model: String,
    /// As it goes out, without its provider.
    pub name: String,
    pub provider: AdapterKind,
    pub dialect: Dialect,
    /// It goes to the runner's base URL, where any server may be.
    pub is_any_server: bool,
    /// It goes to Ollama only since no provider is known by its name.
    pub is_guess: bool,
    pub target: ServiceTarget,
}

impl ModelRunner {
    pub(super) fn model<'a>(&'a self, named: &'a str) -> Result<&'a str, TurnError> {
        // Claude Code's way to ask for a long context, which is the provider's default by now.
        let plain = named.strip_suffix("[1m]").or(named.strip_suffix("[1M]")).unwrap_or(named);
        let alias = self.aliases.get(&named.to_lowercase()).or(self.aliases.get(&plain.to_lowercase()));
        let is_class = CLASSES.contains(&&*plain.to_lowercase()) || is_copilot_title(plain);
        let unaliased = if is_class { self.default_model.as_deref() } else { Some(plain) };
        alias.map(String::as_str).or(unaliased).ok_or_else(|| {
            TurnError::new(format!(
                "no model is set for `{named}`; give a default model (`--model NAME`) or an alias (`--alias {named}=NAME`)"
            ))
        })
    }

    pub(super) async fn route(&self, model: &str) -> Result<Route, TurnError> {
        let (mut provider, mut name) = provider_of(model)?;
        let own_url = self.provider_urls.get(provider.as_lower_str());
        let own_url = own_url.or(self.provider_urls.get("openai").filter(|_| provider == AdapterKind::OpenAIResp));
        let is_any_server = own_url.is_none() && self.base_url.is_some();
        let is_guess = provider == AdapterKind::Ollama && name == model && own_url.is_none() && !is_any_server;
        if is_any_server {
            provider = AdapterKind::OpenAI;
            // A gateway's own names have this form.
            name = if model.contains("::") { name } else { model };
        }

        let dialect = Dialect::of(provider);
        // genai takes a last word such as `-max` for an effort, and cuts it off. The body has the true name.
        let has_suffix = ReasoningEffort::from_model_name(name).0.is_some();
        let is_in_body = !matches!(dialect, Dialect::Gemini | Dialect::Other);
        let shown = if has_suffix && is_in_body { format!("{name}.") } else { name.into() };
        let namespace = model.split_once("::").filter(|_| name != model && !is_any_server);
        let shown = namespace.map_or(shown.clone(), |(namespace, _)| format!("{namespace}::{shown}"));
        let mut target = self.client.resolve_service_target(ModelIden::new(provider, shown.clone())).await?;

        if let Some(url) = own_url.or(self.base_url.as_ref()) {
            target.endpoint = Endpoint::from_owned(as_folder(url)?);
        }
        if provider == AdapterKind::Ollama {
            // Its own format has no place for a call's id, the model's reasoning or a schema.
            let server = target.endpoint.base_url().trim_end_matches('/').trim_end_matches("/v1");
            target.endpoint = Endpoint::from_owned(format!("{server}/v1/"));
            target.model = ModelIden::new(AdapterKind::OpenAI, shown);
            target.auth = AuthData::from_single("none");
        }
        if let Some(key) = &self.api_key {
            target.auth = AuthData::from_single(key);
        } else if is_any_server && std::env::var_os("OPENAI_API_KEY").is_none() {
            // A local server needs no key.
            target.auth = AuthData::from_single("none");
        }
        Ok(Route { model: model.into(), name: name.into(), provider, dialect, is_any_server, is_guess, target })
    }
}

/// `provider::name`, OpenCode's `provider/name`, or a name that says whose it is.
fn provider_of(model: &str) -> Result<(AdapterKind, &str), TurnError> {
    let by_name = AdapterKind::from_model(model)?;
    if let Some((namespace, name)) = model.split_once("::") {
        let is_known = by_name != AdapterKind::Ollama || namespace == "ollama";
        return Ok((by_name, if is_known { name } else { model }));
    }
    let Some((maker, name)) = model.split_once('/').filter(|(_, name)| !name.contains(':')) else {
        return Ok((by_name, model));
    };
    Ok(match maker {
        "openai" if AdapterKind::from_model(name)? == AdapterKind::OpenAIResp => (AdapterKind::OpenAIResp, name),
        "google" => (AdapterKind::Gemini, name),
        "openrouter" => (AdapterKind::OpenRouter, name),
        "openai" | "anthropic" | "deepseek" | "mistral" | "groq" | "xai" | "ollama" => {
            (AdapterKind::from_lower_str(maker).unwrap_or(by_name), name)
        }
        _ => (by_name, model),
    })
}

/// Such as `Claude Sonnet 4.5` or `GPT-5 (copilot)`, which name an entry of a menu.
fn is_copilot_title(name: &str) -> bool {
    name.ends_with("(copilot)")
        || ["Claude ", "Gemini ", "Grok ", "GPT-"].iter().any(|start| name.starts_with(start)) && name.contains(' ')
}

/// With a `/` at the end of its path, so that more can be joined to that. Its query stays.
fn as_folder(url: &str) -> Result<String, TurnError> {
    let parsed = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = parsed.ok_or_else(|| {
        let start = url.split(['?', '@']).next().filter(|_| !url.contains('@')).unwrap_or_default();
        TurnError::new(format!(
            "the model's address {} is no URL; write one such as http://127.0.0.1:8080/v1",
            quote(start)
        ))
    })?;
    url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
    Ok(url.into())
}
