//! Confined agents, in the real sandbox. `scripts/test-sandbox` installs it, and runs these.

mod bounds;
mod refusals;
mod ways_out;

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use serde_json::Value;

use crate::project::*;

/// A repository with the shell agents `shell` and `lead`, and a home folder that has a made-up key.
struct Night {
    project: Project,
    home: tempfile::TempDir,
    temporary: tempfile::TempDir,
}

impl Night {
    fn new() -> Self {
        let project = Project::new().with_repository();
        project.sh("git config user.name user; git config user.email user@example.invalid");
        project.shell_agent("shell", "");
        project.shell_agent("lead", "subagents = ['shell']");
        let night = Self { project, home: tempfile::tempdir().unwrap(), temporary: tempfile::tempdir().unwrap() };
        night.project.sh(&format!("cd {}; mkdir .ssh; echo made-up-key > .ssh/id", night.home.path().display()));
        night
    }

    fn start(&self, words: &str, arguments: &[&str]) -> Process {
        let mut command = self.project.command(words);
        command.args(arguments).env("HOME", self.home.path()).env("TMPDIR", self.temporary.path());
        Process::of(command.env("DEPLOY_TOKEN", "made-up-token").env("PLAIN", "plain"))
    }

    fn run(&self, words: &str, arguments: &[&str]) -> Ran {
        self.start(words, arguments).finish()
    }

    #[track_caller]
    fn completed(&self, words: &str, arguments: &[&str]) -> Value {
        let ran = self.run(&format!("--json {words}"), arguments);
        ran.exits(0, &[]);
        ran.json()["completed"][0].clone()
    }

    #[track_caller]
    fn output(&self, words: &str, arguments: &[&str]) -> String {
        self.completed(words, arguments)["output"].as_str().unwrap().trim().into()
    }

    /// A file that only code outside the sandbox can make.
    fn proof(&self) -> String {
        self.home.path().join("escaped").display().to_string()
    }

    #[track_caller]
    fn expect_no_escape(&self) {
        assert!(!self.home.path().join("escaped").exists());
    }
}

/// A web server on the loopback, which gives the same body for every path and counts its requests.
pub struct Server {
    pub port: u16,
    requests: Arc<AtomicUsize>,
}

impl Server {
    pub fn start(body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                requests.fetch_add(1, SeqCst);
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len());
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        server
    }

    pub fn requests(&self) -> usize {
        self.requests.load(SeqCst)
    }
}
