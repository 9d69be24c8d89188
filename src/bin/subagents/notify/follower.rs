//! Reading a tree's journal for what is to be told.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use subagents::{
    AgentId, LimitWait, Result, Session, Status, Timestamp,
    backlog::LeftOut,
    lifecycle::{Event, Record},
    observe::Observer,
};
use tokio_util::sync::CancellationToken;

use super::{
    command,
    memory::{Memory, Told},
    notice::{Notices, stopped_by},
};
use crate::{Failure, process::detach::NOTIFYING_VARIABLE, setup::kept_flags::KeptFlags, terminal::output};

const POLL: Duration = Duration::from_millis(250);
/// After this many notices the open asks are looked at again, so that no ask waits behind a thousand failures.
const BATCH: usize = 16;
/// A limit holds up many turns, and is tried again and again. It is news once more if its end has moved by this much.
const NEWS_OF_A_LIMIT: Duration = Duration::from_secs(300);

/// When a tree counts as finished.
#[derive(Clone, Copy, PartialEq)]
pub enum Finish {
    /// When the command's work is done. Before that, a tree at rest may still have a merge to come.
    WithTheWork,
    /// Whenever its last turn has ended, since a host goes on for as long as its user does.
    AtEachRest,
}

/// How the command's own work stands.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    GoesOn,
    Done { left_out: &'a [LeftOut] },
    Failed(&'a Failure),
}

pub struct Follower {
    observer: Observer,
    root: AgentId,
    command: String,
    memory: Memory,
    has_tasks: bool,
    finish: Finish,
    told: Told,
    /// The tree's position when its open asks were last read.
    asks_read_at: Option<u64>,
    /// The end of each gate's limit, as it was last told.
    limits: BTreeMap<String, Timestamp>,
}

impl Follower {
    /// Gives `None` if nobody is to be told.
    pub fn start(session: &Session, flags: &KeptFlags, finish: Finish) -> Option<Self> {
        if std::env::var_os(NOTIFYING_VARIABLE).is_some() {
            return None;
        }
        let memory = Memory::of(session.root());
        let Some(since) = flags.notices_since else {
            memory.forget();
            return None;
        };
        let Some(command) = flags.notify.clone().or_else(|| memory.command()) else {
            output::note(
                "warning: this machine does not have the root's --notify command; give it again, or give it blank",
            );
            return None;
        };
        if let Err(error) = memory.keep_command(&command) {
            output::note(format_args!("warning: --notify cannot be kept for later commands: {error}"));
        }
        Some(Self {
            observer: session.observer(),
            root: session.root(),
            command,
            memory,
            has_tasks: flags.tasks.is_some(),
            finish,
            told: Told { position: since, last_ask: 0.into(), owes_finish: finish == Finish::WithTheWork },
            asks_read_at: None,
            limits: BTreeMap::new(),
        })
    }

    pub async fn follow_until(&mut self, stop: &CancellationToken) {
        loop {
            // What cannot be read now is read the next time.
            let _ = self.tell_all(Work::GoesOn).await;
            if stop.run_until_cancelled(tokio::time::sleep(POLL)).await.is_none() {
                return;
            }
        }
    }

    pub async fn tell_the_rest(&mut self, work: Work<'_>) {
        if let Err(error) = self.tell_all(work).await {
            output::note(format_args!("warning: the last notices are left to the next command on this root: {error}"));
        }
        if let Work::Failed(error) = work {
            // The store may be what has failed.
            let root = self.observer.root_of(self.root).await;
            let name = root.map_or_else(|_| self.root.short(), |root| root.name.to_string());
            command::run_for_each(&self.command, vec![stopped_by(&name, error)]).await;
        }
    }

    async fn tell_all(&mut self, work: Work<'_>) -> Result<()> {
        loop {
            let has_caught_up = self.tell_some(work).await?;
            if has_caught_up {
                return Ok(());
            }
        }
    }

    async fn tell_some(&mut self, work: Work<'_>) -> Result<bool> {
        // Several processes may follow one root, and each notice is for only one of them to give.
        let _lock = self.memory.lock().await;
        let mut told = self.told;
        if let Some(stored) = self.memory.told()
            && stored.position >= told.position
        {
            told = stored;
        }
        let before = told;
        let observer = &self.observer.clone();
        let root = &observer.root_of(self.root).await?;
        let notices = Notices { observer, root };
        let mut limits = self.limits.clone();
        let mut to_tell: Vec<Value> = Vec::new();

        let mut records = observer.tree_events(self.root, told.position);
        while told.position < root.position
            && to_tell.len() < BATCH
            && let Some(record) = records.next().await.transpose()?
        {
            told.owes_finish |= record.event().ending().is_some();
            to_tell.extend(notice_of(&record, &notices, &mut limits).await?);
            told.position = record.position();
        }
        if self.asks_read_at != Some(root.position) {
            for open in observer.asks(self.root).await? {
                if open.id > told.last_ask {
                    to_tell.push(notices.ask(&open).await?);
                    told.last_ask = open.id;
                }
            }
        }

        let has_caught_up = told.position >= root.position;
        let left_out = match work {
            Work::Done { left_out } => Some(left_out),
            Work::GoesOn if self.finish == Finish::AtEachRest => Some(&[][..]),
            Work::GoesOn | Work::Failed(_) => None,
        };
        if let Some(left_out) = left_out
            && has_caught_up
            && root.at_rest
            && (told.owes_finish || !left_out.is_empty())
        {
            to_tell.push(notices.finished(self.has_tasks, left_out).await?);
            told.owes_finish = false;
        }

        let must_be_kept = !to_tell.is_empty() || told.owes_finish != before.owes_finish;
        command::run_for_each(&self.command, to_tell).await;
        self.told = told;
        self.limits = limits;
        self.asks_read_at = Some(root.position);
        if must_be_kept {
            // Without the file, a later command tells these again.
            let _ = self.memory.keep_told(&told);
        }
        Ok(has_caught_up)
    }
}

async fn notice_of(
    record: &Record,
    notices: &Notices<'_>,
    limits: &mut BTreeMap<String, Timestamp>,
) -> Result<Option<Value>> {
    match record.event() {
        Event::AtGate { limit: Some(limit), .. } | Event::Parked { limit: Some(limit), .. } => {
            Ok(note_if_news(limit, limits).then(|| notices.limit(limit)))
        }
        event => match event.ending() {
            Some(ending) if matches!(ending.outcome(), Status::Failed | Status::TimedOut | Status::Detached) => {
                notices.failed(record.agent(), ending).await
            }
            _ => Ok(None),
        },
    }
}

fn note_if_news(limit: &LimitWait, told: &mut BTreeMap<String, Timestamp>) -> bool {
    let is_news = told.get(limit.gate.as_str()).is_none_or(|&until| limit.until.since(until) >= NEWS_OF_A_LIMIT);
    if is_news {
        told.insert(limit.gate.to_string(), limit.until);
    }
    is_news
}
