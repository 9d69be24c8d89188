//! Reading a tree's journal for what is to be told.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use subagents::{
    AgentId, LimitWait, Result, Session, Status, Timestamp,
    lifecycle::{Event, Record},
    observe::Observer,
};
use tokio_util::sync::CancellationToken;

use super::{command, memory::Memory, notice::Notices};
use crate::{setup::kept_flags::KeptFlags, terminal::output};

const POLL: Duration = Duration::from_millis(250);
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

pub struct Follower {
    observer: Observer,
    root: AgentId,
    command: String,
    memory: Option<Memory>,
    has_tasks: bool,
    finish: Finish,
    /// All up to this position has been told.
    position: u64,
    /// The notices have just been turned on, so the asks that were open before are told too.
    is_first_look: bool,
    /// The end of each gate's limit, as it was last told.
    limits: BTreeMap<String, Timestamp>,
}

impl Follower {
    /// Gives `None` if nobody is to be told.
    pub fn start(session: &Session, flags: &KeptFlags, finish: Finish) -> Option<Self> {
        let since = flags.notices_since?;
        let memory = Memory::of(session.root());
        let Some(command) = flags.notify.clone().or_else(|| memory.as_ref()?.command()) else {
            output::note(
                "warning: this machine does not have the root's --notify command; give it again, or give it blank",
            );
            return None;
        };
        if let Some(Err(error)) = memory.as_ref().map(|memory| memory.keep_command(&command)) {
            output::note(format_args!("warning: --notify cannot be kept for later commands: {error}"));
        }
        let told = memory.as_ref().and_then(Memory::position).filter(|&told| told >= since);
        Some(Self {
            observer: session.observer(),
            root: session.root(),
            command,
            memory,
            has_tasks: flags.tasks.is_some(),
            finish,
            position: told.unwrap_or(since),
            is_first_look: told.is_none(),
            limits: BTreeMap::new(),
        })
    }

    pub async fn follow_until(&mut self, stop: &CancellationToken) {
        loop {
            // What cannot be read now is read the next time.
            let _ = self.tell_news(false).await;
            if stop.run_until_cancelled(tokio::time::sleep(POLL)).await.is_none() {
                return;
            }
        }
    }

    pub async fn tell_the_rest(&mut self, is_work_done: bool) {
        if let Err(error) = self.tell_news(is_work_done && self.finish == Finish::WithTheWork).await {
            output::note(format_args!("warning: the last notices are left to the next command on this root: {error}"));
        }
    }

    async fn tell_news(&mut self, is_work_done: bool) -> Result<()> {
        let root = &self.observer.root_of(self.root).await?;
        let observer = &self.observer.clone();
        let notices = Notices { observer, root };
        let mut to_tell: Vec<Value> = Vec::new();
        if self.is_first_look {
            for open in observer.asks(self.root).await? {
                if open.id <= self.position.into() {
                    to_tell.push(notices.ask(open.agent, open.id, &open.ask).await?);
                }
            }
        }

        let mut limits = self.limits.clone();
        let mut has_a_turn_ended = false;
        let mut records = observer.tree_events(self.root, self.position);
        let mut position = self.position;
        let mut is_after_ask = false;
        while position < root.position
            && let Some(record) = records.next().await.transpose()?
        {
            // An ask that a rule has granted is answered in the very next record.
            if is_after_ask && answers_the_record_before(&record) {
                to_tell.pop();
            }
            is_after_ask = matches!(record.event(), Event::Asked { ask, .. } if !ask.rules().is_empty());
            has_a_turn_ended |= record.event().ending().is_some();
            to_tell.extend(notice_of(&record, &notices, &mut limits).await?);
            position = record.position();
        }
        let has_come_to_rest = self.finish == Finish::AtEachRest && has_a_turn_ended;
        if root.at_rest && (is_work_done || has_come_to_rest) {
            to_tell.push(notices.finished(self.has_tasks).await?);
        }

        let has_news = !to_tell.is_empty();
        command::run_for_each(&self.command, to_tell).await;
        self.position = position;
        self.is_first_look = false;
        self.limits = limits;
        if has_news && let Some(memory) = &self.memory {
            // Without the file, a later command tells these again.
            let _ = memory.keep_position(position);
        }
        Ok(())
    }
}

fn answers_the_record_before(record: &Record) -> bool {
    match record.event() {
        Event::Answered { ask, .. } | Event::Resolved { ask, .. } => *ask == (record.position() - 1).into(),
        _ => false,
    }
}

async fn notice_of(
    record: &Record,
    notices: &Notices<'_>,
    limits: &mut BTreeMap<String, Timestamp>,
) -> Result<Option<Value>> {
    match record.event() {
        Event::Asked { ask, .. } => Ok(Some(notices.ask(record.agent(), record.position().into(), ask).await?)),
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
