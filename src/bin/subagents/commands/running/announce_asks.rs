//! Telling the person who waits for a command that an agent waits for them.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    io::{self, IsTerminal},
    time::Duration,
};

use subagents::{AskId, Session};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use crate::{
    commands::operate::yes_or_no,
    terminal::{hints, output, progress},
};

const POLL: Duration = Duration::from_millis(500);
/// How long the thread that reads stdin gets to pass on what has been typed already.
const TIME_FOR_EARLIER_LINES: Duration = Duration::from_millis(20);

/// Brings each new ask of the tree to the person, until `work` is done. A question of yes or no is put on the terminal,
/// if there is one. Any other is printed with the command that answers it.
pub async fn during<T>(session: &Session, work: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        done = work => done,
        never = announce_forever(session) => match never {},
    }
}

async fn announce_forever(session: &Session) -> Infallible {
    let mut announced = BTreeSet::<AskId>::new();
    let mut keyboard = None;
    let has_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
    'read_asks: loop {
        for (id, ask) in session.asks().await.unwrap_or_default() {
            if !announced.insert(id) {
                continue;
            }
            let is_yes_or_no = ask.schema()["type"] == "boolean";
            progress::hide();
            output::note(format_args!("ask {id}: {}", ask.prompt()));
            if is_yes_or_no && has_terminal {
                let has_ended = ask_on_terminal(session, id, keyboard.get_or_insert_with(typed_lines)).await;
                if !has_ended {
                    print_answer_commands(session, id, &["yes", "no"]);
                }
                progress::show_again();
                // The other asks may have ended while the person thought.
                continue 'read_asks;
            }
            let answers: &[&str] = if is_yes_or_no { &["yes", "no"] } else { &["ANSWER"] };
            print_answer_commands(session, id, answers);
            progress::show_again();
        }
        tokio::time::sleep(POLL).await;
    }
}

fn print_answer_commands(session: &Session, id: AskId, answers: &[&str]) {
    let command = format!("{} answer {} {id}", hints::program(), session.root().short());
    let lines: Vec<String> = answers.iter().map(|answer| format!("  {command} {answer}")).collect();
    output::note(lines.join("\n"));
}

fn typed_lines() -> UnboundedReceiver<String> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        for line in io::stdin().lines().map_while(Result::ok) {
            if sender.send(line).is_err() {
                break;
            }
        }
    });
    receiver
}

/// Gives whether the ask has ended, by this answer or otherwise.
async fn ask_on_terminal(session: &Session, id: AskId, keyboard: &mut UnboundedReceiver<String>) -> bool {
    // What was typed before the question was shown is no answer to it.
    tokio::time::sleep(TIME_FOR_EARLIER_LINES).await;
    while keyboard.try_recv().is_ok() {}

    output::note("  y or n?");
    loop {
        let Ok(typed) = tokio::time::timeout(POLL, keyboard.recv()).await else {
            if has_ended(session, id).await {
                output::note("  it has ended meanwhile");
                return true;
            }
            continue;
        };
        let Some(line) = typed else { return false };
        let Some(is_yes) = yes_or_no(&line) else { continue };
        if let Err(error) = session.answer(id, is_yes.into()).await {
            output::note(error);
            return false;
        }
        return true;
    }
}

async fn has_ended(session: &Session, id: AskId) -> bool {
    session.asks().await.is_ok_and(|open| open.iter().all(|(other, _)| *other != id))
}
