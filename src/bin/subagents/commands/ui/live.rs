//! Sending an open page its view, and the number of open asks, whenever they have changed.
//!
//! A browser has only six HTTP connections for one server, so this is a WebSocket.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    extract::{WebSocketUpgrade, ws::WebSocket},
    response::Response,
};
use serde::Serialize;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use super::{
    app::App,
    views::{self, Content, View},
};

const VIEW_POLL: Duration = Duration::from_millis(200);
const COUNT_POLL: Duration = Duration::from_millis(500);
/// After reading the store, a stream pauses this many times as long as that took.
const PAUSE_FACTOR: u32 = 5;
const MAX_PAUSE: Duration = Duration::from_secs(6);

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Update {
    View(String),
    OpenAsks(usize),
}

/// A hidden page has no `view`, since only its title can be seen.
pub fn stream(upgrade: WebSocketUpgrade, app: Arc<App>, view: Option<View>) -> Response {
    upgrade.on_upgrade(async move |socket| {
        let (sender, updates) = mpsc::channel(1);
        tokio::select! {
            () = send_until_closed(socket, updates) => {}
            never = follow_view(view, &sender) => match never {},
            never = follow_open_asks(&app, &sender) => match never {},
        }
    })
}

async fn send_until_closed(mut socket: WebSocket, mut updates: mpsc::Receiver<Update>) {
    loop {
        let is_open = tokio::select! {
            received = socket.recv() => matches!(received, Some(Ok(_))),
            Some(update) = updates.recv() => socket.send(serde_json::json!(update).to_string().into()).await.is_ok(),
        };
        if !is_open {
            return;
        }
    }
}

async fn follow_view(view: Option<View>, sender: &mpsc::Sender<Update>) -> Infallible {
    let Some(mut view) = view else { return std::future::pending().await };
    let mut shown = String::new();
    loop {
        let started = Instant::now();
        if view.may_have_changed().await {
            let content = view.render().await.unwrap_or_else(|error| Content::of_error(&error));
            let html = content.body.into_string();
            if html != shown {
                let _ = sender.send(Update::View(html.clone())).await;
                shown = html;
            }
        }
        pause_after(started, VIEW_POLL).await;
    }
}

async fn follow_open_asks(app: &App, sender: &mpsc::Sender<Update>) -> Infallible {
    let mut counted_at = None;
    let mut shown = None;
    loop {
        let started = Instant::now();
        let roots = app.observer.roots().await.ok();
        if roots != counted_at
            && let Ok(count) = views::count_open_asks(&app.observer).await
        {
            counted_at = roots;
            if shown.replace(count) != Some(count) {
                let _ = sender.send(Update::OpenAsks(count)).await;
            }
        }
        pause_after(started, COUNT_POLL).await;
    }
}

async fn pause_after(started: Instant, least: Duration) {
    sleep((started.elapsed() * PAUSE_FACTOR).clamp(least, MAX_PAUSE)).await;
}
