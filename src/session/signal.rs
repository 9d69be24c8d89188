//! Sending a signal.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;

use crate::{
    AgentId, Error, Result, Text, json,
    lifecycle::{Reply, Verb},
};

type Act<'a> = Box<dyn FnOnce(Verb) -> BoxFuture<'a, Result<Reply>> + Send + 'a>;

/// A signal that is sent when this future is awaited. [`Session::signal`](crate::Session::signal) makes one.
#[must_use = "a signal is sent only when it is awaited"]
pub struct SendSignal<'a> {
    unsent: Option<Unsent<'a>>,
    sending: Option<BoxFuture<'a, Result<()>>>,
}

struct Unsent<'a> {
    to: AgentId,
    name: Text,
    value: Result<Value>,
    key: Option<Text>,
    act: Act<'a>,
}

impl<'a> SendSignal<'a> {
    /// `act` makes one call of the receiver's tree.
    pub(crate) fn new(to: AgentId, name: &str, value: impl Serialize, act: Act<'a>) -> Self {
        let value = serde_json::to_value(value);
        let value = value.map_err(|error| Error::invalid(format!("the signal is not JSON: {error}")));
        Self { unsent: Some(Unsent { to, name: name.into(), value, key: None, act }), sending: None }
    }

    /// Makes the signal safe to repeat: the same key, receiver, name and value send nothing more. Give it the id of the
    /// webhook's delivery, for example.
    pub fn key(mut self, key: impl AsRef<str>) -> Self {
        if let Some(unsent) = &mut self.unsent {
            unsent.key = Some(Text::new(key));
        }
        self
    }
}

impl Unsent<'_> {
    async fn send(self) -> Result<()> {
        let Self { to, name, value, key, act } = self;
        let value = value?;
        json::check_depth("the signal", &value)?;
        act(Verb::Signal { to, name, value, key }).await?;
        Ok(())
    }
}

impl Future for SendSignal<'_> {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(unsent) = self.unsent.take() {
            self.sending = Some(Box::pin(unsent.send()));
        }
        match &mut self.sending {
            Some(sending) => sending.as_mut().poll(context),
            None => Poll::Pending,
        }
    }
}

impl fmt::Debug for SendSignal<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendSignal").finish_non_exhaustive()
    }
}
