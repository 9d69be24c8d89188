//! What is around every view: the bar at the top, the notices, and the list of keys.

use axum::response::Html;
use maud::{Markup, html};

use super::{app::App, views::Content};
use crate::html::parts::document;

const KEYS: [(&str, &str); 10] = [
    ("j  k", "The next or the previous row, ask, file or changed line"),
    ("Enter", "Open the row"),
    ("c", "Comment on the line, or write a follow-up"),
    ("Ctrl+Enter", "Send what you have written"),
    ("1 to 4", "Choose a tab"),
    ("n  p", "The next or the previous task, or else page"),
    ("u", "Up, to the tree or to the roots"),
    ("r  i", "The roots, or the inbox"),
    ("/", "Search the roots"),
    ("Esc", "Leave a text box, or close this list"),
];

/// The document of a view that stays in step with the store.
pub fn around(app: &App, content: Content, open_asks: usize) -> Html<String> {
    let head = html! { (head(app)) script type="module" src="assets/main.js" {} };
    let body = html! {
        header #top {
            (links(open_asks))
            span #link role="status" {}
            button #show-keys .plain type="button" { "Keys " kbd { "?" } }
        }
        p #lost role="alert" hidden { "The server is lost, so this page may be out of date. Trying again…" }
        main #view data-title={ (content.title) " · subagents" } { (content.body) }
        p #notice role="status" {}
        dialog #keys {
            h2 { "Keys" }
            dl { @for (keys, meaning) in KEYS { dt { kbd { (keys) } } dd { (meaning) } } }
            p .quiet { "No key approves, merges or cancels. Reach such a button with Tab, and press Enter." }
        }
    };
    Html(document(&content.title, head, body).into_string())
}

/// The document of something that cannot change.
pub fn still(app: &App, content: Content) -> Html<String> {
    let body = html! { header #top { (links(0)) } main { (content.body) } };
    Html(document(&content.title, head(app), body).into_string())
}

fn head(app: &App) -> Markup {
    html! {
        base href={ "/" (app.token) "/" };
        link rel="icon" href="data:,";
        link rel="stylesheet" href="assets/desk.css";
        link rel="stylesheet" href="assets/diff.css";
    }
}

fn links(open_asks: usize) -> Markup {
    html! {
        nav aria-label="Main" {
            b { "subagents" }
            a href="." data-key="r" { "Roots" }
            a href="inbox" data-key="i" { "Inbox " span #open-asks { @if open_asks > 0 { (open_asks) } } }
        }
    }
}
