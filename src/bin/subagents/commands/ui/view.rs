//! What a URL shows, and what that depends on.

use std::path::Path;

use subagents::{AgentId, observe::TreePage, store::RootEntry};

use super::{agent::AgentView, app::App, asks, content::Content, roots, tree};
use crate::Failure;

/// A view keeps what it has read, so that rendering it again costs less.
pub enum View {
    Roots { search: String },
    Inbox,
    Tree { root: AgentId, from: Option<AgentId>, page: Option<Box<TreePage>> },
    Agent(AgentView),
}

impl View {
    /// The entries of the roots that the view shows. It cannot change unless they do, so an idle page reads only these.
    pub async fn positions(&mut self, app: &App) -> Result<Vec<RootEntry>, Failure> {
        check_store(app)?;
        Ok(match self {
            Self::Roots { .. } | Self::Inbox => app.observer.roots().await?,
            Self::Tree { root, .. } => vec![app.observer.root_of(*root).await?],
            Self::Agent(view) => vec![view.root(&app.observer).await?],
        })
    }

    pub async fn render(&mut self, app: &App) -> Result<Content, Failure> {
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
