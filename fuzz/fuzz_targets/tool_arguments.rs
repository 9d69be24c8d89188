//! Each line of the input is a tool's name, a space and its arguments, with `$` for a child's id. An agent with all
//! five sets makes these calls. Each result is bounded, and the history stays sound.

#![no_main]

use subagents::{
    ToolSet::{Actor, Conversation, Manager, Roster},
    testing::check_history,
    tools::{ToolCall, Toolbox},
    *,
};

const ROOM: usize = 1024;

async fn make_calls(turn: Turn) -> TurnResult {
    let toolbox = Toolbox::new(turn.session(), [Manager, Actor, Conversation, Roster, ToolSet::Envelope]);
    let child = turn.session().spawn(Spawn::new("echo", "é".repeat(ROOM)).name("first")).await?.to_string();
    for (place, line) in turn.input().lines().take(8).enumerate() {
        let (name, arguments) = line.split_once(' ').unwrap_or((line, ""));
        let result = toolbox.call(ToolCall::new(name, arguments.replace('$', &child)).id(place.to_string())).await;
        assert!(result.to_string().len() <= ROOM, "{result}");
        assert_eq!(result.is_error(), result.value().get("error").is_some() && result.value().get("id").is_none());
    }
    Ok(String::new())
}

async fn run(calls: &str) -> Result<()> {
    let run = async |turn: Turn| match (turn.depth(), turn.message().source()) {
        (1, Source::Task) => make_calls(turn).await,
        _ => Ok(turn.input().to_owned()),
    };
    let echo = AgentSpec::new("echo", "Gives its input back unchanged");
    let caller = AgentSpec::new("caller", "Makes the calls of its input").member(echo).envelope(Envelope::new());
    let builder = Runtime::builder().store(MemoryStore::new()).limits(Limits::new().max_tool_result_bytes(ROOM));
    let runtime = builder.declare(caller).default_runner(run).start().await?;
    let session = runtime.session("fuzz").await?;
    assert_eq!(session.delegate(Spawn::new("caller", calls)).await?.error(), None);
    check_history(&session.observer().history(session.id()).await?).unwrap();
    runtime.shutdown().await
}

libfuzzer_sys::fuzz_target!(|calls: &str| {
    let tokio = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    tokio.block_on(run(calls)).unwrap();
});
