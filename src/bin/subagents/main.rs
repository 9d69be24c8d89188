//! The command line. It uses only the library's public API.

mod args;
mod commands;
mod html;
mod process;
mod setup;
mod terminal;

use std::{io, time::Duration};

use clap::{ArgMatches, CommandFactory, FromArgMatches, parser::ValueSource};
use subagents::{Enclosing, Labels};

use self::{
    args::{Cli, Command, Mcp, Options, Run, Stage},
    commands::{
        act, agents, asks, carry_on, diagnostics, enclosed, host_config, inspect, no_tools, project, resume, run,
        serve, ui, watch,
    },
    process::{descriptors, detach},
    setup::{agent_files, default_store},
    terminal::{hints, output},
};

/// Whether all went well (exit code 0) or not (1). An error is exit code 2.
type Verdict = Result<bool, Failure>;
type Failure = Box<dyn std::error::Error + Send + Sync>;

/// How long tasks have to end and close the store. A thread that is blocked on stdin or on a store may never end.
const TIME_TO_CLOSE: Duration = Duration::from_secs(1);

fn main() {
    let matches = Cli::command().get_matches();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let has_default_store = matches.value_source("store") == Some(ValueSource::DefaultValue);
    if let Command::Mcp(mcp) = &mut cli.command
        && let Err(error) = project::enter(mcp, !has_default_store)
    {
        output::note(format_args!("error: {error}"));
        std::process::exit(2);
    }
    cli.options.names_store = matches.value_source("store") == Some(ValueSource::CommandLine);
    if has_default_store {
        cli.options.store = default_store::find();
        cli.options.finds_store_from_elsewhere = std::path::Path::new(&cli.options.store).is_absolute();
    } else {
        hints::name_the_store(&cli.options);
    }
    cli.options.names_agents = matches.value_source("agents") != Some(ValueSource::DefaultValue);
    descriptors::raise_limit();
    let verdict = tokio::runtime::Runtime::new().map_err(Failure::from).and_then(|tasks| {
        let verdict = tasks.block_on(dispatch(cli, &matches));
        tasks.shutdown_timeout(TIME_TO_CLOSE);
        verdict
    });
    let code = match verdict {
        Ok(is_good) => i32::from(!is_good),
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(output::is_closed_pipe) => 0,
        Err(error) => {
            output::note(format_args!("error: {error}"));
            2
        }
    };
    std::process::exit(code);
}

/// Whether the work is to be left to a process in the background.
async fn detaches(options: &Options, command: &Command) -> Result<bool, Failure> {
    Ok(match command {
        Command::Run(run) => run.detach,
        Command::Mcp(mcp) => mcp.detach,
        Command::Resume(resume) | Command::Retry { resume, .. } => resume.detach,
        Command::Send { id, wait: false, .. } => {
            let (observer, id) = options.observe(id).await?;
            detach::is_marked(&observer.overview(id).await?)
        }
        _ => false,
    })
}

async fn dispatch(Cli { options, command }: Cli, matches: &ArgMatches) -> Verdict {
    let detaches = options.stage.is_none() && detaches(&options, &command).await?;
    match command {
        _ if options.stage == Some(Stage::Middle) => detach::middle()?,
        Command::Mcp(mcp @ Mcp { print_config: Some(host), .. }) => host_config::print(&options, &mcp, host, matches)?,
        Command::Run(run)
            if run.root.is_none()
                && !options.names_store
                && let Some(agent) = Enclosing::agent() =>
        {
            return enclosed::run(&options, &agent, run).await;
        }
        // Its flags may be those of its host's server, from settings that the agent shares with its host.
        Command::Mcp(_) if let Some(agent) = Enclosing::agent() => enclosed::mcp(&agent).await?,
        Command::Mcp(_) if Enclosing::agent_id().is_some() => no_tools::serve("This agent may not spawn.").await?,
        Command::Mcp(mcp) if mcp.project.is_some() && !agent_files::has_folder(&options) => {
            no_tools::serve("This project has no agent files.").await?;
        }
        _ if detaches => {
            if !detach::front(&command).await? {
                // The back has said why.
                std::process::exit(2);
            }
        }
        Command::Diff { id } => inspect::diff(&options, &id).await?,
        Command::Run(run) if options.is_back() => {
            return run::run(&options, Run { each: run.each.map(|_| "-".into()), ..run }).await;
        }
        Command::Run(run) => return run::run(&options, run).await,
        Command::Resume(resume) => return resume::resume(&options, &resume, None).await,
        Command::Retry { resume, ids } => return resume::resume(&options, &resume, Some(&ids)).await,
        Command::Agents { mcp_config } => return agents::list(&options, &mcp_config).await,
        Command::Tree { root: None, label } => inspect::roots(&options, &Labels::from_iter(label)).await?,
        Command::Tree { root: Some(root), label } => inspect::tree(&options, &root, &Labels::from_iter(label)).await?,
        Command::Events { id, after, follow, tree: true } => inspect::tree_events(&options, &id, after, follow).await?,
        Command::Events { id, after, follow, tree: false } => inspect::events(&options, &id, after, follow).await?,
        Command::Report { root, depth, html } => inspect::report(&options, &root, depth, html).await?,
        Command::Asks { root } => asks::list(&options, &root).await?,
        Command::Diagnostics { root, silent_after } => diagnostics::show(&options, &root, silent_after).await?,
        Command::Watch { root } => watch::watch(&options, &root).await?,
        Command::Send { id, input, wait, work } if wait || options.is_back() => {
            return carry_on::send(&options, &work, &id, input).await;
        }
        Command::Send { id, input, .. } => act::on_agent(&options, &id, act::Verb::Send(input)).await?,
        Command::Cancel { id } => act::on_agent(&options, &id, act::Verb::Cancel).await?,
        Command::Close { id } => act::on_agent(&options, &id, act::Verb::Close).await?,
        Command::Answer { root, ask, answer } => asks::answer(&options, &root, ask.into(), answer).await?,
        Command::Prune { older_than, dry_run } => act::prune(&options, older_than, dry_run).await?,
        Command::Delete { root } => act::delete(&options, &root).await?,
        Command::Mcp(mcp) => serve::mcp(&options, mcp).await?,
        Command::Ui { port } => ui::serve(&options, port).await?,
        Command::Worker { drain, work } => serve::worker(&options, &work, drain).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "subagents", &mut script);
            output::lines([String::from_utf8(script)?])?;
        }
    }
    Ok(true)
}
