//! The attempts at one task, side by side.

use std::collections::HashMap;

use maud::{Markup, html};
use subagents::{AgentId, Result, backlog::TaskStatus};

use super::{content::Content, diff::DiffView, reader::Reader, review};
use crate::{
    commands::ui::{
        address::{Address, Choices, Tab},
        parts::{
            banner,
            buttons::Button,
            steering,
            tasks::{self, Desk},
            texts,
        },
    },
    terminal::text::{brief, gist},
};

const ATTEMPTS_ON_A_PAGE: usize = 3;

#[derive(Default)]
pub struct AttemptsView {
    diffs: HashMap<AgentId, DiffView>,
}

impl AttemptsView {
    /// `id` is any one of the attempts.
    pub async fn show(
        &mut self,
        reader: &mut Reader,
        root: AgentId,
        id: AgentId,
        choices: &Choices,
    ) -> Result<Content> {
        let root = &reader.app.observer.root_of(root).await?;
        let commands = &reader.app.commands.of(root);
        let reading = reader.tasks.latest(root.id).await;
        let Some(tasks) = reading.value() else {
            return Ok(Content { title: "Attempts".into(), body: texts::in_place_of(&reading) });
        };
        let desk = Desk { root, commands, tasks };
        let Some(task) = desk.task(id) else {
            return Ok(Content::problem("This agent is not one of its root's tasks."));
        };
        let attempts = desk.attempts_at(task);
        let page = steering::page_of(&attempts, choices.page(), ATTEMPTS_ON_A_PAGE);

        let title = brief(&task.task, 200);
        let body = html! {
            div #banners { (banner::of_desk(&desk)) }
            (steering::way_up_to_tree(&root.name, &Address::tree(root.id), &html! {}))
            div #heading .heading { h1 { (title) " " span .quiet { (texts::counted(attempts.len(), "attempt")) } } }
            p #title .title { (brief(&task.title, 300)) }
            div #attempts .attempts { @for attempt in page.items { (self.column(reader, &desk, attempt).await?) } }
            (steering::pager(&Address::attempts(id), page.number, page.count))
        };
        Ok(Content { title, body })
    }

    async fn column(&mut self, reader: &mut Reader, desk: &Desk<'_>, attempt: &TaskStatus) -> Result<Markup> {
        let id = attempt.id;
        let agent = reader.app.observer.agent(id).await?;
        let diff = match agent.workspace() {
            Some(_) => self.diffs.entry(id).or_default().show(reader, id, Some(attempt), &Choices::default()).await,
            None => html! { p .empty { "It has not started." } },
        };
        Ok(html! {
            article #(id) .attempt {
                header {
                    div .heading {
                        h2 { a href=(Address::agent(id, Tab::Diff)) { (brief(&attempt.name, 200)) } " " (desk.state(attempt)) }
                        @if let Some(button) = desk.next_step(attempt).map(Button::primary) { (button) }
                    }
                    p .facts {
                        @if let Some(via) = tasks::via(attempt) { span { (via) } }
                        span { (tasks::lines(attempt)) }
                        span { @if attempt.merges_cleanly == Some(true) { "merges " } (tasks::merges(attempt)) }
                        span { (desk.time(attempt)) }
                        span { (tasks::cost(attempt)) }
                        (desk.after(attempt))
                    }
                    @if let Some(error) = &attempt.error { small .failed.reason { (gist(error, 300)) } }
                }
                div { (review::answer(&agent)) (review::check(&agent, Some(attempt))) }
                div { (diff) }
            }
        })
    }
}
