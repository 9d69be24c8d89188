//! Which tools an agent sees, and what it is told of them.

use std::collections::BTreeSet;

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{Tool, arguments as args};
use crate::{AgentSpec, Envelope, Limit, Permission, Session, ToolSet, text::head};

/// Model providers refuse a longer name. Three bytes are kept for telling twins apart.
const MAX_NAME: usize = 61;
const MAX_TYPE_DESCRIPTION: usize = 1000;
const SPAWN_AGENT: &str = "Starts an agent on a task in the background, and gives its id at once. Start all that can work \
    side by side, then call wait_agent for their results.";
const SOME_ID: &str = "<the agent's id>";

#[derive(Clone, Debug)]
pub(super) enum Action {
    SpawnAgent,
    SendInput,
    WaitAgent,
    CloseAgent,
    ListAgents,
    ReadOutput,
    #[cfg_attr(not(feature = "mcp"), expect(dead_code))]
    FindAgentTypes,
    Spawn,
    Send,
    Status,
    Finish,
    /// Starts a conversation with an agent of this type.
    Converse(String),
    SendMessageToAgent,
    Delegate,
    SpawnSubagent,
    CheckSubagent,
    MessageSubagent,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub tool: Tool,
    pub action: Action,
    /// The arguments of a right call.
    pub example: Value,
    pub permission: Permission,
    /// It is in none of the agent's sets, and is offered only once it is needed.
    pub is_spare: bool,
}

/// The types that the session's agent may spawn.
pub(super) fn types(session: &Session) -> Vec<&AgentSpec> {
    match spec(session).filter(|spec| !spec.roster.is_empty()) {
        Some(spec) => spec.roster().collect(),
        None => session.registered_types().collect(),
    }
}

fn spec(session: &Session) -> Option<&AgentSpec> {
    session.turn()?.request.profile.spec().map(|spec| &**spec)
}

pub(super) fn entries(session: &Session, sets: &BTreeSet<ToolSet>) -> Vec<Entry> {
    let depth = session.turn().map_or(0, |turn| turn.request.profile.depth);
    let has_room = (depth as u64) < session.limit(Limit::MaxDepth);
    let types = if has_room { types(session) } else { Vec::new() };
    let envelope = spec(session).and_then(|spec| spec.envelope.as_ref());
    let mut catalog = Catalog { entries: Vec::new(), types };
    let spawns = !catalog.types.is_empty();
    for set in sets {
        match set {
            ToolSet::Manager if spawns => catalog.manager(),
            ToolSet::Actor => catalog.actor(spec(session).filter(|_| depth > 0)),
            ToolSet::Roster if spawns => catalog.roster(),
            ToolSet::Envelope => {
                if let Some(bounds) = envelope.filter(|bounds| has_room && depth < bounds.depth_limit()) {
                    catalog.envelope(bounds);
                }
            }
            _ => {}
        }
    }
    if has_room && !sets.is_empty() && !catalog.has("read_output") {
        catalog.read_output().is_spare = true;
    }
    // Last, since its names are made from the types' and must avoid all the others.
    if spawns && sets.contains(&ToolSet::Conversation) {
        catalog.conversation();
    }
    let mut entries = catalog.entries;
    if let Some(turn) = session.turn() {
        entries.iter_mut().for_each(|entry| entry.permission = turn.request.profile.access.ruling(&entry.tool.name));
    }
    let strictest = if session.turn().is_none_or(|turn| turn.request.profile.may_ask()) {
        Permission::Ask
    } else {
        Permission::Allow
    };
    entries.retain(|entry| entry.permission <= strictest);
    entries
}

/// The `manager` set for an MCP host, which keeps every tool's text in its context. Many types are searched, not listed.
#[cfg(feature = "mcp")]
pub(super) fn entries_for_host(session: &Session) -> Vec<Entry> {
    const LONGEST_LIST: usize = 6000;
    const LONGEST_NAMES: usize = 1500;
    let mut catalog = Catalog { entries: entries(session, &[ToolSet::Manager].into()), types: types(session) };
    let is_long =
        |entry: &&mut Entry| matches!(entry.action, Action::SpawnAgent) && entry.tool.description.len() > LONGEST_LIST;
    let Some(Entry { tool, .. }) = catalog.entries.iter_mut().find(is_long) else { return catalog.entries };

    let names = catalog.types.iter().map(|spec| spec.name()).collect::<Vec<&str>>().join(", ");
    let some = if names.len() > LONGEST_NAMES {
        head(&names, LONGEST_NAMES).rsplit_once(", ").unwrap_or_default().0
    } else {
        &names
    };
    let count = catalog.types.len();
    tool.description =
        format!("{SPAWN_AGENT} There are {count} types; choose one with find_agent_types. Among them: {some}");
    if let Some(agent) = tool.parameters["properties"]["agent"].as_object_mut() {
        agent.remove("enum");
    }
    catalog.add::<args::FindAgentTypes>(
        "find_agent_types",
        Action::FindAgentTypes,
        json!({"words": "rust review"}),
        "Searches the types that spawn_agent can start, and gives the best with their descriptions.",
    );
    catalog.entries
}

/// The plain form of a schema that every provider takes: no references, formats or nullable types.
fn schema<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut derived = generator.into_root_schema_for::<T>().to_value();
    let mut properties = derived["properties"].take();
    for property in
        properties.as_object_mut().into_iter().flat_map(|all| all.values_mut()).flat_map(Value::as_object_mut)
    {
        property.remove("format");
        if let Some(kind) = property.get("type").and_then(|kinds| kinds.get(0)).cloned() {
            property.insert("type".into(), kind);
        }
    }
    let required = derived.get("required").cloned().unwrap_or_else(|| json!([]));
    json!({"type": "object", "properties": properties, "required": required})
}

struct Catalog<'a> {
    entries: Vec<Entry>,
    types: Vec<&'a AgentSpec>,
}

impl Catalog<'_> {
    fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.tool.name == name)
    }

    fn add<T: JsonSchema>(&mut self, name: &str, action: Action, example: Value, description: &str) -> &mut Entry {
        let tool = Tool { name: name.into(), description: description.into(), parameters: schema::<T>() };
        self.entries.push_mut(Entry { tool, action, example, permission: Permission::Allow, is_spare: false })
    }

    /// Adds a tool whose argument `which` is one of the types, and whose argument `task` is the child's input.
    fn add_spawner<T: JsonSchema>(&mut self, name: &str, action: Action, [which, task]: [&str; 2], description: &str) {
        let names: Vec<&str> = self.types.iter().map(|spec| spec.name()).collect();
        let line = |spec: &&AgentSpec| {
            format!("\n- {}: {}", spec.name(), head(spec.description().trim(), MAX_TYPE_DESCRIPTION))
        };
        let description = format!("{description} The types are:{}", self.types.iter().map(line).collect::<String>());
        let example = json!({which: names.first(), task: "<what it must do>"});
        let names = json!(names);
        self.add::<T>(name, action, example, &description).tool.parameters["properties"][which]["enum"] = names;
    }

    fn manager(&mut self) {
        self.add_spawner::<args::SpawnAgent>("spawn_agent", Action::SpawnAgent, ["agent", "task"], SPAWN_AGENT);
        self.add::<args::SendInput>(
            "send_input",
            Action::SendInput,
            json!({"id": SOME_ID, "input": "<your message>"}),
            "Sends a follow-up to one of your agents. One that has ended starts again, and a busy one gets it next. \
             Call wait_agent for its answer.",
        );
        self.add::<args::WaitAgent>(
            "wait_agent",
            Action::WaitAgent,
            json!({"ids": [SOME_ID], "mode": "all", "timeout_ms": 30000}),
            "Waits for your agents, and gives their outputs and errors, sorted by how they ended. If the time runs \
             out, the status is \"incomplete\" and they work on: wait again.",
        );
        self.add::<args::Id>(
            "close_agent",
            Action::CloseAgent,
            json!({"id": SOME_ID}),
            "Stops an agent that is running, or closes any other for good. Its last result can still be read.",
        );
        self.add::<args::ListAgents>(
            "list_agents",
            Action::ListAgents,
            json!({}),
            "Lists your agents with their ids, names and statuses. Use it if you have lost an id.",
        );
        self.read_output();
    }

    fn read_output(&mut self) -> &mut Entry {
        self.add::<args::ReadOutput>(
            "read_output",
            Action::ReadOutput,
            json!({"id": SOME_ID, "offset": 0}),
            "Reads the output of an agent that has ended, a part at a time. Use it when a result says that it was cut.",
        )
    }

    /// `own` is the agent's spec, if it has a parent.
    fn actor(&mut self, own: Option<&AgentSpec>) {
        let spawns = !self.types.is_empty();
        if spawns {
            self.add_spawner::<args::Spawn>(
                "spawn",
                Action::Spawn,
                ["agent_name", "input"],
                "Starts a child agent in the background, and gives its id at once. To wait for it, end your reply: \
                 you are woken by a message when it writes to you, finishes or ends a turn.",
            );
            self.add::<args::Status>(
                "status",
                Action::Status,
                json!({"agent_id": SOME_ID}),
                "Shows where one of your children stands, with its last output or error. It does not wait.",
            );
        }
        if spawns || own.is_some() {
            self.add::<args::Send>(
                "send",
                Action::Send,
                json!({"agent_id": SOME_ID, "input": "<your message>"}),
                "Sends a message to one of your children, or to your parent. Any answer comes later, as a message.",
            );
        }
        if let Some(own) = own {
            let entry = self.add::<args::Finish>(
                "finish",
                Action::Finish,
                json!({"result": "<your result>"}),
                "Hands your final result to your parent, and ends you for good. Your children must have ended first.",
            );
            match &own.result_schema {
                // A reference would point at the wrong root once the schema is nested.
                Some(schema) if schema.to_string().contains("\"$ref\"") => {
                    entry.tool.description += &format!(" The result must fit this JSON Schema: {schema}");
                }
                Some(schema) => entry.tool.parameters["properties"]["result"] = schema.clone(),
                None => {}
            }
        }
    }

    fn conversation(&mut self) {
        for spec in self.types.clone() {
            let plain = format!("spawn_{}", spec.name()).replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let plain = head(&plain, MAX_NAME);
            let mut names = std::iter::once(plain.to_owned()).chain((2..).map(|twin: usize| format!("{plain}_{twin}")));
            let name = names.find(|name| !self.has(name)).unwrap_or_default();
            let description = format!(
                "Starts a conversation with a new agent, and gives its id at once. Its replies come to you as \
                 messages; to wait for one, end your reply. This agent: {}",
                head(spec.description().trim(), MAX_TYPE_DESCRIPTION)
            );
            let example = json!({"message": "<what it must do>"});
            self.add::<args::Converse>(&name, Action::Converse(spec.name().into()), example, &description);
        }
        self.add::<args::SendMessageToAgent>(
            "send_message_to_agent",
            Action::SendMessageToAgent,
            json!({"subagentConversationId": SOME_ID, "message": "<your message>"}),
            "Goes on with a conversation that you started. The reply comes to you later, as a message.",
        );
    }

    fn roster(&mut self) {
        self.add_spawner::<args::Delegate>(
            "delegate",
            Action::Delegate,
            ["subagent", "task"],
            "Hands a task to a subagent, waits until it ends, and gives its output or error. Several calls in one \
             reply run side by side.",
        );
    }

    fn envelope(&mut self, bounds: &Envelope) {
        let example = json!({
            "purpose": "Checks one module for unhandled errors",
            "task": "Read src/store.rs and find each call whose error is dropped.",
            "deliverable": "A list of lines, each with its risk",
        });
        let entry = self.add::<args::SpawnSubagent>(
            "spawn_subagent",
            Action::SpawnSubagent,
            example,
            "Creates a subagent from your brief, starts it in the background, and gives its id at once. It sees none \
             of your conversation. Get its result with check_subagent.",
        );
        if !bounds.models.is_empty() {
            entry.tool.parameters["properties"]["model"]["enum"] = json!(bounds.models);
        }
        self.add::<args::CheckSubagent>(
            "check_subagent",
            Action::CheckSubagent,
            json!({"id": SOME_ID, "timeout_ms": 30000}),
            "Shows where a subagent stands, with its output or error once it has ended. It can wait for that.",
        );
        if bounds.allows_messages() {
            self.add::<args::MessageSubagent>(
                "message_subagent",
                Action::MessageSubagent,
                json!({"id": SOME_ID, "message": "<your message>"}),
                "Sends a subagent a correction or a follow-up. One that has ended starts again.",
            );
        }
    }
}
