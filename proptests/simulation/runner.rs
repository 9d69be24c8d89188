//! Agents that do anything, and the verbs that they share with the host.

use std::{
    ops::ControlFlow::{Break, Continue},
    time::Duration,
};

use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{AgentThatRan, World};
use crate::{
    AgentSpec, Ask, Brief, Envelope, Input, OnCrash, Replies, Result, Retry, Runner, Session, Spawn, Turn, TurnError,
    TurnResult, Usage, Wait, async_trait,
};

const TOOLS: [&str; 4] = ["read", "read_web", "write", "shell"];

pub fn specs() -> [AgentSpec; 4] {
    let spec =
        |name: &str| AgentSpec::new(name, "Does whatever the seed says").envelope(Envelope::new().tools(["read*"]));
    let pause = Duration::from_millis(100);
    [
        spec("plain").tools(["read", "write"]),
        spec("resumes").on_crash(OnCrash::Resume).escalate(),
        spec("retries")
            .on_crash(OnCrash::Resume)
            .retry(Retry::attempts(3).backoff(pause, pause))
            .tools(["write", "shell"]),
        spec("forwards").replies(Replies::Forward).tools(["read*", "shell"]),
    ]
}

impl World {
    /// Picks from few names, so that runs meet what earlier ones saved.
    fn name(&self) -> String {
        self.below(5).to_string()
    }

    fn request(&self) -> Spawn {
        let request = match self.pick(["plain", "resumes", "resumes", "retries", "forwards", ""]).unwrap() {
            "" => Spawn::composed(Brief::new("p".repeat(20), "t".repeat(40), "d".repeat(15))),
            agent => Spawn::new(agent, self.text()),
        };
        let request = if self.below(4) == 0 { request.priority(self.below(3) as i16 - 1) } else { request };
        if self.below(4) == 0 { request.timeout(self.time()) } else { request }
    }

    /// One verb of a parent. A refusal is as good an answer as any.
    pub async fn verb(&self, session: &Session) -> Result<()> {
        let child = self.pick(session.list().await?).map(|child| child.id());
        match (self.below(10), child) {
            (0..=2, _) | (_, None) => {
                let ids = session.spawn_all((0..=self.below(3)).map(|_| self.request())).await?;
                self.observed.lock().spawned.extend(ids);
            }
            (3..=5, Some(child)) => {
                let to = match session.parent() {
                    Some(parent) if self.below(3) == 0 => parent,
                    _ => child,
                };
                let text = self.text();
                let input = Input::new(&text).key(&text);
                if session.send_input(to, input.clone()).await.is_err() {
                    session.send_input(to, input).await?;
                }
                self.observed.lock().sent.push(text);
            }
            (6, Some(child)) => {
                session.cancel(child).await?;
            }
            (7, Some(child)) => {
                session.close(child).await?;
            }
            (8, Some(child)) => {
                let _ = timeout(self.time(), session.wait(Wait::all().ids([child]).forever())).await;
            }
            _ => {
                session.wait(Wait::all().timeout(self.time())).await?;
            }
        }
        Ok(())
    }

    async fn step(&self, turn: &Turn) -> Result<()> {
        let session = turn.session();
        match self.below(30) {
            0..=2 => sleep(self.time()).await,
            3 => {
                session.wait(Wait::count(1 + self.below(2)).forever()).await?;
            }
            4 => {
                session.recv(self.time()).await?;
            }
            5 => {
                turn.take_messages().await?;
            }
            6 => {
                let _ = timeout(self.time(), session.endings().next()).await;
            }
            7 => turn.record_usage(Usage::call(1, 1)).await?,
            8 => turn.say(self.text()).await?,
            9 => turn.finish(json!(1)).await?,
            10 => {
                turn.ask(Ask::confirm(self.text())).await?;
            }
            11 => {
                session.delegate(self.request()).await?;
            }
            12 => {
                let _ = tokio::join!(self.verb(session), self.verb(session));
            }
            13 => {
                let nap = || async {
                    sleep(self.time()).await;
                    Ok(())
                };
                let _ = turn.step(self.name(), nap).await;
            }
            14 => turn.sleep(self.name(), self.time()).await?,
            15 => turn.approve(self.name(), &()).await?,
            16 => {
                let _ = timeout(self.time() * 2, turn.ask_in_place(Ask::confirm(self.text()))).await;
            }
            17 => {
                let group = turn.spawn_group(&self.name(), (0..self.below(4)).map(|_| self.request())).await?;
                let nap = self.name();
                let time = self.time();
                let _ = tokio::join!(biased; group.first_ok(self.below(3)), turn.sleep(nap, time));
            }
            18 => {
                let _permit = turn.enter("gate").await?;
                turn.emit(self.text())?;
                sleep(self.time()).await;
            }
            19 => {
                let _ = timeout(self.time(), turn.message_arrived()).await;
            }
            20 => {
                let read_or_fail = || async {
                    turn.take_messages().await?;
                    turn.record_usage(Usage::call(1, 1)).await?;
                    sleep(self.time()).await;
                    if self.below(2) == 0 { Ok(()) } else { Err(TurnError::new("it broke")) }
                };
                let policy = Retry::attempts(3).backoff(self.time(), self.time());
                let _ = turn.step(self.name(), read_or_fail).retry(policy).timeout(self.time()).await;
            }
            21 => {
                turn.wait_for(self.name()).signal::<u32>("paid").message().timeout(self.time()).await?;
            }
            22 => {
                let approval = turn.approve(self.name(), &()).or_message();
                tokio::select! { biased; _ = approval => {}, _ = turn.signal::<u32>("paid") => {} }
            }
            23 => {
                let rounds = turn.repeat(self.name(), (), |round, ()| async move {
                    round.spawn_group("parts", (0..self.below(2)).map(|_| self.request())).await?.settled().await?;
                    round.sleep("pause", self.time()).await?;
                    Ok(if self.may_take_a_step() && self.below(3) > 0 { Continue(()) } else { Break(()) })
                });
                let _ = rounds.await;
            }
            24 => {
                let child = self.pick(session.list().await?).map(|child| child.id());
                session.signal(child.unwrap_or(session.id()), "paid", 1).await?;
            }
            _ => self.verb(session).await?,
        }
        Ok(())
    }

    fn may_take_a_step(&self) -> bool {
        let mut observed = self.observed.lock();
        if observed.steps_left == 0 {
            return false;
        }
        observed.steps_left -= 1;
        true
    }
}

struct Counted<'a>(&'a World);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.observed.lock().runners -= 1;
    }
}

#[async_trait]
impl Runner for World {
    async fn run(&self, turn: Turn) -> TurnResult {
        let tools = TOOLS.into_iter().filter(|tool| turn.check_tool(tool).is_ok()).collect();
        self.observed.lock().ran.insert(turn.agent_id(), AgentThatRan { parent: turn.session().parent(), tools });
        self.observed.lock().runners += 1;
        let _counted = Counted(self);
        for _ in 0..self.below(6) {
            if self.may_take_a_step() {
                let _ = self.step(&turn).await;
            }
        }
        match self.below(16) {
            0 => Err(TurnError::new("it broke")),
            1 | 2 => Err(TurnError::transient("it is busy")),
            3 => std::panic::resume_unwind(Box::new("it blew up")),
            4 => std::future::pending().await,
            5 => {
                turn.cancelled().await;
                Ok("too late".into())
            }
            _ => Ok(self.text()),
        }
    }
}
