//! What `watch` shows, and what each key does to it.

use std::collections::VecDeque;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use subagents::{
    AgentId, OpenAsk, Status,
    lifecycle::Record,
    observe::{AgentStatus, TreeStatus},
};

use super::answering::{Answering, Typing};

const EVENTS_KEPT: usize = 100;
const ROWS_PER_PAGE: usize = 20;

pub struct View {
    pub tree: TreeStatus,
    pub selected_row: usize,
    /// The first row in sight.
    pub first_row: usize,
    /// The end of the selected agent's journal.
    pub events: VecDeque<Record>,
    /// The agent that a `y` would cancel.
    pub to_cancel: Option<AgentId>,
    /// The tree's open asks, oldest first.
    pub asks: Vec<OpenAsk>,
    pub answering: Option<Answering>,
    /// What came of the last action.
    pub notice: String,
}

/// What a key asks for, beyond a change to the view.
pub enum Action {
    Quit,
    Cancel(AgentId),
    Answer { open: OpenAsk, text: String },
}

impl View {
    pub fn new(tree: TreeStatus) -> Self {
        Self {
            tree,
            selected_row: 0,
            first_row: 0,
            events: VecDeque::new(),
            to_cancel: None,
            asks: Vec::new(),
            answering: None,
            notice: String::new(),
        }
    }

    pub fn selected(&self) -> &AgentStatus {
        self.tree.agents().get(self.selected_row).unwrap_or(self.tree.top())
    }

    /// The selection stays on its agent as rows appear above it.
    pub fn set_tree(&mut self, tree: TreeStatus) {
        let id = self.selected().id;
        self.selected_row = tree.agents().iter().position(|agent| agent.id == id).unwrap_or(0);
        self.tree = tree;
    }

    pub fn add_events(&mut self, records: Vec<Record>) {
        self.events.extend(records);
        self.events.drain(..self.events.len().saturating_sub(EVENTS_KEPT));
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        if let Some(answering) = self.answering.take() {
            match answering.press(key) {
                Typing::GoesOn(answering) => self.answering = Some(answering),
                Typing::Done { open, text } => return Some(Action::Answer { open, text }),
                Typing::Abandoned => {}
            }
            return None;
        }

        self.notice.clear();
        if key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL) {
            return Some(Action::Quit);
        }
        if let Some(id) = self.to_cancel.take() {
            if key.code != KeyCode::Char('y') {
                return None;
            }
            self.notice = "Cancelling…".into();
            return Some(Action::Cancel(id));
        }

        let row = self.selected_row;
        let last_row = self.tree.agents().len() - 1;
        match key.code {
            KeyCode::Char('q') | KeyCode::Esc => return Some(Action::Quit),
            KeyCode::Char('c') => self.to_cancel = Some(self.selected().id),
            KeyCode::Char('a') => self.start_answering(),
            KeyCode::Char('r') => self.selected_row = self.next_running_row().unwrap_or(row),
            KeyCode::Down | KeyCode::Char('j') => self.selected_row = last_row.min(row + 1),
            KeyCode::Up | KeyCode::Char('k') => self.selected_row = row.saturating_sub(1),
            KeyCode::PageDown => self.selected_row = last_row.min(row + ROWS_PER_PAGE),
            KeyCode::PageUp => self.selected_row = row.saturating_sub(ROWS_PER_PAGE),
            KeyCode::End | KeyCode::Char('G') => self.selected_row = last_row,
            KeyCode::Home | KeyCode::Char('g') => self.selected_row = 0,
            _ => {}
        }
        None
    }

    /// Opens the selected agent's ask, or else the tree's oldest.
    fn start_answering(&mut self) {
        let of_selected = self.asks.iter().find(|open| open.agent == self.selected().id);
        self.answering = of_selected.or(self.asks.first()).cloned().map(Answering::new);
    }

    /// The search goes on from the top when it reaches the last row.
    fn next_running_row(&self) -> Option<usize> {
        let agents = self.tree.agents();
        let mut later_rows = (1..=agents.len()).map(|step| (self.selected_row + step) % agents.len());
        later_rows.find(|&row| agents[row].status == Status::Running)
    }
}
