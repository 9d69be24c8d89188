//! One MCP server: starting it, starting it again, and sending it requests.

use std::{collections::HashMap, ffi::OsString, fmt, sync::Arc};

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    Peer, RoleClient, ServiceExt,
    model::{CallToolRequestParams, ReadResourceRequestParams, Tool},
    service::{RunningService, ServiceError},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::{
    config::{ServerConfig, as_text},
    content::text_of,
    launch,
};
use crate::{
    AgentId, Error, Result, Turn, TurnError, TurnResult,
    runner::process::{pipe_buffer::PipeBuffer, start::Program},
    secrets::Secrets,
    text::last_bytes,
};

const STDERR_BYTES: usize = 1000;

pub(super) struct ToolServer {
    pub name: String,
    pub config: ServerConfig,
    /// The variables that the server does not inherit.
    withheld: Vec<OsString>,
    secrets: Secrets,
    shared: Arc<Instance>,
    /// An instance for each running agent that is confined, or has a folder of its own.
    private: parking_lot::Mutex<HashMap<AgentId, Arc<Instance>>>,
}

/// One process of the server, or its HTTP session.
#[derive(Default)]
struct Instance {
    /// This is `None` before the first start, and after a start that failed.
    connection: tokio::sync::Mutex<Option<ServerConnection>>,
    stderr: PipeBuffer,
}

struct ServerConnection {
    service: RunningService<RoleClient, ()>,
    _program: Option<Program>,
}

/// What a server has for a model.
pub(super) struct ServerOffer {
    pub tools: Vec<Tool>,
    pub has_resources: bool,
}

/// What a model can have a server do.
#[derive(Clone)]
pub(super) enum ServerAction {
    CallTool(String),
    ListResources,
    ReadResource,
}

impl ToolServer {
    pub fn new(name: String, config: ServerConfig, withheld: Vec<OsString>) -> Self {
        let inherited =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let own = config.env.iter().map(|(name, value)| (name.clone(), as_text(value)));
        let addresses = config.args.iter().chain([&config.url]).map(|text| (String::new(), text.clone()));
        let secrets = Secrets::gather(config.secrets(), inherited.chain(own).chain(addresses));
        Self { name, config, withheld, secrets, shared: Arc::default(), private: parking_lot::Mutex::default() }
    }

    /// Starts the server, and asks what it has.
    pub async fn offer(&self) -> Result<ServerOffer> {
        let peer = self.peer(&self.shared, None).await?;
        let failure = |why: &dyn fmt::Display| self.failure(&self.shared, "did not list its tools", why);
        match timeout(self.config.start_timeout(), offer_of(&peer)).await {
            Ok(offer) => offer.map_err(|error| failure(&error)),
            Err(_) => Err(failure(&"no answer")),
        }
    }

    pub async fn act(&self, turn: &Turn, action: ServerAction, arguments: Value) -> TurnResult {
        for secret in self.config.secrets() {
            turn.keep_secret(&secret);
        }
        let is_private = !self.config.command.is_empty() && launch::needs_own_server(turn);
        let instance = if is_private {
            self.private.lock().entry(turn.agent_id()).or_default().clone()
        } else {
            self.shared.clone()
        };
        let peer = self.peer(&instance, is_private.then_some(turn)).await?;

        let time_allowed = self.config.call_timeout();
        let result = match timeout(time_allowed, request(&peer, action, arguments)).await {
            Ok(Ok(result)) => result,
            Ok(Err(ServiceError::McpError(error))) => json!({"isError": true, "content": [{"text": error.message}]}),
            Ok(Err(error)) => {
                let what = "ended in the call, which may or may not have taken effect";
                return Err(self.failure(&instance, what, &error).into());
            }
            Err(_) => {
                return Err(TurnError::new(format!(
                    "the MCP server {:?} gave no answer within {}; the call may still take effect",
                    self.name,
                    humantime::format_duration(time_allowed)
                )));
            }
        };
        let text = self.secrets.mask(&text_of(&result));
        if result["isError"] == true { Err(TurnError::new(text)) } else { Ok(text) }
    }

    /// Stops this agent's own process of the server, if there is one.
    pub fn stop_for(&self, agent: AgentId) {
        let instance = self.private.lock().remove(&agent);
        // The process is killed here, after the lock has been released.
        drop(instance);
    }

    /// Starts the instance unless it is running. `owner` is the agent in whose folder it runs.
    async fn peer(&self, instance: &Instance, owner: Option<&Turn>) -> Result<Peer<RoleClient>> {
        let mut connection = instance.connection.lock().await;
        if let Some(open) = connection.as_ref().filter(|open| !open.service.is_transport_closed()) {
            return Ok(open.service.peer().clone());
        }
        *connection = None;
        let time_allowed = self.config.start_timeout();
        let why = match timeout(time_allowed, self.connect(instance, owner)).await {
            Ok(Ok(new)) => return Ok(connection.insert(new).service.peer().clone()),
            Ok(Err(why)) => why.to_string(),
            Err(_) => format!("no answer within {}", humantime::format_duration(time_allowed)),
        };
        Err(self.failure(instance, "did not start", &why))
    }

    async fn connect(&self, instance: &Instance, owner: Option<&Turn>) -> Result<ServerConnection, TurnError> {
        let config = &self.config;
        if config.command.is_empty() {
            let mut headers = HashMap::new();
            for (name, value) in &config.headers {
                headers.insert(HeaderName::try_from(name)?, HeaderValue::try_from(as_text(value))?);
            }
            let transport = StreamableHttpClientTransportConfig::with_uri(&*config.url).custom_headers(headers);
            let service = ().serve(StreamableHttpClientTransport::from_config(transport)).await?;
            return Ok(ServerConnection { service, _program: None });
        }

        let command = match owner {
            Some(turn) => launch::for_agent(config, &self.withheld, turn)?,
            None => launch::shared(config, &self.withheld),
        };
        let started = Program::start_for_host(command).await;
        let mut program =
            started.map_err(|error| TurnError::new(format!("cannot run {:?}: {error}", config.command)))?;
        let stderr = instance.stderr.clone();
        let stderr_pipe = program.child.stderr.take();
        let stderr_reader = tokio::spawn(async move { stderr.read_tail(stderr_pipe, None).await });
        let stdout = program.child.stdout.take().ok_or(Error::Stopped)?;
        let stdin = program.child.stdin.take().ok_or(Error::Stopped)?;
        match ().serve((stdout, stdin)).await {
            Ok(service) => Ok(ServerConnection { service, _program: Some(program) }),
            Err(error) => {
                // The server's stderr says why, so the server is killed and its stderr is read to the end.
                drop(program);
                let _ = stderr_reader.await;
                Err(TurnError::new(error))
            }
        }
    }

    fn failure(&self, instance: &Instance, what: &str, why: &dyn fmt::Display) -> Error {
        let stderr = self.secrets.mask(instance.stderr.text().trim());
        let tail = last_bytes(&stderr, STDERR_BYTES);
        let tail = if tail.is_empty() { String::new() } else { format!(". The end of its stderr: {tail}") };
        Error::setup(format!("the MCP server {:?} {what}: {}{tail}", self.name, self.secrets.mask(&why.to_string())))
    }
}

async fn offer_of(peer: &Peer<RoleClient>) -> Result<ServerOffer, ServiceError> {
    let capabilities = peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
    let declares_resources = capabilities.resources.is_some();
    let tools = match capabilities.tools {
        Some(_) => peer.list_all_tools().await?,
        None if declares_resources => Vec::new(),
        // Some small servers declare nothing.
        None => peer.list_all_tools().await.unwrap_or_default(),
    };
    // Some SDKs declare resources for every server.
    let has_resources = declares_resources
        && (tools.is_empty()
            || peer.list_resources(None).await.is_ok_and(|page| !page.resources.is_empty())
            || peer.list_resource_templates(None).await.is_ok_and(|page| !page.resource_templates.is_empty()));
    Ok(ServerOffer { tools, has_resources })
}

/// Sends the request for an action, and returns the answer in the shape of a tool's result.
async fn request(peer: &Peer<RoleClient>, action: ServerAction, arguments: Value) -> Result<Value, ServiceError> {
    Ok(match action {
        ServerAction::CallTool(name) => {
            let arguments = arguments.as_object().cloned().unwrap_or_default();
            json!(peer.call_tool(CallToolRequestParams::new(name).with_arguments(arguments)).await?)
        }
        ServerAction::ListResources => {
            let resources = peer.list_all_resources().await?;
            // A server need not have templates.
            let templates = peer.list_all_resource_templates().await.unwrap_or_default();
            json!({"structuredContent": {"resources": resources, "templates": templates}})
        }
        ServerAction::ReadResource => {
            json!(peer.read_resource(ReadResourceRequestParams::new(as_text(&arguments["uri"]))).await?)
        }
    })
}
