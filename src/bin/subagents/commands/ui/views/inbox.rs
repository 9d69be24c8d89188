//! Every open ask of the store.

use maud::html;
use subagents::{Result, observe::Observer};

use super::content::Content;
use crate::commands::ui::{
    app::App,
    parts::{asks, banner},
};

pub async fn count_open_asks(observer: &Observer) -> Result<usize> {
    Ok(observer.overviews().await?.iter().flatten().map(|tree| tree.open_asks).sum())
}

pub async fn show(app: &App) -> Result<Content> {
    let mut banners = Vec::new();
    let mut cards = Vec::new();
    for tree in app.observer.overviews().await?.into_iter().flatten() {
        // An answer has no effect in a tree that nothing runs, so that is shown also once the ask has gone.
        banners.push(banner::of_tree(&tree.root, &app.commands.of(&tree.root)));
        if tree.open_asks > 0 {
            cards.push(asks::cards(&app.observer, &tree, None).await?);
        }
    }
    let body = html! {
        div #heading .heading { h1 { "Inbox" } }
        (asks::list(&cards))
        @if cards.is_empty() { p #none .empty { "No agent is waiting for you." } }
        div #stopped-trees { @for banner in &banners { (banner) } }
    };
    Ok(Content { title: "Inbox".into(), body })
}
