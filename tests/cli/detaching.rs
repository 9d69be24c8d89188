//! `run --detach`, and sends that are run and not only queued.

use std::{io::Write, process::Stdio};

use crate::sandbox::*;

#[test]
fn a_detached_run_goes_on_and_a_send_to_it_is_run() {
    let sandbox = Sandbox::new();
    let ran = sandbox.run("run work block1 block2 --detach --root r");
    assert_eq!((ran.code, ran.out.as_str()), (Some(0), "r\n"), "{ran:?}");
    eventually("both have started", || sandbox.log().len() == 2);
    sandbox.write("go", "");
    sandbox.expect_no_process();
    assert_eq!(sandbox.children("r", "status"), ["completed"; 2]);

    sandbox.run(&format!("send {} more", sandbox.children("r", "id")[0])).exits(0, &[]);
    sandbox.expect_no_process();
    assert_eq!(
        (sandbox.children("r", "status"), sandbox.log().pop()),
        (vec!["completed".into(); 2], Some("more".into()))
    );
    sandbox.run("run nobody x --detach").exits(2, &["nobody"]);
}

#[test]
fn resume_carries_on_after_the_detached_process_is_killed() {
    let sandbox = Sandbox::new();
    sandbox.shell_agent("sh", "on_crash = 'resume'");
    let script = "[ -e log ] || { echo $PPID > log; sleep 600; }; printf finished";
    sandbox.start_with("run sh --detach --root r", &[script]).finish().exits(0, &[]);
    eventually("it has started", || !sandbox.log().is_empty());
    sandbox.sh("kill -9 $(cat log)");
    sandbox.expect_no_process();
    sandbox.run("diagnostics r").exits(0, &["resume"]);
    assert_eq!(sandbox.json("resume r")["completed"][0]["output"], "finished");
}

#[test]
fn send_with_wait_gives_the_answer_whoever_has_the_tree() {
    let sandbox = Sandbox::new();
    let run = sandbox.start("run work first block --root r");
    eventually("the first has ended", || sandbox.log().len() == 2 && sandbox.children("r", "status")[0] == "completed");
    let id = &sandbox.children("r", "id")[0];
    sandbox.run(&format!("send {id} beside --wait")).exits(0, &["did beside"]);
    sandbox.run(&format!("send {id} fail --wait")).exits(1, &["cannot do fail"]);
    sandbox.write("go", "");
    run.finish().exits(1, &["did block"]);
    sandbox.run(&format!("send {id} alone --wait")).exits(0, &["did alone"]);
}

#[test]
fn send_with_wait_gives_the_answer_to_its_own_message() {
    let sandbox = Sandbox::new();
    sandbox.run("run work first --root r").exits(0, &[]);
    let id = &sandbox.children("r", "id")[0];
    let waiting = sandbox.start(&format!("send {id} block --wait"));
    eventually("it is at work", || sandbox.log().len() == 2);
    sandbox.run(&format!("send {id} later")).exits(0, &[]);
    sandbox.write("go", "");
    waiting.finish().exits(0, &["did block"]);
    sandbox.run("send r hello --wait").exits(2, &["has no runner"]);
}

#[test]
fn a_list_that_is_interrupted_is_not_run_in_the_background() {
    let sandbox = Sandbox::new();
    let mut front = Process::of(sandbox.command("run work --each - --detach --root r").stdin(Stdio::piped()));
    let mut list = front.child().stdin.take().unwrap();
    // More than a pipe holds, so somebody is reading when this returns.
    write!(list, "one\n{}", "\n".repeat(200_000)).unwrap();
    // Not SIGINT, which a process inherits as ignored when the tests are run in a shell's background.
    front.signal("TERM");
    front.finish();
    drop(list);
    sandbox.expect_no_process();
    assert_eq!(sandbox.log(), [""; 0]);

    sandbox.sh("printf 'one\ntwo' | subagents run work --each - --detach --root r");
    sandbox.expect_no_process();
    assert_eq!(sandbox.children("r", "status"), ["completed"; 2]);
}
