//! Deciding how a conversation is made to fit its model's context. It is pure, and counts in bytes.
//!
//! A conversation is shortened to half the room at once, since each change spoils the provider's cache.

use std::fmt::Write;

use super::super::transcript::{CallState, ConversationItem, ModelEntry, Transcript, shortened};

pub(crate) const SUMMARY_INSTRUCTIONS: &str = "You are given the start of an AI agent's conversation, which no longer \
    fits its context. Write the notes from which it will carry on: what it was asked, what it has done and found, the \
    ids, names and paths that it still needs, and what is left to do. Be brief, and write nothing else.";

pub(crate) enum Shortening {
    /// This entry cuts results, and needs no call of the model.
    Record(ModelEntry),
    /// A summary has to take the place of this many items, from the first on.
    Summarise(usize),
}

/// The size at which a conversation has been shortened enough.
pub(crate) fn short_enough(room: usize) -> usize {
    room / 4 * 3
}

/// The next thing to do so that the items fit in `room`, the cheapest first. Returns `None` if they fit, or if nothing
/// more can be done.
pub(crate) fn next_step(transcript: &Transcript, room: usize) -> Option<Shortening> {
    let items = &transcript.items;
    let latest_reply = items.iter().rposition(|item| item.exchange().is_some());
    if let Some(entry) = drop_old_results(transcript, latest_reply.unwrap_or(0), room) {
        return Some(Shortening::Record(entry));
    }
    if transcript.bytes() <= short_enough(room) {
        return None;
    }
    // Each result of the latest reply gets an equal share of half the room.
    if let Some(index) = latest_reply
        && let Some(exchange) = items[index].exchange()
    {
        let share = room / 2 / exchange.states.len().max(1);
        if saving(&items[index], share) > 0 {
            return Some(Shortening::Record(ModelEntry::Shortened { items: items.len(), bytes: share }));
        }
    }

    let kept_from = first_item_to_keep(transcript, latest_reply, room);
    let replaced_bytes: usize = items[..kept_from].iter().map(ConversationItem::bytes).sum();
    let summary_bytes = max_summary_bytes(room) + task_to_keep(transcript, kept_from, room).len() + 256;
    // A summary of less than its own size would save nothing.
    (replaced_bytes > summary_bytes).then_some(Shortening::Summarise(kept_from))
}

/// The entry that drops the oldest results before the item `end`, if that alone makes the conversation short enough.
fn drop_old_results(transcript: &Transcript, end: usize, room: usize) -> Option<ModelEntry> {
    let mut bytes = transcript.bytes();
    let mut emptied_items = 0;
    for (index, item) in transcript.items[..end].iter().enumerate() {
        let saved = saving(item, 0);
        if bytes > room / 2 && saved > 0 {
            bytes -= saved;
            emptied_items = index + 1;
        }
    }
    let is_enough = emptied_items > 0 && bytes <= short_enough(room);
    is_enough.then_some(ModelEntry::Shortened { items: emptied_items, bytes: 0 })
}

/// The index from which items stay beside a summary. What the model has not answered always stays. Its latest reply and
/// then earlier items stay as far as there is room.
fn first_item_to_keep(transcript: &Transcript, latest_reply: Option<usize>, room: usize) -> usize {
    let items = &transcript.items;
    let unanswered_task = match &transcript.turn.task {
        Some(task) if transcript.turn.steps == 0 => items.iter().rposition(|item| is_input(item, task)),
        _ => None,
    };
    let after_latest_reply = latest_reply.map_or(0, |index| index + 1);
    let mut kept_from = unanswered_task.unwrap_or(after_latest_reply);
    let mut kept_bytes: usize = items[kept_from..].iter().map(ConversationItem::bytes).sum();
    for index in (0..kept_from).rev() {
        kept_bytes += items[index].bytes();
        let max_bytes = if Some(index) == latest_reply { room / 8 * 5 } else { room / 4 };
        if kept_bytes > max_bytes {
            break;
        }
        kept_from = index;
    }
    kept_from
}

fn is_input(item: &ConversationItem, text: &str) -> bool {
    matches!(item, ConversationItem::Input(input) if input == text)
}

/// How many bytes it saves to cut each of an item's results to `bytes`.
fn saving(item: &ConversationItem, bytes: usize) -> usize {
    let Some(exchange) = item.exchange() else { return 0 };
    let mut saved = 0;
    for state in &exchange.states {
        if let CallState::Done(text) = state {
            saved += text.len() - shortened(text, bytes).len();
        }
    }
    saved
}

/// The items as text for a summary, in about `room` bytes. The longest parts are cut first.
pub(crate) fn to_summarise(items: &[ConversationItem], room: usize) -> String {
    let mut parts: Vec<(String, &str)> = Vec::new();
    for item in items {
        match item {
            ConversationItem::Input(text) => parts.push(("Message".into(), text)),
            ConversationItem::Exchange(exchange) => {
                parts.push(("Agent".into(), &exchange.reply.text));
                for (call, result) in exchange.reply.calls.iter().zip(exchange.results()) {
                    parts.push((format!("Call of {}", call.name), &call.arguments));
                    parts.push(("Result".into(), result));
                }
            }
        }
    }
    parts.retain(|(_, text)| !text.trim().is_empty());
    let size = |max_part_bytes: usize| {
        parts.iter().map(|(label, text)| label.len() + 3 + text.len().min(max_part_bytes)).sum::<usize>()
    };
    let mut max_part_bytes = room;
    while max_part_bytes > 32 && size(max_part_bytes) > room {
        max_part_bytes = max_part_bytes / 4 * 3;
    }
    let mut all = String::new();
    for (label, text) in &parts {
        let _ = writeln!(all, "{label}: {}", shortened(text, max_part_bytes));
    }
    shortened(&all, room)
}

/// The size to which the model's summary is cut.
fn max_summary_bytes(room: usize) -> usize {
    room / 8
}

/// The entry that puts `summary` in the place of the first `items`.
pub(crate) fn summarised(transcript: &Transcript, items: usize, summary: &str, room: usize) -> ModelEntry {
    let summary = shortened(summary.trim(), max_summary_bytes(room));
    let task = task_to_keep(transcript, items, room);
    ModelEntry::Summarised { items, text: format!("[Your notes on the conversation so far]\n{summary}{task}") }
}

/// The turn's task as an addition to a summary of the first `replaced` items. It is empty if a later item has the task.
fn task_to_keep(transcript: &Transcript, replaced: usize, room: usize) -> String {
    let Some(task) = &transcript.turn.task else { return String::new() };
    if transcript.items[replaced..].iter().any(|item| is_input(item, task)) {
        return String::new();
    }
    format!("\n\n[The message that you are working on]\n{}", shortened(task, room / 2))
}
