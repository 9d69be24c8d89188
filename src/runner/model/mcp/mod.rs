//! The tools of MCP servers, as a host's tools.

mod config;

use std::{collections::HashMap, fmt, path::Path, process::Command, sync::Arc};

use futures_util::future::try_join_all;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::{
    Peer, RoleClient, ServiceExt,
    model::{CallToolRequestParams, Tool},
    service::{RunningService, ServiceError},
    transport::{StreamableHttpClientTransport, streamable_http_client::StreamableHttpClientTransportConfig},
};
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::timeout};

use self::config::{Config, word};
use super::{
    super::process::{pipes::Collected, start::Program},
    HostTool,
};
use crate::{Error, Result, Turn, TurnError, TurnResult, text::head};

/// Model providers refuse a longer name.
const MAX_NAME: usize = 64;

/// MCP servers that have been started, and their tools. Each is named `mcp__SERVER__TOOL`.
///
/// All agents share the servers. One that dies fails the calls under way, and is started again for the next. They are
/// stopped when the last of their tools is dropped, and when this process ends, however it does.
///
/// ```no_run
/// # use subagents::{McpTools, ModelRunner};
/// # async fn start() -> subagents::Result<()> {
/// let tools = McpTools::from_file(".mcp.json").await?;
/// let runner = tools.into_iter().fold(ModelRunner::new()?, ModelRunner::tool);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct McpTools(Vec<HostTool>);

impl McpTools {
    /// Starts the servers in a file of the usual `mcpServers` shape, and asks each for its tools.
    ///
    /// # Errors
    /// The file cannot be read or understood, or a server does not start within 30 seconds.
    pub async fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let json = std::fs::read_to_string(path)
            .map_err(|error| Error::setup(format!("cannot read {}: {error}", path.display())))?;
        Self::from_json(&json).await
    }

    /// Like [`from_file`](Self::from_file), for the text of one.
    ///
    /// # Errors
    /// The same.
    pub async fn from_json(json: &str) -> Result<Self> {
        let servers = config::parse(json)?.into_iter().map(|(name, config)| Server::start(name, config));
        Ok(Self(try_join_all(servers).await?.into_iter().flatten().collect()))
    }
}

impl IntoIterator for McpTools {
    type Item = HostTool;
    type IntoIter = std::vec::IntoIter<HostTool>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

struct Server {
    name: String,
    config: Config,
    /// `None` after a start that failed.
    connection: Mutex<Option<Connection>>,
    stderr: Collected,
}

struct Connection {
    service: RunningService<RoleClient, ()>,
    _program: Option<Program>,
}

impl Server {
    async fn start(name: String, config: Config) -> Result<Vec<HostTool>> {
        let server = Arc::new(Self { name, config, connection: Mutex::new(None), stderr: Collected::default() });
        let peer = server.peer().await?;
        let tools = match timeout(server.config.start_timeout(), peer.list_all_tools()).await {
            Ok(tools) => tools.map_err(|error| server.failure("did not list its tools", error))?,
            Err(_) => return Err(server.failure("did not list its tools", "no answer")),
        };
        Ok(tools.into_iter().map(|tool| server.offer(tool)).collect())
    }

    fn offer(self: &Arc<Self>, tool: Tool) -> HostTool {
        let mut schema = Value::Object((*tool.input_schema).clone());
        if !schema["properties"].is_object() {
            (schema["properties"], schema["additionalProperties"]) = (json!({}), json!(true));
        }
        let (server, name) = (self.clone(), tool.name.to_string());
        HostTool::new(
            public_name(&self.name, &name),
            tool.description.unwrap_or_default(),
            schema,
            move |turn, arguments| {
                let (server, name) = (server.clone(), name.clone());
                async move { server.call(&turn, name, arguments).await }
            },
        )
    }

    async fn call(&self, turn: &Turn, tool: String, arguments: Value) -> TurnResult {
        let request =
            CallToolRequestParams::new(tool).with_arguments(arguments.as_object().cloned().unwrap_or_default());
        let (peer, patience) = (self.peer().await?, self.config.call_timeout());
        let result = match timeout(patience, peer.call_tool(request)).await {
            Ok(Ok(result)) => serde_json::to_value(result)?,
            Ok(Err(ServiceError::McpError(error))) => json!({"isError": true, "content": [{"text": error.message}]}),
            Ok(Err(error)) => {
                let failure = self.failure("ended in the call, which may or may not have taken effect", error);
                return Err(TurnError::new(turn.mask(&failure.to_string())));
            }
            Err(_) => {
                let (name, time) = (&self.name, humantime::format_duration(patience));
                return Err(TurnError::new(format!(
                    "the MCP server {name:?} gave no answer within {time}; the call may still take effect"
                )));
            }
        };
        let text = turn.mask(&self.mask(&text_of(&result)));
        if result["isError"] == true { Err(TurnError::new(text)) } else { Ok(text) }
    }

    /// Starts the server unless it is running.
    async fn peer(&self) -> Result<Peer<RoleClient>> {
        let mut connection = self.connection.lock().await;
        if let Some(open) = connection.as_ref().filter(|open| !open.service.is_transport_closed()) {
            return Ok(open.service.peer().clone());
        }
        *connection = None;
        let patience = self.config.start_timeout();
        match timeout(patience, self.connect()).await {
            Ok(Ok(new)) => Ok(connection.insert(new).service.peer().clone()),
            Ok(Err(why)) => Err(self.failure("did not start", why)),
            Err(_) => {
                Err(self.failure("did not start", format!("no answer within {}", humantime::format_duration(patience))))
            }
        }
    }

    async fn connect(&self) -> Result<Connection, TurnError> {
        let config = &self.config;
        if config.command.is_empty() {
            let mut headers = HashMap::new();
            for (name, value) in &config.headers {
                headers.insert(HeaderName::try_from(name)?, HeaderValue::try_from(word(value))?);
            }
            let transport = StreamableHttpClientTransportConfig::with_uri(&*config.url).custom_headers(headers);
            let service = ().serve(StreamableHttpClientTransport::from_config(transport)).await?;
            return Ok(Connection { service, _program: None });
        }

        let mut command = Command::new(&config.command);
        command.args(&config.args).envs(config.env.iter().map(|(name, value)| (name, word(value))));
        if let Some(folder) = &config.cwd {
            command.current_dir(folder);
        }
        let started = Program::start_for_host(command).await;
        let mut program =
            started.map_err(|error| TurnError::new(format!("cannot run {:?}: {error}", config.command)))?;
        let (stderr, errors) = (self.stderr.clone(), program.child.stderr.take());
        let listener = tokio::spawn(async move { stderr.read_tail(errors, None).await });
        let pipes = program.child.stdout.take().zip(program.child.stdin.take()).ok_or(Error::Stopped)?;
        match ().serve(pipes).await {
            Ok(service) => Ok(Connection { service, _program: Some(program) }),
            Err(error) => {
                // Its last words say why.
                drop(program);
                let _ = listener.await;
                Err(TurnError::new(error))
            }
        }
    }

    fn failure(&self, what: &str, why: impl fmt::Display) -> Error {
        let stderr = self.mask(self.stderr.text().trim());
        let tail = &stderr[stderr.ceil_char_boundary(stderr.len().saturating_sub(1000))..];
        let tail = if tail.is_empty() { String::new() } else { format!(". The end of its stderr: {tail}") };
        Error::setup(format!("the MCP server {:?} {what}: {}{tail}", self.name, self.mask(&why.to_string())))
    }

    fn mask(&self, text: &str) -> String {
        self.config.secrets.iter().fold(text.into(), |text: String, secret| text.replace(secret, "[secret]"))
    }
}

/// A name that every provider takes. One that had to be changed ends in a hash of the true one, so it stays unique.
fn public_name(server: &str, tool: &str) -> String {
    let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let name = format!("mcp__{}__{}", plain(server), plain(tool));
    if name.len() <= MAX_NAME && plain(tool) == tool {
        return name;
    }
    format!("{}_{:08x}", head(&name, MAX_NAME - 9), crc32fast::hash(format!("{server} {tool}").as_bytes()))
}

fn text_of(result: &Value) -> String {
    let text_of_part =
        |part: &Value| match part["text"].as_str().or(part["resource"]["text"].as_str()).or(part["uri"].as_str()) {
            Some(text) => text.into(),
            None => format!("[{} content, which cannot be shown]", word(&part["type"])),
        };
    let parts: Vec<String> = result["content"].as_array().into_iter().flatten().map(text_of_part).collect();
    match result.get("structuredContent") {
        Some(structured) if parts.is_empty() => structured.to_string(),
        _ => parts.join("\n"),
    }
}
