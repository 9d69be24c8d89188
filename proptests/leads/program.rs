//! Generated leads, and running one.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
    time::Duration,
};

use futures_util::future::{BoxFuture, try_join};
use parking_lot::Mutex;

use crate::{Ask, Retry, Spawn, Text, Turn, TurnError, TurnResult, Usage, Woken};

const SECOND: Duration = Duration::from_secs(1);
/// Far longer than the person and the crashes take.
const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub enum Op {
    /// A step whose failure leads to the fallback.
    Step {
        attempts: u32,
        reads_inbox: bool,
        fallback: Vec<Op>,
    },
    /// Tries one step's name up to three times, with a sleep between.
    OwnRetries,
    /// Two steps at once.
    Join,
    /// A step around other calls, which fails at random after them.
    Nested(Vec<Op>),
    Group {
        size: usize,
        first_only: bool,
    },
    Sleep,
    Signal,
    /// Its subject is the path so far, so a run that took another path is blocked.
    Approve {
        if_yes: Vec<Op>,
    },
    WaitForAnything,
    /// A `select!` of an approval and a sleep.
    Race,
    /// One approval, in a `select!` with one sleep after another.
    Reminders,
    /// Progress and usage outside any step.
    Report,
    Loop(Vec<Op>),
    Repeat(Vec<Op>),
}

pub fn generate(random: &mut fastrand::Rng, depth: u32) -> Vec<Op> {
    let length = if depth == 0 { random.usize(3..7) } else { random.usize(1..3) };
    let mut ops = Vec::new();
    for _ in 0..length {
        let kinds = if depth < 2 { 14 } else { 9 };
        ops.push(match random.u32(..kinds) {
            0 => Op::OwnRetries,
            1 => Op::Join,
            2 => Op::Group { size: random.usize(1..4), first_only: random.bool() },
            3 => Op::Sleep,
            4 => Op::Signal,
            5 => Op::WaitForAnything,
            6 => Op::Race,
            7 => Op::Report,
            8 => Op::Reminders,
            9 => {
                let fallback = generate(random, depth + 1);
                Op::Step { attempts: random.u32(1..4), reads_inbox: random.bool(), fallback }
            }
            10 => Op::Approve { if_yes: generate(random, depth + 1) },
            11 => Op::Nested(generate(random, depth + 1)),
            12 => Op::Loop(generate(random, depth + 1)),
            _ => Op::Repeat(generate(random, depth + 1)),
        });
    }
    ops
}

/// How a lead is run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parking {
    /// One run goes from the top to the end.
    Never,
    AtEachWait,
    /// The lead also parks before each of its operations.
    AtEveryPoint,
}

/// The service that the steps call. Whether a call fails follows from its step, and from how often that has called.
#[derive(Clone, Default)]
pub struct Service {
    /// The stored name of the step of each call.
    pub calls: Arc<Mutex<Vec<Text>>>,
}

impl Service {
    async fn call(&self, turn: &Turn) -> TurnResult {
        let step = turn.scope().unwrap().step.clone().unwrap().stored_name;
        let earlier = self.calls.lock().iter().filter(|other| **other == step).count();
        self.calls.lock().push(step.clone());
        turn.record_usage(Usage::call(10, 1)).await?;
        let fails = crc32fast::hash(format!("{step} {earlier}").as_bytes()).is_multiple_of(2);
        if fails { Err(TurnError::new(format!("try {earlier} failed"))) } else { Ok(format!("try {earlier}")) }
    }
}

#[derive(Clone)]
pub struct Lead {
    pub program: Arc<Vec<Op>>,
    pub parking: Parking,
    pub service: Service,
}

/// All that a lead has seen, in order.
type Path = Vec<String>;

impl Lead {
    /// Gives the path that it took.
    pub async fn run(self, turn: Turn) -> TurnResult {
        let _hold = (self.parking == Parking::Never).then(|| turn.live.parking.hold());
        // Early signals and messages come meanwhile.
        turn.sleep("start", 10 * SECOND).await?;
        let mut path = self.run_all(&turn, &self.program, "top".into(), Path::new()).await?;
        let unread = turn.step("unread", || take_texts(&turn)).await?;
        path.push(unread);
        Ok(path.join("\n"))
    }

    fn run_all<'a>(
        &'a self,
        turn: &'a Turn,
        ops: &'a [Op],
        place: String,
        mut path: Path,
    ) -> BoxFuture<'a, Result<Path, TurnError>> {
        Box::pin(async move {
            for (number, op) in ops.iter().enumerate() {
                let name = format!("{place}.{number}");
                if self.parking == Parking::AtEveryPoint {
                    turn.sleep(format!("before {name}"), 5 * SECOND).await?;
                }
                path = self.run_one(turn, op, &name, path).await?;
            }
            Ok(path)
        })
    }

    async fn run_one(&self, turn: &Turn, op: &Op, name: &str, mut path: Path) -> Result<Path, TurnError> {
        let call = || self.service.call(turn);
        let seen = match op {
            Op::Step { attempts, reads_inbox, fallback } => {
                let work = || async {
                    let texts = if *reads_inbox { take_texts(turn).await? } else { String::new() };
                    Ok(format!("{} {texts}", call().await?))
                };
                match turn.step(name, work).retry(Retry::attempts(*attempts)).await {
                    Ok(value) => value,
                    Err(error) => {
                        path = self.run_all(turn, fallback, name.into(), path).await?;
                        error.to_string()
                    }
                }
            }
            Op::OwnRetries => own_retries(turn, name, call).await?,
            Op::Join => {
                let either = async |name| Ok::<_, TurnError>(shown(turn.step(name, call).await));
                format!("{:?}", try_join(either(format!("{name} a")), either(format!("{name} b"))).await?)
            }
            Op::Nested(ops) => {
                let work = || async {
                    let inner = self.run_all(turn, ops, name.into(), Path::new()).await?;
                    Ok(format!("{inner:?} {}", call().await?))
                };
                shown(turn.step(name, work).retry(Retry::attempts(2)).await)
            }
            Op::Group { size, first_only } => {
                let calls = (0..*size).map(|place| Spawn::new("child", format!("{place} {}", path.len())));
                let group = turn.spawn_group(name, calls.collect::<Vec<_>>()).await?;
                if *first_only {
                    group.first_ok(1).await.map_or("none".into(), |mut first| first.remove(0).value)
                } else {
                    group.settled().await?.tally()
                }
            }
            Op::Sleep => format!("{:?}", turn.sleep(name, 3 * SECOND).await?),
            Op::Signal => format!("{:?}", turn.signal::<String>("paid").timeout(DEADLINE).await?),
            Op::Approve { if_yes } => {
                let approval = turn.approve(name, &path).timeout(DEADLINE).await?;
                if approval == crate::Approval::Yes {
                    path = self.run_all(turn, if_yes, name.into(), path).await?;
                }
                format!("{approval:?}")
            }
            Op::WaitForAnything => {
                let wait = turn.wait_for(name).ask(Ask::confirm("Go on?")).signal::<String>("paid").message();
                match wait.timeout(DEADLINE).await? {
                    Woken::Message(message) => message.text().into(),
                    other => format!("{other:?}"),
                }
            }
            Op::Race => tokio::select! {
                approved = async { turn.approve(name, &path).await } => format!("{approved:?}"),
                slept = turn.sleep(format!("{name} deadline"), DEADLINE) => format!("late {:?}", slept?),
            },
            Op::Reminders => {
                let mut approval = turn.approve(name, &()).timeout(DEADLINE);
                let mut reminders = 0;
                loop {
                    tokio::select! {
                        approval = &mut approval => break format!("{:?} after {reminders}", approval?),
                        slept = turn.sleep(format!("{name} reminder {reminders}"), 25 * SECOND) => slept?,
                    }
                    reminders += 1;
                }
            }
            Op::Report => {
                turn.record_usage(Usage::call(1, 1)).await?;
                format!("{:?}", turn.progress("on my way").await?)
            }
            Op::Loop(ops) => {
                for round in 0..2 {
                    path = self.run_all(turn, ops, format!("{name} {round}"), path).await?;
                }
                "looped".into()
            }
            Op::Repeat(ops) => {
                let rounds = turn.repeat(name, path, |round, path| async move {
                    let path = self.run_all(&round, ops, name.into(), path).await?;
                    Ok(if round.number() < 2 { Continue(path) } else { Break(path) })
                });
                path = rounds.await?;
                "repeated".into()
            }
        };
        path.push(format!("{name}: {seen}"));
        Ok(path)
    }
}

async fn own_retries<F: Future<Output = TurnResult>>(turn: &Turn, name: &str, call: impl Fn() -> F) -> TurnResult {
    for pause in 0..3 {
        if let Ok(value) = turn.step(name, &call).await {
            return Ok(value);
        }
        turn.sleep(format!("{name} pause {pause}"), SECOND).await?;
    }
    Ok("gave up".into())
}

fn shown(result: TurnResult) -> String {
    result.unwrap_or_else(|error| error.to_string())
}

async fn take_texts(turn: &Turn) -> TurnResult {
    Ok(turn.take_messages().await?.iter().map(|message| format!("[{}]", message.text())).collect())
}

/// The child in place `n` takes `n + 1` seconds, and some fail.
pub async fn child(turn: Turn) -> TurnResult {
    let place: u32 = turn.task()[..1].parse()?;
    tokio::time::sleep(SECOND * (place + 1)).await;
    if crc32fast::hash(turn.task().as_bytes()).is_multiple_of(3) {
        Err("it broke".into())
    } else {
        Ok(turn.task().into())
    }
}
