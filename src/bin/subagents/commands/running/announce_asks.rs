//! Telling the person who waits for a command that an agent waits for them.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    io::{self, IsTerminal},
    time::Duration,
};

use subagents::{Ask, AskId, Session};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use crate::{
    commands::operate::Verdict,
    terminal::{describe, hints, output, progress},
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
            if let Some(always) = describe::always(&ask) {
                output::note(format_args!("  {always}"));
            }
            if is_yes_or_no && has_terminal {
                let has_ended = ask_on_terminal(session, id, &ask, keyboard.get_or_insert_with(typed_lines)).await;
                if !has_ended {
                    print_answer_commands(session, id, &ask);
                }
                progress::show_again();
                // The other asks may have ended while the person thought.
                continue 'read_asks;
            }
            print_answer_commands(session, id, &ask);
            progress::show_again();
        }
        tokio::time::sleep(POLL).await;
    }
}

fn print_answer_commands(session: &Session, id: AskId, ask: &Ask) {
    let commands = hints::to_answer(session.root(), id, ask);
    output::note(format_args!("  {}", commands.join("\n  ")));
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
async fn ask_on_terminal(session: &Session, id: AskId, ask: &Ask, keyboard: &mut UnboundedReceiver<String>) -> bool {
    // What was typed before the question was shown is no answer to it.
    tokio::time::sleep(TIME_FOR_EARLIER_LINES).await;
    while keyboard.try_recv().is_ok() {}

    let has_always = !ask.rules().is_empty();
    output::note(if has_always { "  y, a for always, or n and perhaps a reason?" } else { "  y or n?" });
    loop {
        let Ok(typed) = tokio::time::timeout(POLL, keyboard.recv()).await else {
            if has_ended(session, id).await {
                output::note("  it has ended meanwhile");
                return true;
            }
            continue;
        };
        let Some(line) = typed else { return false };
        let answered = match Verdict::read(&line) {
            Some(Verdict::Yes) => session.answer(id, true.into()).await,
            Some(Verdict::Always) if has_always => session.grant_always(id).await,
            Some(Verdict::No { why: None }) => session.answer(id, false.into()).await,
            Some(Verdict::No { why: Some(why) }) => session.refuse(id, why).await,
            Some(Verdict::Always) | None => continue,
        };
        if let Err(error) = answered {
            output::note(error);
            return false;
        }
        return true;
    }
}

async fn has_ended(session: &Session, id: AskId) -> bool {
    session.asks().await.is_ok_and(|open| open.iter().all(|(other, _)| *other != id))
}
