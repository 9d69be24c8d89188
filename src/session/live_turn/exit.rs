//! The end of a run: saving its workspace, and telling its tree how the runner went.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::state::LiveTurn;
use crate::{
    Status, Text, Usage, Workspace,
    lifecycle::{Caller, Command, Exit, LateResults, Park, Reply, RunClock, Verb},
    session::handle::{TreeHandle, TreeMessage},
    text::last_bytes,
    worktree::{Occasion, Worktree},
};

/// How long a runner that was stopped has to leave its folder. After that, a background job saves the workspace later.
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);
/// A save has this long even at a deadline or after a cancel, since those turns' work is saved too.
const SHORTEST_SAVE: Duration = Duration::from_secs(10);
/// The error of a timeout shows this much of the end of a program's stderr.
const STDERR_BYTES: usize = 2000;

impl LiveTurn {
    /// Saves the run's workspace if it has one, and then tells the tree how and when the runner ended. Only the first call
    /// counts.
    pub fn exit(self: &Arc<Self>, tree: &TreeHandle, mut exit: Exit) {
        let had_exited = self.mark_exited();
        if had_exited {
            return;
        }
        let clock = RunClock { at: tree.common().store.now(), worked_ms: self.clock.worked_ms() };
        if let Exit::Failed { error: text, .. } | Exit::Blocked(text) = &mut exit {
            *text = self.secrets(tree).mask(text).into();
        }
        if let Exit::Failed { ended_by, reason, .. } = &mut exit {
            *ended_by = self.calls.take_fresh_failures(None, std::mem::take(ended_by), Some(*reason));
            // An earlier run went on from these failures, and has saved what followed from them.
            if self.is_catching_up() {
                ended_by.clear();
            }
        }
        let Some(worktree) = self.worktree.get().cloned() else {
            self.report_exit(tree, exit, clock, None);
            return;
        };
        let turn = self.clone();
        let tree = tree.clone();
        tokio::spawn(async move {
            let workspace = turn.save_after_exit(*worktree, &exit, &tree).await;
            turn.report_exit(&tree, exit, clock, workspace);
        });
    }

    /// Tells the tree of the waits and the steps that the runner has dropped, now that it is known to go on without them.
    /// A runner that fails drops them too, and a retry must find them as they were.
    pub fn report_dropped_calls(&self, tree: &TreeHandle) {
        for verb in self.calls.take_dropped() {
            tree.cast(Command::Act(Caller::Turn(self.request.run), verb));
        }
    }

    /// Tells `park` what the runner has not come to, and gives the calls that record what it has dropped.
    pub fn prepare_to_park(&self, park: &mut Park) -> Vec<Verb> {
        let unreached_waits = self.calls.take_unreached_waits(None);
        // A run catches up by coming to the call that was saved last. It never does if that call is a removed wait.
        let last_saved = self.past().and_then(|past| past.last_saved.as_ref());
        let has_got_as_far = !self.is_catching_up() || last_saved.is_some_and(|name| unreached_waits.contains(name));
        // A limit can stop a run before it has come to all its waits.
        if has_got_as_far && park.limit.is_none() {
            park.unreached_waits = unreached_waits;
        }
        self.calls.take_dropped()
    }

    /// The calls that tell the tree what a runner which has returned has left undone.
    pub fn calls_after_return(&self) -> Vec<Verb> {
        self.calls.drop_unreached_waits(None);
        let mut verbs = self.calls.take_dropped();
        let failures = self.calls.take_fresh_failures(None, Vec::new(), None);
        if !failures.is_empty() {
            verbs.push(Verb::ReturnAfter(failures));
        }
        verbs
    }

    /// Completes when a save that begins now must be given up, and gives the reason.
    pub async fn save_must_stop(&self) -> String {
        let allowed_ms = self.request.workspace_context.as_ref().map_or(0, |context| context.time_left_ms);
        let time_left = Duration::from_millis(allowed_ms.saturating_sub(self.clock.worked_ms()));
        let stopped_a_while_ago = async {
            self.stopped.wait().await;
            sleep(SHORTEST_SAVE).await;
        };
        tokio::select! {
            () = stopped_a_while_ago => "its turn was stopped".into(),
            () = sleep(time_left.max(SHORTEST_SAVE)) => "its turn's deadline had passed".into(),
        }
    }

    /// Gives `None`, and saves nothing, if children are still at work in the folder.
    async fn save_after_exit(&self, worktree: Worktree, exit: &Exit, tree: &TreeHandle) -> Option<Workspace> {
        let completes = matches!(exit, Exit::Returned(_)) && self.would_complete(tree).await;
        let occasion = if completes { Occasion::Done } else { Occasion::Stopped };
        let longest_wait_for_folder = match exit {
            Exit::Returned(_) if completes => Duration::MAX,
            Exit::Returned(_) | Exit::Parked(_) | Exit::Blocked(_) => Duration::ZERO,
            _ => TIME_TO_LEAVE,
        };
        let mut workspace = worktree.save(occasion, longest_wait_for_folder, self.save_must_stop()).await?;
        workspace.problem = workspace.problem.map(|problem| self.secrets(tree).mask(&problem));
        Some(workspace)
    }

    /// Whether the runner's return completes the turn. It does not if the turn has been ended from outside, or if the turn
    /// goes on until its children have ended.
    async fn would_complete(&self, tree: &TreeHandle) -> bool {
        let question = Command::Act(Caller::Turn(self.request.run), Verb::StatusOnReturn);
        tree.call(question).await == Ok(Reply::Status(Status::Completed))
    }

    fn report_exit(&self, tree: &TreeHandle, exit: Exit, clock: RunClock, workspace: Option<Workspace>) {
        let run = self.request.run;
        let output = self.output_if_stopped();
        let stderr = self.end_of_stderr_if_stopped(tree);
        let usage = self.calls.take_all_usage();
        if output.is_some() || stderr.is_some() || workspace.is_some() || usage != Usage::default() {
            let results = LateResults {
                agent: run.agent,
                start: Some(run.start),
                output,
                stderr,
                usage,
                workspace: workspace.map(Box::new),
                put_away: false,
            };
            tree.cast(Command::HandIn(Box::new(results)));
        }
        tree.send(TreeMessage::TurnExited { run, exit, clock });
    }

    fn output_if_stopped(&self) -> Option<Text> {
        let read_output = self.output_so_far.lock().take()?;
        if !self.cancellation.is_cancelled() {
            return None;
        }
        let output = read_output();
        if output.is_empty() { None } else { Some(output.into()) }
    }

    /// The text is masked before it is cut, so that no part of a secret is left.
    fn end_of_stderr_if_stopped(&self, tree: &TreeHandle) -> Option<Text> {
        let read_stderr = self.stderr_so_far.lock().take()?;
        if !self.cancellation.is_cancelled() {
            return None;
        }
        let stderr = self.secrets(tree).mask(read_stderr().trim());
        let end = last_bytes(&stderr, STDERR_BYTES);
        if end.is_empty() { None } else { Some(end.into()) }
    }
}
