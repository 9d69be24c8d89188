//! A coding agent's limits, logins and budgets, with the scripted agent.

use std::fs;

use crate::{
    coding_agents::{add, run, sandbox},
    sandbox::*,
};

#[test]
fn forty_tasks_wait_out_a_limit_and_a_kill_and_each_is_done_once() {
    let sandbox = sandbox("");
    sandbox.write("limit", "You have hit your usage limit. It resets at 4pm");
    let tasks: String = (0..40).map(|n| format!("sh echo {n} >> log ;; limit limit ;; say done\n")).collect();
    sandbox.write("tasks", tasks);
    let first = sandbox.start("run coder --each tasks --root r --approve all --timeout 20s");
    eventually("all wait", || sandbox.run("tree r --json").out.matches(r#""reason":"limit""#).count() == 40);
    sandbox.run("diagnostics r").exits(0, &["You have hit your usage limit"]);
    drop(first);
    sandbox.expect_no_process();
    assert!(fs::read(sandbox.path("limit.met")).unwrap().len() <= 8, "the others did not try");

    fs::remove_file(sandbox.path("limit")).unwrap();
    sandbox.run("resume r --approve all").exits(0, &["40 completed"]);
    let mut done: Vec<u32> = sandbox.log().iter().map(|line| line.parse().unwrap()).collect();
    done.sort_unstable();
    assert_eq!(done, Vec::from_iter(0..40));
}

#[test]
fn an_empty_account_or_a_failed_login_starts_no_more_turns() {
    let sandbox = sandbox("");
    sandbox.write("limit", "Your credit balance is too low");
    sandbox.write("tasks", (0..10).map(|n| format!("limit limit ;; say {n}\n")).collect::<String>());
    sandbox.run("run coder --each tasks --max-running 1").exits(1, &["10 failed", "no credit left"]);
    assert_eq!(fs::read(sandbox.path("limit.met")).unwrap().len(), 1);
}

#[test]
fn an_agent_that_reports_no_cost_is_priced_or_not_run_under_a_budget() {
    let sandbox = sandbox("");
    add(&sandbox, "coder", "gemini", "model = 'Large'");
    run(&sandbox, "--budget-usd 1", "say done").exits(1, &["has no price", "--price"]);
    run(&sandbox, "--budget-usd 1 --price large=1/1", "say done").exits(0, &[]);
}

#[test]
fn a_limit_that_is_given_as_the_reply_is_no_result() {
    let sandbox = sandbox("");
    let script = "sh true ;; say You've hit your usage limit ;; stop end_turn";
    let _run = sandbox.start_with("run coder --root r --approve all", &[script]);
    eventually("it waits", || sandbox.run("tree r --json").out.contains(r#""reason":"limit""#));
}
