//! `watch`: a live view of a tree. This file has its state and keys, and `draw` its picture.

mod answering;
mod draw;

use std::{
    collections::VecDeque,
    io::IsTerminal,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream::BoxStream};
use ratatui::{
    DefaultTerminal,
    crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers},
};
use subagents::{
    AgentId, OpenAsk, Status,
    lifecycle::Record,
    observe::{AgentStatus, Observer, TreeStatus},
};
use tokio::sync::mpsc;

use self::answering::{Answering, Typing};
use crate::{Failure, args::Options, commands::asks, process::signals, terminal::output::brief};

const EVENTS_KEPT: usize = 100;
const PAGE: isize = 20;

struct View {
    tree: TreeStatus,
    /// The selected row, and the first one shown.
    selected: usize,
    first: usize,
    events: VecDeque<Record>,
    /// The agent that a `y` would cancel.
    confirming: Option<AgentId>,
    /// The tree's, oldest first.
    asks: Vec<OpenAsk>,
    answering: Option<Answering>,
    notice: String,
}

pub async fn watch(options: &Options, agent: &str) -> Result<(), Failure> {
    let (observer, id) = options.observe(agent).await?;
    if !std::io::stdout().is_terminal() {
        return Err("watch needs a terminal; `tree` and `events --follow` work in a pipe".into());
    }
    let tree = observer.tree_status(id).await?;
    let view = View {
        tree,
        selected: 0,
        first: 0,
        events: VecDeque::new(),
        confirming: None,
        asks: Vec::new(),
        answering: None,
        notice: String::new(),
    };
    let stop = signals::stop_signal()?;
    let mut terminal = ratatui::try_init()?;
    let ended = stop.run_until_cancelled(view.run(&mut terminal, options, &observer)).await;
    ratatui::restore();
    ended.unwrap_or(Ok(()))
}

/// Snapshots, spaced so that reading a large tree takes a small share of the machine.
fn snapshots(observer: &Observer, id: AgentId) -> BoxStream<'static, subagents::Result<TreeStatus>> {
    let spaced = futures_util::stream::unfold(
        (observer.watch_tree(id), 0),
        async |(mut trees, size): (subagents::Feed<TreeStatus>, u64)| {
            tokio::time::sleep(Duration::from_micros(100_000 + 30 * size)).await;
            let tree: subagents::Result<TreeStatus> = trees.next().await?;
            let size = tree.as_ref().map_or(0, |tree| tree.agents().len() as u64);
            Some((tree, (trees, size)))
        },
    );
    spaced.boxed()
}

fn keyboard() -> mpsc::UnboundedReceiver<Event> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || while event::read().is_ok_and(|event| sender.send(event).is_ok()) {});
    receiver
}

/// Gives what to tell the person, here and below.
async fn answer(options: &Options, open: OpenAsk, text: String) -> Result<String, Failure> {
    let operator = options.operator().await?;
    let answered = asks::answer_typed(&operator, open.agent, open.id, text).await;
    let _ = operator.leave().await;
    Ok(answered.map(|()| format!("Ask {} is answered.", open.id))?)
}

async fn cancel(options: &Options, id: AgentId) -> Result<String, Failure> {
    let operator = options.operator().await?;
    let status = operator.cancel(id).await;
    let _ = operator.leave().await;
    Ok(format!("{} is {}.", id.short(), status?))
}

impl View {
    fn agent(&self) -> &AgentStatus {
        self.tree.agents().get(self.selected).unwrap_or(self.tree.top())
    }

    async fn run(
        mut self,
        terminal: &mut DefaultTerminal,
        options: &Options,
        observer: &Observer,
    ) -> Result<(), Failure> {
        let mut keys = keyboard();
        let mut trees = snapshots(observer, self.tree.top().id);
        let mut actions = futures_util::stream::FuturesUnordered::new();
        let mut followed = self.agent().id;
        let mut events = observer.events(followed, subagents::Cursor::START).try_ready_chunks(4096);
        let mut drawn = Instant::now() - Duration::from_secs(1);
        loop {
            if keys.is_empty() || drawn.elapsed() > Duration::from_millis(100) {
                terminal.draw(|frame| self.draw(frame, observer.now()))?;
                drawn = Instant::now();
            }
            tokio::select! {
                biased;
                key = keys.recv() => match key {
                    Some(Event::Key(key)) if let Some(answering) = self.answering.take() => match answering.press(key) {
                        Typing::GoesOn(answering) => self.answering = Some(answering),
                        Typing::Done(open, text) => actions.push(answer(options, open, text).boxed_local()),
                        Typing::Dropped => {}
                    },
                    Some(Event::Key(key)) if key.code == KeyCode::Char('y') && self.confirming.is_some() => {
                        if let Some(id) = self.confirming.take() { actions.push(cancel(options, id).boxed_local()); }
                        self.notice = "Cancelling…".into();
                    }
                    Some(Event::Key(key)) if !self.press(key) => return Ok(()),
                    Some(_) => {}
                    None => return Ok(()),
                },
                Some(done) = actions.next() => self.notice = done.unwrap_or_else(|error| brief(&error.to_string(), 200)),
                Some(tree) = trees.next() => {
                    self.show(tree?);
                    self.asks = observer.asks_in(&observer.overview(self.tree.top().id).await?).await?;
                }
                Some(records) = events.next() => {
                    self.events.extend(records.map_err(|error| error.1)?);
                    self.events.drain(..self.events.len().saturating_sub(EVENTS_KEPT));
                }
                () = tokio::time::sleep(Duration::from_secs(1)) => {}
            }
            if self.agent().id != followed {
                followed = self.agent().id;
                events = observer.events(followed, subagents::Cursor::START).try_ready_chunks(4096);
                self.events.clear();
            }
        }
    }

    /// The selection stays on its agent as rows appear above it.
    fn show(&mut self, tree: TreeStatus) {
        let id = self.agent().id;
        self.selected = tree.agents().iter().position(|agent| agent.id == id).unwrap_or(0);
        self.tree = tree;
    }

    /// False for a key that quits.
    fn press(&mut self, key: KeyEvent) -> bool {
        let was_confirming = self.confirming.take().is_some();
        self.notice.clear();
        let agents = self.tree.agents();
        let step = match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            _ if was_confirming => 0,
            KeyCode::Char('q') | KeyCode::Esc => return false,
            KeyCode::Char('c') => {
                self.confirming = Some(self.agent().id);
                0
            }
            KeyCode::Char('a') => {
                let own = self.asks.iter().find(|open| open.agent == self.agent().id);
                self.answering = own.or(self.asks.first()).cloned().map(Answering::new);
                0
            }
            KeyCode::Char('r') => {
                let mut after = (1..=agents.len()).map(|step| (self.selected + step) % agents.len());
                self.selected = after.find(|&row| agents[row].status == Status::Running).unwrap_or(self.selected);
                0
            }
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::PageDown => PAGE,
            KeyCode::PageUp => -PAGE,
            KeyCode::End | KeyCode::Char('G') => isize::MAX,
            KeyCode::Home | KeyCode::Char('g') => isize::MIN,
            _ => 0,
        };
        self.selected = self.selected.saturating_add_signed(step).min(agents.len() - 1);
        true
    }
}
