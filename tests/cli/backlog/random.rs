//! Random tasks, conflicts, red checks, a user who commits meanwhile, and `kill -9`. `SUBAGENTS_SEEDS=100..200` picks other seeds.
//!
//! Each task adds a file of its own name, so a commit's files say whose work it has.

use std::{collections::HashSet, time::Duration};

use fastrand::Rng;

use super::*;

/// Each is safe to repeat after a kill.
fn random_task(random: &mut Rng, number: usize) -> Value {
    let name = format!("t{number}");
    let script = |more: &str| format!("echo {name} > {name}; {more}");
    let mut task = match random.u32(..10) {
        0..3 => task(&name, &script(&format!("grep -qx {name} file || echo {name} >> file"))),
        3 => mending(task(&name, &script("touch bad")), "rm -f bad"),
        4 => task(&name, &script("touch bad")),
        5 => task(&name, &script("touch oil")),
        6 => mending(task(&name, &script("touch water")), "rm -f water"),
        _ => task(&name, &script("true")),
    };
    if number > 0 && random.u32(..3) == 0 {
        task["after"] = json!([format!("t{}", random.usize(..number))]);
    }
    task
}

/// The user's commit may be refused while a merge holds the index. Gives whether it was made.
fn commit_as_user(project: &Project, name: &str) -> bool {
    let line = format!("touch {name}; git add {name} && git commit -qm {name} -- {name}");
    Process::of(project.program("sh").args(["-c", &line])).finish().code == Some(0)
}

fn try_seed(seed: u64) -> usize {
    let mut random = Rng::with_seed(seed);
    let project = project();
    let passed = project.path("log.passed");
    let check = format!("{CHECK} && git rev-parse HEAD >> {}", passed.display());
    let tasks: Vec<Value> = (0..random.usize(4..8)).map(|number| random_task(&mut random, number)).collect();
    project.write("tasks.json", json!(tasks).to_string());
    let start = |words: &str| project.start_with(words, &["--check", &check]);
    let feed = "run fixer --tasks tasks.json --root r --merge";
    let feeds_the_queue = random.bool();
    if !feeds_the_queue {
        start("run fixer --tasks tasks.json --root r").finish();
    }

    let mut users_commits = Vec::new();
    for round in 0..random.usize(2..6) {
        let process = start(if feeds_the_queue { feed } else { "merge r" });
        std::thread::sleep(Duration::from_millis(random.u64(..500)));
        let name = format!("user{round}");
        if random.bool() && commit_as_user(&project, &name) {
            users_commits.push(name);
        }
        std::thread::sleep(Duration::from_millis(random.u64(..500)));
        drop(process);
    }
    let last = start(&format!("{feed} --json")).finish();
    let context = format!("seed {seed}: {last:?}");
    assert!(matches!(last.code, Some(0 | 1)), "{context}");

    // The target has only moved forward, and only to the user's commits and to commits that have passed.
    let passed: HashSet<String> =
        std::fs::read_to_string(passed).unwrap_or_default().lines().map(String::from).collect();
    let moves = project.sh("git reflog --format='%H %s' main");
    for (commit, title) in moves.lines().filter_map(|line| line.split_once(' ')) {
        assert!(
            passed.contains(commit) || title.starts_with("user") || title == "first",
            "{title} did not pass; {context}"
        );
        project.sh(&format!("git merge-base --is-ancestor {commit} main"));
    }
    let titles = titles(&project);
    assert_eq!(titles.iter().collect::<HashSet<_>>().len(), titles.len(), "{titles:?}; {context}");
    assert!(users_commits.iter().all(|name| titles.contains(name)), "{titles:?}; {context}");
    assert_eq!(project.sh("git status --porcelain | grep -v user || true"), "", "{context}");

    let left_out = last.json()["left_out"].clone();
    for (task, row) in tasks.iter().zip(rows(&project)) {
        let name = row["name"].as_str().unwrap();
        let place = titles.iter().position(|title| title == name);
        assert_eq!(place.is_some(), row["state"] == "merged", "{row}; {context}");
        assert_eq!(place.is_some(), project.path(name).exists(), "{row}; {context}");
        if place.is_none() {
            assert!(left_out.as_array().unwrap().iter().any(|left| left["name"] == name), "{row}; {context}");
            if let Some(branch) = row["branch"].as_str() {
                project.sh(&format!("git cat-file -e {branch}:{name}"));
            }
            continue;
        }
        if task["body"].as_str().unwrap().contains(">> file") {
            project.sh(&format!("grep -qx {name} file"));
        }
        for earlier in row["after"].as_array().unwrap() {
            assert!(titles[..place.unwrap()].iter().any(|title| title == earlier), "{row}; {context}");
        }
    }
    project.expect_no_process();
    titles.len() - users_commits.len()
}

#[test]
fn the_target_moves_only_to_what_passed_and_has_each_task_at_most_once_and_no_work_is_lost() {
    let merged: usize = seeds(0..4).map(try_seed).sum();
    assert!(merged > 0);
    println!("{merged} tasks were merged");
}
