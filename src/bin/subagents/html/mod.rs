//! What the live page and `report --html` have in common. Maud escapes all text, and `output` spells out what would act
//! on a terminal or reorder a line.

pub mod timeline;

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use subagents::{
    QueueReason, Status, Timestamp, Usage,
    observe::{Timeline, Totals, TreeStatus},
};

use self::timeline::Table;
use crate::terminal::describe;

pub fn document(title: &str, head: Markup, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                (head)
                title { (title) " · subagents" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { (body) }
        }
    }
}

/// One file with no script and no request.
pub fn report(tree: &TreeStatus, timeline: &Timeline, now: Timestamp) -> String {
    let top = tree.top();
    let agents = tree.agents();
    let title = describe::agent(top, top);
    let policy =
        html! { meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"; };
    let body = html! {
        main {
            h1 { (title) " " (status(top.status, top.reason)) }
            (totals(&Totals::of(&agents[1..]).statuses, Totals::of(agents).usage))
            (Table { agents, timeline, now, is_whole: true, has_links: false })
        }
    };
    document(&title, policy, body).into_string()
}

pub fn status(status: Status, reason: Option<QueueReason>) -> Markup {
    html! { span class={ "status " (status) } { (describe::plain_status(status, reason)) } }
}

pub fn counts(statuses: &BTreeMap<Status, usize>) -> Markup {
    html! { @for (status, count) in statuses { span class={ "status " (status) } { (count) " " (status) } " " } }
}

pub fn totals(statuses: &BTreeMap<Status, usize>, usage: Usage) -> Markup {
    html! {
        p .totals {
            (counts(statuses))
            @if usage.calls() > 0 { span .quiet { (usage.calls()) " model calls, " (describe::usage(usage)) } }
        }
    }
}
