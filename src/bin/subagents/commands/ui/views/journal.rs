//! The part of an agent's journal that a view shows.

use std::collections::{HashMap, VecDeque};

use maud::{Markup, html};
use subagents::{
    AgentId, Result, Text,
    lifecycle::{Event, Record},
    observe::Observer,
};

use crate::{commands::ui::address::Address, terminal::text::brief};

const RECORDS_ON_A_PAGE: u64 = 2000;
/// The start of a tool's call is looked for among this many entries before its end.
pub const LONGEST_CALL: usize = 100;

#[derive(Default)]
pub struct Journal {
    /// The page's records. A journal also has the spawns and the endings of the agent's children.
    pub records: VecDeque<Record>,
    /// The number of the page's last record.
    last_shown: u64,
    last_read: u64,
    child_names: HashMap<AgentId, Text>,
}

impl Journal {
    /// The page ends with the record numbered `until`, or else with the latest.
    pub async fn catch_up(&mut self, observer: &Observer, id: AgentId, until: Option<u64>) -> Result<()> {
        for record in observer.journal(id, self.last_read.into()).await? {
            self.last_read += 1;
            if let Event::Spawned { name: Some(name), .. } = record.event() {
                self.child_names.insert(record.agent(), name.clone());
            }
            if until.is_some_and(|until| self.last_read > until) {
                continue;
            }
            if self.records.len() as u64 == RECORDS_ON_A_PAGE {
                self.records.pop_front();
            }
            self.records.push_back(record);
            self.last_shown = self.last_read;
        }
        Ok(())
    }

    pub fn name_of(&self, child: AgentId) -> String {
        self.child_names.get(&child).map_or_else(|| child.short(), |name| brief(name, 100))
    }

    /// A box that opens at its end and follows it, with links to the other pages.
    pub fn in_box(&self, address: &Address, entries: &Markup) -> Markup {
        let before = self.last_shown - self.records.len() as u64;
        let ending_at = |until: u64| address.with(|choices| choices.until = Some(until));
        let next_end = self.last_shown + RECORDS_ON_A_PAGE;
        html! {
            div #journal .journal data-follow tabindex="0" aria-label="The journal" {
                @if before > 0 { p #earlier .empty { a href=(ending_at(before)) { "Earlier" } } }
                (entries)
                @if self.last_shown < self.last_read {
                    p #later .empty {
                        @if next_end < self.last_read { a href=(ending_at(next_end)) { "Later" } " · " }
                        a href=(address) { "Latest" }
                    }
                }
            }
        }
    }
}
