//! The machine's actions as short lines, in which calls and turns have the names that the test gave them.

use std::collections::BTreeMap;

use crate::{
    Result, Timestamp, WorkerId,
    id::RunId,
    lifecycle::{CallId, Reply, TurnRequest},
    ownership::{
        Action,
        wire::{Directive, PostedCall, Request, Token},
    },
    store::Write,
};

/// A remote call's letter has the call's id plus this, so that a mix-up of the two shows.
pub const FIRST_LETTER: u64 = 1_000_000;

#[derive(Default)]
pub struct Log {
    pub lines: Vec<String>,
    pub call_names: BTreeMap<CallId, String>,
    /// The name of each call of this process, by the JSON of its request.
    pub request_names: BTreeMap<String, String>,
    pub answers: BTreeMap<String, Result<Reply>>,
    pub runs: BTreeMap<String, RunId>,
    /// The last post of each name.
    pub posts: BTreeMap<String, Post>,
}

pub struct Post {
    pub token: Token,
    pub made_at: Timestamp,
}

impl Log {
    pub fn add(&mut self, action: &Action) {
        let line = match action {
            Action::Claim { cached: None } => "claim".into(),
            Action::Claim { cached: Some(state) } => format!("claim from position {}", state.position()),
            Action::Release(_) => "release".into(),
            Action::Commit { write, .. } => format!("commit: {}", self.contents(write).join(", ")),
            Action::Fetch { wanted, .. } => format!("fetch {}", wanted.len()),
            Action::Post { from, token, body } => format!("post {}", self.note_post(*from, *token, body)),
            Action::Poll => "poll".into(),
            Action::CheckWorkers(workers) => {
                format!("check workers {:?}", workers.iter().map(number_of).collect::<Vec<_>>())
            }
            Action::Answer(call, answer) => {
                let name = &self.call_names[call];
                assert!(self.answers.insert(name.clone(), answer.clone()).is_none(), "`{name}` is answered twice");
                format!("{} {name}", verdict(answer))
            }
            Action::Forget(call) => format!("forget {}", self.call_names[call]),
            Action::Diagnose { call, .. } => format!("diagnose for {}", self.call_names[call]),
            Action::StartTurn(request) => format!("start {}", self.note_start(request)),
            Action::StopTurn(run) => format!("stop {}", self.name_of_run(*run)),
            Action::StopAndIgnoreTurns => "stop all turns".into(),
            Action::ParentsEnded(parents) => {
                let name_of = |id| self.runs.iter().find(|(_, run)| run.agent == id).map_or("root", |(name, _)| name);
                format!("parents ended: {}", parents.iter().copied().map(name_of).collect::<Vec<_>>().join(", "))
            }
            Action::OutageBegan(_) => "outage began".into(),
            Action::OutageEnded => "outage ended".into(),
            Action::Unusable(_) => "unusable".into(),
        };
        self.lines.push(line);
    }

    /// The events of a write, then the remote calls that it deletes, and then its letters.
    fn contents(&mut self, write: &Write) -> Vec<String> {
        let mut contents: Vec<String> = write.records.iter().map(|record| record.event.name().into()).collect();
        // The first spawn of a type records its spec, which no scenario here is about.
        contents.retain(|event| event != "pinned");
        for letter in &write.answered {
            contents.push(format!("delete {}", self.call_names[&CallId(letter - FIRST_LETTER)]));
        }
        for (to, body) in &write.letters {
            let directive = match Directive::decode(body).unwrap() {
                Directive::Answer { token, answer } => format!("{} token {token}", verdict(&answer)),
                Directive::Start(request) => format!("start {}", self.note_start(&request)),
                Directive::Stop(run) => format!("stop {}", self.name_of_run(run)),
                Directive::CheckDeadline(run) => format!("check deadline of {}", self.name_of_run(run)),
            };
            contents.push(format!("{directive} on worker {}", number_of(to)));
        }
        if !write.snapshot.is_empty() {
            contents.push("snapshot".into());
        }
        if contents.is_empty() {
            contents.push("nothing".into());
        }
        contents
    }

    fn note_post(&mut self, from: WorkerId, token: Token, body: &[u8]) -> String {
        let posted = PostedCall::decode(body).unwrap();
        assert_eq!((posted.from, posted.token), (from, token));
        let name = match posted.request.unwrap() {
            Request::Fence => "fence".into(),
            Request::Withdraw(withdrawn) => {
                let (name, _) = self.posts.iter().find(|(_, post)| post.token == withdrawn).unwrap();
                format!("withdrawal of {name}")
            }
            request => self.request_names[&serde_json::to_string(&request).unwrap()].clone(),
        };
        self.posts.insert(name.clone(), Post { token, made_at: posted.made_at });
        name
    }

    pub fn note_start(&mut self, request: &TurnRequest) -> String {
        let name = request.name.as_ref().unwrap().to_string();
        self.runs.insert(name.clone(), request.run);
        name
    }

    fn name_of_run(&self, run: RunId) -> &str {
        self.runs.iter().find(|(_, known)| **known == run).unwrap().0
    }
}

fn number_of(worker: &WorkerId) -> u8 {
    worker.as_bytes()[0]
}

fn verdict(answer: &Result<Reply>) -> &'static str {
    if answer.is_ok() { "answer" } else { "fail" }
}
