//! What each tool does. The tool sets are different names for the same few calls of a Session.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    arguments as args,
    catalog::{self, ToolAction},
    fit,
    host::HostAsks,
    lenient,
};
use crate::{
    AgentId, Brief, Child, Error, Input, Limit, Result, Session, Spawn, Status, Text, Turn, Wait,
    lifecycle::{Origin, Verb},
    text::{head, quote},
};

const LONGEST_WAIT_MS: u64 = 600_000;
/// A shorter part of an id could be meant as anything.
const MIN_ID_PART_BYTES: usize = 6;
/// How many children an error suggests for an id that means none.
const MAX_SUGGESTED_CHILDREN: usize = 20;

fn read<T: DeserializeOwned>(arguments: Value) -> Result<T> {
    serde_json::from_value(arguments).map_err(|error| Error::invalid(error.to_string()))
}

fn not_blank(text: String) -> Result<String> {
    if text.trim().is_empty() { Err(Error::invalid("the text for the agent is empty")) } else { Ok(text) }
}

fn clamped(timeout_ms: u64) -> Duration {
    Duration::from_millis(timeout_ms.min(LONGEST_WAIT_MS))
}

/// Reads the `mode` of `wait_agent`.
fn wait_of_mode(mode: &str) -> Result<Wait> {
    match mode.trim().to_lowercase().as_str() {
        "all" => Ok(Wait::all()),
        "any" => Ok(Wait::any()),
        other => match other.parse() {
            Ok(count) => Ok(Wait::count(count)),
            Err(_) => Err(Error::invalid(format!("`mode` must be \"all\", \"any\" or a number, not {}", quote(other)))),
        },
    }
}

/// Carries out the calls of one agent's tools. Clones share their state.
#[derive(Clone, Debug)]
pub(super) struct Executor {
    pub session: Session,
    /// Whether the model has been shown some text that was cut. From then on, every set needs `read_output`.
    has_cut_text: Arc<AtomicBool>,
    /// This is set if the tools are served to an MCP host.
    pub host: Option<Arc<Mutex<HostAsks>>>,
    #[cfg(all(feature = "backlog", feature = "mcp"))]
    merges: super::merging::Merges,
}

impl Executor {
    pub fn new(session: &Session) -> Self {
        Self {
            session: session.clone(),
            has_cut_text: Arc::default(),
            host: None,
            #[cfg(all(feature = "backlog", feature = "mcp"))]
            merges: super::merging::Merges::default(),
        }
    }

    #[cfg(feature = "mcp")]
    pub fn for_mcp_host(session: &Session) -> Self {
        Self { host: Some(Arc::default()), ..Self::new(session) }
    }

    pub fn has_cut_text(&self) -> bool {
        self.has_cut_text.load(Relaxed)
    }

    pub fn note_cut_text(&self) {
        self.has_cut_text.store(true, Relaxed);
    }

    pub fn max_result_bytes(&self) -> usize {
        usize::try_from(self.session.limit(Limit::MaxToolResultBytes)).unwrap_or(usize::MAX)
    }

    /// Carries out one call. `key` comes from the call's id, and a `key` among the arguments takes its place.
    pub async fn run(&self, action: &ToolAction, arguments: Value, key: Option<String>) -> Result<Value> {
        let session = &self.session;
        let room = self.max_result_bytes();
        match action {
            ToolAction::SpawnAgent => {
                let call: args::SpawnAgent = read(arguments)?;
                if call.timeout_ms == Some(0) {
                    return Err(Error::invalid("`timeout_ms` must be above 0; leave it out for the default"));
                }
                let mut request = self.spawn_request(&call.agent, call.task, call.key.or(key))?;
                request.input.timeout_ms = call.timeout_ms;
                for earlier in call.after.unwrap_or_default() {
                    request = request.after(self.child_id(&earlier).await?);
                }
                if let Some(base) = call.base.filter(|base| !base.trim().is_empty()) {
                    request = request.base(base.trim());
                }
                self.spawn(request.name(call.name.unwrap_or_default())).await
            }
            ToolAction::Spawn => {
                let call: args::SpawnChild = read(arguments)?;
                let request = self.spawn_request(&call.agent_name, call.input, key)?;
                self.spawn(request.name(call.name.unwrap_or_default())).await
            }
            ToolAction::Converse(agent) => {
                let call: args::Converse = read(arguments)?;
                let request = self.spawn_request(agent, call.message, key)?;
                let id = session.spawn(Spawn { origin: Origin::Conversation, ..request }).await?;
                Ok(json!({"subagentConversationId": id}))
            }
            ToolAction::SpawnSubagent => self.compose(read(arguments)?, key).await,
            ToolAction::Delegate => {
                let call: args::Delegate = read(arguments)?;
                let request = self.spawn_request(&call.subagent, call.task, key)?;
                let child = session.delegate(request).await?;
                Ok(self.show(&child))
            }
            ToolAction::SendInput => {
                let call: args::SendInput = read(arguments)?;
                self.send(&call.id, call.input, call.key.or(key)).await
            }
            ToolAction::Send => {
                let call: args::SendMessage = read(arguments)?;
                self.send(&call.agent_id, call.input, key).await
            }
            ToolAction::SendMessageToAgent => {
                let call: args::SendMessageToAgent = read(arguments)?;
                self.send(&call.id, call.message, key).await
            }
            ToolAction::MessageSubagent => {
                let call: args::MessageSubagent = read(arguments)?;
                self.send(&call.id, call.message, key).await
            }
            ToolAction::WaitAgent => self.wait(read(arguments)?, key).await,
            ToolAction::CheckSubagent => {
                let call: args::CheckSubagent = read(arguments)?;
                let id = self.child_id(&call.id).await?;
                let wait = Wait::all().ids([id]).timeout(clamped(call.timeout_ms.unwrap_or(0)));
                let children = session.wait(wait).await?;
                Ok(children.first().map(|child| self.show(child)).unwrap_or_default())
            }
            ToolAction::Status => {
                let call: args::ChildStatus = read(arguments)?;
                let child = self.child(&call.agent_id).await?;
                Ok(self.show(&child))
            }
            ToolAction::CloseAgent => {
                let call: args::Id = read(arguments)?;
                let id = self.child_id(&call.id).await?;
                let status = session.close(id).await?;
                Ok(json!({"id": id, "status": status}))
            }
            ToolAction::ListAgents => {
                let call: args::ListAgents = read(arguments)?;
                let mut children = session.lean().list().await?;
                children.retain(|child| !is_the_merge_queues(child));
                Ok(fit::list(&children, call.offset.unwrap_or(0), room))
            }
            ToolAction::ReadOutput => {
                let call: args::ReadOutput = read(arguments)?;
                let child = self.child(&call.id).await?;
                if child.ending().is_none() {
                    let id = child.id();
                    let status = child.status();
                    return Err(Error::not_allowed(format!("agent {id} is {status}; wait for it to end first")));
                }
                Ok(fit::page(&child, call.offset.unwrap_or(0), room))
            }
            ToolAction::ReadDiff => {
                let call: args::ReadDiff = read(arguments)?;
                let child = session.lean().status(self.child_id(&call.id).await?).await?;
                let patch = session.observer().diff(child.id()).await?;
                Ok(fit::diff_page(&child, &String::from_utf8_lossy(&patch), call.offset.unwrap_or(0), room))
            }
            #[cfg(all(feature = "backlog", feature = "mcp"))]
            ToolAction::MergeAgents => self.merge(read(arguments)?).await,
            ToolAction::FindAgentTypes => {
                let call: args::FindAgentTypes = read(arguments)?;
                Ok(fit::types(&catalog::spawnable_types(session), &call.words, room))
            }
            ToolAction::Finish => {
                let call: args::Finish = read(arguments)?;
                let status = match Turn::of(session) {
                    Some(turn) => turn.try_to_finish(call.result).await?,
                    None => session.act(Verb::Finish(call.result)).await?.status()?,
                };
                Ok(json!({"status": status}))
            }
        }
    }

    #[cfg(all(feature = "backlog", feature = "mcp"))]
    async fn merge(&self, call: args::MergeAgents) -> Result<Value> {
        if call.ids.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("`ids` is empty; name the agents to merge, or leave `ids` out to merge all"));
        }
        let mut ids = Vec::new();
        for id in call.ids.unwrap_or_default() {
            ids.push(self.child_id(&id).await?.to_string());
        }
        let mut request = if ids.is_empty() { crate::backlog::Merge::all() } else { crate::backlog::Merge::only(ids) };
        if let Some(branch) = call.into.filter(|branch| !branch.trim().is_empty()) {
            request = request.target(branch.trim());
        }
        let timeout = clamped(call.timeout_ms.unwrap_or(self.session.limit(Limit::WaitTimeoutMs)));
        self.merges.wait_for(&self.session, request, timeout, self.max_result_bytes()).await
    }

    fn spawn_request(&self, agent: &str, task: String, key: Option<String>) -> Result<Spawn> {
        let types = catalog::spawnable_types(&self.session);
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
        let child = self.session.lean().status(id).await?;
        Ok(json!({"id": id, "status": child.status()}))
    }

    async fn send(&self, to: &str, text: String, key: Option<String>) -> Result<Value> {
        let id = match self.session.parent() {
            Some(parent) if to.trim().eq_ignore_ascii_case("parent") => parent,
            _ => self.child_id(to).await?,
        };
        let input = Input { key: key.map(Text::from), ..Input::new(not_blank(text)?) };
        let status = self.session.send_input(id, input).await?;
        Ok(json!({"id": id, "status": status}))
    }

    async fn wait(&self, call: args::WaitAgent, key: Option<String>) -> Result<Value> {
        let mut wait = wait_of_mode(call.mode.as_deref().unwrap_or("all"))?;
        for id in call.ids.unwrap_or_default() {
            let id = self.child_id(&id).await?;
            wait.ids.get_or_insert_default().push(id);
        }
        let names_nobody = wait.ids.is_none();
        wait.key = key.map(Text::from);
        if let Some(timeout_ms) = call.timeout_ms {
            wait = wait.timeout(clamped(timeout_ms));
        }
        wait.tells_novelty = true;
        // Only the host of a root has a person who can answer asks. A coding agent is an MCP host too, and has none.
        let host_with_person = if self.session.turn().is_none() { self.host.as_ref() } else { None };
        wait.heeds_asks_after = host_with_person.map(|host| host.lock().latest_shown);

        let mut selection = self.session.showing(fit::most_shown(self.max_result_bytes())).select(wait).await?;
        let mut novelty = selection.novelty.take().unwrap_or_default();
        if names_nobody {
            // A child that has called `finish` is closed too, and its result must still be given once.
            let old: HashSet<AgentId> = novelty.old.iter().map(|&(id, _)| id).collect();
            let is_put_away = |child: &Child| child.status() == Status::Closed && old.contains(&child.id());
            selection.children.retain(|child| !is_put_away(child) && !is_the_merge_queues(child));
            novelty.last_delivered.retain(|child| !is_the_merge_queues(child));
        }
        let mut frame = json!({});
        if self.host.is_none() {
            novelty.last_delivered.clear();
        }
        if let Some(host) = host_with_person
            && !selection.asks.is_empty()
        {
            let mut host = host.lock();
            host.note_shown(&selection.asks);
            let program = host.program.as_deref().unwrap_or("subagents");
            let root = self.session.root().short();
            frame["to_answer"] = format!("Tell the user to run: {program} answer {root} ASK ANSWER").into();
        }
        Ok(fit::outcome(&selection.into(), &novelty, frame, self.max_result_bytes()))
    }

    fn show(&self, child: &Child) -> Value {
        let shown = fit::child(child, self.max_result_bytes());
        if shown.get("cut").is_some() {
            self.note_cut_text();
        }
        shown
    }

    async fn child(&self, written: &str) -> Result<Child> {
        self.session.status(self.child_id(written).await?).await
    }

    /// Finds the one child that the model means by an id, the start or the end of an id, or a display name.
    async fn child_id(&self, written: &str) -> Result<AgentId> {
        if let Ok(id) = written.parse() {
            return Ok(id);
        }
        let children = self.session.lean().list().await?;
        let wanted = written.trim().to_lowercase();
        let matching: Vec<&Child> = children.iter().filter(|child| is_known_as(child, &wanted)).collect();
        if let [child] = matching[..] {
            return Ok(child.id());
        }
        let id = head(written, 200).to_owned();
        if matching.is_empty() {
            let newest = children.iter().rev().take(MAX_SUGGESTED_CHILDREN);
            return Err(Error::UnknownAgent { id, candidates: newest.map(describe).collect() });
        }
        Err(Error::AmbiguousAgent { id, candidates: matching.into_iter().map(describe).collect() })
    }
}

#[cfg(feature = "backlog")]
fn is_the_merge_queues(child: &Child) -> bool {
    crate::backlog::Backlog::is_own_type(child.agent())
}

#[cfg(not(feature = "backlog"))]
fn is_the_merge_queues(_: &Child) -> bool {
    false
}

/// Whether `wanted`, which is in lower case, is the child's name, or the start or the end of its id.
fn is_known_as(child: &Child, wanted: &str) -> bool {
    if child.name().is_some_and(|name| name.to_lowercase() == wanted) {
        return true;
    }
    let id = child.id().to_string();
    wanted.len() >= MIN_ID_PART_BYTES && (id.starts_with(wanted) || id.ends_with(wanted))
}

fn describe(child: &Child) -> String {
    format!("{} ({})", child.id(), head(child.name().unwrap_or(child.agent()), 40))
}
