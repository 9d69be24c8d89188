//! `watch`: a live view of a tree. This file has the loop that feeds the view with keys, snapshots and events.

mod answering;
mod draw;
mod view;

use std::{
    io::IsTerminal,
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    stream::{self, BoxStream, FuturesUnordered},
};
use ratatui::{
    DefaultTerminal,
    crossterm::event::{self, Event},
};
use subagents::{
    AgentId, Cursor, Feed, OpenAsk,
    observe::{Observer, TreeStatus},
};
use tokio::sync::mpsc;

use self::view::{Action, View};
use crate::{Failure, args::Options, commands::operate, process::signals, terminal::text::brief};

/// While keys are waiting, the view is drawn only this often.
const MIN_TIME_BETWEEN_DRAWS: Duration = Duration::from_millis(100);
/// The view shows ages, so it is drawn this often even if nothing happens.
const MAX_TIME_BETWEEN_DRAWS: Duration = Duration::from_secs(1);
const MIN_SNAPSHOT_PAUSE: Duration = Duration::from_millis(100);
const SNAPSHOT_PAUSE_MICROS_PER_AGENT: u64 = 30;
const EVENTS_PER_DRAW: usize = 4096;

pub async fn watch(options: &Options, agent: &str) -> Result<(), Failure> {
    let (observer, id) = options.observe(agent).await?;
    if !std::io::stdout().is_terminal() {
        return Err("watch needs a terminal; `tree` and `events --follow` work in a pipe".into());
    }
    let view = View::new(observer.tree_status(id).await?);
    let stop = signals::stop_signal()?;
    let mut terminal = ratatui::try_init()?;
    let ended = stop.run_until_cancelled(run(view, &mut terminal, options, &observer)).await;
    ratatui::restore();
    ended.unwrap_or(Ok(()))
}

async fn run(
    mut view: View,
    terminal: &mut DefaultTerminal,
    options: &Options,
    observer: &Observer,
) -> Result<(), Failure> {
    let top = view.tree.top().id;
    let events_of = |agent| observer.events(agent, Cursor::START).try_ready_chunks(EVENTS_PER_DRAW);
    let mut keys = keyboard();
    let mut trees = snapshots(observer, top);
    let mut actions = FuturesUnordered::new();
    let mut followed = view.selected().id;
    let mut events = events_of(followed);
    let mut last_drawn: Option<Instant> = None;
    loop {
        if keys.is_empty() || last_drawn.is_none_or(|drawn| drawn.elapsed() > MIN_TIME_BETWEEN_DRAWS) {
            terminal.draw(|frame| view.draw(frame, observer.now()))?;
            last_drawn = Some(Instant::now());
        }
        tokio::select! {
            biased;
            input = keys.recv() => {
                let action = match input {
                    Some(Event::Key(key)) => view.press(key),
                    Some(_) => None,
                    None => Some(Action::Quit),
                };
                match action {
                    Some(Action::Quit) => return Ok(()),
                    Some(Action::Cancel(id)) => actions.push(cancel(options, id).boxed_local()),
                    Some(Action::Answer { open, text }) => actions.push(answer(options, open, text).boxed_local()),
                    None => {}
                }
            }
            Some(done) = actions.next() => view.notice = done.unwrap_or_else(|error| brief(&error.to_string(), 200)),
            Some(tree) = trees.next() => {
                view.set_tree(tree?);
                view.asks = observer.asks_in(&observer.overview(top).await?).await?;
            }
            Some(records) = events.next() => view.add_events(records.map_err(|error| error.1)?),
            () = tokio::time::sleep(MAX_TIME_BETWEEN_DRAWS) => {}
        }
        if view.selected().id != followed {
            followed = view.selected().id;
            events = events_of(followed);
            view.events.clear();
        }
    }
}

/// Snapshots of the tree, spaced so that reading a large tree takes a small share of the machine.
fn snapshots(observer: &Observer, id: AgentId) -> BoxStream<'static, subagents::Result<TreeStatus>> {
    let next_after_pause = async |(mut trees, agent_count): (Feed<TreeStatus>, u64)| {
        let for_size = Duration::from_micros(SNAPSHOT_PAUSE_MICROS_PER_AGENT * agent_count);
        tokio::time::sleep(MIN_SNAPSHOT_PAUSE + for_size).await;
        let tree: subagents::Result<TreeStatus> = trees.next().await?;
        let agent_count = tree.as_ref().map_or(0, |tree| tree.agents().len() as u64);
        Some((tree, (trees, agent_count)))
    };
    stream::unfold((observer.watch_tree(id), 0), next_after_pause).boxed()
}

fn keyboard() -> mpsc::UnboundedReceiver<Event> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        while let Ok(event) = event::read() {
            if sender.send(event).is_err() {
                break;
            }
        }
    });
    receiver
}

/// Gives the notice for the person.
async fn answer(options: &Options, open: OpenAsk, text: String) -> Result<String, Failure> {
    let operator = options.operator().await?;
    let answered = operate::answer_typed(&operator, open.agent, open.id, text).await;
    let _ = operator.leave().await;
    answered?;
    Ok(format!("Ask {} is answered.", open.id))
}

/// Gives the notice for the person.
async fn cancel(options: &Options, id: AgentId) -> Result<String, Failure> {
    let operator = options.operator().await?;
    let status = operator.cancel(id).await;
    let _ = operator.leave().await;
    Ok(format!("{} is {}.", id.short(), status?))
}
