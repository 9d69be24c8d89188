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

use super::{
    App, tree,
    view::{self, View},
};
use crate::commands::diagnostics;

const POLL: Duration = Duration::from_millis(200);
const FINDINGS_PAUSE: Duration = Duration::from_secs(3);
/// A turn that has been silent for this long is a finding, so a tree with work is examined once more by then.
const SILENCE: Duration = Duration::from_secs(60);
/// After some work, a stream rests this many times as long.
const REST: u32 = 5;

pub fn stream(app: Arc<App>, view: View) -> impl IntoResponse {
    let (sender, mut events) = mpsc::channel(1);
    let root = if let View::Tree { root, .. } = view { Some(root) } else { None };
    tokio::spawn(async move {
        let outlet = |name| Outlet { name, sender: &sender, last: String::new() };
        tokio::select! {
            () = sender.closed() => {}
            never = follow_view(&app, view, outlet("view")) => match never {},
            never = follow_findings(&app, root, outlet("findings")) => match never {},
        }
    });
    let events =
        stream::poll_fn(move |context| events.poll_recv(context).map(|event| event.map(Ok::<Event, Infallible>)));
    Sse::new(events).keep_alive(KeepAlive::default())
}

struct Outlet<'a> {
    name: &'static str,
    sender: &'a mpsc::Sender<Event>,
    last: String,
}

impl Outlet<'_> {
    /// As a JSON string, since an event cannot carry every line ending.
    async fn push(&mut self, html: Markup) {
        let data = serde_json::Value::from(html.into_string()).to_string();
        if data != self.last {
            let _ = self.sender.send(Event::default().event(self.name).data(&data)).await;
            self.last = data;
        }
    }
}

async fn follow_view(app: &App, mut view: View, mut outlet: Outlet<'_>) -> Infallible {
    let mut shown_at = None;
    loop {
        let started = Instant::now();
        let positions = view.positions(app).await.ok();
        if positions.is_none() || positions != shown_at {
            let rendered = view.render(app).await;
            shown_at = positions.filter(|_| rendered.is_ok());
            outlet.push(rendered.unwrap_or_else(|error| view::problem(&error)).body).await;
        }
        sleep(POLL.max(started.elapsed() * REST).min(SILENCE / 10)).await;
    }
}

async fn follow_findings(app: &App, root: Option<AgentId>, mut outlet: Outlet<'_>) -> Infallible {
    let Some(root) = root else { return std::future::pending().await };
    let mut examined_at = None;
    let mut again_at = None;
    loop {
        let started = Instant::now();
        let position = app.observer.root_of(root).await.ok();
        let has_changed = position != examined_at;
        if (has_changed || again_at.is_some_and(|at| at <= started))
            && let Ok(snapshot) = diagnostics::snapshot(&app.options, &root.to_string(), SILENCE).await
        {
            outlet.push(tree::findings(&snapshot.findings)).await;
            let has_work = position.as_ref().is_some_and(|root| !root.at_rest);
            (examined_at, again_at) = (position, (has_changed && has_work).then(|| Instant::now() + SILENCE));
        }
        sleep(FINDINGS_PAUSE.max(started.elapsed() * REST)).await;
    }
}
