//! `run`: one child per input, carried on from wherever an earlier run stopped.

use std::{
    collections::HashMap,
    io::{self, BufRead, BufReader, Read},
    path::Path,
};

use futures_util::future::try_join_all;
use sha2::{Digest, Sha256};
use subagents::{
    AgentId, AgentSpec, Child, Ending, Error, Input, Limit, Limits, Outcome, Root, Runtime, Session, Spawn, Status,
    Wait,
    files::{AgentFile, Folder},
    summarize,
};

use crate::{
    Failure, Verdict, agents,
    args::{Options, Run},
    describe,
    output::{self, brief},
    progress, setup,
};

const NAME_BYTES: usize = 100;
const RESULT_WIDTH: usize = 80;

pub async fn run(options: &Options, mut run: Run) -> Verdict {
    let find = |folder: &Folder| folder.agents().iter().find(|file| file.spec().name() == run.agent).cloned();
    let folder = agents::load(options, |folder, file| find(folder).is_some_and(|top| may_use(top.spec(), file)))?;
    let spec = find(&folder).ok_or_else(|| unknown(&run.agent, &folder))?.spec().clone();
    if let Some(file) = &run.each {
        run.inputs.extend(read_lines(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?);
    }
    if options.is_postgres() {
        run.work.capacity = run.work.capacity.or(run.max_running.map(|cap| cap.get().max(32)));
    }

    let stop = setup::stop_signal()?;
    let runtime = options.start(&folder, &run.work).await?;
    let root = run.root.clone().unwrap_or_else(|| setup::new_root_name("run"));
    let mut ids = Vec::new();
    let work = async {
        let session = open(&runtime, &root, &run).await?;
        ids = start(&session, &spec, &run).await?;
        let wait = session.wait_outcome(Wait::all().ids(ids.iter().copied()).forever());
        progress::during(&session, &ids, wait).await
    };
    let ended = setup::until_stopped(&stop, work).await.transpose();
    let stopped = runtime.shutdown().await;
    let outcome = match ended? {
        Some(outcome) => outcome,
        None => {
            stopped?;
            let first = ids.first().ok_or("stopped before the children were spawned")?;
            let state = runtime.observer().state(*first).await?;
            summarize(ids.iter().filter_map(|&id| state.agent(id)))
        }
    };
    match if options.json { output::json(&outcome) } else { output::lines(report(&outcome, &root)) } {
        Err(error) if !output::is_closed_pipe(&error) => Err(error.into()),
        _ => Ok(outcome.is_complete()),
    }
}

fn may_use(spec: &AgentSpec, file: &AgentFile) -> bool {
    spec.name() == file.spec().name() || spec.roster().any(|member| may_use(member, file))
}

fn unknown(agent: &str, folder: &Folder) -> Failure {
    let known: Vec<&str> = folder.agents().iter().map(|file| file.spec().name()).collect();
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    format!("unknown agent type {agent:?}; the known types are: {known}").into()
}

/// The non-blank lines. One that is past the limit on an input is refused without being read to its end.
fn read_lines(path: &Path) -> io::Result<Vec<String>> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let (mut source, mut lines, most) = (BufReader::new(source), Vec::new(), Limits::new().get(Limit::MaxTextBytes));
    for number in 1_u64.. {
        let refuse = |why: String| io::Error::other(format!("line {number} {why}"));
        let mut bytes = Vec::new();
        if source.by_ref().take(most + 8).read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        if bytes.trim_ascii_end().len() as u64 > most || bytes.len() as u64 == most + 8 {
            return Err(refuse(format!("is longer than {most} bytes, the limit for an input")));
        }
        let text = String::from_utf8(bytes).map_err(|_| refuse("is not UTF-8; save the file as UTF-8".into()))?;
        let parts = text.trim_start_matches('\u{feff}').split(['\r', '\n']);
        lines.extend(parts.map(str::trim_end).filter(|line| !line.is_empty()).map(String::from));
    }
    Ok(lines)
}

async fn open(runtime: &Runtime, name: &str, run: &Run) -> Result<Session, Error> {
    let observer = runtime.observer();
    let earlier = observer.roots().await?.into_iter().find(|root| root.name == name && root.position > 0);
    let earlier = if let Some(root) = earlier { observer.tree_status(root.id).await?.agents().len() } else { 0 };
    let room = Limits::new().get(Limit::MaxAgents) as usize + earlier + run.inputs.len();
    runtime.session(Root::new(name).limits(setup::limits(run.max_running).max_agents(room))).await
}

/// Gives each input its child: the one that it has, that one restarted, or a new one.
async fn start(session: &Session, spec: &AgentSpec, run: &Run) -> Result<Vec<AgentId>, Error> {
    let (children, version) = (session.list().await?, spec.version());
    let by_key: HashMap<&str, &Child> = children.iter().filter_map(|child| Some((child.key()?, child))).collect();
    let mut seen: HashMap<&str, usize> = HashMap::new();
    let (mut places, mut spawns, mut restarts) = (Vec::new(), Vec::new(), Vec::new());
    for input in &run.inputs {
        let occurrence = *seen.entry(input).and_modify(|count| *count += 1).or_insert(1);
        let digest = Sha256::new().chain_update(spec.name()).chain_update([0]).chain_update(input).finalize();
        // A replacement takes the next key of its input's chain.
        let key = |replaced: usize| format!("{digest:.32x}-{occurrence}-{replaced}");
        let chain: Vec<&Child> = (0..).map_while(|replaced| by_key.get(&*key(replaced)).copied()).collect();
        let is_unfinished =
            |child: &Child| child.ending().map(Ending::outcome).is_some_and(|end| end != Status::Completed);
        match chain.last() {
            Some(child) if !(run.retry && is_unfinished(child)) => places.push(Some(child.id())),
            // An agent file that was mended applies only to a new child.
            Some(child) if !child.status().is_final() && child.version() == Some(&version) => {
                restarts.push((child.id(), run.timeout.into_iter().fold(Input::new(input), Input::timeout)));
                places.push(Some(child.id()));
            }
            _ => {
                let name = &input[..input.floor_char_boundary(NAME_BYTES)];
                let spawn = Spawn::new(spec.name(), input).name(name).key(key(chain.len()));
                spawns.push(run.timeout.into_iter().fold(spawn, Spawn::timeout));
                places.push(None);
            }
        }
    }
    let mut new = session.spawn_all(spawns).await?.into_iter();
    try_join_all(restarts.into_iter().map(|(id, input)| session.send_input(id, input))).await?;
    Ok(places.into_iter().filter_map(|place| place.or_else(|| new.next())).collect())
}

/// Failures come last, where the eye is when a long table ends.
fn report(outcome: &Outcome, root: &str) -> Vec<String> {
    fn result(child: &Child) -> &str {
        child.error().or(child.output()).unwrap_or_default().trim()
    }
    let is_long = |child: &Child| result(child).contains('\n') || result(child).chars().count() > RESULT_WIDTH;
    let row = |child: &Child| {
        let (status, name) = (describe::status(child.status(), child.reason()), child.name().unwrap_or_default());
        [child.id().short(), status, brief(name, 48), brief(result(child), RESULT_WIDTH)]
    };
    let mut lines = output::table(["ID", "STATUS", "INPUT", "RESULT"], outcome.children().iter().map(row));
    match outcome.children() {
        [only] if is_long(only) => lines.extend([String::new(), output::safe(result(only))]),
        all if all.iter().any(is_long) => lines.push("Results are shortened here; --json has them whole.".into()),
        _ => {}
    }
    let root = brief(root, 200);
    lines.extend([String::new(), format!("{}. Root: {root}", outcome.tally())]);
    if !outcome.is_complete() {
        let retry = if outcome.completed().len() + outcome.incomplete().len() < outcome.children().len() {
            " --retry"
        } else {
            ""
        };
        lines.push(format!("To carry on, run the same command with: --root {root}{retry}"));
    }
    lines
}
