//! Getting a session: the greeting, a new session or the earlier one, its mode and its model.

use std::{path::Path, time::Duration};

use agent_client_protocol_schema::{
    ProtocolVersion,
    v1::{
        AgentCapabilities, ClientCapabilities, ClientSessionCapabilities, Implementation, InitializeRequest,
        InitializeResponse, McpServer, NewSessionRequest, NoticeCapabilities, SessionConfigKind, SessionConfigOption,
        SessionConfigOptionCategory, SessionConfigSelectOptions, SessionId, SetSessionModeRequest,
    },
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    confined,
    connection::{Connection, to_json},
    handover,
    preset::Product,
    reading::failure::AgentFailure,
    record::Past,
    settings::Approve,
};
use crate::{Turn, text::quote};

/// The modes in which Claude, Gemini and Codex ask before they act.
const ASKING_MODES: [&str; 2] = ["default", "read-only"];
/// Names that agent files use for a class of model. An agent that has none of them keeps its own.
const MODEL_CLASSES: [&str; 5] = ["sonnet", "opus", "haiku", "fable", "default"];
/// Loading is tried several times, since a process that is being killed may still hold the session.
const LOAD_TRIES: u32 = 3;
const LOAD_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct AgentSession {
    pub id: SessionId,
    pub product: Product,
    /// Whether the session has had no prompt that it remembers.
    pub is_new: bool,
}

/// What the answers to `session/new`, `session/load` and `session/resume` have. The protocol's own types skip a mode
/// that they cannot read, which would leave the agent in one that never asks, and they lack Gemini's list of models.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SessionState {
    session_id: Option<SessionId>,
    modes: Option<OfferedModes>,
    models: Option<OfferedModels>,
    config_options: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OfferedModes {
    available_modes: Vec<Choice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OfferedModels {
    available_models: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    #[serde(alias = "modelId")]
    id: String,
}

pub(super) async fn open(
    connection: &mut Connection,
    turn: &Turn,
    past: &Past,
    cwd: &Path,
    servers: Vec<McpServer>,
    approve: Approve,
) -> Result<AgentSession, AgentFailure> {
    let hello = greet(connection).await?;
    let product = Product::named(hello.agent_info.as_ref().map_or("", |agent| &agent.name));
    let mut request = NewSessionRequest::new(cwd).mcp_servers(servers);
    if product == Product::Claude {
        request = request.meta(handover::claude_session_meta(turn, turn.dollars_left().await?));
    }

    let finds_session_from_any_folder = matches!(product, Product::Claude | Product::Codex);
    let mut loaded = None;
    if let Some(earlier) = &past.session
        && past.has_memories
        && (earlier.cwd == cwd || finds_session_from_any_folder)
    {
        match load(connection, &hello.agent_capabilities, &request, &earlier.id).await {
            Ok(state) => loaded = Some(SessionState { session_id: Some(SessionId::new(earlier.id.clone())), ..state }),
            // Whoever retries the turn has been told that the session is lost.
            Err(AgentFailure::Turn(_)) if turn.times_retried() > 0 => {}
            Err(failure) => return Err(failure),
        }
    }
    let is_new = loaded.is_none();
    let state = match loaded {
        Some(state) => state,
        None => connection.request("session/new", request).await?,
    };
    let id = state.session_id.clone().ok_or_else(|| AgentFailure::turn("the coding agent gave its session no id"))?;
    if is_new {
        turn.stay_on_this_machine().await?;
    }

    let modes: &[&str] =
        if confined::runs_freely(product, turn, approve) { &[confined::CODEX_FREE_MODE] } else { &ASKING_MODES };
    set_mode(connection, &id, &state, modes).await?;
    if let Some(model) = turn.spec().get_model()
        && !model.eq_ignore_ascii_case("inherit")
    {
        set_model(connection, &id, &state, model).await?;
    }
    if let Some(effort) = turn.spec().get_effort()
        && let Some(option) = state.option(SessionConfigOptionCategory::ThoughtLevel)
    {
        // Not every model takes every effort.
        let _ = set_option(connection, &id, &option, effort).await;
    }
    Ok(AgentSession { id, product, is_new })
}

async fn greet(connection: &mut Connection) -> Result<InitializeResponse, AgentFailure> {
    // Without this, an agent's warnings come as a part of its reply.
    let takes_notices = ClientSessionCapabilities::new().notices(NoticeCapabilities::new());
    let request = InitializeRequest::new(ProtocolVersion::V1)
        .client_capabilities(ClientCapabilities::new().session(takes_notices))
        .client_info(Implementation::new("subagents", env!("CARGO_PKG_VERSION")));
    let hello: InitializeResponse = connection.request("initialize", request).await?;
    if hello.protocol_version != ProtocolVersion::V1 {
        let version = hello.protocol_version;
        return Err(AgentFailure::turn(format!(
            "the coding agent speaks version {version} of the protocol, and not 1"
        )));
    }
    Ok(hello)
}

async fn load(
    connection: &mut Connection,
    capabilities: &AgentCapabilities,
    new_session_request: &NewSessionRequest,
    id: &str,
) -> Result<SessionState, AgentFailure> {
    let remedy = "its files are kept, and `retry` goes on in a new session that is told the conversation";
    let method = if capabilities.session_capabilities.resume.is_some() {
        "session/resume"
    } else if capabilities.load_session {
        "session/load"
    } else {
        return Err(AgentFailure::turn(format!("this coding agent cannot load an earlier session; {remedy}")));
    };
    let mut params = to_json(new_session_request)?;
    params["sessionId"] = id.into();
    let mut tries = 1;
    loop {
        match connection.request(method, &params).await {
            Err(AgentFailure::Refused(_)) if tries < LOAD_TRIES => tokio::time::sleep(LOAD_PAUSE).await,
            Err(AgentFailure::Refused(why)) => {
                return Err(AgentFailure::turn(format!("its session {id:?} cannot be loaded: {why}; {remedy}")));
            }
            loaded => return loaded,
        }
        tries += 1;
    }
}

/// Puts the agent in the first of these modes that it has. The mode is set even if the agent is in it already, since the answer then
/// comes after all of a loaded session's history.
async fn set_mode(
    connection: &mut Connection,
    session: &SessionId,
    state: &SessionState,
    wanted: &[&str],
) -> Result<(), AgentFailure> {
    let Some(modes) = &state.modes else { return Ok(()) };
    let is_offered = |mode: &&str| modes.available_modes.iter().any(|choice| choice.id == *mode);
    if let Some(mode) = wanted.iter().copied().find(is_offered) {
        let request = SetSessionModeRequest::new(session.clone(), mode.to_owned());
        connection.request::<IgnoredAny>("session/set_mode", request).await?;
    }
    Ok(())
}

async fn set_model(
    connection: &mut Connection,
    session: &SessionId,
    state: &SessionState,
    wanted: &str,
) -> Result<(), AgentFailure> {
    let option = state.option(SessionConfigOptionCategory::Model);
    let known: Vec<String> = match (&option, &state.models) {
        (Some(option), _) => values_of(option),
        (None, Some(models)) => models.available_models.iter().map(|choice| choice.id.clone()).collect(),
        (None, None) => Vec::new(),
    };
    let model = match known.iter().find(|known| known.eq_ignore_ascii_case(wanted)) {
        Some(known) => known,
        None if MODEL_CLASSES.contains(&wanted.to_lowercase().trim_end_matches("[1m]")) => return Ok(()),
        None => wanted,
    };
    let set = match &option {
        Some(option) => set_option(connection, session, option, model).await,
        None => connection.request("session/set_model", json!({"sessionId": session, "modelId": model})).await,
    };
    match set {
        Err(AgentFailure::Refused(why)) => Err(AgentFailure::turn(format!(
            "the coding agent refuses the model {}: {why}; it offers: {}",
            quote(wanted),
            known.join(", ")
        ))),
        Err(failure) => Err(failure),
        Ok(_) => Ok(()),
    }
}

async fn set_option(
    connection: &mut Connection,
    session: &SessionId,
    option: &SessionConfigOption,
    value: &str,
) -> Result<IgnoredAny, AgentFailure> {
    let params = json!({"sessionId": session, "configId": option.id, "value": value});
    connection.request("session/set_config_option", params).await
}

fn values_of(option: &SessionConfigOption) -> Vec<String> {
    let SessionConfigKind::Select(select) = &option.kind else { return Vec::new() };
    let choices = match &select.options {
        SessionConfigSelectOptions::Ungrouped(choices) => choices.iter().collect(),
        SessionConfigSelectOptions::Grouped(groups) => groups.iter().flat_map(|group| &group.options).collect(),
        _ => Vec::new(),
    };
    choices.iter().map(|choice| choice.value.to_string()).collect()
}

impl SessionState {
    fn option(&self, category: SessionConfigOptionCategory) -> Option<SessionConfigOption> {
        let all = self.config_options.as_ref()?;
        let mut options = all.iter().filter_map(|option| SessionConfigOption::deserialize(option).ok());
        options.find(|option| option.category.as_ref() == Some(&category))
    }
}
