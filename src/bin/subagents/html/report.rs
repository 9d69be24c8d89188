//! The page that `report --html` writes. It is one file, with no script, and makes no request.

use maud::html;
use subagents::{
    Timestamp,
    observe::{Timeline, Totals, TreeStatus},
};

use super::{
    parts::{counts, document, status, usage},
    timeline::Table,
};
use crate::terminal::describe;

pub fn render(tree: &TreeStatus, timeline: &Timeline, now: Timestamp) -> String {
    let top = tree.top();
    let agents = tree.agents();
    let title = describe::agent(top, top);
    let policy =
        html! { meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"; };
    let body = html! {
        main {
            h1 { (title) " " (status(top.status, top.reason)) }
            p .totals {
                (counts(&Totals::of(&agents[1..]).statuses, false))
                span .quiet { (usage(Totals::of(agents).usage)) }
            }
            (Table { agents, timeline, now, is_whole: true, has_links: false, is_abandoned: false })
        }
    };
    document(&title, policy, body).into_string()
}
