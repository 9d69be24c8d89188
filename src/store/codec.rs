//! Records as bytes. A page is lines of seven tab-separated fields:
//! agent, number, parent, the number in the parent's journal, time, the event's JSON, and a CRC-32 of the rest.

use std::num::NonZeroU64;

use super::Page;
use crate::{AgentId, Error, Result, Timestamp, lifecycle::Record};

/// Reading one agent's journal reads whole pages, so they stay small.
const PAGE_BYTES: usize = 32 << 10;

/// A record has over 64 bytes, with its id, time, event and checksum.
pub(super) const MOST_RECORDS_IN_A_PAGE: u64 = PAGE_BYTES as u64 / 64 + 1;

/// Encodes a page from the front of `records`, with the last number in it of each journal.
pub(super) fn next_page(records: &mut &[Record]) -> Option<(Page, Vec<(AgentId, u64)>)> {
    let first = records.first()?.position;
    let mut body = Vec::with_capacity((records.len() * 256).min(PAGE_BYTES + 512));
    let mut journals: Vec<(AgentId, u64)> = Vec::new();
    while body.len() < PAGE_BYTES
        && let Some(record) = records.split_off_first()
    {
        encode(record, &mut body);
        journals.extend(record.journals());
    }
    journals.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
    journals.dedup_by_key(|&mut (agent, _)| agent);
    Some((Page { first, body }, journals))
}

fn encode(record: &Record, out: &mut Vec<u8>) {
    let start = out.len();
    let mut field = |text: &str| {
        out.extend_from_slice(text.as_bytes());
        out.push(b'\t');
    };
    for (agent, number) in record.journals() {
        field(agent.encode(&mut [0; 36]));
        field(itoa::Buffer::new().format(number));
    }
    if record.parent.is_none() {
        field("\t");
    }
    field(itoa::Buffer::new().format(record.at.as_millis()));
    // Writing to a vector cannot fail, and every map in an event has string keys.
    let _ = serde_json::to_writer(&mut *out, &record.event);
    let checksum = crc32fast::hash(&out[start..]);
    out.push(b'\t');
    out.extend_from_slice(itoa::Buffer::new().format(checksum).as_bytes());
    out.push(b'\n');
}

/// The records of a page of the tree `root`: all of them, or those in the journal of `only`.
pub(crate) fn decode(root: AgentId, page: &Page, only: Option<AgentId>) -> Result<Vec<Record>> {
    let mut records = Vec::with_capacity(page.body.len() / 200);
    for record in decode_each(root, page, only) {
        records.push(record?);
    }
    Ok(records)
}

/// Like [`decode`], but it goes on past a record that is damaged.
pub(super) fn decode_each(root: AgentId, page: &Page, only: Option<AgentId>) -> impl Iterator<Item = Result<Record>> {
    let only = only.map(|agent| agent.to_string());
    let mut rest = &page.body[..];
    let mut next_position = page.first;
    std::iter::from_fn(move || {
        while !rest.is_empty() {
            let line = cut(&mut rest, b'\n');
            let position = next_position;
            next_position = position.saturating_add(1);
            if only.as_deref().is_none_or(|id| fields(line).take(3).any(|field| field == id.as_bytes())) {
                return Some(parse(line, position).map_err(|reason| blame(root, line, position, reason)));
            }
        }
        None
    })
}

/// Takes from `rest` all up to the next `separator`.
fn cut<'a>(rest: &mut &'a [u8], separator: u8) -> &'a [u8] {
    let (part, after) = rest.split_at(memchr::memchr(separator, rest).unwrap_or(rest.len()));
    *rest = after.get(1..).unwrap_or_default();
    part
}

fn fields(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b'\t')
}

fn id(field: &[u8]) -> Option<AgentId> {
    uuid::Uuid::try_parse_ascii(field).ok().map(|id| AgentId::from_bytes(id.into_bytes()))
}

fn number(field: &[u8]) -> Option<u64> {
    let digit = |sum: u64, &byte: &u8| sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into());
    field.iter().try_fold(0, digit).filter(|_| !field.is_empty())
}

fn parse(line: &[u8], position: u64) -> Result<Record, String> {
    let (mut content, checksum) = line.split_at(memchr::memrchr(b'\t', line).unwrap_or(0));
    if checksum.get(1..).and_then(number) != Some(crc32fast::hash(content).into()) {
        return Err("its checksum does not match".into());
    }
    let [agent, own, parent, in_parent, at] = [(); 5].map(|()| cut(&mut content, b'\t'));
    let header = || {
        let parent = if parent.is_empty() { None } else { Some((id(parent)?, NonZeroU64::new(number(in_parent)?)?)) };
        Some((id(agent)?, number(own)?, parent, Timestamp::from_millis(number(at)?)))
    };
    let (agent, number, parent, at) = header().ok_or("its header is malformed")?;
    let json = str::from_utf8(content).map_err(|error| error.to_string())?;
    let event = serde_json::from_str(json).map_err(|error| format!("{error}; did a later release write it?"))?;
    Ok(Record { position, at, agent, number, parent, event })
}

/// Names a damaged line by its agent and number, or by its tree and position if those are what is damaged.
fn blame(root: AgentId, line: &[u8], position: u64, reason: String) -> Error {
    let mut fields = fields(line);
    match fields.next().and_then(id).zip(fields.next().and_then(number)) {
        Some((agent, number)) => Error::Damaged { agent, number, reason },
        None => Error::Damaged {
            agent: root,
            number: position,
            reason: format!("{reason}; its own agent is unreadable, so this is its root and its position in the tree"),
        },
    }
}
