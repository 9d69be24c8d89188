//! The type [`Turn`], and the private methods that all its groups of methods use.

use std::{fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    AgentSpec, Error, Limit, Message, Result, Text, json,
    lifecycle::{Report, Verb, saved_name},
    session::{caller::SessionCaller, handle::TreeHandle, live_turn::LiveTurn, scope::Scope, verbs::Session},
    spec::limits,
};

/// A saved value may be this many times as long as a text. So it can hold a message of the greatest size, with its escapes
/// and more beside it.
const TEXTS_PER_VALUE: u64 = 4;

/// One run of an agent's [`Runner`](crate::Runner): its input, its pinned spec, and ways to act and to report.
///
/// A simple runner needs only [`input`](Self::input). The other methods come in groups:
///
/// | Group | Start with |
/// |---|---|
/// | [Who the agent is](#who-the-agent-is) | [`spec`](Self::spec), [`attempt`](Self::attempt), [`session`](Self::session) |
/// | [Input and inbox](#input-and-inbox) | [`input`](Self::input), [`task`](Self::task), [`take_messages`](Self::take_messages) |
/// | [What the agent says](#what-the-agent-says) | [`say`](Self::say), [`progress`](Self::progress), [`emit`](Self::emit) |
/// | [Notes and the transcript](#notes-and-the-transcript) | [`note`](Self::note), [`notes`](Self::notes) |
/// | [How the turn ends](#how-the-turn-ends) | [`cancelled`](Self::cancelled), [`finish`](Self::finish) |
/// | [Folder and programs](#folder-and-programs) | [`dir`](Self::dir), [`command`](Self::command) |
/// | [Sandbox](#sandbox) | [`confine`](Self::confine) |
/// | [Secrets](#secrets) | [`mask`](Self::mask) |
/// | [Permissions](#permissions) | [`check_tool`](Self::check_tool) |
/// | [Budget](#budget) | [`check_budget`](Self::check_budget), [`record_usage`](Self::record_usage) |
/// | [Steps](#steps) | [`step`](Self::step), [`key`](Self::key) |
/// | [Rounds](#rounds) | [`repeat`](Self::repeat) |
/// | [Waiting](#waiting) | [`sleep`](Self::sleep), [`signal`](Self::signal), [`wait_for`](Self::wait_for) |
/// | [Children](#children) | [`spawn_group`](Self::spawn_group), [`call`](Self::call) |
/// | [Asking a person](#asking-a-person) | [`approve`](Self::approve), [`question`](Self::question) |
/// | [Gates](#gates) | [`enter`](Self::enter) |
/// | [Leads in another process](#leads-in-another-process) | [`hold_results`](Self::hold_results) |
///
/// The async methods are calls of the turn's [`Session`], and can fail as those do. Each returns only once what it did is
/// durable. A clone of a `Turn` is another handle on the same run.
#[derive(Clone)]
pub struct Turn {
    pub(crate) live: Arc<LiveTurn>,
    pub(super) session: Session,
    pub(super) spec: Arc<AgentSpec>,
    pub(super) message: Message,
    /// The round that this handle was made for. It counts in a task that the round has spawned.
    pub(crate) round: Option<Arc<Scope>>,
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let request = &self.live.request;
        f.debug_struct("Turn").field("agent", &request.run.agent).field("id", &request.turn).finish_non_exhaustive()
    }
}

impl Turn {
    /// Gives `None` if the run's request has no spec or no input, which only a damaged journal can cause.
    pub(crate) fn new(tree: TreeHandle, live: Arc<LiveTurn>) -> Option<Self> {
        if let Some(task) = tokio::task::try_id() {
            let _ = live.task.set(task);
        }
        Some(Self {
            spec: live.request.profile.spec()?.clone(),
            message: live.request.input.first()?.clone(),
            session: Session::new(SessionCaller::in_turn(tree, live.clone())),
            round: None,
            live,
        })
    }

    /// The turn that holds this session. A host's has none.
    pub(crate) fn of(session: &Session) -> Option<Self> {
        Self::new(session.caller.tree.clone(), session.turn()?.clone())
    }

    pub(crate) fn tree(&self) -> &TreeHandle {
        &self.session.caller.tree
    }

    /// Makes a call whose reply says nothing more than that it succeeded.
    pub(super) async fn perform(&self, verb: Verb) -> Result<()> {
        self.session.act(verb).await?;
        Ok(())
    }

    /// The step or the round that the calling code is in.
    pub(crate) fn scope(&self) -> Option<Arc<Scope>> {
        Scope::current().or_else(|| self.round.clone())
    }

    /// Whether an earlier run of the lead has made this very report, so that this run must not.
    pub(crate) fn has_reported(&self, report: Report<'_>) -> bool {
        let Some(past) = self.live.past() else { return false };
        if self.may_be_in_an_unknown_step() {
            return false;
        }
        let prefix = self.prefix_of_scope();
        let is_repeat_in = |scope: &str| self.live.calls.is_repeat(report.name_in(scope), past);
        // A step may have been under way beside this task when the earlier run made the report.
        is_repeat_in(&prefix) || (self.live.is_in_another_task() && is_repeat_in(&saved_name::any_step_in(&prefix)))
    }

    /// Makes a call that reports something, in the scope of the calling code.
    pub(crate) async fn report(&self, verb: Verb) -> Result<()> {
        let prefix = self.prefix_of_scope();
        let scope = if self.may_be_in_an_unknown_step() { saved_name::any_step_in(&prefix) } else { prefix };
        self.perform(if scope.is_empty() { verb } else { Verb::InScope(scope, Box::new(verb)) }).await
    }

    fn prefix_of_scope(&self) -> Text {
        self.scope().map(|scope| scope.prefix.as_str().into()).unwrap_or_default()
    }

    /// A task that a step has spawned is not known to be in that step. So while any step is under way, a report from another
    /// task than the runner's may be that step's, and is then new.
    fn may_be_in_an_unknown_step(&self) -> bool {
        let is_in_a_step = self.scope().is_some_and(|scope| scope.step.is_some());
        !is_in_a_step && self.live.calls.has_a_try_under_way() && self.live.is_in_another_task()
    }

    /// Writes a value as JSON that can be stored and read back. `what` is what the errors call the value.
    pub(crate) fn to_json<T: Serialize + ?Sized>(&self, what: &str, value: &T) -> Result<Text> {
        let value =
            serde_json::to_value(value).map_err(|error| Error::invalid(format!("{what} is not JSON: {error}")))?;
        json::check_depth(what, &value)?;
        let json = value.to_string();
        let most_bytes = self.live.limit(Limit::MaxTextBytes).saturating_mul(TEXTS_PER_VALUE);
        limits::check(Limit::MaxTextBytes, most_bytes, json.len())?;
        Ok(json.into())
    }

    /// Like [`to_json`](Self::to_json), and refuses a value that cannot be read back, such as a NaN. Once saved, such a
    /// value would block every later run.
    pub(crate) fn to_readable_json<T: Serialize + DeserializeOwned>(&self, what: &str, value: &T) -> Result<Text> {
        let json = self.to_json(what, value)?;
        match serde_json::from_str::<T>(&json) {
            Ok(_) => Ok(json),
            Err(error) => Err(Error::invalid(format!("{what} cannot be read back from its JSON: {error}"))),
        }
    }
}
