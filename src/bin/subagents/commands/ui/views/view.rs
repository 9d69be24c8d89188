//! What a URL shows, and when that may have changed.

use std::{path::Path, sync::Arc};

use subagents::{AgentId, observe::Observer, store::RootEntry};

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
    choices: Choices,
    kind: Kind,
    /// The entries of the roots when the view was last rendered. Each commit changes its root's entry.
    rendered_at: Option<Vec<RootEntry>>,
}

enum Kind {
    Roots,
    Inbox,
    Tree { subject: Subject, view: Box<TreeView> },
    Agent { subject: Subject, tab: Tab, view: Box<AgentView> },
    Attempts { subject: Subject, view: AttemptsView },
}

/// The agent that a place names. It is looked for until it is found, and then stays the same.
struct Subject {
    name: String,
    found: Option<Found>,
}

#[derive(Clone, Copy)]
struct Found {
    id: AgentId,
    root: AgentId,
}

impl Subject {
    fn named(name: String) -> Self {
        Self { name, found: None }
    }

    async fn find(&mut self, observer: &Observer) -> Result<Found, Failure> {
        if self.found.is_none()
            && let Ok(id) = self.name.parse()
            && let Ok(root) = observer.root_of(id).await
        {
            // The page's own links have whole ids, which are found without a list of all roots.
            self.found = Some(Found { id, root: root.id });
        }
        if let Some(found) = self.found {
            return Ok(found);
        }
        let id = observer.resolve(&self.name).await?;
        let root = observer.root_of(id).await?.id;
        Ok(*self.found.insert(Found { id, root }))
    }
}

impl View {
    pub fn new(app: Arc<App>, place: Place, choices: Choices) -> Self {
        let kind = match place {
            Place::Roots => Kind::Roots,
            Place::Inbox => Kind::Inbox,
            Place::Tree { name } => Kind::Tree { subject: Subject::named(name), view: Box::default() },
            Place::Agent { name, tab } => Kind::Agent { subject: Subject::named(name), tab, view: Box::default() },
            Place::Attempts { name } => Kind::Attempts { subject: Subject::named(name), view: AttemptsView::default() },
        };
        Self { reader: Reader::new(app), choices, kind, rendered_at: None }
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
        check_store(&self.reader.app)?;
        let observer = &self.reader.app.observer.clone();
        let reader = &mut self.reader;
        let choices = &self.choices;
        Ok(match &mut self.kind {
            Kind::Roots => roots::show(&reader.app, choices).await?,
            Kind::Inbox => inbox::show(&reader.app).await?,
            Kind::Tree { subject, view } => {
                let root = subject.find(observer).await?.root;
                view.show(reader, root, choices).await?
            }
            Kind::Agent { subject, tab, view } => {
                let Found { id, root } = subject.find(observer).await?;
                let tree = observer.overview(root).await?;
                view.show(reader, &tree, id, *tab, choices).await?
            }
            Kind::Attempts { subject, view } => {
                let Found { id, root } = subject.find(observer).await?;
                view.show(reader, root, id, choices).await?
            }
        })
    }

    async fn root_entries(&mut self) -> Result<Vec<RootEntry>, Failure> {
        check_store(&self.reader.app)?;
        let observer = &self.reader.app.observer;
        Ok(match &mut self.kind {
            Kind::Roots | Kind::Inbox => observer.roots().await?,
            Kind::Tree { subject, .. } | Kind::Agent { subject, .. } | Kind::Attempts { subject, .. } => {
                let root = subject.find(observer).await?.root;
                vec![observer.root_of(root).await?]
            }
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
