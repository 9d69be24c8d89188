//! Records as bytes.
//!
//! A page has one line for each record. A line has seven fields, separated by tabs: the agent, the number in its
//! journal, the parent, the number in the parent's journal, the time, the event's JSON, and a CRC-32 of all that.

use std::num::NonZeroU64;

use crate::{AgentId, Error, Result, Timestamp, lifecycle::Record};

/// Reading one agent's journal reads whole pages, so pages stay small.
const PAGE_BYTES: usize = 32 << 10;
/// No line is shorter than its id, time, event and checksum.
const LEAST_LINE_BYTES: usize = 64;
pub(in crate::store) const MOST_RECORDS_IN_A_PAGE: u64 = (PAGE_BYTES / LEAST_LINE_BYTES + 1) as u64;

/// Most lines have a length in this range. The two numbers only serve to reserve memory.
const SHORT_LINE_BYTES: usize = 200;
const LONG_LINE_BYTES: usize = 256;

/// Consecutive records of one tree, encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// The position of the first record.
    pub first: u64,
    /// The records.
    pub body: Vec<u8>,
}

impl Page {
    /// A page with these fields.
    pub fn new(first: u64, body: Vec<u8>) -> Self {
        Self { first, body }
    }

    /// Takes records from the front of `records` until a page is full. With the page come the journals that have
    /// records in it, each with its last number there.
    pub(in crate::store) fn encode_next(records: &mut &[Record]) -> Option<(Self, Vec<(AgentId, u64)>)> {
        let first = records.first()?.position;
        let expected_bytes = (records.len() * LONG_LINE_BYTES).min(PAGE_BYTES + 2 * LONG_LINE_BYTES);
        let mut body = Vec::with_capacity(expected_bytes);
        let mut journals: Vec<(AgentId, u64)> = Vec::new();
        while body.len() < PAGE_BYTES
            && let Some(record) = records.split_off_first()
        {
            write_line(record, &mut body);
            journals.extend(record.journals());
        }
        // Each agent's highest number is sorted first, so that it is the one that stays.
        journals.sort_unstable_by_key(|&(agent, number)| (agent, std::cmp::Reverse(number)));
        journals.dedup_by_key(|&mut (agent, _)| agent);
        Some((Self { first, body }, journals))
    }

    /// All the records, or those in the journal of `only`. `root` names the page's tree in an error.
    pub(in crate::store) fn decode(&self, root: AgentId, only: Option<AgentId>) -> Result<Vec<Record>> {
        let mut records = Vec::with_capacity(self.body.len() / SHORT_LINE_BYTES);
        for record in self.decode_each(root, only) {
            records.push(record?);
        }
        Ok(records)
    }

    /// Like [`decode`](Self::decode), but it skips the records that are damaged.
    pub(in crate::store) fn sound_records(&self, root: AgentId, only: Option<AgentId>) -> impl Iterator<Item = Record> {
        self.decode_each(root, only).filter_map(Result::ok)
    }

    fn decode_each(&self, root: AgentId, only: Option<AgentId>) -> impl Iterator<Item = Result<Record>> {
        let only = only.map(|agent| agent.to_string());
        let mut rest = &self.body[..];
        let mut next_position = self.first;
        std::iter::from_fn(move || {
            while !rest.is_empty() {
                let line = take_until(&mut rest, b'\n');
                let position = next_position;
                next_position = position.saturating_add(1);
                if only.as_deref().is_none_or(|agent| is_in_journal(line, agent)) {
                    return Some(parse_line(line, position).map_err(|reason| damaged(root, line, position, reason)));
                }
            }
            None
        })
    }
}

fn write_line(record: &Record, out: &mut Vec<u8>) {
    let start = out.len();
    let mut write_field = |text: &str| {
        out.extend_from_slice(text.as_bytes());
        out.push(b'\t');
    };
    for (agent, number) in record.journals() {
        write_field(agent.encode(&mut [0; 36]));
        write_field(itoa::Buffer::new().format(number));
    }
    if record.parent.is_none() {
        write_field("");
        write_field("");
    }
    write_field(itoa::Buffer::new().format(record.at.as_millis()));
    // Writing to a vector cannot fail, and every map in an event has string keys.
    let _ = serde_json::to_writer(&mut *out, &record.event);

    let checksum = crc32fast::hash(&out[start..]);
    out.push(b'\t');
    out.extend_from_slice(itoa::Buffer::new().format(checksum).as_bytes());
    out.push(b'\n');
}

/// Whether the line's agent or parent has this id. This is much cheaper than parsing the line.
fn is_in_journal(line: &[u8], agent: &str) -> bool {
    fields(line).take(3).any(|field| field == agent.as_bytes())
}

fn parse_line(line: &[u8], position: u64) -> Result<Record, String> {
    let mut rest = without_checksum(line).ok_or("its checksum does not match")?;
    let header = take_header(&mut rest).ok_or("its header is malformed")?;
    let json = str::from_utf8(rest).map_err(|error| error.to_string())?;
    let event = serde_json::from_str(json).map_err(|error| format!("{error}; did a later release write it?"))?;
    Ok(Record { position, at: header.time, agent: header.agent, number: header.number, parent: header.parent, event })
}

/// The line up to its last field, if that field is the right checksum.
fn without_checksum(line: &[u8]) -> Option<&[u8]> {
    let last_tab = memchr::memrchr(b'\t', line)?;
    let content = &line[..last_tab];
    let checksum = parse_number(&line[last_tab + 1..])?;
    (checksum == u64::from(crc32fast::hash(content))).then_some(content)
}

/// The fields of a line that come before its event.
struct LineHeader {
    agent: AgentId,
    number: u64,
    /// The parent, and the record's number in the parent's journal.
    parent: Option<(AgentId, NonZeroU64)>,
    time: Timestamp,
}

fn take_header(rest: &mut &[u8]) -> Option<LineHeader> {
    let agent = parse_id(take_until(rest, b'\t'))?;
    let number = parse_number(take_until(rest, b'\t'))?;
    let parent_id = take_until(rest, b'\t');
    let number_in_parent = take_until(rest, b'\t');
    let parent = if parent_id.is_empty() {
        None
    } else {
        Some((parse_id(parent_id)?, NonZeroU64::new(parse_number(number_in_parent)?)?))
    };
    let time = Timestamp::from_millis(parse_number(take_until(rest, b'\t'))?);
    Some(LineHeader { agent, number, parent, time })
}

/// Takes from `rest` all up to the next `separator`, and drops the separator.
fn take_until<'a>(rest: &mut &'a [u8], separator: u8) -> &'a [u8] {
    let end = memchr::memchr(separator, rest).unwrap_or(rest.len());
    let (taken, after) = rest.split_at(end);
    *rest = after.get(1..).unwrap_or_default();
    taken
}

fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b'\t')
}

fn parse_id(field: &[u8]) -> Option<AgentId> {
    let uuid = uuid::Uuid::try_parse_ascii(field).ok()?;
    Some(AgentId::from_bytes(uuid.into_bytes()))
}

fn parse_number(field: &[u8]) -> Option<u64> {
    if field.is_empty() {
        return None;
    }
    let mut number: u64 = 0;
    for &byte in field {
        let digit = char::from(byte).to_digit(10)?;
        number = number.checked_mul(10)?.checked_add(digit.into())?;
    }
    Some(number)
}

/// The error for a damaged line. It names the line's agent and number, or its tree and position if those are unreadable.
fn damaged(root: AgentId, line: &[u8], position: u64, reason: String) -> Error {
    let mut fields = fields(line);
    let agent = fields.next().and_then(parse_id);
    let number = fields.next().and_then(parse_number);
    if let (Some(agent), Some(number)) = (agent, number) {
        return Error::Damaged { agent, number, reason };
    }
    let reason = format!("{reason}; its own agent is unreadable, so this is its root and its position in the tree");
    Error::Damaged { agent: root, number: position, reason }
}
