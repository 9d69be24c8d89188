//! What grows with a long wait or a long conversation: open asks, and a coding agent's follow-ups.

use std::io::BufRead;

use serde_json::{Value, json};
use subagents::{AcpRunner, OnCrash, Spawn, SqliteStore, Turn, Wait};

use crate::{
    Fallible,
    rig::{builder, cpu_seconds, median, scratch, spec},
};

/// The CPU to open this many asks at once, list them, answer each, and see all their turns end.
pub async fn asks(count: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let asker = async |turn: Turn| {
        turn.approve("publish", &turn.input()).await?;
        Ok(String::new())
    };
    let asks = spec("asker").escalate().on_crash(OnCrash::Resume);
    let runtime = builder(SqliteStore::open(path)?).agent(asks, asker).start().await?;
    let session = runtime.session("bench").await?;

    let before = cpu_seconds();
    session.spawn_all((0..count).map(|n| Spawn::new("asker", n.to_string()))).await?;
    let answer_all = async {
        let mut open = Vec::new();
        while open.len() < count {
            tokio::time::sleep(std::time::Duration::from_millis(500)).await;
            open = session.asks().await?;
        }
        for (id, _) in open {
            session.answer(id, true.into()).await?;
        }
        Ok(())
    };
    let (outcome, ()) = tokio::try_join!(session.wait_outcome(Wait::all().forever()), answer_all)?;
    outcome.into_result()?;
    Ok(json!({"cpu": cpu_seconds() - before}))
}

/// This process's CPU for a coding agent's follow-up, around the 40th and before the last.
pub async fn follow_ups(count: usize) -> Fallible<Value> {
    let (_folder, path) = scratch()?;
    let program = std::env::current_exe()?.to_string_lossy().into_owned();
    let coder = spec("coder").acp([&program, "--measure", "coding-agent", "0"]);
    let runtime = builder(SqliteStore::open(path)?).agent(coder, AcpRunner::new()).start().await?;
    let session = runtime.session("bench").await?;
    let id = session.delegate(Spawn::new("coder", "Begin.")).await?.id();
    let mut cpu = Vec::new();
    for _ in 0..count {
        let before = cpu_seconds();
        session.send_input(id, "Go on. ".repeat(100)).await?;
        session.wait_outcome(Wait::all().ids([id]).forever()).await?.into_result()?;
        cpu.push(cpu_seconds() - before);
    }
    Ok(json!({"early": median(cpu[30..50].to_vec()), "late": median(cpu[count - 20..].to_vec())}))
}

/// Speaks the protocol on stdin and stdout. It answers each prompt with five calls and 2 kB of text.
pub fn be_a_coding_agent() -> Fallible<Value> {
    let update = |update: Value| {
        println!(
            "{}",
            json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": update}})
        );
    };
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        if request["method"] == "session/prompt" {
            for call in 0..5 {
                update(
                    json!({"sessionUpdate": "tool_call", "toolCallId": call.to_string(), "title": "Read", "status": "completed"}),
                );
            }
            update(
                json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "word ".repeat(400)}}),
            );
        }
        let result = json!({"protocolVersion": 1, "agentCapabilities": {"loadSession": true}, "sessionId": "s", "stopReason": "end_turn"});
        println!("{}", json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }
    Ok(Value::Null)
}
