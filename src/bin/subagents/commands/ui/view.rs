//! What a URL shows, and what that depends on.

use std::path::Path;

use maud::{Markup, html};
use subagents::{AgentId, observe::TreePage, store::RootEntry};

use super::{App, agent::AgentView, asks, roots, tree};
use crate::{Failure, terminal::output::safe};

/// It keeps what it has read, so that it can be rendered again for less.
pub enum View {
    Roots { search: String },
    Inbox,
    Tree { root: AgentId, from: Option<AgentId>, page: Option<Box<TreePage>> },
    Agent(AgentView),
}

pub struct Shown {
    pub title: String,
    pub body: Markup,
}

impl View {
    /// The view is the same for as long as this is. It is all that an idle page reads.
    pub async fn positions(&mut self, app: &App) -> Result<Vec<RootEntry>, Failure> {
        check_store(app)?;
        Ok(match self {
            Self::Roots { .. } | Self::Inbox => app.observer.roots().await?,
            Self::Tree { root, .. } => vec![app.observer.root_of(*root).await?],
            Self::Agent(view) => vec![view.root(&app.observer).await?],
        })
    }

    pub async fn render(&mut self, app: &App) -> Result<Shown, Failure> {
        check_store(app)?;
        let observer = &app.observer;
        Ok(match self {
            Self::Roots { search } => roots::list(observer, search).await?,
            Self::Inbox => asks::inbox(observer).await?,
            Self::Tree { root, from, page } => {
                let fresh = match page.take() {
                    Some(earlier) => observer.refreshed(*earlier).await?,
                    None => observer.tree_page(*root, *from).await?,
                };
                tree::show(observer, page.insert(Box::new(fresh))).await?
            }
            Self::Agent(view) => view.show(observer).await?,
        })
    }
}

/// SQLite would go on reading a file that has been deleted.
fn check_store(app: &App) -> Result<(), Failure> {
    let store = &app.options.store;
    if app.options.is_postgres() || Path::new(store).exists() {
        return Ok(());
    }
    Err(format!("the store {store} is gone; once there is one again, restart `subagents ui`").into())
}

pub fn problem(error: &Failure) -> Shown {
    let why = match error.downcast_ref() {
        Some(subagents::Error::UnknownAgent { .. }) => {
            "The store has no such agent. Its tree may have been deleted.".into()
        }
        _ => safe(&error.to_string()),
    };
    let body = html! { h1 { "This cannot be shown" } p .failed role="alert" { (why) } };
    Shown { title: "Error".into(), body }
}
