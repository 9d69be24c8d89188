//! `asks` and `answer`, and telling the person at `run` that an agent waits for them.

use std::{
    collections::BTreeSet,
    io::{self, IsTerminal},
    time::Duration,
};

use serde_json::{Value, json};
use subagents::{AgentId, AskId, Error, OpenAsk, Operator, Session};
use tokio::sync::mpsc;

use crate::{Failure, args::Options, output, progress};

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
pub async fn answer_typed(operator: &Operator, root: AgentId, ask: AskId, text: String) -> Result<(), Error> {
    match serde_json::from_str::<Value>(&text) {
        Ok(value) => match operator.answer(root, ask, value).await {
            Err(first @ Error::SchemaMismatch { .. }) => operator.answer(root, ask, text.into()).await.or(Err(first)),
            done => done,
        },
        Err(_) => operator.answer(root, ask, text.into()).await,
    }
}

pub async fn answer(options: &Options, root: &str, ask: AskId, text: String) -> Result<(), Failure> {
    let operator = options.operator().await?;
    let root = operator.observer().resolve(root).await?;
    let answered = answer_typed(&operator, root, ask, text).await;
    let _ = operator.leave().await;
    answered?;
    Ok(if options.json {
        output::json(&json!({"answered": ask}))
    } else {
        output::lines([format!("ask {ask} is answered")])
    }?)
}

/// Brings each new ask of the tree to the person, until `work` is done. A question of yes or no is put on the terminal,
/// if there is one. Any other is printed with the command that answers it.
pub async fn announcing<T>(session: &Session, work: impl Future<Output = T>) -> T {
    let announce = async {
        let (mut announced, mut keyboard) = (BTreeSet::<AskId>::new(), None);
        let has_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
        loop {
            let open = session.asks().await.unwrap_or_default();
            let Some((id, ask)) = open.into_iter().find(|(id, _)| announced.insert(*id)) else {
                tokio::time::sleep(POLL).await;
                continue;
            };
            let is_yes_or_no = ask.schema()["type"] == "boolean";
            progress::set_hidden(true);
            output::note(format_args!("ask {id}: {}", ask.prompt()));
            if !(is_yes_or_no
                && has_terminal
                && put_inline(session, id, keyboard.get_or_insert_with(typed_lines)).await)
            {
                let answer = if is_yes_or_no { "true|false" } else { "ANSWER" };
                output::note(format_args!("  subagents answer {} {id} {answer}", session.root().short()));
            }
            progress::set_hidden(false);
        }
    };
    tokio::select! { biased; done = work => done, never = announce => never }
}

fn typed_lines() -> mpsc::UnboundedReceiver<String> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    receiver
}

/// False if the ask may still be open.
async fn put_inline(session: &Session, id: AskId, keyboard: &mut mpsc::UnboundedReceiver<String>) -> bool {
    // What was typed before the question was shown is no answer to it.
    tokio::time::sleep(Duration::from_millis(20)).await;
    while keyboard.try_recv().is_ok() {}
    output::note("  y or n?");
    loop {
        let is_allowed = match tokio::time::timeout(POLL, keyboard.recv()).await {
            Ok(None) => return false,
            Ok(Some(line)) => match line.trim().to_lowercase().as_str() {
                "y" | "yes" => true,
                "n" | "no" => false,
                _ => continue,
            },
            Err(_) if session.asks().await.is_ok_and(|open| open.iter().all(|(other, _)| *other != id)) => {
                output::note("  it has ended meanwhile");
                return true;
            }
            Err(_) => continue,
        };
        return session.answer(id, is_allowed.into()).await.inspect_err(|error| output::note(error)).is_ok();
    }
}
