//! `serve`: the engine of a program in another language. docs/reference/protocol.md describes the protocol.

mod client;
mod clock;
mod handles;
mod host;
mod job;
mod open_jobs;
mod operator_calls;
mod protocol;
mod router;
mod run;
mod session_calls;
mod turn_calls;

use std::{io, os::unix::process::parent_id, sync::Arc, time::Duration};

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::{
    client::Client,
    host::Host,
    job::ClientRunner,
    protocol::{
        VERSION,
        calls::Initialize,
        errors::{Fault, Kind},
        reading::{MAX_MESSAGE_BYTES, next_message},
        replies::Reply,
    },
    router::{LifeEvent, Router},
};
use crate::{
    Failure,
    args::{Options, Serve},
    process::signals,
    setup::runtime,
    terminal::output,
};

/// How often the engine looks whether its client lives. A process that the client has forked can keep the pipe open.
const CHECK_PARENT_EVERY: Duration = Duration::from_millis(200);

pub async fn serve(options: &Options, args: &Serve) -> Result<(), Failure> {
    if args.schema {
        let schema = serde_json::to_string_pretty(&protocol::schema::generate())?;
        return Ok(output::lines(schema.lines())?);
    }
    let stop = signals::log_and_listen()?;
    let client = Arc::new(Client::on_stdout());
    let (life, events) = mpsc::unbounded_channel();
    let router = Arc::new(Router::new(ClientRunner { client: client.clone(), jobs: Arc::default() }, life));
    let client_is_gone = listen(router.clone());

    let lived = client_is_gone.run_until_cancelled(live(options, args, &router, events, &stop)).await;
    if let Some(host) = router.host.get() {
        // A client that leaves without `shutdown` has crashed, and that must count against its turns.
        host.runtime.actor().kill();
    }
    // A client that has died, or has stopped reading, must not keep the engine.
    let _ = tokio::time::timeout(CHECK_PARENT_EVERY, client.flush()).await;
    lived.unwrap_or(Ok(()))
}

/// Reads the client's messages. The token fires once the client has gone.
fn listen(router: Arc<Router>) -> CancellationToken {
    let client_is_gone = CancellationToken::new();
    let at_end_of_input = client_is_gone.clone().drop_guard();
    std::thread::spawn(move || {
        let _at_end_of_input = at_end_of_input;
        let mut input = io::BufReader::with_capacity(1 << 16, io::stdin());
        while let Ok(Some(message)) = next_message(&mut input, MAX_MESSAGE_BYTES) {
            router.route(message);
        }
    });

    let parent = parent_id();
    let at_death_of_parent = client_is_gone.clone().drop_guard();
    std::thread::spawn(move || {
        let _at_death_of_parent = at_death_of_parent;
        while parent_id() == parent {
            std::thread::sleep(CHECK_PARENT_EVERY);
        }
    });
    client_is_gone
}

/// From `initialize` to `shutdown`, or to a signal that asks for the same.
async fn live(
    options: &Options,
    args: &Serve,
    router: &Router,
    mut events: mpsc::UnboundedReceiver<LifeEvent>,
    stop: &CancellationToken,
) -> Result<(), Failure> {
    let host = loop {
        match stop.run_until_cancelled(events.recv()).await.flatten() {
            Some(LifeEvent::Initialize(request, responder)) => match start(options, args, *request, router).await {
                Ok(host) => {
                    let version = env!("CARGO_PKG_VERSION");
                    let max_message_bytes = MAX_MESSAGE_BYTES;
                    responder.answer(Ok(Reply::Started { protocol: VERSION, version, max_message_bytes }));
                    break host;
                }
                Err(fault) => responder.answer(Err(fault)),
            },
            Some(LifeEvent::Shutdown(_, responder)) => {
                responder.answer(Ok(Reply::Nothing));
                return Ok(());
            }
            None => return Ok(()),
        }
    };

    let mut shutdown = None;
    let until_asked = async {
        while let Some(event) = stop.run_until_cancelled(events.recv()).await.flatten() {
            match event {
                LifeEvent::Initialize(_, responder) => {
                    responder.answer(Err(Fault::new(Kind::InvalidRequest, "the engine is initialized already")));
                }
                LifeEvent::Shutdown(drain, responder) => {
                    shutdown = Some((drain, responder));
                    break;
                }
            }
        }
        Ok(())
    };
    runtime::while_alive(&host.runtime, until_asked).await?;

    let Some((drain, responder)) = shutdown else { return Ok(host.runtime.shutdown().await?) };
    let result = match drain {
        Some(drain) => host.runtime.shutdown_within(drain.into()).await,
        None => host.runtime.shutdown().await,
    };
    responder.answer(result.map(|()| Reply::Nothing).map_err(Fault::from));
    Ok(())
}

async fn start(options: &Options, args: &Serve, request: Initialize, router: &Router) -> Result<Arc<Host>, Fault> {
    if request.protocol != VERSION {
        let why = format!("the client speaks protocol {}, and this engine speaks {VERSION}", request.protocol);
        return Err(Fault::new(Kind::Setup, format!("{why}; install both from one release")));
    }
    let started = Host::start(options, args, request, router.runner.clone()).await;
    let host = Arc::new(started.map_err(|error| Fault::new(Kind::Setup, error))?);
    let _ = router.host.set(host.clone());
    let in_task = host.clone();
    tokio::spawn(async move {
        if let Some(clock) = &in_task.clock {
            clock.keep_skipping(&in_task.runner).await;
        }
    });
    Ok(host)
}
