//! The same in Rust, with runners that are closures.

use std::num::NonZeroUsize;

use subagents::{
    AgentSpec, MemoryStore, Runtime, Source, Turn,
    backlog::{Backlog, Merge, Plan, Task, TaskList, TaskState},
    testing::check_history,
};

use super::*;

/// A process reads the place of its workspaces from its environment, so the test runs itself again with one.
#[tokio::test(flavor = "multi_thread")]
async fn attempts_are_dealt_out_over_specs_checked_and_merged() {
    if std::env::var_os("IS_INNER_TEST").is_none() {
        let project = project();
        let mut again = project.program(std::env::current_exe().unwrap().to_str().unwrap());
        again.args(["--exact", "backlog::in_rust::attempts_are_dealt_out_over_specs_checked_and_merged"]);
        Process::of(again.env("IS_INNER_TEST", "1")).finish().exits(0, &["1 passed"]);
        assert_eq!(titles(&project), ["Write a", "Write b"]);
        assert_eq!(project.sh("cat a b"), "short\nshort");
        return;
    }

    let runner = async |turn: Turn| {
        let file = turn.dir().join(turn.task().trim_start_matches("Write "));
        let was_sent_back = turn.message().source() == Source::Check;
        std::fs::write(file, if was_sent_back { turn.spec().get_instructions() } else { "draft" })?;
        Ok(String::new())
    };
    let builder = Runtime::builder().store(MemoryStore::new()).runner("writer", runner);
    let runtime = Backlog::register(builder).start().await.unwrap();
    let session = runtime.session("r").await.unwrap();
    let backlog = Backlog::new(&session);

    let writer = AgentSpec::new("writer", "Writes one file").check("! grep -r draft --exclude-dir=.git .");
    let plan = Plan::new(writer.clone().instructions("rather\nlong\n")).agent(writer.instructions("short\n"));
    let tasks = TaskList::new([Task::new("b", "Write b").after("a"), Task::new("a", "Write a")]).unwrap();
    let added = backlog.add(&tasks, &plan.best_of(NonZeroUsize::new(2).unwrap())).await.unwrap();
    let outcome = backlog.merge(&Merge::all()).await.unwrap();
    assert_eq!(
        outcome.merged.iter().map(|task| task.id).collect::<Vec<_>>(),
        [added.ids[1], added.ids[3]],
        "{outcome:?}"
    );
    assert!(
        outcome.merged.iter().all(|task| task.state == TaskState::Merged && task.check.as_ref().unwrap().attempts == 2)
    );
    runtime.idle().await;
    check_history(&runtime.observer().history(session.id()).await.unwrap()).unwrap();
}
