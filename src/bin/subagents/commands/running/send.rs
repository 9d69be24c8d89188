//! `send` by a process that runs the turn if no other does: with `--wait`, or in the background for a detached tree.

use subagents::{
    AgentId, Child, Error, Input, Root, Runtime, Session,
    lifecycle::{Event, Record, TreeState},
    observe::Observer,
    store::RootEntry,
    summarize,
};
use uuid::Uuid;

use super::announce_asks;
use crate::{
    Exit, Failure,
    args::Options,
    commands::operate,
    notify::{self, Finish},
    process::{detach, signals},
    setup::{
        agent_files,
        kept_flags::KeptFlags,
        program_types,
        runtime::{self, Purpose, RuntimePlan, Trees},
    },
    shared_flags::TurnFlags,
    terminal::{
        hints, outage,
        outcome::{Outputs, Printout},
        output, text,
    },
};

pub async fn send(options: &Options, turn_flags: &TurnFlags, agent: &str, input: String) -> Result<Exit, Failure> {
    let operator = options.operator().await?;
    let id = operator.observer().resolve(agent).await?;
    if !options.is_in_background() && operator.observer().agent_status(id).await?.agent.is_none() {
        return Err("this root has no runner, so no answer would come; send to one of its children".into());
    }
    let root = operator.observer().root_of(id).await?;
    let root_name = &root.name;
    let stop = if options.is_in_background() { signals::log_and_listen()? } else { signals::stop_signal()? };
    let kept_flags = KeptFlags::restore(options, root_name, turn_flags).await?;
    kept_flags.go_to_folder(options)?;
    let (runtime, session) = join_root(options, &operator.observer(), &root, turn_flags, &kept_flags).await?;
    let print = async |agent: Option<Child>| {
        let outcome = &summarize(agent);
        let status = format!("{} status {}", hints::program(), text::shell_word(root_name));
        let advice = kept_flags.tasks.map(|_| format!("To see its check, and how to merge it: {status}"));
        Printout { outcome, outputs: Outputs::InOutcome, root_name, advice }.print(options).await
    };
    let work = async {
        let key = Uuid::now_v7().to_string();
        let sent_after = operator.observer().root_of(id).await?.position;
        let sent = operator.send_input(id, Input::new(input).key(&key)).await;
        let _ = operator.leave().await;
        let status = sent?;
        if options.is_in_background() {
            // The work goes on even if nobody reads this.
            let _ = operate::print_status(options, id, status);
            detach::release_foreground(&session)?;
            detach::until_at_rest(&runtime, &session).await?;
            return Ok(Exit::Success);
        }
        let answer = outage::retry_forever(async || wait_for_answer(&session.observer(), id, &key, sent_after).await);
        print(announce_asks::during(&session, answer).await?).await
    };
    let ended = signals::until_stopped(&stop, notify::during(&session, &kept_flags, Finish::WithTheWork, work)).await;
    stop.run_until_cancelled(runtime::finish_started_turns(&runtime)).await;
    runtime.shutdown().await?;
    match ended {
        Some(exit) => exit,
        None => print(Some(runtime.observer().agent(id).await?)).await,
    }
}

async fn join_root(
    options: &Options,
    observer: &Observer,
    root: &RootEntry,
    turn_flags: &TurnFlags,
    kept_flags: &KeptFlags,
) -> Result<(Runtime, Session), Failure> {
    let folder = &agent_files::load_if_any(options)?;
    let mut purpose = Purpose::CarryOn;
    if let Some(name) = program_types::first_in_tree(observer, root.id, folder).await? {
        output::note(format_args!(
            "the type {name:?} is a program's own code, so the answer must come from that program"
        ));
        purpose = Purpose::LeaveToProgram;
    }
    let plan = RuntimePlan { options, folder, turn_flags, kept_flags, purpose };
    let runtime = plan.start(Trees::OwnShared).await?;
    let root = kept_flags.keep_in(Root::new(&root.name).limits(turn_flags.limits(None)));
    let session = outage::retry_at_start(async || runtime.session(root.clone()).await).await?;
    Ok((runtime, session))
}

/// Gives the agent as it stood when the turn that took our message ended, or when an ending dropped the message.
/// Other messages may be answered before and after. `sent_after` is the tree's position before ours was sent.
async fn wait_for_answer(
    observer: &Observer,
    id: AgentId,
    message_key: &str,
    sent_after: u64,
) -> Result<Option<Child>, Error> {
    let root = observer.root_of(id).await?.id;
    let mut records = observer.tree_events(root, sent_after);
    // Later events name a message by the position of the record that brought it.
    let mut message = None;
    let mut is_taken = false;
    while let Some(record) = records.next().await.transpose()? {
        if record.agent() != id {
            continue;
        }
        if let Event::Sent { key, .. } | Event::Received { key, .. } = record.event()
            && key.as_deref() == Some(message_key)
        {
            message = Some(record.position());
            continue;
        }
        let Some(message) = message else { continue };
        match record.event() {
            Event::Started { took, .. } => is_taken |= *took == Some(message),
            Event::Took { messages, .. } => is_taken |= messages.contains(&message),
            event if event.ending().is_some_and(|ending| is_taken || ending.discarded() > 0) => {
                return agent_after(observer, root, &record).await;
            }
            Event::Closed { .. } => return agent_after(observer, root, &record).await,
            _ => {}
        }
    }
    Ok(None)
}

/// Gives the agent as the record `last` left it. The history is replayed only if the agent has moved on since.
async fn agent_after(observer: &Observer, root: AgentId, last: &Record) -> Result<Option<Child>, Error> {
    let current = observer.agent(last.agent()).await?;
    if last
        .event()
        .ending()
        .is_some_and(|ending| current.status() == ending.outcome() && current.ending() == Some(ending))
    {
        return Ok(Some(current));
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
