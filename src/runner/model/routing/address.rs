//! Where a provider is, and its key, as the usual variables say.

use std::net::Ipv6Addr;

use genai::adapter::AdapterKind;
use reqwest::Url;

use crate::{TurnError, text::quote};

pub(crate) const OLLAMA_PORT: u16 = 11434;

/// Looks up an environment variable. A blank one counts as not set.
pub(crate) type Variables<'a> = &'a (dyn Fn(&str) -> Option<String> + Sync);

/// Each provider has variables that are its name with one of these after it.
const SUFFIXES: [&str; 2] = ["_BASE_URL", "_API_BASE"];

/// The variables that providers' own clients read. They come before those with the usual names.
const OWN_VARIABLES: [(AdapterKind, &str); 7] = [
    (AdapterKind::Ollama, "OLLAMA_HOST"),
    (AdapterKind::Gemini, "GOOGLE_GEMINI_BASE_URL"),
    (AdapterKind::OpenRouter, "OPENROUTER_BASE_URL"),
    (AdapterKind::OpenRouter, "OPENROUTER_API_BASE"),
    (AdapterKind::Cohere, "CO_API_URL"),
    (AdapterKind::Aliyun, "DASHSCOPE_BASE_URL"),
    (AdapterKind::Omlx, "OMLX_ENDPOINT"),
];

/// Whether the variable of this name says where a provider's server is.
pub(crate) fn is_address_variable(name: &str) -> bool {
    if OWN_VARIABLES.iter().any(|&(_, own)| own == name) {
        return true;
    }
    let Some(provider) = SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)) else { return false };
    AdapterKind::from_lower_str(&provider.to_lowercase()).is_some()
}

/// The provider's address, if one of its variables gives it.
pub(crate) fn in_variables(provider: AdapterKind, variables: Variables<'_>) -> Result<Option<Url>, TurnError> {
    let own = OWN_VARIABLES.iter().filter(|&&(owner, _)| owner == provider).map(|&(_, name)| name);
    let prefix = provider.as_lower_str().to_uppercase();
    let usual = SUFFIXES.map(|suffix| format!("{prefix}{suffix}"));
    let mut names = own.chain(usual.iter().map(String::as_str));
    let Some((name, value)) = names.find_map(|name| Some((name, variables(name)?))) else { return Ok(None) };

    let mut url = parse(provider, &value).map_err(|error| TurnError::new(format!("{name}: {error}")))?;
    // These providers' own clients add the version to what the variable says.
    let version = match provider {
        AdapterKind::Anthropic | AdapterKind::Cohere => "v1/",
        AdapterKind::Gemini => "v1beta/",
        AdapterKind::Groq => "openai/v1/",
        _ => return Ok(Some(url)),
    };
    if !url.path().ends_with(version) && !url.path().ends_with("/v1/") {
        url.set_path(&format!("{}{version}", url.path()));
    }
    Ok(Some(url))
}

/// The provider's key, from its usual variable or else from one that its own clients read.
pub(crate) fn key(provider: AdapterKind, variables: Variables<'_>) -> Option<String> {
    if let Some(key) = provider.default_key_env_name().and_then(variables) {
        return Some(key);
    }
    match provider {
        AdapterKind::Gemini => variables("GOOGLE_API_KEY"),
        AdapterKind::OpenRouter => variables("OPENROUTER_API_KEY"),
        AdapterKind::Cohere => variables("CO_API_KEY"),
        AdapterKind::Aliyun => variables("DASHSCOPE_API_KEY"),
        _ => None,
    }
}

/// The address with a `/` at the end of its path, so that more can be joined to that. Its query stays.
pub(crate) fn parse(provider: AdapterKind, text: &str) -> Result<Url, TurnError> {
    let whole = if provider == AdapterKind::Ollama { ollama_url(text) } else { text.trim().into() };
    let Some(mut url) = Url::parse(&whole).ok().filter(|url| matches!(url.scheme(), "http" | "https")) else {
        // The text is shown only in part, since it may have a password before its host, or a key in its query.
        let shown = if text.contains('@') { "" } else { text.split('?').next().unwrap_or_default() };
        return Err(TurnError::new(format!(
            "the model's address {} is no URL; write one such as http://127.0.0.1:8080/v1",
            quote(shown)
        )));
    };
    let path = url.path().trim_end_matches('/');
    if provider == AdapterKind::Ollama {
        url.set_path(&format!("{}/v1/", path.trim_end_matches("/v1").trim_end_matches("/api")));
    } else {
        url.set_path(&format!("{path}/"));
    }
    Ok(url)
}

/// Ollama takes `host`, `host:port`, `:port`, a bare IPv6 address and a URL. Only a URL's port defaults to its
/// scheme's.
fn ollama_url(text: &str) -> String {
    let text = text.trim().trim_matches(['"', '\'']);
    let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let unbracketed = authority.trim_matches(['[', ']']);
    let (host, port) = if unbracketed.parse::<Ipv6Addr>().is_ok() {
        (format!("[{unbracketed}]"), "")
    } else {
        let (host, port) = authority.rsplit_once(':').unwrap_or((authority, ""));
        (host.to_owned(), port)
    };
    // These hosts tell a server to listen on every address of this machine, so a client uses the loopback.
    let host = match &*host {
        "" | "0.0.0.0" => "127.0.0.1",
        "[::]" => "[::1]",
        host => host,
    };
    match (scheme, port) {
        ("", "") => format!("http://{host}:{OLLAMA_PORT}/{path}"),
        ("", port) => format!("http://{host}:{port}/{path}"),
        (scheme, "") => format!("{scheme}://{host}/{path}"),
        (scheme, port) => format!("{scheme}://{host}:{port}/{path}"),
    }
}
