//! `run --detach`, and sends that are run and not only queued.

use std::{io::Write, process::Stdio};

use crate::project::*;

#[test]
fn a_detached_run_goes_on_and_a_send_to_it_is_run() {
    let project = Project::new();
    let ran = project.run("run work block1 block2 --detach --root r");
    assert_eq!((ran.code, ran.out.as_str()), (Some(0), "r\n"), "{ran:?}");
    eventually("both have started", || project.log().len() == 2);
    project.write("go", "");
    project.expect_no_process();
    assert_eq!(project.children("r", "status"), ["completed"; 2]);

    project.run(&format!("send {} more", project.children("r", "id")[0])).exits(0, &[]);
    project.expect_no_process();
    assert_eq!(
        (project.children("r", "status"), project.log().pop()),
        (vec!["completed".into(); 2], Some("more".into()))
    );
    project.run("run nobody x --detach").exits(2, &["nobody"]);
}

#[test]
fn resume_carries_on_after_the_detached_process_is_killed() {
    let project = Project::new();
    project.shell_agent("sh", "on_crash = 'resume'");
    let script = "[ -e log ] || { echo $PPID > log; sleep 600; }; printf finished";
    project.start_with("run sh --detach --root r", &[script]).finish().exits(0, &[]);
    eventually("it has started", || !project.log().is_empty());
    project.sh("kill -9 $(cat log)");
    project.expect_no_process();
    project.run("diagnostics r").exits(0, &["resume"]);
    assert_eq!(project.json("resume r")["completed"][0]["output"], "finished");
}

#[test]
fn send_with_wait_gives_the_answer_whoever_has_the_tree() {
    let project = Project::new();
    let run = project.start("run work first block --root r");
    eventually("the first has ended", || project.log().len() == 2 && project.children("r", "status")[0] == "completed");
    let id = &project.children("r", "id")[0];
    project.run(&format!("send {id} beside --wait")).exits(0, &["did beside"]);
    project.run(&format!("send {id} fail --wait")).exits(1, &["cannot do fail"]);
    project.write("go", "");
    run.finish().exits(1, &["did block"]);
    project.run(&format!("send {id} alone --wait")).exits(0, &["did alone"]);
}

#[test]
fn send_with_wait_gives_the_answer_to_its_own_message() {
    let project = Project::new();
    project.run("run work first --root r").exits(0, &[]);
    let id = &project.children("r", "id")[0];
    let waiting = project.start(&format!("send {id} block --wait"));
    eventually("it is at work", || project.log().len() == 2);
    project.run(&format!("send {id} later")).exits(0, &[]);
    project.write("go", "");
    waiting.finish().exits(0, &["did block"]);
    project.run("send r hello --wait").exits(2, &["has no runner"]);
}

#[test]
fn a_list_that_is_interrupted_is_not_run_in_the_background() {
    let project = Project::new();
    let mut front = Process::of(project.command("run work --each - --detach --root r").stdin(Stdio::piped()));
    let mut list = front.child().stdin.take().unwrap();
    // More than a pipe holds, so somebody is reading when this returns.
    write!(list, "one\n{}", "\n".repeat(200_000)).unwrap();
    // Not SIGINT, which a process inherits as ignored when the tests are run in a shell's background.
    front.signal("TERM");
    front.finish();
    drop(list);
    project.expect_no_process();
    assert_eq!(project.log(), [""; 0]);

    project.sh("printf 'one\ntwo' | subagents run work --each - --detach --root r");
    project.expect_no_process();
    assert_eq!(project.children("r", "status"), ["completed"; 2]);
}
