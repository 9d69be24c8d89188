//! `asks`: a tree's open questions to a person.

use subagents::{AgentId, OpenAsk};

use crate::{
    Failure,
    args::Options,
    terminal::{describe, output, text::safe},
};

pub async fn list(options: &Options, root: &str) -> Result<(), Failure> {
    let (observer, root) = options.observe(root).await?;
    let asks = observer.asks(root).await?;
    if options.json {
        output::json(&asks)?;
    } else if asks.is_empty() {
        output::line("No open asks.")?;
    } else {
        output::lines(asks.iter().map(|open| in_full(open, root)))?;
    }
    Ok(())
}

/// A person approves what they read here, so none of it is cut.
fn in_full(open: &OpenAsk, root: AgentId) -> String {
    let from = if open.agent == root { String::new() } else { format!(" from {}", open.agent.short()) };
    let answers = describe::always(&open.ask).unwrap_or_else(|| format!("Its answer must fit: {}", open.ask.schema()));
    safe(&format!("Ask {}{from}: {}\n  {answers}", open.id, open.ask.prompt()))
}
