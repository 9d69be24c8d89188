//! The page's scripts and style sheets, which are served as they are written.

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};

pub async fn serve(Path(name): Path<String>) -> Response {
    let text = match name.as_str() {
        "desk.css" => include_str!("desk.css"),
        "diff.css" => include_str!("diff.css"),
        "comments.js" => include_str!("comments.js"),
        "drafts.js" => include_str!("drafts.js"),
        "forms.js" => include_str!("forms.js"),
        "keys.js" => include_str!("keys.js"),
        "link.js" => include_str!("link.js"),
        "main.js" => include_str!("main.js"),
        "morph.js" => include_str!("morph.js"),
        "notice.js" => include_str!("notice.js"),
        "steady.js" => include_str!("steady.js"),
        "times.js" => include_str!("times.js"),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    let content_type =
        if name.ends_with(".css") { "text/css; charset=utf-8" } else { "text/javascript; charset=utf-8" };
    ([(header::CONTENT_TYPE, content_type)], text).into_response()
}
