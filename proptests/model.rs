//! One parent's children, as docs/reference/statuses.md describes them. It shares no code with the core but `Status`.

use std::collections::{BTreeMap, VecDeque};

use crate::Status::{self, *};

/// Seconds.
pub const WORK_LIMIT: u64 = 4;
pub const ATTEMPTS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Kind {
    Plain,
    Resumes,
    Retries,
}

#[derive(Clone, Copy, Debug)]
pub enum Act {
    Return,
    Fail,
    FailForNow,
    Panic,
    SpendTheBudget,
    /// Sleeps for two seconds, unless its turn has done so.
    Sleep,
}

/// A child is named by its place in spawn order.
#[derive(Clone, Debug)]
pub enum Op {
    Spawn {
        kind: Kind,
        timeout: Option<u64>,
        key: Option<u8>,
        priority: i16,
    },
    Send(usize),
    Cancel(usize),
    Close(usize),
    /// What the child's runner does next. Runners ignore their token.
    Runner(usize, Act),
    PassASecond,
    Crash {
        detach_queued: bool,
    },
    PollAll,
    PollAny,
}

#[derive(Debug, PartialEq)]
pub enum Answer {
    Nothing,
    Refused,
    Child(usize),
    Status(Status),
    Children(Vec<usize>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct View {
    pub status: Status,
    /// The turn, outcome, output and discarded messages of its last ending, while it is at rest.
    pub ending: Option<(u32, Status, Option<String>, usize)>,
    /// The input of its runner.
    pub runner: Option<String>,
}

#[derive(Default)]
struct Turn {
    input: String,
    deadline: Option<u64>,
    worked: u64,
    retries: u32,
    resumes: u32,
    is_pausing: bool,
    /// When its sleep ends.
    wakes: Option<u64>,
    started_over_budget: bool,
    has_overspent: bool,
}

struct Child {
    kind: Kind,
    priority: i16,
    timeout: Option<u64>,
    view: View,
    turns: u32,
    inbox: VecDeque<String>,
    turn: Option<Turn>,
}

#[derive(Default)]
pub struct Model {
    cap: usize,
    now: u64,
    children: Vec<Child>,
    queue: Vec<usize>,
    undelivered: Vec<usize>,
    keys: BTreeMap<u8, usize>,
    is_spent: bool,
}

impl Model {
    pub fn new(cap: usize) -> Self {
        Self { cap, ..Self::default() }
    }

    pub fn views(&self) -> Vec<View> {
        self.children.iter().map(|child| child.view.clone()).collect()
    }

    /// `text` is the input of a spawn or a send.
    pub fn apply(&mut self, op: &Op, text: &str) -> Answer {
        let answer = self.answer(op, text);
        if self.is_spent {
            // A turn that has slept is a lead's, which may wake until it has paid for more.
            let is_spared = |turn: &Turn| turn.wakes.is_some_and(|wakes| wakes > self.now || !turn.has_overspent);
            let mut failing = self.those(Queued);
            failing.retain(|&child| !self.children[child].turn.as_ref().is_some_and(is_spared));
            failing.into_iter().for_each(|child| self.end(child, Failed, None));
        }
        while self.children.iter().filter(|child| child.view.runner.is_some()).count() < self.cap
            && let Some(place) = self.queue.iter().position(|&child| self.children[child].view.runner.is_none())
        {
            let next = self.queue.remove(place);
            self.start(next);
        }
        match (op, answer) {
            (&Op::Send(_), Answer::Status(Queued)) if self.is_spent => Answer::Status(Queued),
            (&Op::Send(child), Answer::Status(_)) => Answer::Status(self.status(child)),
            (_, answer) => answer,
        }
    }

    fn answer(&mut self, op: &Op, text: &str) -> Answer {
        match *op {
            Op::Spawn { kind, timeout, key, priority } => return self.spawn(kind, timeout, key, priority, text),
            Op::Send(child) if matches!(self.status(child), Closed | Detached) => return Answer::Refused,
            Op::Send(child) => {
                self.children[child].inbox.push_back(text.into());
                if !self.is_working(child) {
                    self.enqueue(child);
                }
            }
            Op::Cancel(child) if self.is_working(child) => self.end(child, Cancelled, None),
            Op::Cancel(_) => {}
            Op::Close(child) => {
                let before = self.status(child);
                if self.is_working(child) {
                    self.end(child, Cancelled, None);
                }
                if !matches!(before, Running | Detached) {
                    self.children[child].view.status = Closed;
                }
            }
            Op::Runner(child, act) => self.runner(child, act),
            Op::PassASecond => self.pass_a_second(),
            Op::Crash { detach_queued } => self.crash(detach_queued),
            Op::PollAll => return self.deliver((0..self.children.len()).collect()),
            Op::PollAny => {
                let oldest = self.undelivered.iter().copied().find(|&child| !self.is_working(child));
                let all = 0..self.children.len();
                return self.deliver(all.filter(|&child| Some(child) == oldest || self.is_working(child)).collect());
            }
        }
        match *op {
            Op::Send(child) | Op::Cancel(child) | Op::Close(child) => Answer::Status(self.status(child)),
            _ => Answer::Nothing,
        }
    }

    fn spawn(&mut self, kind: Kind, timeout: Option<u64>, key: Option<u8>, priority: i16, text: &str) -> Answer {
        match key.and_then(|key| self.keys.get(&key)) {
            Some(&first) if self.children[first].kind == kind => return Answer::Child(first),
            None if !self.is_spent => {}
            _ => return Answer::Refused,
        }
        let child = self.children.len();
        let view = View { status: Queued, ending: None, runner: None };
        self.children.push(Child { kind, priority, timeout, view, turns: 0, inbox: [text.into()].into(), turn: None });
        self.keys.extend(key.map(|key| (key, child)));
        self.enqueue(child);
        Answer::Child(child)
    }

    fn runner(&mut self, index: usize, act: Act) {
        let is_live = self.status(index) == Running;
        if let Act::SpendTheBudget = act {
            self.is_spent |= is_live;
            if is_live && let Some(turn) = &mut self.children[index].turn {
                turn.has_overspent |= turn.started_over_budget;
            }
            return;
        }
        let child = &mut self.children[index];
        if let Act::Sleep = act {
            if let Some(turn) = child.turn.as_mut().filter(|turn| is_live && turn.wakes.is_none()) {
                (turn.wakes, child.view.status, child.view.runner) = (Some(self.now + 2), Queued, None);
                (turn.resumes, turn.retries, turn.worked) = (0, 0, 0);
            }
            return;
        }
        let input = child.view.runner.take();
        match (act, &mut child.turn) {
            _ if !is_live => {}
            (Act::Return, _) => {
                self.end(index, Completed, input);
                if !self.children[index].inbox.is_empty() {
                    self.enqueue(index);
                }
            }
            (Act::FailForNow, Some(turn)) if child.kind == Kind::Retries && turn.retries + 1 < ATTEMPTS => {
                (turn.retries, turn.is_pausing, child.view.status) = (turn.retries + 1, true, Queued);
            }
            _ => self.end(index, Failed, None),
        }
    }

    fn pass_a_second(&mut self) {
        self.now += 1;
        for index in 0..self.children.len() {
            let is_running = self.status(index) == Running;
            let Some(turn) = &mut self.children[index].turn else { continue };
            turn.worked += u64::from(is_running);
            if turn.deadline.map_or(turn.worked >= WORK_LIMIT, |deadline| deadline <= self.now) {
                self.end(index, TimedOut, None);
            } else if std::mem::take(&mut turn.is_pausing) || turn.wakes == Some(self.now) {
                self.enqueue(index);
            }
        }
    }

    fn crash(&mut self, detach_queued: bool) {
        for index in 0..self.children.len() {
            let child = &mut self.children[index];
            child.view.runner = None;
            match (child.view.status, &mut child.turn) {
                (Running, Some(turn)) if child.kind == Kind::Resumes && turn.resumes < 3 => {
                    (turn.resumes, turn.worked) = (turn.resumes + 1, 0);
                    self.enqueue(index);
                }
                (Running, _) => self.end(index, Detached, None),
                _ => {}
            }
            if detach_queued && self.status(index) == Queued {
                self.end(index, Detached, None);
            }
        }
    }

    fn enqueue(&mut self, child: usize) {
        (self.children[child].view.status, self.children[child].view.ending) = (Queued, None);
        self.queue.push(child);
        self.queue.sort_by_key(|&child| std::cmp::Reverse(self.children[child].priority));
    }

    fn start(&mut self, index: usize) {
        let child = &mut self.children[index];
        let turn = child.turn.get_or_insert_with(|| Turn {
            input: child.inbox.pop_front().unwrap(),
            deadline: child.timeout.map(|timeout| self.now + timeout),
            ..Turn::default()
        });
        turn.started_over_budget = self.is_spent;
        (child.view.status, child.view.runner) = (Running, Some(turn.input.clone()));
    }

    fn end(&mut self, index: usize, outcome: Status, output: Option<String>) {
        let child = &mut self.children[index];
        let discarded = if outcome == Completed { 0 } else { child.inbox.drain(..).count() };
        (child.turn, child.turns) = (None, child.turns + 1);
        (child.view.status, child.view.ending) = (outcome, Some((child.turns, outcome, output, discarded)));
        self.queue.retain(|&other| other != index);
        self.undelivered.retain(|&other| other != index);
        self.undelivered.push(index);
    }

    fn deliver(&mut self, selected: Vec<usize>) -> Answer {
        self.undelivered.retain(|child| !selected.contains(child));
        Answer::Children(selected)
    }

    fn status(&self, child: usize) -> Status {
        self.children[child].view.status
    }

    fn is_working(&self, child: usize) -> bool {
        matches!(self.status(child), Queued | Running)
    }

    fn those(&self, status: Status) -> Vec<usize> {
        (0..self.children.len()).filter(|&child| self.status(child) == status).collect()
    }
}
