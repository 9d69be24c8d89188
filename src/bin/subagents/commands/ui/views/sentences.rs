//! Endings and answers in a person's words. The caller makes them safe to show.

use serde_json::Value;
use subagents::{Ending, Status, StopReason};

use crate::{commands::ui::parts::texts::counted, html::words};

/// How a turn has ended, without its output or its error.
pub fn ending(ending: &Ending) -> String {
    let how = match (ending.outcome(), ending.stop_reason()) {
        (Status::Completed, _) => "Completed".into(),
        (Status::Cancelled, StopReason::ParentEnded) => "Cancelled, since an agent above it had ended".into(),
        (Status::Cancelled, _) => "Cancelled".into(),
        (Status::TimedOut, _) => "Ran out of time".into(),
        (Status::Detached, _) => "Lost with its process".into(),
        (Status::Failed, StopReason::CheckFailed) => "Failed its check".into(),
        (Status::Failed, StopReason::BudgetExhausted) => "Failed, since the budget is spent".into(),
        (Status::Failed, _) => "Failed".into(),
        (other, _) => words::status(other),
    };
    match ending.discarded() {
        0 => how,
        unread => format!("{how}, and so discarded {} that it had not read", counted(unread, "message")),
    }
}

/// `json` is a person's answer, and `why` their reason for a no.
pub fn answer(json: Option<&str>, why: Option<&str>) -> String {
    let json = json.unwrap_or("null");
    match (serde_json::from_str(json), why) {
        (Ok(Value::Null), _) => "Nobody answered in time".into(),
        (Ok(Value::Bool(true)), _) => "Approved".into(),
        (Ok(Value::Bool(false)), None) => "Refused".into(),
        (Ok(Value::Bool(false)), Some(why)) => format!("Refused: {why}"),
        (Ok(Value::String(text)), _) => format!("Answered: {text}"),
        _ => format!("Answered: {json}"),
    }
}
