//! Answering one ask. It takes the whole screen, since a person approves what they read.

use ratatui::{
    Frame,
    crossterm::event::{KeyCode, KeyEvent, KeyModifiers},
    layout::{Constraint, Layout},
    style::Stylize,
    text::Line,
    widgets::{Block, Borders, Paragraph, Wrap},
};
use subagents::OpenAsk;

use crate::terminal::text::safe;

pub struct Answering {
    open: OpenAsk,
    typed: String,
    scrolled: u16,
}

/// What a key has done to the answer.
pub enum Typing {
    GoesOn(Answering),
    Done { open: OpenAsk, text: String },
    Abandoned,
}

impl Answering {
    pub fn new(open: OpenAsk) -> Self {
        Self { open, typed: String::new(), scrolled: 0 }
    }

    fn is_yes_or_no(&self) -> bool {
        self.open.ask.schema()["type"] == "boolean"
    }

    pub fn press(mut self, key: KeyEvent) -> Typing {
        match key.code {
            KeyCode::Esc => return Typing::Abandoned,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Typing::Abandoned,
            KeyCode::Down => self.scrolled = self.scrolled.saturating_add(1),
            KeyCode::Up => self.scrolled = self.scrolled.saturating_sub(1),
            KeyCode::Char(key @ ('y' | 'n')) if self.is_yes_or_no() => {
                return Typing::Done { open: self.open, text: (key == 'y').to_string() };
            }
            _ if self.is_yes_or_no() => {}
            KeyCode::Enter => return Typing::Done { open: self.open, text: self.typed },
            KeyCode::Backspace => {
                self.typed.pop();
            }
            KeyCode::Char(key) => self.typed.push(key),
            _ => {}
        }
        Typing::GoesOn(self)
    }

    pub fn draw(&self, frame: &mut Frame<'_>) {
        let [question, footer] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
        let mut text = self.open.ask.prompt().to_owned();
        let mut keys = "y approves  n refuses".to_owned();
        if !self.is_yes_or_no() {
            text += &format!("\n\nThe answer must fit: {}", self.open.ask.schema());
            keys = format!("> {}▏  Enter answers", safe(&self.typed));
        }
        let block =
            Block::new().borders(Borders::TOP).title(format!("Ask {} from {} ", self.open.id, self.open.agent.short()));
        let text =
            Paragraph::new(safe(&text).replace('\t', "    ")).wrap(Wrap { trim: false }).scroll((self.scrolled, 0));
        frame.render_widget(text.block(block), question);
        frame.render_widget(Line::from(format!("{keys}  ↑↓ scroll  Esc leaves it open")).reversed(), footer);
    }
}
