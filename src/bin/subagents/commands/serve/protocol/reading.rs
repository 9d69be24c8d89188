//! From the client's bytes to its messages. Whatever is wrong with one line, the next line is read as usual.

use std::io::{self, BufRead, Read};

use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::{Map, Value, value::RawValue};

use super::{
    calls::{Control, OperatorCall, Report, SessionCall, TurnCall},
    errors::{Fault, Kind},
    jobs::{JobError, JobErrorData, JobErrorKind, JobResult},
    values::{Handle, RequestId},
};

/// This has room for the largest value of a step, or for a group of a million short calls.
pub const MAX_MESSAGE_BYTES: usize = 128 << 20;
const MAX_TRACE_BYTES: usize = 1024;
/// An error quotes the value that is wrong, which can be of any size.
const MAX_ERROR_CHARS: usize = 500;

#[derive(Debug)]
pub enum Incoming {
    Call(Call),
    /// The client's response to a job.
    JobEnded {
        job: Handle,
        result: Result<JobResult, JobError>,
    },
    /// `on` is kept, since a run counts each response to a call that was made on it.
    Malformed {
        id: Option<RequestId>,
        on: Option<Handle>,
        fault: Fault,
    },
}

#[derive(Debug)]
pub struct Call {
    /// A notification has none.
    pub id: Option<RequestId>,
    pub on: Option<Handle>,
    pub trace: Option<String>,
    pub method: Method,
}

#[derive(Debug)]
pub enum Method {
    Control(Control),
    Session(SessionCall),
    Turn(TurnCall),
    Report(Report),
    Operator(OperatorCall),
}

/// The parts stay unread here, so that a message whose content is wrong still gives its id.
#[derive(Deserialize)]
struct Envelope<'a> {
    jsonrpc: Option<String>,
    id: Option<RequestId>,
    method: Option<String>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow, default, deserialize_with = "even_if_null")]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

fn even_if_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(input).map(Some)
}

/// What any call's `params` can have beside the method's own.
#[derive(Default, Deserialize)]
struct Address {
    on: Option<Handle>,
    trace: Option<String>,
}

/// Gives `None` at the end of the input. A last line that has no end was cut short by the client's death, and is left out.
pub fn next_message(input: &mut impl BufRead, most_bytes: usize) -> io::Result<Option<Incoming>> {
    loop {
        let mut line = Vec::new();
        input.by_ref().take(most_bytes as u64 + 1).read_until(b'\n', &mut line)?;
        if !line.ends_with(b"\n") {
            if line.len() <= most_bytes {
                return Ok(None);
            }
            input.skip_until(b'\n')?;
            let why = format!("the message has more than {most_bytes} bytes; send less at once");
            return Ok(Some(malformed(None, Kind::InvalidRequest, why)));
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if !line.is_empty() {
            return Ok(Some(parse(line)));
        }
    }
}

fn parse(line: &[u8]) -> Incoming {
    if line.starts_with(b"[") {
        return malformed(None, Kind::InvalidRequest, "batches are not taken; send one object on each line");
    }
    let envelope: Envelope<'_> = match serde_json::from_slice(line) {
        Ok(envelope) => envelope,
        Err(error) if error.is_data() => return malformed(None, Kind::InvalidRequest, shorten(error)),
        Err(error) => return malformed(None, Kind::ParseError, format!("the message is not JSON: {error}")),
    };
    let Envelope { jsonrpc, id, method, params, result, error } = envelope;
    if jsonrpc.as_deref() != Some("2.0") {
        return malformed(id, Kind::InvalidRequest, r#"the message lacks "jsonrpc": "2.0""#);
    }
    if let Some(method) = method {
        return parse_call(id, &method, params.map_or("{}", RawValue::get));
    }
    let result = match (result, error) {
        (_, Some(error)) => Err(read_text(error.get()).unwrap_or_else(unreadable_response)),
        (Some(result), None) => read_text(result.get()).map_err(unreadable_response),
        (None, None) => return malformed(id, Kind::InvalidRequest, "the message has no method, result or error"),
    };
    match id {
        Some(RequestId::Number(job)) if job >= 0 => Incoming::JobEnded { job: job.unsigned_abs(), result },
        _ => malformed(None, Kind::InvalidRequest, "the response does not have the id of a job"),
    }
}

/// A job whose response cannot be read fails, so that its turn does not hang.
fn unreadable_response(why: String) -> JobError {
    let data = JobErrorData { kind: JobErrorKind::Permanent, ..JobErrorData::default() };
    JobError { message: format!("the engine cannot read the client's response: {why}"), data }
}

fn parse_call(id: Option<RequestId>, method: &str, params: &str) -> Incoming {
    let Address { on, trace } = match read_text(params) {
        Ok(address) => address,
        Err(why) => return malformed(id, Kind::InvalidParams, why),
    };
    let trace = trace.filter(|trace| trace.len() <= MAX_TRACE_BYTES);
    match parse_method(method, params) {
        Ok(method) => Incoming::Call(Call { id, on, trace, method }),
        Err(fault) => Incoming::Malformed { id, on, fault },
    }
}

fn parse_method(method: &str, params: &str) -> Result<Method, Fault> {
    let mut params: Map<String, Value> = read_text(params).map_err(|why| Fault::new(Kind::InvalidParams, why))?;
    params.remove("on");
    params.remove("trace");
    match method.split_once('.') {
        Some(("session", name)) => read_variant(method, name, params).map(Method::Session),
        Some(("turn", name)) => read_variant(method, name, params).map(Method::Turn),
        Some(("report", name)) => read_variant(method, name, params).map(Method::Report),
        Some(("operator", name)) => read_variant(method, name, params).map(Method::Operator),
        _ => read_variant(method, method, params).map(Method::Control),
    }
}

fn read_variant<T: DeserializeOwned>(method: &str, name: &str, params: Map<String, Value>) -> Result<T, Fault> {
    let tagged = Value::Object(Map::from_iter([(name.to_owned(), Value::Object(params))]));
    serde_path_to_error::deserialize(tagged).map_err(|error| {
        if error.path().iter().len() == 0 && error.inner().to_string().starts_with("unknown variant") {
            return Fault::new(Kind::MethodNotFound, shorten(format!("there is no method {method:?}")));
        }
        Fault::new(Kind::InvalidParams, shorten(error))
    })
}

fn read_text<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_json::from_str(json).map_err(shorten)
}

fn shorten(error: impl ToString) -> String {
    error.to_string().chars().take(MAX_ERROR_CHARS).collect()
}

fn malformed(id: Option<RequestId>, kind: Kind, why: impl std::fmt::Display) -> Incoming {
    Incoming::Malformed { id, on: None, fault: Fault::new(kind, why) }
}
