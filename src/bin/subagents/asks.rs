//! `asks` and `answer`, and telling the person at `run` that an agent waits for them.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value, json};
use subagents::{AskId, Error, OpenAsk, Session};

use crate::{Failure, args::Options, output};

const POLL: Duration = Duration::from_millis(500);

pub async fn list(options: &Options, root: &str) -> Result<(), Failure> {
    let (observer, root) = options.observe(root).await?;
    let asks = observer.asks(root).await?;
    if options.json {
        return Ok(output::json(&asks)?);
    }
    // A person approves what they read here, so none of it is cut.
    let block = |open: &OpenAsk| {
        let from = if open.agent == root { String::new() } else { format!(" from {}", open.agent.short()) };
        let (prompt, schema) = (open.ask.prompt(), open.ask.schema());
        output::safe(&format!("Ask {}{from}: {prompt}\n  Its answer must fit: {schema}", open.id))
    };
    Ok(output::lines(asks.iter().map(block).chain(asks.is_empty().then(|| "No open asks.".into())))?)
}

/// The answer is JSON if it reads as JSON and fits, and otherwise a string.
pub async fn answer(options: &Options, root: &str, ask: AskId, text: String) -> Result<(), Failure> {
    let operator = options.operator().await?;
    let root = operator.observer().resolve(root).await?;
    let answered = match serde_json::from_str::<Value>(&text) {
        Ok(value) => match operator.answer(root, ask, value).await {
            Err(first @ Error::SchemaMismatch { .. }) => operator.answer(root, ask, text.into()).await.or(Err(first)),
            done => done,
        },
        Err(_) => operator.answer(root, ask, text.into()).await,
    };
    let _ = operator.leave().await;
    answered?;
    Ok(if options.json {
        output::json(&json!({"answered": ask}))
    } else {
        output::lines([format!("ask {ask} is answered")])
    }?)
}

/// Prints each new ask of the tree on stderr, with the command that answers it, until `work` is done.
pub async fn announcing<T>(session: &Session, work: impl Future<Output = T>) -> T {
    let announce = async {
        let mut announced: BTreeSet<AskId> = BTreeSet::new();
        loop {
            tokio::time::sleep(POLL).await;
            for (id, ask) in session.asks().await.unwrap_or_default() {
                if announced.insert(id) {
                    let answer = if ask.schema()["type"] == "boolean" { "true|false" } else { "ANSWER" };
                    let command = format!("subagents answer {} {id} {answer}", session.root().short());
                    output::note(format_args!("ask {id}: {}\n  {command}", ask.prompt()));
                }
            }
        }
    };
    tokio::select! { biased; done = work => done, never = announce => never }
}
