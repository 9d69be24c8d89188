//! One tree: its totals, asks, findings and timeline.

use maud::{Markup, html};
use subagents::{
    Result,
    observe::{Finding, FindingKind, Observer, TreePage},
};

use super::{actions, asks, content::Content, roots};
use crate::{
    html::{
        parts::{status, totals},
        timeline::Table,
    },
    terminal::{describe, text::safe},
};

pub async fn show(observer: &Observer, page: &TreePage) -> Result<Content> {
    let tree = &page.overview;
    let now = observer.now();
    let title = describe::root_name(&tree.root.name);
    let table =
        Table { agents: &page.agents, timeline: &page.timeline, now, is_whole: page.is_whole(), has_links: true };
    let body = html! {
        div #heading .heading {
            h1 { (title) " " (status(tree.status, tree.reason)) " " (roots::labels(&tree.labels)) }
            @if !tree.root.at_rest { (actions::cancel_form(tree.root.id, "Cancel all")) }
        }
        (totals(&tree.statuses, tree.usage))
        section #asks { (asks::cards(observer, tree, None).await?) }
        section #findings {}
        @if !page.notable.is_empty() {
            section #notable {
                h2 { "Running, or lately in trouble" }
                (Table { agents: &page.notable, ..table })
                h2 { "All agents" }
            }
        }
        section #agents { (table) }
        @if !page.is_whole() {
            p #pages {
                a href={ "tree/" (tree.root.id) } { "First page" }
                @if let Some(next) = page.next { " · " a href={ "tree/" (tree.root.id) "?from=" (next) } { "Next page" } }
            }
        }
    };
    Ok(Content { title, body })
}

/// Open asks are left out, since they have cards of their own.
pub fn findings(findings: &[Finding]) -> Markup {
    html! {
        @for finding in findings.iter().filter(|finding| finding.kind != FindingKind::OpenAsk) {
            div .card.finding {
                p {
                    @if let Some(agent) = finding.agent { a href={ "agent/" (agent) "/activity" } { (agent.short()) } ": " }
                    (safe(&finding.detail))
                }
                span .quiet { (safe(&finding.remedy)) }
            }
        }
    }
}
