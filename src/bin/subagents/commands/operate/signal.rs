//! `signal`: a value for a lead that waits for it, now or later.

use serde_json::{Value, json};

use crate::{Failure, args::Options, terminal::output};

pub async fn signal(
    options: &Options,
    agent: &str,
    name: &str,
    value: Value,
    key: Option<String>,
) -> Result<(), Failure> {
    let operator = options.operator().await?;
    let id = operator.observer().resolve(agent).await?;
    let is_owned = operator.observer().root_of(id).await?.owner.is_some();
    let mut sending = operator.signal(id, name, value);
    if let Some(key) = key {
        sending = sending.key(key);
    }
    let sent = sending.await;
    let _ = operator.leave().await;
    sent?;
    if !is_owned && !options.is_postgres() {
        output::note("no process owns this tree, so its lead goes on when a program opens the root or recovers all");
    }
    if options.json {
        return Ok(output::json(&json!({"id": id, "signalled": name}))?);
    }
    Ok(output::line(format!("{id} has the signal {name:?}"))?)
}
