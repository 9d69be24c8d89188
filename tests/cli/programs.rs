//! Commands that lose nothing and leave nothing.

use crate::project::*;

fn project(keys: &str) -> Project {
    let project = Project::new();
    project.shell_agent("sh", keys);
    project
}

/// Starts three processes that have left the group in different ways, and then writes `log`.
const ESCAPE: &str =
    "setsid sleep 1000 & (setsid sleep 1000 &); setsid sh -c 'trap \"\" TERM; echo out > log; sleep 1000' & wait";

#[test]
fn output_that_passes_through_tee_is_whole() {
    let project = project("");
    project.write("agents/tee.toml", "description = 'Logs its result as it prints it'\ncommand = ['bash', '-c', 'exec > >(tee -a log); echo result']");
    project.write("list", "x\n".repeat(300));
    let outcome = project.json("run tee --each list");
    assert_eq!(
        outcome["completed"].as_array().unwrap().iter().filter(|child| child["output"] == "result\n").count(),
        300
    );
}

#[test]
fn a_helper_that_holds_stdout_delays_only_a_moment_and_is_let_be() {
    let project = project("");
    let helper = "setsid sh -c 'echo $$ > pid; until [ -e go ]; do sleep 0.2; done; echo alive > log' & echo done";
    let outcome = project.start_with("run sh --json --timeout 20s", &[helper]).finish().json();
    assert_eq!(outcome["completed"][0]["output"], "done\n");
    project.write("go", "");
    eventually("the helper goes on", || project.log() == ["alive"]);
}

#[test]
fn a_deadline_keeps_the_output_so_far_and_leaves_no_process() {
    for trap in ["", "trap '' TERM; "] {
        let project = project("");
        let outcome =
            project.start_with("run sh --json --timeout 1s", &[&format!("{trap}echo half; {ESCAPE}")]).finish().json();
        let child = &outcome["timed_out"][0];
        assert_eq!((&child["output"], &child["truncated"]), (&"half\n".into(), &true.into()), "{outcome}");
        project.expect_no_process();
    }
}

#[test]
fn nothing_outlives_the_hosts_death() {
    let project = project("");
    let run = project.start_with("run sh", &[ESCAPE]);
    eventually("they have left the group", || project.log() == ["out"]);
    drop(run);
    project.expect_no_process();
}

#[test]
fn a_prompt_on_the_terminal_fails_at_once() {
    let project = project("");
    project.write("list", "read x < /dev/tty");
    let on_a_terminal = Process::of(project.program("script").args([
        "-qec",
        "subagents run sh --each list --timeout 20s",
        "/dev/null",
    ]));
    on_a_terminal.finish().exits(1, &["1 failed", "/dev/tty"]);
}

#[test]
fn a_shortage_of_descriptors_makes_turns_wait() {
    let project = project("");
    project.write("list", "sleep 0.2\n".repeat(400));
    let printed = project.sh("ulimit -n 400; subagents run sh --each list --max-running 250 | tail -1");
    assert!(printed.starts_with("400 completed"), "{printed}");
    assert!(
        project
            .sh("ulimit -Sn 100; subagents run sh 'ulimit -Sn' --json")
            .contains(&format!("\"{}", project.sh("ulimit -Hn").parse().unwrap_or(u64::MAX).min(65_536)))
    );
}

#[test]
fn a_command_has_its_folder_its_variables_and_its_ids() {
    let project = project("cwd = 'agents'\nenv = { MODE = 'fast', COPY = 'is ${OUTER}', OUTER = false }");
    let mut run = project.command("run sh --json");
    let outcome = Process::of(
        run.arg("echo ${PWD##*/} $MODE $COPY ${OUTER-gone} $SUBAGENTS_TURN_ID $SUBAGENTS_AGENT_ID").env("OUTER", "x"),
    )
    .finish()
    .json();
    let child = &outcome["completed"][0];
    assert_eq!(child["output"], format!("agents fast is x gone 1 {}\n", child["id"].as_str().unwrap()));
    project.shell_agent("lost", "cwd = 'nowhere'\nmodel = 'opus'\ninstructions = 'Be brief.'");
    project
        .run("run lost x --json")
        .exits(1, &["nowhere does not exist", "not given its model", "not given its instructions"]);
}

#[test]
fn a_secret_on_stderr_never_reaches_the_store() {
    let project = project("");
    let mut run = project.command("run sh --json");
    // The key lies across the point at which stderr is cut.
    run.arg("echo $API_KEY$DATABASE >&2; printf %1960s . >&2; echo $API_KEY >&2; exit 1");
    let ran = Process::of(run.env("API_KEY", "sk-0123456789-end").env("DATABASE", "db://me:hunter22@h")).finish();
    ran.exits(1, &[".[secret]", "me:[secret]@h"]);
    assert_eq!(project.sh("cat subagents.db* | grep -ac -e 789-end -e hunter22 || true"), "0");
}

#[test]
fn a_command_with_a_roster_spawns_in_its_own_tree_and_only_during_its_turn() {
    let project = project("");
    project.shell_agent("lead", "subagents = ['sh']\non_crash = 'resume'");
    let script = "echo $SUBAGENTS_SOCKET > socket; subagents run work x; subagents run sh 'echo a >> log; echo ${SUBAGENTS_SOCKET-none}' --json
                  until [ -e go ]; do touch waits; sleep 0.05; done";
    let run = project.start_with("run lead --root r --max-running 1", &[script]);
    eventually("its child has ended", || project.path("waits").exists());
    drop(run);
    project.write("go", "");
    project.run("resume r").exits(0, &[r#""output":"none\n""#]);

    let below = &project.json("tree r")["children"][0]["children"];
    assert_eq!(
        (below.as_array().unwrap().len(), project.log().len(), project.json("tree").as_array().unwrap().len()),
        (1, 1, 1)
    );
    Process::of(project.command("run sh true").env("SUBAGENTS_SOCKET", project.sh("cat socket")))
        .finish()
        .exits(2, &["turn has ended"]);
}

/// Once it is told to, it starts a helper that has no parent, no variable, and a session of its own.
const HIDE: &str = "touch waits; until [ -e go ]; do sleep 0.02; done
    (setsid env -i sh -c 'trap \"\" TERM; echo hidden > log; sleep 1000' >/dev/null 2>&1 &); sleep 1000";

fn start_hiding(project: &Project) -> Process {
    let run = project.start_with("run sh --root r", &[HIDE]);
    eventually("the command runs", || project.path("waits").exists());
    project.write("go", "");
    eventually("its helper has hidden", || project.log() == ["hidden"]);
    run
}

#[test]
fn a_hidden_helper_dies_with_a_cancel() {
    let project = project("");
    let run = start_hiding(&project);
    project.run("cancel r");
    run.finish().exits(1, &["1 cancelled"]);
    project.expect_no_process();
}

#[test]
fn a_hidden_helper_dies_with_the_host() {
    let project = project("");
    drop(start_hiding(&project));
    project.expect_no_process();
}

#[test]
fn a_coding_agents_hidden_helper_dies_with_its_turn() {
    let project = project("");
    project.sh("mkdir sessions");
    crate::coding_agents::add(&project, "coder", "junk", "");
    let helper = "(setsid env -i sh -c 'echo hidden > log; sleep 1000' </dev/null >/dev/null 2>&1 &)";
    let task = format!("sh {helper}; until [ -s log ]; do sleep 0.02; done ;; say done");
    project.start_with("run coder --approve all", &[&task]).finish().exits(0, &["1 completed"]);
    assert_eq!(project.log(), ["hidden"]);
    project.expect_no_process();
}

#[test]
fn a_timeout_has_the_end_of_stderr_without_its_secrets() {
    // The second is killed after its grace period, so its runner never returns.
    for trap in ["", "trap '' TERM; "] {
        let project = project("");
        let mut run = project.command("run sh --json --timeout 1s");
        run.arg(format!("{trap}echo half; seq 3000 >&2; echo waiting for $API_KEY >&2; sleep 1000"));
        let outcome = Process::of(run.env("API_KEY", "sk-0123456789-end")).finish().json();
        let child = &outcome["timed_out"][0];
        let error = child["error"].as_str().unwrap();
        assert!(error.contains("deadline") && error.ends_with("3000\nwaiting for [secret]"), "{error}");
        assert!(error.len() < 2200);
        assert_eq!(child["output"], "half\n");
    }
}

#[test]
fn a_childs_forwarded_reply_does_not_run_the_command_again_and_a_follow_up_does() {
    let project = project("replies = 'forward'");
    project.shell_agent("lead", "subagents = ['sh']");
    let script = "echo first >> log; until [ -e go ]; do sleep 0.02; done
                  subagents run sh 'echo echo reply \\>\\> log' >/dev/null; echo mine";
    let run = project.start_with("run lead --root r --json", &[script]);
    eventually("it runs", || project.log() == ["first"]);
    let id = project.children("r", "id").remove(0);
    project.start_with("send", &[&id, "echo follow-up >> log; echo later"]).finish().exits(0, &[]);
    project.write("go", "");

    run.finish().exits(0, &[]);
    assert_eq!(project.log(), ["first", "follow-up"]);
    let events = project.run(&format!("events {id} --json")).out;
    assert!(events.contains(r#""output":"mine\n""#) && events.contains(r#""output":"later\n""#), "{events}");
}

#[test]
fn commands_that_end_while_the_host_is_paused_past_their_deadline_complete() {
    let project = project("");
    let mut scripts = vec!["echo up >> log; sleep 1000".to_owned()];
    for n in 0..5 {
        scripts.push(format!("echo up >> log; until [ -e go ]; do sleep 0.02; done; echo {n}; echo done >> log"));
    }
    let mut run = Process::of(project.command("run sh --json --timeout 4s").args(scripts));
    eventually("all have started", || project.log().len() == 6);
    run.pause();
    project.write("go", "");
    // The deadlines began before the pause, so this takes it past them.
    std::thread::sleep(std::time::Duration::from_millis(4200));
    eventually("five have ended", || project.log().len() == 11);
    run.signal("CONT");

    let counts = &run.finish().json()["counts"];
    assert_eq!((&counts["completed"], &counts["timed_out"]), (&5.into(), &1.into()), "{counts}");
}
