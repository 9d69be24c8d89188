//! `examples/chat` over HTTP and under SIGKILL, and a person's commands on its store.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::PathBuf,
    sync::LazyLock,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde_json::{Value, json};
use subagents::{Cursor, SqliteStore, observe::Observer, testing::check_history};

use crate::project::*;

static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| example("chat"));

/// Seconds to approve a refund, which no test outlasts.
const LONG_DEADLINE: u64 = 3600;
const SHORT_DEADLINE: u64 = 2;

/// The example as a process. The tests hold one conversation with it, named `order`.
struct Service<'a> {
    project: &'a Project,
    process: Option<Process>,
    address: String,
}

impl<'a> Service<'a> {
    fn new(project: &'a Project) -> Self {
        let mut service = Self { project, process: None, address: String::new() };
        service.start(LONG_DEADLINE);
        service
    }

    fn start(&mut self, seconds_to_approve: u64) {
        let log = File::options().create(true).append(true).open(self.project.path("log")).unwrap();
        let earlier_starts = self.printed("listening on ").len();
        let mut command = self.project.program(EXAMPLE.to_str().unwrap());
        command.args(["0", &self.project.store, &seconds_to_approve.to_string()]).stdout(log);
        self.process = Some(Process::of(&mut command));
        eventually("the service listens", || self.printed("listening on ").len() > earlier_starts);
        self.address = self.printed("listening on ").remove(earlier_starts);
    }

    /// Sends SIGKILL.
    fn kill(&mut self) {
        self.process = None;
    }

    fn restart(&mut self) {
        self.kill();
        self.start(LONG_DEADLINE);
    }

    /// The rest of each line that begins with `start`, from all of the service's processes.
    fn printed(&self, start: &str) -> Vec<String> {
        let log = fs::read_to_string(self.project.path("log")).unwrap();
        log.lines().filter_map(|line| line.strip_prefix(start)).map(Into::into).collect()
    }

    /// HTTP/1.0 keeps the response free of chunks.
    fn send(&self, method: &str, path: &str, headers: &[&str], body: &str) -> TcpStream {
        let mut request = format!("{method} /chats/order/{path} HTTP/1.0\r\nContent-Length: {}\r\n", body.len());
        for header in headers {
            request += &format!("{header}\r\n");
        }
        request += &format!("\r\n{body}");
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn get(&self, path: &str) -> Response {
        Response::read(self.send("GET", path, &[], ""))
    }

    fn message(&self, key: &str, text: &str) -> Response {
        Response::read(self.send("POST", "messages", &[&format!("Idempotency-Key: {key}")], text))
    }

    fn answer(&self, ask: &Value, answer: Value) -> Response {
        let path = format!("asks/{}", ask["id"]);
        Response::read(self.send("POST", &path, &["Content-Type: application/json"], &answer.to_string()))
    }

    fn webhook(&self, key: &str, value: Value) -> Response {
        let headers = ["Content-Type: application/json", &format!("Idempotency-Key: {key}")];
        Response::read(self.send("POST", "settled", &headers, &value.to_string()))
    }

    fn asks(&self) -> Vec<Value> {
        serde_json::from_str(&self.get("asks").body).unwrap()
    }

    /// Asks for a refund, and gives its approval once that is open.
    fn ask_for_refund(&self, cents: u64) -> Value {
        let text = format!("refund {cents}");
        self.message(&text, &text).has(202, "");
        let mut open = None;
        eventually("the approval is open", || {
            open = self.asks().into_iter().find(|ask| ask["subject"]["cents"] == cents);
            open.is_some()
        });
        open.unwrap()
    }
}

#[derive(Debug)]
struct Response {
    status: u16,
    body: String,
}

impl Response {
    fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Self { status: head.split(' ').nth(1).unwrap().parse().unwrap(), body: body.into() }
    }

    #[track_caller]
    fn has(&self, status: u16, words: &str) {
        assert_eq!(self.status, status, "{self:?}");
        assert!(self.body.contains(words), "{words:?} is not in {self:?}");
    }
}

#[derive(Debug, Default, PartialEq)]
struct SentEvent {
    id: u64,
    name: String,
    data: String,
}

/// Reads the feed as a browser does: when the connection ends, it reconnects with the last id that it has had.
#[derive(Default)]
struct Follower {
    connection: Option<BufReader<TcpStream>>,
    connections: usize,
    events: Vec<SentEvent>,
}

impl Follower {
    /// Reads up to the next event that has this name and these words.
    fn expect(&mut self, service: &Service, name: &str, words: &str) {
        loop {
            let connection = match self.connection.take() {
                Some(connection) => connection,
                None => self.connect(service),
            };
            let Some(event) = read_event(self.connection.insert(connection)) else {
                self.connection = None;
                continue;
            };
            let is_expected = event.name == name && event.data.contains(words);
            self.events.push(event);
            if is_expected {
                return;
            }
        }
    }

    fn connect(&mut self, service: &Service) -> BufReader<TcpStream> {
        self.connections += 1;
        assert!(self.connections < 20, "the feed keeps ending");
        let stream = match self.events.last() {
            Some(last) => service.send("GET", "events", &[&format!("Last-Event-ID: {}", last.id)], ""),
            None => service.send("GET", "events", &[], ""),
        };
        let mut connection = BufReader::new(stream);
        let head = read_block(&mut connection).unwrap();
        assert!(head.contains(&"content-type: text/event-stream".into()), "{head:?}");
        connection
    }
}

/// Gives the lines up to an empty one, or `None` if the connection ends first.
fn read_block(connection: &mut BufReader<TcpStream>) -> Option<Vec<String>> {
    let mut block = Vec::new();
    for line in connection.lines() {
        let line = line.expect("the feed fell silent");
        if line.is_empty() {
            return Some(block);
        }
        block.push(line);
    }
    None
}

fn read_event(connection: &mut BufReader<TcpStream>) -> Option<SentEvent> {
    let mut event = SentEvent::default();
    for line in read_block(connection)? {
        match line.split_once(": ") {
            Some(("id", id)) => event.id = id.parse().unwrap(),
            Some(("event", name)) => event.name = name.into(),
            Some(("data", data)) => event.data = data.into(),
            _ => panic!("the feed has the line {line:?}"),
        }
    }
    Some(event)
}

fn observer(project: &Project) -> Observer {
    Observer::new(SqliteStore::open_read_only(project.path(&project.store)).unwrap())
}

/// Checks the conversation's history, and gives its journal as the feed should send it.
async fn checked_journal(project: &Project) -> Vec<SentEvent> {
    let observer = observer(project);
    let root = observer.resolve("order").await.unwrap();
    check_history(&observer.history(root).await.unwrap()).unwrap();
    let mut events = Vec::new();
    for (id, record) in (1..).zip(observer.journal(root, Cursor::START).await.unwrap()) {
        events.push(SentEvent { id, name: record.event().name().into(), data: json!(record.event()).to_string() });
    }
    events
}

/// The text of each event of this name.
fn texts(events: &[SentEvent], name: &str) -> Vec<String> {
    let mut texts = Vec::new();
    for event in events.iter().filter(|event| event.name == name) {
        let data: Value = serde_json::from_str(&event.data).unwrap();
        texts.push(data[name]["text"].as_str().unwrap().into());
    }
    texts
}

#[tokio::test]
async fn a_conversation_and_its_feed_outlast_kills() {
    let project = Project::new();
    let mut service = Service::new(&project);
    let mut feed = Follower::default();
    let yes = || json!({"approved": true});

    // A message is safe to repeat, also after a kill.
    service.message("first", "hello").has(202, "");
    feed.expect(&service, "said", "You said: hello");
    service.restart();
    service.message("first", "hello").has(202, "");
    service.message("first", "other words").has(409, "already used");

    // A kill in mid-step. The step is done again, with no request to set it off.
    let slow = "a".repeat(100);
    service.message("slow", &slow).has(202, "");
    eventually("the model is at work", || service.printed("model: ").contains(&slow));
    service.restart();
    feed.expect(&service, "said", &slow);

    // A kill while an approval is open, and then a message in place of an answer.
    let steered = service.ask_for_refund(900);
    service.restart();
    assert_eq!(service.asks(), std::slice::from_ref(&steered));
    let early = service.ask_for_refund(100);
    service.answer(&steered, yes()).has(400, "is not open");

    // A kill between a webhook and its wait. The lead passes over an early one of the wrong type.
    service.webhook("delivery 1", json!({"receipt": 1})).has(202, "");
    service.webhook("delivery 2", json!({"receipt": "early"})).has(202, "");
    service.restart();
    service.webhook("delivery 2", json!({"receipt": "early"})).has(202, "");
    service.answer(&early, yes()).has(202, "");
    feed.expect(&service, "said", "Refunded 100 cents");

    // A kill while the lead waits for a webhook, which shows that the repeated delivery was not kept.
    let awaited = service.ask_for_refund(200);
    service.answer(&awaited, yes()).has(202, "");
    feed.expect(&service, "progressed", "does not fit its type");
    feed.expect(&service, "parked", "signal");
    service.restart();
    service.webhook("delivery 3", json!({"receipt": 3})).has(422, "does not fit its schema");
    service.webhook("delivery 3", json!({"receipt": "awaited"})).has(202, "");
    feed.expect(&service, "said", "Refunded 200 cents");

    let refused = service.ask_for_refund(300);
    service.answer(&refused, json!({"approved": false, "why": "too much"})).has(202, "");
    feed.expect(&service, "said", "too much");

    // The deadline passes while no process runs. The next one's longer deadline does not move it.
    service.kill();
    service.start(SHORT_DEADLINE);
    let expired = service.ask_for_refund(400);
    service.kill();
    let deadline = UNIX_EPOCH + Duration::from_millis(expired["until"].as_u64().unwrap());
    eventually("the deadline has passed", || SystemTime::now() > deadline);
    service.start(LONG_DEADLINE);
    service.answer(&expired, yes()).has(400, "its deadline passed at");
    feed.expect(&service, "said", "in time");

    service.message("last", "bye").has(202, "");
    feed.expect(&service, "ended", "Goodbye.");

    assert_eq!(feed.events, checked_journal(&project).await);
    assert!(feed.connections >= 5, "the feed had {} connections", feed.connections);
    let messages = ["hello", &slow, "refund 900", "refund 100", "refund 200", "refund 300", "refund 400", "bye"];
    assert_eq!(texts(&feed.events, "received"), messages);
    let replies = [
        "You said: hello",
        &format!("You said: {slow}"),
        "Refunded 100 cents, with the receipt early.",
        "Refunded 200 cents, with the receipt awaited.",
        "The refund was refused: too much",
        "Nobody approved the refund in time.",
    ];
    assert_eq!(texts(&feed.events, "said"), replies);
    let rounds = feed.events.iter().filter(|event| event.name == "repeated").count();
    assert_eq!(rounds, messages.len());

    // Only the step that a kill cut short was done twice.
    let mut model_calls = messages.to_vec();
    model_calls.insert(1, &slow);
    assert_eq!(service.printed("model: "), model_calls);
    let payments = service.printed("bank: ");
    let amounts: Vec<&str> = payments.iter().map(|payment| payment.split(',').next().unwrap()).collect();
    assert_eq!(amounts, ["100 cents", "200 cents"]);
}

#[tokio::test]
async fn only_a_message_creates_a_conversation() {
    let project = Project::new();
    let service = Service::new(&project);
    assert!(service.address.starts_with("127.0.0.1:"));

    service.get("events").has(404, "no conversation");
    service.get("asks").has(404, "no conversation");
    service.answer(&json!({"id": 1}), json!({"approved": true})).has(404, "no conversation");
    service.webhook("delivery", json!({"receipt": "stray"})).has(404, "no conversation");
    Response::read(service.send("POST", "messages", &[], "hello")).has(400, "Idempotency-Key");
    assert_eq!(observer(&project).roots().await.unwrap().len(), 0);

    service.message("first", "hello").has(202, "");
    assert_eq!(observer(&project).roots().await.unwrap().len(), 1);
    Response::read(service.send("GET", "events", &["Last-Event-ID: seven"], "")).has(400, "must be a number");
}

#[tokio::test]
async fn a_person_answers_and_signals_from_the_command_line() {
    let project = Project::new();
    let service = Service::new(&project);
    let mut feed = Follower::default();

    service.ask_for_refund(900);
    let ask = project.json("asks order")[0].clone();
    assert_eq!(ask["name"], "refund");
    assert_eq!(ask["subject"], json!({"cents": 900}));
    let answer = |words: &str| project.start_with(&format!("answer order {} {words}", ask["id"]), &["too much"]);
    answer("yes --why").finish().exits(2, &["a reason goes with a no"]);
    answer("no --why").finish().exits(0, &[]);
    feed.expect(&service, "said", "The refund was refused: too much");

    let ask = service.ask_for_refund(100);
    project.run(&format!("answer order {} yes", ask["id"])).exits(0, &[]);
    eventually("the lead waits for the signal", || project.run("tree order").out.contains("queued (signal)"));

    let signal = r#"signal order settled {"receipt":"R-1"} --key delivery"#;
    let from_an_agent = Process::of(project.command(signal).env("SUBAGENTS_AGENT_ID", "x"));
    from_an_agent.finish().exits(2, &["an agent may not"]);
    project.run("signal order settled {receipt").exits(2, &["it is not JSON"]);
    project.run(r#"signal order settled {"receipt":1}"#).exits(2, &["does not fit its schema", "was not recorded"]);
    project.run(signal).exits(0, &[r#"has the signal "settled""#]);
    feed.expect(&service, "said", "Refunded 100 cents, with the receipt R-1.");

    assert_eq!(project.json(signal), json!({"id": ask["agent"], "signalled": "settled"}));
    project.run(&signal.replace("R-1", "R-2")).exits(2, &["already used"]);
    let journal = checked_journal(&project).await;
    assert_eq!(journal.iter().filter(|event| event.name == "signalled").count(), 1);
}

#[test]
fn a_person_sets_and_widens_a_gate_while_the_service_runs() {
    let project = Project::new();
    let service = Service::new(&project);
    let mut feed = Follower::default();

    project.run("gate model=1/1h").exits(0, &[r#"the gate "model" is set"#]);
    service.message("first", "one").has(202, "");
    service.message("second", "two").has(202, "");
    feed.expect(&service, "said", "You said: one");
    eventually("the second call waits", || project.run("diagnostics order").out.contains("the gate model"));

    let from_an_agent = Process::of(project.command("gate model=5").env("SUBAGENTS_AGENT_ID", "x"));
    from_an_agent.finish().exits(2, &["an agent may not"]);
    project.run("gate model").exits(2, &["NAME="]);
    assert_eq!(service.printed("model: "), ["one"]);

    assert_eq!(project.json("gate model=5"), json!({"gate": "model"}));
    feed.expect(&service, "said", "You said: two");
}

#[test]
fn the_command_line_leaves_a_programs_own_code_to_that_program() {
    let project = Project::new();
    let mut service = Service::new(&project);
    service.ask_for_refund(900);
    service.kill();

    project.run("resume order").exits(2, &["a program's own code", "only that program can resume"]);
    project.run("cancel order").exits(0, &[]);
    project.run("retry order").exits(0, &["that program runs what is retried"]);
    service.restart();
    eventually("the approval is open again", || service.asks().len() == 1);
    let ask = &service.asks()[0];
    project.run(&format!("answer order {} no", ask["id"])).exits(0, &[]);
    Follower::default().expect(&service, "said", "The refund was refused");
}
