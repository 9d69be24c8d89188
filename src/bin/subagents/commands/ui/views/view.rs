//! What a URL shows, and when that may have changed.

use std::{path::Path, sync::Arc};

use subagents::{AgentId, store::RootEntry};

use super::{agent::AgentView, attempts::AttemptsView, content::Content, inbox, reader::Reader, roots, tree::TreeView};
use crate::{
    Failure,
    commands::ui::{
        address::{Choices, Tab},
        app::App,
    },
};

/// A `name` is whatever the command line takes for an agent.
pub enum Place {
    Roots,
    Inbox,
    Tree { name: String },
    Agent { name: String, tab: Tab },
    Attempts { name: String },
}

/// A view keeps what it has read, so that rendering it again costs less.
pub struct View {
    reader: Reader,
    place: Place,
    choices: Choices,
    /// The agent that the place names, once that has been found.
    subject: Option<Subject>,
    /// The entries of the roots when the view was last rendered. Each commit changes its root's entry.
    rendered_at: Option<Vec<RootEntry>>,
    tree: TreeView,
    agent: AgentView,
    attempts: AttemptsView,
}

#[derive(Clone, Copy)]
struct Subject {
    id: AgentId,
    root: AgentId,
}

impl View {
    pub fn new(app: Arc<App>, place: Place, choices: Choices) -> Self {
        Self {
            reader: Reader::new(app),
            place,
            choices,
            subject: None,
            rendered_at: None,
            tree: TreeView::default(),
            agent: AgentView::default(),
            attempts: AttemptsView::default(),
        }
    }

    /// This reads only the roots' entries, so an idle page costs little.
    pub async fn may_have_changed(&mut self) -> bool {
        let has_news = self.reader.take_news();
        let entries = self.root_entries().await.ok();
        let has_moved = entries.is_none() || entries != self.rendered_at;
        self.rendered_at = entries;
        has_news || has_moved
    }

    pub async fn render(&mut self) -> Result<Content, Failure> {
        let rendered = self.try_to_render().await;
        if rendered.is_err() {
            self.rendered_at = None;
        }
        rendered
    }

    async fn try_to_render(&mut self) -> Result<Content, Failure> {
        let subject = self.find_subject().await?;
        let reader = &mut self.reader;
        let choices = &self.choices;
        Ok(match (&self.place, subject) {
            (Place::Tree { .. }, Some(Subject { root, .. })) => self.tree.show(reader, root, choices).await?,
            (Place::Agent { tab, .. }, Some(Subject { id, root })) => {
                let tree = reader.app.observer.overview(root).await?;
                self.agent.show(reader, &tree, id, *tab, choices).await?
            }
            (Place::Attempts { .. }, Some(Subject { id, root })) => {
                self.attempts.show(reader, root, id, choices).await?
            }
            (Place::Inbox, _) => inbox::show(&reader.app).await?,
            _ => roots::show(&reader.app, choices).await?,
        })
    }

    async fn root_entries(&mut self) -> Result<Vec<RootEntry>, Failure> {
        let subject = self.find_subject().await?;
        let observer = &self.reader.app.observer;
        Ok(match subject {
            Some(subject) => vec![observer.root_of(subject.root).await?],
            None => observer.roots().await?,
        })
    }

    /// Gives `None` for a view of the whole store.
    async fn find_subject(&mut self) -> Result<Option<Subject>, Failure> {
        let app = &self.reader.app;
        check_store(app)?;
        let (Place::Tree { name } | Place::Agent { name, .. } | Place::Attempts { name }) = &self.place else {
            return Ok(None);
        };
        if self.subject.is_none() {
            let id = match name.parse() {
                Ok(id) if app.observer.root_of(id).await.is_ok() => id,
                _ => app.observer.resolve(name).await?,
            };
            self.subject = Some(Subject { id, root: app.observer.root_of(id).await?.id });
        }
        Ok(self.subject)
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
