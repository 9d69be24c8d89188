//! The tools of MCP servers, as a host's tools.

mod config;
mod content;
mod launch;
mod server;

use std::{ffi::OsString, path::Path, sync::Arc};

use futures_util::future::try_join_all;
use serde_json::{Value, json};

use self::server::{ServerAction, ServerOffer, ToolServer};
use super::host::HostTool;
use crate::{
    Error, Result,
    secrets::{opens_store, password_in},
    store::Store,
    text::head,
};

/// Model providers refuse a longer name.
const MAX_NAME: usize = 64;

/// An underscore and eight hexadecimal digits.
const HASH_SUFFIX_BYTES: usize = 9;

/// MCP servers that have been started, and their tools. Each is named `mcp__SERVER__TOOL`.
///
/// Agents share the servers, but an agent that has a [folder](crate::Turn::dir) of its own gets its own process of a
/// stdio server, in that folder. A server that dies fails the calls under way, and is started again for the next.
/// Servers are stopped when the last of their tools is dropped, and when this process ends, however it does.
///
/// ```no_run
/// # use subagents::{McpTools, ModelRunner};
/// # async fn start() -> subagents::Result<()> {
/// let tools = McpTools::from_file(".mcp.json").await?;
/// let runner = tools.into_iter().fold(ModelRunner::new()?, ModelRunner::tool);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
pub struct McpTools {
    tools: Vec<HostTool>,
    warnings: Vec<String>,
}

impl McpTools {
    /// Starts the servers in a file of the usual `mcpServers` shape, and asks each for its tools.
    ///
    /// A server inherits no variable that holds the password of `SUBAGENTS_STORE` or of a PostgreSQL URL, or
    /// `PGPASSWORD`, unless its `env` names it.
    ///
    /// # Errors
    /// The file cannot be read or understood, or a server does not start within 30 seconds.
    pub async fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_json(&read(path.as_ref())?).await
    }

    /// Like [`from_file`](Self::from_file), but it keeps back only the variables that hold this store's password.
    ///
    /// # Errors
    /// As for [`from_file`](Self::from_file).
    pub async fn from_file_for(path: impl AsRef<Path>, store: &dyn Store) -> Result<Self> {
        Self::start(&read(path.as_ref())?, &store.secrets()).await
    }

    /// Like [`from_file`](Self::from_file), for the text of such a file.
    ///
    /// # Errors
    /// As for [`from_file`](Self::from_file).
    pub async fn from_json(json: &str) -> Result<Self> {
        Self::start(json, &likely_store_passwords()).await
    }

    /// What the settings say and nothing acts on, such as an unknown key. Show these to the user.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    async fn start(json: &str, store_passwords: &[String]) -> Result<Self> {
        let withheld: Vec<OsString> = std::env::vars_os()
            .filter(|(name, value)| opens_store(&name.to_string_lossy(), &value.to_string_lossy(), store_passwords))
            .map(|(name, _)| name)
            .collect();
        let configs = config::parse(json)?.into_iter();
        let servers: Vec<Arc<ToolServer>> =
            configs.map(|(name, config)| Arc::new(ToolServer::new(name, config, withheld.clone()))).collect();
        let offers = try_join_all(servers.iter().map(|server| server.offer())).await?;

        let mut all = Self::default();
        if let Some(warning) = config::unused_at_top(json) {
            all.warnings.push(warning);
        }
        for (server, offer) in servers.iter().zip(offers) {
            all.add(server, offer);
        }
        Ok(all)
    }

    fn add(&mut self, server: &Arc<ToolServer>, offer: ServerOffer) {
        let tools = tools_of(offer);
        let names: Vec<&str> = tools.iter().map(|tool| &*tool.name).collect();
        for warning in server.config.warnings(&names) {
            self.warnings.push(format!("the MCP server {:?} {warning}", server.name));
        }
        for tool in tools {
            if server.config.offers(&tool.name) {
                self.tools.push(host_tool(server, tool));
            }
        }
    }
}

impl IntoIterator for McpTools {
    type Item = HostTool;
    type IntoIter = std::vec::IntoIter<HostTool>;

    fn into_iter(self) -> Self::IntoIter {
        self.tools.into_iter()
    }
}

fn host_tool(server: &Arc<ToolServer>, tool: ServerTool) -> HostTool {
    let server_to_call = server.clone();
    let handler = move |turn, arguments| {
        let server = server_to_call.clone();
        let action = tool.action.clone();
        async move { server.act(&turn, action, arguments).await }
    };
    let as_written = format!("mcp__{}__{}", server.name, tool.name);
    let server_to_stop = server.clone();
    HostTool::new(public_name(&server.name, &tool.name), tool.description, tool.schema, handler)
        .also_named(vec![plain_name(&as_written), as_written])
        .after_each_run(move |agent| server_to_stop.stop_for(agent))
}

fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|error| Error::setup(format!("cannot read {}: {error}", path.display())))
}

/// The passwords of all stores that the environment names, for a caller that has not said which store is its own.
fn likely_store_passwords() -> Vec<String> {
    let mut passwords = Vec::new();
    for (name, value) in std::env::vars_os() {
        let value = value.to_string_lossy();
        if name == "PGPASSWORD" {
            passwords.push(value.into());
        } else if value.starts_with("postgres")
            && let Some(password) = password_in(&value)
        {
            passwords.push(password.into());
        }
    }
    passwords
}

/// A tool under the name that its server knows it by.
struct ServerTool {
    name: String,
    description: String,
    schema: Value,
    action: ServerAction,
}

/// The server's tools, and two more for its resources.
fn tools_of(offer: ServerOffer) -> Vec<ServerTool> {
    let mut all = Vec::new();
    for tool in offer.tools {
        let mut schema = Value::Object((*tool.input_schema).clone());
        if !schema["properties"].is_object() {
            schema["properties"] = json!({});
            schema["additionalProperties"] = json!(true);
        }
        let description = tool.description.unwrap_or_default().into();
        all.push(ServerTool {
            name: tool.name.to_string(),
            description,
            schema,
            action: ServerAction::CallTool(tool.name.into()),
        });
    }
    if !offer.has_resources {
        return all;
    }
    let list = ServerTool {
        name: "list_resources".into(),
        description: "Lists what this server has to read, with the URI of each.".into(),
        schema: json!({"type": "object", "properties": {}}),
        action: ServerAction::ListResources,
    };
    let read = ServerTool {
        name: "read_resource".into(),
        description: "Reads one of this server's resources.".into(),
        schema: json!({"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]}),
        action: ServerAction::ReadResource,
    };
    for ours in [list, read] {
        if !all.iter().any(|tool| tool.name == ours.name) {
            all.push(ours);
        }
    }
    all
}

/// A name that every provider takes. One that had to be changed ends in a hash of the true one, so it stays unique.
fn public_name(server: &str, tool: &str) -> String {
    let name = format!("mcp__{}__{}", plain_name(server), plain_name(tool));
    if name.len() <= MAX_NAME && plain_name(tool) == tool {
        return name;
    }
    let hash = crc32fast::hash(format!("{server} {tool}").as_bytes());
    format!("{}_{hash:08x}", head(&name, MAX_NAME - HASH_SUFFIX_BYTES))
}

fn plain_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}
