//! How large a request may be, from what the user, the server and earlier requests have told of the model's context.

use super::{
    super::{
        client::BYTES_PER_TOKEN, dialect::RequestMessage, routing::route::ModelRoute, settings::ModelSettings,
        transcript::Transcript,
    },
    cut_input::{self, OllamaContext},
};

/// A request may take this share of the context. The rest is for the reply.
const SHARE_OF_REQUEST: f64 = 0.8;
/// A server that cut an input is taken to have room for this many bytes for each token that it kept. That is twice the
/// usual number, since the server may have kept only half of its context.
const BYTES_PER_KEPT_TOKEN: usize = 6;

/// What one run knows of its model's context.
pub(crate) struct ContextSize {
    /// The tokens that the user has given for this model.
    given_tokens: Option<u64>,
    ollama: OllamaContext,
    /// The ratio in the latest request that the server counted.
    bytes_per_token: f64,
}

impl ContextSize {
    pub fn new(settings: &ModelSettings, route: &ModelRoute) -> Self {
        let contexts = &settings.contexts;
        let given_tokens = contexts.get(&route.model).or(contexts.get(&route.name)).copied();
        Self { given_tokens, ollama: OllamaContext::of(route), bytes_per_token: BYTES_PER_TOKEN }
    }

    /// Asks the server for its context, if the server can say, and if that matters to a request of this size.
    pub async fn learn(&mut self, http: &reqwest::Client, route: &ModelRoute, request_bytes: usize) {
        self.ollama.learn(http, route, request_bytes).await;
    }

    /// Notes how many tokens the server counted in a request that it read whole.
    pub fn note_count(&mut self, request_bytes: usize, counted_tokens: u64) {
        if counted_tokens > 0 {
            self.bytes_per_token = (request_bytes as f64 / counted_tokens as f64).clamp(1.0, 4.0);
        }
    }

    /// The most bytes of a request, if the context is known, or if the model has refused a request as too large.
    pub fn max_request_bytes(&self, smallest_refused_bytes: Option<usize>) -> Option<usize> {
        let tokens = lesser(self.given_tokens, self.ollama.tokens());
        let by_tokens = tokens.map(|tokens| (tokens as f64 * SHARE_OF_REQUEST * self.bytes_per_token) as usize);
        let by_refusal = smallest_refused_bytes.map(|bytes| bytes / 4 * 3);
        lesser(by_tokens, by_refusal)
    }

    /// Whether the server read only a part of the conversation.
    pub fn was_cut(&self, transcript: &Transcript, system: &str, request_bytes: usize, counted_tokens: u64) -> bool {
        // No model has this name, so no reasoning is counted.
        let messages = transcript.messages("");
        let estimated_tokens = (request_bytes as f64 / self.bytes_per_token) as u64;
        if self.ollama.has_cut(counted_tokens, estimated_tokens, messages.len()) {
            return true;
        }
        let texts = messages.iter().flat_map(RequestMessage::texts).chain([system]);
        cut_input::is_more_than(texts, counted_tokens)
    }
}

/// The size of a request that is already too large for a server which cut one of `request_bytes` to `counted_tokens`.
pub(crate) fn bytes_that_were_too_many(request_bytes: usize, counted_tokens: u64) -> usize {
    match usize::try_from(counted_tokens) {
        Ok(0) | Err(_) => request_bytes,
        Ok(tokens) => request_bytes.min(tokens.saturating_mul(BYTES_PER_KEPT_TOKEN)),
    }
}

/// The lesser of two bounds, each of which may be unknown.
fn lesser<T: Ord>(one: Option<T>, other: Option<T>) -> Option<T> {
    match (one, other) {
        (Some(one), Some(other)) => Some(one.min(other)),
        (one, other) => one.or(other),
    }
}
