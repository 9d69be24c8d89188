//! A chat service with one root for each conversation. Kill it at any moment and start it again: every conversation
//! carries on. `lead.rs` has the conversation, and `routes.rs` has the HTTP side, which checks nobody's identity.
//!
//! The arguments are the port (0 for any), the store, and the seconds that a person has to approve a refund:
//!
//!     cargo run --example chat -- 8080 chat.db 600
//!
//! Write a message, and follow the conversation. Add `-H 'Last-Event-ID: 7'` to go on after event 7.
//!
//!     chat=http://127.0.0.1:8080/chats/order-7
//!     curl $chat/messages -H 'Idempotency-Key: m1' -d 'hello'
//!     curl -N $chat/events
//!
//! In another terminal, ask for a refund and approve it, with the ask's id in place of `ID`. Or write another message,
//! which ends the approval in place of an answer.
//!
//!     curl $chat/messages -H 'Idempotency-Key: m2' -d 'refund 1250'
//!     curl $chat/asks
//!     curl $chat/asks/ID --json '{"approved": true}'
//!
//! Then send the bank's webhook:
//!
//!     curl $chat/settled -H 'Idempotency-Key: delivery-1' --json '{"receipt": "R-1"}'

mod lead;
mod routes;

use std::{env, error::Error, net::Ipv4Addr, time::Duration};

use subagents::{AgentSpec, OnCrash, Runtime, SqliteStore, Turn};
use tokio::net::TcpListener;

const USAGE: &str = "usage: chat PORT STORE APPROVAL_SECONDS";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [port, store, seconds] = arguments.as_slice() else { return Err(USAGE.into()) };
    let port: u16 = port.parse().map_err(|_| USAGE)?;
    let seconds: u64 = seconds.parse().map_err(|_| USAGE)?;
    let time_to_approve = Duration::from_secs(seconds);

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    let spec = AgentSpec::new(lead::NAME, "Talks with one customer").on_crash(OnCrash::Resume);
    let runtime = Runtime::builder()
        .store(SqliteStore::open(store)?)
        .agent(spec, move |turn: Turn| lead::chat(turn, time_to_approve))
        .recover_all() // conversations carry on without waiting for a request
        .start()
        .await?;

    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, routes::router(runtime)).await?;
    Ok(())
}
