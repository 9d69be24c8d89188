//! What is beside a diff: the agent's check, its answer, and the box for a follow-up.

use maud::{Markup, html};
use subagents::{AgentId, Check, Child, Ending, backlog::TaskStatus};

use crate::commands::ui::parts::{buttons::Action, tasks, texts};

/// A task's check holds only for the commit that was checked, which git knows and the journal does not.
pub fn check(agent: &Child, task: Option<&TaskStatus>) -> Markup {
    let check: Option<&Check> = task.map_or(agent.check(), |task| task.check.as_ref());
    html! {
        section #{ "check-" (agent.id()) } .panel.check {
            h2 { "Check " (tasks::check(check)) }
            @match check {
                Some(check) if check.output.trim().is_empty() => p .quiet { "It printed nothing." },
                Some(check) => div .scrolls data-follow tabindex="0" { (texts::block(&check.output)) },
                None if agent.check().is_some() => p .quiet { "The branch has changed since its check ran." },
                None if !agent.status().is_terminal() => p .quiet { "None has run in this turn yet." },
                None => p .quiet { "None has run on this work." },
            }
        }
    }
}

pub fn answer(agent: &Child) -> Markup {
    html! {
        @if let Some(output) = agent.output().filter(|output| !output.trim().is_empty()) {
            section #{ "answer-" (agent.id()) } .panel.prose {
                h2 { "Its answer" }
                div .scrolls tabindex="0" { (texts::block(output)) }
            }
        }
    }
}

pub fn unread(agent: &Child) -> Markup {
    let count = agent.ending().map_or(0, Ending::discarded);
    html! {
        @if count > 0 && agent.status().is_terminal() {
            p #unread .failed { "Its turn ended with " (texts::counted(count, "message")) " not read." }
        }
    }
}

/// For an agent that takes no message any more, the script lists here what the person had not sent.
pub fn unsent_comments(id: AgentId) -> Markup {
    html! { div #unsent data-comments-of=(id) { div #pending-comments {} } }
}

/// The script lists the person's comments on lines here, and sends them with the form.
pub fn follow_up(id: AgentId) -> Markup {
    html! {
        form #send .follow-up method="post" action=(Action::Send.url(id)) data-comments-of=(id) {
            div #pending-comments {}
            textarea #message name="text" rows="2" data-draft=(id) data-key="c"
                placeholder="A follow-up or a correction" aria-label="A message to this agent" {}
            button #send-button .primary { "Send" }
        }
    }
}
