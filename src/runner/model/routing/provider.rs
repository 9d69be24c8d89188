//! Which provider a model's name stands for. It is our own table, since genai sends the names of open models to
//! their makers' servers.

use genai::adapter::AdapterKind;

use crate::text::quote;

/// The starts of the names of models that only their maker serves.
const CLOSED_MODELS: [(&str, AdapterKind); 14] = [
    ("claude-", AdapterKind::Anthropic),
    ("gemini-", AdapterKind::Gemini),
    ("chatgpt-", AdapterKind::OpenAI),
    ("codex-mini", AdapterKind::OpenAI),
    ("o1-", AdapterKind::OpenAI),
    ("o3-", AdapterKind::OpenAI),
    ("o4-", AdapterKind::OpenAI),
    ("grok-3", AdapterKind::Xai),
    ("grok-4", AdapterKind::Xai),
    ("grok-5", AdapterKind::Xai),
    ("grok-code", AdapterKind::Xai),
    ("deepseek-chat-", AdapterKind::DeepSeek),
    ("deepseek-reasoner-", AdapterKind::DeepSeek),
    ("moonshot-v", AdapterKind::Moonshot),
];

/// The starts of the names of models that their maker serves, and that people also run themselves.
const OPEN_MODELS: [(&str, AdapterKind); 10] = [
    ("deepseek-v4", AdapterKind::DeepSeek),
    ("glm-", AdapterKind::Zai),
    ("kimi-", AdapterKind::Kimi),
    ("minimax-", AdapterKind::MiniMax),
    ("mimo-", AdapterKind::Mimo),
    ("command-", AdapterKind::Cohere),
    ("mistral-", AdapterKind::Mistral),
    ("magistral-", AdapterKind::Mistral),
    ("grok-", AdapterKind::Xai),
    ("omlx-", AdapterKind::Omlx),
];

/// What a model's name says.
#[derive(Debug, PartialEq)]
pub(crate) struct ModelName<'a> {
    pub provider: AdapterKind,
    /// The name without its provider.
    pub name: &'a str,
    pub certainty: Certainty,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Certainty {
    /// The user wrote the provider, in a form that no gateway takes for a name of its own.
    Stated,
    /// The name is the provider's, but a gateway may serve it too.
    Implied,
    /// The name could be anybody's, so it is taken for a model on this machine.
    Unknown,
}

/// The provider that goes by this name, in any letter case.
pub(crate) fn called(name: &str) -> Option<AdapterKind> {
    match &*name.to_lowercase() {
        "openrouter" => Some(AdapterKind::OpenRouter),
        "google" => Some(AdapterKind::Gemini),
        "zai_coding" => Some(AdapterKind::Zai),
        "baidu-coding-openai" | "baidu-coding-anthropic" => Some(AdapterKind::Baidu),
        other => AdapterKind::from_lower_str(other),
    }
}

/// The provider whose address and key another of its wire formats shares.
pub(crate) fn account_of(provider: AdapterKind) -> AdapterKind {
    match provider {
        AdapterKind::OpenAIResp => AdapterKind::OpenAI,
        AdapterKind::GeminiIx => AdapterKind::Gemini,
        other => other,
    }
}

/// Reads `provider::name`, OpenCode's `provider/name`, or a name alone. `has_url` says whether the user gave a provider
/// an address.
pub(crate) fn read(model: &str, has_url: impl Fn(AdapterKind) -> bool) -> ModelName<'_> {
    let unknown = ModelName { provider: AdapterKind::Ollama, name: model, certainty: Certainty::Unknown };
    if let Some((provider, name)) = split_namespace(model) {
        return called(provider).map_or(unknown, |provider| ModelName { provider, name, certainty: Certainty::Stated });
    }
    if let Some((maker, name)) = model.split_once('/') {
        return with_maker(maker, name).unwrap_or(unknown);
    }
    match maker_of(model, has_url) {
        Some(maker) => ModelName { provider: format_for(maker, model), name: model, certainty: Certainty::Implied },
        None => unknown,
    }
}

/// The two parts of `provider::name`. The name of a model that was tuned at OpenAI can have `::` in it too.
pub(crate) fn split_namespace(model: &str) -> Option<(&str, &str)> {
    model.split_once("::").filter(|(namespace, _)| !namespace.contains(':'))
}

/// Reads `maker/name`. Returns `None` if that may be a local model, since Ollama and Hugging Face write `owner/name`
/// too.
fn with_maker<'a>(maker: &str, name: &'a str) -> Option<ModelName<'a>> {
    let provider = match maker {
        "ollama" => return Some(ModelName { provider: AdapterKind::Ollama, name, certainty: Certainty::Stated }),
        "openrouter" => AdapterKind::OpenRouter,
        _ if has_tag(name) => return None,
        "openai" if name.starts_with("gpt-oss") => return None,
        "google" if !name.starts_with("gemini") => return None,
        "openai" | "google" | "anthropic" | "deepseek" | "mistral" | "groq" | "xai" | "zai" => called(maker)?,
        _ => return None,
    };
    Some(ModelName { provider: format_for(provider, name), name, certainty: Certainty::Implied })
}

/// The provider that a name alone implies. An open model goes to its maker only if the user gave the maker an address,
/// and gave Ollama none.
fn maker_of(name: &str, has_url: impl Fn(AdapterKind) -> bool) -> Option<AdapterKind> {
    if has_tag(name) {
        return None;
    }
    let version = name.strip_prefix("gpt-").unwrap_or_default();
    if version.starts_with(|c| matches!(c, '3'..='9')) || name.starts_with("ft:") {
        return Some(AdapterKind::OpenAI);
    }
    // The name gets a dash at its end, so that `o1-` fits `o1` and not `o1lama`.
    let words = format!("{}-", name.to_lowercase());
    let find = |table: &[(&str, AdapterKind)]| {
        table.iter().find(|(start, _)| words.starts_with(start)).map(|&(_, maker)| maker)
    };
    if let Some(maker) = find(&CLOSED_MODELS) {
        return Some(maker);
    }
    let maker = find(&OPEN_MODELS)?;
    let is_meant = maker == AdapterKind::Omlx || (has_url(maker) && !has_url(AdapterKind::Ollama));
    is_meant.then_some(maker)
}

/// Whether a name has Ollama's form `name:tag`. The names of OpenAI's tuned models have colons too.
fn has_tag(name: &str) -> bool {
    name.contains(':') && !name.starts_with("ft:")
}

/// Some of a provider's models need its newer wire format.
fn format_for(provider: AdapterKind, name: &str) -> AdapterKind {
    AdapterKind::from_model(name).ok().filter(|format| account_of(*format) == provider).unwrap_or(provider)
}

pub(crate) fn no_such_provider(name: &str) -> String {
    let known = "openai, anthropic, gemini, deepseek, mistral, openrouter and ollama";
    format!("{} is no provider; among them are {known}", quote(name))
}
