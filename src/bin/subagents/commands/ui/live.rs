//! Pushing a view, and a tree's findings, whenever they have changed. An event is named by the element that it fills.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::response::{
    IntoResponse, Sse,
    sse::{Event, KeepAlive},
};
use futures_util::stream;
use maud::Markup;
use subagents::AgentId;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{app::App, content::Content, tree, view::View};
use crate::commands::inspect::diagnostics;

const POLL: Duration = Duration::from_millis(200);
const FINDINGS_PAUSE: Duration = Duration::from_secs(3);
/// A turn that has been silent for this long is a finding, so a tree with work is examined once more by then.
const SILENCE: Duration = Duration::from_secs(60);
/// After reading the store, a stream pauses this many times as long as that took.
const PAUSE_FACTOR: u32 = 5;
const MAX_VIEW_PAUSE: Duration = Duration::from_secs(6);

pub fn stream(app: Arc<App>, view: View) -> impl IntoResponse {
    let (sender, mut events) = mpsc::channel(1);
    let root = if let View::Tree { root, .. } = view { Some(root) } else { None };
    tokio::spawn(async move {
        let element = |name| Element { name, sender: &sender, last: String::new() };
        tokio::select! {
            () = sender.closed() => {}
            never = follow_view(&app, view, element("view")) => match never {},
            never = follow_findings(&app, root, element("findings")) => match never {},
        }
    });
    let events =
        stream::poll_fn(move |context| events.poll_recv(context).map(|event| event.map(Ok::<Event, Infallible>)));
    Sse::new(events).keep_alive(KeepAlive::default())
}

/// An element of the open page, to which HTML is sent when it differs from the last.
struct Element<'a> {
    name: &'static str,
    sender: &'a mpsc::Sender<Event>,
    last: String,
}

impl Element<'_> {
    /// Sends the HTML as a JSON string, since an event cannot carry every line ending.
    async fn push(&mut self, html: Markup) {
        let data = serde_json::Value::from(html.into_string()).to_string();
        if data != self.last {
            let _ = self.sender.send(Event::default().event(self.name).data(&data)).await;
            self.last = data;
        }
    }
}

async fn follow_view(app: &App, mut view: View, mut element: Element<'_>) -> Infallible {
    let mut shown_at = None;
    loop {
        let started = Instant::now();
        let positions = view.positions(app).await.ok();
        if positions.is_none() || positions != shown_at {
            let content = match view.render(app).await {
                Ok(content) => {
                    shown_at = positions;
                    content
                }
                Err(error) => {
                    shown_at = None;
                    Content::problem(&error)
                }
            };
            element.push(content.body).await;
        }
        sleep(POLL.max(started.elapsed() * PAUSE_FACTOR).min(MAX_VIEW_PAUSE)).await;
    }
}

async fn follow_findings(app: &App, root: Option<AgentId>, mut element: Element<'_>) -> Infallible {
    let Some(root) = root else { return std::future::pending().await };
    let mut examined_at = None;
    let mut again_at = None;
    loop {
        let started = Instant::now();
        let position = app.observer.root_of(root).await.ok();
        let has_changed = position != examined_at;
        let is_due = again_at.is_some_and(|due| due <= started);
        if (has_changed || is_due)
            && let Ok(snapshot) = diagnostics::snapshot(&app.options, &root.to_string(), SILENCE).await
        {
            element.push(tree::findings(&snapshot.findings)).await;
            let has_work = position.as_ref().is_some_and(|root| !root.at_rest);
            examined_at = position;
            again_at = if has_changed && has_work { Some(Instant::now() + SILENCE) } else { None };
        }
        sleep(FINDINGS_PAUSE.max(started.elapsed() * PAUSE_FACTOR)).await;
    }
}
