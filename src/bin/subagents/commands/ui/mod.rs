//! `ui`: a live page of the store. Each view is HTML at its own URL, and a stream of the same HTML as it changes.

mod actions;
mod agent;
mod app;
mod asks;
mod content;
mod conversation;
mod diff;
mod guard;
mod live;
mod roots;
mod tree;
mod view;

use std::{io, net::Ipv4Addr, sync::Arc};

use axum::{
    Router,
    extract::{DefaultBodyLimit, Path, Query, State},
    http::{HeaderMap, StatusCode, header},
    middleware,
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use maud::{Markup, html};
use serde::Deserialize;
use subagents::{AgentId, observe::Observer};
use tokio::net::TcpListener;

use self::{
    agent::{AgentView, Tab},
    app::{App, Shared},
    content::Content,
    view::View,
};
use crate::{Failure, args::Options, html, process::signals, setup::store::Mode, terminal::output};

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    q: String,
}

#[derive(Deserialize)]
struct Paging {
    from: Option<AgentId>,
}

pub async fn serve(options: &Options, port: Option<u16>) -> Result<(), Failure> {
    let observer = Observer::shared(options.open(Mode::ReadOnly).await?);
    // Port 0 asks for any free port.
    let wanted = port.unwrap_or(0);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)).await.map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => format!("port {wanted} is in use; give another with --port, or leave that out"),
        _ => format!("cannot listen on port {wanted}: {error}"),
    })?;
    let token = if wanted == 0 { guard::new_token() } else { guard::kept_token(options, wanted)? };
    let app = Arc::new(App { options: options.clone(), observer, port: listener.local_addr()?.port(), token });

    let stop = signals::log_and_listen()?;
    let url = format!("http://127.0.0.1:{}/{}/", app.port, app.token);
    if options.json {
        output::json(&serde_json::json!({"url": url}))?;
    } else {
        output::line(url)?;
    }
    let serving = axum::serve(listener, routes(app)).into_future();
    if let Some(Err(error)) = stop.run_until_cancelled(serving).await {
        return Err(error.into());
    }
    Ok(())
}

fn routes(app: Arc<App>) -> Router {
    let roots = async |app, headers, Query(Search { q })| show(app, headers, View::Roots { search: q }).await;
    let inbox = async |app, headers| show(app, headers, View::Inbox).await;
    let tree = async |app, headers, Path(root), Query(Paging { from })| {
        show(app, headers, View::Tree { root, from, page: None }).await
    };
    let agent = async |app, headers, Path((id, tab)): Path<(AgentId, Tab)>| {
        show(app, headers, View::Agent(AgentView::new(id, tab))).await
    };
    let script = async || ([(header::CONTENT_TYPE, "text/javascript")], include_str!("page.js"));
    let under_token = |path: &str| format!("/{}/{path}", app.token);
    Router::new()
        .route(&under_token(""), get(roots))
        .route(&under_token("inbox"), get(inbox))
        .route(&under_token("tree/{id}"), get(tree))
        .route(&under_token("agent/{id}/{tab}"), get(agent))
        .route(&under_token("page.js"), get(script))
        .route(&under_token("cancel/{id}"), post(actions::cancel))
        .route(&under_token("send/{id}"), post(actions::send))
        .route(&under_token("answer/{root}/{ask}"), post(actions::answer))
        .fallback(async || (StatusCode::NOT_FOUND, "There is no such page."))
        .layer(DefaultBodyLimit::max(actions::MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(app.clone(), guard::check))
        .with_state(app)
}

async fn show(State(app): Shared, headers: HeaderMap, mut view: View) -> Response {
    if headers.get(header::ACCEPT).is_some_and(|accept| accept == "text/event-stream") {
        return live::stream(app, view).into_response();
    }
    let (status, content) = match view.render(&app).await {
        Ok(content) => (StatusCode::OK, content),
        Err(error) if matches!(error.downcast_ref(), Some(subagents::Error::UnknownAgent { .. })) => {
            (StatusCode::NOT_FOUND, Content::problem(&error))
        }
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, Content::problem(&error)),
    };
    (status, Html(frame(&app, &content.title, content.body).into_string())).into_response()
}

fn frame(app: &App, title: &str, view: Markup) -> Markup {
    let head =
        html! { base href={ "/" (app.token) "/" }; link rel="icon" href="data:,"; script src="page.js" defer {} };
    let body = html! {
        p #lost role="alert" hidden { "The server is lost, so this page may be out of date. Trying again…" }
        nav { b { "subagents" } a href="." { "Roots" } a href="inbox" { "Inbox" } span #link {} }
        main #view { (view) }
        p #notice role="status" {}
    };
    html::parts::document(title, head, body)
}
