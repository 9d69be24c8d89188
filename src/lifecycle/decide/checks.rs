//! What the result of an agent's check means for its turn.

use super::{decider::Decider, end::End};
use crate::{
    Check, Error, Result, Status, StopReason, Text,
    lifecycle::{calls::CheckRun, events::Event, state::Index},
    text::last_bytes,
};

/// The error of a turn that has failed its check quotes this much of the end of the output.
const QUOTED_BYTES: usize = 2000;

impl Decider<'_> {
    pub(super) fn record_check(&mut self, agent: Index, run: CheckRun) -> Result<()> {
        // A `finish` can pass the check and be refused for another reason. That uses up no attempt.
        let earlier = self.state[agent].check().filter(|check| !check.passed).map_or(0, |check| check.attempts);
        let CheckRun { passed, commit, output } = run;
        let check = Check { passed, attempts: earlier.saturating_add(1), commit, output };
        self.emit(agent, Event::Checked { check: Box::new(check) })
    }

    fn has_attempts_left(&self, agent: Index, check: &Check) -> bool {
        self.state.spec(agent).is_some_and(|spec| check.attempts < spec.get_check_attempts())
    }

    /// If the work of a runner that has returned failed its check, tells the agent so while it has attempts left. Like a
    /// child's message, this one keeps the turn open until it has been read.
    pub(super) fn send_back_if_check_failed(&mut self, agent: Index) -> Result<()> {
        let Some(check) = self.state[agent].check_of_run() else { return Ok(()) };
        if check.passed || !self.has_attempts_left(agent, check) {
            return Ok(());
        }
        let text = self.cut_to_limit(agent, &self.request_to_mend(agent, check));
        self.emit(agent, Event::SentBack { text })
    }

    fn request_to_mend(&self, agent: Index, check: &Check) -> String {
        let command = self.state.spec(agent).and_then(|spec| spec.get_check()).map(ToString::to_string);
        format!(
            "Your work failed its check, `{}`. Mend the cause, and do not weaken the check. The end of its output:\n\n{}",
            command.unwrap_or_default(),
            check.output
        )
    }

    /// Why the present run cannot complete the agent's turn, if the agent has a check that the run has not passed.
    pub(super) fn why_check_failed(&self, agent: Index) -> Option<String> {
        self.state.spec(agent)?.get_check()?;
        let Some(check) = self.state[agent].check_of_run() else { return Some("its check has not run".into()) };
        if check.passed {
            return None;
        }
        let times = if check.attempts == 1 { String::new() } else { format!(" {} times", check.attempts) };
        Some(format!("its check failed{times}: {}", last_bytes(&check.output, QUOTED_BYTES)))
    }

    /// Why a check that has passed says nothing of the work that was saved after it.
    pub(super) fn why_check_is_stale(&self, agent: Index) -> Option<String> {
        let checked = self.state[agent].check_of_run()?.commit.as_ref()?;
        let saved = &self.state[agent].location()?.workspace.as_ref()?.head;
        if saved == checked {
            return None;
        }
        Some(format!(
            "its branch moved on during its check, from {checked:.8} to {saved:.8}; retry it, and if a server wrote \
             the new files, have git ignore those"
        ))
    }

    /// Refuses a `finish` whose work has not passed its check, or after the last attempt fails the turn.
    pub(super) fn refuse_or_fail_finish(&mut self, agent: Index, why: String, result: Text) -> Result<Status> {
        let Some(check) = self.state[agent].check_of_run() else { return Err(Error::not_allowed(why)) };
        if self.has_attempts_left(agent, check) {
            return Err(Error::not_allowed(format!("cannot finish yet. {}", self.request_to_mend(agent, check))));
        }
        self.end(agent, End::new(Status::Failed, StopReason::CheckFailed).error(why).output(result))?;
        Ok(Status::Failed)
    }
}
