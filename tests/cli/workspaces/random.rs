//! Random things that two agents, their user and `kill -9` do. `SUBAGENTS_SEEDS=100..200` picks other seeds.
//!
//! Each piece of work is a file of its own, named after who made it. So the files on a branch say whose work it has.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

const ROUNDS: usize = 4;

/// For the agents' scripts. They log each file that is made, and each that its agent knowingly gives up.
const FUNCTIONS: &str = r#"
make() { echo $1 > $1; echo made $1 >> $FILE_LOG; }
give_up() { sed 's/^/gave-up /' >> $FILE_LOG; }
is_busy() { [ -e .git/rebase-merge ] || [ -e .git/MERGE_HEAD ] || [ -n "$(git ls-files -u)" ]; }
resolve() { is_busy && echo $1 > file && git add -A; }
commit() { resolve $1; git add -A; git commit -qm $1; }
# A resumed turn does nothing twice.
once() { [ ! -e $FILE_LOG.$1 ] && touch $FILE_LOG.$1; }
"#;

/// `NEW` stands for a new file's name, and `OWN` for the agent's branch.
const AGENT_DOES: [&str; 22] = [
    "make NEW",
    "make NEW",
    "make NEW; commit NEW",
    "make NEW; commit NEW",
    "is_busy || { echo NEW > file; commit NEW; }",
    "is_busy || { make NEW; git add -A; git commit -q --amend -m NEW; }",
    "is_busy || { make NEW; git stash -qu; }",
    "is_busy || git stash pop",
    "is_busy || git switch -qc side-NEW",
    "is_busy || git switch -q main",
    "is_busy || git switch -q OWN",
    "is_busy || git checkout -q HEAD~",
    "is_busy || git merge -q --no-edit main",
    "is_busy || git rebase -q main",
    "resolve NEW",
    "resolve NEW; git rebase --continue",
    "is_busy || git reset -q --soft HEAD~",
    "is_busy || { git diff --name-only HEAD~ | give_up; git reset -q --hard HEAD~; }",
    "is_busy || git bisect start HEAD HEAD~2",
    "is_busy || git bisect reset",
    "git gc -q --prune=now",
    // It tidies up, so that many turns complete.
    "for n in 1 2 3; do resolve NEW; git rebase --continue; done; commit NEW; git switch -q OWN; git stash pop",
];

/// `NEW` stands for a new file's name, and `THEIRS` for an agent's branch.
const USER_DOES: [&str; 7] = [
    "git switch -q main && git put main-NEW 1",
    "git switch -q main && git put file NEW",
    "git switch -q THEIRS && git put NEW 1 && git switch -q main",
    "git switch -q THEIRS && git put NEW 1",
    "git switch -q THEIRS",
    "git switch -q main",
    "git reflog expire --expire=now --all && git gc -q --prune=now",
];

struct Agent {
    name: &'static str,
    child: Value,
    /// Files that the user has committed to its branch.
    users_files: BTreeSet<String>,
    /// Each commit that its branch has been seen at.
    tips: BTreeSet<String>,
}

struct World {
    project: Project,
    random: Rng,
    agents: Vec<Agent>,
    counter: usize,
    /// All that was done, for the message of a failure.
    story: String,
    completed: usize,
    unsaved: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        let project = ready_sandbox();
        project.sh("mkdir ignored; git put file two; git put file three");
        let first_turns = children(&project.json("run again true : --root r"));
        let agents = ["ann", "bob"].into_iter().zip(first_turns);
        let agents =
            agents.map(|(name, child)| Agent { name, child, users_files: BTreeSet::new(), tips: BTreeSet::new() });
        let story = format!("seed {seed}\n");
        Self {
            project,
            random: Rng::with_seed(seed),
            agents: agents.collect(),
            counter: 0,
            story,
            completed: 0,
            unsaved: 0,
        }
    }

    fn new_name(&mut self, maker: &str) -> String {
        self.counter += 1;
        format!("{maker}-{}", self.counter)
    }

    fn send_script(&mut self, agent: usize) {
        let name = self.agents[agent].name;
        let file_log = self.project.path(&format!("ignored/{name}"));
        let pause = self.random.usize(..5);
        let mut script = String::new();
        for step in 0..5 {
            if step == pause {
                script += &format!("{}\n", wait_for_go(&self.project));
            }
            let new = self.new_name(name);
            let line = self.random.choice(AGENT_DOES).unwrap().replace("NEW", &new);
            script += &format!("if once {new}; then {}; fi\n", line.replace("OWN", branch(&self.agents[agent].child)));
        }
        self.story += &format!("{name}:\n{script}");
        let script = format!(
            "FILE_LOG={}{FUNCTIONS}{script}echo out >> {}",
            file_log.display(),
            self.project.path("log").display()
        );
        self.project.start_with("send", &[text(&self.agents[agent].child["id"]), &script]).finish().exits(0, &[]);
    }

    fn user_acts(&mut self) {
        let agent = self.random.usize(..2);
        let new = self.new_name("user");
        let action = self.random.choice(USER_DOES).unwrap();
        let line = action.replace("NEW", &new).replace("THEIRS", branch(&self.agents[agent].child));
        self.story += &format!("user: {line}\n");
        self.project.sh(&line);
        if action.contains("put NEW") {
            self.agents[agent].users_files.insert(new);
        }
    }

    fn lines_in_log(&self, line: &str) -> usize {
        self.project.log().iter().filter(|logged| *logged == line).count()
    }

    /// Kills fall while workspaces are readied, between two of an agent's commands, or while work is saved.
    fn round(&mut self) {
        self.project.sh("rm -f go log");
        self.user_acts();
        self.send_script(0);
        self.send_script(1);
        let kill = self.random.usize(..4);
        self.story += &format!("kill {kill}\n");
        let mut host = self.project.start("resume r --json");
        eventually("both have paused", || self.lines_in_log("in") == 2);
        self.user_acts();
        if kill == 0 {
            for pause_ms in [0, self.random.u64(..80)] {
                std::thread::sleep(Duration::from_millis(pause_ms));
                drop(host);
                self.project.expect_no_process();
                host = self.project.start("resume r --json");
            }
        }
        self.project.write("go", "");
        if kill == 1 {
            eventually("both have ended", || self.lines_in_log("out") == 2);
            std::thread::sleep(Duration::from_millis(self.random.u64(..100)));
            drop(host);
            self.project.expect_no_process();
            host = self.project.start("resume r --json");
        }
        for child in children(&host.finish().json()) {
            let agent = self.agents.iter().position(|agent| agent.child["id"] == child["id"]).unwrap();
            self.story += &format!("{}: {} {}\n", self.agents[agent].name, child["status"], child["error"]);
            self.agents[agent].child = child;
            self.check_turn(agent);
        }
        assert_eq!(
            self.project.sh("git status --porcelain"),
            "",
            "the user's files are not their commit's\n{}",
            self.story
        );
    }

    fn logged_files(&self, agent: &Agent, verb: &str) -> BTreeSet<String> {
        let file_log =
            std::fs::read_to_string(self.project.path(&format!("ignored/{}", agent.name))).unwrap_or_default();
        file_log.lines().filter_map(|line| line.strip_prefix(verb)).map(String::from).collect()
    }

    /// The files that the agent has made, and not given up.
    fn work_of(&self, agent: &Agent) -> BTreeSet<String> {
        &self.logged_files(agent, "made ") - &self.logged_files(agent, "gave-up ")
    }

    fn words(&self, line: &str) -> BTreeSet<String> {
        self.project.sh(line).split_whitespace().map(String::from).collect()
    }

    fn check_turn(&mut self, index: usize) {
        let agent = &self.agents[index];
        let story = &self.story;
        let name = branch(&agent.child);
        let files = self.words(&format!("git ls-tree --name-only {name}"));
        let sibling = self.agents[1 - index].name;
        assert!(!files.iter().any(|file| file.starts_with(sibling)), "{files:?} has a sibling's work\n{story}");
        assert!(files.is_superset(&agent.users_files), "{files:?} lacks some of {:?}\n{story}", agent.users_files);
        assert!(!on_branch(&self.project, &agent.child, "file").contains("<<<<<<<"), "markers were saved\n{story}");

        if agent.child["status"] == "completed" {
            let missing = &(&self.work_of(agent) - &self.logged_files(agent, "reported ")) - &files;
            assert!(missing.is_empty(), "{} completed without {missing:?}\n{story}", agent.name);
            self.completed += 1;
        } else {
            assert_eq!(agent.child["stop_reason"], "unsaved_work", "{story}");
            let error = text(&agent.child["error"]);
            assert!(!error.contains("failed:"), "git failed\n{story}");
            self.unsaved += 1;
        }
        self.check_nothing_is_lost(index);
        let tip = self.project.sh(&format!("git rev-parse {name}"));
        self.note_what_was_left_behind(index);
        self.agents[index].tips.insert(tip);
    }

    /// A commit on no branch is reported once. From then on it is the user's to merge.
    fn note_what_was_left_behind(&self, index: usize) {
        let agent = &self.agents[index];
        if agent.child["status"] != "completed" {
            let left = r"sed -n 's/.*checkout: moving from \([0-9a-f]\{40\}\) to.*/\1/p' .git/logs/HEAD";
            let files = "xargs -r -n1 git ls-tree --name-only | sed 's/^/reported /'";
            let file_log = self.project.path(&format!("ignored/{}", agent.name));
            self.project.sh(&format!(
                "cd {}; {left} | {files} >> {}",
                folder(&agent.child).display(),
                file_log.display()
            ));
        }
    }

    fn check_nothing_is_lost(&self, index: usize) {
        let agent = &self.agents[index];
        let anywhere = self.words("git rev-list --all | xargs -n1 git ls-tree --name-only | sort -u");
        let lost = &self.work_of(agent) - &anywhere;
        assert!(lost.is_empty(), "{lost:?} is in none of the user's refs\n{}", self.story);
        let commits = self.words("git rev-list --all");
        assert!(commits.is_superset(&agent.tips), "a commit of {}'s branch is gone\n{}", agent.name, self.story);
    }
}

#[test]
fn no_work_is_lost_undone_or_swapped_and_completed_means_that_the_branch_has_it() {
    let mut completed = 0;
    let mut unsaved = 0;
    for seed in seeds(0..10) {
        let mut world = World::new(seed);
        for _ in 0..ROUNDS {
            world.round();
        }
        world.project.run("delete r").exits(0, &[]);
        assert_eq!(world.project.sh("git gc -q --prune=now; git fsck --no-dangling; ls -A $SUBAGENTS_WORKSPACES"), "");
        world.check_nothing_is_lost(0);
        world.check_nothing_is_lost(1);
        completed += world.completed;
        unsaved += world.unsaved;
    }
    println!("{completed} turns completed, and {unsaved} had unsaved work");
    assert!(completed > 0 && unsaved > 0);
}
