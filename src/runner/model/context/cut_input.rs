//! Noticing a server that drops a part of its input and answers as if it had read it all, as Ollama does.

use std::time::Duration;

use serde_json::Value;

use super::super::routing::route::ModelRoute;

/// No server cuts an input to less. A lower count is more likely to leave out what was cached.
const FEWEST_KEPT_TOKENS: u64 = 1000;
/// A smaller request fits any context.
const ALWAYS_FITS_BYTES: usize = 2000;
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether `texts` cannot be written in as few tokens as the server has `counted`.
pub(crate) fn is_more_than<'a>(texts: impl IntoIterator<Item = &'a str>, counted: u64) -> bool {
    counted >= FEWEST_KEPT_TOKENS && fewest_tokens(texts) > counted
}

/// A lower bound on the tokens of these texts. A token seldom spans words, and a tenth is taken off for those that do.
fn fewest_tokens<'a>(texts: impl IntoIterator<Item = &'a str>) -> u64 {
    let words = texts.into_iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric()));
    let of_word = |word: &str| if word.is_ascii() { word.len().div_ceil(32) } else { word.chars().count().div_ceil(8) };
    words.map(of_word).sum::<usize>() as u64 / 10 * 9
}

/// The context that an Ollama server has given its model. The server tells it only while the model is loaded.
#[derive(Clone, Copy)]
pub(crate) enum OllamaContext {
    NotKnownYet,
    Tokens(u64),
    /// The server is no Ollama, or does not say.
    Unavailable,
}

impl OllamaContext {
    pub fn of(route: &ModelRoute) -> Self {
        if route.ollama_status.is_some() { Self::NotKnownYet } else { Self::Unavailable }
    }

    pub fn tokens(self) -> Option<u64> {
        if let Self::Tokens(tokens) = self { Some(tokens) } else { None }
    }

    /// Asks the server for the size of the context, if that matters to a request of this size. The server is asked again
    /// until it has loaded the model, and never again after a request that failed.
    pub async fn learn(&mut self, http: &reqwest::Client, route: &ModelRoute, bytes: usize) {
        let Some(url) = &route.ollama_status else { return };
        if !matches!(self, Self::NotKnownYet) || bytes < ALWAYS_FITS_BYTES {
            return;
        }
        let ask = async { http.get(url.clone()).timeout(STATUS_TIMEOUT).send().await?.json::<Value>().await };
        let status = ask.await.unwrap_or_default();
        let Some(loaded) = status["models"].as_array() else {
            *self = Self::Unavailable;
            return;
        };
        let plain = |name: &str| name.trim_end_matches(":latest").to_lowercase();
        let ours = loaded.iter().find(|model| model["name"].as_str().map(plain) == Some(plain(&route.name)));
        if let Some(model) = ours {
            let tokens = model["context_length"].as_u64().filter(|&tokens| tokens > 0);
            *self = tokens.map_or(Self::Unavailable, Self::Tokens);
        }
    }

    /// Whether a request was cut. Ollama drops a conversation's oldest messages, which no count shows, so one that is
    /// `estimated` not to fit is taken for cut. It cuts a single message to the whole context, or to half of it.
    pub fn has_cut(self, counted: u64, estimated: u64, message_count: usize) -> bool {
        let Self::Tokens(context) = self else { return false };
        let is_halved = counted.abs_diff(context / 2) <= 4;
        counted >= context - 1 || (estimated > context && (is_halved || message_count != 1))
    }
}
