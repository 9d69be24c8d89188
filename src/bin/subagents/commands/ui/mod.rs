//! `ui`: a live page of the store. Each view is HTML at its own URL, and a WebSocket there sends the same HTML as it changes.

mod acting;
mod address;
mod app;
mod assets;
mod background;
mod frame;
mod guard;
mod live;
mod parts;
mod routes;
mod views;

use std::{io, net::Ipv4Addr, sync::Arc};

use subagents::observe::Observer;
use tokio::net::TcpListener;

use self::app::App;
use crate::{
    Failure,
    args::{Options, Ui},
    process::signals,
    setup::store::Mode,
    terminal::output,
};

pub async fn serve(options: &Options, args: &Ui) -> Result<(), Failure> {
    let observer = Observer::shared(options.open(Mode::ReadOnly).await?);
    // Port 0 asks for any free port.
    let wanted = args.port.unwrap_or(0);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, wanted)).await.map_err(|error| match error.kind() {
        io::ErrorKind::AddrInUse => format!("port {wanted} is in use; give another with --port, or leave that out"),
        _ => format!("cannot listen on port {wanted}: {error}"),
    })?;
    let token = if wanted == 0 { guard::new_token() } else { guard::kept_token(options, wanted)? };
    let app = Arc::new(App::new(options, observer, listener.local_addr()?.port(), token, args.silent_after));

    let stop = signals::log_and_listen()?;
    let url = format!("http://127.0.0.1:{}/{}/", app.port, app.token);
    if options.json {
        output::json(&serde_json::json!({"url": url}))?;
    } else {
        output::line(url)?;
    }
    let serving = axum::serve(listener, routes::router(app)).into_future();
    if let Some(Err(error)) = stop.run_until_cancelled(serving).await {
        return Err(error.into());
    }
    Ok(())
}
