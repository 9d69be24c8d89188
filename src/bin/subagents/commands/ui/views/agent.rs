//! One agent: its activity, conversation, output and diff.

use maud::{Markup, html};
use subagents::{
    AgentId, Child, Result, WaitsFor,
    backlog::{TaskState, TaskStatus},
    observe::{AgentStatus, Overview},
};

use super::{activity, content::Content, conversation, diff::DiffView, journal::Journal, reader::Reader, review, tree};
use crate::{
    commands::ui::{
        address::{Address, Choices, Tab},
        background::Reading,
        parts::{
            asks, badges, banner,
            buttons::{Action, Button},
            steering::{self, Choice},
            tasks::{self, Desk},
            texts,
        },
    },
    html::parts::{agent_status, plain_name, usage, with_clocks},
    terminal::text::{brief, gist, safe},
};

#[derive(Default)]
pub struct AgentView {
    journal: Journal,
    diff: DiffView,
}

/// The agent that is shown, with all that is known of it.
struct Shown<'a> {
    tree: &'a Overview,
    agent: &'a AgentStatus,
    desk: &'a Desk<'a>,
    /// The agent as one of the root's tasks, if it is one.
    task: Option<&'a TaskStatus>,
    /// The filter of the list of tasks that the person has come from. The links keep it.
    filter: Option<&'a str>,
}

impl AgentView {
    pub async fn show(
        &mut self,
        reader: &mut Reader,
        tree: &Overview,
        id: AgentId,
        tab: Tab,
        choices: &Choices,
    ) -> Result<Content> {
        let observer = &reader.app.observer.clone();
        let root = &tree.root;
        let mut agent = observer.agent_status(id).await?;
        if id == root.id {
            agent.status = tree.status;
        }
        let commands = &reader.app.commands.of(root);
        let may_be_a_task = agent.workspace.is_some() || tree::was_given_tasks(tree);
        let tasks = if may_be_a_task { reader.tasks.latest(root.id).await } else { Reading::NotYet };
        let desk = &Desk { root, commands, tasks: tasks.value().map_or(&[], Vec::as_slice) };
        let shown = Shown { tree, agent: &agent, desk, task: desk.task(id), filter: choices.state.as_deref() };

        let body = html! {
            div #banners { (banner::of_desk(desk)) }
            (shown.way())
            (shown.heading())
            (shown.facts())
            (asks::list(&[asks::cards(observer, tree, Some(id)).await?]))
            (tree::findings(reader, root.id, Some(id)).await)
            (shown.tabs(tab))
            (self.content(reader, &shown, tab, choices).await?)
        };
        Ok(Content { title: plain_name(&agent), body })
    }

    async fn content(&mut self, reader: &mut Reader, shown: &Shown<'_>, tab: Tab, choices: &Choices) -> Result<Markup> {
        let observer = &reader.app.observer.clone();
        let agent = shown.agent;
        let id = agent.id;
        let takes_messages = agent.agent.is_some() && !agent.status.is_final();
        let follow_up = if takes_messages { review::follow_up(id) } else { review::unsent_comments(id) };
        let content = match tab {
            Tab::Activity | Tab::Conversation => {
                self.journal.catch_up(observer, id, choices.until).await?;
                let show = if tab == Tab::Activity { activity::show } else { conversation::show };
                self.journal.in_box(&Address::agent(id, tab), &show(&self.journal, id))
            }
            Tab::Output => output(&observer.agent(id).await?),
            Tab::Diff if agent.workspace.is_none() => {
                html! { p .empty { "It has no workspace. " code { "--worktree" } " gives each child one." } }
            }
            Tab::Diff => {
                let diff = self.diff.show(reader, id, shown.task, choices).await;
                let child = observer.agent(id).await?;
                return Ok(html! {
                    div #review .review {
                        section #content data-takes-comments=[takes_messages.then_some(id)] { (diff) }
                        aside #beside { (review::check(&child, shown.task)) (review::answer(&child)) (review::unread(&child)) (follow_up) }
                    }
                });
            }
        };
        Ok(html! { section #content { (content) } (follow_up) })
    }
}

fn output(agent: &Child) -> Markup {
    let has_any = agent.output().or(agent.error()).is_some();
    html! {
        @if !agent.status().is_terminal() {
            p .empty { "Its turn has not ended." @if has_any { " This is from the one before." } }
        } @else if !has_any {
            p .empty { "It has no output." }
        }
        @if let Some(error) = agent.error() { div .card.failed { (texts::block(error)) } }
        @if let Some(output) = agent.output() { div .card { (texts::block(output)) } }
    }
}

impl Shown<'_> {
    fn with_filter(&self, address: &Address) -> Address {
        address.with(|choices| choices.state = self.filter.map(String::from))
    }

    fn way(&self) -> Markup {
        let root = &self.tree.root;
        steering::way_up_to_tree(&root.name, &self.with_filter(&Address::tree(root.id)), &self.neighbours())
    }

    fn neighbours(&self) -> Markup {
        let fits_filter = |task: &TaskStatus| self.filter.is_none_or(|filter| filter == self.desk.filter_of(task));
        let all: Vec<&TaskStatus> =
            self.desk.tasks.iter().filter(|task| task.id == self.agent.id || fits_filter(task)).collect();
        let address = |task: &TaskStatus| self.with_filter(&tasks::address(task));
        let Some(place) = all.iter().position(|task| task.id == self.agent.id) else { return html! {} };
        html! {
            div .neighbours {
                span .quiet { "Task " (place + 1) " of " (all.len()) }
                @if let Some(previous) = all[..place].last() { a href=(address(previous)) data-key="p" { "Previous" } }
                @if let Some(next) = all.get(place + 1) { a href=(address(next)) data-key="n" { "Next" } }
            }
        }
    }

    fn heading(&self) -> Markup {
        let agent = self.agent;
        html! {
            div #heading .heading {
                h1 {
                    (plain_name(agent)) " "
                    @if let Some(task) = self.task { (self.desk.state(task)) }
                    @else if agent.id == self.tree.root.id { (badges::tree_status(self.tree)) }
                    @else { (agent_status(agent, self.tree.root.is_abandoned())) }
                }
                div #buttons .buttons { @for button in self.buttons() { (button) } }
            }
        }
    }

    fn buttons(&self) -> Vec<Button> {
        let agent = self.agent;
        if !agent.status.is_terminal() {
            return vec![Button::cancel(agent.id, "Cancel")];
        }
        let mut buttons = Vec::new();
        if let Some(task) = self.task {
            if !agent.status.is_final() && task.state != TaskState::Merged && !self.desk.commands.is_merging(task.id) {
                let question = "Close this task for good? Its branch stays.";
                buttons.push(Button::new(Action::Close, agent.id, "Close").asking(question));
            }
            buttons.extend(self.desk.next_step(task).map(Button::primary));
        } else if tasks::has_ended_badly(agent.status) && !agent.replaced {
            buttons.push(Button::new(Action::Retry, agent.id, "Retry").primary());
        }
        buttons
    }

    fn facts(&self) -> Markup {
        let agent = self.agent;
        let error = self.task.map_or(agent.error.as_deref(), |task| task.error.as_deref());
        let waits_for = agent.waits_for.as_ref().filter(|what| !matches!(what, WaitsFor::Person { .. }));
        html! {
            @if let Some(title) = self.task.and_then(tasks::title) { p #title .title { (title) } }
            p #facts .facts {
                @if let Some(agent_type) = &agent.agent { span { (brief(agent_type, 40)) } }
                span { code { (agent.id.short()) } }
                @if agent.usage.calls() > 0 { span { (usage(agent.usage)) } }
                @if let Some(workspace) = &agent.workspace { span { code { (safe(&workspace.branch)) } } }
                @if let Some(task) = self.task { (self.facts_of(task)) }
                @if let Some(waits_for) = waits_for { span { (with_clocks(&safe(&waits_for.to_string()))) } }
                (badges::labels(&agent.labels))
            }
            @if let Some(error) = error { p #error .failed { (gist(error, 400)) } }
        }
    }

    fn facts_of(&self, task: &TaskStatus) -> Markup {
        let target = brief(task.target.as_deref().unwrap_or_default(), 48);
        html! {
            @if let Some(commit) = &task.commit { span { "merged into " (target) " as " code { (format!("{commit:.8}")) } } }
            @if task.merges_cleanly == Some(true) { span { "goes into " (target) " cleanly" } }
            @if task.merges_cleanly == Some(false) { span .cancelled { "conflicts with " (target) } }
            (self.desk.after(task))
            (badges::merges_by_itself(self.tree))
            @if task.refused > 0 { span .cancelled { (texts::counted(task.refused, "request")) " refused" } }
            @if tasks::is_attempt(task) { span { a href=(Address::attempts(task.id)) { "Compare attempts" } } }
        }
    }

    fn tabs(&self, chosen: Tab) -> Markup {
        let tab = |tab: Tab| Choice {
            words: tab.to_string(),
            count: None,
            address: self.with_filter(&Address::agent(self.agent.id, tab)),
            is_chosen: tab == chosen,
        };
        steering::tabs(&[Tab::Activity, Tab::Conversation, Tab::Output, Tab::Diff].map(tab))
    }
}
