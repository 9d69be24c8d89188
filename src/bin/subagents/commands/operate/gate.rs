//! `gate`: setting a gate's limits for all processes of the store.

use serde_json::json;
use subagents::Gate;

use crate::{Failure, args::Options, terminal::output};

pub async fn set_gate(options: &Options, name: &str, gate: Gate) -> Result<(), Failure> {
    options.operator().await?.set_gate(name, gate).await?;
    if options.json {
        return Ok(output::json(&json!({"gate": name}))?);
    }
    Ok(output::line(format!("the gate {name:?} is set"))?)
}
