//! The calls and the reports of a job that need no further job.

use std::time::Duration;

use serde_json::Value;
use subagents::{Approval, Ask, Error, Keyed, Spawn, Timestamp, Turn};

use super::{
    handles::Held,
    protocol::{
        calls::{DurableWait, Report},
        errors::Fault,
        replies::{Reply, Woken},
        values::{Handle, Id, Millis, NewChild, set},
    },
    run::Run,
};

pub async fn wait(turn: &Turn, request: DurableWait) -> Result<Reply, Fault> {
    let mut wait = turn.wait_for(request.name);
    wait = set(wait, request.timeout_ms, |wait, time| wait.timeout(time));
    if let Some(moment) = request.until {
        wait = wait.until(Timestamp::from_millis(moment));
    }
    if let Some(question) = request.question {
        wait = wait.ask(Ask::new(question.prompt, question.schema));
    }
    for (name, schema) in request.signals {
        wait = wait.signal_with_schema(name, schema);
    }
    if request.message {
        wait = wait.message();
    }
    Ok(Reply::Woken(wait.await?.into()))
}

pub async fn approve(
    turn: &Turn,
    name: &str,
    subject: &Value,
    timeout: Option<Millis>,
    or_message: bool,
) -> Result<Reply, Fault> {
    let asking = turn.approve(name, subject);
    let approval = match timeout {
        Some(time) if or_message => asking.timeout(time.into()).or_message().await?,
        Some(time) => asking.timeout(time.into()).await?,
        None if or_message => asking.or_message().await?,
        None => match asking.await {
            Ok(()) => Approval::Yes,
            Err(Error::Refused { timed_out: true, .. }) => Approval::Expired,
            Err(Error::Refused { why, .. }) => Approval::No(why),
            Err(error) => return Err(error.into()),
        },
    };
    Ok(Reply::Approval(approval.into()))
}

pub async fn signal(turn: &Turn, name: String, schema: Value, timeout: Option<Millis>) -> Result<Reply, Fault> {
    let signal = turn.signal_with_schema::<Value>(&name, schema);
    let value = match timeout {
        Some(time) => signal.timeout(time.into()).await?,
        None => Some(signal.await?),
    };
    Ok(Reply::Woken(value.map_or(Woken::Time, |value| Woken::Signal { name, value })))
}

pub async fn spawn_group(run: &Run, name: String, children: Vec<NewChild>) -> Result<Reply, Fault> {
    let group = run.turn.spawn_group(name, children.into_iter().map(Spawn::from)).await?;
    let ids = group.ids().iter().copied().map(Id).collect();
    Ok(Reply::Spawned { handle: run.handles.keep(Held::Group(Box::new(group))), ids })
}

pub fn stream_group(run: &Run, group: Handle) -> Result<Reply, Fault> {
    let ended = |member: Keyed<subagents::Result<String>>| match member.value {
        Ok(output) => Reply::Ended { key: member.key, id: Id(member.id), output: Some(output), error: None },
        Err(error) => Reply::Ended { key: member.key, id: Id(member.id), output: None, error: Some(error.into()) },
    };
    Ok(run.handles.keep_feed(run.handles.take_group(group)?.stream(), ended))
}

pub async fn enter(run: &Run, gate: &str, is_service: bool) -> Result<Reply, Fault> {
    let permit = if is_service { run.turn.enter_service(gate).await? } else { run.turn.enter(gate).await? };
    Ok(Reply::Held { handle: run.handles.keep(Held::Permit(Box::new(permit))) })
}

pub async fn report(run: &Run, report: Report) -> subagents::Result<()> {
    let turn = &run.turn;
    match report {
        Report::Progress { text } => turn.progress(text).await?,
        Report::Activity { activity } => turn.emit(activity)?,
        Report::Usage(used) => turn.record_usage(used.into()).await?,
        Report::Heartbeat {} => turn.heartbeat(),
        Report::Secret { value } => turn.keep_secret(&value),
        Report::Stall { detail } => {
            turn.report_blocking_code(&detail);
            // The finding ends with the run, and the journal keeps this line.
            turn.progress(detail).await?;
        }
        Report::Mismatch { why } => turn.block(why).await,
        Report::Limit { permit, pause_ms, why, throttled } => {
            let pause = pause_ms.map(Duration::from);
            match run.handles.take(permit) {
                Some(Held::Permit(permit)) if throttled => permit.throttled(pause, &why),
                Some(Held::Permit(permit)) => permit.limited(pause, &why),
                _ => {}
            }
        }
    }
    Ok(())
}
