//! What models cost.

use std::collections::BTreeMap;

use crate::{Limit, Turn, TurnError, Usage};

/// A token that Claude writes to its cache costs this many times the price of input.
const CLAUDE_CACHE_WRITE: f64 = 1.25;

/// The prices of models, in US dollars per million tokens.
///
/// A name matches in any letter case, with or without its provider. A price for `gpt-4o` covers `openai/gpt-4o` and
/// `openai::gpt-4o`, unless they have their own.
///
/// ```
/// # use subagents::{Prices, Usage};
/// let prices = Prices::new().price("gpt-4o", 2.5, 10.0);
/// assert_eq!(prices.apply("openai/gpt-4o", Usage::call(1_000_000, 0), 0).cost_usd(), 2.5);
/// assert!(!prices.has("gpt-4o-mini"));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Prices {
    plain: BTreeMap<String, TokenPrice>,
    cached: BTreeMap<String, CachePrice>,
    are_required: bool,
}

#[derive(Clone, Copy, Debug)]
struct TokenPrice {
    input: f64,
    output: f64,
}

#[derive(Clone, Copy, Debug)]
struct CachePrice {
    read: f64,
    write: Option<f64>,
}

impl Prices {
    /// No prices.
    pub fn new() -> Self {
        Self::default()
    }

    /// What a model's input and output cost.
    pub fn price(mut self, model: &str, input: f64, output: f64) -> Self {
        self.plain.insert(plain_name(model), TokenPrice { input, output });
        self
    }

    /// What a model's input costs if it is read from the provider's cache, and if it is written to it. Default: the
    /// price of input, and a quarter more for Claude's writes.
    pub fn cache_price(mut self, model: &str, read: f64, write: Option<f64>) -> Self {
        self.cached.insert(plain_name(model), CachePrice { read, write });
        self
    }

    /// Makes [`check`](Self::check) refuse a model with no price, so that a budget in dollars binds.
    pub fn required(self) -> Self {
        Self { are_required: true, ..self }
    }

    /// Whether the model has a price.
    pub fn has(&self, model: &str) -> bool {
        self.name_of_price(model).is_some()
    }

    /// Whether this turn may make no call that has no price: prices are [required](Self::required), and its tree has a
    /// budget in dollars.
    pub fn are_required_for(&self, turn: &Turn) -> bool {
        self.are_required && turn.limit(Limit::BudgetNanodollars) < u64::MAX
    }

    /// Call this before calling a model that does not report its cost.
    ///
    /// # Errors
    /// Prices [are required](Self::are_required_for) for the turn, and the model has none.
    pub fn check(&self, turn: &Turn, model: &str) -> Result<(), TurnError> {
        if self.are_required_for(turn) && !self.has(model) {
            return Err(TurnError::new(format!(
                "the tree has a budget in dollars, and `{model}` has no price; give one with `--price {model}=IN/OUT`, \
                 in dollars per million tokens (0/0 if it is free)"
            )));
        }
        Ok(())
    }

    /// Returns the usage with its cost, or unchanged if the model has no price. `written_to_cache` is how many of the
    /// usage's input tokens were written to the provider's cache.
    pub fn apply(&self, model: &str, usage: Usage, written_to_cache: u64) -> Usage {
        let Some(name) = self.name_of_price(model) else { return usage };
        let Some(price) = self.plain.get(name) else { return usage };
        let cache = self.cached.get(name);
        let read = cache.map_or(price.input, |cache| cache.read);
        let usual_write = if name.contains("claude") { price.input * CLAUDE_CACHE_WRITE } else { price.input };
        let write = cache.and_then(|cache| cache.write).unwrap_or(usual_write);

        let uncached = usage.input_tokens().saturating_sub(usage.cached_tokens()).saturating_sub(written_to_cache);
        let millionths = uncached as f64 * price.input
            + usage.cached_tokens() as f64 * read
            + written_to_cache as f64 * write
            + usage.output_tokens() as f64 * price.output;
        usage.cost(millionths / 1e6)
    }

    /// Finds the name under which a model has its price: the longest name that the model's name ends in, or else the
    /// only name that ends in the model's name.
    fn name_of_price(&self, model: &str) -> Option<&str> {
        let model = plain_name(model);
        let names = || self.plain.keys().map(String::as_str);
        if let Some(name) = names().filter(|name| ends_in(&model, name)).max_by_key(|name| name.len()) {
            return Some(name);
        }
        let longer_names: Vec<&str> = names().filter(|name| ends_in(name, &model)).collect();
        match longer_names[..] {
            [only] => Some(only),
            _ => None,
        }
    }
}

fn plain_name(model: &str) -> String {
    let name = model.trim().to_lowercase().replace("::", "/");
    name.trim_end_matches("[1m]").into()
}

/// Whether `long` is `short`, with or without providers before it.
fn ends_in(long: &str, short: &str) -> bool {
    long.strip_suffix(short).is_some_and(|start| start.is_empty() || start.ends_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_price_covers_each_spelling_of_its_model_and_no_other() {
        let prices = Prices::new()
            .price("gpt-4o", 1.0, 0.0)
            .price("azure/gpt-4o", 2.0, 0.0)
            .price("anthropic::claude-x", 3.0, 0.0)
            .price("ollama::llama", 0.0, 0.0)
            .price("groq::llama", 4.0, 0.0);
        for (model, expected) in [
            ("openai/gpt-4o", Some(1.0)),
            ("open_router::openai/GPT-4o", Some(1.0)),
            ("azure::gpt-4o", Some(2.0)),
            ("claude-x", Some(3.0)),
            ("groq/llama", Some(4.0)),
            ("together::llama", None),
            ("llama", None),
            ("chatgpt-4o", None),
            ("gpt-4o-mini", None),
        ] {
            let usage = prices.apply(model, Usage::call(1_000_000, 0), 0);
            assert_eq!((usage.unpriced_calls() == 0).then(|| usage.cost_usd()), expected, "{model}");
        }
    }

    #[test]
    fn a_price_for_reading_the_cache_leaves_claudes_writes_dearer() {
        let prices = Prices::new().price("claude-x", 4.0, 0.0).cache_price("claude-x", 1.0, None);
        let usage = Usage::call(3_000_000, 0).cached(1_000_000);
        assert_eq!(prices.apply("claude-x", usage, 1_000_000).cost_usd(), 4.0 + 1.0 + 5.0);
    }
}
