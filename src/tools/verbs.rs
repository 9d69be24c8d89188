//! What each tool does: the sets are names for the same few calls of a Session.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    Toolbox, arguments as args,
    catalog::{self, Action},
    fit, lenient,
};
use crate::{
    AgentId, Brief, Child, Error, Input, Result, Spawn, Text, Wait,
    lifecycle::{Origin, Verb},
    text::{head, quote},
};

const LONGEST_WAIT_MS: u64 = 600_000;
/// A shorter part of an id could be meant as anything.
const LEAST_ID_PART: usize = 6;

fn read<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_json::from_value(arguments).map_err(|error| Error::invalid(error.to_string()))
}

fn not_blank(text: String) -> Result<String> {
    if text.trim().is_empty() { Err(Error::invalid("the text for the agent is empty")) } else { Ok(text) }
}

fn clamped(timeout_ms: u64) -> Duration {
    Duration::from_millis(timeout_ms.min(LONGEST_WAIT_MS))
}

impl Toolbox {
    /// `key` is the call's own.
    pub(super) async fn run(&self, action: &Action, arguments: Value, key: Option<String>) -> Result<Value> {
        let session = &self.session;
        let room = self.max_result_bytes();
        match action {
            Action::SpawnAgent => {
                let call: args::SpawnAgent = read(arguments)?;
                if call.timeout_ms == Some(0) {
                    return Err(Error::invalid("`timeout_ms` must be above 0; leave it out for the default"));
                }
                let mut request = self.request(&call.agent, call.task, call.key.or(key))?;
                request.input.timeout_ms = call.timeout_ms;
                self.spawn(request.name(call.name.unwrap_or_default())).await
            }
            Action::Spawn => {
                let call: args::Spawn = read(arguments)?;
                self.spawn(self.request(&call.agent_name, call.input, key)?.name(call.name.unwrap_or_default())).await
            }
            Action::Converse(agent) => {
                let request = self.request(agent, read::<args::Converse>(arguments)?.message, key)?;
                let id = session.spawn(Spawn { origin: Origin::Conversation, ..request }).await?;
                Ok(json!({"subagentConversationId": id}))
            }
            Action::SpawnSubagent => self.compose(read(arguments)?, key).await,
            Action::Delegate => {
                let call: args::Delegate = read(arguments)?;
                Ok(self.show(&session.delegate(self.request(&call.subagent, call.task, key)?).await?))
            }
            Action::SendInput => {
                let call: args::SendInput = read(arguments)?;
                self.send(&call.id, call.input, call.key.or(key)).await
            }
            Action::Send => {
                let call: args::Send = read(arguments)?;
                self.send(&call.agent_id, call.input, key).await
            }
            Action::SendMessageToAgent => {
                let call: args::SendMessageToAgent = read(arguments)?;
                self.send(&call.id, call.message, key).await
            }
            Action::MessageSubagent => {
                let call: args::MessageSubagent = read(arguments)?;
                self.send(&call.id, call.message, key).await
            }
            Action::WaitAgent => self.wait(read(arguments)?, key).await,
            Action::CheckSubagent => {
                let call: args::CheckSubagent = read(arguments)?;
                let wait = Wait::all().ids([self.id(&call.id).await?]).timeout(clamped(call.timeout_ms.unwrap_or(0)));
                Ok(session.wait(wait).await?.first().map(|child| self.show(child)).unwrap_or_default())
            }
            Action::Status => Ok(self.show(&self.child(&read::<args::Status>(arguments)?.agent_id).await?)),
            Action::CloseAgent => {
                let id = self.id(&read::<args::Id>(arguments)?.id).await?;
                Ok(json!({"id": id, "status": session.close(id).await?}))
            }
            Action::ListAgents => {
                let offset = read::<args::ListAgents>(arguments)?.offset.unwrap_or(0);
                Ok(fit::list(&session.lean().list().await?, offset, room))
            }
            Action::ReadOutput => {
                let call: args::ReadOutput = read(arguments)?;
                let child = self.child(&call.id).await?;
                if child.ending().is_none() {
                    let id = child.id();
                    let status = child.status();
                    return Err(Error::not_allowed(format!("agent {id} is {status}; wait for it to end first")));
                }
                Ok(fit::page(&child, call.offset.unwrap_or(0), room))
            }
            Action::FindAgentTypes => {
                Ok(fit::types(&catalog::types(session), &read::<args::FindAgentTypes>(arguments)?.words, room))
            }
            Action::Finish => {
                let status = session.act(Verb::Finish(read::<args::Finish>(arguments)?.result)).await?.status()?;
                Ok(json!({"status": status}))
            }
        }
    }

    fn request(&self, agent: &str, task: String, key: Option<String>) -> Result<Spawn> {
        let types = catalog::types(&self.session);
        let agent = lenient::pick(agent, &types, |spec| spec.name()).ok_or_else(|| {
            let known = types.iter().map(|spec| spec.name().into()).collect();
            Error::invalid(Error::UnknownAgentType { name: agent.into(), known }.to_string())
        })?;
        let mut request = Spawn::new(agent.name(), not_blank(task)?);
        request.input.key = key.map(Text::from);
        Ok(request)
    }

    async fn compose(&self, call: args::SpawnSubagent, key: Option<String>) -> Result<Value> {
        let mut brief = Brief::new(call.purpose, call.task, call.deliverable);
        if let Some(model) = call.model {
            brief = brief.model(model);
        }
        if let Some(tools) = call.tools {
            brief = brief.tools(tools);
        }
        let mut request = Spawn::composed(brief).name(call.name.unwrap_or_default());
        request.input.key = key.map(Text::from);
        self.spawn(request).await
    }

    async fn spawn(&self, request: Spawn) -> Result<Value> {
        let id = self.session.spawn(request).await?;
        Ok(json!({"id": id, "status": self.session.lean().status(id).await?.status()}))
    }

    async fn send(&self, to: &str, text: String, key: Option<String>) -> Result<Value> {
        let id = match self.session.parent().filter(|_| to.trim().eq_ignore_ascii_case("parent")) {
            Some(parent) => parent,
            None => self.id(to).await?,
        };
        let input = Input { key: key.map(Text::from), ..Input::new(not_blank(text)?) };
        Ok(json!({"id": id, "status": self.session.send_input(id, input).await?}))
    }

    async fn wait(&self, call: args::WaitAgent, key: Option<String>) -> Result<Value> {
        let mut wait = match call.mode.as_deref().unwrap_or("all").trim().to_lowercase().as_str() {
            "all" => Wait::all(),
            "any" => Wait::any(),
            count => Wait::count(count.parse().map_err(|_| {
                Error::invalid(format!("`mode` must be \"all\", \"any\" or a number, not {}", quote(count)))
            })?),
        };
        for id in call.ids.unwrap_or_default() {
            let id = self.id(&id).await?;
            wait.ids.get_or_insert_default().push(id);
        }
        wait.key = key.map(Text::from);
        if let Some(timeout_ms) = call.timeout_ms {
            wait = wait.timeout(clamped(timeout_ms));
        }
        wait.tells_novelty = true;
        let person = self.host.as_ref().filter(|_| self.session.turn().is_none());
        wait.heeds_asks_after = person.map(|host| host.lock().latest_ask);

        let mut selection = self.session.showing(fit::most_shown(self.max_result_bytes())).select(wait).await?;
        let mut novelty = selection.novelty.take().unwrap_or_default();
        let mut frame = json!({});
        if self.host.is_none() {
            novelty.last_delivered.clear();
        }
        if let Some(host) = person.filter(|_| !selection.asks.is_empty()) {
            let mut host = host.lock();
            host.announce(&selection.asks);
            let program = host.program.as_deref().unwrap_or("subagents");
            let root = self.session.root().short();
            frame["to_answer"] = format!("Tell the user to run: {program} answer {root} ASK ANSWER").into();
        }
        Ok(fit::outcome(&selection.into(), &novelty, frame, self.max_result_bytes()))
    }

    fn show(&self, child: &Child) -> Value {
        let shown = fit::child(child, self.max_result_bytes());
        if shown.get("cut").is_some() {
            self.offer_reader();
        }
        shown
    }

    async fn child(&self, written: &str) -> Result<Child> {
        self.session.status(self.id(written).await?).await
    }

    /// The child that an id, an end of one, or a display name means, if there is exactly one.
    async fn id(&self, written: &str) -> Result<AgentId> {
        if let Ok(id) = written.parse() {
            return Ok(id);
        }
        let children = self.session.lean().list().await?;
        let wanted = written.trim().to_lowercase();
        let is_meant = |child: &&Child| {
            let id = child.id().to_string();
            child.name().is_some_and(|name| name.to_lowercase() == wanted)
                || wanted.len() >= LEAST_ID_PART && (id.starts_with(&wanted) || id.ends_with(&wanted))
        };
        let describe = |child: &Child| format!("{} ({})", child.id(), head(child.name().unwrap_or(child.agent()), 40));
        let id = head(written, 200).to_owned();
        match children.iter().filter(is_meant).collect::<Vec<&Child>>()[..] {
            [child] => Ok(child.id()),
            [] => Err(Error::UnknownAgent { id, candidates: children.iter().rev().take(20).map(describe).collect() }),
            ref all => Err(Error::AmbiguousAgent { id, candidates: all.iter().map(|child| describe(child)).collect() }),
        }
    }
}
