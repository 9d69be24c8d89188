//! `answer`, and making sense of what a person types as an answer.

use serde_json::{Value, json};
use subagents::{AgentId, AskId, Error, Operator};

use crate::{Failure, args::Options, terminal::output};

pub async fn answer(
    options: &Options,
    root: &str,
    ask: AskId,
    text: String,
    why: Option<String>,
) -> Result<(), Failure> {
    let is_no = yes_or_no(&text) == Some(false) || text.trim() == "false";
    if why.is_some() && !is_no {
        return Err("`--why` gives the reason for a no; answer `no`, or leave it out".into());
    }
    let operator = options.operator().await?;
    let root = operator.observer().resolve(root).await?;
    let answered = match why {
        Some(why) => operator.refuse(root, ask, why).await,
        None => answer_typed(&operator, root, ask, text).await,
    };
    let _ = operator.leave().await;
    answered?;
    if options.json {
        return Ok(output::json(&json!({"answered": ask}))?);
    }
    Ok(output::line(format!("ask {ask} is answered"))?)
}

/// Answers with a boolean or JSON if the text reads as that and fits the ask, and otherwise with the text as a string.
pub async fn answer_typed(operator: &Operator, root: AgentId, ask: AskId, text: String) -> Result<(), Error> {
    if let Some(is_yes) = yes_or_no(&text) {
        // The word is tried first, so that an ask that takes text gets the word itself.
        return match operator.answer(root, ask, text.into()).await {
            Err(Error::SchemaMismatch { .. }) => operator.answer(root, ask, is_yes.into()).await,
            answered => answered,
        };
    }
    let Ok(json) = serde_json::from_str::<Value>(&text) else {
        return operator.answer(root, ask, text.into()).await;
    };
    match operator.answer(root, ask, json).await {
        // If the string does not fit either, the person most likely meant the JSON, so its error is the one to show.
        Err(json_error @ Error::SchemaMismatch { .. }) => {
            operator.answer(root, ask, text.into()).await.map_err(|_| json_error)
        }
        answered => answered,
    }
}

pub fn yes_or_no(text: &str) -> Option<bool> {
    match text.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(true),
        "n" | "no" => Some(false),
        _ => None,
    }
}
