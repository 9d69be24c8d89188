//! One tree: its totals, asks and findings, and then its tasks or its agents.

use maud::{Markup, html};
use subagents::{
    AgentId, Result, Status,
    observe::{Finding, FindingKind, Observer, Overview, TreePage},
};

use super::{content::Content, reader::Reader, task_list};
use crate::{
    commands::ui::{
        address::{Address, Choices, Listing, Tab},
        background::{Reading, TreeCommands},
        parts::{
            asks, badges, banner,
            buttons::{Action, Button},
            steering::{self, Choice},
            tasks::{Desk, has_ended_badly},
            texts,
        },
    },
    html::{
        parts::{clock, plain_name, usage, with_clocks},
        timeline::Table,
        words,
    },
    setup::kept_flags::KeptFlags,
    terminal::{describe, text::safe},
};

#[derive(Default)]
pub struct TreeView {
    page: Option<TreePage>,
    has_tasks: bool,
}

/// A list of tasks or of agents, with the parts of the page that depend on which it is.
struct List {
    banners: Markup,
    buttons: Vec<Button>,
    /// Such as "12 tasks".
    size: String,
    rows: Markup,
}

impl List {
    fn plain(tree: &Overview, commands: &TreeCommands, rows: Markup) -> Self {
        Self {
            banners: banner::of_tree(&tree.root, commands),
            buttons: Vec::new(),
            size: texts::counted(tree.statuses.values().sum(), "agent"),
            rows,
        }
    }

    fn of_agents(tree: &Overview, commands: &TreeCommands, rows: Markup) -> Self {
        let mut list = Self::plain(tree, commands, rows);
        if has_ended_badly(tree.status) {
            list.buttons.push(Button::new(Action::Retry, tree.root.id, "Retry what did not complete"));
        }
        list
    }

    fn of_tasks(desk: &Desk<'_>, choices: &Choices) -> Self {
        Self {
            banners: banner::of_desk(desk),
            buttons: task_list::buttons(desk),
            size: texts::counted(desk.tasks.len(), "task"),
            rows: task_list::show(desk, choices),
        }
    }
}

impl TreeView {
    pub async fn show(&mut self, reader: &mut Reader, root: AgentId, choices: &Choices) -> Result<Content> {
        let observer = &reader.app.observer.clone();
        let tree = &observer.overview(root).await?;
        let commands = &reader.app.commands.of(&tree.root);
        self.has_tasks = self.has_tasks || has_tasks(observer, tree).await?;
        let listing = if self.has_tasks { choices.list.unwrap_or(Listing::Tasks) } else { Listing::Agents };

        let List { banners, buttons, size, rows } = match listing {
            Listing::Agents => List::of_agents(tree, commands, self.agents(observer, tree, choices).await?),
            Listing::Tasks => match reader.tasks.latest(root).await {
                Reading::Read(tasks) => List::of_tasks(&Desk { root: &tree.root, commands, tasks: &tasks }, choices),
                unread => List::plain(tree, commands, texts::in_place_of(&unread)),
            },
        };

        let title = describe::root_name(&tree.root.name);
        let body = html! {
            div #banners { (banners) }
            (steering::way_up_to_roots())
            div #heading .heading {
                // The worst outcome of a night's tasks says little, and their filters say the rest.
                h1 { (title) " " @if listing == Listing::Agents || !tree.root.at_rest { (badges::tree_status(tree)) } }
                div #buttons .buttons {
                    @if !tree.root.at_rest { (Button::cancel(root, "Cancel all")) }
                    @for button in &buttons { (button) }
                }
            }
            (facts(tree, &size))
            (asks::list(&[asks::cards(observer, tree, None).await?]))
            (findings(reader, root, None).await)
            @if self.has_tasks { (tabs(root, listing)) }
            section #list { (rows) }
        };
        Ok(Content { title, body })
    }

    async fn agents(&mut self, observer: &Observer, tree: &Overview, choices: &Choices) -> Result<Markup> {
        let status: Option<Status> = choices.state.as_deref().and_then(|word| word.parse().ok());
        let number = choices.page();
        let mut page = match self.page.take() {
            Some(earlier) => observer.refreshed(earlier).await?,
            None => observer.numbered_page(tree.root.id, status, number).await?,
        };
        // A page past the end is the last page.
        let page_count = page.page_count();
        if number > page_count {
            page = observer.numbered_page(tree.root.id, status, page_count).await?;
        } else {
            self.page = Some(page.clone());
        }
        let list = agents_with(tree.root.id, status);
        let table = Table {
            agents: &page.agents,
            timeline: &page.timeline,
            now: if tree.root.is_abandoned() { tree.root.updated } else { observer.now() },
            is_whole: page.is_whole(),
            has_links: true,
            is_abandoned: tree.root.is_abandoned(),
        };
        Ok(html! {
            (steering::filters(&status_filters(tree, status)))
            (table)
            @if page.agents.is_empty() { p #none .empty { "No agent is here." } }
            (steering::pager(&list, number.min(page_count), page_count))
        })
    }
}

/// Whether the root was run with a list of tasks.
pub fn was_given_tasks(tree: &Overview) -> bool {
    KeptFlags::in_labels(&tree.labels).tasks.is_some()
}

/// To be sure would take the whole history, which is long in a large tree.
async fn has_tasks(observer: &Observer, tree: &Overview) -> Result<bool> {
    if was_given_tasks(tree) {
        return Ok(true);
    }
    let first_page = observer.tree_page(tree.root.id, None).await?;
    Ok(first_page.agents.iter().any(|agent| agent.depth == 1 && agent.workspace.is_some()))
}

fn facts(tree: &Overview, size: &str) -> Markup {
    html! {
        p #facts .facts {
            span { (size) }
            @if tree.usage.calls() > 0 { span { (usage(tree.usage)) } }
            span { "changed " (clock(tree.root.updated)) }
            (badges::merges_by_itself(tree))
            (badges::labels(&tree.labels))
        }
    }
}

fn tabs(root: AgentId, chosen: Listing) -> Markup {
    let tab = |words: &str, listing: Listing| Choice {
        words: words.into(),
        count: None,
        address: Address::tree(root).with(|choices| choices.list = Some(listing)),
        is_chosen: listing == chosen,
    };
    steering::tabs(&[tab("Tasks", Listing::Tasks), tab("Timeline", Listing::Agents)])
}

fn agents_with(root: AgentId, status: Option<Status>) -> Address {
    Address::tree(root).with(|choices| {
        choices.list = Some(Listing::Agents);
        choices.state = status.map(|status| status.to_string());
    })
}

fn status_filters(tree: &Overview, chosen: Option<Status>) -> Vec<Choice> {
    let filter = |words: String, status: Option<Status>, count: usize| Choice {
        words,
        count: Some(count),
        address: agents_with(tree.root.id, status),
        is_chosen: status == chosen,
    };
    let mut filters = vec![filter("all".into(), None, tree.statuses.values().sum())];
    for status in Status::ALL {
        let count = tree.statuses.get(&status).copied().unwrap_or(0);
        let is_interrupted = status == Status::Running && tree.root.is_abandoned();
        let words = if is_interrupted { words::INTERRUPTED.into() } else { words::status(status) };
        if count > 0 || chosen == Some(status) {
            filters.push(filter(words, Some(status), count));
        }
    }
    filters
}

/// The findings of the tree, or about `only` one of its agents. Asks and a missing owner have places of their own.
pub async fn findings(reader: &mut Reader, root: AgentId, only: Option<AgentId>) -> Markup {
    let reading = reader.findings.latest(root).await;
    let is_shown = |finding: &&Finding| {
        let is_shown_elsewhere = matches!(finding.kind, FindingKind::OpenAsk | FindingKind::NoOwner);
        !is_shown_elsewhere && (only.is_none() || finding.agent.is_none() || finding.agent == only)
    };
    let observer = &reader.app.observer;
    html! {
        section #findings aria-label="What is stuck" {
            @for finding in reading.value().into_iter().flatten().filter(is_shown) {
                div .card.finding {
                    p {
                        @if let Some(id) = finding.agent {
                            @let name = observer.agent_status(id).await.map_or(id.short(), |agent| plain_name(&agent));
                            a href=(Address::agent(id, Tab::Activity)) { (name) } ": "
                        }
                        (with_clocks(&safe(&finding.detail)))
                    }
                    small { (with_clocks(&safe(&finding.remedy))) }
                }
            }
        }
    }
}
