//! Pure: what one prompt has used, from counts that each agent gives in its own way.

use agent_client_protocol_schema::v1::Usage as Counts;

use super::{super::preset::Product, reply::AgentReply};
use crate::{Prices, Usage};

/// Turns the counts and the running total of cost that an agent reports into the usage of each prompt.
pub(crate) struct Meter<'a> {
    pub product: Product,
    pub prices: &'a Prices,
    /// The name under which `prices` has this agent's model.
    pub priced_as: &'a str,
    /// What the session's total was before the prompt.
    pub earlier_cost_usd: f64,
}

impl Meter<'_> {
    pub fn read(&mut self, counts: Option<&Counts>, reply: &AgentReply) -> Usage {
        let usage = match counts {
            Some(counts) => {
                let written_to_cache = counts.cached_write_tokens.unwrap_or(0);
                self.prices.apply(self.priced_as, self.tokens(counts), written_to_cache)
            }
            // A prompt that ends in an error has no counts, and a budget must still see its calls.
            None if self.product.needs_a_price() && reply.has_called_a_tool() && reply.tokens_seen > 0 => {
                self.prices.apply(self.priced_as, Usage::call(reply.tokens_seen, 0), 0)
            }
            None => Usage::unknown(),
        };
        let Some(total) = reply.cost_usd else { return usage };
        // A total that has fallen was started anew.
        let cost = if total >= self.earlier_cost_usd { total - self.earlier_cost_usd } else { total };
        self.earlier_cost_usd = total;
        // OpenCode says zero for a model whose price it does not know.
        if cost > 0.0 || usage.unpriced_calls() > 0 { usage.cost(cost) } else { usage }
    }

    fn tokens(&self, counts: &Counts) -> Usage {
        let read = counts.cached_read_tokens.unwrap_or(0);
        if self.product == Product::Gemini {
            // Gemini's count of input includes what was cached. Its output and its total leave its thinking out.
            let output = counts.output_tokens.saturating_add(counts.thought_tokens.unwrap_or(0));
            return Usage::call(counts.input_tokens, output).cached(read);
        }
        let input = counts.input_tokens.saturating_add(read).saturating_add(counts.cached_write_tokens.unwrap_or(0));
        // OpenCode counts its thinking only in the total.
        let output = counts.output_tokens.max(counts.total_tokens.saturating_sub(input));
        Usage::call(input, output).cached(read)
    }
}
