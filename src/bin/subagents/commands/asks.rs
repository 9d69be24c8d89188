//! `asks` and `answer`, and telling the person at `run` that an agent waits for them.

use std::{
    collections::BTreeSet,
    io::{self, IsTerminal},
    time::Duration,
};

use serde_json::{Value, json};
use subagents::{AgentId, AskId, Error, OpenAsk, Operator, Session};
use tokio::sync::mpsc;

use crate::{
    Failure,
    args::Options,
    terminal::{hints, output, progress},
};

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
        let prompt = open.ask.prompt();
        let schema = open.ask.schema();
        output::safe(&format!("Ask {}{from}: {prompt}\n  Its answer must fit: {schema}", open.id))
    };
    Ok(output::lines(asks.iter().map(block).chain(asks.is_empty().then(|| "No open asks.".into())))?)
}

/// The answer is a yes, a no or JSON if it reads as that and fits, and otherwise a string.
pub async fn answer_typed(operator: &Operator, root: AgentId, ask: AskId, text: String) -> Result<(), Error> {
    if let Some(is_yes) = yes_or_no(&text) {
        // An ask that takes text gets the word itself.
        return match operator.answer(root, ask, text.into()).await {
            Err(Error::SchemaMismatch { .. }) => operator.answer(root, ask, is_yes.into()).await,
            done => done,
        };
    }
    match serde_json::from_str::<Value>(&text) {
        Ok(value) => match operator.answer(root, ask, value).await {
            Err(first @ Error::SchemaMismatch { .. }) => operator.answer(root, ask, text.into()).await.or(Err(first)),
            done => done,
        },
        Err(_) => operator.answer(root, ask, text.into()).await,
    }
}

fn yes_or_no(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(true),
        "n" | "no" => Some(false),
        _ => None,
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
        let mut announced = BTreeSet::<AskId>::new();
        let mut keyboard = None;
        let has_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
        'looking: loop {
            for (id, ask) in session.asks().await.unwrap_or_default() {
                if !announced.insert(id) {
                    continue;
                }
                let is_yes_or_no = ask.schema()["type"] == "boolean";
                let is_inline = is_yes_or_no && has_terminal;
                progress::set_hidden(true);
                output::note(format_args!("ask {id}: {}", ask.prompt()));
                if !(is_inline && put_inline(session, id, keyboard.get_or_insert_with(typed_lines)).await) {
                    let command = format!("{} answer {} {id}", hints::program(), session.root().short());
                    if is_yes_or_no {
                        output::note(format_args!("  {command} yes\n  {command} no"));
                    } else {
                        output::note(format_args!("  {command} ANSWER"));
                    }
                }
                progress::set_hidden(false);
                if is_inline {
                    // The others may have ended while the person thought.
                    continue 'looking;
                }
            }
            tokio::time::sleep(POLL).await;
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
            Ok(Some(line)) => match yes_or_no(&line) {
                Some(is_yes) => is_yes,
                None => continue,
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
