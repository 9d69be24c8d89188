//! Drawing the view. Only the rows in sight are built, so its cost does not grow with the tree.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Color, Style, Stylize},
    text::Line,
    widgets::{Block, Borders, Cell, Paragraph, Row, Table},
};
use subagents::{OpenAsk, Status, Timestamp, observe::Totals};

use super::view::View;
use crate::terminal::{describe, text::brief};

const ASKS_SHOWN: usize = 3;

fn style(status: Status) -> Style {
    if !console::colors_enabled() {
        return Style::new().fg(Color::Reset);
    }
    Style::new().fg(match describe::colour(status) {
        console::Color::Cyan => Color::Cyan,
        console::Color::Blue => Color::LightBlue,
        console::Color::Green => Color::Green,
        console::Color::Red => Color::Red,
        console::Color::Yellow => Color::Yellow,
        _ => Color::Magenta,
    })
}

impl View {
    pub(super) fn draw(&mut self, frame: &mut Frame<'_>, now: Timestamp) {
        if let Some(answering) = &self.answering {
            return answering.draw(frame);
        }
        let shown_asks = &self.asks[..self.asks.len().min(ASKS_SHOWN)];
        let one_line = Constraint::Length(1);
        let for_asks = Constraint::Length(shown_asks.len() as u16);
        let [title, asks, tree, events, footer] =
            Layout::vertical([one_line, for_asks, Constraint::Fill(2), Constraint::Fill(1), one_line])
                .areas(frame.area());
        let ask_line = |open: &OpenAsk| {
            Line::from(format!("{} asks: {}", open.agent.short(), brief(open.ask.prompt(), usize::from(asks.width))))
        };
        frame.render_widget(Paragraph::new(Vec::from_iter(shown_asks.iter().map(ask_line))).bold(), asks);
        let top = self.tree.top();
        let agents = self.tree.agents();
        let is_orphan = self.tree.owner().is_none() && top.status == Status::Running;
        let heading = format!(
            "{}{}: {}  {}",
            describe::agent(top, top),
            if is_orphan { " (no owner)" } else { "" },
            describe::counts(&Totals::of(&agents[1..]).statuses),
            describe::usage(Totals::of(agents).usage),
        );
        frame.render_widget(Line::from(heading).bold(), title);
        self.draw_tree(frame, tree, now);
        self.draw_events(frame, events);
        let line = match self.to_cancel {
            Some(id) => Line::from(format!("Cancel {} and all below it? y or n", id.short())).reversed(),
            None => Line::from(format!("↑↓ move  r next running  c cancel  a answer  q quit  {}", self.notice)),
        };
        frame.render_widget(line, footer);
    }

    fn draw_tree(&mut self, frame: &mut Frame<'_>, area: Rect, now: Timestamp) {
        // The border and the header take two lines. The table scrolls just enough to keep the selected row in sight.
        let height = usize::from(area.height.saturating_sub(2)).max(1);
        self.first_row = self.first_row.clamp((self.selected_row + 1).saturating_sub(height), self.selected_row);
        let agents = self.tree.agents();
        let rows = agents.iter().enumerate().skip(self.first_row).take(height).map(|(index, agent)| {
            let row = Row::new([
                Cell::from(agent.id.short()),
                describe::agent(agent, self.tree.top()).into(),
                Cell::from(describe::plain_status(agent.status, agent.reason)).style(style(agent.status)),
                describe::time(now.since(agent.since)).into(),
                describe::usage(Totals::of(&agents[index..=index + agent.descendants]).usage).into(),
                brief(&describe::doing(&agent.waits_for, &agent.activity), usize::from(area.width)).into(),
            ]);
            if index == self.selected_row { row.reversed() } else { row }
        });
        let widths = [
            Constraint::Length(9),
            Constraint::Fill(3),
            Constraint::Length(18),
            Constraint::Length(7),
            Constraint::Fill(2),
            Constraint::Fill(4),
        ];
        let header = Row::new(["ID", "AGENT", "STATUS", "FOR", "USED, WITH ALL BELOW", "DOING"]).bold();
        let block = Block::new().borders(Borders::TOP).title(format!("{} of {} ", self.selected_row + 1, agents.len()));
        frame.render_widget(Table::new(rows, widths).header(header).block(block), area);
    }

    fn draw_events(&self, frame: &mut Frame<'_>, area: Rect) {
        let id = self.selected().id;
        let hidden = self.events.len().saturating_sub(usize::from(area.height.saturating_sub(1)));
        let lines = self.events.iter().skip(hidden).map(|record| {
            let number = record.number_in(id).unwrap_or_default();
            let clock = describe::time_of_day(record.at());
            Line::from(format!(
                "{number:>5}  {clock}Z  {}",
                describe::record(record, Some(id), usize::from(area.width))
            ))
        });
        let block = Block::new().borders(Borders::TOP).title(format!("Events of {id} "));
        frame.render_widget(Paragraph::new(lines.collect::<Vec<Line<'_>>>()).block(block), area);
    }
}
