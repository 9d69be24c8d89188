//! The tool that merges. A merge can take longer than a host lets a call take, so it goes on between calls.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use super::fit::largest_that_fits;
use crate::{
    Error, Result, Session,
    backlog::{Backlog, Merge, MergeOutcome},
    text::{head, last_bytes},
};

const NAME_BYTES: usize = 100;
/// A reason keeps its start, which says what happened, and its end, where a check sums up.
const REASON_PART_BYTES: usize = 300;

/// The merges that are under way. Clones share them.
#[derive(Clone, Debug, Default)]
pub(super) struct Merges(Arc<Mutex<Vec<Begun>>>);

#[derive(Debug)]
struct Begun {
    request: Merge,
    task: AbortHandle,
    outcome: Shared<BoxFuture<'static, Result<MergeOutcome>>>,
}

impl Merges {
    pub async fn wait_for(&self, session: &Session, request: Merge, timeout: Duration, room: usize) -> Result<Value> {
        let Ok(outcome) = tokio::time::timeout(timeout, self.begin_or_join(session, &request)).await else {
            let mut next = "The merge goes on. Make the same call again.".to_owned();
            if !session.asks().await?.is_empty() {
                next += " An agent waits for a person, so first call wait_agent to see what it asks.";
            }
            return Ok(json!({"status": "incomplete", "next": next}));
        };
        Ok(show(&outcome?, room))
    }

    fn begin_or_join(&self, session: &Session, request: &Merge) -> Shared<BoxFuture<'static, Result<MergeOutcome>>> {
        let mut merges = self.0.lock();
        // The outcome of a merge that has ended would leave out the children that have completed since.
        merges.retain(|begun| !begun.task.is_finished());
        if let Some(begun) = merges.iter().find(|begun| begun.request == *request) {
            return begun.outcome.clone();
        }
        let backlog = Backlog::new(session);
        let own_request = request.clone();
        let task = tokio::spawn(async move { backlog.merge(&own_request).await });
        let handle = task.abort_handle();
        let outcome = task.map(|joined| joined.unwrap_or(Err(Error::Stopped))).boxed().shared();
        merges.push(Begun { request: request.clone(), task: handle, outcome: outcome.clone() });
        outcome
    }
}

/// The tasks that are left out get their room first.
fn show(outcome: &MergeOutcome, room: usize) -> Value {
    let MergeOutcome { merged, left_out } = outcome;
    largest_that_fits(merged.len() + left_out.len(), room, |shown| {
        let mut value = json!({
            "status": if left_out.is_empty() { "completed" } else { "partial" },
            "counts": {"merged": merged.len(), "left_out": left_out.len()},
        });
        let left = left_out.iter().take(shown);
        value["left_out"] =
            left.map(|it| json!({"id": it.id, "name": head(&it.name, NAME_BYTES), "why": brief(&it.why)})).collect();
        let latest = merged.iter().rev().take(shown.saturating_sub(left_out.len())).rev();
        value["merged"] =
            latest.map(|it| json!({"id": it.id, "name": head(&it.name, NAME_BYTES), "commit": it.commit})).collect();
        value
    })
}

fn brief(reason: &str) -> String {
    if reason.len() <= 2 * REASON_PART_BYTES {
        return reason.into();
    }
    format!("{} … {}", head(reason, REASON_PART_BYTES), last_bytes(reason, REASON_PART_BYTES))
}
