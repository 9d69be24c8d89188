//! Which measurements are compared, and what each comparison should come to.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{
    Fallible,
    rig::{measurement, median},
};

/// `churn` takes an hour and `release` needs a second build, so they run only when they are named.
pub const DEFAULT_GROUPS: [&str; 17] = [
    "peer",
    "floor",
    "scale",
    "wake",
    "past",
    "memory",
    "suspended",
    "leads",
    "rounds",
    "commands",
    "waiting",
    "workspaces",
    "backlog",
    "model",
    "page",
    "limits",
    "postgres",
];
const RATE: &str = "children_per_second";

#[derive(Default)]
pub struct Suite {
    /// Shell commands that print a line of JSON with `peer` and `children_per_second`. `{}` stands for N.
    pub peers: Vec<String>,
    /// This program, built from an earlier release.
    pub release: Option<String>,
    /// For the chart.
    pub rates: Vec<(String, f64)>,
}

#[derive(Clone, Copy)]
enum Target {
    AtLeast(f64),
    AtMost(f64),
    None,
}

/// The JSON lines of some runs of one command.
struct Runs(Vec<Value>);

impl Runs {
    fn of(times: usize, mut command: Command) -> Fallible<Self> {
        let mut once = || -> Fallible<Value> {
            let output = command.stderr(Stdio::inherit()).output()?;
            let text = String::from_utf8(output.stdout)?;
            match text.lines().last() {
                Some(line) if output.status.success() => Ok(serde_json::from_str(line)?),
                _ => Err(format!("{command:?} failed").into()),
            }
        };
        (0..times).map(|_| once()).collect::<Fallible<_>>().map(Self)
    }

    fn ours(times: usize, name: &str, size: usize) -> Fallible<Self> {
        Self::of(times, measurement(name, size)?)
    }

    fn median(&self, field: &str) -> f64 {
        median(self.values(field).collect())
    }

    fn values(&self, field: &str) -> impl Iterator<Item = f64> {
        self.0.iter().map(move |run| run[field].as_f64().unwrap_or(f64::NAN))
    }

    /// The rate of each run over that of the other's run beside it.
    fn rates_over(&self, other: &Self) -> Vec<f64> {
        self.values(RATE).zip(other.values(RATE)).map(|(ours, theirs)| ours / theirs).collect()
    }
}

fn show(what: &str, figure: f64, target: Target) {
    let verdict = |is_met: bool| if is_met { "met" } else { "MISSED" };
    let target = match target {
        Target::AtLeast(least) => format!("at least {least}: {}", verdict(figure >= least)),
        Target::AtMost(most) => format!("at most {most}: {}", verdict(figure <= most)),
        Target::None => String::new(),
    };
    let digits = if figure >= 100.0 {
        0
    } else if figure >= 0.2 {
        2
    } else {
        3
    };
    println!("{what:<62}{figure:>10.digits$}  {target}");
}

/// Shows the median, and then the range.
fn show_spread(what: &str, figures: &[f64], target: Target) {
    show(what, median(figures.to_vec()), target);
    show("    the least", figures.iter().copied().fold(f64::INFINITY, f64::min), Target::None);
    show("    the most", figures.iter().copied().fold(0.0, f64::max), Target::None);
}

/// honker is a bare queue, and far faster than the other peers.
fn target_over(peer: &str, children: usize) -> Target {
    match (peer, children) {
        ("honker", 1000) => Target::AtLeast(4.5),
        ("honker", _) => Target::None,
        (_, 1000) => Target::AtLeast(25.0),
        _ => Target::AtLeast(60.0),
    }
}

fn shell(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", line]);
    command
}

impl Suite {
    pub fn run(&mut self, group: &str) -> Fallible<()> {
        println!("\n{group}");
        match group {
            "peer" => self.beside_the_peers(),
            "floor" => floor(),
            "scale" => self.scale(),
            "wake" => wake(),
            "past" => past(),
            "memory" => memory(),
            "suspended" => suspended(),
            "leads" => leads(),
            "rounds" => rounds(),
            "commands" => commands(),
            "waiting" => waiting(),
            "workspaces" => workspaces(),
            "backlog" => backlog(),
            "sandbox" => sandbox(),
            "model" => model(),
            "page" => page(),
            "limits" => limits(),
            "postgres" => self.postgres(),
            "churn" => churn(),
            "release" => self.beside_the_release(),
            _ => Err(format!("the groups are churn, release, {}", DEFAULT_GROUPS.join(", ")).into()),
        }
    }

    fn rate(&mut self, label: &str, runs: &Runs) -> f64 {
        show(&format!("{label} (children/s)"), runs.median(RATE), Target::None);
        if self.rates.iter().all(|(known, _)| known != label) {
            self.rates.push((label.into(), runs.median(RATE)));
        }
        runs.median(RATE)
    }

    /// All take turns, so that they meet the disk in the same state.
    fn beside_the_peers(&mut self) -> Fallible<()> {
        for (children, size, rounds) in [(1000, "1,000", 15), (10_000, "10,000", 1)] {
            let mut ours = Runs(Vec::new());
            let mut theirs = Vec::from_iter(self.peers.iter().map(|_| Vec::new()));
            for _ in 0..rounds {
                ours.0.extend(Runs::ours(1, "sqlite", children)?.0);
                for (peer, runs) in self.peers.iter().zip(&mut theirs) {
                    runs.extend(Runs::of(1, shell(&peer.replace("{}", &children.to_string())))?.0);
                }
            }
            self.rate(&format!("SQLite, N = {size}"), &ours);
            for runs in theirs.into_iter().map(Runs) {
                let peer = runs.0[0]["peer"].as_str().unwrap_or("peer");
                self.rate(&format!("{peer}, N = {size}"), &runs);
                show_spread("  times that peer", &ours.rates_over(&runs), target_over(peer, children));
            }
        }
        Ok(())
    }

    /// The two programs take turns, so that both meet the disk in the same state.
    fn beside_the_release(&self) -> Fallible<()> {
        let release = self.release.as_ref().ok_or("run scripts/bench-release, which builds the release")?;
        let mut sizes = vec![("sqlite", 1000, 15), ("sqlite", 10_000, 15), ("sqlite", 100_000, 5)];
        if cfg!(feature = "postgres") {
            sizes.push(("postgres", 10_000, 7));
        }
        for (store, children, rounds) in sizes {
            let mut ours = Runs(Vec::new());
            let mut theirs = Runs(Vec::new());
            for _ in 0..rounds {
                let mut released = Command::new(release);
                released.args(["--measure", store, &children.to_string()]);
                if let Ok(server) = std::env::var("SUBAGENTS_TEST_POSTGRES") {
                    // It cannot share a schema with us. The database's name that it appends ends up in a harmless place.
                    released.env("SUBAGENTS_TEST_POSTGRES", server + "/template1?sslmode=disable&application_name=");
                }
                theirs.0.extend(Runs::of(1, released)?.0);
                ours.0.extend(Runs::ours(1, store, children)?.0);
            }
            let ratio = |field: &str| ours.median(field) / theirs.median(field);
            show(&format!("{store}, N = {children} (children/s)"), ours.median(RATE), Target::None);
            show("  share of the release's rate", ratio(RATE), Target::AtLeast(0.9));
            if store == "sqlite" {
                show("  peak memory over the release's", ratio("peak"), Target::AtMost(1.1));
            }
        }
        Ok(())
    }

    fn scale(&mut self) -> Fallible<()> {
        let runs = Runs::ours(3, "sqlite", 100_000)?;
        let one_parent = self.rate("SQLite, N = 100,000", &runs);
        show("  peak memory (MiB)", runs.median("peak"), Target::AtMost(150.0));
        let many = self.rate("SQLite, 1,000 parents of 100", &Runs::ours(3, "parents", 1000)?);
        show("  share of one parent's rate", many / one_parent, Target::AtLeast(0.7));
        let mut small = Runs(Vec::new());
        let mut runs = Runs(Vec::new());
        for _ in 0..7 {
            small.0.extend(Runs::ours(1, "sqlite", 10_000)?.0);
            runs.0.extend(Runs::ours(1, "sqlite", 1_000_000)?.0);
        }
        self.rate("SQLite, N = 10,000", &small);
        self.rate("SQLite, N = 1,000,000", &runs);
        show_spread("  share of the rate at 10,000", &runs.rates_over(&small), Target::AtLeast(0.8));
        show("  peak memory (MiB)", runs.median("peak"), Target::AtMost(600.0));
        Ok(())
    }

    fn postgres(&mut self) -> Fallible<()> {
        if !cfg!(feature = "postgres") {
            println!("skipped: run scripts/bench, which starts a server");
            return Ok(());
        }
        let sqlite = self.rate("SQLite, N = 10,000", &Runs::ours(5, "sqlite", 10_000)?);
        let runs = Runs::ours(5, "postgres", 10_000)?;
        show("  share of SQLite's rate", self.rate("PostgreSQL, N = 10,000", &runs) / sqlite, Target::AtLeast(0.25));
        show("  commits per child", runs.median("commits_per_child"), Target::None);
        let one = Runs::ours(1, "workers", 1)?;
        let four = Runs::ours(3, "workers", 4)?;
        for (workers, runs) in [("one worker", &one), ("four workers", &four)] {
            show(&format!("100 ms children, {workers} of 16 slots (children/s)"), runs.median(RATE), Target::None);
            show("  commits per child", runs.median("commits_per_child"), Target::None);
        }
        show("  four workers, times one", four.median(RATE) / one.median(RATE), Target::AtLeast(3.5));
        Ok(())
    }
}

fn floor() -> Fallible<()> {
    let runs = Runs::ours(9, "floor", 10_000)?;
    show("SQLite, N = 10,000 (children/s)", runs.median(RATE), Target::None);
    show("  commits", runs.median("commits"), Target::None);
    let shares: Vec<f64> = runs.values("same_commits").collect();
    show_spread("  share of the rate of its rows alone, in as many", &shares, Target::AtLeast(0.75));
    show("  the same, in one commit for each 64 children", runs.median("fewest_commits"), Target::None);
    Ok(())
}

fn wake() -> Fallible<()> {
    let runs = Runs::ours(3, "wake", 500)?;
    show("from a turn's return to its waiter's waking (µs)", runs.median("wake") * 1e6, Target::None);
    show("one bare commit (µs)", runs.median("commit") * 1e6, Target::None);
    show("  times a bare commit", runs.median("wake") / runs.median("commit"), Target::AtMost(2.0));
    Ok(())
}

fn past() -> Fallible<()> {
    let short = Runs::ours(5, "past", 1000)?;
    let long = Runs::ours(5, "past", 100_000)?;
    show("opening a tree of 1,000 ended children, and one call (ms)", short.median("seconds") * 1e3, Target::None);
    show("  with 100,000, times that", long.median("seconds") / short.median("seconds"), Target::AtMost(2.0));
    show("  peak memory with 1,000 (MiB)", short.median("peak"), Target::None);
    show("  with 100,000, times that", long.median("peak") / short.median("peak"), Target::AtMost(1.5));
    let runs = Runs::ours(1, "waves", 1_000_000)?;
    show("a million, 1,000 at a time, with keep_ended (children/s)", runs.median(RATE), Target::None);
    show("  peak memory (MiB)", runs.median("peak"), Target::AtMost(100.0));
    if !cfg!(feature = "cli") {
        println!("the rest is skipped: run scripts/bench");
        return Ok(());
    }
    let runs = Runs::ours(1, "outputs", 500)?;
    for step in ["run", "reopen", "diagnose"] {
        show(&format!("peak memory to {step} 500 outputs of 1 MB (MiB)"), runs.median(step), Target::AtMost(150.0));
    }
    let few = Runs::ours(1, "roots", 300)?;
    let many = Runs::ours(1, "roots", 3000)?;
    show("`subagents tree` with 300 roots (ms)", few.median("seconds") * 1e3, Target::None);
    show("  with 3,000, times that", many.median("seconds") / few.median("seconds"), Target::AtMost(11.0));
    Ok(())
}

fn memory() -> Fallible<()> {
    let ours = Runs::ours(5, "memory", 100_000)?.median(RATE);
    let bare = Runs::ours(5, "actors", 100_000)?.median(RATE);
    show("memory store, N = 100,000 (children/s)", ours, Target::None);
    show("bare ractor actors (actors/s)", bare, Target::None);
    show("  share of that", ours / bare, Target::AtLeast(0.25));
    Ok(())
}

fn suspended() -> Fallible<()> {
    let runs = Runs::ours(3, "suspended", 10_000)?;
    show("10,000 suspended parents (bytes each, with its child)", runs.median("bytes_each"), Target::AtMost(4000.0));
    show("  actors", runs.median("actors"), Target::AtMost(0.0));
    show("tree_status of those 20,001 agents (ms)", runs.median("seconds") * 1e3, Target::None);
    show("  journal reads", runs.median("journal_reads"), Target::AtMost(0.0));
    Ok(())
}

fn leads() -> Fallible<()> {
    let runs = Runs::ours(1, "sleepers", 100_000)?;
    show("100,000 sleeping agents (bytes each)", runs.median("bytes_each"), Target::AtMost(2000.0));
    show("  actors", runs.median("actors"), Target::AtMost(0.0));
    let runs = Runs::ours(1, "signals", 100_000)?;
    show("100,000 leads that wait for a signal (bytes each)", runs.median("bytes_each"), Target::None);
    show("  actors", runs.median("actors"), Target::AtMost(0.0));
    let runs = Runs::ours(1, "steps", 10_000)?;
    show("a turn's 10th step (µs)", runs.median("tenth") * 1e6, Target::None);
    show("  its 10,000th, times that", runs.median("late") / runs.median("tenth"), Target::AtMost(1.5));
    let runs = Runs::ours(1, "tokens", 1000)?;
    show("a turn that emits 1,000 tokens in 5 s (commits)", runs.median("commits"), Target::AtMost(9.0));
    show("  tokens that a subscriber got in order", runs.median("in_order"), Target::AtLeast(1000.0));
    Ok(())
}

fn rounds() -> Fallible<()> {
    let runs = Runs::ours(1, "repeat", 10_000)?;
    show("CPU for round 10 of `repeat` (ms)", runs.median("early_cpu") * 1e3, Target::None);
    show("  for round 10,000, times that", runs.median("late_cpu") / runs.median("early_cpu"), Target::AtMost(1.5));
    show("memory at round 10 (MiB)", runs.median("early_memory"), Target::None);
    show(
        "  at round 10,000, times that",
        runs.median("late_memory") / runs.median("early_memory"),
        Target::AtMost(1.5),
    );
    for (measurement, what, target) in [
        ("loop", "a plain loop", Target::AtMost(30.0)),
        ("parked-loop", "one that parks in every round", Target::AtMost(30.0)),
        ("loop-in-memory", "the same on the memory store", Target::None),
    ] {
        let few = Runs::ours(5, measurement, 100)?.median("cpu");
        let many = Runs::ours(1, measurement, 1000)?.median("cpu");
        show(&format!("CPU for 100 rounds of {what} (ms)"), few * 1e3, Target::None);
        show("  for 1,000 rounds, times that", many / few, target);
    }
    Ok(())
}

fn commands() -> Fallible<()> {
    if !cfg!(feature = "process") {
        println!("skipped: run scripts/bench");
        return Ok(());
    }
    let runs = Runs::ours(5, "commands", 3000)?;
    show("3,000 runs of `true`, six at a time (children/s)", runs.median(RATE), Target::None);
    show("  share of the rate of `xargs -P6`", runs.median("share"), Target::AtLeast(0.9));
    let few = Runs::ours(5, "cancel", 50)?;
    let many = Runs::ours(5, "cancel", 500)?;
    show("CPU to cancel 50 commands (ms)", few.median("cpu") * 1e3, Target::None);
    show("  to cancel 500, times that", many.median("cpu") / few.median("cpu"), Target::AtMost(12.0));
    show("  seconds until all 500 have gone", many.median("seconds"), Target::None);
    Ok(())
}

fn waiting() -> Fallible<()> {
    if !cfg!(feature = "acp") {
        println!("skipped: run scripts/bench");
        return Ok(());
    }
    let few = Runs::ours(3, "asks", 300)?.median("cpu");
    let many = Runs::ours(3, "asks", 3000)?.median("cpu");
    show("CPU to open and answer 300 asks (ms)", few * 1e3, Target::None);
    show("  3,000, times that", many / few, Target::AtMost(12.0));
    let runs = Runs::ours(3, "follow-ups", 400)?;
    show("CPU for a coding agent's 40th follow-up (ms)", runs.median("early") * 1e3, Target::None);
    show("  for its 400th, times that", runs.median("late") / runs.median("early"), Target::AtMost(1.5));
    Ok(())
}

fn workspaces() -> Fallible<()> {
    let place = tempfile::tempdir()?;
    let run = |times: usize, at_once: usize| {
        let mut command = measurement("workspaces", at_once)?;
        command.env("SUBAGENTS_WORKSPACES", place.path());
        Runs::of(times, command)
    };
    let one = run(1, 1)?;
    show("a workspace of 20,000 files, over a git worktree", one.median("ratio"), Target::AtMost(1.3));
    show("  its seconds", one.median("seconds"), Target::None);
    show("sixteen at once, over sixteen git worktrees at once", run(1, 16)?.median("ratio"), Target::AtMost(1.3));
    Ok(())
}

fn backlog() -> Fallible<()> {
    let clean = Runs::ours(1, "merge", 20)?;
    show("checks to merge 20 tasks that do not collide", clean.median("checks"), Target::AtMost(2.0));
    show("  its seconds", clean.median("seconds"), Target::None);
    let mut most_checks: f64 = 0.0;
    for bad_place in 0..20 {
        most_checks = most_checks.max(Runs::ours(1, "merge", bad_place)?.median("checks"));
    }
    show("checks with one bad task among them, at its worst place", most_checks, Target::AtMost(12.0));
    let few = Runs::ours(1, "status", 20)?.median("seconds");
    let many = Runs::ours(1, "status", 200)?.median("seconds");
    show("status of 200 tasks, over that of 20", many / few, Target::AtMost(12.0));
    show("  its seconds", many, Target::None);
    Ok(())
}

/// This is no default group, since it needs `srt`.
fn sandbox() -> Fallible<()> {
    let runs = Runs::ours(1, "sandbox", 21)?;
    let added = runs.median("confined") - runs.median("free");
    show("seconds that the sandbox adds to a turn", added, Target::AtMost(1.0));
    show("  a turn without it (ms)", runs.median("free") * 1e3, Target::None);
    Ok(())
}

fn model() -> Fallible<()> {
    if !cfg!(feature = "model") {
        println!("skipped: run scripts/bench");
        return Ok(());
    }
    let runs = Runs::ours(5, "model", 400)?;
    show("CPU per step in the first 40 of a model's 400 (µs)", runs.median("first") * 1e6, Target::None);
    show("  in the worst later 40, times that", runs.median("worst") / runs.median("first"), Target::AtMost(2.0));
    show("  the largest request, as a share of the context", runs.median("share_of_context"), Target::AtMost(1.0));
    show("  summaries", runs.median("summaries"), Target::None);
    let new = Runs::ours(5, "chat", 0)?.median("seconds");
    let old = Runs::ours(5, "chat", 50_000)?.median("seconds");
    show("One message to a model root (ms)", new * 1e3, Target::None);
    show("  with 50,000 past children, times that", old / new, Target::AtMost(2.0));
    Ok(())
}

fn page() -> Fallible<()> {
    if !cfg!(feature = "cli") {
        println!("skipped: run scripts/bench");
        return Ok(());
    }
    let small = Runs::ours(5, "page", 1000)?;
    let large = Runs::ours(5, "page", 100_000)?;
    show("The live page's first view of 1,000 agents (kB)", small.median("bytes") / 1e3, Target::None);
    show("  of 100,000, times that", large.median("bytes") / small.median("bytes"), Target::AtMost(2.0));
    show("  its time at 1,000 (ms)", small.median("seconds") * 1e3, Target::None);
    show("  at 100,000, times that", large.median("seconds") / small.median("seconds"), Target::AtMost(3.0));
    show("  bytes that the server reads in four idle seconds", large.median("idle_bytes"), Target::None);
    Ok(())
}

fn limits() -> Fallible<()> {
    let mut capped = shell(&format!("ulimit -d {} && exec \"$0\" --measure limits {}", 400 << 10, 64 << 20));
    capped.arg(std::env::current_exe()?);
    let runs = Runs::of(1, capped)?;
    show("the slowest refusal, with memory capped at 400 MiB (ms)", runs.median("slowest") * 1e3, Target::None);
    show("  peak memory (MiB)", runs.median("peak"), Target::None);
    Ok(())
}

fn churn() -> Fallible<()> {
    let runs = Runs::ours(1, "churn", 60)?;
    show("trees run and pruned", runs.median("trees"), Target::None);
    show("memory, the most of the first five minutes (MiB)", runs.median("early"), Target::None);
    show("memory after an hour (MiB)", runs.median("last"), Target::None);
    Ok(())
}
