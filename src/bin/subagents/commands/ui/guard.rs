//! Who may use the page: only somebody who has its URL, on this machine, from the page itself.

use std::{
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use super::app::{App, Shared};
use crate::{Failure, args::Options};

const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; \
    img-src data:; form-action 'self'; base-uri 'self'; frame-ancestors 'none'";

pub fn new_token() -> String {
    Uuid::new_v4().simple().to_string()
}

/// The token of this store on this port. It is kept in a file that only the user can read, so that an open page
/// finds a restarted server.
pub fn kept_token(options: &Options, port: u16) -> Result<String, Failure> {
    let Some(state) = state_folder() else { return Ok(new_token()) };
    let store = fs::canonicalize(&options.store).unwrap_or_else(|_| options.store.clone().into());
    let digest = Sha256::digest(store.as_os_str().as_encoded_bytes());
    let folder = state.join("subagents");
    let file = folder.join(format!("ui-{port}-{digest:.8x}"));
    if let Ok(text) = fs::read_to_string(&file)
        && let Ok(kept) = Uuid::try_parse(text.trim())
    {
        return Ok(kept.simple().to_string());
    }
    let token = new_token();
    fs::create_dir_all(&folder)
        .and_then(|()| write_private_file(&file, &token))
        .map_err(|error| format!("cannot keep the page's token in {}: {error}; leave out --port", folder.display()))?;
    Ok(token)
}

fn state_folder() -> Option<PathBuf> {
    if let Some(folder) = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from)
        && folder.is_absolute()
    {
        return Some(folder);
    }
    Some(Path::new(&std::env::var_os("HOME")?).join(".local/state"))
}

fn write_private_file(path: &Path, text: &str) -> std::io::Result<()> {
    let mut file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.write_all(text.as_bytes())
}

fn is_allowed(app: &App, request: &Request) -> bool {
    let text = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let is_ours = |host: &str| match host.rsplit_once(':').unwrap_or((host, "80")) {
        ("127.0.0.1" | "localhost", port) => port.parse() == Ok(app.port),
        _ => false,
    };
    let token = request.uri().path().split('/').nth(1).unwrap_or_default();
    bool::from(token.as_bytes().ct_eq(app.token.as_bytes()))
        && text(header::HOST).is_some_and(is_ours)
        && text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://").is_some_and(is_ours))
}

pub async fn check(State(app): Shared, request: Request, next: Next) -> Response {
    if !is_allowed(&app, &request) {
        return (StatusCode::FORBIDDEN, "Open the URL that `subagents ui` printed.").into_response();
    }

    let mut response = next.run(request).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
