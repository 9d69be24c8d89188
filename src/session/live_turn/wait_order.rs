//! Giving a later run the ends of its waits in the order in which they came, so that a `select!` has the same winner.

use std::{collections::BTreeMap, future::poll_fn, task::Poll, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::timeout};

use crate::lifecycle::{EndOrder, Past, Saved, saved_name};

/// If the run takes no end for this long, it is not going to come to the waits that ended earlier.
pub(crate) const LONGEST_STANDSTILL: Duration = Duration::from_secs(1);

/// The ends that the run has yet to take, each with whoever waits for its turn. It is filled at its first use.
#[derive(Default)]
pub(crate) struct WaitOrder(Mutex<Option<Untaken>>);

type Untaken = BTreeMap<EndOrder, Option<oneshot::Sender<()>>>;

impl WaitOrder {
    /// Completes once the run has taken or dropped every wait that ended before this one. Call [`pass`](Self::pass) then.
    pub async fn until_next(&self, end: EndOrder, past: &Past) {
        // The other branches of a `select!` were polled while this wait was open, so they are now too.
        yield_once().await;
        let Some(mut is_next) = self.join_line(end, past) else { return };
        loop {
            let first = self.first(past);
            if timeout(LONGEST_STANDSTILL, &mut is_next).await.is_ok() {
                break;
            }
            if self.first(past) == first {
                self.with_untaken(past, |untaken| *untaken = untaken.split_off(&end));
                break;
            }
        }
        // The branch that has just won may have begun another `select!`, whose branches must all be polled first.
        yield_once().await;
    }

    /// The run has taken this end, or has dropped its wait.
    pub fn pass(&self, end: EndOrder, past: &Past) {
        self.with_untaken(past, |untaken| {
            untaken.remove(&end);
            if let Some(next) = untaken.first_entry().and_then(|mut first| first.get_mut().take()) {
                let _ = next.send(());
            }
        });
    }

    /// Gives `None` if no end comes before this one.
    fn join_line(&self, end: EndOrder, past: &Past) -> Option<oneshot::Receiver<()>> {
        self.with_untaken(past, |untaken| {
            let is_first = untaken.first_key_value().is_none_or(|(first, _)| *first >= end);
            if is_first {
                return None;
            }
            let (sender, receiver) = oneshot::channel();
            *untaken.get_mut(&end)? = Some(sender);
            Some(receiver)
        })
    }

    fn first(&self, past: &Past) -> Option<EndOrder> {
        self.with_untaken(past, |untaken| untaken.keys().next().copied())
    }

    fn with_untaken<T>(&self, past: &Past, work: impl FnOnce(&mut Untaken) -> T) -> T {
        work(self.0.lock().get_or_insert_with(|| ends_to_take(past)))
    }
}

/// A run does not come to the waits in the failed tries of a step, and never to an ask in place.
fn ends_to_take(past: &Past) -> Untaken {
    let mut ends = Vec::new();
    for (name, saved) in &past.saved {
        if let Saved::Wait(saved) = saved
            && let Some(end) = saved.order
            && !saved.wait.as_ref().is_some_and(|wait| wait.in_place)
            && !saved_name::outer_names(name).any(|outer| past.failures.contains_key(outer))
        {
            ends.push((end, None));
        }
    }
    ends.into_iter().collect()
}

/// Unlike tokio's yield, this does not wait for the runtime to look at its sockets, and a long past has many of these.
async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
