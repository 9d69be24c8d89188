//! A coding agent's limits, logins and budgets, with the scripted agent.

use std::fs;

use crate::{
    coding_agents::{add, project, run},
    project::*,
};

#[test]
fn forty_tasks_wait_out_a_limit_and_a_kill_and_each_is_done_once() {
    let project = project("");
    project.write("limit", "You have hit your usage limit. It resets at 4pm");
    let tasks: String = (0..40).map(|n| format!("sh echo {n} >> log ;; limit limit ;; say done\n")).collect();
    project.write("tasks", tasks);
    let first = project.start("run coder --each tasks --root r --approve all --timeout 20s");
    eventually("all wait", || project.run("tree r --json").out.matches(r#""reason":"limit""#).count() == 40);
    project.run("diagnostics r").exits(0, &["You have hit your usage limit"]);
    drop(first);
    project.expect_no_process();
    assert!(fs::read(project.path("limit.met")).unwrap().len() <= 8, "the others did not try");

    fs::remove_file(project.path("limit")).unwrap();
    project.run("resume r --approve all").exits(0, &["40 completed"]);
    let mut done: Vec<u32> = project.log().iter().map(|line| line.parse().unwrap()).collect();
    done.sort_unstable();
    assert_eq!(done, Vec::from_iter(0..40));
}

#[test]
fn an_empty_account_or_a_failed_login_starts_no_more_turns() {
    let project = project("");
    project.write("limit", "Your credit balance is too low");
    project.write("tasks", (0..10).map(|n| format!("limit limit ;; say {n}\n")).collect::<String>());
    project.run("run coder --each tasks --max-running 1").exits(1, &["10 failed", "no credit left"]);
    assert_eq!(fs::read(project.path("limit.met")).unwrap().len(), 1);
}

#[test]
fn an_agent_that_reports_no_cost_is_priced_or_not_run_under_a_budget() {
    let project = project("");
    add(&project, "coder", "gemini", "model = 'Large'");
    run(&project, "--budget-usd 1", "say done").exits(1, &["has no price", "--price"]);
    run(&project, "--budget-usd 1 --price large=1/1", "say done").exits(0, &[]);
}

#[test]
fn a_limit_that_is_given_as_the_reply_is_no_result() {
    let project = project("");
    let script = "sh true ;; say You've hit your usage limit ;; stop end_turn";
    let _run = project.start_with("run coder --root r --approve all", &[script]);
    eventually("it waits", || project.run("tree r --json").out.contains(r#""reason":"limit""#));
}
