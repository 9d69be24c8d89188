//! Fitting results into the text that a model may see. Counts and failures stay; outputs are cut, then entries.

use serde_json::{Value, json};

use crate::{Child, OpenAsk, Outcome, text::head};

const LABEL_BYTES: usize = 100;
/// An error keeps this much before any output gets a byte.
const ERROR_BYTES: usize = 300;
/// No entry is smaller, which bounds how many can fit.
const LEAST_ENTRY: usize = 60;
const FAILURES_FIRST: [&str; 6] = ["failed", "timed_out", "detached", "cancelled", "incomplete", "completed"];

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
    let (mut low, mut high) = (0, most);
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
            let (total, shown) = (output.len(), shown.len());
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

pub(super) fn outcome(outcome: &Outcome, room: usize) -> Value {
    let bucket = |name: &str| outcome.buckets().find(|&(bucket, _)| bucket == name).map_or(&[][..], |(_, all)| all);
    let ranked = FAILURES_FIRST.into_iter().flat_map(|name| bucket(name).iter().map(move |child| (name, child)));
    let ranked: Vec<(&str, &Child)> = ranked.take(room / LEAST_ENTRY).collect();
    let counts: Value = outcome.buckets().map(|(name, children)| (name, children.len())).collect();
    let mut frame = json!({
        "status": outcome.status(), "complete": outcome.is_complete(), "partial": !outcome.is_complete(),
        "counts": counts, "summary": outcome.summary(), "next_actions": outcome.next_actions(),
    });
    if !fits(&frame, room / 2) {
        (frame["summary"], frame["next_actions"]) = (outcome.tally().into(), json!([]));
    }
    if !outcome.asks().is_empty() {
        let show = |open: &OpenAsk| json!({"id": open.id, "agent": open.agent, "prompt": head(open.ask.prompt(), LABEL_BYTES)});
        let most = outcome.asks().len().min(room / LEAST_ENTRY);
        frame["asks"] = largest(most, room / 4, |shown| outcome.asks()[..shown].iter().map(show).collect());
    }
    let build = |shown: usize, bytes: usize| {
        let mut value = frame.clone();
        for name in FAILURES_FIRST {
            let entries = ranked[..shown].iter().filter(|&&(bucket, _)| bucket == name);
            value[name] = entries.map(|(_, child)| entry(child, bytes, bytes.max(ERROR_BYTES))).collect();
        }
        if let left @ 1.. = outcome.children().len() - shown {
            value["cut"] = format!("{left} more not shown; call list_agents for their ids, then read_output").into();
        }
        value
    };
    // A short output takes less room whole than the note that it was cut.
    let floor = LEAST_ENTRY;
    let shown = greatest(ranked.len(), |shown| fits(&build(shown, floor), room));
    let spare = room.saturating_sub(floor).min(ranked.iter().map(|(_, child)| longest_text(child)).max().unwrap_or(0));
    largest(spare, room, |bytes| build(shown, floor + bytes))
}

fn longest_text(child: &Child) -> usize {
    child.output().into_iter().chain(child.error()).map(str::len).max().unwrap_or(0)
}

pub(super) fn list(children: &[Child], offset: usize, room: usize) -> Value {
    let rest = children.get(offset..).unwrap_or_default();
    largest(rest.len().min(room / LEAST_ENTRY), room, |shown| {
        let mut value = json!({"agents": rest[..shown].iter().map(label).collect::<Value>()});
        if shown < rest.len() {
            let (left, next) = (rest.len() - shown, offset + shown);
            value["cut"] = format!("{left} more not shown; call list_agents with offset {next}").into();
        }
        value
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
