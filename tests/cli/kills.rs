//! SIGKILL at random moments. `SUBAGENTS_KILLS` sets how many, and `SUBAGENTS_SEED` the first seed.

use std::{collections::BTreeMap, time::Duration};

use subagents::{Child, SqliteStore, Status, observe::Observer, testing::check_history};

use crate::project::*;

const INPUTS: usize = 40;
/// Within the three resumes that a child has.
const KILLS_PER_ROUND: u64 = 2;

#[derive(PartialEq)]
enum Moment {
    /// A process is running or starting, so a later read may be further on.
    InRun,
    AtRest,
}

/// The children by their input. A kill can come before there is a store or a root.
async fn stored(project: &Project, moment: Moment) -> BTreeMap<String, Child> {
    let Ok(store) = SqliteStore::open_read_only(project.path("subagents.db")) else { return BTreeMap::new() };
    let observer = Observer::new(store);
    let Some(root) = observer.roots().await.unwrap().pop() else { return BTreeMap::new() };
    check_history(&observer.history(root.id).await.unwrap()).unwrap();
    let children = observer.state(root.id).await.unwrap().children(root.id);
    if moment == Moment::AtRest && root.position > 0 {
        let lean = observer.lean_children(root.id).await.unwrap();
        assert_eq!(lean.len(), children.len());
        for (lean, whole) in lean.into_iter().zip(&children) {
            assert_eq!(observer.with_output(root.id, lean).await.unwrap(), *whole, "the snapshot is wrong");
        }
    }
    children.into_iter().map(|child| (child.name().unwrap().into(), child)).collect()
}

fn assert_kept(before: &BTreeMap<String, Child>, after: &BTreeMap<String, Child>) {
    for (input, child) in before {
        assert_eq!(after[input].id(), child.id(), "{input} was lost");
        assert!(!child.status().is_terminal() || after[input] == *child, "the ending of {input} changed");
    }
}

/// Gives how many of its kills fell in mid fan-out.
async fn round(seed: u64) -> usize {
    let project = Project::new();
    let mut random = fastrand::Rng::with_seed(seed);
    let agent = if random.bool() { "work" } else { "resume" };
    // The wordy ones bring snapshots about.
    let kind = |n: usize| if n % 20 == 3 { "block" } else { ["wordy", "", "", ""][n % 4] };
    let inputs: Vec<String> = (0..INPUTS).map(|n| format!("{}{n}", kind(n))).collect();
    let words = format!("run {agent} {} --root r --json", inputs.join(" "));
    let mut known = BTreeMap::new();
    let mut ended_at = BTreeMap::new();
    let mut midway = 0;

    for _ in 0..KILLS_PER_ROUND {
        let owed = INPUTS - known.values().filter(|child: &&Child| child.status() != Status::Queued).count();
        let starts = project.log().len() + if random.u8(..4) == 0 { 0 } else { random.usize(..=owed * 2 / 3) };
        let run = project.start(&words);
        eventually("enough children start", || project.log().len() >= starts);
        let seen = if random.bool() { stored(&project, Moment::InRun).await } else { BTreeMap::new() };
        std::thread::sleep(Duration::from_micros(random.u64(..40_000)));
        drop(run);
        project.expect_no_process();

        let now = stored(&project, Moment::AtRest).await;
        let log = project.log();
        assert_kept(&known, &now);
        assert_kept(&seen, &now);
        assert!([0, INPUTS].contains(&now.len()), "a batch is all or nothing");
        assert!(log.iter().all(|input| now.contains_key(input)), "a child ran that is not in the store");
        for (input, _) in now.iter().filter(|(_, child)| child.status().is_terminal()) {
            ended_at.entry(input.clone()).or_insert(log.len());
        }
        midway += usize::from(!ended_at.is_empty() && ended_at.len() < INPUTS - 2);
        known = now;
    }

    project.write("go", "");
    let outcome = project.run(&words).json();
    let last = stored(&project, Moment::AtRest).await;
    let log = project.log();
    assert_kept(&known, &last);
    assert_eq!((last.len(), &outcome["counts"]["incomplete"]), (INPUTS, &0.into()));
    for (input, child) in &last {
        let is_lost = agent == "work" && child.status() == Status::Detached;
        assert!(is_lost || child.output().unwrap().trim_start_matches('0') == format!("did {input}"), "{child:?}");
        assert!(agent == "resume" || log.iter().filter(|run| *run == input).count() <= 1, "{input} ran twice");
        assert!(ended_at.get(input).is_none_or(|&place| !log[place..].contains(input)), "{input} ran after it ended");
    }
    project.expect_no_process();
    midway
}

#[tokio::test]
async fn nothing_acknowledged_is_lost_and_no_ended_turn_runs_again() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("SUBAGENTS_SEED", 0);
    let kills = setting("SUBAGENTS_KILLS", 20);
    let mut midway = 0;
    for seed in first..first + kills.div_ceil(KILLS_PER_ROUND) {
        println!("SUBAGENTS_SEED={seed}");
        midway += round(seed).await;
    }
    println!("{midway} of {kills} kills fell between the first ending and the last");
    assert!(midway > 0);
}

/// The system kills it at the write that would take a file past this size.
fn killed_at(project: &Project, kilobytes: usize, words: &str) -> bool {
    let line = format!("ulimit -c 0 -f {kilobytes}; exec subagents {words}");
    Process::of(project.program("bash").args(["-c", &line])).finish().code.is_none()
}

fn number_in_store(project: &Project, query: &str) -> u32 {
    let db = rusqlite::Connection::open(project.path("subagents.db")).unwrap();
    db.query_row(query, [], |row| row.get(0)).unwrap()
}

#[test]
fn a_kill_at_any_page_of_an_upgrade_loses_nothing() {
    let with_format_1 = || {
        let project = Project::new();
        project.write("subagents.db", include_bytes!("../fixtures/format-1.sqlite"));
        project
    };
    let whole_history = with_format_1().run("events fan-out --tree --json").out;
    assert!(whole_history.len() > 1000);

    let mut formats_left = Vec::new();
    for kilobytes in (32..).step_by(4) {
        let project = with_format_1();
        assert!(killed_at(&project, kilobytes, "run work a"));
        formats_left.push(number_in_store(&project, "PRAGMA user_version"));
        assert!(project.run("events fan-out --tree --json").out == whole_history);
        project.run("run work a").exits(0, &["did a"]);
        if formats_left.contains(&3) {
            break;
        }
    }
    assert!(formats_left.len() > 1, "no kill fell in the upgrade");
}

#[tokio::test]
async fn a_kill_at_any_page_of_a_snapshot_loses_nothing() {
    let words = "run resume wordy1 wordy2 wordy3 wordy4 wordy5 a --max-running 1 --root r";
    // The first size at which a snapshot is left is found by halving, so the kills close in on that one's last page.
    let mut without = 128;
    let mut with = 2048;
    while with - without > 2 {
        let project = Project::new();
        let kilobytes = (without + with) / 2;
        killed_at(&project, kilobytes, words);
        let before = stored(&project, Moment::AtRest).await;
        let has_one = number_in_store(&project, "SELECT count(*) FROM snapshots") > 0;
        if has_one {
            with = kilobytes;
        } else {
            without = kilobytes;
        }
        project.run(words).exits(0, &["6 completed"]);
        assert_kept(&before, &stored(&project, Moment::AtRest).await);
    }
    assert!(without > 128 && with < 2048, "no kill fell in a snapshot");
}

#[test]
fn kills_leave_no_temporary_files() {
    let project = Project::new();
    project.shell_agent("lead", "subagents = ['work']");
    project.sh("mkdir 'temporary files' && touch 'temporary files/of another program'");
    let temporary = || project.sh("ls 'temporary files'");
    for kill in 0..25 {
        let mut run = project.command("run lead");
        run.args(["echo up >> log; sleep 1000"; 2]).env("TMPDIR", project.path("temporary files"));
        let started = project.log().len();
        let _run = Process::of(&mut run);
        if kill % 5 == 0 {
            eventually("both have their sockets", || project.log().len() >= started + 2);
            assert!(temporary().contains("subagents-"));
        } else {
            std::thread::sleep(Duration::from_millis(kill * 3));
        }
    }
    project.expect_no_process();
    eventually("the sockets are gone", || temporary() == "of another program");

    // A kill just as a process joins leaves this.
    project.write(&format!("subagents.db-worker-{}", subagents::WorkerId::generate()), "");
    project.run("run work a").exits(0, &[]);
    assert_eq!(project.sh("ls | grep -c worker- || true"), "0");
}
