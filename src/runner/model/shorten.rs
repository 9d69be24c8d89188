//! Deciding how a conversation is made to fit its model's context. It is pure, and counts in bytes.
//!
//! It shortens to half the room at once, since each change spoils the provider's cache.

use std::fmt::Write;

use super::transcript::{Entry, Item, Transcript, shortened};

pub(super) const SUMMARY_INSTRUCTIONS: &str = "You are given the start of an AI agent's conversation, which no longer \
    fits its context. Write the notes from which it will carry on: what it was asked, what it has done and found, the \
    ids, names and paths that it still needs, and what is left to do. Be brief, and write nothing else.";

pub(super) enum Step {
    Record(Entry),
    /// A summary has to stand for this many items.
    Summarise(usize),
}

/// The next thing to do so that the items fit in `room`. `None` if they do, or nothing more can be done.
pub(super) fn next_step(transcript: &Transcript, room: usize) -> Option<Step> {
    let items = &transcript.items;
    let mut bytes = transcript.bytes();
    let latest = items.iter().rposition(|item| item.exchange().is_some());

    let mut dropped = 0;
    for (place, item) in items.iter().enumerate().take(latest.unwrap_or(0)) {
        let saved = saving(item, 0);
        if bytes > room / 2 && saved > 0 {
            (bytes, dropped) = (bytes - saved, place + 1);
        }
    }
    if dropped > 0 && bytes <= room / 4 * 3 {
        return Some(Step::Record(Entry::Shortened { items: dropped, bytes: 0 }));
    }
    if transcript.bytes() <= room / 4 * 3 {
        return None;
    }
    if let Some(exchange) = latest.and_then(|place| items[place].exchange()) {
        let share = room / 2 / exchange.states.len().max(1);
        if latest.is_some_and(|place| saving(&items[place], share) > 0) {
            return Some(Step::Record(Entry::Shortened { items: items.len(), bytes: share }));
        }
    }

    // What the model has not answered stays, and so does its latest reply if there is room.
    let task = transcript.turn.task.as_ref().filter(|_| transcript.turn.steps == 0);
    let task = items.iter().rposition(|item| matches!(item, Item::Input(text) if Some(text) == task));
    let mut kept_from = task.or(latest.map(|place| place + 1)).unwrap_or(0);
    let mut kept: usize = items[kept_from..].iter().map(Item::bytes).sum();
    while let Some(place) = kept_from.checked_sub(1) {
        kept += items[place].bytes();
        if kept > if Some(place) == latest { room / 8 * 5 } else { room / 4 } {
            break;
        }
        kept_from = place;
    }
    // A summary of less would save nothing.
    let replaced: usize = items[..kept_from].iter().map(Item::bytes).sum();
    (replaced > room / 8 + task_to_keep(transcript, kept_from, room).len() + 256).then_some(Step::Summarise(kept_from))
}

fn saving(item: &Item, bytes: usize) -> usize {
    let results = item.exchange().into_iter().flat_map(|exchange| exchange.states.iter().zip(exchange.results()));
    let done = results.filter(|(state, _)| matches!(state, super::transcript::CallState::Done(_)));
    done.map(|(_, text)| text.len() - shortened(text, bytes).len()).sum()
}

/// The items as text for a summary, in about `room` bytes. The longest parts are cut first.
pub(super) fn to_summarise(items: &[Item], room: usize) -> String {
    let mut parts: Vec<(String, &str)> = Vec::new();
    for item in items {
        match item {
            Item::Input(text) => parts.push(("Message".into(), text)),
            Item::Exchange(exchange) => {
                parts.push(("Agent".into(), &exchange.reply.text));
                for (call, result) in exchange.reply.calls.iter().zip(exchange.results()) {
                    parts.extend([(format!("Call of {}", call.name), &*call.arguments), ("Result".into(), result)]);
                }
            }
        }
    }
    parts.retain(|(_, text)| !text.trim().is_empty());
    let size = |most: usize| parts.iter().map(|(label, text)| label.len() + 3 + text.len().min(most)).sum::<usize>();
    let mut most = room;
    while most > 32 && size(most) > room {
        most = most / 4 * 3;
    }
    let mut all = String::new();
    for (label, text) in &parts {
        let _ = writeln!(all, "{label}: {}", shortened(text, most));
    }
    shortened(&all, room)
}

/// The entry that puts `summary` in the place of the first `items`.
pub(super) fn summarised(transcript: &Transcript, items: usize, summary: &str, room: usize) -> Entry {
    let summary = shortened(summary.trim(), room / 8);
    let task = task_to_keep(transcript, items, room);
    Entry::Summarised { items, text: format!("[Your notes on the conversation so far]\n{summary}{task}") }
}

fn task_to_keep(transcript: &Transcript, replaced: usize, room: usize) -> String {
    let is_kept = |task: &&String| {
        transcript.items[replaced..].iter().any(|item| matches!(item, Item::Input(text) if text == *task))
    };
    let task = transcript.turn.task.as_ref().filter(|task| !is_kept(task));
    task.map(|task| format!("\n\n[The message that you are working on]\n{}", shortened(task, room / 2)))
        .unwrap_or_default()
}
