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
    connection::{Connection, to_json},
    failure::Failure,
    handover,
    preset::Product,
    record::Past,
};
use crate::{Turn, text::quote};

/// The modes in which Claude, Gemini and Codex ask before they act.
const ASKING_MODES: [&str; 2] = ["default", "read-only"];
/// Names that agent files use for a class of model. An agent that has none of them keeps its own.
const CLASSES: [&str; 5] = ["sonnet", "opus", "haiku", "fable", "default"];
/// A process that is being killed may still hold the session.
const LOAD_TRIES: u32 = 3;
const LOAD_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Session {
    pub id: SessionId,
    pub product: Product,
    /// It has had no prompt that it remembers.
    pub is_new: bool,
}

/// What the answers to `session/new`, `session/load` and `session/resume` have. The protocol's own types skip a mode
/// that they cannot read, which would leave the agent in one that never asks, and they lack Gemini's list of models.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct State {
    session_id: Option<SessionId>,
    modes: Option<Modes>,
    models: Option<Models>,
    config_options: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Modes {
    available_modes: Vec<Choice>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Models {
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
) -> Result<Session, Failure> {
    let hello = greet(connection).await?;
    let product = Product::named(hello.agent_info.as_ref().map_or("", |agent| &agent.name));
    let mut request = NewSessionRequest::new(cwd).mcp_servers(servers);
    if product == Product::Claude {
        request = request.meta(handover::claude_session_meta(turn, turn.dollars_left().await?));
    }

    let follows_a_move = matches!(product, Product::Claude | Product::Codex);
    let earlier = past.session.as_ref().filter(|earlier| past.has_memories && (earlier.cwd == cwd || follows_a_move));
    let mut loaded = None;
    if let Some(earlier) = earlier {
        match load(connection, &hello.agent_capabilities, &request, &earlier.id).await {
            Ok(state) => loaded = Some(State { session_id: Some(SessionId::new(earlier.id.clone())), ..state }),
            // Whoever retries the turn has been told that the session is lost.
            Err(Failure::Turn(_)) if turn.times_retried() > 0 => {}
            Err(failure) => return Err(failure),
        }
    }
    let is_new = loaded.is_none();
    let state = match loaded {
        Some(state) => state,
        None => connection.request("session/new", request).await?,
    };
    let id = state.session_id.clone().ok_or_else(|| Failure::turn("the coding agent gave its session no id"))?;
    if is_new {
        turn.stay_on_this_machine().await?;
    }

    set_mode(connection, &id, &state).await?;
    if let Some(model) = turn.spec().get_model().filter(|model| !model.eq_ignore_ascii_case("inherit")) {
        set_model(connection, &id, &state, model).await?;
    }
    if let Some(effort) = turn.spec().get_effort()
        && let Some(option) = state.option(SessionConfigOptionCategory::ThoughtLevel)
    {
        // Not every model takes every effort.
        let _ = set_option(connection, &id, &option, effort).await;
    }
    Ok(Session { id, product, is_new })
}

async fn greet(connection: &mut Connection) -> Result<InitializeResponse, Failure> {
    // Without this, an agent's warnings come as a part of its reply.
    let takes_notices = ClientSessionCapabilities::new().notices(NoticeCapabilities::new());
    let request = InitializeRequest::new(ProtocolVersion::V1)
        .client_capabilities(ClientCapabilities::new().session(takes_notices))
        .client_info(Implementation::new("subagents", env!("CARGO_PKG_VERSION")));
    let hello: InitializeResponse = connection.request("initialize", request).await?;
    if hello.protocol_version != ProtocolVersion::V1 {
        let version = hello.protocol_version;
        return Err(Failure::turn(format!("the coding agent speaks version {version} of the protocol, and not 1")));
    }
    Ok(hello)
}

async fn load(
    connection: &mut Connection,
    can: &AgentCapabilities,
    as_for_new: &NewSessionRequest,
    id: &str,
) -> Result<State, Failure> {
    let remedy = "its files are kept, and `retry` goes on in a new session that is told the conversation";
    let method = if can.session_capabilities.resume.is_some() {
        "session/resume"
    } else if can.load_session {
        "session/load"
    } else {
        return Err(Failure::turn(format!("this coding agent cannot load an earlier session; {remedy}")));
    };
    let mut params = to_json(as_for_new)?;
    params["sessionId"] = id.into();
    let mut tries = 1;
    loop {
        match connection.request(method, &params).await {
            Err(Failure::Refused(_)) if tries < LOAD_TRIES => tokio::time::sleep(LOAD_PAUSE).await,
            Err(Failure::Refused(why)) => {
                return Err(Failure::turn(format!("its session {id:?} cannot be loaded: {why}; {remedy}")));
            }
            loaded => return loaded,
        }
        tries += 1;
    }
}

/// It is set even if the agent is in it, since its answer then comes after all of a loaded session's history.
async fn set_mode(connection: &mut Connection, session: &SessionId, state: &State) -> Result<(), Failure> {
    let is_offered = |mode: &&str| state.modes.iter().flat_map(|modes| &modes.available_modes).any(|it| it.id == *mode);
    if let Some(mode) = ASKING_MODES.into_iter().find(is_offered) {
        let request = SetSessionModeRequest::new(session.clone(), mode);
        connection.request::<IgnoredAny>("session/set_mode", request).await?;
    }
    Ok(())
}

async fn set_model(
    connection: &mut Connection,
    session: &SessionId,
    state: &State,
    wanted: &str,
) -> Result<(), Failure> {
    let option = state.option(SessionConfigOptionCategory::Model);
    let known: Vec<String> = match &option {
        Some(option) => values_of(option),
        None => state.models.iter().flat_map(|models| &models.available_models).map(|it| it.id.clone()).collect(),
    };
    let model = match known.iter().find(|known| known.eq_ignore_ascii_case(wanted)) {
        Some(known) => known,
        None if CLASSES.contains(&wanted.to_lowercase().trim_end_matches("[1m]")) => return Ok(()),
        None => wanted,
    };
    let set = match &option {
        Some(option) => set_option(connection, session, option, model).await,
        None => connection.request("session/set_model", json!({"sessionId": session, "modelId": model})).await,
    };
    match set {
        Err(Failure::Refused(why)) => Err(Failure::turn(format!(
            "the coding agent refuses the model {}: {why}; it offers: {}",
            quote(wanted),
            known.join(", ")
        ))),
        set => set.map(drop),
    }
}

async fn set_option(
    connection: &mut Connection,
    session: &SessionId,
    option: &SessionConfigOption,
    value: &str,
) -> Result<IgnoredAny, Failure> {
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

impl State {
    fn option(&self, category: SessionConfigOptionCategory) -> Option<SessionConfigOption> {
        let mut options = self.config_options.iter().flatten().flat_map(SessionConfigOption::deserialize);
        options.find(|option| option.category.as_ref() == Some(&category))
    }
}
