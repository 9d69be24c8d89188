//! The methods `operator.…`.

use subagents::{
    AgentId, Labels, Operator,
    observe::Observer,
    testing::{self, ReplayError},
};

use super::{
    handles::Handles,
    job::ClientRunner,
    protocol::{
        calls::{Answer, OperatorCall},
        errors::{Fault, Kind},
        replies::Reply,
        values::input,
    },
};
use crate::commands::inspect::{events, roots};

pub async fn perform(
    operator: &Operator,
    handles: &Handles,
    runner: &ClientRunner,
    call: OperatorCall,
) -> Result<Reply, Fault> {
    let observer = &operator.observer();
    let find = async |agent: &str| observer.resolve(agent).await;
    Ok(match call {
        OperatorCall::Roots { labels } => {
            let trees = roots::with_labels(observer, &Labels::from_iter(labels)).await?;
            Reply::Json(trees.iter().map(roots::to_json).collect())
        }
        OperatorCall::Tree { agent } => Reply::json(observer.tree_status(find(&agent).await?).await?),
        OperatorCall::Status { agent } => Reply::child(observer.agent(find(&agent).await?).await?),
        OperatorCall::Asks { agent } => {
            Reply::Asks(observer.asks(root_of(observer, &agent).await?).await?.into_iter().map(Into::into).collect())
        }
        OperatorCall::Diagnostics { agent } => Reply::json(operator.diagnostics(find(&agent).await?).await?),
        OperatorCall::Events { agent, after } => {
            let records = observer.tree_events(find(&agent).await?, after);
            handles.keep_feed(records, |record| Reply::Json(events::to_json(&record, record.position())))
        }
        OperatorCall::WatchTree { agent } => handles.keep_feed(observer.watch_tree(find(&agent).await?), Reply::json),
        OperatorCall::Send { agent, text, key } => {
            Reply::Status(operator.send_input(find(&agent).await?, input(text, key)).await?)
        }
        OperatorCall::Signal { agent, name, value, key } => {
            let signal = operator.signal(find(&agent).await?, name, value);
            match key {
                Some(key) => signal.key(key).await?,
                None => signal.await?,
            }
            Reply::Nothing
        }
        OperatorCall::Answer { agent, ask, answer } => {
            let root = root_of(observer, &agent).await?;
            match answer {
                Answer::Value(value) => operator.answer(root, ask.into(), value).await?,
                Answer::Refuse(why) => operator.refuse(root, ask.into(), why).await?,
                Answer::Always => operator.grant_always(root, ask.into()).await?,
            }
            Reply::Nothing
        }
        OperatorCall::Cancel { agent } => Reply::Status(operator.cancel(find(&agent).await?).await?),
        OperatorCall::Retry { agent } => Reply::ids(operator.retry(find(&agent).await?).await?),
        OperatorCall::Close { agent } => Reply::Status(operator.close(find(&agent).await?).await?),
        OperatorCall::SetGate { name, limits } => {
            operator.set_gate(name, limits.into()).await?;
            Reply::Nothing
        }
        OperatorCall::Delete { agent } => {
            operator.delete(find(&agent).await?).await?;
            Reply::Nothing
        }
        OperatorCall::Prune { older_than_ms } => {
            Reply::ids(operator.prune(older_than_ms.into()).await?.iter().map(|root| root.id))
        }
        OperatorCall::Replay { agent } => match testing::replay(observer, find(&agent).await?, runner.clone()).await {
            Ok(()) => Reply::Nothing,
            Err(ReplayError::Unreadable(error)) => return Err(error.into()),
            Err(parted) => return Err(Fault::new(Kind::Parted, parted)),
        },
    })
}

async fn root_of(observer: &Observer, agent: &str) -> subagents::Result<AgentId> {
    Ok(observer.root_of(observer.resolve(agent).await?).await?.id)
}
