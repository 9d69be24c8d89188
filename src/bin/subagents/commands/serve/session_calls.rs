//! The methods `session.…`, for a host and for a turn alike.

use std::time::Duration;

use futures_util::stream;
use subagents::{Session, Spawn, Wait};

use super::{
    handles::Handles,
    protocol::{
        calls::{Answer, SessionCall},
        errors::Fault,
        replies::{self, ANY_AGENT, Output, Reply},
        values::{Id, input},
    },
};

/// This stands for no time limit, in the calls that need one.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

pub async fn perform(session: &Session, handles: &Handles, call: SessionCall) -> Result<Reply, Fault> {
    Ok(match call {
        SessionCall::Spawn { children } => Reply::ids(session.spawn_all(children.into_iter().map(Spawn::from)).await?),
        SessionCall::Delegate { child } => {
            let child = session.delegate(child.into()).await?;
            let output = ANY_AGENT.output(&child)?;
            Reply::Output(Output { key: child.key().map(String::from), id: Id(child.id()), output })
        }
        SessionCall::Wait { ids, timeout_ms } => {
            let mut wait = match timeout_ms {
                Some(timeout) => Wait::all().timeout(timeout.into()),
                None => Wait::all().forever(),
            };
            if let Some(ids) = ids {
                wait = wait.ids(ids.into_iter().map(|id| id.0));
            }
            Reply::outcome(&session.wait_outcome(wait).await?)
        }
        SessionCall::List {} => Reply::Children(replies::children(&session.list().await?)),
        SessionCall::Status { id } => Reply::child(session.status(id.0).await?),
        SessionCall::Send { to, text, key } => Reply::Status(session.send_input(to.0, input(text, key)).await?),
        SessionCall::Tell { text, key } => Reply::Status(session.tell(input(text, key)).await?),
        SessionCall::Signal { to, name, value, key } => {
            let signal = session.signal(to.0, name, value);
            match key {
                Some(key) => signal.key(key).await?,
                None => signal.await?,
            }
            Reply::Nothing
        }
        SessionCall::Cancel { id } => Reply::Status(session.cancel(id.0).await?),
        SessionCall::Retry { id } => Reply::ids(session.retry(id.0).await?),
        SessionCall::Close { id } => Reply::Status(session.close(id.0).await?),
        SessionCall::Settled { timeout_ms } => {
            Reply::child(session.settled(timeout_ms.map_or(CENTURY, Duration::from)).await?)
        }
        SessionCall::Answer { ask, answer } => {
            match answer {
                Answer::Value(value) => session.answer(ask.into(), value).await?,
                Answer::Refuse(why) => session.refuse(ask.into(), why).await?,
                Answer::Always => session.grant_always(ask.into()).await?,
            }
            Reply::Nothing
        }
        SessionCall::Endings {} => handles.keep_feed(session.endings(), Reply::child),
        SessionCall::Messages {} => {
            let next = async |session: Session| Ok(session.recv(CENTURY).await?.map(|message| (message, session)));
            handles.keep_feed(stream::try_unfold(session.clone(), next), |message| Reply::Message(message.into()))
        }
        SessionCall::WatchAsks {} => handles.keep_feed(session.watch_asks(), |ask| Reply::Ask(Box::new(ask.into()))),
        SessionCall::Activity {} => handles.keep_feed(session.activity(), Reply::json),
    })
}
