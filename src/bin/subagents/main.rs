//! The command line: reading the arguments, and choosing a command. It uses only the library's public API.

mod args;
mod commands;
mod exit;
mod flag_values;
mod html;
mod notify;
mod process;
mod setup;
mod shared_flags;
mod terminal;

use std::{path::Path, time::Duration};

use clap::{ArgMatches, CommandFactory, FromArgMatches, parser::ValueSource};
use subagents::{Enclosing, Labels, StoreError, StoreErrorKind};

use self::{
    args::{Cli, Command, Mcp, Options, Run, Stage},
    commands::{
        completions,
        inspect::{self, events::Extent},
        mcp,
        operate::{self, Verb},
        running, serve, ui, watch, worker,
    },
    exit::{Exit, Failure},
    process::{
        descriptors,
        detach::{self, BackgroundInput},
    },
    setup::{agent_files, default_store},
    terminal::{hints, output},
};

/// How long tasks have to end and close the store. A thread that is blocked on stdin or on a store may never end.
const TIME_TO_CLOSE: Duration = Duration::from_secs(1);

fn main() {
    let exit = match parse_and_run() {
        Ok(exit) => exit,
        Err(error) if output::is_closed_pipe(&error) => Exit::Success,
        Err(error) => {
            output::note(format_args!("error: {error}"));
            Exit::Error
        }
    };
    detach::log_exit(exit);
    std::process::exit(exit.code());
}

fn parse_and_run() -> Result<Exit, Failure> {
    let matches = Cli::command().get_matches();
    let Cli { mut options, mut command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    options.is_default_store = matches.value_source("store") == Some(ValueSource::DefaultValue);
    options.is_store_on_command_line = matches.value_source("store") == Some(ValueSource::CommandLine);
    options.is_agents_folder_given = matches.value_source("agents") != Some(ValueSource::DefaultValue);

    // `--project` changes the current folder, on which the default store depends.
    if let Command::Mcp(args) = &mut command {
        mcp::project::enter(&options, args)?;
    }
    if options.is_default_store {
        options.store = default_store::find();
        options.is_store_in_git_folder = Path::new(&options.store).is_absolute();
    } else {
        hints::name_the_store(&options);
    }
    descriptors::raise_limit();

    let tasks = match &command {
        // Only the clock of a runtime with one thread can be moved on.
        Command::Serve(args) if args.in_memory => tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        _ => tokio::runtime::Runtime::new()?,
    };
    let exit = tasks.block_on(dispatch(&options, command, &matches));
    tasks.shutdown_timeout(TIME_TO_CLOSE);
    exit.map_err(|error| with_next_step(&options, error))
}

fn with_next_step(options: &Options, error: Failure) -> Failure {
    let has_no_store = error.downcast_ref().is_some_and(|error: &StoreError| error.kind() == StoreErrorKind::NotFound);
    if has_no_store && !options.is_postgres() {
        return format!("{error}; start in the project of a `subagents run`, or name the store with --store").into();
    }
    error
}

async fn dispatch(options: &Options, command: Command, matches: &ArgMatches) -> Result<Exit, Failure> {
    if options.stage == Some(Stage::Launcher) {
        detach::launch_background()?;
        return Ok(Exit::Success);
    }
    match command {
        // These commands choose their exit codes.
        Command::Run(args) => return dispatch_run(options, args).await,
        Command::Mcp(args) => return dispatch_mcp(options, args, matches).await,
        Command::Resume(resume) | Command::Retry { resume, .. } if resume.detach && !options.is_in_background() => {
            return detach::run_in_background(BackgroundInput::Nothing).await;
        }
        Command::Resume(resume) => return running::resume(options, &resume).await,
        Command::Retry { resume, ids } => return running::retry(options, &resume, &ids).await,
        Command::Merge(args) => return running::merge(options, &args).await,
        Command::Send { id, input, wait, turn_flags } => {
            if wait || options.is_in_background() {
                return running::send(options, &turn_flags, &id, input).await;
            }
            if is_in_detached_tree(options, &id).await? {
                return detach::run_in_background(BackgroundInput::Nothing).await;
            }
            if turn_flags.sets_policy() {
                return Err(
                    "this only sends, so it cannot change the root's policy; add --wait, or use `resume`".into()
                );
            }
            operate::act_on_agent(options, &id, Verb::Send(input)).await?;
        }
        Command::Agents { mcp_config } => return inspect::agents::list(options, &mcp_config).await,

        // These commands succeed unless they meet an error.
        Command::Tree { root: None, label } => inspect::roots::list(options, &Labels::from_iter(label)).await?,
        Command::Tree { root: Some(root), label } => {
            inspect::tree::show(options, &root, &Labels::from_iter(label)).await?;
        }
        Command::Events { id, after, follow, tree } => {
            let extent = if follow { Extent::Follow } else { Extent::SoFar };
            if tree {
                inspect::events::of_tree(options, &id, after, extent).await?;
            } else {
                inspect::events::of_agent(options, &id, after, extent).await?;
            }
        }
        Command::Status { root } => inspect::status::show(options, &root).await?,
        Command::Diff { id } => inspect::diff::show(options, &id).await?,
        Command::Report { root, depth, html } => inspect::report::show(options, &root, depth, html.as_deref()).await?,
        Command::Asks { root } => inspect::asks::list(options, &root).await?,
        Command::Diagnostics { root, silent_after } => inspect::diagnostics::show(options, &root, silent_after).await?,
        Command::Cancel { id } => operate::act_on_agent(options, &id, Verb::Cancel).await?,
        Command::Close { id } => operate::act_on_agent(options, &id, Verb::Close).await?,
        Command::Answer { root, ask, answer, reason, why } => {
            operate::answer(options, &root, ask.into(), answer, why.or(reason)).await?;
        }
        Command::Signal { id, name, value, key } => operate::signal(options, &id, &name, value, key).await?,
        Command::Gate { gate: (name, gate) } => operate::set_gate(options, &name, gate).await?,
        Command::Prune { older_than, dry_run } => operate::prune(options, older_than, dry_run).await?,
        Command::Delete { root } => operate::delete(options, &root).await?,
        Command::Watch { root } => watch::watch(options, &root).await?,
        Command::Ui(args) => ui::serve(options, &args).await?,
        Command::Worker { drain, turn_flags } => worker::serve(options, &turn_flags, drain).await?,
        Command::Serve(args) => Box::pin(serve::serve(options, &args)).await?,
        Command::Completions { shell } => completions::print(shell)?,
    }
    Ok(Exit::Success)
}

/// Whether the agent's tree was started with `--detach`, so that a message to it is also seen to in the background.
async fn is_in_detached_tree(options: &Options, agent: &str) -> Result<bool, Failure> {
    let (observer, id) = options.observe(agent).await?;
    Ok(detach::is_marked(&observer.overview(id).await?))
}

async fn dispatch_run(options: &Options, mut args: Run) -> Result<Exit, Failure> {
    let names_a_tree = args.root.is_some() || options.is_store_on_command_line;
    if !names_a_tree && let Some(agent) = Enclosing::agent() {
        return running::run_inside_agent(options, &agent, args).await;
    }
    if args.has_tasks() || args.base.is_some() {
        args.turn_flags.worktree = true;
    }
    if args.has_tasks() {
        return running::run_tasks(options, args).await;
    }
    if options.is_in_background() {
        // The foreground process has read the list, and passes it on as stdin.
        if args.each.is_some() {
            args.each = Some("-".into());
        }
    } else if args.detach {
        return detach::run_in_background(BackgroundInput::Lines(args.listed_inputs()?)).await;
    }
    running::run(options, args).await
}

async fn dispatch_mcp(options: &Options, args: Mcp, matches: &ArgMatches) -> Result<Exit, Failure> {
    if let Some(host) = args.print_config {
        mcp::host_config::print(options, &args, host, matches)?;
    } else if let Some(agent) = Enclosing::agent() {
        // The flags are ignored. They may be those of the host's own server, from settings that the agent shares.
        mcp::relay::to_enclosing_agent(&agent).await?;
    } else if Enclosing::agent_id().is_some() {
        mcp::no_tools::serve("This agent may not spawn.").await?;
    } else if args.project.is_some() && !agent_files::has_folder(options) {
        mcp::no_tools::serve("This project has no agent files.").await?;
    } else if args.detach && !options.is_in_background() {
        return detach::run_in_background(BackgroundInput::OurStdin).await;
    } else {
        mcp::server::serve(options, args).await?;
    }
    Ok(Exit::Success)
}
