//! The text of the prompts that an agent is sent.

use super::super::record::{Past, Progress, recap};
use crate::{Result, Turn, TurnError};

const INTERRUPTED: &str = "Your process was stopped in the middle of this work, and has been started again.";
const UNHEARD: &str = "You were sent this earlier, and were stopped before you had answered it:";
const DIVIDER: &str = "\n\n---\n\n";
/// An agent takes a prompt that starts with one of these for a command of its own.
const COMMAND_SIGNS: [char; 3] = ['/', '$', '!'];

/// The first prompt of a run. A new session is told all that it lacks.
pub(super) async fn opening(turn: &Turn, past: &Past, is_new_session: bool) -> Result<String> {
    let mut parts = Vec::new();
    let instructions = turn.spec().get_instructions();
    if is_new_session && !instructions.trim().is_empty() {
        parts.push(instructions.to_owned());
    }
    if is_new_session && past.has_memories {
        parts.push(recap(turn).await?.trim_end().into());
    } else {
        for message in &past.unheard {
            parts.push(format!("{UNHEARD}\n\n{message}"));
        }
    }
    if let Some(schema) = turn.spec().get_result_schema() {
        parts.push(format!("Your final reply must be JSON alone, and fit this JSON Schema: {schema}"));
    }
    parts.push(task(turn, past));

    let text = parts.join(DIVIDER);
    if text.trim_start().starts_with(COMMAND_SIGNS) {
        return Ok(format!("This is your next message:\n\n{text}"));
    }
    Ok(text)
}

fn task(turn: &Turn, past: &Past) -> String {
    let input = turn.input();
    match (&past.progress, turn.unsaved_work()) {
        (Progress::NotSent, _) => input.into(),
        // Some agents forget a prompt that they had not begun to answer.
        (Progress::MaybeSent, _) => {
            format!("{INTERRUPTED} You had used no tool yet. This is what you were asked:\n\n{input}")
        }
        (Progress::Acted | Progress::Replied(_), Some(why)) => {
            format!("Your work could not be saved: {why}\nMend that, and then give your reply again.")
        }
        (Progress::Acted | Progress::Replied(_), None) => format!(
            "{INTERRUPTED} Your last tool call may or may not have taken effect. Check what is done, do nothing twice, \
             and finish the work."
        ),
    }
}

pub(super) fn about_running_commands(commands: &[&str]) -> String {
    format!(
        "When you reply, your turn ends and these commands are killed: {commands:?}. Wait for each one that your work \
         needs. Then give your whole reply again."
    )
}

pub(super) fn about_refusal(call: &str) -> String {
    format!(
        "This call was refused, and will be again: {call:?}. Go on with your work without it. If the work cannot be done \
         without it, say so in your reply."
    )
}

pub(super) fn about_reason(call: &str, why: &str) -> String {
    format!("A person refused the call {call:?}, and said: {why}")
}

pub(super) fn after_reasons(reasons: &str) -> String {
    format!(
        "{reasons}\n\nYou were stopped to be told this, so another call may have been cut short. Go on with your work."
    )
}

pub(super) fn about_misfit(misfit: &TurnError) -> String {
    format!("Error: {misfit}\nReply with the JSON alone.")
}
