//! Records as bytes. A page is lines of seven tab-separated fields:
//! agent, number, parent, the number in the parent's journal, time, the event's JSON, and a CRC-32 of the rest.

use std::num::NonZeroU64;

use super::Page;
use crate::{AgentId, Error, Result, Timestamp, lifecycle::Record};

/// Reading one agent's journal reads whole pages, so they stay small.
const PAGE_BYTES: usize = 32 << 10;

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
    let only = only.map(|agent| agent.to_string());
    // Bytes that are not UTF-8 become other bytes, and so fail the checksum of their own line.
    let text = String::from_utf8_lossy(&page.body);
    let lines = text.split_terminator('\n').zip(0..).map(|(line, offset)| (line, page.first.saturating_add(offset)));
    lines
        .filter(|(line, _)| only.as_deref().is_none_or(|id| line.split('\t').take(3).any(|field| field == id)))
        .map(|(line, position)| parse(line, position).map_err(|reason| blame(root, line, position, reason)))
        .collect()
}

fn parse(line: &str, position: u64) -> Result<Record, String> {
    let (content, checksum) = line.rsplit_once('\t').unwrap_or_default();
    if checksum.parse() != Ok(crc32fast::hash(content.as_bytes())) {
        return Err("its checksum does not match".into());
    }
    let mut fields = content.splitn(6, '\t');
    let mut header = || {
        let (agent, number) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let parent = match (fields.next()?, fields.next()?) {
            ("", "") => None,
            (parent, number) => Some((parent.parse().ok()?, number.parse::<NonZeroU64>().ok()?)),
        };
        Some((agent, number, parent, Timestamp::from_millis(fields.next()?.parse().ok()?), fields.next()?))
    };
    let (agent, number, parent, at, json) = header().ok_or("its header is malformed")?;
    let event = serde_json::from_str(json).map_err(|error| format!("{error}; did a later release write it?"))?;
    Ok(Record { position, at, agent, number, parent, event })
}

/// Names a damaged line by its agent and number, or by its tree and position if those are what is damaged.
fn blame(root: AgentId, line: &str, position: u64, reason: String) -> Error {
    let mut fields = line.split('\t');
    match fields.next().and_then(|id| id.parse().ok()).zip(fields.next().and_then(|number| number.parse().ok())) {
        Some((agent, number)) => Error::Damaged { agent, number, reason },
        None => Error::Damaged {
            agent: root,
            number: position,
            reason: format!("{reason}; its own agent is unreadable, so this is its root and its position in the tree"),
        },
    }
}
