//! Which tools an agent sees, and what it is told of them.

use std::collections::BTreeSet;

use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{arguments as args, tool::Tool};
use crate::{AgentSpec, Envelope, Isolation, Limit, Permission, Session, ToolSet, text::head};

/// Model providers refuse a longer name. Three more bytes are kept for a number that tells equal names apart.
const MAX_NAME: usize = 61;
const MAX_TYPE_DESCRIPTION: usize = 1000;
const SPAWN_AGENT: &str = "Starts an agent on a task in the background, and gives its id at once. Start all that can work \
    side by side, then call wait_agent for their results.";
const SOME_ID: &str = "<the agent's id>";

#[derive(Clone, Debug)]
pub(super) enum ToolAction {
    SpawnAgent,
    SendInput,
    WaitAgent,
    CloseAgent,
    ListAgents,
    ReadOutput,
    ReadDiff,
    #[cfg(all(feature = "backlog", feature = "mcp"))]
    MergeAgents,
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
pub(super) struct CatalogEntry {
    pub tool: Tool,
    pub action: ToolAction,
    /// The arguments of a right call.
    pub example: Value,
    pub permission: Permission,
    /// Whether the tool is in none of the agent's sets. Such a tool is offered only once it is needed.
    pub is_spare: bool,
}

/// The types that the session's agent may spawn.
pub(super) fn spawnable_types(session: &Session) -> Vec<&AgentSpec> {
    match own_spec(session).filter(|spec| !spec.roster.is_empty()) {
        Some(spec) => spec.roster().collect(),
        None => session.registered_types().collect(),
    }
}

/// The spec of the agent whose turn holds this session. A host has none.
fn own_spec(session: &Session) -> Option<&AgentSpec> {
    session.turn()?.request.profile.spec().map(|spec| &**spec)
}

/// The tools of these sets that the session's agent can use.
pub(super) fn entries(session: &Session, sets: &BTreeSet<ToolSet>) -> Vec<CatalogEntry> {
    let depth = session.turn().map_or(0, |turn| turn.request.profile.depth);
    let may_go_deeper = (depth as u64) < session.limit(Limit::MaxDepth);
    let types = if may_go_deeper { spawnable_types(session) } else { Vec::new() };
    let can_spawn = !types.is_empty();
    let mut catalog = Catalog { entries: Vec::new(), types };
    for set in sets {
        match set {
            ToolSet::Manager if can_spawn => catalog.add_manager_set(),
            ToolSet::Actor => {
                let spec_as_child = if depth > 0 { own_spec(session) } else { None };
                catalog.add_actor_set(spec_as_child);
            }
            ToolSet::Roster if can_spawn => catalog.add_roster_set(),
            ToolSet::Envelope if may_go_deeper => {
                if let Some(envelope) = own_spec(session).and_then(|spec| spec.envelope.as_ref())
                    && depth < envelope.depth_limit()
                {
                    catalog.add_envelope_set(envelope);
                }
            }
            _ => {}
        }
    }
    if may_go_deeper && !sets.is_empty() && !catalog.has("read_output") {
        catalog.add_read_output().is_spare = true;
    }
    // This set comes last, since its names are made from the types' names and must avoid all the others.
    if can_spawn && sets.contains(&ToolSet::Conversation) {
        catalog.add_conversation_set();
    }
    permitted(catalog.entries, session)
}

/// Gives each entry the agent's permission for it, and leaves out those that the agent could never call.
fn permitted(mut entries: Vec<CatalogEntry>, session: &Session) -> Vec<CatalogEntry> {
    let Some(turn) = session.turn() else { return entries };
    let profile = &turn.request.profile;
    for entry in &mut entries {
        entry.permission = profile.access.ruling(&entry.tool.name);
    }
    let strictest_usable = if profile.may_ask() { Permission::Ask } else { Permission::Allow };
    entries.retain(|entry| entry.permission <= strictest_usable);
    entries
}

/// The `manager` set for an MCP host. Such a host keeps every tool's text in its context, so a long list of types is
/// replaced by a tool that searches them.
#[cfg(feature = "mcp")]
pub(super) fn entries_for_host(session: &Session) -> Vec<CatalogEntry> {
    const LONGEST_LIST: usize = 6000;
    const LONGEST_NAMES: usize = 1500;
    let mut catalog =
        Catalog { entries: entries(session, &[ToolSet::Manager].into()), types: spawnable_types(session) };
    let is_long = |entry: &&mut CatalogEntry| {
        matches!(entry.action, ToolAction::SpawnAgent) && entry.tool.description.len() > LONGEST_LIST
    };
    let Some(CatalogEntry { tool, .. }) = catalog.entries.iter_mut().find(is_long) else { return catalog.entries };

    let names = catalog.types.iter().map(|spec| spec.name()).collect::<Vec<&str>>().join(", ");
    let first_names = if names.len() > LONGEST_NAMES {
        head(&names, LONGEST_NAMES).rsplit_once(", ").map_or("", |(whole_names, _cut_name)| whole_names)
    } else {
        &names
    };
    let count = catalog.types.len();
    tool.description =
        format!("{SPAWN_AGENT} There are {count} types; choose one with find_agent_types. Among them: {first_names}");
    if let Some(agent) = tool.parameters["properties"]["agent"].as_object_mut() {
        agent.remove("enum");
    }
    catalog.add::<args::FindAgentTypes>(
        "find_agent_types",
        ToolAction::FindAgentTypes,
        json!({"words": "rust review"}),
        "Searches the types that spawn_agent can start, and gives the best with their descriptions.",
    );
    catalog.entries
}

/// The tool that merges, if any type has a workspace.
#[cfg(all(feature = "backlog", feature = "mcp"))]
pub(super) fn entries_for_merging(session: &Session) -> Vec<CatalogEntry> {
    let mut catalog = Catalog { entries: Vec::new(), types: spawnable_types(session) };
    if catalog.has_workspaces() {
        catalog.add::<args::MergeAgents>(
            "merge_agents",
            ToolAction::MergeAgents,
            json!({"ids": [SOME_ID], "timeout_ms": 30000}),
            "Merges your agents' work into the user's branch, one commit each, as each completes. The branch moves only \
             to a commit that has passed the check. Conflicts go back to their agents, and merged agents are closed. If \
             the time runs out, the status is \"incomplete\" and the merge goes on: make the same call again.",
        );
    }
    permitted(catalog.entries, session)
}

/// The plain form of a schema that every provider takes: no references, formats or nullable types.
fn schema<T: JsonSchema>() -> Value {
    let generator = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut derived = generator.into_root_schema_for::<T>().to_value();
    let mut properties = derived["properties"].take();
    if let Some(properties) = properties.as_object_mut() {
        for property in properties.values_mut().filter_map(Value::as_object_mut) {
            property.remove("format");
            // The type of an optional argument is a list, such as `["string", "null"]`.
            if let Some(kind) = property.get("type").and_then(|kinds| kinds.get(0)).cloned() {
                property.insert("type".into(), kind);
            }
        }
    }
    let required = derived.get("required").cloned().unwrap_or_else(|| json!([]));
    json!({"type": "object", "properties": properties, "required": required})
}

/// What a tool that spawns calls its two main arguments.
struct SpawnArguments {
    agent_type: &'static str,
    task: &'static str,
}

/// The tools of one agent, while they are being gathered.
struct Catalog<'a> {
    entries: Vec<CatalogEntry>,
    types: Vec<&'a AgentSpec>,
}

impl Catalog<'_> {
    fn has(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.tool.name == name)
    }

    fn add<T: JsonSchema>(
        &mut self,
        name: &str,
        action: ToolAction,
        example: Value,
        description: &str,
    ) -> &mut CatalogEntry {
        let tool = Tool { name: name.into(), description: description.into(), parameters: schema::<T>() };
        self.entries.push_mut(CatalogEntry { tool, action, example, permission: Permission::Allow, is_spare: false })
    }

    /// Adds a tool that spawns. Its description and its schema list the types.
    fn add_spawner<T: JsonSchema>(
        &mut self,
        name: &str,
        action: ToolAction,
        arguments: SpawnArguments,
        description: &str,
    ) {
        let SpawnArguments { agent_type, task } = arguments;
        let mut description = format!("{description} The types are:");
        for spec in &self.types {
            description += &format!("\n- {}: {}", spec.name(), head(spec.description().trim(), MAX_TYPE_DESCRIPTION));
        }
        let type_names: Vec<&str> = self.types.iter().map(|spec| spec.name()).collect();
        let example = json!({agent_type: type_names.first(), task: "<what it must do>"});
        let entry = self.add::<T>(name, action, example, &description);
        entry.tool.parameters["properties"][agent_type]["enum"] = json!(type_names);
    }

    /// Returns `name`, with a number after it if another tool has that name.
    fn unused_name(&self, name: &str) -> String {
        let mut candidate = name.to_owned();
        let mut number: usize = 1;
        while self.has(&candidate) {
            number += 1;
            candidate = format!("{name}_{number}");
        }
        candidate
    }

    fn add_manager_set(&mut self) {
        self.add_spawner::<args::SpawnAgent>(
            "spawn_agent",
            ToolAction::SpawnAgent,
            SpawnArguments { agent_type: "agent", task: "task" },
            SPAWN_AGENT,
        );
        let has_workspaces = self.has_workspaces();
        if !has_workspaces
            && let Some(spawner) = self.entries.last_mut()
            && let Some(arguments) = spawner.tool.parameters["properties"].as_object_mut()
        {
            arguments.shift_remove("base");
        }
        self.add::<args::SendInput>(
            "send_input",
            ToolAction::SendInput,
            json!({"id": SOME_ID, "input": "<your message>"}),
            "Sends a follow-up to one of your agents. One that has ended starts again, and a busy one gets it next. \
             Call wait_agent for its answer.",
        );
        self.add::<args::WaitAgent>(
            "wait_agent",
            ToolAction::WaitAgent,
            json!({"ids": [SOME_ID], "mode": "all", "timeout_ms": 30000}),
            "Waits for your agents, and gives their outputs and errors, sorted by how they ended. If the time runs \
             out, the status is \"incomplete\" and they work on: wait again.",
        );
        self.add::<args::Id>(
            "close_agent",
            ToolAction::CloseAgent,
            json!({"id": SOME_ID}),
            "Stops an agent that is running, or closes any other for good. Its last result can still be read.",
        );
        self.add::<args::ListAgents>(
            "list_agents",
            ToolAction::ListAgents,
            json!({}),
            "Lists your agents with their ids, names and statuses. Use it if you have lost an id.",
        );
        self.add_read_output();
        if has_workspaces {
            self.add::<args::ReadDiff>(
                "read_diff",
                ToolAction::ReadDiff,
                json!({"id": SOME_ID, "offset": 0}),
                "Reads the change that an agent has made in its workspace, as a patch, a part at a time.",
            );
        }
    }

    fn has_workspaces(&self) -> bool {
        self.types.iter().any(|spec| spec.get_isolation() == Isolation::Worktree)
    }

    fn add_read_output(&mut self) -> &mut CatalogEntry {
        self.add::<args::ReadOutput>(
            "read_output",
            ToolAction::ReadOutput,
            json!({"id": SOME_ID, "offset": 0}),
            "Reads the output of an agent that has ended, a part at a time. Use it when a result says that it was cut.",
        )
    }

    /// `spec_as_child` is the agent's own spec if the agent has a parent, and `None` for a root.
    fn add_actor_set(&mut self, spec_as_child: Option<&AgentSpec>) {
        let can_spawn = !self.types.is_empty();
        if can_spawn {
            self.add_spawner::<args::SpawnChild>(
                "spawn",
                ToolAction::Spawn,
                SpawnArguments { agent_type: "agent_name", task: "input" },
                "Starts a child agent in the background, and gives its id at once. To wait for it, end your reply: \
                 you are woken by a message when it writes to you, finishes or ends a turn.",
            );
            self.add::<args::ChildStatus>(
                "status",
                ToolAction::Status,
                json!({"agent_id": SOME_ID}),
                "Shows where one of your children stands, with its last output or error. It does not wait.",
            );
        }
        if can_spawn || spec_as_child.is_some() {
            self.add::<args::SendMessage>(
                "send",
                ToolAction::Send,
                json!({"agent_id": SOME_ID, "input": "<your message>"}),
                "Sends a message to one of your children, or to your parent. Any answer comes later, as a message.",
            );
        }
        if let Some(spec) = spec_as_child {
            let entry = self.add::<args::Finish>(
                "finish",
                ToolAction::Finish,
                json!({"result": "<your result>"}),
                "Hands your final result to your parent, and ends you for good. Your children must have ended first.",
            );
            match &spec.result_schema {
                // A reference would point at the wrong root once the schema is nested.
                Some(schema) if schema.to_string().contains("\"$ref\"") => {
                    entry.tool.description += &format!(" The result must fit this JSON Schema: {schema}");
                }
                Some(schema) => entry.tool.parameters["properties"]["result"] = schema.clone(),
                None => {}
            }
        }
    }

    fn add_conversation_set(&mut self) {
        for spec in self.types.clone() {
            let plain = format!("spawn_{}", spec.name()).replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let name = self.unused_name(head(&plain, MAX_NAME));
            let description = format!(
                "Starts a conversation with a new agent, and gives its id at once. Its replies come to you as \
                 messages; to wait for one, end your reply. This agent: {}",
                head(spec.description().trim(), MAX_TYPE_DESCRIPTION)
            );
            let example = json!({"message": "<what it must do>"});
            self.add::<args::Converse>(&name, ToolAction::Converse(spec.name().into()), example, &description);
        }
        self.add::<args::SendMessageToAgent>(
            "send_message_to_agent",
            ToolAction::SendMessageToAgent,
            json!({"subagentConversationId": SOME_ID, "message": "<your message>"}),
            "Goes on with a conversation that you started. The reply comes to you later, as a message.",
        );
    }

    fn add_roster_set(&mut self) {
        self.add_spawner::<args::Delegate>(
            "delegate",
            ToolAction::Delegate,
            SpawnArguments { agent_type: "subagent", task: "task" },
            "Hands a task to a subagent, waits until it ends, and gives its output or error. Several calls in one \
             reply run side by side.",
        );
    }

    fn add_envelope_set(&mut self, bounds: &Envelope) {
        let example = json!({
            "purpose": "Checks one module for unhandled errors",
            "task": "Read src/store.rs and find each call whose error is dropped.",
            "deliverable": "A list of lines, each with its risk",
        });
        let entry = self.add::<args::SpawnSubagent>(
            "spawn_subagent",
            ToolAction::SpawnSubagent,
            example,
            "Creates a subagent from your brief, starts it in the background, and gives its id at once. It sees none \
             of your conversation. Get its result with check_subagent.",
        );
        if !bounds.models.is_empty() {
            entry.tool.parameters["properties"]["model"]["enum"] = json!(bounds.models);
        }
        self.add::<args::CheckSubagent>(
            "check_subagent",
            ToolAction::CheckSubagent,
            json!({"id": SOME_ID, "timeout_ms": 30000}),
            "Shows where a subagent stands, with its output or error once it has ended. It can wait for that.",
        );
        if bounds.allows_messages() {
            self.add::<args::MessageSubagent>(
                "message_subagent",
                ToolAction::MessageSubagent,
                json!({"id": SOME_ID, "message": "<your message>"}),
                "Sends a subagent a correction or a follow-up. One that has ended starts again.",
            );
        }
    }
}
