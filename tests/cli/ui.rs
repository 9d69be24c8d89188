//! What the server of `ui` refuses. `scripts/test-ui` has the page itself, in a browser.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use crate::{coding_agents, project::*};

struct Server {
    _process: Process,
    host: String,
    token: String,
}

impl Server {
    fn start(project: &Project) -> Self {
        let mut process = project.start("ui");
        let url = BufReader::new(process.child().stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let parts: Vec<&str> = url.split('/').collect();
        Self { _process: process, host: parts[2].into(), token: parts[3].into() }
    }

    /// Gives the whole response.
    fn raw(&self, method: &str, path: &str, headers: &str, body: &str) -> String {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        let head = format!("Content-Type: application/x-www-form-urlencoded\r\nContent-Length: {}", body.len());
        // The server may answer and close before it has read a body that is too large.
        let _ = write!(stream, "{method} {path} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n{head}\r\n\r\n{body}");
        let mut response = String::new();
        let _ = stream.read_to_string(&mut response);
        response
    }

    #[track_caller]
    fn expect(&self, method: &str, path: &str, body: &str, status: u16, words: &str) {
        let response = self.raw(method, &format!("/{}/{path}", self.token), &format!("Host: {}", self.host), body);
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")) && response.contains(words), "{response}");
    }
}

#[test]
fn without_the_token_or_from_elsewhere_a_request_gets_nothing() {
    let project = Project::new();
    let _run = project.start("run work block --root private-name");
    eventually("it runs", || !project.log().is_empty());
    let server = Server::start(&project);
    let id = &project.children("private-name", "id")[0];
    let ours = format!("Host: {}", server.host);
    let token = server.token.as_str();
    for (token, headers) in [
        ("", ours.clone()),
        (&token[1..], ours.clone()),
        (token, ours.replace("127.0.0.1", "other.invalid")),
        (token, "Host: 127.0.0.1:1".into()),
        (token, format!("{ours}\r\nOrigin: http://other.invalid")),
        (token, format!("{ours}\r\nOrigin: null")),
    ] {
        for (method, path) in
            [("GET", String::new()), ("GET", "assets/main.js".into()), ("POST", format!("do/cancel/{id}"))]
        {
            let response = server.raw(method, &format!("/{token}/{path}"), &headers, "key=1");
            assert!(response.starts_with("HTTP/1.1 403") && !response.contains("private-name"), "{response}");
        }
    }
    assert_eq!(project.children("private-name", "status"), ["running"]);
    server.expect("GET", "", "", 200, "private-name");
}

#[test]
fn what_cannot_be_done_is_said_plainly() {
    let project = Project::new();
    project.run("ui").exits(2, &["subagents.db", "subagents run", "--store"]);
    project.sh("mkdir sessions");
    coding_agents::add(&project, "coder", "", "");
    let run = project.start_with("run coder --root r", &["sh touch made ;; say done"]);
    let ask = coding_agents::first_ask(&project, "r");
    let server = Server::start(&project);
    project.run(&format!("ui --port {}", server.host.split_once(':').unwrap().1)).exits(2, &["is in use"]);

    let answer = format!("do/answer/{}", project.json("tree r")["id"].as_str().unwrap());
    server.expect("POST", &answer, &format!("ask={}&verdict=yes", ask["id"]), 422, "lacks its key");
    server.expect("POST", &answer, &format!("key=1&ask={}&json=7", ask["id"]), 422, "Not done");
    project.run(&format!("answer r {} false", ask["id"])).exits(0, &[]);
    server.expect("POST", &answer, &format!("key=2&ask={}&verdict=yes", ask["id"]), 422, "somebody else");
    run.finish().exits(0, &[]);
    assert!(!project.path("made").exists());

    let send = format!("do/send/{}", ask["agent"].as_str().unwrap());
    server.expect("POST", &send, &format!("key=3&text={}", "x".repeat(4 << 20)), 413, "at most 4 MiB");
    server.expect("POST", &send, "key=4&text=+", 422, "empty");
    server.expect("GET", &format!("tree/{}", subagents::AgentId::generate()), "", 404, "cannot be shown");
    project.sh("rm subagents.db*");
    server.expect("GET", "", "", 503, "is gone");
}

#[test]
fn a_repeated_request_does_nothing_twice() {
    let project = Project::new();
    project.write("agents/flop.toml", "description = 'Fails each time'\ncommand = ['sh', '-c', 'echo >> runs; false']");
    project.run("run flop input --root r").exits(1, &[]);
    let id = &project.children("r", "id")[0];
    let runs_at_rest = || {
        eventually("nothing runs", || project.json("tree")[0]["owner"].is_null());
        project.sh("wc -l < runs")
    };

    let server = Server::start(&project);
    for _ in 0..2 {
        server.expect("POST", &format!("do/retry/{id}"), "key=1", 200, "retried");
        assert_eq!(runs_at_rest(), "2");
    }
    // A message's key is in the journal, so another server knows it too.
    for server in [server, Server::start(&project)] {
        server.expect("POST", &format!("do/send/{id}"), "key=2&text=again", 200, "Sent");
        assert_eq!(runs_at_rest(), "3");
    }
}
