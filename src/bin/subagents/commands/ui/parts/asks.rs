//! Open asks, each with who asks, the whole of what for, and the means to answer.

use maud::{Markup, html};
use serde_json::{Map, Value};
use subagents::{
    AgentId, OpenAsk, Result,
    observe::{Observer, Overview},
};

use super::buttons::Action;
use crate::{
    commands::ui::address::{Address, Tab},
    html::parts::{clock, name},
    terminal::{describe, text::safe},
};

/// The list that the cards go in. While the pointer is in it, no card leaves its place, and new ones come last.
pub fn list(cards: &[Markup]) -> Markup {
    html! { section #asks data-steady="append" aria-label="Open asks" { @for card in cards { (card) } } }
}

/// A card for each open ask of the tree, or of `only` one of its agents.
pub async fn cards(observer: &Observer, tree: &Overview, only: Option<AgentId>) -> Result<Markup> {
    let mut asks = observer.asks_in(tree).await?;
    let unlisted = tree.open_asks.saturating_sub(asks.len());
    asks.retain(|open| only.is_none_or(|agent| agent == open.agent));
    let root = &tree.root;
    Ok(html! {
        @for open in &asks {
            article #{ "ask-" (root.id) "-" (open.id) } .card.ask data-item tabindex="-1" {
                p {
                    a href=(Address::agent(open.agent, Tab::Conversation)) { (name(&observer.agent_status(open.agent).await?)) }
                    " in " a href=(Address::tree(root.id)) { (describe::root_name(&root.name)) } " asks:"
                }
                (question(open.ask.prompt()))
                div .answers { (controls(root.id, open)) }
                @if !open.ask.rules().is_empty() {
                    small { "Always also grants, in this tree: " code { (safe(&open.ask.rules().join(", "))) } }
                }
                @if let Some(until) = open.until { small { "With no answer, it is refused at " (clock(until)) "." } }
            }
        }
        @if unlisted > 0 { p #{ "more-asks-" (root.id) } .quiet { (unlisted) " more asks of this tree come after its oldest." } }
    })
}

/// A request to use a tool ends with the tool's arguments as JSON, in which an edit is one long line.
fn question(prompt: &str) -> Markup {
    let Some((request, arguments)) = split_off_arguments(prompt) else { return html! { pre { (safe(prompt)) } } };
    html! {
        pre { (safe(request)) }
        dl .arguments { @for (name, value) in &arguments { dt { (safe(name)) } dd { pre { (safe(&as_words(value))) } } } }
    }
}

/// A command is never split, since a shell does not read its end as JSON.
fn split_off_arguments(prompt: &str) -> Option<(&str, Map<String, Value>)> {
    let start = prompt.find(": {\"")?;
    let request = &prompt[..start];
    let json = &prompt[start + ": ".len()..];
    let arguments: Map<String, Value> = serde_json::from_str(json).ok()?;
    // Reading JSON drops a repeated key, which the person must see.
    let is_whole = serde_json::to_string(&arguments).is_ok_and(|again| again == json);
    let is_command = prompt[..=start].contains(" run:");
    (is_whole && !is_command).then_some((request, arguments))
}

fn as_words(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn controls(root: AgentId, open: &OpenAsk) -> Markup {
    let form = |fields: Markup| {
        html! { form method="post" action=(Action::Answer.url(root)) { input type="hidden" name="ask" value=(open.id); (fields) } }
    };
    let draft = format!("{root}-{}", open.id);
    let schema = open.ask.schema();
    if schema["type"] == "boolean" {
        let yes = html! {
            button .primary name="verdict" value="yes" { "Approve" }
            @if !open.ask.rules().is_empty() { button name="verdict" value="always" { "Always" } }
        };
        // A form of its own, so that Enter in the reason never approves.
        let no = html! {
            input type="hidden" name="verdict" value="no";
            button { "Refuse" }
            input name="text" data-draft=(draft) placeholder="Why not? The agent reads this." aria-label="The reason for a no";
        };
        return html! { (form(yes)) (form(no)) };
    }
    if let Some(options) = schema["enum"].as_array() {
        return form(
            html! { @for option in options { button name="json" value=(option) { (safe(&as_words(option))) } } },
        );
    }
    let is_text = schema["type"] == "string";
    form(html! {
        textarea name=(if is_text { "text" } else { "json" }) rows="2" required data-draft=(draft) aria-label="Your answer" {}
        button .primary { "Answer" }
        @if !is_text { small { "JSON that fits " code { (safe(&schema.to_string())) } } }
    })
}
