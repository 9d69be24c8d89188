//! Runs the shell examples of README.md and docs/. `src/manual.rs` runs the Rust examples.
//!
//! Each page gets one shell, in an empty folder that it knows as `/home/me/project`. Its fenced blocks are taken in order:
//!
//! | Block | The test |
//! |---|---|
//! | `console` | runs each `$ command`, and compares what it prints with the lines below it |
//! | `KIND file=PATH` | writes the file |
//! | `rust` | checks that `src/manual.rs` includes the page |
//! | `sh`, `json` | skips it: these are for what cannot run here, such as installing |
//! | `text`, `mermaid` | skips it: these are pictures |
//!
//! Ids, times, durations, ports and the width of spaces may differ from the page, and `...` stands for any text. A command
//! may use an id that the page has shown. `claude-agent-acp` and the model at `OPENAI_BASE_URL` are scripted. A page that
//! uses `$DATABASE_URL` is run by `scripts/test-postgres`. One that imports the Python package is run by
//! `scripts/test-python`. `SUBAGENTS_PAGE=leads` runs only the pages with that in their path.

use std::{
    collections::HashMap,
    fs,
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use regex::Regex;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;

use crate::{
    model_server::{self, ModelServer, Reply, Request},
    project::{BINARY, Process, example},
};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
const HOME_IN_PAGES: &str = "/home/me";
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// These commands only read. Work in the background may not have got as far as the page shows, so they are repeated.
const READING_COMMANDS: [&str; 3] = ["subagents tree", "subagents asks", "subagents diagnostics"];

/// An id in hexadecimal, or an ask's number as `subagents asks` shows it.
const ID: &str = r"(?-u:\b(?:[0-9a-f]{7,}(?:-[0-9a-f]{4,12})*|Ask \d+)\b)";

/// What else differs from run to run: a time, a duration, a port and a mention of an ask.
const VARYING: [&str; 4] = [
    r"\b(?:\d{4}-\d\d-\d\d[T ])?\d\d:\d\d:\d\d(?:\.\d+)?",
    r"\b\d+(?:\.\d+)?(?:ms|s|m|h)(?: ?\d+(?:ms|s|m))*\b",
    r"127\.0\.0\.1:\d+",
    r"\bask \d+",
];

static IDS: LazyLock<Regex> = LazyLock::new(|| Regex::new(ID).unwrap());
static SCRIPTED_AGENT: LazyLock<PathBuf> = LazyLock::new(|| example("scripted-acp-agent"));

#[tokio::test(flavor = "multi_thread")]
async fn examples_print_what_their_pages_show() {
    let model = ModelServer::start(scripted_model).await;
    let mut failures = Vec::new();
    for page in pages().iter().filter(|page| !page.needs_postgres() && !page.needs_python()) {
        if let Err(failure) = page.run(&[("OPENAI_BASE_URL", &model.url)]) {
            failures.push(failure);
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

mod postgres {
    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs PostgreSQL; run scripts/test-postgres"]
    async fn examples_print_what_their_pages_show() {
        for page in super::pages().iter().filter(|page| page.needs_postgres()) {
            let database = crate::postgres::database().await;
            if let Err(failure) = page.run(&[("DATABASE_URL", &database.store)]) {
                panic!("{failure}");
            }
        }
    }
}

mod python {
    #[test]
    #[ignore = "needs the Python package; run scripts/test-python"]
    fn examples_print_what_their_pages_show() {
        for page in super::pages().iter().filter(|page| page.needs_python()) {
            if let Err(failure) = page.run(&[]) {
                panic!("{failure}");
            }
        }
    }
}

#[test]
fn every_block_is_of_a_known_kind_and_all_rust_is_a_doc_test() {
    let doc_tests = fs::read_to_string(Path::new(REPOSITORY).join("src/manual.rs")).unwrap();
    for page in pages() {
        for block in &page.blocks {
            match block.info.as_str() {
                "rust" => assert!(doc_tests.contains(&page.path), "include {} in src/manual.rs", page.path),
                "console" | "sh" | "json" | "text" | "mermaid" => {}
                info => assert!(block.file().is_some(), "{} has a block of the unknown kind {info:?}", page.path),
            }
        }
    }
}

#[test]
fn only_what_varies_may_differ_from_the_page() {
    let shown = pattern("7f3a9c21  completed  12ms\n...\n2 completed.");
    assert!(shown.is_match("0b1c2d3e completed 1.5s\nmore\nlines\n2 completed."));
    assert!(!shown.is_match("0b1c2d3e failed 1.5s\n2 completed."));
    assert!(!shown.is_match("0b1c2d3e completed 1.5s\n3 completed."));
    assert!(!shown.is_match("0b1c2d3e completed 1.5s\n2 completed.\nwarning"));
    assert!(!pattern("").is_match("error"));
}

/// A lead delegates two questions and then answers. Any other agent answers at once.
fn scripted_model(request: &Request) -> Reply {
    if request.tools().contains(&"delegate") && request.step() == 0 {
        let delegate = |task: &str| ("delegate", json!({"subagent": "researcher", "task": task}));
        return model_server::calls([delegate("What is sunlight made of?"), delegate("How does air scatter light?")]);
    }
    model_server::text("Air scatters blue light the most.")
}

struct Page {
    /// The path from the top of the repository.
    path: String,
    blocks: Vec<Block>,
}

struct Block {
    /// What follows the opening fence.
    info: String,
    text: String,
}

struct Example {
    command: String,
    output: String,
}

fn pages() -> Vec<Page> {
    let mut paths = vec!["README.md".to_owned()];
    for entry in walkdir::WalkDir::new(Path::new(REPOSITORY).join("docs")).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        paths.push(path.strip_prefix(REPOSITORY).unwrap().display().to_string());
    }
    let wanted = std::env::var("SUBAGENTS_PAGE").unwrap_or_default();
    paths.into_iter().filter(|path| path.ends_with(".md") && path.contains(&wanted)).map(Page::read).collect()
}

impl Page {
    fn read(path: String) -> Self {
        let markdown = fs::read_to_string(Path::new(REPOSITORY).join(&path)).unwrap();
        let mut lines = markdown.lines();
        let mut blocks = Vec::new();
        while let Some(line) = lines.next() {
            if let Some(info) = line.trim_start().strip_prefix("```") {
                let body = lines.by_ref().take_while(|line| line.trim() != "```");
                blocks.push(Block { info: info.into(), text: body.map(|line| format!("{line}\n")).collect() });
            }
        }
        Self { path, blocks }
    }

    fn needs_postgres(&self) -> bool {
        self.blocks.iter().any(|block| block.info == "console" && block.text.contains("$DATABASE_URL"))
    }

    fn needs_python(&self) -> bool {
        self.blocks.iter().any(|block| block.info.starts_with("python") && block.text.contains("from subagents"))
    }

    fn run(&self, variables: &[(&str, &str)]) -> Result<(), String> {
        let mut shell = Shell::start(variables);
        for block in &self.blocks {
            if let Some(file) = block.file() {
                shell.write_file(file, &block.text);
            } else if block.info == "console" {
                for example in block.examples() {
                    shell.check(&example).map_err(|failure| format!("{}: {failure}", self.path))?;
                }
            }
        }
        Ok(())
    }
}

impl Block {
    fn file(&self) -> Option<&str> {
        self.info.split_once(" file=").map(|(_, path)| path)
    }

    fn examples(&self) -> Vec<Example> {
        let mut examples = Vec::new();
        for line in self.text.lines() {
            if let Some(command) = line.strip_prefix("$ ") {
                examples.push(Example { command: command.into(), output: String::new() });
                continue;
            }
            let example = examples.last_mut().expect("a console block starts with `$ `");
            if example.command.ends_with('\\') {
                example.command += &format!("\n{line}");
            } else {
                example.output += &format!("{line}\n");
            }
        }
        examples
    }
}

/// One page's shell. Variables and background jobs last from one command to the next.
struct Shell {
    bash: Process,
    home: PathBuf,
    commands_run: usize,
    /// The real id for each id that the page has shown.
    real_ids: HashMap<String, String>,
    _folder: tempfile::TempDir,
}

impl Shell {
    fn start(variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        fs::create_dir(home.join("project")).unwrap();
        let git_settings = "[user]\nname = Me\nemail = me@example.invalid\n[init]\ndefaultBranch = main\n";
        fs::write(home.join(".gitconfig"), git_settings).unwrap();

        let binaries = Path::new(BINARY).parent().unwrap().display();
        let path = format!("{binaries}:{REPOSITORY}/tests/fixtures/manual:{}", std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.env_clear().env("HOME", &home).env("PATH", path).env("SCRIPTED_AGENT", &*SCRIPTED_AGENT);
        bash.envs(variables.iter().copied());
        bash.current_dir(home.join("project")).stdin(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        Self { bash: Process::of(&mut bash), home, commands_run: 0, real_ids: HashMap::new(), _folder: folder }
    }

    fn write_file(&self, name: &str, text: &str) {
        let path = self.home.join("project").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn check(&mut self, example: &Example) -> Result<(), String> {
        let Example { command, output: shown } = example;
        let expected = pattern(shown);
        let only_reads = READING_COMMANDS.iter().any(|reading| command.starts_with(reading));
        let may_change = only_reads || command.ends_with('&');
        let deadline = Instant::now() + COMMAND_TIMEOUT;

        let mut output_file = self.run(command)?;
        loop {
            let printed = self.read_output(&output_file);
            if let Some(found) = expected.captures(printed.trim()) {
                for (shown_id, real_id) in IDS.find_iter(shown).zip(found.iter().skip(1).flatten()) {
                    self.real_ids.insert(shown_id.as_str().into(), real_id.as_str().into());
                }
                return Ok(());
            }
            if !may_change || Instant::now() > deadline {
                return Err(format!("$ {command}\n--- The page shows:\n{shown}--- It printed:\n{printed}"));
            }
            std::thread::sleep(Duration::from_millis(250));
            if only_reads {
                output_file = self.run(command)?;
            }
        }
    }

    /// Runs one command to its end, and gives the file that has its stdout and stderr.
    fn run(&mut self, command: &str) -> Result<PathBuf, String> {
        self.commands_run += 1;
        let output_file = self.home.join(format!(".output-{}", self.commands_run));
        let done_file = output_file.with_extension("done");
        let command = self.with_real_ids(command);

        // The last line restores `$?`, so that a page can show an exit code.
        let script = format!(
            "{{ {command}\n}} </dev/null >{output_file:?} 2>&1\nlast_code=$?; : >{done_file:?}; (exit $last_code)\n"
        );
        self.bash.child().stdin.as_mut().unwrap().write_all(script.as_bytes()).unwrap();

        let deadline = Instant::now() + COMMAND_TIMEOUT;
        while !done_file.exists() {
            if Instant::now() > deadline {
                return Err(format!(
                    "$ {command}\n--- It did not end, and printed:\n{}",
                    self.read_output(&output_file)
                ));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(output_file)
    }

    fn with_real_ids(&self, command: &str) -> String {
        let real_id = |id: &regex::Captures| self.real_ids.get(&id[0]).cloned().unwrap_or_else(|| id[0].to_owned());
        let command = IDS.replace_all(command, real_id).into_owned();

        // `subagents answer` takes an ask's number without the word before it.
        if let ["subagents", "answer", root, number, answer] = command.splitn(5, ' ').collect::<Vec<_>>()[..]
            && let Some(real_ask) = self.real_ids.get(&format!("Ask {number}"))
        {
            return format!("subagents answer {root} {} {answer}", real_ask.trim_start_matches("Ask "));
        }
        command
    }

    fn read_output(&self, file: &Path) -> String {
        let output = fs::read_to_string(file).unwrap_or_default();
        // Bash reports a killed job whenever it notices, which can be during any later command.
        let is_job_report = |line: &str| line.starts_with("bash: line ") && line.contains(" Killed ");
        let lines: Vec<&str> = output.lines().filter(|line| !is_job_report(line)).collect();
        lines.join("\n").replace(self.home.to_str().unwrap(), HOME_IN_PAGES)
    }
}

impl Drop for Shell {
    /// Ends the page's background jobs too.
    fn drop(&mut self) {
        kill_process_group(Pid::from_child(self.bash.child()), Signal::KILL).unwrap();
    }
}

/// Makes a pattern of the output that a page shows. The pattern has one group for each id.
fn pattern(shown: &str) -> Regex {
    let varying = format!("(?-u:{})", VARYING.join("|"));
    let loose_parts = format!(r"(?<skip>\s*\.\.\.\s*)|(?<id>{ID})|(?<space>\s+)|{varying}");
    let shown = shown.trim();
    let mut pattern = String::new();
    let mut position = 0;
    for part in Regex::new(&loose_parts).unwrap().captures_iter(shown) {
        let whole = part.get(0).unwrap();
        pattern += &regex::escape(&shown[position..whole.start()]);
        position = whole.end();
        if part.name("skip").is_some() {
            pattern += ".*?";
        } else if part.name("id").is_some() {
            pattern += &format!("({ID})");
        } else if part.name("space").is_some() {
            pattern += r"\s+";
        } else {
            pattern += &varying;
        }
    }
    pattern += &regex::escape(&shown[position..]);
    Regex::new(&format!("(?s)^{pattern}$")).unwrap()
}
