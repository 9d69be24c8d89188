//! Fitting results into the text that a model may see. Counts and failures stay. Outputs are cut first, and then whole
//! entries are left out. `room` is always a number of bytes of JSON.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashMap;
use serde_json::{Value, json};

use crate::{
    AgentId, AgentSpec, Child, Ending, OpenAsk, Outcome, Status,
    lifecycle::Novelty,
    text::{head, last_bytes},
};

const MAX_TYPES_SHOWN: usize = 20;
const LABEL_BYTES: usize = 100;
/// An error keeps this much before any output gets a byte.
const ERROR_BYTES: usize = 300;
/// A check that has passed sums up in its last lines.
const CHECK_BYTES: usize = 200;
/// No entry is smaller, which bounds how many can fit.
const MIN_ENTRY_BYTES: usize = 60;
/// The order in which children get room, by how they ended. `None` is a child that has not ended, and the children that
/// completed come after all of these.
const FAILURES_FIRST: [Option<Status>; 6] = [
    Some(Status::Failed),
    Some(Status::TimedOut),
    Some(Status::Detached),
    Some(Status::Cancelled),
    Some(Status::Closed),
    None,
];

/// How many endings an outcome can show among those that were delivered before: some whole, and then some cut.
pub(super) fn most_shown(room: usize) -> usize {
    2 * (room / MIN_ENTRY_BYTES)
}

/// Builds the value with the greatest amount, up to `most`, whose text fits in `room`. If none fits, the amount is
/// zero.
pub(super) fn largest_that_fits(most: usize, room: usize, build: impl Fn(usize) -> Value) -> Value {
    let amount = greatest_passing(most, |amount| fits(&build(amount), room));
    build(amount)
}

fn fits(value: &Value, room: usize) -> bool {
    value.to_string().len() <= room
}

/// Finds by bisection the greatest number up to `most` that passes, or zero.
fn greatest_passing(most: usize, passes: impl Fn(usize) -> bool) -> usize {
    if passes(most) {
        return most;
    }
    let mut low = 0;
    let mut high = most;
    while high - low > 1 {
        let middle = low + (high - low) / 2;
        if passes(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    low
}

/// Says who a child is, and where it stands.
fn label(child: &Child) -> Value {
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
        let text = if shown.len() < error.len() { format!("{shown}… (cut)") } else { shown.to_owned() };
        entry["error"] = text.into();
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
    if let Some(check) = child.check() {
        entry["check"] = json!({"passed": check.passed, "attempts": check.attempts, "commit": check.commit});
        // The error has the end of a failed check's output.
        if check.passed {
            entry["check"]["output"] = last_bytes(&check.output, bytes.min(CHECK_BYTES)).into();
        }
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
    largest_that_fits(room, room, |bytes| entry(child, bytes, bytes))
}

/// An outcome's JSON while it is being filled. The children that are added first get their room first.
#[derive(Clone)]
struct OutcomeDraft<'a> {
    /// The fields beside the children.
    frame: &'a Value,
    outcome: &'a Outcome,
    /// The most bytes of text for each child that is shown, by the child's index in the outcome.
    shown: BTreeMap<usize, usize>,
}

impl OutcomeDraft<'_> {
    /// A copy that also shows these children, each with up to `bytes` of text.
    fn with(&self, indices: &[usize], bytes: usize) -> Self {
        let mut draft = self.clone();
        for &index in indices {
            draft.shown.insert(index, bytes);
        }
        draft
    }

    fn json(&self) -> Value {
        let mut value = self.frame.clone();
        let mut bucket_start = 0;
        for (name, bucket) in self.outcome.buckets() {
            let bucket_end = bucket_start + bucket.len();
            let mut entries = Vec::new();
            for (index, &bytes) in self.shown.range(bucket_start..bucket_end) {
                entries.push(entry(&bucket[index - bucket_start], bytes, bytes.max(ERROR_BYTES)));
            }
            value[name] = entries.into();
            bucket_start = bucket_end;
        }
        let left = self.outcome.children().len() - self.shown.len();
        if left > 0 {
            value["cut"] = format!("{left} more not shown; call list_agents for their ids, then read_output").into();
        }
        value
    }

    /// Adds as many of these children as fit, failures first, and shares the rest of the room evenly among them.
    fn fill(&self, mut indices: Vec<usize>, room: usize) -> Self {
        let children = self.outcome.children();
        indices.sort_by_key(|&index| rank(&children[index]));
        // A short output takes less room whole than the note that it was cut.
        let least_bytes = MIN_ENTRY_BYTES;
        let most = indices.len().min(room / MIN_ENTRY_BYTES);
        let count = greatest_passing(most, |count| fits(&self.with(&indices[..count], least_bytes).json(), room));
        indices.truncate(count);

        let longest = indices.iter().map(|&index| longest_text(&children[index])).max().unwrap_or(0);
        let fits_with_more = |more_bytes| fits(&self.with(&indices, least_bytes + more_bytes).json(), room);
        let more_bytes = greatest_passing(longest.min(room), fits_with_more);
        self.with(&indices, least_bytes + more_bytes)
    }
}

/// A child of a lower rank gets its room earlier.
fn rank(child: &Child) -> usize {
    let status = child.ending().map(Ending::outcome);
    FAILURES_FIRST.iter().position(|&first| first == status).unwrap_or(FAILURES_FIRST.len())
}

/// Shows the outcome of a wait, in which new results get their room first. `frame` has any other fields to show.
pub(super) fn outcome(outcome: &Outcome, novelty: &Novelty, frame: Value, room: usize) -> Value {
    let frame = &with_counts(frame, outcome, room);
    let children = outcome.children();
    let ended_at: HashMap<AgentId, u64> = novelty.old.iter().copied().collect();
    let (mut old, new): (Vec<usize>, Vec<usize>) =
        (0..children.len()).partition(|&place| ended_at.contains_key(&children[place].id()));
    old.sort_by_key(|&place| Reverse(ended_at.get(&children[place].id())));
    let draft = OutcomeDraft { frame, outcome, shown: BTreeMap::new() }.fill(new, room);

    // The wait that last gave the latest ones may have been abandoned, so they stay whole while half of the rest
    // allows.
    let half_of_rest = room.midpoint(draft.json().to_string().len());
    let whole = greatest_passing(old.len().min(room / MIN_ENTRY_BYTES), |count| {
        fits(&draft.with(&old[..count], room).json(), half_of_rest)
    });
    let mut value = draft.with(&old[..whole], room).fill(old[whole..].to_vec(), room).json();
    if !novelty.last_delivered.is_empty() {
        add_last_delivered(&mut value, &novelty.last_delivered, room);
    }
    value
}

fn with_counts(mut frame: Value, outcome: &Outcome, room: usize) -> Value {
    frame["status"] = json!(outcome.status());
    frame["complete"] = outcome.is_complete().into();
    frame["partial"] = (!outcome.is_complete()).into();
    frame["counts"] = outcome.buckets().map(|(name, children)| (name, children.len())).collect();
    frame["summary"] = outcome.summary().into();
    frame["next_actions"] = outcome.next_actions().into();
    if !fits(&frame, room / 2) {
        frame["summary"] = outcome.tally().into();
        frame["next_actions"] = json!([]);
    }
    if !outcome.asks().is_empty() {
        let show = |open: &OpenAsk| {
            let prompt = head(open.ask.prompt(), LABEL_BYTES);
            let mut shown = json!({"id": open.id, "agent": open.agent, "prompt": prompt});
            let rules = open.ask.rules();
            if !rules.is_empty() && rules.concat().len() <= LABEL_BYTES {
                shown["rules"] = json!(rules);
            }
            shown
        };
        let most = outcome.asks().len().min(room / MIN_ENTRY_BYTES);
        frame["asks"] = largest_that_fits(most, room / 4, |shown| outcome.asks()[..shown].iter().map(show).collect());
    }
    frame
}

/// Adds the children of `latest` that fit whole, or else as much of the first as fits.
fn add_last_delivered(value: &mut Value, latest: &[Child], room: usize) {
    const FIELD: &str = "last_delivered";
    const PUNCTUATION: &str = r#","":"#;
    let room = room.saturating_sub(value.to_string().len() + FIELD.len() + PUNCTUATION.len());
    let show = |count: usize, bytes: usize| latest[..count].iter().map(|child| entry(child, bytes, bytes)).collect();
    let count = greatest_passing(latest.len(), |count| fits(&show(count, room), room)).max(1);
    let shown = largest_that_fits(room, room, |bytes| show(count, bytes));
    if fits(&shown, room) {
        value[FIELD] = shown;
    }
}

fn longest_text(child: &Child) -> usize {
    let output_bytes = child.output().map_or(0, str::len);
    let error_bytes = child.error().map_or(0, str::len);
    output_bytes.max(error_bytes)
}

/// Lists as many of the children from `offset` on as fit.
pub(super) fn list(children: &[Child], offset: usize, room: usize) -> Value {
    let rest = children.get(offset..).unwrap_or_default();
    largest_that_fits(rest.len().min(room / MIN_ENTRY_BYTES), room, |shown| {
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
    let score = |spec: &AgentSpec| 2 * hits(spec.name()) + hits(spec.description());
    let mut found = types.to_vec();
    if !words.trim().is_empty() {
        found.retain(|spec| score(spec) > 0);
    }
    found.sort_by_cached_key(|spec| Reverse(score(spec)));
    largest_that_fits(found.len().min(MAX_TYPES_SHOWN), room, |shown| {
        let show = |spec: &&AgentSpec| json!({"name": spec.name(), "description": head(spec.description(), 1000)});
        json!({"types": found[..shown].iter().map(show).collect::<Value>(), "matches": found.len()})
    })
}

/// The part of a child's output from `offset` on.
pub(super) fn page(child: &Child, offset: usize, room: usize) -> Value {
    page_of(child, "output", child.output().unwrap_or_default(), offset, room)
}

/// The part of a child's patch from `offset` on.
pub(super) fn diff_page(child: &Child, patch: &str, offset: usize, room: usize) -> Value {
    page_of(child, "diff", patch, offset, room)
}

fn page_of(child: &Child, field: &str, text: &str, offset: usize, room: usize) -> Value {
    let offset = text.floor_char_boundary(offset);
    largest_that_fits((text.len() - offset).min(room), room, |bytes| {
        let part = head(&text[offset..], bytes);
        let end = offset + part.len();
        let next = if end < text.len() { Some(end) } else { None };
        let mut value = json!({
            "id": child.id(), "status": child.status(), "offset": offset, "next_offset": next,
            "total_bytes": text.len(), field: part,
        });
        if let Some(error) = child.error() {
            value["error"] = head(error, room / 16).into();
        }
        value
    })
}
