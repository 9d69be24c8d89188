//! Signals: values that are sent to an agent under a name, and kept until a wait takes them.

use serde_json::Value;

use super::decider::Decider;
use crate::{
    Error, Limit, Result, Text, json,
    lifecycle::{
        events::{Event, WokenBy},
        state::{DurableWait, Index, send_fingerprint, signal_key},
        values::saved_name,
    },
    spec::limits::check,
    text::quote,
};

impl Decider<'_> {
    pub(super) fn signal(&mut self, to: Index, name: Text, value: Value, key: Option<Text>) -> Result<()> {
        saved_name::check(&name, "a signal")?;
        json::check_depth("the signal", &value)?;
        let json: Text = json::canonical(value.clone()).into();
        if let Some(key) = &key {
            self.check_text(to, key)?;
            match self.state.use_of_key(to, &signal_key(&name, key)) {
                Some(used) if used.fingerprint == send_fingerprint(to, &json) => return Ok(()),
                Some(_) => return Err(Error::KeyConflict { key: key.to_string() }),
                None => {}
            }
        }
        self.check_can_be_signalled(to, &name)?;
        self.check_text(to, &json)?;
        self.check_fits_a_wait(to, &name, &value)?;
        self.emit(to, Event::Signalled { name, json, key })
    }

    fn check_can_be_signalled(&self, to: Index, name: &str) -> Result<()> {
        let agent = &self.state[to];
        if agent.status.is_final() {
            let remedy = "it takes no more signals".into();
            return Err(Error::Ended { id: agent.id, status: agent.status, remedy });
        }
        if self.state.spec(to).is_none() {
            return Err(Error::not_allowed(
                "this root has no runner that could read a signal; signal one of its agents",
            ));
        }
        // Signals that nobody reads must not shut out the one that is awaited.
        if agent.waits().iter().any(|wait| wait.signal_case(name).is_some()) {
            return Ok(());
        }
        check(Limit::MaxUnread, self.state.limit(to, Limit::MaxUnread), agent.signals().len() + 1)
    }

    /// Refuses a value that fits none of the open waits for its name, if there are any.
    fn check_fits_a_wait(&self, agent: Index, name: &str, value: &Value) -> Result<()> {
        let mut verdict = Ok(());
        for case in self.state[agent].waits().iter().filter_map(|wait| wait.signal_case(name)) {
            verdict = json::check_schema(&case.schema, value);
            if verdict.is_ok() {
                break;
            }
        }
        match verdict {
            Err(Error::SchemaMismatch { mut faults }) => {
                faults.push(format!("so the signal {} was not recorded, and its agent still waits", quote(name)));
                Err(Error::SchemaMismatch { faults })
            }
            verdict => verdict,
        }
    }

    /// The oldest unread signal that fits the wait. Failing that, the oldest wrong one that no wait has been told of.
    pub(super) fn signal_for(&self, agent: Index, wait: &DurableWait) -> Option<WokenBy> {
        let mut wrong = None;
        for signal in self.state[agent].signals() {
            let Some(case) = wait.signal_case(&signal.name) else { continue };
            let value = serde_json::from_str(&signal.json).unwrap_or_default();
            match json::check_schema(&case.schema, &value) {
                Ok(()) => return Some(WokenBy::Signal { id: signal.id }),
                Err(error) if !signal.was_wrong && wrong.is_none() => {
                    wrong = Some(WokenBy::WrongSignal { id: signal.id, why: error.to_string().into() });
                }
                Err(_) => {}
            }
        }
        wrong
    }
}
