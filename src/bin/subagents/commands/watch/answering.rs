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

use crate::terminal::{describe, text::safe};

pub struct Answering {
    open: OpenAsk,
    typed: String,
    /// What is typed is the reason for a no.
    is_giving_reason: bool,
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
        Self { open, typed: String::new(), is_giving_reason: false, scrolled: 0 }
    }

    fn takes_one_key(&self) -> bool {
        self.open.ask.schema()["type"] == "boolean" && !self.is_giving_reason
    }

    pub fn press(mut self, key: KeyEvent) -> Typing {
        match key.code {
            KeyCode::Esc => return Typing::Abandoned,
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return Typing::Abandoned,
            KeyCode::Down => self.scrolled = self.scrolled.saturating_add(1),
            KeyCode::Up => self.scrolled = self.scrolled.saturating_sub(1),
            KeyCode::Char(key @ ('y' | 'n')) if self.takes_one_key() => {
                return Typing::Done { open: self.open, text: (key == 'y').to_string() };
            }
            // The `a` that opened this screen must grant nothing if it is pressed twice.
            KeyCode::Char('A') if self.takes_one_key() && !self.open.ask.rules().is_empty() => {
                return Typing::Done { open: self.open, text: "always".into() };
            }
            KeyCode::Char('w') if self.takes_one_key() => self.is_giving_reason = true,
            _ if self.takes_one_key() => {}
            KeyCode::Enter if self.is_giving_reason => {
                return Typing::Done { open: self.open, text: format!("no {}", self.typed) };
            }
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
        let mut keys = "y approves  n refuses  w says why not".to_owned();
        if let Some(always) = describe::always(&self.open.ask) {
            // It comes first, so that no prompt can push it off the screen.
            text = format!("{always}\n\n{text}");
            keys = format!("A always  {keys}");
        }
        if self.is_giving_reason {
            keys = format!("Why not? {}▏  Enter refuses", safe(&self.typed));
        } else if !self.takes_one_key() {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn answer_after(keys: &str, rules: &[&str]) -> Option<String> {
        let agent = "01a2cb5e-5c7a-700e-b56c-f2e4f3e79be0";
        let open = json!({"id": 1, "agent": agent, "prompt": "May I?", "schema": {"type": "boolean"}, "rules": rules});
        let mut answering = Answering::new(serde_json::from_value(open).unwrap());
        for key in keys.chars() {
            match answering.press(if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) }.into()) {
                Typing::GoesOn(next) => answering = next,
                Typing::Done { text, .. } => return Some(text),
                Typing::Abandoned => break,
            }
        }
        None
    }

    #[test]
    fn a_capital_a_grants_always_and_a_reason_is_typed_after_w() {
        assert_eq!(answer_after("aA", &["Bash(ls:*)"]).unwrap(), "always");
        assert_eq!(answer_after("aA\n", &[]), None);
        assert_eq!(answer_after("wAny other way\n", &["Bash(ls:*)"]).unwrap(), "no Any other way");
    }
}
