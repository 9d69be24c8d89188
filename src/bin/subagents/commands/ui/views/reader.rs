//! Where one view gets what it shows.

use std::sync::Arc;

use tokio::sync::watch;

use crate::commands::ui::{
    app::App,
    background::{ByRoot, Changes, Findings, Subscriptions, Tasks},
};

pub struct Reader {
    pub app: Arc<App>,
    pub tasks: Subscriptions<Tasks>,
    pub changes: Subscriptions<Changes>,
    pub findings: Subscriptions<Findings>,
    commands: watch::Receiver<ByRoot>,
}

impl Reader {
    pub fn new(app: Arc<App>) -> Self {
        Self {
            tasks: Subscriptions::to(&app.tasks),
            changes: Subscriptions::to(&app.changes),
            findings: Subscriptions::to(&app.findings),
            commands: app.commands.subscribe(),
            app,
        }
    }

    /// Whether anything that is not in the store has changed since the last call.
    pub fn take_news(&mut self) -> bool {
        let commands_have_changed = self.commands.borrow_and_update().has_changed();
        commands_have_changed || self.tasks.has_news() || self.changes.has_news() || self.findings.has_news()
    }
}
