//! Real commands as children.

use futures_util::TryStreamExt;
use subagents::{Status::*, *};

use crate::rig::*;

async fn shell(script: &str, limits: Limits) -> Rig {
    let specs = [spec("sh").command(["sh", "-c", script]), spec("missing").command(["no-such-program-anywhere"])];
    Rig::of(ProcessRunner::new(), specs, Root::new("test").limits(limits)).await
}

async fn run(script: &str, input: &str) -> Child {
    shell(script, Limits::new()).await.delegate(Spawn::new("sh", input)).await.unwrap()
}

#[tokio::test]
async fn input_reaches_stdin_untouched_whatever_its_size() {
    let input = "$(touch owned); `id` 'é\" \0\n".repeat(100_000);
    assert_eq!(run("cat", &input).await.output(), Some(&*input));
    assert_eq!(run("echo unread", &input).await.output(), Some("unread\n"));
}

#[tokio::test]
async fn a_non_zero_exit_fails_with_the_end_of_stderr() {
    let child = run("echo half; seq 100000 >&2; exit 3", "").await;
    let error = child.error().unwrap();
    assert!(error.starts_with("exit status: 3") && error.ends_with("99999\n100000") && error.len() < 2100);
    assert_eq!((child.output(), child.ending().unwrap().is_truncated()), (Some("half\n"), true));
}

#[tokio::test]
async fn endless_output_fails_at_the_limit() {
    let child = run("yes", "").await;
    assert_eq!((child.status(), child.stop_reason()), (Failed, Some(StopReason::OutputLimit)));
    assert_eq!(child.output().unwrap().len(), 4 << 20);
}

#[tokio::test]
async fn a_missing_command_fails_that_child_only() {
    let rig = shell("cat", Limits::new()).await;
    rig.spawn_all([Spawn::new("missing", ""), Spawn::new("sh", "fine")]).await.unwrap();
    let children = rig.all().await;
    assert_eq!(statuses(&children), [Failed, Completed]);
    says(children[0].error().unwrap(), &["no-such-program-anywhere", "No such file"]);
}

#[tokio::test]
async fn a_background_process_does_not_hold_the_result_up() {
    assert_eq!(run("sleep 1000 & echo done", "").await.output(), Some("done\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_ends_the_whole_group_though_it_ignores_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let pipe = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let rig = shell(r#"trap '' TERM; exec >"$(cat)"; sleep 1000 & sleep 1000"#, Limits::new().grace(ms(50))).await;
    let id = rig.spawn(Spawn::new("sh", pipe.to_str().unwrap())).await.unwrap();
    // The pipe opens once the command runs, and ends once no process of the group is left.
    let pipe = std::fs::File::open(pipe).unwrap();
    rig.cancel(id).await.unwrap();
    assert_eq!(std::io::read_to_string(pipe).unwrap(), "");
    let mut events = rig.observer().events(id, 3.into());
    assert_eq!(events.try_next().await.unwrap().unwrap().event().name(), "stopped");
}

#[tokio::test]
async fn a_spawn_has_its_own_folder_and_variables() {
    let rig = shell(r#"printf '%s' "$PWD $ONE ${HOME-none}""#, Limits::new()).await;
    let child = rig.delegate(Spawn::new("sh", "").cwd("/usr").env("ONE", "1").env_remove("HOME")).await.unwrap();
    assert_eq!(child.output(), Some("/usr 1 none"));
    says(rig.refusal(rig.spawn(Spawn::new("sh", "").env("A=B", ""))).await, &["no `=`"]);
}
