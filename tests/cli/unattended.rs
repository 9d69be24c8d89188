//! A run that is left alone: lasting answers, a kept policy, notices and the log.

use std::fs;

use serde_json::{Value, json};

use crate::{
    coding_agents::{first_ask, project, run},
    project::*,
};

/// The rules that are offered with the ask for this step of a coding agent.
fn rules_for(project: &Project, steps: &[&str]) -> Vec<Value> {
    let script = format!("{} ;; say done", steps.join(" ;; "));
    let running = project.start_with("run coder --root rules", &[&script]);
    let mut offered = Vec::new();
    for _ in steps {
        let ask = first_ask(project, "rules");
        offered.push(ask["rules"].clone());
        project.run(&format!("answer rules {} no", ask["id"])).exits(0, &[]);
    }
    running.finish().exits(0, &[]);
    offered
}

#[test]
fn an_ask_offers_a_rule_for_its_like_and_spells_out_what_could_do_anything() {
    let project = project("permissions = { allow = ['Bash(git diff:*)'], ask = ['Bash(git push --force:*)'] }");
    let cases = [
        ("sh npm test -- --watch", json!(["Bash(npm test:*)"])),
        ("sh git diff && uv run pytest -x | tail -3", json!(["Bash(uv run pytest:*)", "Bash(tail:*)"])),
        ("sh python3 -m pytest tests", json!(["Bash(python3 -m pytest:*)"])),
        ("sh git push origin", json!(["Bash(git push:*)"])),
        ("sh git push --force", json!(["Bash(git push --force)"])),
        ("sh git -C .. status", json!(["Bash(git -C .. status)"])),
        ("sh rm -r build", json!(["Bash(rm -r build)"])),
        ("sh uv run python x.py", json!(["Bash(uv run python x.py)"])),
        ("sh timeout 5 make all", json!(["Bash(timeout 5 make all)"])),
        ("sh npm test > out", json!(["Bash(npm test > out)"])),
        ("sh A=1 npm test", json!(["Bash(A=1 npm test)"])),
        ("sh rm -rf:*", json!(null)),
        ("sh uv run npx prettier", json!(["Bash(uv run npx prettier)"])),
        ("sh git config user.name", json!(["Bash(git config user.name)"])),
        ("sh python -m timeit 1", json!(["Bash(python -m timeit 1)"])),
        ("sh ash -c ls", json!(["Bash(ash -c ls)"])),
        ("sh flock lock ls", json!(["Bash(flock lock ls)"])),
        (r#"call {"kind": "execute", "title": "ls", "rawInput": {"command": "ls", "workdir": "/"}}"#, json!(null)),
        ("write agents/new.toml", json!(null)),
        ("write subagents.db", json!(null)),
        ("write a:*", json!(null)),
        ("write src/a.rs", json!(["Edit(./**)"])),
        ("write /etc/hosts", json!(["Edit(//etc/hosts)"])),
        ("write .git/config", json!(null)),
    ];
    let offered = rules_for(&project, &cases.each_ref().map(|(step, _)| *step));
    for ((step, expected), offered) in cases.iter().zip(offered) {
        assert_eq!(&offered, expected, "{step}");
    }
}

#[test]
fn always_grants_the_open_asks_and_the_later_ones_that_its_rule_fits() {
    let project = project("");
    let tasks = ["sh touch a.1 ;; sh touch a.2", "sh touch b.1", "sh touch c.1; rm a.1"]
        .map(|task| format!("{task} ;; say done"));
    let running = project.start_with("run coder --root r --notify", &["cat >> log", &tasks[0], &tasks[1], &tasks[2]]);
    eventually("three are told", || project.log().len() == 3);
    project.run("asks r").exits(0, &["`always` also grants: Bash(touch:*)"]);

    let asks = project.json("asks r");
    let of_a = asks.as_array().unwrap().iter().find(|ask| ask["prompt"].as_str().unwrap().ends_with("touch a.1"));
    project.run(&format!("answer r {} Always", of_a.unwrap()["id"])).exits(0, &[]);
    eventually("both go on", || project.path("a.2").exists() && project.path("b.1").exists());

    let left = project.json("asks r");
    assert_eq!((left.as_array().unwrap().len(), &left[0]["rules"]), (1, &json!(["Bash(touch c.1; rm a.1)"])));
    project.run(&format!("answer r {} no", left[0]["id"])).exits(0, &[]);
    running.finish().exits(0, &["3 completed", "always"]);
    assert_eq!(events(&project), ["ask", "ask", "ask", "finished"]);

    run(&project, "--root r --ask-timeout 1s", "sh touch d.1 ;; say done").exits(0, &[]);
    assert!(project.path("d.1").exists() && !project.path("c.1").exists());
}

#[test]
fn a_coding_agent_reads_the_reason_for_a_no() {
    let project = project("");
    for words in [["no", "Use the test database"], ["no", "--why=Use the test database"]] {
        let running =
            project.start_with("run coder --json --root r", &[&format!("sh touch {} ;; say went on", words[1].len())]);
        let ask = first_ask(&project, "r");
        project.start_with(&format!("answer r {}", ask["id"]), &words).finish().exits(0, &[]);
        running.finish().exits(0, &["\"told\""]);
    }
    let told = project.sh("grep -h refused sessions/*.prompts");
    assert_eq!(told.matches("and said: Use the test database").count(), 2, "{told}");
}

#[test]
fn approve_is_kept_until_a_later_command_names_another() {
    let project = project("");
    let touch = |flags: &str, file: &str| {
        run(&project, &format!("--root r --ask-timeout 1s {flags}"), &format!("sh touch {file} ;; say done"))
            .exits(0, &[]);
        project.path(file).exists()
    };
    assert!(touch("--approve all", "first") && touch("", "second"));
    let child = project.children("r", "id").remove(0);
    project.start_with("send --wait", &[&child, "sh touch third ;; say done"]).finish().exits(0, &[]);
    assert!(project.path("third").exists());
    project.run(&format!("send {child} x --approve none")).exits(2, &["cannot change the root's policy"]);
    project.run("resume r --approve none").exits(0, &[]);
    assert!(!touch("", "fourth"));
}

fn notices(project: &Project) -> Vec<Value> {
    project.log().iter().filter(|line| line.starts_with('{')).map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn events(project: &Project) -> Vec<String> {
    notices(project).iter().map(|notice| notice["event"].as_str().unwrap().into()).collect()
}

#[test]
fn a_notice_that_a_crash_cuts_short_is_given_by_the_next_command_and_the_others_are_not_repeated() {
    let project = Project::new();
    let command = "[ -e go ] || { touch begun; sleep 5; exit; }; cat >> log # made-up-token";
    let mut first = project.start_with("run resume fail block --root r --notify", &[command]);
    eventually("the command runs", || project.path("begun").exists());
    first.signal("KILL");
    first.finish();

    project.write("go", "");
    project.run("resume r").exits(1, &[]);
    let [failed, finished] = notices(&project).try_into().unwrap();
    assert_eq!((&failed["event"], &failed["name"], &failed["root"]), (&json!("failed"), &json!("fail"), &json!("r")));
    assert!(failed["text"].as_str().unwrap().contains("cannot do fail"), "{failed}");
    assert_eq!((&finished["counts"], &finished["ok"]), (&json!({"completed": 1, "failed": 1}), &json!(false)));

    project.run("retry r").exits(0, &[]);
    project.run("resume r").exits(0, &[]);
    project.start_with("resume r --notify", &[""]).finish().exits(0, &[]);
    project.run("run resume later --root r").exits(0, &[]);
    assert_eq!(events(&project), ["failed", "finished", "finished"]);
    assert_eq!(project.sh("cat subagents.db* $SUBAGENTS_WORKSPACES/.trees/*/* | grep -ac made-up-token; true"), "0");
}

#[test]
fn a_limit_is_told_once_for_all_who_wait_and_an_ask_says_how_to_answer() {
    let project = project("");
    project.write("limit", "You have hit your usage limit. Try again in 1 second");
    let tasks = ["limit limit ;; say one", "limit limit ;; sh touch made ;; say two"];
    let running = project.start_with("run coder --root r --notify", &["cat >> log", tasks[0], tasks[1]]);
    eventually("the limit is told", || !notices(&project).is_empty());
    fs::remove_file(project.path("limit")).unwrap();
    eventually("the ask is told", || notices(&project).len() > 1);
    project.sh(notices(&project)[1]["commands"][0].as_str().unwrap());
    running.finish().exits(0, &["2 completed"]);
    assert_eq!(events(&project), ["limit", "ask", "finished"]);
    assert!(project.path("made").exists());
}

#[test]
fn a_failing_notice_stops_nothing_and_shows_in_the_log_that_diagnostics_names() {
    let project = Project::new();
    let command = "echo no route to https://example.invalid/made-up-token >&2; exit 6";
    project.start_with("run work fail a --root r --detach --notify", &[command]).finish().exits(0, &[]);
    let path = project.json("diagnostics r")["log"].as_str().unwrap().to_owned();
    eventually("it has ended", || fs::read_to_string(&path).unwrap().contains("ends with the code 1"));

    let log = fs::read_to_string(&path).unwrap();
    assert!(log.contains(r#"failed for "finished": exit status: 6 no route to …"#), "{log}");
    assert_eq!(project.children("r", "status"), ["failed", "completed"]);
    project.run("diagnostics r").exits(0, &[&path]);
    project.run("delete r").exits(0, &[]);
    assert!(!fs::exists(path).unwrap());
}

#[test]
fn a_merge_that_leaves_a_task_out_is_no_success_and_the_log_says_why() {
    let project = Project::new().with_repository();
    project.shell_agent("shell", "");
    project.write("in-the-way", "mine");
    let words = "run shell --root r --merge --detach --notify";
    project.start_with(words, &["cat >> log", "echo theirs > in-the-way"]).finish().exits(0, &[]);
    eventually("it is told", || !notices(&project).is_empty());

    let [finished] = notices(&project).try_into().unwrap();
    assert_eq!((&finished["ok"], finished["left_out"].as_array().unwrap().len()), (&json!(false), 1));
    assert!(finished["text"].as_str().unwrap().contains("1 not merged"), "{finished}");
    let log = fs::read_to_string(project.json("diagnostics r")["log"].as_str().unwrap()).unwrap();
    assert!(log.contains("is not merged: ") && log.contains("cannot follow the branch"), "{log}");
    project.expect_no_process();
}

#[test]
fn two_processes_on_one_root_tell_each_event_once_and_a_stop_ends_the_command() {
    let project = Project::new();
    let mut first =
        project.start_with("run resume block --root r --notify", &["cat >> log; [ ! -e hang ] || sleep 600"]);
    eventually("it runs", || project.log().len() == 1);
    project.run("run resume fail --root r").exits(1, &[]);
    assert_eq!(events(&project), ["failed"]);

    project.write("hang", "");
    let mut second = project.start("run resume fail-again --root r");
    eventually("the command hangs", || events(&project).len() == 2);
    second.signal("TERM");
    first.signal("TERM");
    first.finish();
    second.finish();
    project.expect_no_process();
}

#[test]
fn a_notify_command_can_act_on_its_own_root() {
    let project = Project::new();
    let command = "if grep -q '\"failed\"' && [ ! -e go ]; then touch go; subagents retry r && echo retried >> log; fi";
    let ran = project.start_with("run resume fail --root r --notify", &[command]).finish();
    assert!(!ran.err.contains("--notify") && project.log().contains(&"retried".into()), "{ran:?}");
}
