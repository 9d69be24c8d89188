//! Which URL shows which view, and which does what.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    extract::{DefaultBodyLimit, FromRequestParts, Path, Query, State, WebSocketUpgrade},
    http::{StatusCode, request::Parts},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};

use super::{
    acting,
    address::Choices,
    app::{App, Shared},
    assets, frame, guard, live,
    views::{self, Content, Place, View},
};

/// A request for a view, either as a document or as a stream.
struct Visit {
    app: Shared,
    /// It is `None` if the query cannot be read.
    choices: Option<Choices>,
    stream: Option<WebSocketUpgrade>,
}

impl FromRequestParts<Arc<App>> for Visit {
    type Rejection = Infallible;

    async fn from_request_parts(request: &mut Parts, app: &Arc<App>) -> Result<Self, Infallible> {
        Ok(Self {
            app: State(app.clone()),
            choices: Query::try_from_uri(&request.uri).ok().map(|Query(choices)| choices),
            stream: WebSocketUpgrade::from_request_parts(request, app).await.ok(),
        })
    }
}

pub fn router(app: Arc<App>) -> Router {
    let agent = async |visit: Visit, Path((name, tab)): Path<(String, String)>| match tab.parse() {
        Ok(tab) => visit.show(Place::Agent { name, tab }).await,
        Err(_) => no_such_page(visit.app).await,
    };
    let count = async |State(app): Shared, stream: WebSocketUpgrade| live::stream(stream, app, None);
    let under_token = |path: &str| format!("/{}/{path}", app.token);
    Router::new()
        .route(&under_token(""), get(async |visit: Visit| visit.show(Place::Roots).await))
        .route(&format!("/{}", app.token), get(async |visit: Visit| visit.show(Place::Roots).await))
        .route(&under_token("inbox"), get(async |visit: Visit| visit.show(Place::Inbox).await))
        .route(
            &under_token("tree/{*name}"),
            get(async |visit: Visit, Path(name)| visit.show(Place::Tree { name }).await),
        )
        .route(&under_token("agent/{name}/{tab}"), get(agent))
        .route(
            &under_token("attempts/{name}"),
            get(async |visit: Visit, Path(name)| visit.show(Place::Attempts { name }).await),
        )
        .route(&under_token("count"), get(count))
        .route(&under_token("assets/{name}"), get(assets::serve))
        .route(&under_token("do/{action}/{id}"), post(acting::act))
        .fallback(no_such_page)
        .layer(DefaultBodyLimit::max(acting::MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(app.clone(), guard::check))
        .with_state(app)
}

impl Visit {
    async fn show(self, place: Place) -> Response {
        let State(app) = self.app;
        let Some(choices) = self.choices else { return no_such_page(State(app)).await };
        let mut view = View::new(app.clone(), place, choices);
        if let Some(stream) = self.stream {
            return live::stream(stream, app, Some(view));
        }

        let open_asks = views::count_open_asks(&app.observer).await.unwrap_or(0);
        match view.render().await {
            Ok(content) => frame::around(&app, content, open_asks).into_response(),
            Err(error) => {
                let is_unknown = matches!(
                    error.downcast_ref(),
                    Some(subagents::Error::UnknownAgent { .. } | subagents::Error::AmbiguousAgent { .. })
                );
                let status = if is_unknown { StatusCode::NOT_FOUND } else { StatusCode::SERVICE_UNAVAILABLE };
                (status, frame::around(&app, Content::of_error(&error), open_asks)).into_response()
            }
        }
    }
}

async fn no_such_page(State(app): Shared) -> Response {
    (StatusCode::NOT_FOUND, frame::still(&app, Content::problem("There is no such page."))).into_response()
}
