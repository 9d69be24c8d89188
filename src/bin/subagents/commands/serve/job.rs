//! Standing in for the client's code: each of its calls is made here, on the run's `Turn`.
//!
//! The calls of a step's work are polled inside that step's future, and those of a round inside the round's. So their names,
//! reads and usage belong where they would in a lead in Rust, and they are dropped with what is around them.

use std::{collections::HashMap, future::poll_fn, ops::ControlFlow, sync::Arc, task::Poll};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use serde_json::Value;
use subagents::{Error, Hold, Round, Runner, StopReason, Turn, TurnError, TurnResult, async_trait};
use tokio::sync::{mpsc, oneshot};

use super::{
    client::Client,
    open_jobs::{FromClient, JobAddress, JobCall, Mail, OpenJobs},
    protocol::{
        calls::{Report, TurnCall},
        errors::Fault,
        jobs::{JobError, JobErrorKind, JobResult, ToClient},
        replies::Reply,
        values::{Handle, Id, Millis, RequestId, RetryPolicy},
    },
    run::{Responder, Run},
    session_calls, turn_calls,
};

/// The runner of the client's agent types.
#[derive(Clone)]
pub struct ClientRunner {
    pub client: Arc<Client>,
    pub jobs: Arc<OpenJobs>,
}

#[async_trait]
impl Runner for ClientRunner {
    async fn run(&self, turn: Turn) -> TurnResult {
        let request = ToClient::Run {
            agent: turn.spec().name(),
            id: Id(turn.agent_id()),
            input: turn.task(),
            attempt: turn.attempt(),
            trace: turn.trace(),
        };
        let mut job = Job::start(&self.jobs, Run::new(turn.clone(), self.client.clone()), None, &request);
        let Some(result) = turn.cancellation().run_until_cancelled(job.serve()).await else {
            job.stop().await;
            return Err(Error::TurnEnded.into());
        };
        match result?.value {
            Value::String(output) => Ok(output),
            _ => Err(TurnError::new("the client's output is no string")),
        }
    }
}

/// What a job's calls need.
#[derive(Clone)]
struct Context {
    job: JobAddress,
    jobs: Arc<OpenJobs>,
}

/// A run, a try of a step or a round, while the client does it. If this is dropped first, the client is told to stop.
struct Job {
    context: Context,
    handle: Handle,
    inbox: mpsc::UnboundedReceiver<Mail>,
    /// Each call gives its request's id when it is over.
    calls: FuturesUnordered<BoxFuture<'static, RequestId>>,
    cancellers: HashMap<RequestId, oneshot::Sender<Hold>>,
    /// The reports that are being recorded.
    reports: FuturesUnordered<BoxFuture<'static, ()>>,
    is_a_run: bool,
    /// The client has answered the job, or has been told to stop.
    is_over: bool,
}

impl Job {
    fn start(jobs: &Arc<OpenJobs>, run: Arc<Run>, outer: Option<&JobAddress>, request: &ToClient<'_>) -> Self {
        let handle = run.client.new_handle();
        let (job, inbox) = jobs.add(handle, run, outer);
        job.run.before_sending();
        job.run.client.request(Some(handle), request);
        Self {
            context: Context { job, jobs: jobs.clone() },
            handle,
            inbox,
            calls: FuturesUnordered::new(),
            cancellers: HashMap::new(),
            reports: FuturesUnordered::new(),
            is_a_run: outer.is_none(),
            is_over: false,
        }
    }

    async fn serve(&mut self) -> Result<JobResult, TurnError> {
        loop {
            self.context.job.set_has_calls(!self.calls.is_empty());
            let Mail { content, hold } = tokio::select! {
                biased;
                mail = self.inbox.recv() => mail.ok_or(Error::TurnEnded)?,
                Some(request) = self.calls.next() => {
                    self.cancellers.remove(&request);
                    continue;
                }
                Some(()) = self.reports.next() => continue,
            };
            match content {
                FromClient::Call { responder, trace, call } => self.begin_call(responder, trace, call, hold),
                FromClient::Report(report) => self.begin_report(report).await,
                FromClient::Release(handle) => drop(self.context.job.run.handles.take(handle)),
                FromClient::Cancel(request) => {
                    if let Some(canceller) = self.cancellers.remove(&request) {
                        let _ = canceller.send(hold);
                    }
                }
                FromClient::Ended(result) => {
                    self.is_over = true;
                    self.calls.clear();
                    while self.reports.next().await.is_some() {}
                    return match result {
                        Ok(result) => Ok(result),
                        Err(error) => Err(self.context.to_turn_error(error).await),
                    };
                }
            }
        }
    }

    fn begin_call(&mut self, responder: Responder, trace: Option<String>, call: JobCall, until_begun: Hold) {
        let (canceller, cancelled) = oneshot::channel();
        let request = responder.id.clone();
        self.cancellers.insert(request.clone(), canceller);
        let context = self.context.clone();
        self.calls.push(Box::pin(async move {
            drop(until_begun);
            let performing = context.perform(request.clone(), call);
            let performing = match &trace {
                Some(trace) => subagents::in_trace(trace, performing).boxed(),
                None => performing,
            };
            tokio::select! {
                biased;
                Ok(_until_dropped) = cancelled => drop(responder),
                result = performing => responder.answer(result),
            }
            request
        }));
    }

    /// The first poll puts the report ahead of the job's later calls. The code cannot catch an error, so that is logged.
    async fn begin_report(&mut self, report: Report) {
        let run = self.context.job.run.clone();
        let mut reporting = Box::pin(async move {
            match turn_calls::report(&run, report).await {
                Ok(()) | Err(Error::TurnEnded) => {}
                Err(error) => tracing::warn!("a report of the agent {} is dropped: {error}", run.turn.agent_id()),
            }
        });
        if poll_fn(|context| Poll::Ready(reporting.poll_unpin(context))).await.is_pending() {
            self.reports.push(reporting);
        }
    }

    /// Gives the code its grace period, in which diagnostics can see that it does not stop.
    async fn stop(&mut self) {
        self.tell_to_stop();
        self.calls.clear();
        while let Some(mail) = self.inbox.recv().await {
            if matches!(mail.content, FromClient::Ended(_)) {
                return;
            }
        }
    }

    fn tell_to_stop(&mut self) {
        if !std::mem::replace(&mut self.is_over, true) {
            self.context.job.run.client.request(None, &ToClient::Stop { job: self.handle });
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.tell_to_stop();
        let Context { job, jobs } = &self.context;
        if self.is_a_run {
            return jobs.remove_run(self.handle, job);
        }
        self.inbox.close();
        while let Ok(mail) = self.inbox.try_recv() {
            job.pass_to_run(mail);
        }
    }
}

impl Context {
    /// The future is boxed, since a step's job makes calls in turn.
    fn perform(self, request: RequestId, call: JobCall) -> BoxFuture<'static, Result<Reply, Fault>> {
        Box::pin(async move {
            let run = &self.job.run;
            match call {
                JobCall::Turn(call) => self.perform_turn_call(&request, call).await,
                JobCall::Session(call) => {
                    Box::pin(session_calls::perform(run.turn.session(), &run.handles, call)).await
                }
                JobCall::Next { feed } => run.handles.next(feed).await,
            }
        })
    }

    async fn perform_turn_call(&self, request: &RequestId, call: TurnCall) -> Result<Reply, Fault> {
        let run = &self.job.run;
        let Run { turn, handles, .. } = &**run;
        let give_failure = |error| run.give_failure(request, error);
        Ok(match call {
            TurnCall::Step { name, retry, timeout_ms } => {
                Reply::Json(self.step(request, &name, retry, timeout_ms).await.map_err(give_failure)?)
            }
            TurnCall::Repeat { name, state } => {
                Reply::Json(self.repeat(request, &name, state).await.map_err(give_failure)?)
            }
            TurnCall::Wait(wait) => turn_calls::wait(turn, *wait).await?,
            TurnCall::Approve { name, subject, timeout_ms, or_message } => {
                turn_calls::approve(turn, &name, &subject, timeout_ms, or_message).await?
            }
            TurnCall::Signal { name, schema, timeout_ms } => turn_calls::signal(turn, name, schema, timeout_ms).await?,
            TurnCall::Group { name, children } => turn_calls::spawn_group(run, name, children).await?,
            TurnCall::GroupAll { group } => Reply::outputs(handles.take_group(group)?.all().await?),
            TurnCall::GroupFirstOk { group, needed } => {
                Reply::outputs(handles.take_group(group)?.first_ok(needed).await?)
            }
            TurnCall::GroupSettled { group } => Reply::outcome(&handles.take_group(group)?.settled().await?),
            TurnCall::GroupStream { group } => turn_calls::stream_group(run, group)?,
            TurnCall::GroupCancel { group } => {
                handles.take_group(group)?.cancel().await?;
                Reply::Nothing
            }
            TurnCall::Enter { gate, service } => turn_calls::enter(run, &gate, service).await?,
            TurnCall::TakeMessages {} => {
                Reply::Messages(turn.take_messages().await?.into_iter().map(Into::into).collect())
            }
            TurnCall::CheckBudget {} => {
                turn.check_budget().await?;
                Reply::Nothing
            }
            TurnCall::Say { text } => {
                turn.say(text).await?;
                Reply::Nothing
            }
            TurnCall::Now {} => Reply::json(turn.now()),
        })
    }

    async fn step(
        &self,
        call: &RequestId,
        name: &str,
        retry: Option<RetryPolicy>,
        timeout: Option<Millis>,
    ) -> Result<Value, TurnError> {
        let turn = &self.job.run.turn;
        let one_try = move || async move {
            let mut job = self.start_inner(&ToClient::Work { call, key: turn.key(name) });
            Ok(job.serve().await?.value)
        };
        let mut step = turn.step(name, one_try);
        if let Some(policy) = retry {
            step = step.retry(policy.into());
        }
        if let Some(time) = timeout {
            step = step.timeout(time.into());
        }
        step.await
    }

    async fn repeat(&self, call: &RequestId, name: &str, first_state: Value) -> Result<Value, TurnError> {
        let one_round = move |round: Round, state: Value| async move {
            let mut job = self.start_inner(&ToClient::Round { call, number: round.number(), state: &state });
            let JobResult { value, done } = job.serve().await?;
            Ok(if done { ControlFlow::Break(value) } else { ControlFlow::Continue(value) })
        };
        self.job.run.turn.repeat(name, first_state, one_round).await
    }

    fn start_inner(&self, request: &ToClient<'_>) -> Job {
        Job::start(&self.jobs, self.job.run.clone(), Some(&self.job), request)
    }

    async fn to_turn_error(&self, error: JobError) -> TurnError {
        if let Some(of_a_step) = error.data.cause.and_then(|call| self.job.run.failure_of(&call)) {
            return of_a_step;
        }
        let turn = &self.job.run.turn;
        let mut message = if error.data.parts.is_empty() { error.message } else { String::new() };
        for part in &error.data.parts {
            message += part.cut(&turn.mask(&part.text));
        }
        match error.data.kind {
            JobErrorKind::Error => TurnError::new(message),
            JobErrorKind::Permanent => TurnError::permanent(message),
            JobErrorKind::Transient => TurnError::transient(message),
            JobErrorKind::BudgetExhausted => TurnError::new(message).stop_reason(StopReason::BudgetExhausted),
            JobErrorKind::BadInput => turn.refuse_input(message).await,
        }
    }
}
