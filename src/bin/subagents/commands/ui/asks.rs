//! Open asks, each with who asks, the whole of what for, and the means to answer.

use maud::{Markup, html};
use serde_json::Value;
use subagents::{
    AgentId, OpenAsk, Result,
    observe::{Observer, Overview},
};

use super::content::Content;
use crate::{
    html::parts::{clock, name},
    terminal::text::{brief, safe},
};

pub async fn inbox(observer: &Observer) -> Result<Content> {
    let trees: Vec<Overview> =
        observer.overviews().await?.into_iter().flatten().filter(|tree| tree.open_asks > 0).collect();
    let body = html! {
        h1 { "Inbox" }
        @for tree in &trees { section #(tree.root.id) { (cards(observer, tree, None).await?) } }
        @if trees.is_empty() { p .quiet { "No agent is waiting for you." } }
    };
    Ok(Content { title: "Inbox".into(), body })
}

/// A card for each open ask of the tree, or of `only` one of its agents.
pub async fn cards(observer: &Observer, tree: &Overview, only: Option<AgentId>) -> Result<Markup> {
    let asks = observer.asks_in(tree).await?;
    Ok(html! {
        @for open in asks.iter().filter(|open| only.is_none_or(|agent| agent == open.agent)) {
            article .card.ask #{ "ask-" (tree.root.id) "-" (open.id) } {
                p {
                    a href={ "agent/" (open.agent) "/activity" } { (name(&observer.agent_status(open.agent).await?)) }
                    " in " a href={ "tree/" (tree.root.id) } { (brief(&tree.root.name, 60)) } " asks:"
                }
                pre { (safe(open.ask.prompt())) }
                form method="post" action={ "answer/" (tree.root.id) "/" (open.id) } { (controls(open)) }
                @if let Some(until) = open.until { small { "Unanswered, it is refused at " (clock(until)) "." } }
            }
        }
        @if tree.open_asks > asks.len() { p .quiet { (tree.open_asks - asks.len()) " more of this tree come after these." } }
    })
}

fn controls(open: &OpenAsk) -> Markup {
    let schema = open.ask.schema();
    let words = |option: &Value| option.as_str().map_or_else(|| option.to_string(), String::from);
    html! {
        @if schema["type"] == "boolean" {
            button .primary name="json" value="true" { "Approve" }
            button name="json" value="false" { "Refuse" }
        } @else if let Some(options) = schema["enum"].as_array() {
            @for option in options { button name="json" value=(option) { (safe(&words(option))) } }
        } @else {
            @let is_text = schema["type"] == "string";
            textarea name=(if is_text { "text" } else { "json" }) rows="2" required aria-label="Your answer" {}
            button .primary { "Answer" }
            @if !is_text { small { "JSON that fits " code { (safe(&schema.to_string())) } } }
        }
    }
}
