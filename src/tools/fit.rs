//! Fitting results into the text that a model may see. Counts and failures stay; outputs are cut, then entries.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashMap;
use serde_json::{Value, json};

use crate::{AgentId, AgentSpec, Child, Ending, OpenAsk, Outcome, Status, lifecycle::Novelty, text::head};

const MOST_TYPES: usize = 20;
const LABEL_BYTES: usize = 100;
/// An error keeps this much before any output gets a byte.
const ERROR_BYTES: usize = 300;
/// No entry is smaller, which bounds how many can fit.
const LEAST_ENTRY: usize = 60;
/// By how they ended. Those that completed come last.
const FAILURES_FIRST: [Option<Status>; 6] = [
    Some(Status::Failed),
    Some(Status::TimedOut),
    Some(Status::Detached),
    Some(Status::Cancelled),
    Some(Status::Closed),
    None,
];

/// How many of the endings that were given before an outcome can show: some whole, and then some cut.
pub(super) fn most_shown(room: usize) -> usize {
    2 * (room / LEAST_ENTRY)
}

/// `build` of the greatest amount up to `most` whose text fits in `room`, or of zero if none does.
pub(crate) fn largest(most: usize, room: usize, build: impl Fn(usize) -> Value) -> Value {
    build(greatest(most, |amount| fits(&build(amount), room)))
}

fn fits(value: &Value, room: usize) -> bool {
    value.to_string().len() <= room
}

fn greatest(most: usize, passes: impl Fn(usize) -> bool) -> usize {
    if passes(most) {
        return most;
    }
    let mut low = 0;
    let mut high = most;
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        *(if passes(middle) { &mut low } else { &mut high }) = middle;
    }
    low
}

pub(super) fn label(child: &Child) -> Value {
    let mut entry = json!({"id": child.id(), "agent": child.agent()});
    if let Some(name) = child.name() {
        entry["name"] = head(name, LABEL_BYTES).into();
    }
    entry["status"] = json!(child.status());
    if let Some(reason) = child.reason() {
        entry["reason"] = json!(reason);
    }
    entry
}

/// A child with at most `bytes` of its output, and `error_bytes` of its error.
fn entry(child: &Child, bytes: usize, error_bytes: usize) -> Value {
    let mut entry = label(child);
    let Some(ending) = child.ending() else { return entry };
    entry["stop_reason"] = json!(ending.stop_reason());
    if let Some(error) = ending.error() {
        let shown = head(error, error_bytes);
        entry["error"] = if shown.len() < error.len() { format!("{shown}… (cut)") } else { shown.into() }.into();
    }
    if let Some(output) = ending.output() {
        let shown = head(output, bytes);
        entry["output"] = shown.into();
        if shown.len() < output.len() {
            let total = output.len();
            let shown = shown.len();
            entry["cut"] =
                format!("{shown} of {total} bytes shown; call read_output with this id and offset {shown}").into();
        }
    }
    if let Some(workspace) = child.workspace() {
        entry["workspace"] = json!(workspace);
    }
    if ending.is_truncated() {
        entry["truncated"] = true.into();
    }
    if ending.usage().calls() > 0 {
        entry["usage"] = json!(ending.usage());
    }
    entry
}

pub(super) fn child(child: &Child, room: usize) -> Value {
    largest(room, room, |bytes| entry(child, bytes, bytes))
}

/// An outcome's JSON while it is being filled. Whatever is added first has first call on the room.
#[derive(Clone)]
struct Sheet<'a> {
    frame: &'a Value,
    outcome: &'a Outcome,
    /// By place among the outcome's children, how many bytes each is shown with.
    shown: BTreeMap<usize, usize>,
}

impl Sheet<'_> {
    fn with(&self, places: &[usize], bytes: usize) -> Self {
        let mut sheet = self.clone();
        sheet.shown.extend(places.iter().map(|&place| (place, bytes)));
        sheet
    }

    fn json(&self) -> Value {
        let mut value = self.frame.clone();
        let mut start = 0;
        for (name, bucket) in self.outcome.buckets() {
            let shown = self.shown.range(start..start + bucket.len());
            value[name] =
                shown.map(|(place, &bytes)| entry(&bucket[place - start], bytes, bytes.max(ERROR_BYTES))).collect();
            start += bucket.len();
        }
        if let left @ 1.. = start - self.shown.len() {
            value["cut"] = format!("{left} more not shown; call list_agents for their ids, then read_output").into();
        }
        value
    }

    /// Adds as many of these as fit, failures first, and shares the rest of the room evenly among them.
    fn fill(&self, mut places: Vec<usize>, room: usize) -> Self {
        let children = self.outcome.children();
        places.sort_by_key(|&place| urgency(&children[place]));
        // A short output takes less room whole than the note that it was cut.
        let floor = LEAST_ENTRY;
        let most = places.len().min(room / LEAST_ENTRY);
        places.truncate(greatest(most, |count| fits(&self.with(&places[..count], floor).json(), room)));
        let longest = places.iter().map(|&place| longest_text(&children[place])).max().unwrap_or(0);
        let spare = greatest(longest.min(room), |bytes| fits(&self.with(&places, floor + bytes).json(), room));
        self.with(&places, floor + spare)
    }
}

fn urgency(child: &Child) -> usize {
    let status = child.ending().map(Ending::outcome);
    FAILURES_FIRST.iter().position(|&first| first == status).unwrap_or(FAILURES_FIRST.len())
}

/// New results get their room first. `frame` has any more fields.
pub(super) fn outcome(outcome: &Outcome, novelty: &Novelty, frame: Value, room: usize) -> Value {
    let frame = &with_counts(frame, outcome, room);
    let children = outcome.children();
    let ended_at: HashMap<AgentId, u64> = novelty.old.iter().copied().collect();
    let (mut old, new): (Vec<usize>, Vec<usize>) =
        (0..children.len()).partition(|&place| ended_at.contains_key(&children[place].id()));
    old.sort_by_key(|&place| Reverse(ended_at.get(&children[place].id())));
    let sheet = Sheet { frame, outcome, shown: BTreeMap::new() }.fill(new, room);

    // The wait that last gave the latest ones may have been abandoned, so they stay whole while half of the rest allows.
    let half_of_rest = room.midpoint(sheet.json().to_string().len());
    let whole = greatest(old.len().min(room / LEAST_ENTRY), |count| {
        fits(&sheet.with(&old[..count], room).json(), half_of_rest)
    });
    let mut value = sheet.with(&old[..whole], room).fill(old[whole..].to_vec(), room).json();
    if !novelty.last_delivered.is_empty() {
        add_last_delivered(&mut value, &novelty.last_delivered, room);
    }
    value
}

fn with_counts(mut frame: Value, outcome: &Outcome, room: usize) -> Value {
    frame["status"] = json!(outcome.status());
    (frame["complete"], frame["partial"]) = (outcome.is_complete().into(), (!outcome.is_complete()).into());
    frame["counts"] = outcome.buckets().map(|(name, children)| (name, children.len())).collect();
    (frame["summary"], frame["next_actions"]) = (outcome.summary().into(), outcome.next_actions().into());
    if !fits(&frame, room / 2) {
        (frame["summary"], frame["next_actions"]) = (outcome.tally().into(), json!([]));
    }
    if !outcome.asks().is_empty() {
        let show = |open: &OpenAsk| json!({"id": open.id, "agent": open.agent, "prompt": head(open.ask.prompt(), LABEL_BYTES)});
        let most = outcome.asks().len().min(room / LEAST_ENTRY);
        frame["asks"] = largest(most, room / 4, |shown| outcome.asks()[..shown].iter().map(show).collect());
    }
    frame
}

/// Those that fit whole, or else as much of the first as fits.
fn add_last_delivered(value: &mut Value, latest: &[Child], room: usize) {
    const FIELD: &str = "last_delivered";
    let room = room.saturating_sub(value.to_string().len() + FIELD.len() + 4);
    let show = |count: usize, bytes: usize| latest[..count].iter().map(|child| entry(child, bytes, bytes)).collect();
    let count = greatest(latest.len(), |count| fits(&show(count, room), room)).max(1);
    let shown = largest(room, room, |bytes| show(count, bytes));
    if fits(&shown, room) {
        value[FIELD] = shown;
    }
}

fn longest_text(child: &Child) -> usize {
    child.output().into_iter().chain(child.error()).map(str::len).max().unwrap_or(0)
}

pub(super) fn list(children: &[Child], offset: usize, room: usize) -> Value {
    let rest = children.get(offset..).unwrap_or_default();
    largest(rest.len().min(room / LEAST_ENTRY), room, |shown| {
        let mut value = json!({"agents": rest[..shown].iter().map(label).collect::<Value>()});
        if shown < rest.len() {
            let left = rest.len() - shown;
            let next = offset + shown;
            value["cut"] = format!("{left} more not shown; call list_agents with offset {next}").into();
        }
        value
    })
}

/// The types whose name and description have the most of these words.
pub(super) fn types(types: &[&AgentSpec], words: &str, room: usize) -> Value {
    let words = words.to_lowercase();
    let hits = |text: &str| words.split_whitespace().filter(|word| text.to_lowercase().contains(word)).count();
    let scored = types.iter().map(|spec| (Reverse(2 * hits(spec.name()) + hits(spec.description())), spec));
    let mut found: Vec<_> = scored.filter(|&(Reverse(score), _)| score > 0 || words.trim().is_empty()).collect();
    found.sort_by_key(|&(score, _)| score);
    largest(found.len().min(MOST_TYPES), room, |shown| {
        let show =
            |(_, spec): &(_, &&AgentSpec)| json!({"name": spec.name(), "description": head(spec.description(), 1000)});
        json!({"types": found[..shown].iter().map(show).collect::<Value>(), "matches": found.len()})
    })
}

/// The part of a child's output from `offset` on.
pub(super) fn page(child: &Child, offset: usize, room: usize) -> Value {
    let output = child.output().unwrap_or_default();
    let offset = output.floor_char_boundary(offset);
    largest((output.len() - offset).min(room), room, |bytes| {
        let part = head(&output[offset..], bytes);
        let next = Some(offset + part.len()).filter(|&next| next < output.len());
        let mut value = json!({
            "id": child.id(), "status": child.status(), "offset": offset, "next_offset": next,
            "total_bytes": output.len(), "output": part,
        });
        if let Some(error) = child.error() {
            value["error"] = head(error, room / 16).into();
        }
        value
    })
}
