//! The tools that this process offers to model agents, and which of them an agent gets.

use std::path::PathBuf;

use subagents::{Access, AgentSpec, HostTool, McpTools, Permission, files::AgentFile, store::Store};

use super::specs::RunsOn;
use crate::{Failure, terminal::output};

/// Gives the file tools, and those of the MCP servers, which it starts. The password of `store` is kept from them.
pub async fn load(mcp_configs: &[PathBuf], store: Option<&dyn Store>) -> Result<Vec<HostTool>, Failure> {
    let mut tools = vec![HostTool::read(), HostTool::grep(), HostTool::glob()];
    for file in mcp_configs {
        let served = match store {
            Some(store) => McpTools::from_file_for(file, store).await?,
            None => McpTools::from_file(file).await?,
        };
        for warning in served.warnings() {
            output::note(format_args!("warning: {}: {warning}", file.display()));
        }
        for tool in served {
            if tools.iter().any(|other| other.name() == tool.name()) {
                output::note(format_args!("warning: two servers have the tool {}; the later one is used", tool.name()));
            }
            tools.push(tool);
        }
    }
    Ok(tools)
}

/// The host's tools as one model agent finds them.
pub struct Offer {
    pub gets: Vec<String>,
    /// The names and patterns in the agent's file that match none of the tools that it gets.
    pub lacks: Vec<String>,
}

impl Offer {
    /// A command or a coding agent gets no offer, since it has tools of its own.
    pub fn of(file: &AgentFile, spec: &AgentSpec, access: &Access, tools: &[HostTool]) -> Option<Self> {
        if RunsOn::of(spec) != RunsOn::Model {
            return None;
        }
        let offered: Vec<&HostTool> = tools.iter().filter(|tool| tool.is_for(spec) && allows(access, tool)).collect();

        let mut lacks = Vec::new();
        for pattern in file.named_tools() {
            let only_this_pattern = Access::of(&spec.clone().tools([pattern]));
            if !offered.iter().any(|tool| allows(&only_this_pattern, tool)) {
                lacks.push(pattern.into());
            }
        }
        Some(Self { gets: offered.iter().map(|tool| tool.name().into()).collect(), lacks })
    }
}

fn allows(access: &Access, tool: &HostTool) -> bool {
    tool.permission(access) != Permission::Deny
}
