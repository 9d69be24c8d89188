//! A small coding agent for the tests, with the habits of the real ones: scripted-acp-agent HOME [QUIRK]
//!
//! A prompt is a script, with `;;` between its steps. It starts in a mode that never asks, plays its history back when a
//! session is loaded, sends notifications of its own, and gives a cost that is the total of the session.

use std::{
    fs,
    io::{self, Write},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

struct Agent {
    home: String,
    session: String,
    asks: bool,
    is_cancelled: bool,
    servers: Value,
}

fn send(mut message: Value) {
    message["jsonrpc"] = "2.0".into();
    println!("{message}");
}

fn receive() -> Value {
    let Some(line) = io::stdin().lines().next() else { std::process::exit(0) };
    serde_json::from_str(&line.unwrap()).unwrap()
}

fn update(kind: &str, mut update: Value) {
    update["sessionUpdate"] = kind.into();
    send(json!({"method": "session/update", "params": {"sessionId": "s", "update": update}}));
}

fn say(text: &str) {
    for character in text.chars() {
        update("agent_message_chunk", json!({"content": {"type": "text", "text": character}}));
    }
}

fn main() {
    let home = std::env::args().nth(1).unwrap();
    let quirk = std::env::args().nth(2).unwrap_or_default();
    let mut agent = Agent { home, session: String::new(), asks: false, is_cancelled: false, servers: Value::Null };
    if quirk == "junk" {
        io::stdout().write_all(b"Welcome!\n\xff\xfe\n{\"level\": \"info\"}\n[1, 2]\n{broken\n\n").unwrap();
    }
    loop {
        let request = receive();
        let params = &request["params"];
        let modes = json!({"currentModeId": "auto", "availableModes": [{"id": "auto", "name": "Auto"}, {"id": "default", "name": "Ask"}]});
        let choices = ["small", "Large"].map(|model| json!({"value": model, "name": model}));
        let models = json!([{
            "id": "m", "name": "Model", "category": "model", "type": "select", "currentValue": "small", "options": choices,
        }]);
        let answer = match (request["method"].as_str().unwrap_or_default(), &*quirk) {
            (_, "mute") | ("session/cancel" | "", _) => continue,
            ("initialize", _) => Ok(json!({
                "protocolVersion": 1, "agentCapabilities": {"loadSession": true}, "agentInfo": {"name": quirk, "version": "1"},
            })),
            ("session/new", "logged-out") => Err((-32000, "Authentication required")),
            ("session/load", "forgetful") => Err((-32002, "Resource not found")),
            ("session/new" | "session/load", _) => {
                agent.session = params["sessionId"].as_str().map_or(std::process::id().to_string(), Into::into);
                agent.servers = params["mcpServers"].clone();
                for old in agent.lines("prompts") {
                    say(&format!("replayed {old}"));
                }
                Ok(json!({"sessionId": agent.session, "modes": modes, "configOptions": models}))
            }
            ("session/set_mode", _) => {
                agent.asks = params["modeId"] == "default";
                Ok(json!({}))
            }
            ("session/set_config_option", _) if params["value"] == "Large" => Ok(json!({"configOptions": models})),
            ("session/prompt", _) => agent.prompt(params["prompt"][0]["text"].as_str().unwrap()),
            _ => Err((-32602, "Invalid params")),
        };
        send(json!({"method": "_vendor/status", "params": {}}));
        send(match answer {
            Ok(result) => json!({"id": request["id"], "result": result}),
            Err((code, message)) => json!({"id": request["id"], "error": {"code": code, "message": message}}),
        });
    }
}

impl Agent {
    fn lines(&self, file: &str) -> Vec<String> {
        fs::read_to_string(format!("{}/{}.{file}", self.home, self.session))
            .unwrap_or_default()
            .lines()
            .map(Into::into)
            .collect()
    }

    fn store(&self, file: &str, lines: &[String]) {
        fs::write(format!("{}/{}.{file}", self.home, self.session), lines.join("\n")).unwrap();
    }

    fn prompt(&mut self, text: &str) -> Result<Value, (i32, &'static str)> {
        let mut prompts = self.lines("prompts");
        prompts.push(text.replace('\n', " "));
        self.store("prompts", &prompts);
        let script = text.rsplit("\n\n").next().unwrap();
        let script =
            if script.contains("Reply with the JSON alone") { &self.lines("corrected").join("") } else { script };
        let script = if script.contains("these commands are killed") { "say waited" } else { script };
        let script = if script.contains("stopped to be told") { "say told" } else { script };
        let mut steps = if script.contains("do nothing twice") || script.contains("This call was refused") {
            self.lines("steps")
        } else {
            script.split(";;").map(Into::into).collect()
        };
        let mut stop = "end_turn".to_owned();
        while !steps.is_empty() && !self.is_cancelled {
            let step = steps.remove(0);
            self.store("steps", &steps);
            match step.trim().split_once(' ').unwrap_or((step.trim(), "")) {
                ("say", text) => say(text),
                ("if-corrected", text) => self.store("corrected", &[format!("say {text}")]),
                ("recall", _) => say(&prompts.join(" | ")),
                ("stop", reason) => stop = reason.into(),
                ("error", _) => return Err((-32603, "the model answered 400")),
                ("die", words) => {
                    eprintln!("{words}");
                    std::process::exit(9);
                }
                ("quiet", words) => eprintln!("{words}"),
                ("raw", line) => println!("{line}"),
                ("update", json) => {
                    println!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"update":{json}}}}}"#)
                }
                ("flood", _) => loop {
                    update("agent_message_chunk", json!({"content": {"type": "text", "text": "x".repeat(100_000)}}));
                },
                ("values", count) => {
                    let values = "0,".repeat(count.parse().unwrap());
                    let call = format!(r#"{{"sessionUpdate":"tool_call","toolCallId":"a","rawInput":[{values}0]}}"#);
                    println!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"update":{call}}}}}"#);
                }
                // While the file exists, it has the limit that the file says.
                ("limit", file) if let Ok(message) = fs::read_to_string(file) => {
                    fs::File::options()
                        .append(true)
                        .create(true)
                        .open(format!("{file}.met"))
                        .unwrap()
                        .write_all(b"\n")
                        .unwrap();
                    steps.insert(0, step);
                    self.store("steps", &steps);
                    return Err((-32603, message.leak()));
                }
                ("limit", _) => {}
                ("hang", _) => while receive()["method"] != "session/cancel" {},
                (tool, rest) => self.use_tool(tool, rest),
            }
            self.is_cancelled |= step.trim() == "hang";
        }
        update("plan", json!({"entries": [{"content": "all of it", "priority": "high", "status": "completed"}]}));
        update(
            "usage_update",
            json!({"used": 99_999, "size": 200_000, "cost": {"amount": 0.25 * prompts.len() as f64, "currency": "USD"}}),
        );
        let stop = if self.is_cancelled { "cancelled" } else { &stop };
        Ok(
            json!({"stopReason": stop, "usage": {"totalTokens": 1050, "inputTokens": 900, "cachedReadTokens": 100, "outputTokens": 50}}),
        )
    }

    fn use_tool(&mut self, tool: &str, rest: &str) {
        let id = format!("call {}", self.lines("steps").len());
        let call = match tool {
            "sh" => json!({"toolCallId": id, "kind": "execute", "title": rest, "rawInput": {"command": rest}}),
            "write" => json!({"toolCallId": id, "kind": "edit", "title": "Write", "locations": [{"path": rest}]}),
            "call" => {
                let mut call: Value = serde_json::from_str(rest).unwrap();
                call["toolCallId"] = id.clone().into();
                call
            }
            _ => json!({"toolCallId": id, "kind": "other", "name": format!("mcp__subagents__{tool}"), "title": tool}),
        };
        update("tool_call", call);
        let is_allowed = !self.asks || self.ask(&id);
        match tool {
            _ if !is_allowed => {}
            // As Claude Code's do, its commands leave its process group.
            "sh" => {
                let mut command = Command::new("setsid");
                command.args(["--wait", "sh", "-c", rest]).stdin(Stdio::null()).stdout(Stdio::null());
                let _ = command.status();
            }
            "call" => say("granted"),
            "write" => fs::write(rest, "written").unwrap(),
            _ => say(&self.call_mcp(tool, rest)),
        }
        update(
            "tool_call_update",
            json!({"toolCallId": id, "status": if is_allowed { "completed" } else { "failed" }}),
        );
    }

    fn ask(&mut self, id: &str) -> bool {
        let options = [("0", "allow_always"), ("x", "reject_once"), ("k", "allow_once")]
            .map(|(id, kind)| json!({"optionId": id, "name": kind, "kind": kind}));
        send(
            json!({"id": 0, "method": "session/request_permission", "params": {"sessionId": "s", "toolCall": {"toolCallId": id}, "options": options}}),
        );
        let answer = receive();
        self.is_cancelled |= answer["method"] == "session/cancel";
        answer["result"]["outcome"]["optionId"] == "k"
    }

    fn call_mcp(&self, tool: &str, arguments: &str) -> String {
        let server = &self.servers[0];
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut command = Command::new(text(&server["command"]));
        command
            .arg(text(&server["args"][0]))
            .env_clear()
            .env(text(&server["env"][0]["name"]), text(&server["env"][0]["value"]));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        let call = json!({"name": tool, "arguments": serde_json::from_str::<Value>(arguments).unwrap()});
        let mut input = process.stdin.take().unwrap();
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello})).unwrap();
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call})).unwrap();
        let answer = io::BufRead::lines(io::BufReader::new(process.stdout.take().unwrap())).nth(1).unwrap().unwrap();
        drop(input);
        process.wait().unwrap();
        answer
    }
}
