//! The set-up and the check, on each kind of runner.

use super::*;
use crate::{coding_agents, model_server::*};

fn shell_sandbox() -> Project {
    let project = project();
    project.shell_agent("sh", &format!("on_crash = 'resume'\nenv = {{ LOG = {} }}", json!(project.path("log"))));
    project
}

fn only_child(ran: Ran) -> Value {
    let outcome = ran.json();
    ["completed", "failed", "timed_out", "cancelled"].iter().find_map(|bucket| outcome[bucket].get(0)).unwrap().clone()
}

fn run_sh(project: &Project, arguments: &[&str]) -> Value {
    only_child(project.start_with("run sh --root r --worktree --json", arguments).finish())
}

fn changed(project: &Project, child: &Value) -> String {
    project.sh(&format!("git diff --name-only main {} | xargs", child["workspace"]["branch"]))
}

#[test]
fn a_check_runs_on_the_saved_work_and_nothing_that_it_does_becomes_work() {
    let project = shell_sandbox();
    let check = "[ -z \"$(git status --porcelain)\" ] && cat new && echo x >> file && git commit -qam by-check && git checkout -q --detach \
        && mkdir -p cache/deep && echo '*' > cache/.gitignore && touch cache/deep/a report ignored && rm new && git init -q inner";
    let child = run_sh(&project, &["--check", check, "echo mine > new"]);
    let head = &child["workspace"]["head"];
    assert_eq!(child["check"], json!({"passed": true, "attempts": 1, "commit": head, "output": "mine"}), "{child}");
    assert_eq!((changed(&project, &child), &child["workspace"]["kept"]), ("new".into(), &Value::Null));

    let folder = &child["workspace"]["path"];
    let state =
        project.sh(&format!("cd {folder}; git status --porcelain; git branch --show-current; cat new; ls ignored"));
    assert_eq!(state, format!("{}\nmine\nignored", child["workspace"]["branch"].as_str().unwrap()));
}

#[test]
fn the_check_gets_the_branch_when_the_agent_has_an_older_commit_out() {
    let project = shell_sandbox();
    let child = run_sh(
        &project,
        &["--check", "cat new", "echo mine > new; git add new; git commit -qm new; git checkout -q HEAD~"],
    );
    assert_eq!((&child["status"], &child["check"]["output"]), (&json!("completed"), &json!("mine")), "{child}");
    assert_eq!(project.sh(&format!("ls {}", child["workspace"]["path"])), "file");
}

#[test]
fn a_command_has_one_attempt_and_a_retry_checks_it_again() {
    let project = shell_sandbox();
    let check = format!("echo KEY=$MY_TOKEN; [ -e {} ]", project.path("go").display());
    let mut command = project.command("run sh --root r --worktree --json --check");
    let child = only_child(
        Process::of(command.args([&check, "echo done; touch new"]).env("MY_TOKEN", "s3cr3t-value-123")).finish(),
    );
    assert_eq!((&child["stop_reason"], &child["output"]), (&json!("check_failed"), &json!("done\n")), "{child}");
    assert_eq!(child["check"]["output"], "KEY=[secret]\n(exit status: 1)");
    assert_eq!(
        (&child["check"]["attempts"], row(&project, child["name"].as_str().unwrap())["state"].as_str()),
        (&json!(1), Some("red"))
    );
    project.write("go", "");
    assert_eq!(only_child(project.run("retry r --json"))["check"]["passed"], true);
}

#[test]
fn a_failure_goes_back_to_a_coding_agent_in_its_session_until_its_attempts_are_used() {
    // The scripted agent does what the last paragraph of its prompt says, and that is the check's output.
    let check = "check = ['sh', '-c', '[ -e mended ] || { echo \"write mended ;; recall ;; quiet now\"; exit 1; }']";
    let project = coding_agents::project(check);
    let child = only_child(coding_agents::run(&project, "--worktree --approve all", "write first ;; say done"));
    assert_eq!((&child["status"], &child["check"]["attempts"]), (&json!("completed"), &json!(2)), "{child}");
    let heard = child["output"].as_str().unwrap();
    assert!(heard.starts_with("write first ;; say done | Your work failed its check"), "{heard}");
    assert_eq!(changed(&project, &child), "first mended");

    let ran =
        project.start_with("run coder --json --check", &["echo 'say sorry ;; quiet now'; false", "say done"]).finish();
    let child = only_child(ran);
    assert_eq!((&child["stop_reason"], &child["usage"]["calls"]), (&json!("check_failed"), &json!(3)), "{child}");
    assert_eq!(child["check"]["commit"], Value::Null);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failure_goes_back_to_a_model_and_its_finish_is_checked_too() {
    let server = ModelServer::start(|request| {
        if request.tools().contains(&"finish") {
            calls([("finish", json!({"result": 1}))])
        } else {
            text(request.last())
        }
    })
    .await;
    let project = project();
    project.write("agents/plain.toml", "description = 'Talks'\ninstructions = 'Talk.'");
    project.write("agents/actor.toml", "description = 'Finishes'\ninstructions = 'Talk.'\ntoolsets = ['actor']");
    let run = |agent: &str, check: &str| {
        let words = format!("run {agent} go --json --worktree --model m --base-url {} --check", server.url);
        only_child(project.start_with(&words, &[check]).finish())
    };
    let second_time = "[ -e ignored ] || { touch ignored; echo 2 tests failed; false; }";
    let child = run("plain", second_time);
    assert!(child["status"] == "completed" && child["output"].as_str().unwrap().contains("2 tests failed"), "{child}");

    let child = run("actor", second_time);
    assert_eq!((&child["stop_reason"], &child["check"]["attempts"]), (&json!("finished"), &json!(2)), "{child}");
    assert!(server.requests().last().unwrap().last().contains("2 tests failed"));
    let child = run("actor", "false");
    assert_eq!((&child["stop_reason"], &child["check"]["attempts"]), (&json!("check_failed"), &json!(3)), "{child}");
}

#[test]
fn a_check_that_hangs_is_killed_at_its_limit_and_one_that_floods_is_cut() {
    let project = shell_sandbox();
    let child = run_sh(&project, &["--check-timeout", "1s", "--check", "setsid sleep 100 & yes flood", "touch new"]);
    let output = child["check"]["output"].as_str().unwrap();
    assert!(output.len() <= 8 << 10 && output.ends_with("the limit `check_timeout`)"), "{output}");
    assert_eq!((&child["stop_reason"], changed(&project, &child)), (&json!("check_failed"), "new".into()));
    project.expect_no_process();
}

#[test]
fn what_a_check_had_written_at_a_kill_or_a_cancel_is_no_work() {
    for is_killed in [true, false] {
        let project = shell_sandbox();
        let check = format!("echo x >> file; touch report; {}", wait_for_go(&project));
        let run = project.start_with("run sh --root r --worktree --json --check", &[&check, "touch new"]);
        eventually("the check runs", || project.log().len() == 1);
        assert_eq!(project.sh("subagents diff r/'touch new' | grep -c '^diff'"), "1");
        if is_killed {
            drop(run);
        } else {
            project.run("cancel r").exits(0, &[]);
            assert_eq!(only_child(run.finish())["status"], "cancelled");
        }
        project.expect_no_process();
        project.write("go", "");
        let child = only_child(project.run("retry r --json"));
        assert_eq!((&child["status"], changed(&project, &child)), (&json!("completed"), "new".into()), "{child}");
    }
}

#[test]
fn a_set_up_runs_once_and_its_files_stay_but_are_no_work() {
    let project = shell_sandbox();
    let setup = "echo setup >> $LOG; mkdir env made; seq -f env/%g 5001 | xargs touch; seq -f made/%g 150 | xargs touch; touch lock; echo x >> file";
    let ran = project
        .start_with("run sh --root r --worktree --json --setup", &[setup, "ls env/9 lock; touch made/mine env/x"])
        .finish();
    ran.exits(0, &["those changes are undone: file", "nothing that the agent writes in env is saved"]);
    let child = only_child(ran);
    assert_eq!(changed(&project, &child), "made/mine");
    project.start_with("send --wait", &[child["id"].as_str().unwrap(), "ls lock"]).finish().exits(0, &[]);
    assert_eq!(project.log(), ["setup"]);
}

#[test]
fn a_set_up_that_fails_starts_no_agent_and_runs_again_from_a_clean_folder() {
    let project = shell_sandbox();
    let setup = format!("mkdir half && touch half/a && cat {}", project.path("go").display());
    let child = run_sh(&project, &["--setup", &setup, "echo ran >> $LOG"]);
    assert!(child["error"].as_str().unwrap().starts_with("its set-up failed: cat:"), "{child}");
    assert_eq!((project.log().len(), changed(&project, &child)), (0, String::new()));
    project.write("go", "");
    project.run("retry r").exits(0, &[]);
    assert_eq!(project.log(), ["ran"]);
}

#[test]
fn each_workspace_has_ten_ports_of_its_own_for_its_set_up_its_agent_and_its_check() {
    let project = shell_sandbox();
    project.write("tasks", "echo $SUBAGENTS_PORT $(cat ignored)\n".repeat(8));
    let flags = ["--setup", "echo $SUBAGENTS_PORT > ignored", "--check", "[ $SUBAGENTS_PORT = $(cat ignored) ]"];
    let outcome = project.start_with("run sh --each tasks --root r --worktree --json", &flags).finish().json();
    let mut ports = Vec::new();
    for child in outcome["completed"].as_array().unwrap() {
        let (own, of_setup) = child["output"].as_str().unwrap().trim().split_once(' ').unwrap();
        assert_eq!(own, of_setup);
        ports.push(own.parse::<u16>().unwrap());
    }
    ports.sort();
    assert!(ports.len() == 8 && ports.windows(2).all(|pair| pair[1] - pair[0] >= 10), "{ports:?}");
    project.run("delete r").exits(0, &[]);
    assert_nothing_is_left(&project);
}

#[test]
fn a_bad_command_is_refused_before_any_agent_starts() {
    let project = shell_sandbox();
    let refuses = |flag: &str, line: &str, why: &str| {
        project.start_with("run sh --worktree", &[flag, line, "echo ran >> $LOG"]).finish().exits(2, &[why])
    };
    refuses("--check", "pytset -q", "\"pytset\", which is not installed");
    refuses("--setup", "/no/such/uv sync", "the set-up needs the program");
    refuses("--check", "echo 'open", "is no line of shell");
    refuses("--check", " ", "the command is empty");
    project.shell_agent("never", "check_attempts = 0");
    project.run("agents").exits(1, &["must be above zero"]);
    assert!(project.log().is_empty());
}

#[test]
fn a_branch_that_moves_during_its_check_has_not_passed() {
    let project = shell_sandbox();
    let check = format!("[ ! -e bad ] && {{ {}; }}", wait_for_go(&project));
    let run = project.start_with("run sh --root r --worktree --json --check", &[&check, "touch new"]);
    eventually("the check runs", || project.log().len() == 1);
    let branch = &row(&project, "touch new")["branch"];
    project.sh(&format!(
        "git switch -q {branch}; touch bad; git add bad; git commit -qm bad; git switch -q main; touch go"
    ));
    let child = only_child(run.finish());
    assert_eq!(child["stop_reason"], "check_failed", "{child}");
}

#[test]
fn work_that_cannot_be_checked_says_why() {
    let project = shell_sandbox();
    let script = "git switch -qd; touch lost; git add lost; git commit -qm lost; git switch -q -; touch new";
    let child = run_sh(&project, &["--check", "true", script]);
    assert!(child["error"].as_str().unwrap().contains("on no branch"), "{child}");
}

#[test]
fn what_is_undone_after_a_check_can_be_got_back() {
    let project = shell_sandbox();
    let child = run_sh(&project, &["--check", "echo by hand > note", "touch new"]);
    assert_eq!(project.sh(&format!("git -C {} show refs/undone:note", child["workspace"]["path"])), "by hand");
}

#[test]
fn a_set_up_keeps_what_its_own_rule_ignores_and_may_build_in_a_submodule() {
    let project = shell_sandbox();
    project.sh("git clone -q . tasks-lib; git -c protocol.file.allow=always submodule -q add $PWD/tasks-lib lib; git commit -qm lib");
    project.sh("git submodule -q deinit lib");
    let setup = "git -c protocol.file.allow=always submodule -q update --init; echo deps/ >> .gitignore; mkdir deps; touch deps/a lib/built";
    let check = "ls deps/a lib/built && touch lib/report && echo x >> lib/file";
    let child = run_sh(&project, &["--setup", setup, "--check", check, "touch new"]);
    assert_eq!((&child["status"], changed(&project, &child)), (&json!("completed"), "new".into()), "{child}");
}
