//! Getting a session: the greeting, a new session or the earlier one, its mode and its model.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};

use super::{Failure, connection::Peer, record::Past};
use crate::{Turn, TurnError, text::quote};

/// The modes in which Claude, Gemini and Codex ask before they act.
const ASKING_MODES: [&str; 2] = ["default", "read-only"];
/// Names that agent files use for a class of model. An agent that has none of them keeps its own.
const CLASSES: [&str; 5] = ["sonnet", "opus", "haiku", "fable", "default"];
/// A process that is being killed may still hold the session.
const LOAD_TRIES: u32 = 3;

pub(super) struct Session {
    pub id: String,
    /// It has had no prompt that it remembers.
    pub is_new: bool,
    /// What the agent's total cost already has from earlier turns.
    pub earlier_cost_usd: f64,
}

pub(super) async fn open(
    peer: &Peer,
    turn: &Turn,
    past: &Past,
    cwd: &Path,
    servers: Value,
) -> Result<Session, Failure> {
    let client = json!({"name": "subagents", "version": env!("CARGO_PKG_VERSION")});
    let hello = peer
        .request("initialize", json!({"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": client}))
        .await?;
    let mut params = json!({"cwd": cwd.to_string_lossy(), "mcpServers": servers});
    if turn.workspace().is_some() {
        // This tool would take Claude Code's work to another folder and branch. Other agents ignore the field.
        params["_meta"] = json!({"claudeCode": {"options": {"disallowedTools": ["EnterWorktree"]}}});
    }

    let name = hello["agentInfo"]["name"].as_str().unwrap_or_default();
    let follows_a_move = name.contains("claude") || name.contains("codex");
    let can_load = |(_, began_in): &(&str, &Path)| past.has_memories() && (*began_in == cwd || follows_a_move);
    let (session, state) = match past.session().filter(can_load) {
        Some((id, _)) => {
            params["sessionId"] = id.into();
            // Claude's total starts again with each process. The protocol's goes on.
            let restarts = name.contains("claude");
            let earlier_cost_usd = if restarts { 0.0 } else { past.cost_usd() };
            (
                Session { id: id.into(), is_new: false, earlier_cost_usd },
                load(peer, &hello["agentCapabilities"], params).await?,
            )
        }
        None => {
            let state = peer.request("session/new", params).await?;
            let id = state["sessionId"]
                .as_str()
                .ok_or_else(|| TurnError::new("the coding agent gave its session no id"))?
                .to_owned();
            turn.stay_on_this_machine().await?;
            (Session { id, is_new: true, earlier_cost_usd: 0.0 }, state)
        }
    };
    set_mode(peer, &session.id, &state).await?;
    if let Some(model) = turn.spec().get_model().filter(|model| !model.eq_ignore_ascii_case("inherit")) {
        set_model(peer, &session.id, &state, model).await?;
    }
    let thinking = list(&state["configOptions"]).find(|option| option["category"] == "thought_level");
    if let Some((option, effort)) = thinking.zip(turn.spec().get_effort()) {
        // Not every model takes every effort.
        let _ = peer
            .request(
                "session/set_config_option",
                json!({"sessionId": session.id, "configId": option["id"], "value": effort}),
            )
            .await;
    }
    Ok(session)
}

async fn load(peer: &Peer, can: &Value, params: Value) -> Result<Value, Failure> {
    let remedy = "its files are kept, so spawn a new agent to go on from them";
    let method = match can["sessionCapabilities"].get("resume").filter(|resume| !resume.is_null()) {
        Some(_) => "session/resume",
        None if can["loadSession"] == true => "session/load",
        None => {
            return Err(TurnError::new(format!("this coding agent cannot load an earlier session; {remedy}")).into());
        }
    };
    let mut tries = 1;
    loop {
        match peer.request(method, params.clone()).await.map_err(Failure::from) {
            Err(Failure::Refused(_)) if tries < LOAD_TRIES => tokio::time::sleep(Duration::from_millis(500)).await,
            Err(Failure::Refused(why)) => {
                return Err(TurnError::new(format!(
                    "its session {} cannot be loaded: {why}; {remedy}",
                    params["sessionId"]
                ))
                .into());
            }
            loaded => return loaded,
        }
        tries += 1;
    }
}

async fn set_mode(peer: &Peer, session: &str, state: &Value) -> Result<(), Failure> {
    let modes = &state["modes"];
    let is_offered = |mode: &&str| list(&modes["availableModes"]).any(|offered| offered["id"] == *mode);
    if let Some(mode) = ASKING_MODES.into_iter().find(is_offered).filter(|&mode| modes["currentModeId"] != mode) {
        peer.request("session/set_mode", json!({"sessionId": session, "modeId": mode})).await?;
    }
    Ok(())
}

async fn set_model(peer: &Peer, session: &str, state: &Value, wanted: &str) -> Result<(), Failure> {
    let option = list(&state["configOptions"]).find(|option| option["category"] == "model");
    let choices = option.into_iter().flat_map(|option| list(&option["options"]));
    let values = choices.flat_map(|choice| list(&choice["options"]).chain([choice])).map(|choice| &choice["value"]);
    let ids = list(&state["models"]["availableModels"]).filter(|_| option.is_none()).map(|model| &model["modelId"]);
    let known: Vec<&str> = values.chain(ids).filter_map(Value::as_str).collect();

    let model = match known.iter().find(|known| known.eq_ignore_ascii_case(wanted)) {
        Some(known) => known,
        None if CLASSES.contains(&wanted.to_lowercase().trim_end_matches("[1m]")) => return Ok(()),
        None => wanted,
    };
    let set = match option {
        Some(option) => {
            peer.request(
                "session/set_config_option",
                json!({"sessionId": session, "configId": option["id"], "value": model}),
            )
            .await
        }
        None => peer.request("session/set_model", json!({"sessionId": session, "modelId": model})).await,
    };
    match set.map_err(Failure::from) {
        Err(Failure::Refused(why)) => Err(TurnError::new(format!(
            "the coding agent refuses the model {}: {why}; it offers: {}",
            quote(wanted),
            known.join(", ")
        ))
        .into()),
        set => set.map(drop),
    }
}

pub(super) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
