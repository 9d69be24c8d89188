//! Which provider a model's name stands for. It is our own table, since genai sends the names of open models to
//! their makers' servers.

use genai::adapter::AdapterKind;

/// How names start that only their maker serves.
const CLOSED: [(&str, AdapterKind); 14] = [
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

/// How names start that their maker serves, and that people also run themselves.
const OPEN: [(&str, AdapterKind); 10] = [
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
pub(super) struct Named<'a> {
    pub provider: AdapterKind,
    /// The name without its provider.
    pub name: &'a str,
    pub certainty: Certainty,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Certainty {
    /// The user wrote the provider, in a form that no gateway takes for a name of its own.
    Stated,
    /// The name is the provider's, but a gateway may serve it too.
    Implied,
    /// The name could be anybody's, so it is taken for a model on this machine.
    Unknown,
}

/// The provider that goes by this name, in any letter case.
pub(super) fn called(name: &str) -> Option<AdapterKind> {
    match &*name.to_lowercase() {
        "openrouter" => Some(AdapterKind::OpenRouter),
        "google" => Some(AdapterKind::Gemini),
        "zai_coding" => Some(AdapterKind::Zai),
        "baidu-coding-openai" | "baidu-coding-anthropic" => Some(AdapterKind::Baidu),
        other => AdapterKind::from_lower_str(other),
    }
}

/// The provider whose address and key another of its wire formats shares.
pub(super) fn account_of(provider: AdapterKind) -> AdapterKind {
    match provider {
        AdapterKind::OpenAIResp => AdapterKind::OpenAI,
        AdapterKind::GeminiIx => AdapterKind::Gemini,
        other => other,
    }
}

/// Reads `provider::name`, OpenCode's `provider/name`, or a name alone. `has_url` says whether the user gave a provider
/// an address.
pub(super) fn read(model: &str, has_url: impl Fn(AdapterKind) -> bool) -> Named<'_> {
    let unknown = Named { provider: AdapterKind::Ollama, name: model, certainty: Certainty::Unknown };
    if let Some((provider, name)) = split_namespace(model) {
        return called(provider).map_or(unknown, |provider| Named { provider, name, certainty: Certainty::Stated });
    }
    if let Some((maker, name)) = model.split_once('/') {
        return with_maker(maker, name).unwrap_or(unknown);
    }
    match maker_of(model, has_url) {
        Some(maker) => Named { provider: format_for(maker, model), name: model, certainty: Certainty::Implied },
        None => unknown,
    }
}

/// The two parts of `provider::name`. The name of a model that was tuned at OpenAI can have `::` in it too.
pub(super) fn split_namespace(model: &str) -> Option<(&str, &str)> {
    model.split_once("::").filter(|(namespace, _)| !namespace.contains(':'))
}

/// Ollama and Hugging Face write `owner/name` too.
fn with_maker<'a>(maker: &str, name: &'a str) -> Option<Named<'a>> {
    let provider = match maker {
        "ollama" => return Some(Named { provider: AdapterKind::Ollama, name, certainty: Certainty::Stated }),
        "openrouter" => AdapterKind::OpenRouter,
        _ if has_tag(name) => return None,
        "openai" if name.starts_with("gpt-oss") => return None,
        "google" if !name.starts_with("gemini") => return None,
        "openai" | "google" | "anthropic" | "deepseek" | "mistral" | "groq" | "xai" | "zai" => called(maker)?,
        _ => return None,
    };
    Some(Named { provider: format_for(provider, name), name, certainty: Certainty::Implied })
}

fn maker_of(name: &str, has_url: impl Fn(AdapterKind) -> bool) -> Option<AdapterKind> {
    if has_tag(name) {
        return None;
    }
    let version = name.strip_prefix("gpt-").unwrap_or_default();
    if version.starts_with(|c| matches!(c, '3'..='9')) || name.starts_with("ft:") {
        return Some(AdapterKind::OpenAI);
    }
    // With a dash at its end, so that `o1-` fits `o1` and not `o1lama`.
    let words = format!("{}-", name.to_lowercase());
    let find =
        |table: &[(&str, AdapterKind)]| table.iter().find(|(start, _)| words.starts_with(start)).map(|row| row.1);
    if let Some(maker) = find(&CLOSED) {
        return Some(maker);
    }
    let maker = find(&OPEN)?;
    let is_meant = maker == AdapterKind::Omlx || (has_url(maker) && !has_url(AdapterKind::Ollama));
    is_meant.then_some(maker)
}

/// Ollama's `name:tag`. OpenAI's tuned models have colons too.
fn has_tag(name: &str) -> bool {
    name.contains(':') && !name.starts_with("ft:")
}

/// Some of a provider's models need its newer wire format.
fn format_for(provider: AdapterKind, name: &str) -> AdapterKind {
    AdapterKind::from_model(name).ok().filter(|format| account_of(*format) == provider).unwrap_or(provider)
}
