//! Seeing a stored tree's work through beside whoever else has it: `send --wait`, and what detaches.

use subagents::{
    AgentId, Child, Error, Input, Root, Runtime, Session,
    files::Folder,
    lifecycle::{Event, Record, TreeState},
    observe::Observer,
    summarize,
};
use uuid::Uuid;

use super::{act, asks};
use crate::{
    Failure, Verdict,
    args::{Options, Work},
    process::{detach, signals},
    setup::{
        agent_files,
        remembered::Remembered,
        runtime::{self, Scope},
    },
    terminal::{hints, outage, outcome, output},
};

/// The tree has its own specs. The folder only adds types that its agents may go on to spawn.
pub fn folder(options: &Options) -> Result<Folder, Failure> {
    if agent_files::has_folder(options) { agent_files::load(options, |_, _| false) } else { Ok(Folder::default()) }
}

async fn open(options: &Options, work: &Work, name: &str) -> Result<(Runtime, Session), Failure> {
    let flags = Remembered::of(options, name, work).await?;
    let runtime = options.start(&folder(options)?, work, &flags, Scope::Helper, None).await?;
    let root = Root::new(name).limits(work.limits(None));
    let session = outage::while_starting(async || runtime.session(root.clone()).await).await?;
    Ok((runtime, session))
}

/// Prints the root, and lets the front go.
pub fn announce(options: &Options, name: &str, session: &Session) -> std::io::Result<()> {
    // The work goes on even if nobody reads this.
    let _ = if options.json {
        output::json(&serde_json::json!({"root": name, "id": session.id()}))
    } else {
        output::note(format_args!(
            "it runs in the background; follow it with: {} watch {}",
            hints::program(),
            session.id().short()
        ));
        output::lines([output::safe(name)])
    };
    detach::let_go()
}

/// `send`, by a process that runs the turn if no other does: with `--wait`, or as the back.
pub async fn send(options: &Options, work: &Work, agent: &str, input: String) -> Verdict {
    let operator = options.operator().await?;
    let id = operator.observer().resolve(agent).await?;
    if !options.is_back() && operator.observer().agent_status(id).await?.agent.is_none() {
        return Err("this root has no runner, so no answer would come; send to one of its children".into());
    }
    let name = operator.observer().root_of(id).await?.name;
    let stop = signals::stop_signal()?;
    let (runtime, session) = open(options, work, &name).await?;
    let print = async |agent: Option<Child>| {
        outcome::print(options, &summarize(agent), outcome::Source { name: &name, journal: None }, None).await
    };
    let work = async {
        let key = Uuid::now_v7().to_string();
        let before = operator.observer().root_of(id).await?.position;
        let status = operator.send_input(id, Input::new(input).key(&key)).await;
        let _ = operator.leave().await;
        let status = status?;
        if options.is_back() {
            let _ = act::print_status(options, id, status);
            detach::let_go()?;
            detach::until_at_rest(&runtime, &session).await?;
            return Ok(true);
        }
        let answer = outage::however_long(async || answer_to(&session.observer(), id, &key, before).await);
        print(asks::announcing(&session, answer).await?).await
    };
    let verdict = signals::until_stopped(&stop, work).await;
    stop.run_until_cancelled(runtime::see_turns_through(&runtime)).await;
    runtime.shutdown().await?;
    match verdict {
        Some(verdict) => verdict,
        None => print(Some(runtime.observer().agent(id).await?)).await,
    }
}

/// The agent as it stood when the turn that took the message with this key ended, or an ending dropped the message.
/// Other messages may be answered before and after. It was sent `after` that position.
async fn answer_to(observer: &Observer, id: AgentId, sent_with: &str, after: u64) -> Result<Option<Child>, Error> {
    let root = observer.root_of(id).await?.id;
    let mut records = observer.tree_events(root, after);
    let mut message = None;
    let mut is_taken = false;
    while let Some(record) = records.next().await.transpose()? {
        match record.event() {
            _ if record.agent() != id => {}
            Event::Sent { key, .. } | Event::Received { key, .. } if key.as_deref() == Some(sent_with) => {
                message = Some(record.position());
            }
            _ if message.is_none() => {}
            Event::Started { took, .. } => is_taken |= *took == message,
            Event::Took { messages, .. } => is_taken |= messages.iter().any(|&taken| Some(taken) == message),
            event if event.ending().is_some_and(|ending| is_taken || ending.discarded() > 0) => {
                return agent_after(observer, root, &record).await;
            }
            Event::Closed { .. } => return agent_after(observer, root, &record).await,
            _ => {}
        }
    }
    Ok(None)
}

/// The agent as `last` left it. The history is read only if it has moved on since.
async fn agent_after(observer: &Observer, root: AgentId, last: &Record) -> Result<Option<Child>, Error> {
    let now = observer.agent(last.agent()).await?;
    if last.event().ending().is_some_and(|ending| now.status() == ending.outcome() && now.ending() == Some(ending)) {
        return Ok(Some(now));
    }
    let mut records = observer.tree_events(root, 0);
    let mut state = TreeState::default();
    while state.position() < last.position()
        && let Some(record) = records.next().await.transpose()?
    {
        state.apply(&record)?;
    }
    Ok(state.agent(last.agent()))
}
