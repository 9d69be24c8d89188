//! `agents`: the agent files, and the tools that each agent would get.

use std::path::PathBuf;

use serde_json::{Value, json};
use subagents::{Access, files::AgentFile};

use crate::{
    Exit, Failure,
    args::Options,
    setup::{
        agent_files::{self, WarnOf},
        host_tools::{self, Offer},
    },
    terminal::{
        output,
        text::{self, brief},
    },
};

pub async fn list(options: &Options, mcp_configs: &[PathBuf]) -> Result<Exit, Failure> {
    let folder = agent_files::load(options, WarnOf::EveryFile)?;
    let tools = host_tools::load(mcp_configs, None).await?;
    let offer = |file: &AgentFile| Offer::of(file, file.spec(), &Access::of(file.spec()), &tools);
    if options.json {
        output::json(&folder.agents().iter().map(|file| to_json(file, offer(file))).collect::<Value>())?;
    } else if folder.agents().is_empty() {
        output::note(agent_files::no_agents_message(options));
    } else {
        let rows = folder.agents().iter().map(|file| row(file, offer(file)));
        output::lines(text::table(["NAME", "RUNS", "TOOLS", "DESCRIPTION"], rows))?;
    }
    let has_bad_file = folder.problems().iter().any(|problem| problem.is_error);
    Ok(Exit::success_if(!has_bad_file))
}

fn to_json(file: &AgentFile, offer: Option<Offer>) -> Value {
    let spec = file.spec();
    json!({
        "name": spec.name(), "description": spec.description(), "instructions": spec.get_instructions(),
        "model": spec.get_model(), "tools": file.tools(), "file": file.path().to_string_lossy(),
        "sandbox": spec.get_sandbox(),
        "gets": offer.as_ref().map(|offer| &offer.gets), "lacks": offer.as_ref().map(|offer| &offer.lacks),
    })
}

fn row(file: &AgentFile, offer: Option<Offer>) -> [String; 4] {
    let spec = file.spec();
    let runs = match spec.get_command() {
        [] if !spec.get_acp().is_empty() => format!("acp {}", spec.get_acp().join(" ")),
        [] => format!("model {}", spec.get_model().unwrap_or("inherit")),
        words => words.join(" "),
    };
    let tools = match (offer, file.tools()) {
        (Some(Offer { gets, lacks }), _) => {
            let gets = if gets.is_empty() { "none".into() } else { brief(&gets.join(", "), 30) };
            if lacks.is_empty() { gets } else { format!("{gets} (not {})", brief(&lacks.join(", "), 30)) }
        }
        (None, None) => "all".into(),
        (None, Some([])) => "none".into(),
        (None, Some(tools)) => brief(&tools.join(", "), 24),
    };
    let confined = if spec.get_sandbox().is_some() { " (confined)" } else { "" };
    [brief(spec.name(), 100), brief(&runs, 24) + confined, tools, brief(spec.description(), 60)]
}
