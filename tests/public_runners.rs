//! The built-in runners' source, compiled outside the crate. So anybody's runner can do all that they do.

#![allow(dead_code, unused_imports, reason = "only a part is called")]

#[path = "../src/program/mod.rs"]
mod program;
#[path = "../src/runner/mod.rs"]
mod runner;
/// The masker, for a server that is started before any turn. It uses nothing of the crate.
#[path = "../src/secrets.rs"]
mod secrets;
/// Only its helpers for strings are used.
#[path = "../src/text.rs"]
mod text;

use subagents::*;

#[tokio::test]
async fn a_copy_of_a_built_in_runner_works() {
    let spec = AgentSpec::new("cat", "Gives its input back unchanged").command(["cat"]);
    let builder = Runtime::builder().store(MemoryStore::new()).default_runner(runner::ModelRunner::new().unwrap());
    let runtime = builder.agent(spec, runner::ProcessRunner::new()).start().await.unwrap();
    let child = runtime.session("test").await.unwrap().delegate(Spawn::new("cat", "hello")).await.unwrap();
    assert_eq!(child.output(), Some("hello"));
}
