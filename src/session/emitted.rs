//! The activity that runs emit, on its way to the subscribers in this process.

use std::pin::Pin;

use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::mpsc;

use crate::{Activity, AgentId, Error, Feed, Result};

/// How many pieces a subscriber may fall behind.
const BACKLOG: usize = 16_384;

/// One piece of [`Activity`], with the agent that it came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Emitted {
    /// The agent that emitted the piece.
    pub agent: AgentId,
    /// What the agent emitted.
    pub activity: Activity,
}

/// The subscribers to one tree in this process.
#[derive(Default)]
pub(crate) struct Subscribers(Mutex<Vec<mpsc::Sender<Emitted>>>);

impl Subscribers {
    /// The feed ends once `stopped` has completed, and all that came before has been read.
    pub fn subscribe(&self, stopped: impl Future<Output = ()> + Send + 'static) -> Feed<Emitted> {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        self.0.lock().push(sender);
        let subscription = ActivitySubscription { receiver, stopped: Box::pin(stopped) };
        let next = async |mut subscription: ActivitySubscription| match subscription.next().await? {
            Some(emitted) => Ok(Some((emitted, subscription))),
            None => Ok(None),
        };
        Feed::new(futures_util::stream::try_unfold(subscription, next))
    }

    /// Sends the piece to each subscriber. A subscriber that is gone, or too far behind, is removed.
    pub fn publish(&self, agent: AgentId, activity: &Activity) {
        self.0.lock().retain(|subscriber| {
            let emitted = Emitted { agent, activity: activity.clone() };
            subscriber.try_send(emitted).is_ok()
        });
    }
}

/// One subscriber's end of its channel.
struct ActivitySubscription {
    receiver: mpsc::Receiver<Emitted>,
    stopped: Pin<Box<dyn Future<Output = ()> + Send>>,
}

impl ActivitySubscription {
    async fn next(&mut self) -> Result<Option<Emitted>> {
        tokio::select! {
            biased;
            received = self.receiver.recv() => match received {
                Some(emitted) => Ok(Some(emitted)),
                None => Err(Error::setup(format!("the subscriber fell {BACKLOG} pieces behind; subscribe again"))),
            },
            () = &mut self.stopped => Ok(None),
        }
    }
}
